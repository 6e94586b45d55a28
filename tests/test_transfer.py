"""Transfer between places whose maps are known in closed form."""

from dataclasses import replace

import numpy as np
import pytest
from cohorts import RADII_MM, ball
from scipy.spatial.transform import Rotation

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import affine_from, apply_affine
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.io.markups import read_landmarks, write_landmarks
from hndf_med.io.masks import open_image, read_volume, write_volume
from hndf_med.io.meshes import read_mesh, read_point_data, write_mesh
from hndf_med.propagation import atlas
from hndf_med.propagation.carry import carry_image, vote
from hndf_med.propagation.payloads import load_cargo
from hndf_med.propagation.places import Place

MESH = ball().with_vertices(ball().vertices * RADII_MM)


def centres(grid):
    return apply_affine(grid.affine, np.moveaxis(np.indices(grid.shape), 0, -1))


def patient(name, bend, shift, *, mirror=1, misfit=1.0):
    """The template bent and moved, in an oblique scan. Its true organ is `misfit` times the size of its mesh."""

    def from_template(points):
        return (points + bend * points[..., :1] ** 2 * [0, 1, 0]) * [mirror, 1, 1] + shift

    def to_template(points):
        points = (points - shift) * [mirror, 1, 1]
        return points - bend * points[..., :1] ** 2 * [0, 1, 0]

    axes = Rotation.from_euler("z", 15, degrees=True).as_matrix() * [-1.5, 1.5, 2]
    grid = Grid((70, 64, 24), affine_from(axes, shift - axes @ [35, 32, 12]))
    mask = Volume(np.linalg.norm(to_template(centres(grid)) / RADII_MM, axis=-1) < misfit, grid.affine)
    return Place(name, MESH.with_vertices(from_template(MESH.vertices)), to_template, from_template, mask, grid)


ONE, OTHER = (
    patient("one", 0.008, np.array([100, 0, -300])),
    patient("other", -0.008, np.array([-50, 20, 90]), misfit=1.1),
)
TEMPLATE = Place("template", MESH, np.asarray, np.asarray)


def parts(place, cut_mm=0):
    """Three parts of the organ, with a neighbour's label all round it."""
    x, y, _ = np.moveaxis(place.to_template(centres(place.grid)), -1, 0)
    labels = np.where(x > 10, 300, np.where(y > cut_mm, 1, 2))
    return Volume(np.where(place.organ.voxels, labels, 9).astype(np.uint16), place.grid.affine)


def carried(path, source, target, **options):
    cargo = load_cargo(path, source, **options)
    out = path.with_name(f"carried{cargo.suffix}")
    return out, cargo.deliver(target, out)


@pytest.mark.parametrize("suffix", [".mrk.json", ".fcsv", ".csv"])
def test_landmarks_inside_and_on_the_organ_keep_their_place_names_and_format(tmp_path, suffix):
    marks = {"007": np.array([[20.0, 3, -2]]), "=ridge": MESH.vertices[:3]}
    write_landmarks(tmp_path / f"marks{suffix}", {name: ONE.from_template(band) for name, band in marks.items()})
    out, _ = carried(tmp_path / f"marks{suffix}", ONE, OTHER)
    found = read_landmarks(out)
    assert (out.name, list(found)) == (f"carried{suffix}", list(marks))
    for name, band in marks.items():
        np.testing.assert_allclose(found[name], OTHER.from_template(band), atol=1e-6)


def test_points_far_from_the_organ_are_flagged_and_a_file_of_another_space_is_refused(tmp_path):
    write_landmarks(tmp_path / "marks.csv", {"near": ONE.surface.vertices[:2], "far": np.zeros((1, 3)) + 500})
    assert "1 of 3 points" in load_cargo(tmp_path / "marks.csv", ONE).warnings[0]
    write_volume(tmp_path / "parts.nii", parts(ONE))
    for name in ("marks.csv", "parts.nii"):
        with pytest.raises(InputError, match="--from"):
            load_cargo(tmp_path / name, OTHER)


def test_values_and_colours_go_by_vertex_number_wherever_the_mesh_lies(tmp_path):
    values = {"p": np.linspace(0, 1, 400), "RGB": np.random.default_rng(0).integers(0, 256, (400, 3), np.uint8)}
    write_mesh(tmp_path / "painted.vtp", ball(), point_data=values)
    out, _ = carried(tmp_path / "painted.vtp", TEMPLATE, OTHER)
    np.testing.assert_allclose(read_mesh(out).vertices, OTHER.surface.vertices, atol=1e-4)
    for name, array in values.items():
        np.testing.assert_array_equal(read_point_data(out)[name], array, strict=True)


def test_another_mesh_goes_by_the_flow_and_stays_right_side_out_in_a_mirrored_patient(tmp_path):
    lesion, mirrored = ball(100).with_vertices(ball(100).vertices * 5 + [20, 0, 0]), patient("m", 0.008, 7, mirror=-1)
    write_mesh(tmp_path / "lesion.ply", lesion)
    found = read_mesh(carried(tmp_path / "lesion.ply", TEMPLATE, mirrored)[0])
    np.testing.assert_allclose(found.vertices, mirrored.from_template(lesion.vertices), atol=1e-4)
    assert found.volume == pytest.approx(lesion.volume, rel=0.01)


