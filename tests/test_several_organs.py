"""Transfer, atlases, scores and reports for a registered folder of three organs, which slide past each other."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import pyvista
from browsers import BROWSERS
from report_page import ReportPage
from report_shapes import content_of

import hndf_med
from hndf_med.api.folder import RegisteredFolder
from hndf_med.errors import InputError
from hndf_med.evaluation.shape_sets import find_shapes
from hndf_med.geometry.resampling import nearest_values
from hndf_med.geometry.spaces import affine_from
from hndf_med.geometry.surface import joined
from hndf_med.geometry.voxelise import grid_round, label_map
from hndf_med.io.markups import read_landmarks, write_landmarks
from hndf_med.io.masks import read_volume, write_volume
from hndf_med.io.meshes import read_mesh, read_point_data, write_mesh
from hndf_med.io.tables import read_table, write_table
from hndf_med.jobs.report import report
from hndf_med.model.anatomy import Anatomy
from hndf_med.model.layout import Layout, centre_of
from hndf_med.model.weights import load_organ_model, save_anatomy
from hndf_med.report.organs import organ_colours

PLACES = {"upper": (0, 0, 60), "middle": (0, 0, 0), "lower": (0, 0, -60)}
LABELS = ["upper=1", "middle=2", "lower=3"]
SHIFTS = {
    "one": {"upper": (108, 0, 0), "middle": (100, 0, 0), "lower": (92, 0, 0)},
    "two": {"upper": (-6, 30, 0), "middle": (0, 36, 0), "lower": (6, 30, 0)},
    "short": {"upper": (0, 0, 4), "middle": (0, 0, 0)},
}


def moved(surface, shift):
    return surface.with_vertices(surface.vertices + shift)


def deep_point(surface):
    return surface.vertices[0] - 4 * surface.outward_normals[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Each organ is the pancreas. A patient's organs are the templates, each shifted by its own step."""
    root = tmp_path_factory.mktemp("organs")
    pancreas = load_organ_model("pancreas")
    parts = []
    for number, (organ, place) in enumerate(PLACES.items()):
        to_mm = affine_from(np.eye(3), np.array(place)) @ pancreas.to_mm
        parts.append(replace(pancreas.with_vertices(700 + 50 * number), organ=organ, to_mm=to_mm))
    templates = {part.organ: part.template_mm for part in parts}
    centres = np.array([[centre_of(template) for template in templates.values()]])
    save_anatomy(Anatomy(parts, Layout.of(centres, np.full((1, 3), 80.0))), root / "model" / "models" / "model.pt")

    for case, shifts in SHIFTS.items():
        organs = {number: moved(templates[organ], shift) for number, (organ, shift) in enumerate(shifts.items(), 1)}
        grid = grid_round(joined(list(organs.values())), np.full(3, 2.0))
        write_volume(root / "masks" / f"{case}.nii.gz", label_map(organs, grid))
    hndf_med.register(root / "masks", model=root / "model", label=LABELS, out=root / "registered", report=True)
    return RegisteredFolder(root / "registered")


@pytest.fixture
def templates(folder):
    return {organ: folder.of(organ).template for organ in PLACES}


def transferred(file, folder, **options):
    out = file.with_name("out")
    results = hndf_med.transfer(file, registered=folder.path, out=out, overwrite=True, **options)
    return out, {result.case: result for result in results.cases}


def test_each_landmark_goes_with_its_own_organ_and_those_of_a_missing_one_are_left_out(folder, templates, tmp_path):
    marks = {organ: deep_point(template)[None] for organ, template in templates.items()}
    write_landmarks(tmp_path / "marks.csv", marks)
    out, results = transferred(tmp_path / "marks.csv", folder)

    for case, shifts in SHIFTS.items():
        found = read_landmarks(out / f"{case}.csv")
        assert list(found) == list(shifts)
        for organ, shift in shifts.items():
            np.testing.assert_allclose(found[organ], marks[organ] + shift, atol=2.5)
    assert "belong to lower and are left out, since short has no mesh" in results["short"].message
    assert "left out" not in results["one"].message

    out, results = transferred(tmp_path / "marks.csv", folder, from_="short")
    assert list(read_landmarks(out / "template.csv")) == ["upper", "middle"]
    assert "belong to lower and are left out, since short has no mesh" in results["template"].message


