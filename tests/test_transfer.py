"""Transfer between organs whose maps are known in closed form."""

from dataclasses import replace
from functools import partial
from itertools import permutations

import numpy as np
import pytest
import pyvista
from cohorts import RADII_MM, ball
from mapped_organs import MESH, ONE, OTHER, TEMPLATE, carried, centres, lesion, loaded, parts, patient

from hndf_med.errors import InputError
from hndf_med.geometry.resampling import interpolated, nearest_values, resampled
from hndf_med.geometry.spaces import affine_from
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.io.markups import read_landmarks, write_landmarks
from hndf_med.io.masks import open_image, read_volume, write_volume
from hndf_med.io.meshes import read_mesh, read_point_data, write_mesh
from hndf_med.propagation.carry import carry_volume


@pytest.mark.parametrize("suffix", [".mrk.json", ".fcsv", ".csv"])
def test_landmarks_inside_and_on_the_organ_keep_their_place_names_and_format(tmp_path, suffix):
    marks = {"007": np.array([[20.0, 3, -2]]), "=ridge": MESH.vertices[:3]}
    write_landmarks(tmp_path / f"marks{suffix}", {name: ONE.to_patient(band) for name, band in marks.items()})
    out, _ = carried(tmp_path / f"marks{suffix}", ONE, OTHER)
    found = read_landmarks(out)
    assert (out.name, list(found)) == (f"carried{suffix}", list(marks))
    for name, band in marks.items():
        np.testing.assert_allclose(found[name], OTHER.to_patient(band), atol=1e-6)


def test_points_far_from_the_organ_are_flagged_and_a_file_of_another_space_is_refused(tmp_path):
    write_landmarks(tmp_path / "marks.csv", {"near": ONE.surface.vertices[:2], "far": np.zeros((1, 3)) + 500})
    assert "1 of 3 points" in loaded(tmp_path / "marks.csv", ONE).warnings[0]
    write_volume(tmp_path / "parts.nii", parts(ONE))
    for name in ("marks.csv", "parts.nii"):
        with pytest.raises(InputError, match="`from_=`"):
            loaded(tmp_path / name, OTHER)


def test_values_and_colours_go_by_vertex_number_wherever_the_mesh_lies(tmp_path):
    values = {"p": np.linspace(0, 1, 400), "RGB": np.random.default_rng(0).integers(0, 256, (400, 3), np.uint8)}
    write_mesh(tmp_path / "painted.vtp", ball(), point_data=values)
    out, _ = carried(tmp_path / "painted.vtp", TEMPLATE, OTHER)
    np.testing.assert_allclose(read_mesh(out).vertices, OTHER.surface.vertices, atol=1e-4)
    for name, array in values.items():
        np.testing.assert_array_equal(read_point_data(out)[name], array, strict=True)


def test_another_mesh_goes_by_the_flow_and_stays_right_side_out_in_a_mirrored_patient(tmp_path):
    cyst = ball(100).with_vertices(ball(100).vertices * 5 + [20, 0, 0])
    mirrored = patient("m", 0.008, 7, mirror=-1)
    write_mesh(tmp_path / "lesion.ply", cyst)
    found = read_mesh(carried(tmp_path / "lesion.ply", TEMPLATE, mirrored)[0])
    np.testing.assert_allclose(found.vertices, mirrored.to_patient(cyst.vertices), atol=1e-4)
    assert found.signed_volume == pytest.approx(cyst.signed_volume, rel=0.01)


def test_parts_fill_the_targets_whole_mask_on_its_own_grid_with_their_volumes_and_names(tmp_path):
    write_volume(tmp_path / "parts.seg.nrrd", parts(ONE), names={300: "tail"})
    out, volumes = carried(tmp_path / "parts.seg.nrrd", ONE, OTHER)
    found, inside = read_volume(out), OTHER.mask.voxels
    np.testing.assert_allclose(found.affine, OTHER.grid.affine, atol=1e-4)
    np.testing.assert_array_equal(found.voxels > 0, inside)
    assert np.mean(found.voxels[inside] == parts(OTHER).voxels[inside]) > 0.97
    expected = {f"label_{value}_ml": np.sum(found.voxels == value) * 0.0045 for value in (1, 2, 300)}
    assert volumes.values == pytest.approx(expected | {"unlabelled_ml": 0}, abs=1e-3)
    assert {segment.value: segment.name for segment in open_image(out).segments}[300] == "tail"


