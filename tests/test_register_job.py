import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from cohorts import ball

from hndf_med import InputError, RegisteredFolder, read_mesh, register, template
from hndf_med.geometry.distance import distance_to
from hndf_med.geometry.spaces import affine_from, apply_affine
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxelise import dice
from hndf_med.io.masks import read_volume, write_volume
from hndf_med.io.meshes import read_point_data
from hndf_med.model.weights import load_organ_model
from hndf_med.registration.fields import sample_field


@pytest.fixture(scope="module")
def exported(scans, tmp_path_factory):
    out = tmp_path_factory.mktemp("exported")
    extras = {"masks": True, "fields": True, "particles": True, "implicit": True}
    assert not register(scans / "oblique.nii.gz", model="pancreas", out=out, format="stl", space="RAS", **extras).failed
    return RegisteredFolder(out)


def field(folder, way):
    return sitk.ReadImage(folder.path / "fields" / f"oblique_{way}.nii.gz", sitk.sitkVectorFloat64)


def overlap(a, b):
    return 2 * np.sum((a > 0) & (b > 0)) / (np.sum(a > 0) + np.sum(b > 0))


def as_volume(image):
    linear = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    return Volume(sitk.GetArrayFromImage(image).T, affine_from(linear, image.GetOrigin()))


def test_each_case_gets_one_mesh_with_the_templates_triangles(registered, scans, tmp_path):
    assert sorted(path.name for path in registered.rglob("*.vtp")) == ["oblique.vtp", "plain.vtp"]
    faces = read_mesh(template(model="pancreas", out=tmp_path / "template.vtp")).faces
    for row in RegisteredFolder(registered).summary:
        path = registered / "meshes" / f"{row['case']}.vtp"
        assert row["status"] == "ok" and np.array_equal(read_mesh(path).faces, faces)
        score = dice(read_mesh(path), read_volume(scans / f"{row['case']}.nii.gz"))
        assert score > 0.95 and score == pytest.approx(float(row["dice"]), abs=0.005)
        assert 0 < read_point_data(path)["distance_mm"].mean() < 0.5


def test_the_run_is_recorded(registered):
    run = json.loads((registered / "run.json").read_text())["origin"]
    assert run["settings"]["model"] == load_organ_model("pancreas").hash and run["settings"]["fit"]
    assert {"hndf-med", "torch", "numpy"} <= run["versions"].keys()


def test_a_folder_reads_back_wherever_it_is_moved(registered, scans, tmp_path):
    folder = RegisteredFolder(shutil.copytree(registered, tmp_path / "moved"))
    mesh = folder.surface("oblique")
    assert folder.warp("oblique").to_patient(folder.template.vertices) == pytest.approx(mesh.vertices, abs=1e-3)
    assert np.array_equal(folder.mask("oblique").voxels, folder.shape("oblique").mask.voxels)
    assert folder.grid("oblique").shape == read_volume(scans / "oblique.nii.gz").grid.shape
    assert folder.seen("oblique").all() and folder.dropped("oblique") is None and not folder.copies
    assert (folder.organ, folder.model_hash) == ("pancreas", folder.organ_model.hash)
    (folder.path / "meshes" / "plain.vtp").unlink()
    assert RegisteredFolder(folder.path).cases == ["oblique"]


def test_a_lost_mesh_is_made_again_the_same_and_a_bad_case_fails_alone(registered, scans, tmp_path):
    out = shutil.copytree(registered, tmp_path / "out")
    (out / "meshes" / "plain.vtp").unlink()
    untouched = (out / "meshes" / "oblique.vtp").stat().st_ino
    write_volume(tmp_path / "=empty.nii.gz", Volume(np.zeros((9, 9, 9), np.uint8), np.eye(4)))
    result = register([tmp_path / "=empty.nii.gz", scans], model="pancreas", out=out)
    assert [case.status for case in result.cases] == ["failed", "ok", "ok"]
    assert (out / "meshes" / "plain.vtp").read_bytes() == (registered / "meshes" / "plain.vtp").read_bytes()
    assert (out / "meshes" / "oblique.vtp").stat().st_ino == untouched
    assert not any(line.lstrip('"').startswith("=") for line in (out / "summary.csv").read_text().splitlines())


