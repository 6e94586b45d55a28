"""What a report holds and which files it writes. The tests of its pages have how it looks."""

from types import SimpleNamespace

import numpy as np
import pytest
from report_shapes import (
    MadeCase,
    ball,
    content_of,
    ellipsoid,
    oblique_mask,
    standing_in_a_model,
    write_generated,
    write_registered,
)

from hndf_med.errors import InputError
from hndf_med.io.meshes import write_mesh
from hndf_med.io.tables import read_table, write_table
from hndf_med.jobs.report import report
from hndf_med.jobs.runs import one_run
from hndf_med.report.numbers import format_figures, format_number, format_p, format_share

MINUS = "\N{MINUS SIGN}"


@pytest.fixture
def registered(tmp_path):
    fit = (ellipsoid(), np.ones(400), oblique_mask((30, 20, 12), np.zeros(3)))
    cases = [
        MadeCase({"case": "good", "status": "ok", "assd_mm": 2.0}, *fit),
        MadeCase({"case": "poor", "status": "ok", "assd_mm": 10.0}, *fit),
        MadeCase({"case": "007", "status": "failed", "message": "is empty; check it"}),
    ]
    with standing_in_a_model():
        yield write_registered(tmp_path / "registered", cases)


def cases_of(page):
    return next(s["content"]["cases"] for s in content_of(page)["sections"] if s["kind"] == "cases")


def test_only_the_worst_cases_keep_their_masks_once_the_budget_is_spent(registered, monkeypatch):
    monkeypatch.setattr("hndf_med.report.cases.DETAIL_BUDGET_BYTES", 10)
    cases = {case["name"]: case for case in cases_of(report(registered))}
    assert cases["poor"]["mask"]
    assert not cases["good"]["mask"]
    assert "--case" in cases["good"]["note"]
    assert [bool(case["mask"]) for case in cases_of(report(registered, case="good"))] == [True]


def test_a_report_replaces_its_own_files_but_not_the_users(registered):
    first = report(registered).read_bytes()
    assert report(registered).read_bytes() == first
    for name in ("report.html", "contact_sheet.png"):
        (registered / name).write_text("mine")
        with pytest.raises(InputError, match=f"{name}.*overwrite"):
            report(registered)
        assert (registered / name).read_text() == "mine"
        assert report(registered, overwrite=True).read_bytes() == first


def test_a_run_in_which_every_case_failed_still_has_a_report(registered):
    (registered / "contact_sheet.png").write_text("mine")
    table = content_of(report(registered, case=["007"], overwrite=True))["sections"][0]["content"]
    assert table["rows"] == [["007", "failed"]]
    assert table["reasons"] == [["is empty; check it"]]
    assert (registered / "contact_sheet.png").read_text() == "mine"


def test_what_cannot_be_reported_gets_one_line(registered, tmp_path):
    for folder, options, cause in [
        (tmp_path / "absent", {}, "not a folder"),
        (tmp_path, {}, "holds no results"),
        (registered, {"case": "7"}, "no case '7'"),
        (registered, {"out": registered / "summary.csv"}, "is a file"),
    ]:
        with pytest.raises(InputError, match=cause):
            report(folder, **options)


def test_a_generated_set_lists_a_spiked_shape_first_even_without_correspondence(tmp_path):
    shapes = [ellipsoid() for _ in range(3)]
    shapes[1].vertices[100:110] *= 1.5
    assert cases_of(report(write_generated(tmp_path, shapes)))[0]["name"] == "shape_001"
    write_mesh(tmp_path / "meshes" / "other.stl", ball(500))
    write_table(tmp_path / "summary.csv", [*read_table(tmp_path / "summary.csv"), {"case": "other"}])
    listing = content_of(report(tmp_path))["sections"][0]
    assert (listing["kind"], len(listing["content"]["rows"])) == ("table", 4)


def test_no_option_lets_a_report_replace_an_input(registered, tmp_path):
    out = tmp_path / "project"
    out.mkdir()
    (out / "report.html").write_text("mine")
    with one_run("analyze", out, {}, inputs=[out / "report.html"]):
        pass

    with pytest.raises(InputError, match="is an input"):
        report(registered, out=out, overwrite=True)
    assert (out / "report.html").read_text() == "mine"


@pytest.mark.parametrize("case_list", ["model.cohort.csv", "model/cohort.csv"])
def test_a_report_in_a_models_folder_names_no_patient(tmp_path, monkeypatch, case_list):
    model = SimpleNamespace(organs={"blob": SimpleNamespace(template_mm=ellipsoid())})
    monkeypatch.setattr("hndf_med.model.weights.load_anatomy", lambda _: model)
    folder = tmp_path / "model"
    write_table(folder / "history.csv", [{"stage": "template", "step": 1, "loss": 1}])
    cohort = [
        {"case": "Jane_Doe", "status": "ok", "dice": 0.9, "message": ""},
        {"case": "John_Roe", "status": "left out", "message": "/home/scans/John_Roe.nii: is empty"},
    ]
    write_table(tmp_path / case_list, cohort)

    for out in (None, folder / "pages", tmp_path / "elsewhere" / ".." / "model"):
        page = report(folder, out=out)
        written = page.read_bytes() + page.with_name("contact_sheet.png").read_bytes()
        assert not any(private.encode() in written for private in ("Jane", "John", "/home", str(tmp_path)))
        assert [fact["value"] for fact in content_of(page)["facts"]] == ["1", "1", "0.900"]

    table = content_of(report(folder, out=tmp_path / "private"))["sections"][-1]["content"]
    assert [row[0] for row in table["rows"]] == ["John_Roe", "Jane_Doe"]


def test_numbers_are_worded_without_a_false_zero():
    assert format_number(-0.04, 1) == format_number(0.04, 1, signed=True) == "0.0"
    assert format_number(-0.06, 1) == f"{MINUS}0.1"
    assert format_figures(-0.0012345) == f"{MINUS}0.00123"
    assert format_figures(12345.6, signed=True) == "+12346"
    assert [format_share(share) for share in (0, 0.0004, 0.126)] == ["0 %", "< 0.1 %", "12.6 %"]
    assert [format_p(p) for p in (0.0002, 0.001, 0.0334)] == ["< 0.001", "0.001", "0.033"]
