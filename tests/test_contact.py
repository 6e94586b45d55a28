"""No two organs cross or lie inside each other."""

from dataclasses import replace
from itertools import combinations

import igl
import numpy as np
import pytest
from made_organs import ORGANS, ellipsoid, made_anatomy, moved
from scipy import sparse

from hndf_med.errors import InputError
from hndf_med.geometry.distance import distance_to, signed_distance
from hndf_med.geometry.spaces import affine_from, mirror
from hndf_med.geometry.surface import Surface, joined
from hndf_med.geometry.validity import crossing_pairs
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxelise import voxelise
from hndf_med.model.warp import Warp
from hndf_med.registration import contact
from hndf_med.registration.contact import separate
from hndf_med.registration.overlaps import overlap_findings, overlap_ml
from hndf_med.registration.proximity import Proximity, crossings
from hndf_med.registration.pushing import Contact, Hold, Pushes
from hndf_med.registration.terms import total
from hndf_med.registration.untangle import untangle
from hndf_med.shapes.shape import Shape


def sunk(depth_mm, pose=None):
    """The templates, with `pouch` this deep in `body`."""
    pose = np.eye(4) if pose is None else pose
    poses = {"body": pose, "pouch": pose @ moved((0, depth_mm, 0)), "lump": pose}
    models = made_anatomy().organs
    return {organ: Warp(models[organ], models[organ].flow.zero_code(), each) for organ, each in poses.items()}


def as_inputs(warps):
    return {organ: Shape(organ, warp.surface()) for organ, warp in warps.items()}


def parted(warps, inputs=None):
    """The meshes, checked without the code under test."""
    results = separate(warps, inputs)
    meshes = {organ: surface for organ, (_, surface, _) in results.items()}
    for warp, surface, _ in results.values():
        assert np.array_equal(warp.surface().vertices, surface.vertices)
        assert np.array_equal(surface.vertices, surface.vertices.astype(np.float32))

    assert not len(crossing_pairs(joined(list(meshes.values()))))
    for one, other in combinations(meshes.values(), 2):
        assert abs(igl.winding_number(one.vertices, one.faces, other.vertices[:1])) < 0.5
        assert abs(igl.winding_number(other.vertices, other.faces, one.vertices[:1])) < 0.5
    return meshes


def gap_mm(meshes):
    return distance_to(meshes["body"], meshes["pouch"].vertices).min()


def dents_mm(meshes, warps):
    return {organ: -signed_distance(warps[organ].surface(), mesh.vertices).min() for organ, mesh in meshes.items()}


@pytest.mark.parametrize("pose", [np.eye(4), mirror(0, np.zeros(3))], ids=["upright", "mirrored"])
def test_registered_organs_meet_about_half_way(pose):
    warps = sunk(4, pose)
    meshes = parted(warps, as_inputs(warps))

    dents = dents_mm(meshes, warps)
    assert 1 < dents["body"] < 3
    assert 1 < dents["pouch"] < 3
    assert gap_mm(meshes) < 0.6
    assert np.array_equal(meshes["lump"].vertices, untangle(warps["lump"])[1].vertices)
    for organ in ("body", "pouch"):
        assert np.median(distance_to(warps[organ].surface(), meshes[organ].vertices)) < 0.15


def test_an_unseen_part_yields_to_a_seen_one():
    warps = sunk(4)
    inputs = as_inputs(warps)
    inputs["pouch"] = replace(inputs["pouch"], cuts=np.array([[0, 1, 0, 40.0]]))

    dents = dents_mm(parted(warps, inputs), warps)
    assert dents["body"] < 0.6
    assert dents["pouch"] > 3


@pytest.mark.parametrize("depth_mm", [12, 22], ids=["deep", "wholly inside"])
def test_generated_organs_end_touching_and_keep_their_volumes(depth_mm):
    warps = sunk(depth_mm)
    meshes = parted(warps)

    assert gap_mm(meshes) < 1
    for organ, mesh in meshes.items():
        assert mesh.volume == pytest.approx(warps[organ].surface().volume, rel=0.15)