def test_itk_carries_points_between_template_and_mesh(exported):
    ends = exported.template.vertices, exported.surface("oblique").vertices
    for way, (start, end) in (("to_patient", ends), ("to_template", ends[::-1])):
        carry = sitk.DisplacementFieldTransform(field(exported, way))
        landed = np.array([carry.TransformPoint(point) for point in start.tolist()])
        assert np.linalg.norm(landed - end, axis=1).max() < 0.1


def test_the_field_follows_the_warp_away_from_the_vertices(exported):
    carry = sitk.DisplacementFieldTransform(field(exported, "to_patient"))
    rng = np.random.default_rng(0)
    points = exported.template.sample(500, rng)[0] + rng.normal(0, 2, (500, 3))
    landed = np.array([carry.TransformPoint(point) for point in points.tolist()])
    assert np.linalg.norm(landed - exported.warp("oblique").to_patient(points), axis=1).mean() < 0.1


def test_itk_resamples_the_mask_onto_the_template_and_back_with_no_second_organ(exported, scans):
    mask = sitk.ReadImage(scans / "oblique.nii.gz")
    there, back = (field(exported, way) for way in ("to_patient", "to_template"))
    grid = sitk.VectorIndexSelectionCast(there, 0)
    on_template = sitk.Resample(mask, grid, sitk.DisplacementFieldTransform(there), sitk.sitkNearestNeighbor)
    assert dice(exported.template, as_volume(on_template)) > 0.93
    returned = sitk.Resample(on_template, mask, sitk.DisplacementFieldTransform(back), sitk.sitkNearestNeighbor)
    assert overlap(*map(sitk.GetArrayFromImage, (returned, mask))) > 0.97


def test_the_fitted_mask_lies_on_the_inputs_grid(exported, scans):
    given, fitted = (
        as_volume(sitk.ReadImage(folder / "oblique.nii.gz")) for folder in (scans, exported.path / "masks")
    )
    assert fitted.affine == pytest.approx(given.affine, abs=1e-3)
    assert overlap(fitted.voxels, given.voxels) > 0.95


def test_format_and_space_change_the_file_and_not_the_organ(exported, registered):
    default = RegisteredFolder(registered).surface("oblique")
    assert exported.surface("oblique").vertices == pytest.approx(default.vertices, abs=1e-4)
    path = exported.path / "meshes" / "oblique.stl"
    assert b"SPACE=RAS" in path.read_bytes()[:80]
    assert distance_to(default, read_mesh(path).vertices).max() < 1e-3
    implicit = read_mesh(exported.path / "implicit" / "oblique.stl")
    assert distance_to(default, implicit.vertices[::20]).mean() < 0.5


def test_the_shapeworks_project_names_particles_in_the_meshes_space(exported):
    (subject,) = json.loads((exported.path / "shapeworks.swproj").read_text())["data"]
    assert subject["name"] == "oblique" and (exported.path / subject["shape_1"]).is_file()
    assert subject["groomed_1"] == subject["shape_1"]
    local, world = (np.loadtxt(exported.path / subject[f"{frame}_particles_1"]) for frame in ("local", "world"))
    assert local * (-1, -1, 1) == pytest.approx(exported.surface("oblique").vertices, abs=1e-4)
    assert np.linalg.norm(world - world[0], axis=1) == pytest.approx(np.linalg.norm(local - local[0], axis=1), abs=1e-3)
    assert np.linalg.norm(world * (-1, -1, 1) - exported.template.vertices, axis=1).mean() < 8


