"""Pieces of one organ are joined across a gap, and islands and the other side's organ are not."""

import numpy as np
import pytest
from made_masks import AFFINE, ball, load, organ, save, sphere, together

from hndf_med.errors import InputError
from hndf_med.geometry.resampling import resampled
from hndf_med.geometry.spaces import apply_affine
from hndf_med.geometry.validity import is_sphere
from hndf_med.geometry.volume import Grid
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.prepared import write_prepared
from hndf_med.shapes.reading import Reading
from hndf_med.shapes.samples import sdf_samples

SHAPE = (110, 40, 30)
GRID = Grid(SHAPE, AFFINE)
X, Y, Z = np.moveaxis(apply_affine(AFFINE, np.moveaxis(np.indices(SHAPE), 0, -1)) - AFFINE[:3, 3], -1, 0)
AXIS_MM = np.hypot(Y - 16 - (X - 50) ** 2 / 250, Z - 14 - X / 5)  # from a bent, rising centre line
GLAND = (AXIS_MM / (10 - X / 25)) ** 2 + ((X - 50) / 46) ** 8 < 1


def saved(folder, voxels):
    return save(folder / "gland.nii", voxels.astype(np.uint8))


@pytest.mark.parametrize(
    ("gap", "count", "least_restored"),
    [
        pytest.param(np.abs(X - 30 + 0.6 * Y) < 3.5, 1, 0.85, id="oblique"),
        pytest.param(np.abs(X - 55 + 0.1 * Z) < 8, 1, 0.8, id="wide"),
        pytest.param((np.abs(X - 30 + 0.3 * Z) < 2) | (np.abs(X - 75 + 0.3 * Y) < 3), 2, 0.85, id="several"),
        pytest.param(np.abs(X - 45 + 2 * np.sin(Y / 3)) < 3 + np.cos(Z / 2), 1, 0.7, id="ragged"),
        pytest.param(np.abs(X - 45) < 3 + AXIS_MM / 2, 1, 0.4, id="tapered"),
    ],
)
def test_a_gap_is_bridged_and_named(tmp_path, gap, count, least_restored):
    shape = load(saved(tmp_path, GLAND & ~gap))
    assert is_sphere(shape.surface) and np.ptp(shape.surface.vertices[:, 0]) > 88
    assert [warning.startswith("bridged a gap") for warning in shape.warnings] == [True] * count

    filled = resampled(shape.filled, GRID)
    lost = (GLAND & gap).sum()
    assert not (filled & GLAND & ~gap).any()
    assert (filled & GLAND).sum() > least_restored * lost and (filled & ~GLAND).sum() < 0.15 * lost


def test_the_warning_says_how_wide_the_gap_is_and_where(tmp_path):
    gap = np.abs(X - 75) < 2.7
    shape = load(saved(tmp_path, GLAND & ~gap))
    (warning,) = shape.warnings
    assert shape.is_broken
    assert float(warning.split()[4]) == pytest.approx(5.4, abs=0.5)
    assert "at x = 55," in warning and "toward the organ's left end" in warning

    write_prepared(tmp_path / "a.sdf.npz", shape, sdf_samples(shape, near=10, grid=4))
    along = shape.surface.vertices[:, 0] - 55
    is_filled = load(tmp_path / "a.sdf.npz").is_filled(shape.surface.vertices)
    assert is_filled[np.abs(along) < 2].all() and not is_filled[np.abs(along) > 6].any()


@pytest.mark.parametrize(("radius", "said"), [(4, "dropped 1 speck"), (7, "two large pieces")])
def test_an_island_beside_the_organ_is_left_out(tmp_path, radius, said):
    island = np.sqrt((X - 50) ** 2 + (Y - 28 - radius) ** 2 + (Z - 24) ** 2) < radius
    shape = load(saved(tmp_path, GLAND | island))
    assert shape.filled is None and said in (*shape.warnings, *shape.notes)[0]
    assert shape.is_broken == bool(shape.warnings)


def test_a_gap_in_one_of_a_pair_is_bridged_and_the_pair_is_not(tmp_path):
    right = ball((20, 20, 15), (14, 12, 13), SHAPE)
    left = ball((85, 20, 15), (14, 12, 13), SHAPE)
    path = saved(tmp_path, right | (left & (np.abs(Z + 0.4 * Y - 30) > 2)))
    assert "`side=" in load(path).warnings[0]
    assert load(path, side="left").mask.voxels.sum() == pytest.approx(left.sum(), rel=0.02)
    assert load(path, side="right").filled is None and load(path, side="right").warnings == ()


def test_a_mesh_in_two_pieces_is_bridged_too():
    halves = []
    for offset, radius in ((2, 20), (-2, 19)):
        globe = sphere(radius)
        vertices = globe.vertices.copy()
        vertices[:, 2] = offset + np.sign(offset) * np.maximum(np.sign(offset) * vertices[:, 2], 0)
        halves.append(globe.with_vertices(vertices))
    shape = load_shape(together(*halves))
    assert is_sphere(shape.surface) and "4 mm wide" in shape.warnings[0]


def with_tumour(voxels, tumour):
    return np.where(tumour, 2, voxels).astype(np.uint8)


def test_an_ignored_label_that_parts_the_organ_needs_no_look(tmp_path):
    shape = load(saved(tmp_path, with_tumour(GLAND, (np.abs(X - 50) < 20) & (AXIS_MM < 12))), ignore=("2",))
    assert not shape.is_broken
    assert shape.warnings == () and np.ptp(shape.surface.vertices[:, 0]) > 88


@pytest.mark.parametrize(("labels", "is_joined"), [((), False), ("all", False), (1, False), ((1, 2), True)])
def test_the_surface_in_and_against_an_ignored_label_is_marked(tmp_path, labels, is_joined):
    tumour = ball((8, 16, 13), 5)
    shape = load(save(tmp_path / "a.nii", with_tumour(organ(), tumour)), labels=labels, ignore=("2",))
    assert shape.mask.voxels.sum() == ((organ() | tumour) if is_joined else (organ() & ~tumour)).sum()

    indices = apply_affine(np.linalg.inv(AFFINE), shape.surface.vertices)
    from_tumour = np.linalg.norm(indices - (8, 16, 13), axis=1)
    is_ignored = shape.is_ignored(shape.surface.vertices)
    assert is_ignored[from_tumour < 5.5].all() and not is_ignored[from_tumour > 8].any()
    assert shape.warnings == () and shape.notes == ("ignored the surface in and against label 2",)


def test_a_label_to_ignore_may_be_absent_but_not_the_whole_organ(tmp_path):
    path = save(tmp_path / "a.nii", organ())
    assert load(path, ignore=("2", "tumour")).notes == ("no label of `ignore=` is there",)
    with pytest.raises(InputError, match="all of the organ is ignored"):
        load(path, labels=1, ignore=("1",))


def test_a_patients_folder_may_hold_the_label_to_ignore(tmp_path):
    stent = ball((8, 16, 13), 5)
    save(tmp_path / "pancreas.nii.gz", organ())
    save(tmp_path / "stent.nii.gz", stent.astype(np.uint8))
    shape = load_shape(tmp_path, Reading(organ="pancreas", ignore=("stent",)))
    assert shape.ignored.voxels.sum() == stent.sum() and shape.mask.voxels.sum() == organ().sum()
