"""Holes, thin walls, pairs, and templates of one shape."""

from functools import partial

import numpy as np
import pytest
import torch
from made_masks import sphere, torus
from scipy.spatial.transform import Rotation

from hndf_med.errors import InputError
from hndf_med.geometry.distance import distance_to
from hndf_med.geometry.holes import PINHOLE, envelope, evident_holes, hole_count
from hndf_med.geometry.remesh import remesh, uncrossed
from hndf_med.geometry.spaces import lattice
from hndf_med.geometry.tunnels import tunnel_count
from hndf_med.geometry.validity import crossing_pairs, has_genus
from hndf_med.model.implicit import level_set
from hndf_med.model.organ import OrganModel
from hndf_med.model.weights import load_organ_model
from hndf_med.registration.holes import hole_findings
from hndf_med.registration.orientation import OTHER_HAND
from hndf_med.registration.register import register_shape
from hndf_med.settings import Architecture, TrainSettings
from hndf_med.shapes.samples import sdf_samples
from hndf_med.shapes.shape import Shape
from hndf_med.training.cohort import Cohort
from hndf_med.training.from_shape import model_from_shape
from hndf_med.training.pairs import template_side
from hndf_med.training.patients import Patient
from hndf_med.training.representation import train_representation
from hndf_med.training.run import Run
from hndf_med.training.start import starting_model

SMALL = Architecture(vertices=600)


def solid(distance):
    """The surface of what lies within 40 mm of the origin, where `distance(x, y, z)` is negative."""
    affine = np.diag([1.0, 1, 1, 1])
    affine[:3, 3] = -40.3
    return level_set(distance(*np.moveaxis(lattice(affine, (81, 81, 81)), -1, 0)), affine)


def drilled_ball(bore):
    return solid(lambda x, y, z: np.maximum(np.sqrt(x**2 + y**2 + z**2) - 30, bore - np.hypot(x, y)))


def bone(seed=0):
    """A ring with two unequal knobs, on different faces, so that it has a hand."""
    ring = torus(22, 7, steps=40)
    points = ring.vertices
    for place, height in (((29, 0, 0), 14), ((0, 22, 7), 12), ((-16, -16, -7), 5)):
        closeness = np.exp(-np.sum((ring.vertices - place) ** 2, axis=1) / 90)
        points = points + height * closeness[:, None] * ring.outward_normals
    rng = np.random.default_rng(seed)
    points = points * (1.3, 1, 1) + 1.5 * np.sin(points @ rng.normal(0, 0.06, (3, 3)) + rng.uniform(0, 6, 3))
    return ring.with_vertices(points).wound_outwards()


def patient(name, surface):
    shape = Shape(name, surface)
    return Patient(name, partial(tuple, (shape, sdf_samples(shape, near=500, grid=8))))


@pytest.fixture(scope="module")
def one_bone():
    return model_from_shape(Shape("bone", bone()), architecture=Architecture(vertices=1500))


def test_a_wide_hole_counts_and_a_pinhole_is_spanned():
    wide, narrow = drilled_ball(9), drilled_ball(1.2)
    assert tunnel_count(wide) == tunnel_count(narrow) == 1
    assert (evident_holes(wide), hole_count(narrow, PINHOLE)) == (1, 0)

    spanned = envelope(narrow, 0)
    assert has_genus(spanned, 0) and np.median(distance_to(narrow, spanned.vertices)) < 3


def test_a_hook_with_a_pinhole_has_no_hole():
    def hook(x, y, z):
        ring = np.hypot(np.hypot(x, y) - 25, z) - 9
        gap = np.minimum(2 - np.abs(y), x)
        return np.maximum(np.maximum(ring, gap), 1 - np.hypot(x + 25, y))

    assert tunnel_count(solid(hook)) == 1 and evident_holes(solid(hook)) == 0


def test_a_holed_shape_is_named_under_a_sphere_and_a_filled_one_under_a_ring(one_bone):
    [extra] = hole_findings(load_organ_model("liver"), Shape("a", bone()))
    [missing] = hole_findings(one_bone, Shape("a", drilled_ball(1.2)))
    assert "has 1 hole where the model's liver has none" in extra.message
    assert "has 0 holes where the model's organ has 1" in missing.message
    assert hole_findings(one_bone, Shape("a", bone(1))) == []


def test_remeshing_keeps_the_holes_and_evens_out_long_triangles(one_bone):
    coarser = one_bone.with_vertices(300).template
    assert len(coarser.vertices) == 300 and has_genus(coarser, 1)

    ball = sphere(10, levels=4)
    spike = ball.with_vertices(ball.vertices + np.outer(ball.vertices[:, 2] > 0, (0, 0, 60)))
    even = remesh(spike, 400)
    lengths = np.linalg.norm(np.diff(even.vertices[even.edges], axis=1), axis=2)
    assert has_genus(even, 0) and lengths.max() < 2 * np.median(lengths)


