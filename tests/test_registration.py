from dataclasses import replace

import numpy as np
import pytest
import torch
from cohorts import ball
from made_masks import load, save, sphere
from scipy.spatial.transform import Rotation

from hndf_med.errors import InputError
from hndf_med.geometry.distance import distance_to
from hndf_med.geometry.spaces import affine_from, apply_affine
from hndf_med.geometry.validity import crossing_pairs, is_sphere
from hndf_med.geometry.voxelise import mask_of
from hndf_med.io.masks import write_volume
from hndf_med.model.anatomy import Anatomy
from hndf_med.model.implicit import refined_level_set
from hndf_med.model.warp import Warp
from hndf_med.model.weights import load_organ_model, save_anatomy
from hndf_med.registration.reconstruction import reconstruct
from hndf_med.registration.register import register_shape
from hndf_med.registration.untangle import untangle
from hndf_med.settings import FitSettings, HybridSettings
from hndf_med.shapes.shape import Shape


@pytest.fixture(scope="module")
def pancreas():
    return load_organ_model("pancreas")


@pytest.fixture(scope="module")
def liver():
    return load_organ_model("liver")


def patient(model, linear=None, shift=(0, 0, 0)):
    """The template, bent and dented, so that the true correspondence is known."""
    points = model.template_mm.vertices
    size = np.ptp(points, axis=0).max()
    points = points + 0.03 * size * np.sin(5 * points[:, ::-1] / size) + 0.004 * size * np.sin(40 * points / size)
    moved = affine_from(np.eye(3) if linear is None else linear, np.array(shift))
    return Shape("patient", model.template_mm.with_vertices(points).transformed(moved))


@pytest.fixture(scope="module")
def fit(pancreas):
    return register_shape(patient(pancreas), pancreas)


def mean_gap(one, other):
    return np.linalg.norm(one - other, axis=1).mean()


@pytest.mark.parametrize("name", ["pancreas", "liver"])
def test_a_shipped_template_is_a_clean_sphere(name):
    template = load_organ_model(name).template_mm
    assert len(template.vertices) == 5000 and is_sphere(template) and template.volume > 0
    assert not len(crossing_pairs(template))


def test_a_known_deformation_is_recovered(pancreas, fit):
    assert fit.dice > 0.99 and fit.assd_mm < 0.06 and not fit.warnings and fit.seen.all()
    assert mean_gap(fit.surface.vertices, patient(pancreas).surface.vertices) < 3


def test_the_map_undoes_itself_and_keeps_orientation_inside_the_organ(pancreas, fit):
    inner = apply_affine(pancreas.to_mm, pancreas.implicit.inner_points()) + 0.3
    assert np.linalg.norm(fit.warp.to_template(fit.warp.to_patient(inner)) - inner, axis=1).max() < 0.05
    columns = [fit.warp.to_patient(inner + step) - fit.warp.to_patient(inner - step) for step in 0.02 * np.eye(3)]
    assert np.linalg.det(np.stack(columns, axis=2)).min() > 0


def test_the_implicit_reconstruction_lies_on_the_patient(pancreas, fit):
    surface, truth = reconstruct(patient(pancreas), fit.warp), patient(pancreas).surface
    assert distance_to(truth, surface.vertices).mean() < 0.1
    assert surface.volume == pytest.approx(truth.volume, rel=0.02)


@pytest.mark.parametrize("axis", np.eye(3))
def test_position_and_a_tilt_of_45_degrees_do_not_matter(pancreas, fit, axis):
    turn, shift = Rotation.from_rotvec(45 * axis, degrees=True).as_matrix(), (300, -200, 900)
    tilted = register_shape(patient(pancreas, turn, shift), pancreas)
    assert not tilted.warnings and mean_gap(tilted.surface.vertices, fit.surface.vertices @ turn.T + shift) < 1.5


def test_the_last_bits_of_a_spacing_do_not_matter(pancreas, tmp_path):
    mask = mask_of(patient(pancreas).surface, np.array([0.7, 0.7, 1.9]))
    write_volume(tmp_path / "double.nrrd", mask)
    shapes = (
        load(tmp_path / "double.nrrd"),
        load(save(tmp_path / "single.nii", mask.voxels.view(np.uint8), mask.affine)),
    )
    assert mean_gap(*(register_shape(shape, pancreas).surface.vertices for shape in shapes)) < 0.01


def test_hybrid_supervision_fits_without_the_mesh(pancreas):
    def fitted(**options):
        settings = FitSettings(hybrid=HybridSettings(steps=100, points=2048, **options), levels=())
        return register_shape(patient(pancreas), pancreas, settings=settings)

    assert fitted().dice > 0.95 > fitted(learning_rate=0).dice


def test_the_number_of_vertices_is_the_users(pancreas):
    small = pancreas.with_vertices(1234)
    result = register_shape(patient(pancreas), small)
    assert len(result.surface.vertices) == 1234 and is_sphere(result.surface) and result.dice > 0.97
    with pytest.raises(InputError, match="from 200 to"):
        pancreas.with_vertices(10)