def test_a_small_label_does_not_spread(tmp_path):
    write_volume(tmp_path / "lesion.nii", Volume(lesion(ONE, [15, 0, 0]), ONE.grid.affine))
    assert carried(tmp_path / "lesion.nii", ONE, TEMPLATE)[1].values["label_1_ml"] == pytest.approx(2.14, rel=0.05)


@pytest.mark.parametrize(("dtype", "offset"), [(np.int16, -200), (np.uint16, 1000), (np.float32, 0)])
def test_an_image_is_recognised_interpolated_and_keeps_its_type(tmp_path, dtype, offset):
    def ramp(organ):
        return organ.to_template(centres(organ.grid)) @ [10, 5, 2] + offset

    write_volume(tmp_path / "scan.nii", Volume(ramp(ONE).round().astype(dtype), ONE.grid.affine))
    found, inside = read_volume(carried(tmp_path / "scan.nii", ONE, OTHER)[0]).voxels, OTHER.mask.voxels
    assert found.dtype == dtype
    assert np.abs(found - ramp(OTHER))[inside].max() < 1.5
    assert (found[~inside] == ramp(ONE).round().min()).all()


def test_voxels_far_finer_than_the_flow_are_carried_as_the_flow_would():
    grid = Grid((40, 50, 30), ONE.grid.affine @ affine_from(np.diag([0.1, 0.15, 0.05]), [33, 28, 11]))
    inside = np.random.default_rng(0).random(grid.shape) < 0.01
    asked = []
    fine = replace(
        ONE,
        registered_mask=Volume(inside, grid.affine),
        scan=grid,
        to_template=lambda p: asked.append(p) or ONE.to_template(p),
    )
    ramp = Volume(centres(OTHER.grid) @ [1.0, 2, 3], OTHER.grid.affine)
    exact = ONE.carry(centres(grid)[inside], OTHER) @ [1, 2, 3]
    for order in "CF":
        target = replace(fine, registered_mask=Volume(np.asarray(inside, order=order), grid.affine))
        carried = carry_volume(partial(interpolated, ramp, outside=0), OTHER, target)
        assert carried.voxels[inside] == pytest.approx(exact, abs=0.01) and not carried.voxels[~inside].any()

    assert sum(map(len, asked)) != 2 * inside.sum()  # it was the cells' corners that went through the flow


def test_a_copy_between_grids_of_one_lattice_is_the_nearest_voxel():
    rng = np.random.default_rng(0)
    volume = Volume(rng.integers(1, 99, (5, 6, 7)), ONE.grid.affine)
    for order in [*permutations(range(3))] * 5:
        steps = affine_from(np.eye(3)[:, order] * rng.choice([-1, 1], 3), rng.integers(-3, 9, 3))
        grid = Grid((8, 4, 6), volume.affine @ steps)
        np.testing.assert_array_equal(
            resampled(volume, grid).ravel(), nearest_values(volume, centres(grid).reshape(-1, 3))
        )


def block(cells):
    """A box inside the template, with arrays on its points and cells."""
    grid = pyvista.ImageData(dimensions=(5, 4, 3), spacing=(6, 4, 4), origin=(-12, -6, -4)).cast_to_unstructured_grid()
    grid = grid.triangulate() if cells == "tetrahedra" else grid
    grid.point_data["fibre"] = np.array(grid.points, np.float32)
    grid.point_data.active_vectors_name = "fibre"
    grid.cell_data["material"] = np.arange(grid.n_cells)
    return grid


@pytest.mark.parametrize(("cells", "suffix"), [("tetrahedra", ".vtk"), ("voxels", ".vtu")])
@pytest.mark.parametrize("mirror", [1, -1])
def test_a_volume_mesh_is_carried_whole_and_right_side_out(tmp_path, cells, suffix, mirror):
    mesh = block(cells)
    mesh.save(tmp_path / f"solid{suffix}")
    target = patient("target", 0.008, 7, mirror=mirror)
    out, result = carried(tmp_path / f"solid{suffix}", TEMPLATE, target)

    found = pyvista.read(out)
    assert (result.values, result.warnings) == ({"inverted_elements": 0}, [])
    np.testing.assert_allclose(found.points, target.to_patient(np.array(mesh.points)), atol=1e-4)
    np.testing.assert_array_equal(found["fibre"], mesh["fibre"])
    np.testing.assert_array_equal(found["material"], mesh["material"])
    assert pyvista.CellType.VOXEL not in found.celltypes
    assert found.cell_quality("scaled_jacobian")["scaled_jacobian"].min() > 0
    assert found.volume == pytest.approx(24 * 12 * 8, rel=1e-3)


