"""Subjects tables as they come, and the designs that they give."""

import datetime

import openpyxl
import pytest
from cohorts import design_of

from hndf_med.analysis.subject_table import TableLayout, read_subjects
from hndf_med.errors import InputError

CASES = ["007", "008", "009", "010", "011", "012", "013", "014"]
COLUMNS = {
    "case": CASES,
    "dx": ["ill", "well"] * 4,
    "age": ["41.5", "52", "63", "38", "70", "45", "59", "66"],
    "sex": ["F", "F", "M", "M", "F", "M", "F", "M"],
    "site": ["1", "2", "3", "1", "2", "3", "3", "1"],
}


@pytest.fixture
def table(tmp_path):
    def read(layout=TableLayout(), **changes):
        columns = {name: cells for name, cells in (COLUMNS | changes).items() if cells}
        lines = [columns, *zip(*columns.values(), strict=True)]
        (tmp_path / "subjects.csv").write_text("\n".join(";".join(line) for line in lines), encoding="utf-8")
        used = [name for name in columns if name != "case" and not name.endswith("_id")]
        return read_subjects(tmp_path / "subjects.csv", used, CASES, layout)

    return read


def with_first(column, *values):
    return {column: [*values, *COLUMNS[column][len(values) :]]}


def pairs(design):
    return [contrast.steps[0].groups for contrast in design.contrasts]


def groups(subjects, column="dx", covariates=(), categorical=(), contrasts=()):
    options = {"covariates": covariates, "as_groups": [column, *categorical], "contrasts": {column: contrasts}}
    return design_of(subjects, column, **options)


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def test_the_reference_is_the_first_group_in_sorted_order_unless_given(table):
    assert pairs(groups(table())) == [("ill", "well")]
    assert pairs(groups(table(), contrasts=[("Well", "ill")])) == [("well", "ill")]


def test_contrasts_are_written_as_differences_even_of_names_with_hyphens(table):
    subjects = table(dx=["PDAC", "non-PDAC", "cyst", "PDAC"] * 2)
    design = groups(subjects, contrasts=["PDAC-non-PDAC", "cyst - non-pdac"])
    assert pairs(design) == [("non-PDAC", "PDAC"), ("non-PDAC", "cyst")]
    with pytest.raises(InputError, match=r"'PDAC-well' is not one group minus another.*PDAC, cyst, non-PDAC"):
        groups(subjects, contrasts=["PDAC-well"])


def test_names_on_one_side_only_are_listed_and_near_matches_are_not_assumed(table):
    subjects = table(**with_first("case", "7", "stranger", ""))
    reasons = {item.name: item.reason for item in subjects.unmatched}
    assert reasons.keys() == {"007", "008", "009", "7", "stranger", "(no name)"}
    assert reasons["007"].endswith("Is it 7?")
    assert list(groups(subjects).sample.cases) == CASES[3:]


def test_a_table_with_no_matching_name_is_refused(table):
    with pytest.raises(InputError, match="leading zeros"):
        table(case=[name.lstrip("0") for name in CASES])


def test_the_case_column_is_found_unless_two_could_be_it(table):
    assert list(table(case=None, scan_id=CASES, site=["007"] * 8).rows) == CASES
    with pytest.raises(InputError, match=r"scan_id and twin_id could each.*case_column"):
        table(case=None, scan_id=CASES, twin_id=CASES[::-1])
    chosen = table(TableLayout(case_column="Twin_ID"), case=None, scan_id=CASES, twin_id=CASES[::-1])
    assert chosen.rows["014"]["age"] == "41.5"


def test_a_column_of_patient_ids_with_repeats_is_used_unasked(table):
    assert groups(table(patient_id=list("aabcdefg")), "sex").shuffled == "whole patients"
    assert groups(table(patient_id=[*"aabcdef", ""]), "sex").sample.patients.count == 6
    assert table(patient_id=list("abcdefgh")).patient_column is None


def test_a_no_break_space_in_a_name_is_a_space(tmp_path):
    (tmp_path / "table.csv").write_text("case,dx\nMüller\u00a07,ill", encoding="utf-8")
    assert list(read_subjects(tmp_path / "table.csv", ["dx"], ["Müller 7"]).rows) == ["Müller 7"]


def test_two_rows_for_a_case_must_agree(table):
    with pytest.raises(InputError, match="007 has two rows"):
        table(**with_first("case", "007", "007"))