def test_a_wall_whose_sides_cross_is_thickened():
    ball = sphere(20)
    dimple = 0.7 * np.exp(-np.sum(ball.vertices[:, :2] ** 2, axis=1) / 30) * np.sign(ball.vertices[:, 2])
    disc = ball.with_vertices(ball.vertices * (1, 1, 0.03) - np.outer(dimple, (0, 0, 1)))
    mended = uncrossed(disc)
    assert len(crossing_pairs(disc)) and not len(crossing_pairs(mended))
    assert np.abs(mended.vertices - disc.vertices).max() < 0.6


def test_a_thin_bowl_keeps_its_wall():
    ball = sphere(30, levels=4)
    bowl = ball.with_vertices(
        ball.vertices * (1, 1, 0.02) + np.outer(np.sum(ball.vertices[:, :2] ** 2, 1), (0, 0, 0.02))
    )
    patients = [patient(f"case{k}", bowl.with_vertices(bowl.vertices * (1 + k / 20))) for k in range(2)]
    template = starting_model("bowl", patients, Architecture(vertices=2500)).template_mm
    assert has_genus(template, 0) and not len(crossing_pairs(template))
    assert min(distance_to(template, each.load()[0].surface.vertices).max() for each in patients) < 3


def test_a_mesh_is_its_own_template_and_is_stored_whole(one_bone):
    assert np.array_equal(one_bone.template.faces, bone().faces)
    assert np.allclose(one_bone.template_mm.vertices, bone().vertices)

    stored = OrganModel.from_state(one_bone.state())
    assert stored.hash == one_bone.hash and not stored.has_cohort and stored.even is not None


def test_one_shape_gives_one_hash_and_a_chosen_size():
    ball = Shape("ball", sphere(20))
    first = model_from_shape(ball, vertices=250, architecture=SMALL)
    torch.rand(1)
    assert first.hash == model_from_shape(ball, vertices=250, architecture=SMALL).hash
    assert len(first.template.vertices) == 250 and first.even is None


def test_a_template_that_crosses_itself_is_refused():
    ball = sphere(20)
    pierced = ball.with_vertices(np.where(ball.vertices[:, 2:] > 19, -1.5 * ball.vertices, ball.vertices))
    with pytest.raises(InputError, match="crosses itself"):
        model_from_shape(Shape("ball", pierced))


@pytest.mark.parametrize(("warp_mm", "limit_mm"), [(0, 0.5), (6, 2)])
def test_a_known_motion_is_found_again(one_bone, warp_mm, limit_mm):
    points = bone().vertices
    points = points + warp_mm / np.sqrt(3) * np.sin(points[:, [1, 2, 0]] / 25 + 1)
    points = 1.2 * Rotation.from_rotvec([2.0, -1.0, 1.3]).apply(points) + (40, -200, 90)

    fit = register_shape(Shape("later", bone().with_vertices(points)), one_bone)
    assert fit.warnings == () and fit.side == ""
    assert np.linalg.norm(fit.surface.vertices - points, axis=1).max() < limit_mm


def test_another_organ_is_not_ok_under_one_template(one_bone):
    assert register_shape(Shape("ring", torus(40, 4, steps=40).wound_outwards()), one_bone).warnings


def test_pairs_are_pooled_in_one_model_with_their_hole(tmp_path):
    surfaces = {f"case{k}_left": bone(k) for k in range(3)}
    surfaces |= {f"case{k}_right": bone(k).transformed(OTHER_HAND) for k in range(3, 5)}
    cohort = Cohort([patient(name, surface) for name, surface in surfaces.items()])
    settings = TrainSettings(averaging_rounds=0, epochs=1, points=64, inspector_epochs=0)

    model, kept = train_representation(
        "bone", cohort, SMALL, settings, Run(tmp_path, 0, torch.device("cpu")), paired=True
    )
    assert len(kept.patients) == 5 and has_genus(model.template, 1)

    model = OrganModel.from_state(model.state())
    left = register_shape(Shape("a", bone(9)), model)
    right = register_shape(Shape("b", bone(9).transformed(OTHER_HAND)), model)
    assert (left.side, right.side) == ("left", "right") and left.warnings == right.warnings == ()
    assert np.linalg.norm(left.surface.vertices * (-1, 1, 1) - right.surface.vertices, axis=1).mean() < 1
    assert right.surface.wound_outwards().signed_volume == pytest.approx(left.surface.volume, rel=0.02)


@pytest.mark.parametrize(
    ("names", "places_mm", "expected"),
    [
        (["aRight", "b", "c_L", "d"], [0, 0, 0, 0], "right"),
        (["a", "b", "c", "d"], [80, 70, -75, -60], "left"),
        (["a_L3", "b_L4", "c", "d"], [180, 170, 75, 60], "unknown"),
    ],
)
def test_the_templates_side_is_named_only_on_evidence(names, places_mm, expected):
    balls = [sphere(5, (place, 0, 0), levels=1) for place in places_mm]
    cohort = Cohort(list(map(patient, names, balls)))
    assert template_side("organ", cohort, names[2:], None) == expected