def test_labels_fill_each_organ_of_the_target(folder, tmp_path):
    masks = folder.path.parent / "masks"
    shutil.copy(masks / "one.nii.gz", tmp_path)
    out, results = transferred(tmp_path / "one.nii.gz", folder, from_="one", to=["two", "short"])

    for case in ("two", "short"):
        truth = read_volume(masks / f"{case}.nii.gz").voxels
        assert np.mean(read_volume(out / f"{case}.nii.gz").voxels != truth) < 1e-4
    assert results["short"].values["label_3_ml"] == 0
    assert "what belongs to lower is left out" in results["short"].message
    with pytest.raises(InputError, match=r"another patient's|has no label within"):
        transferred(tmp_path / "one.nii.gz", folder, from_="two")


def test_a_map_on_some_of_the_organs_goes_by_vertex_number(folder, templates, tmp_path):
    mesh = joined([templates["upper"], templates["lower"]])
    write_mesh(tmp_path / "map.vtp", mesh, point_data={"number": np.arange(len(mesh.vertices))})
    out, _ = transferred(tmp_path / "map.vtp", folder)

    for case, organs in (("two", ["upper", "lower"]), ("short", ["upper"])):
        own = joined([folder.of(organ).surface(case) for organ in organs])
        np.testing.assert_allclose(read_mesh(out / f"{case}.vtp").vertices, own.vertices, atol=1e-4)
        assert read_point_data(out / f"{case}.vtp")["number"].tolist() == list(range(len(own.vertices)))


def test_a_volume_mesh_loses_only_the_elements_of_a_missing_organ(folder, templates, tmp_path):
    corners = np.array([[0, 0, 0], [2, 0, 0], [0, 2, 0], [0, 0, 2.0]])
    points = np.concatenate([deep_point(templates[organ]) + corners for organ in ("lower", "upper")])
    mesh = pyvista.UnstructuredGrid({pyvista.CellType.TETRA: np.arange(8).reshape(2, 4)}, points)
    mesh.cell_data["material"] = [7, 8]
    mesh.save(tmp_path / "solid.vtu")
    out, results = transferred(tmp_path / "solid.vtu", folder)

    short = pyvista.read(out / "short.vtu")
    assert (short["material"].tolist(), list(short.point_data)) == ([8], [])
    np.testing.assert_allclose(short.points, points[4:] + SHIFTS["short"]["upper"], atol=2.5)
    assert pyvista.read(out / "one.vtu").n_cells == 2
    assert results["one"].values["inverted_elements"] == 0


def test_an_atlas_counts_each_organ_among_the_cases_that_have_it(folder, templates, tmp_path):
    atlas = hndf_med.atlas(folder.path, out=tmp_path / "atlas", include_warned=True, figures=False)
    inside = np.array([deep_point(template) for template in templates.values()])
    assert nearest_values(read_volume(atlas), inside).tolist() == [1, 2, 3]
    assert nearest_values(read_volume(atlas.parent / "frequency" / "label_3.nii.gz"), inside).tolist() == [0, 0, 1]

    rows = {(row["organ"], row["label"]): row["cases"] for row in read_table(atlas.parent / "frequency.csv")}
    assert (rows["upper", "1"], rows["lower", "3"]) == ("3", "2")

    results = hndf_med.transfer(atlas, registered=folder.path, to="two", organs="lower", out=tmp_path / "parts")
    assert results.cases[0].values["label_3_ml"] == pytest.approx(templates["lower"].volume / 1000, rel=0.05)


def test_each_organ_is_scored_and_crossings_between_them_are_counted(folder, tmp_path):
    masks = folder.path.parent / "masks" / "short.nii.gz"
    lines = hndf_med.evaluate(folder.path, masks=masks, label=LABELS, out=tmp_path / "own").cases
    scored = {line.organ: line.values for line in lines if line.values}
    assert list(scored) == ["upper", "middle"]
    assert all(values["dice"] > 0.9 and values["between"] == 0 for values in scored.values())

    middle = folder.of("middle").surface("short")
    write_mesh(tmp_path / "meshes" / "short" / "middle.ply", middle)
    write_mesh(tmp_path / "meshes" / "short" / "upper.ply", moved(middle, (3, 2, 5)))
    lines = hndf_med.evaluate(tmp_path / "meshes", masks=masks, label=LABELS[:2], out=tmp_path / "other").cases
    assert lines[0].values["between"] == lines[1].values["between"] > 0
    assert {row["organ"] for row in read_table(tmp_path / "other" / "cohort.csv")} == {"upper", "middle"}