def test_a_mirrored_header_is_refused_mended_or_accepted(scans, registered, tmp_path):
    volume, mirror = read_volume(scans / "plain.nii.gz"), np.diag([-1.0, 1, 1, 1])
    write_volume(path := tmp_path / "mirrored.nii.gz", Volume(volume.voxels, mirror @ volume.affine))
    (refused,) = register(path, model="pancreas", out=tmp_path / "out").failed
    assert str(path) in refused.message and "--flip" in refused.message
    true = RegisteredFolder(registered).surface("plain").vertices
    for option, expected in (({"flip": "left-right"}, true), ({"situs_inversus": True}, apply_affine(mirror, true))):
        found = RegisteredFolder(register(path, model="pancreas", out=tmp_path / "out", **option).folder)
        error = found.surface("mirrored").vertices - expected
        assert np.linalg.norm(error - error.mean(axis=0), axis=1).mean() < 1


def test_a_mesh_registers_at_another_number_of_vertices(registered, tmp_path):
    result = register(
        registered / "meshes" / "plain.vtp", model="pancreas", out=tmp_path / "out", vertices=1500, masks=True
    )
    folder, mesh = RegisteredFolder(result.folder), template(model="pancreas", out=tmp_path / "t.ply", vertices=1500)
    assert len(folder.surface("plain").vertices) == len(folder.template.vertices) == 1500
    assert np.array_equal(folder.surface("plain").faces, read_mesh(mesh).faces)
    assert "no mask" in result.cases[0].values["notes"] and folder.mask("plain") is None


def test_a_copy_in_another_format_is_warned_of_and_a_changed_source_is_refused(registered, scans, tmp_path):
    out = shutil.copytree(registered, tmp_path / "out")
    volume = read_volume(scans / "plain.nii.gz")
    volume = Volume(volume.voxels.copy(), volume.affine)
    volume.voxels[:2, :2, :2] = 1
    write_volume(tmp_path / "again.nrrd", volume)
    (case,) = register(tmp_path / "again.nrrd", model="pancreas", out=out).cases
    folder = RegisteredFolder(out)
    assert case.status == "warning" and "copy of plain" in folder.warnings["again"]
    assert folder.copies == {"again": "plain"} and folder.dropped("again").voxels.sum() == 8

    shutil.copy(scans / "oblique.nii.gz", folder.source("again").path)
    with pytest.raises(InputError, match="has moved or changed"):
        folder.shape("again")


def test_landmarks_that_match_no_case_are_refused(scans, tmp_path):
    with pytest.raises(InputError, match="holds no landmarks"):
        register(scans, model="pancreas", out=tmp_path / "out", landmarks=tmp_path)
    assert not (tmp_path / "out").exists()


def test_template_replaces_only_itself(tmp_path):
    path = template(model="pancreas", out=tmp_path / "template.vtp")
    template(model="pancreas", out=path)
    path.write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        template(model="pancreas", out=path)
    assert path.read_text() == "mine"
    assert len(read_mesh(template(model="pancreas", out=path, overwrite=True)).vertices) == 5000


@pytest.mark.parametrize("handedness", [1, -1])
def test_a_map_too_steep_for_the_voxels_is_written_without_folds(handedness):
    def sheared(points):  # each shear keeps volume, but ripples faster than the voxels can follow
        x, y, z = np.moveaxis(points, -1, 0)
        x = x + 3 * np.sin(1.1 * y) * np.exp(-(x**2 + z**2) / 10)
        y = y + 3 * np.sin(1.1 * x) * np.exp(-(y**2 + z**2) / 10)
        return np.stack([x, y, handedness * z], -1)

    def least_jacobian(displacements):
        return (handedness * np.linalg.det(np.stack(np.gradient(displacements, axis=(0, 1, 2)), -1) + np.eye(3))).min()

    grid, starts = Grid((21, 21, 21), affine_from(np.eye(3), np.full(3, -10))), 8.3 * ball(60).vertices
    points = np.moveaxis(np.indices(grid.shape), 0, -1).reshape(-1, 3) - 10.0
    assert least_jacobian((sheared(points) - points).reshape(21, 21, 21, 3)) < 0
    assert least_jacobian(sample_field(sheared, grid, starts=starts, ends=sheared(starts)).voxels) > 0
