"""Scores of spheres, whose true values are known."""

import numpy as np
import pytest
from cohorts import ball, organ, posed

from hndf_med.errors import InputError
from hndf_med.evaluation.correspondence import landmark_errors_mm, part_agreement_percent, stretch
from hndf_med.evaluation.metrics import score_mesh, smallest_angles
from hndf_med.evaluation.reference import reference_surface
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Volume
from hndf_med.geometry.voxelise import mask_of
from hndf_med.io.markups import write_landmarks
from hndf_med.io.masks import write_volume
from hndf_med.io.meshes import write_mesh
from hndf_med.io.tables import read_table
from hndf_med.jobs.evaluate import evaluate
from hndf_med.shapes.shape import Shape


def sphere(radius_mm, centre=0, count=1500):
    return ball(count).with_vertices(ball(count).vertices * radius_mm + centre)


@pytest.mark.parametrize("winding", [1, -1])
def test_spheres_two_millimetres_apart(winding):
    mesh = Surface(sphere(22).vertices, sphere(22).faces[:, ::winding])
    score = score_mesh(mesh, sphere(20), mask_of(sphere(20)))
    assert score.dice == pytest.approx(2 * 20**3 / (20**3 + 22**3), abs=0.002)
    assert (score.assd_mm, score.hd95_mm) == pytest.approx((2, 2), abs=0.02)
    # Among n random points on an area A, the mean squared distance to the nearest is A / (pi n).
    assert score.cd_floor == pytest.approx(1000 * 2 * 4 / 30_000, rel=0.03)
    assert score.cd == pytest.approx(1000 * 2 * 0.1**2 + score.cd_floor, rel=0.01)
    assert score.nc > 0.995
    assert (score.si, score.slivers_percent) == (0, 0)


def test_a_vertex_pushed_through_the_far_side_shows_as_crossings_and_slivers():
    vertices = sphere(20).vertices
    vertices[700] *= -1.3
    score = score_mesh(sphere(20).with_vertices(vertices), sphere(20), mask_of(sphere(20)))
    assert score.si > 0
    assert score.slivers_percent == pytest.approx(100 * np.mean((ball(1500).faces == 700).any(1)))


def test_holes_in_a_mesh_do_not_spoil_its_dice():
    holed = Surface(sphere(20).vertices, np.delete(sphere(20).faces, slice(0, None, 100), axis=0))
    assert score_mesh(holed, sphere(20), mask_of(sphere(20))).dice == 1


def test_smallest_angles():
    points = np.array([[0, 0, 0], [3**0.5, 0, 0], [0, 1, 0], [0, 1, 0]])
    angles = smallest_angles(Surface(points, np.array([[0, 1, 2], [1, 2, 3]])))
    np.testing.assert_allclose(np.degrees(angles), [30, 0], atol=1e-4)


def test_the_papers_smoothing_takes_out_noise_and_shrinks():
    noisy = sphere(20).with_vertices(sphere(20).vertices * np.random.default_rng(0).normal(1, 0.03, (1500, 1)))
    radii = np.linalg.norm(reference_surface(Shape("noisy", noisy), paper=True).vertices, axis=1)
    assert radii.std() < 0.15
    assert 18 < radii.mean() < 19.5


def test_stretch_ignores_pose_size_and_mirroring_but_not_sliding():
    rng = np.random.default_rng(0)
    shape = organ(rng)
    alike = [posed(shape.with_vertices(shape.vertices * scale), rng) for scale in (1, 2, np.array([-1, 1, 1]))]
    assert stretch(alike) < 1e-6
    slid = ball().vertices + np.array([0.5, 0, 0])
    assert stretch([ball(), ball(), ball().with_vertices(slid / np.linalg.norm(slid, axis=1)[:, None])]) > 0.1