def test_crossings_are_remedied_inside_the_flow(pancreas, fit):
    *coarse, fine = fit.warp.code
    noise = torch.randn(fine.shape, generator=torch.Generator().manual_seed(0))
    wild = replace(fit.warp, code=[*coarse, fine + 0.9 * pancreas.edge * noise])
    assert len(crossing_pairs(wild.surface()))
    warp, surface, remedies = untangle(wild)
    assert remedies and not len(crossing_pairs(surface))
    assert warp.to_patient(pancreas.template_mm.vertices) == pytest.approx(surface.vertices, abs=1e-4)


@pytest.mark.parametrize(("axis", "flip"), [(0, "left-right"), (1, "front-back"), (2, "up-down")])
def test_a_mirrored_organ_is_refused_or_taken_as_situs_inversus(pancreas, fit, axis, flip):
    mirror = np.diag(1 - 2 * np.eye(3)[axis])
    with pytest.raises(InputError, match=f"mirrored.*`flip='{flip}'`.*`situs_inversus=True`"):
        register_shape(patient(pancreas, mirror), pancreas)
    accepted = register_shape(patient(pancreas, mirror), pancreas, situs_inversus=True)
    assert not accepted.warnings and mean_gap(accepted.surface.vertices, fit.surface.vertices @ mirror) < 1.5


@pytest.mark.parametrize(
    ("linear", "doubt"),
    [
        (np.diag([-1, -1, 1]), "turned half round"),
        (0.5 * np.eye(3), "implausible size"),
        (np.diag([1, 1, 0.3]), "flat"),
    ],
)
def test_a_false_header_is_doubted(liver, linear, doubt):
    assert doubt in " ".join(register_shape(patient(liver, linear), liver).warnings)


def test_a_turned_organ_gets_the_correspondence_of_the_upright_one(pancreas, fit):
    rotation = Rotation.from_euler("x", 90, degrees=True).as_matrix()
    turned = register_shape(patient(pancreas, rotation), pancreas)
    assert mean_gap(turned.surface.vertices, fit.surface.vertices @ rotation.T) < 1
    [warning] = turned.warnings
    assert "a quarter round the left-right axis" in warning and "mirror" not in warning


def test_a_warp_that_is_not_a_number_is_refused(fit):
    with pytest.raises(InputError, match="NaN"):
        untangle(replace(fit.warp, code=[planes * np.nan for planes in fit.warp.code]))


def test_another_organ_is_doubted(pancreas, liver):
    assert "does not look like" in register_shape(Shape("ball", sphere(26)), pancreas).warnings[0]
    assert "does not look like" in register_shape(patient(pancreas), liver).warnings[0]


def test_the_prior_supplies_what_the_scan_cut_off(liver, tmp_path):
    whole = patient(liver).surface
    mask = mask_of(whole, np.array([2.0]))
    first = round(0.3 * mask.voxels.shape[2])
    cut = load(
        save(
            tmp_path / "cut.nii",
            mask.voxels[:, :, first:].view(np.uint8),
            mask.affine @ affine_from(np.eye(3), [0, 0, first]),
        )
    )
    result = register_shape(cut, liver)
    assert abs(result.surface.volume - whole.volume) < (whole.volume - cut.surface.volume) / 3
    assert result.dice > 0.98 and "cut off" in result.warnings[0]
    assert np.array_equal(result.seen, result.surface.vertices[:, 2] >= cut.surface.vertices[:, 2].min())


def test_given_landmarks_draw_the_template_to_them(liver):
    shape, band = patient(liver), apply_affine(liver.to_mm, liver.landmarks["falciform"])
    bare = register_shape(shape, liver).warp.to_patient(band)
    wanted = bare + np.array([15, 0, 0])
    told = register_shape(shape, liver, landmarks={"falciform": wanted}).warp.to_patient(band)
    assert (told - bare)[:, 0].mean() > 10
    with pytest.raises(InputError, match=r"no landmark 'apex'.*falciform, ridge"):
        register_shape(shape, liver, landmarks={"apex": wanted})
    with pytest.raises(InputError, match=r"'falciform' lies \d+ mm from.*LPS or RAS"):
        register_shape(shape, liver, landmarks={"falciform": wanted + np.array([0, -100, 0])})


def test_a_model_and_a_warp_read_back_unchanged(liver, pancreas, fit, tmp_path):
    save_anatomy(Anatomy([liver]), tmp_path / "model.pt")
    assert load_organ_model(tmp_path / "model.pt").hash == liver.hash != pancreas.hash
    assert np.array_equal(Warp.from_arrays(pancreas, fit.warp.arrays()).surface().vertices, fit.surface.vertices)


class Payload:
    def __reduce__(self):
        return print, ("ran",)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"kind": "model", "format_version": 99}, "newer hndf-med"),
        ({"kind": "model"}, "damaged"),
        (Payload(), "damaged"),
    ],
)
def test_a_model_file_that_cannot_be_trusted_is_refused(tmp_path, capsys, content, cause):
    torch.save(content, tmp_path / "model.pt")
    with pytest.raises(InputError, match=cause):
        load_organ_model(tmp_path / "model.pt")
    assert "ran" not in capsys.readouterr().out


def test_a_level_set_is_followed_away_from_the_mesh_that_stands_for_it():
    def egg(points):
        return np.linalg.norm(points / (1.1, 0.8, 1), axis=1) - 1

    surface = refined_level_set(egg, ball(), 64)
    assert np.abs(egg(surface.vertices)).max() < 1e-3
    assert surface.volume == pytest.approx(0.88 * 4 / 3 * np.pi, rel=0.01)
