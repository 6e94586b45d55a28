"""The reports of a study and of a training run, as a reader meets them in a browser."""

import re

import numpy as np
import pytest
from cohorts import write_plain_folder
from report_page import place_of, solid
from report_shapes import (
    ball,
    blobs,
    ellipsoid,
)

from hndf_med.io.tables import write_table
from hndf_med.jobs.analyze import analyze
from hndf_med.report.document import write_document
from hndf_med.report.sections import Column, Statement, conclusion_section, table_section
from hndf_med.report.training import write_training_report

MINUS = "\N{MINUS SIGN}"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The page of a study in which the patients have a bump on their front left."""
    bump = 1 + 0.8 * np.exp(8 * (ball().vertices @ (0.6, -0.8, 0) - 1))[:, None]
    groups = [0, 1] * 12
    shapes = [s.with_vertices(s.vertices * bump**g) for s, g in zip(blobs(24, seed=0), groups, strict=True)]
    folder = tmp_path_factory.mktemp("study")
    meshes = write_plain_folder(folder / "meshes", {f"case_{n:03}": shape for n, shape in enumerate(shapes)})
    rows = [{"case": f"case_{n:03}", "group": ("control", "patient")[group]} for n, group in enumerate(groups)]
    write_table(folder / "subjects.csv", [*rows, {"case": "case_x", "group": "control"}])
    options = {"subjects": folder / "subjects.csv", "group": "group", "permutations": 200, "figures": False}
    return analyze(meshes, out=folder / "study", **options)


def test_every_3d_view_can_be_saved(show, study):
    page = show(study)
    kinds = page.each("section:has(.viewer)", "it.dataset.kind")
    assert {"maps", "modes", "cases"} <= set(kinds)
    assert page.texts("button").count("Save PNG") == len(kinds)


def test_every_column_is_in_sight(show, study):
    assert not any(show(study).each("html, .scroll", "it.scrollWidth > it.clientWidth"))


def test_a_study_shows_a_planted_bump_and_its_sliders_move_the_shape(show, study):
    page = show(study)
    effect = page.picture("[data-kind=maps] .viewer")
    assert place_of(effect[..., 0] > effect[..., 2] + 60)[0] > 0.05
    page.push("Corrected p")
    assert "0.05" in page.texts("[data-kind=maps] .ticks span")

    modes = "[data-kind=modes] .viewer"
    mean = page.picture(modes)
    page.click_at(page.middle(".slider input") + np.array([60, 0]))
    assert np.sum(solid(page.picture(modes)) != solid(mean)) > 2000
    page.push("Back to the mean")
    assert np.array_equal(page.picture(modes), mean)


def test_a_study_opens_with_its_conclusion_and_marks_no_false_zero(show, study):
    page = show(study)
    assert page.each("section", "it.dataset.kind")[0] == "conclusion"
    assert "outward" in page.texts(".findings li")[0]
    assert page.box(".findings li")[1] < 200

    text = page.browser.evaluate("document.body.innerText")
    assert "deserves a look" in text
    assert not re.search(rf"[-{MINUS}]0\.0+\b|\b0\.0 %", text)


def test_a_dot_opens_its_case_even_if_that_was_filtered_out(show, study):
    page = show(study)
    page.filter_by("zzz")
    dots = "[data-kind=modes] circle"
    name = page.texts(dots)[-1]
    page.click(dots, index=-1)
    assert page.case == name
    assert name in page.listed
    assert 0 < page.box("[data-kind=cases] h3")[1] < 900


def test_a_conclusion_links_to_its_tables_which_show_no_false_zero(show, tmp_path):
    columns = [Column("effect", "Effect", 1, mark_above=4), Column("p", "p", 3, p_value=True)]
    rows = [{"effect": -0.04, "p": 0.0002}, {"effect": -1.26, "p": 0.033}, {"effect": 4.1}]
    sections = [
        conclusion_section("Conclusion", "", [Statement("<b>Men are larger.", "p < 0.001", "ok", section="Table 5")]),
        *(table_section(f"Table {index}", "", columns, rows) for index in range(1, 6)),
    ]
    write_document(tmp_path / "report.html", "Study", "", [], sections)

    page = show(tmp_path / "report.html", height=500)
    assert page.texts("td")[:6] == ["0.0", "< 0.001", f"{MINUS}1.3", "0.033", "4.1", ""]
    assert set(page.texts(".marked")) == {"4.1"}
    assert len(page.texts("nav a")) == 5
    page.click("a", "<b>Men")
    assert page.box("h2", -1)[1] < 500


def test_a_training_report_draws_each_stage_even_when_the_loss_diverged(show, tmp_path):
    history = [{"stage": "template", "step": step, "loss": 1 / step} for step in range(1, 2000)]
    history += [{"stage": "generator", "step": step, "loss": loss} for step, loss in enumerate(["1", "0.5", "nan"])]
    path = tmp_path / "report.html"
    write_training_report(
        path, tmp_path / "sheet.png", name="m", templates={"</title>": ellipsoid()}, history=history, cohort=[]
    )

    page = show(path)
    assert page.browser.evaluate("document.title") == "Training: </title>"
    curves = [points.split(",") for points in page.each("polyline", "it.getAttribute('points')")]
    assert [len(curve) // 2 for curve in curves] == [300, 2]
    assert np.all(np.diff(np.array(curves[0][1::2], float)) > 0)  # down the page
    assert "Not drawn: 1" in page.texts("[data-kind=charts]")[0]