def test_parts_fill_the_targets_whole_mask_on_its_own_grid_with_their_volumes_and_names(tmp_path):
    write_volume(tmp_path / "parts.seg.nrrd", parts(ONE), names={300: "tail"})
    out, volumes = carried(tmp_path / "parts.seg.nrrd", ONE, OTHER)
    found, inside = read_volume(out), OTHER.organ.voxels
    np.testing.assert_allclose(found.affine, OTHER.grid.affine, atol=1e-4)
    np.testing.assert_array_equal(found.voxels > 0, inside)
    assert np.mean(found.voxels[inside] == parts(OTHER).voxels[inside]) > 0.97
    expected = {f"label_{value}_ml": np.sum(found.voxels == value) * 0.0045 for value in (1, 2, 300)}
    assert volumes == pytest.approx(expected | {"unlabelled_ml": 0}, abs=1e-3)
    assert {segment.value: segment.name for segment in open_image(out).segments}[300] == "tail"


def test_a_small_label_does_not_spread(tmp_path):
    lesion = np.linalg.norm(ONE.to_template(centres(ONE.grid)) - [15, 0, 0], axis=-1) < 8
    write_volume(tmp_path / "lesion.nii", Volume(lesion, ONE.grid.affine))
    assert carried(tmp_path / "lesion.nii", ONE, TEMPLATE)[1]["label_1_ml"] == pytest.approx(2.14, rel=0.05)


@pytest.mark.parametrize(("dtype", "offset"), [(np.int16, -200), (np.uint16, 1000), (np.float32, 0)])
def test_an_image_is_recognised_interpolated_and_keeps_its_type(tmp_path, dtype, offset):
    def ramp(place):
        return place.to_template(centres(place.grid)) @ [10, 5, 2] + offset

    write_volume(tmp_path / "scan.nii", Volume(ramp(ONE).round().astype(dtype), ONE.grid.affine))
    found, inside = read_volume(carried(tmp_path / "scan.nii", ONE, OTHER)[0]).voxels, OTHER.organ.voxels
    assert found.dtype == dtype
    assert np.abs(found - ramp(OTHER))[inside].max() < 1.5
    assert (found[~inside] == ramp(ONE).round().min()).all()


def test_a_volume_with_its_masks_mirrored_header_is_mended_like_the_mask(tmp_path):
    false = ONE.grid.affine @ affine_from(np.diag([-1, 1, 1]), [69, 0, 0])
    write_volume(tmp_path / "parts.nii", Volume(parts(ONE).voxels, false))
    found = read_volume(carried(tmp_path / "parts.nii", replace(ONE, flipped=True), ONE)[0])
    np.testing.assert_array_equal(found.voxels, parts(ONE).voxels * ONE.organ.voxels)


def test_voxels_far_finer_than_the_flow_are_carried_as_the_flow_would():
    grid = Grid((40, 50, 30), ONE.grid.affine @ affine_from(np.diag([0.1, 0.15, 0.05]), [33, 28, 11]))
    inside = np.random.default_rng(0).random(grid.shape) < 0.01
    asked = []
    fine = replace(
        ONE, mask=Volume(inside, grid.affine), scan=grid, to_template=lambda p: asked.append(p) or ONE.to_template(p)
    )
    ramp = Volume(centres(OTHER.grid) @ [1.0, 2, 3], OTHER.grid.affine)
    exact = ONE.carry(fine.organ_points, OTHER) @ [1, 2, 3]
    assert carry_image(ramp, OTHER, fine, outside=0) == pytest.approx(exact, abs=0.01)
    assert sum(map(len, asked)) != inside.sum()  # it was the cells' corners that went through the flow


def test_the_vote_counts_background_and_settles_ties_by_the_lowest_label():
    labels, agreement = vote(np.array([[5, 0, 7], [5, 0, 2], [1, 4, 7], [5, 0, 2]]))
    assert (labels.tolist(), agreement.tolist()) == ([5, 0, 2], [0.75, 0.75, 0.5])


def test_the_atlas_puts_a_border_where_the_middle_case_has_it(tmp_path):
    places, cuts = [ONE, OTHER, patient("third", 0, np.zeros(3))], (-8, 3, 14)
    for place, cut_mm in zip(places, cuts, strict=True):
        write_volume(tmp_path / f"{place.name}.nii", parts(place, cut_mm))
    by_name = {place.name: place for place in places}
    built = atlas.build_atlas(TEMPLATE, {name: tmp_path / f"{name}.nii" for name in by_name}, by_name.get)
    inside = TEMPLATE.organ.voxels
    assert np.mean(built.labels.voxels[inside] == parts(TEMPLATE, 3).voxels[inside]) > 0.97
    x, y, _ = MESH.vertices.T
    assert set(built.vertex_labels[x > 13]) == {300}
    np.testing.assert_allclose(built.vertex_agreement[(x < 7) & (y > -5) & (y < 11)], 2 / 3)
