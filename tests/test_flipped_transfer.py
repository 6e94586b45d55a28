"""After a flip, a case's files are carried right or refused, and never read from the opposite side."""

from dataclasses import replace

import numpy as np
import pytest
from cohorts import RADII_MM
from mapped_organs import ONE, TEMPLATE, carried, lesion

from hndf_med import preprocess, register, transfer
from hndf_med.api.folder import RegisteredFolder
from hndf_med.errors import InputError
from hndf_med.geometry.resampling import resampled
from hndf_med.geometry.spaces import affine_from, apply_affine, mirror
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.io.markups import read_landmarks, write_landmarks
from hndf_med.io.masks import read_volume, write_volume
from hndf_med.io.meshes import read_mesh, write_mesh
from hndf_med.propagation.mirrored import Mending

# One of a pair of organs, in a scan twice as wide. The mirror puts its twin nearly where it is.
SCAN = Grid((140, 64, 24), ONE.grid.affine)
REFLECTION = SCAN.affine @ mirror(0, np.array([69.5, 0, 0])) @ np.linalg.inv(SCAN.affine)
KIDNEY = Mending(replace(ONE, scan=SCAN), REFLECTION)
TUMOUR = lesion(ONE, [15, 0, 0], grid=SCAN)
TWIN = np.roll(ONE.mask.voxels[::-1], (4, 1), (1, 2))
LABELS = np.where(TUMOUR, 2, np.concatenate([ONE.mask.voxels, TWIN])).astype(np.uint8)

GRIDS = {
    "own": SCAN,
    "one slice longer": Grid((141, 64, 25), SCAN.affine @ affine_from(np.eye(3), np.array([-1, 0, 0]))),
    "reoriented": Grid(SCAN.shape, SCAN.affine @ mirror(0, np.array([69.5, 0, 0]))),
    "resampled": Grid((175, 80, 40), SCAN.affine @ np.diag([0.8, 0.8, 0.6, 1])),
}


def saved(folder, voxels, grid, coordinates):
    on_grid = resampled(Volume(voxels, SCAN.affine), GRIDS[grid])
    affine = GRIDS[grid].affine if coordinates == "mended" else REFLECTION @ GRIDS[grid].affine
    write_volume(folder / "file.nii", Volume(on_grid, affine))
    return folder / "file.nii"


def tumour_ml(path, mending=KIDNEY):
    return carried(path, mending, ONE)[1].values["label_2_ml"]


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("coordinates", ["original", "mended"])
def test_a_label_map_that_shows_the_organ_needs_no_option(tmp_path, grid, coordinates):
    path = saved(tmp_path, LABELS, grid, coordinates)
    if (grid, coordinates) == ("reoriented", "mended"):  # it has the false header, and contradicts it
        with pytest.raises(InputError, match="`coordinates='mended'`"):
            tumour_ml(path)
    else:
        assert tumour_ml(path) == pytest.approx(2.14, rel=0.06)


def test_an_image_that_shows_the_organ_needs_no_option(tmp_path):
    scan = (100 * LABELS + np.random.default_rng(0).normal(0, 10, SCAN.shape)).astype(np.float32)
    for coordinates in ("original", "mended"):
        found = read_volume(carried(saved(tmp_path, scan, "resampled", coordinates), KIDNEY, ONE)[0]).voxels
        assert found[TUMOUR[:70]].mean() > 180


def test_a_lone_tumour_goes_by_the_false_header_or_else_by_the_option(tmp_path):
    tumour = 2 * TUMOUR.astype(np.uint8)
    assert tumour_ml(saved(tmp_path, tumour, "one slice longer", "original")) == pytest.approx(2.14, rel=0.06)
    with pytest.raises(InputError, match="has no label within"):  # the twin's tumour
        tumour_ml(saved(tmp_path, tumour[::-1], "own", "original"))

    path = saved(tmp_path, tumour, "resampled", "original")
    with pytest.raises(InputError, match="`coordinates='original'`"):
        tumour_ml(path)
    assert tumour_ml(path, replace(KIDNEY, stated="original")) == pytest.approx(2.14, rel=0.06)


@pytest.mark.parametrize("placed", [np.eye(4), REFLECTION])
def test_landmarks_and_meshes_are_taken_the_way_round_that_meets_the_organ(tmp_path, placed):
    cyst = TEMPLATE.surface.with_vertices(TEMPLATE.surface.vertices / 5 + [15, 0, 0])
    in_patient = cyst.with_vertices(ONE.to_patient(cyst.vertices)).transformed(placed)
    write_landmarks(tmp_path / "marks.csv", {"a": in_patient.vertices[:1]})
    write_mesh(tmp_path / "cyst.vtp", replace(in_patient, faces=in_patient.faces[::-1]))

    found = read_landmarks(carried(tmp_path / "marks.csv", KIDNEY, TEMPLATE)[0])["a"]
    np.testing.assert_allclose(found, cyst.vertices[:1], atol=1e-3)
    mesh = read_mesh(carried(tmp_path / "cyst.vtp", KIDNEY, TEMPLATE)[0])
    np.testing.assert_allclose(mesh.vertices, cyst.vertices, atol=1e-3)
    assert not mesh.is_inside_out


def test_points_that_meet_the_organ_either_way_round_must_lie_on_its_surface_to_tell(tmp_path):
    midline = Mending(ONE, mirror(1, ONE.to_patient(np.zeros(3))))
    write_landmarks(tmp_path / "deep.csv", {"a": ONE.to_patient(RADII_MM[None] / 4)})
    with pytest.raises(InputError, match="which way round"):
        carried(tmp_path / "deep.csv", midline, TEMPLATE)

    write_landmarks(tmp_path / "ridge.csv", {"a": apply_affine(midline.reflection, ONE.surface.vertices[::20])})
    found = read_landmarks(carried(tmp_path / "ridge.csv", midline, TEMPLATE)[0])["a"]
    np.testing.assert_allclose(found, TEMPLATE.surface.vertices[::20], atol=1e-3)


@pytest.mark.parametrize("route", ["preprocessed", "mesh"])
def test_the_mirror_is_that_of_the_registered_input(scans, registered, tmp_path, route):
    if route == "mesh":
        true = RegisteredFolder(registered).surface("oblique")
        reflection = mirror(2, true.box_centre)
        write_mesh(tmp_path / "false.vtp", true.transformed(reflection))
        register(tmp_path / "false.vtp", model="pancreas", flip="up-down", out=tmp_path / "registered")
    else:
        mask = read_volume(scans / "oblique.nii.gz")
        false = mask.affine @ mirror(2, np.subtract(mask.grid.shape, 1) / 2)
        reflection = false @ np.linalg.inv(mask.affine)
        write_volume(tmp_path / "false.nii", Volume(mask.voxels, false))
        preprocess(tmp_path / "false.nii", flip="up-down", out=tmp_path / "prepared")
        register(tmp_path / "prepared", model="pancreas", out=tmp_path / "registered")

    folder = RegisteredFolder(tmp_path / "registered")
    write_landmarks(tmp_path / "marks.csv", {"a": apply_affine(reflection, folder.surface("false").vertices[::200])})
    transfer(tmp_path / "marks.csv", registered=folder.path, from_="false", out=tmp_path / "out")
    np.testing.assert_allclose(
        read_landmarks(tmp_path / "out/template.csv")["a"], folder.template.vertices[::200], atol=0.2
    )