def test_an_organ_that_cannot_be_parted_fails_alone_and_leaves_no_mark(monkeypatch):
    monkeypatch.setattr(contact, "_MOST_ROUNDS", 1)
    warps = sunk(12)
    results = separate(warps, as_inputs(warps))

    assert isinstance(results["pouch"], InputError)
    assert "could not be parted from body" in str(results["pouch"])
    assert np.array_equal(results["body"][1].vertices, untangle(warps["body"])[1].vertices)


def test_edges_that_cross_with_no_vertex_inside_are_found_and_guarded():
    corners = np.array([[-1, 0, 0], [1, 0, 0], [0, -1, -1], [0, 1, -1]]) * 10.0
    below = Surface(corners, np.array([[0, 1, 3], [1, 0, 2], [2, 3, 1], [3, 2, 0]]))
    above = below.transformed(affine_from(np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]]), np.array([0, 0, -1])))
    views = Proximity(below, above), Proximity(above, below)
    assert (views[0].touches(20).gaps_mm > 0).all()

    crossing = crossings(*views)
    views[0].guard(crossing[:, 0])
    assert len(crossing) == len(crossing_pairs(joined([below, above]))) > 0
    assert views[0].touches(20).gaps_mm.min() < 0


def test_a_blade_is_drawn_back_the_way_that_it_came():
    ball, blade = ellipsoid((0, 0, 0), (10, 10, 10)), ellipsoid((-17, 0, 0), (20, 6, 1))
    touches = Proximity(blade, ball).touches(0)
    assert len(touches.normals) > 50
    assert (touches.normals[:, 0] < -0.9).all()


def test_contact_and_hold_have_the_gradients_of_their_values():
    rng = np.random.default_rng(0)
    start = ellipsoid((0, 0, 0), (1, 1, 1))
    places = sparse.random_array((50, len(start.vertices)), density=0.01, format="csr", rng=rng)
    pushes = Pushes(places, rng.normal(size=(50, 3)), rng.normal(size=50))
    terms = [Contact(start, pushes, weight=30), Hold(start.vertices, rng.random(len(start.vertices)))]

    vertices, step = start.vertices + rng.normal(0, 0.1, (2, *start.vertices.shape))
    before, after = (total(terms, start.with_vertices(vertices + sign * 1e-6 * step))[0] for sign in (-1, 1))
    gradient = total(terms, start.with_vertices(vertices))[1]
    assert (after - before) / 2e-6 == pytest.approx(np.vdot(gradient, step), rel=1e-5)


def balls(distance_mm, *, as_masks):
    """Two balls of radius 15 mm, and the volume of their lens in mL."""
    shapes = {}
    for organ, x in (("one", 0), ("other", distance_mm)):
        surface = ellipsoid((x, 0, 0), (15, 15, 15))
        grid = Grid((40, 40, 20), affine_from(np.diag([1, 1, 2]), np.array([x - 20, -20, -20])))
        shapes[organ] = Shape(organ, surface, mask=Volume(voxelise(surface, grid), grid.affine) if as_masks else None)
    return shapes, np.pi * (60 + distance_mm) * (30 - distance_mm) ** 2 / 12_000


@pytest.mark.parametrize("as_masks", [True, False], ids=["masks", "meshes"])
def test_overlapping_inputs_are_named_with_the_volume(as_masks):
    shapes, lens_ml = balls(20, as_masks=as_masks)
    volume_ml = overlap_ml(*shapes.values())
    assert volume_ml == pytest.approx(lens_ml, rel=0.1)

    for [finding] in overlap_findings(shapes).values():
        assert not finding.refuses
        assert all(words in finding.message for words in ("one", "other", f"overlap by {volume_ml:.3g} mL"))


def test_a_sliver_is_no_overlap():
    thin = {"one": ellipsoid((0, 0, 0), (60, 60, 10)), "other": ellipsoid((0, 0, 18.8), (60, 60, 10))}
    assert overlap_ml(*(Shape(*each) for each in thin.items())) == 0
    assert overlap_findings(balls(31, as_masks=True)[0]) == {"one": [], "other": []}


def test_an_input_inside_another_is_refused_and_the_outer_one_is_warned():
    centre, radii = ORGANS["body"]
    shapes = {"body": Shape("", ellipsoid(centre, radii)), "pouch": Shape("", ellipsoid(centre, (9, 9, 9)))}
    findings = overlap_findings(shapes)
    assert [each.refuses for organ in shapes for each in findings[organ]] == [False, True]