def test_a_workbook_is_read_as_it_comes(tmp_path):
    header = ["Number", "Date", "Group", "Age"]
    rows = [[number, datetime.date(2020, 1, 1), None, "068Y"] for number in range(1, 101)]
    rows[6][2:] = ["ill", "018M"]
    rows[7][3] = 41.5
    rows[8][2:] = ["well", "#N/A"]
    path = write_workbook(tmp_path / "table.xlsx", notes=[["Read me"]], data=[["Our study"], [], header, *rows])
    workbook = openpyxl.load_workbook(path)
    workbook["data"].merge_cells("C10:C11")
    workbook.save(path)

    subjects = read_subjects(path, ["group", "age"], CASES)
    assert [row["group"] for row in subjects.rows.values()][:4] == ["ill", "ill", "well", ""]
    assert subjects.rows["009"]["age"] == ""
    assert subjects.numbers(["007", "008", "010"], "age", "").tolist() == [1.5, 41.5, 68]
    assert [item.name for item in subjects.unmatched] == ["92 rows"]


def test_two_sheets_that_list_the_cases_need_a_choice(tmp_path):
    path = write_workbook(tmp_path / "table.xlsx", old=[["id", "dx"], ["007", "a"]], new=[["id", "dx"], ["007", "b"]])
    with pytest.raises(InputError, match=r"old, new all list the cases.*sheet"):
        read_subjects(path, ["dx"], CASES)
    assert read_subjects(path, ["dx"], CASES, TableLayout(sheet="New")).rows == {"007": {"dx": "b"}}

    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="cut short"):
        read_subjects(path, ["dx"], CASES)


@pytest.mark.parametrize("blank", ["", "NA", "n/a", "#N/A", "-", "NaN", "?"])
def test_a_case_with_a_missing_value_is_listed_and_not_tested(table, blank):
    sample = groups(table(**with_first("age", blank)), covariates=["age"]).sample
    assert list(sample.cases) == CASES[1:]
    assert [(item.name, "no age" in item.reason) for item in sample.left_out] == [("007", True)]


def test_minus_is_a_group_beside_plus(table):
    assert pairs(groups(table(dx=["+", "-"] * 4))) == [("+", "-")]


def test_spellings_of_one_category_are_joined(table):
    assert groups(table(**with_first("dx", "ILL."))).sample.values["007"] == "ill"
    assert pairs(groups(table(dx=["1.0", "0"] + ["1", "0"] * 3))) == [("0", "1")]


@pytest.mark.parametrize(("contrasts", "reason"), [((), "2, a group too small"), ([("1", "3")], "not compared")])
def test_a_group_that_is_too_small_or_not_chosen_is_listed(table, contrasts, reason):
    design = groups(table(), "site", contrasts=contrasts)
    assert pairs(design) == [("1", "3")]
    assert [item.name for item in design.sample.left_out if reason in item.reason] == ["008", "011"]


def test_codes_are_numbers_unless_declared_categories(table):
    assert groups(table(), covariates=["site", "sex"]).model.held_basis.shape == (8, 3)
    design = groups(table(), covariates=["site", "sex"], categorical=["site"])
    assert design.model.held_basis.shape == (8, 4)
    assert design.covariates == ("site (categories 1, 2, 3)", "sex (categories F, M)")


def test_decimal_commas_are_read(table):
    assert design_of(table(**with_first("age", "41,5")), "age").sample.values["007"] == 41.5


def test_a_redundant_covariate_is_dropped_and_said_to_be(table):
    months = [str(12 * float(age)) for age in COLUMNS["age"]]
    subjects = table(months=months, same=["0.1"] * 8, ward=["a"] * 8)
    design = groups(subjects, covariates=["age", "months", "same", "ward"])
    assert design.model.held_basis.shape[1] == 2
    assert ["follows from" in words for words in design.covariates] == [False, True, True, True]


@pytest.mark.parametrize(
    ("changes", "covariate", "message"),
    [
        (with_first("age", ">89"), "age", "in age, '>89' is not a number"),
        (with_first("age", "forty"), "age", "'forty' is not a number"),
        ({"ward": ["a", "b"] * 4}, "ward", "dx follows from ward"),
        ({"doctor": list("abcdefgh")}, "doctor", "too few"),
        ({"dx": ["ill"] + ["well"] * 7}, "sex", "has 1 in 'ill', 7 in 'well'"),
        ({"dx": ["ill"] * 8}, "sex", "two or more groups"),
        ({"age": [""] * 8}, "age", "no usable case has a value for age"),
    ],
)
def test_a_design_that_cannot_be_fitted_is_refused(table, changes, covariate, message):
    with pytest.raises(InputError, match=message):
        groups(table(**changes), covariates=[covariate])


def test_the_public_workbook_needs_no_edit(shared_data):
    cases = ["100000_00001", "100001_00001"]
    subjects = read_subjects(shared_data / "pancreas_panorama" / "clinical_information.xlsx", ["patient_age"], cases)
    assert subjects.numbers(cases, "patient_age", "").tolist() == [42, 68]
    assert [item.name for item in subjects.unmatched] == ["2,236 rows"]