def test_an_element_that_the_map_turns_inside_out_is_counted_and_marked(tmp_path):
    points = [[-20, 0, 0], [20, 0, 0], [0, 0, -5], [0, 1, 0], [0, -9, 0]]  # the bend lifts the long edge by 3.2 mm
    pyvista.UnstructuredGrid(
        {pyvista.CellType.TETRA: np.array([[0, 1, 2, 3], [1, 0, 2, 4]])}, np.array(points, float)
    ).save(tmp_path / "flat.vtu")
    out, result = carried(tmp_path / "flat.vtu", TEMPLATE, ONE)
    assert "1 of 2 elements are inverted" in result.warnings[0]
    assert pyvista.read(out)["inverted_elements"].tolist() == [1, 0]


def test_lines_and_the_values_on_cells_are_kept(tmp_path):
    duct = pyvista.lines_from_points([[-20.0, 0, 0], [0, 0, 0], [20, 0, 0]])
    duct.cell_data["width"] = [2.5, 3.5]
    duct.save(tmp_path / "duct.vtp")
    found = pyvista.read(carried(tmp_path / "duct.vtp", TEMPLATE, ONE)[0])
    np.testing.assert_allclose(found.points, ONE.to_patient(np.array(duct.points)))
    assert (found.n_lines, found["width"].tolist()) == (2, [2.5, 3.5])


def doubts(folder, voxels, affine=ONE.grid.affine, source=ONE):
    write_volume(folder / "file.nii", Volume(voxels, affine))
    return " ".join(loaded(folder / "file.nii", source).warnings)


def moved(grid, shift):
    return affine_from(np.eye(3), np.array(shift)) @ grid.affine


def test_another_patients_labels_are_refused_or_doubted_by_how_much_is_lost(tmp_path):
    labels = parts(ONE).voxels * ONE.mask.voxels
    with pytest.raises(InputError, match=r"do not follow the outline .* another patient's"):
        doubts(tmp_path, labels, moved(ONE.grid, [10, 25, 10]))
    assert "do not follow the outline" in doubts(tmp_path, labels, moved(ONE.grid, [3, 7, 5]))
    assert "do not follow" in doubts(
        tmp_path, ONE.mask.voxels, ONE.grid.affine @ affine_from(np.eye(3) * 0.82, 0.18 * np.array([35, 32, 12]))
    )


def test_neighbours_a_twin_with_the_same_label_and_a_tumour_that_sticks_out_raise_no_doubt(tmp_path):
    assert not doubts(tmp_path, parts(ONE).voxels)
    assert not doubts(tmp_path, np.concatenate([ONE.mask.voxels] * 3))

    tumour = lesion(ONE, [0, RADII_MM[1], 0], 10)
    assert 0.5 < np.mean(~ONE.mask.voxels[tumour]) < 0.7
    assert not doubts(tmp_path, tumour)
    assert not doubts(tmp_path, np.where(tumour, 2, ONE.mask.voxels).astype(np.uint8))
    assert "are not carried" in doubts(tmp_path, lesion(ONE, [0, RADII_MM[1] + 6, 0], 10))


def test_an_image_on_another_grid_must_show_the_organ_unless_it_is_smooth(tmp_path):
    scan = (100 * ONE.mask.voxels + np.random.default_rng(0).normal(0, 20, ONE.grid.shape)).astype(np.float32)
    nearly = moved(ONE.grid, [0.4, 0, 0])
    assert not doubts(tmp_path, scan, nearly)
    assert "shows no edge" in doubts(tmp_path, np.roll(scan, (10, 14), (0, 1)), nearly)
    assert not doubts(tmp_path, centres(ONE.grid) @ [1.0, 2, 3], nearly)


def test_a_whole_organs_mesh_must_lie_on_the_organ(tmp_path):
    for scale, expected in ((1, 0), (0.85, 1)):
        write_mesh(tmp_path / "own.vtp", ball(300).with_vertices(ONE.to_patient(ball(300).vertices * RADII_MM * scale)))
        assert len(loaded(tmp_path / "own.vtp", ONE).warnings) == expected


def test_labels_that_fill_a_smaller_template_are_doubted(tmp_path):
    small = Volume(TEMPLATE.mask.voxels[::4, ::4, ::4], affine_from(np.eye(3) * 0.8, np.array([-16, -8, -6])))
    assert "made with this model" in doubts(tmp_path, small.voxels, small.affine, TEMPLATE)