def test_landmark_error_is_how_far_a_carried_landmark_misses():
    one, other = sphere(20), sphere(20, centre=100)
    marks = {"same": one.vertices[[5, 9]], "off": one.vertices[[0]], "lone": one.vertices[[1]]}
    errors = landmark_errors_mm([(one, marks), (other, {"same": other.vertices[[9, 5]], "off": other.vertices[[99]]})])
    assert errors == pytest.approx({"same": 0, "off": np.linalg.norm(one.vertices[0] - one.vertices[99])})


def test_part_agreement_is_the_share_of_area_that_follows_the_others():
    parts = [np.where(sphere(1).vertices[:, 2] > cut, 8, 3) for cut in (0, 0, 0, 0.5)]
    assert part_agreement_percent([sphere(1)] * 4, parts) == pytest.approx((3 * 100 + 75) / 4, abs=0.2)


@pytest.fixture
def work(tmp_path):
    offsets = np.moveaxis(np.indices((36, 36, 36)), 0, -1) - 17.5
    labels = ((np.linalg.norm(offsets, axis=3) < 15) * (1 + (offsets[..., 2] > 0))).astype(np.uint8)
    for name in ("001", "002", "003", "no_mesh", "broken"):
        write_volume(tmp_path / "masks" / f"{name}.nii.gz", Volume(labels, np.eye(4)))
        write_landmarks(tmp_path / "marks" / f"{name}.mrk.json", {"pole": sphere(15, 17.5).vertices[:1]})
    for name, space in (("001", "LPS"), ("002", "RAS"), ("003", "LPS"), ("no_mask", "LPS")):
        write_mesh(tmp_path / "fitted" / f"{name}.vtp", sphere(15, 17.5), space=space)
    (tmp_path / "fitted" / "broken.vtp").write_text("not a mesh")
    return tmp_path


def test_a_folder_is_scored_and_every_name_is_accounted_for(work):
    result = evaluate(work / "fitted", masks=work / "masks", out=work / "out", label="all", landmarks=work / "marks")
    statuses = {row["case"]: row["status"] for row in read_table(work / "out" / "summary.csv")}
    assert statuses == {
        "001": "ok",
        "002": "ok",
        "003": "ok",
        "broken": "failed",
        "no_mask": "warning",
        "no_mesh": "warning",
    }
    assert [case.case for case in result.failed] == ["broken"]
    means = {row["measure"]: float(row["value"]) for row in read_table(work / "out" / "cohort.csv")}
    assert means["worst_dice"] > 0.98
    assert means["assd_mm"] < 0.15
    assert [means[key] for key in ("cases", "stretch", "parts_percent", "pole_mm")] == [3, 0, 100, 0]


def test_one_mesh_is_scored_against_one_mesh_of_another_name(work):
    write_mesh(work / "truth.ply", sphere(14, 17.5))
    (case,) = evaluate(work / "fitted" / "001.vtp", masks=work / "truth.ply", out=work / "out").cases
    assert case.values["assd_mm"] == pytest.approx(1, abs=0.02)
    with pytest.raises(InputError, match="no mesh is named"):
        evaluate(work / "fitted", masks=work / "truth.ply", out=work / "out")


def test_landmarks_in_other_coordinates_are_not_used(work):
    write_landmarks(work / "marks" / "002.mrk.json", {"pole": sphere(15, 17.5).vertices[:1] * [-1, -1, 1]})
    result = evaluate(work / "fitted", masks=work / "masks", out=work / "out", label="all", landmarks=work / "marks")
    assert "landmarks lie far" in result.cases[1].message
    assert {"measure": "pole_mm", "value": "0.0"} in read_table(work / "out" / "cohort.csv")


def test_no_option_replaces_the_summary_of_the_folder_that_is_scored(work):
    (work / "fitted" / "summary.csv").write_text("another tool's")
    for overwrite in (False, True):
        with pytest.raises(InputError, match="is an input"):
            evaluate(work / "fitted", masks=work / "masks", out=work / "fitted", label="all", overwrite=overwrite)
    assert (work / "fitted" / "summary.csv").read_text() == "another tool's"