def test_generated_sets_are_compared_for_one_chosen_organ(folder, tmp_path):
    with pytest.raises(InputError, match=r"holds several organs\. Choose one with .*organ"):
        hndf_med.evaluate_generated(folder.path, real=folder.path, out=tmp_path, fid=False)
    for path in (folder.path, folder.path / "meshes"):
        readers = find_shapes(path, organ="lower").readers
        assert {case: len(read().vertices) for case, read in readers.items()} == {"one": 800, "two": 800}


def test_a_large_report_keeps_its_later_rows_coarse(folder, tmp_path, monkeypatch):
    def cases(**options):
        return content_of(report(folder.path, out=tmp_path, **options))["sections"][0]["content"]["cases"]

    assert sorted((case["name"], case["organ"]) for case in cases(case="one")) == sorted(("one", o) for o in PLACES)
    full = cases()[-1]
    monkeypatch.setattr("hndf_med.report.cases.DETAIL_BUDGET_BYTES", 10)
    coarse = cases()[-1]
    assert len(coarse["vertices"]["data"]) < 0.8 * len(full["vertices"]["data"])
    assert "coarser" in coarse["note"]


def test_a_trained_folders_report_shows_every_organ(folder, tmp_path):
    model = shutil.copytree(folder.path.parent / "model", tmp_path / "model")
    write_table(model / "history.csv", [{"organ": organ, "stage": "joint", "step": 1, "loss": 1} for organ in PLACES])
    template, losses = (section["content"] for section in content_of(report(model))["sections"])
    assert [name for name, _ in template["maps"][0]["scale"]["colours"]] == list(PLACES)
    assert len(losses["charts"]) == 3


def test_the_page_shows_a_patients_organs_together_and_opens_the_one_that_is_clicked(folder, tmp_path):
    programs, start = BROWSERS["chromium"]
    executable = next(filter(None, map(shutil.which, programs)), None) or pytest.skip("needs chromium")
    colours = organ_colours(PLACES)

    def pixels_of(organ, picture):
        hues = picture[..., :3] / np.maximum(picture[..., :3].sum(axis=-1, keepdims=True), 1)
        return np.argwhere(np.abs(hues - np.divide(colours[organ], sum(colours[organ]))).max(axis=-1) < 0.01)

    with start(executable, tmp_path) as browser:
        page = ReportPage(browser, folder.path / "report.html")
        page.click("[data-kind=cases] td:first-child", "two")
        together = page.picture(index=1)
        assert all(len(pixels_of(organ, together)) > 300 for organ in PLACES)

        other = next(organ for organ in PLACES if not page.case.endswith(organ))
        pixels = pixels_of(other, together)
        page.click_at(page.box(".viewer", 1)[:2] + pixels[len(pixels) // 2, ::-1])
        assert page.case == f"two, {other}"

        page.click("[data-kind=cases] td:first-child", "short")
        assert page.case == "short, lower"
        assert page.texts(".message li")
        assert len(pixels_of("upper", page.picture())) > 300
        assert browser.faults == []


def test_transfer_and_analyze_reach_generated_organs(tmp_path):
    generated = RegisteredFolder(hndf_med.generate(model="pancreas", count=3, out=tmp_path / "generated"))
    template = generated.template
    points = template.vertices[[0, 900, 1800, 2700]]
    pyvista.UnstructuredGrid({pyvista.CellType.TETRA: np.arange(4)[None]}, points).save(tmp_path / "solid.vtu")
    out, results = transferred(tmp_path / "solid.vtu", generated)

    for case in generated.cases:
        expected = generated.surface(case).vertices[[0, 900, 1800, 2700]]
        np.testing.assert_allclose(pyvista.read(out / f"{case}.vtu").points, expected, atol=1e-3)
        assert "inverted_elements" in results[case].values

    hndf_med.analyze(generated.path, out=tmp_path / "study", figures=False)
    assert [row["case"] for row in read_table(tmp_path / "study" / "scores.csv")] == generated.cases
