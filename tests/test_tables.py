import csv
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hndf_med.errors import InputError
from hndf_med.io.markups import read_landmarks, write_landmarks
from hndf_med.io.tables import parse_numbers, read_table, table_from_rows, write_table

ROWS = [{"case": "007", "site": "Zürich", "age": "61"}, {"case": "b", "site": "", "age": "58"}]


def written(tmp_path, text, name="a.csv", encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return tmp_path / name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "case,site,age\n007,Zürich,61\nb,,58",
        "sep=;\r\ncase;site;age;;\r\n007;Zürich;61;;\r\n;;;;\r\nb;;58;;\r\n",
        "Study 1, first visit\n\nCase\tsite\tage\n007\tZürich\t61\nb\t\t58\n",
        '# exported today\n"case", "site", "age"\r 007 , "Zürich", 61\rcase,site,age\rb,,58\r',
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text, encoding):
    assert read_table(written(tmp_path, text, encoding=encoding), required=["case"]) == ROWS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n\n", "empty"),
        ("id,age\na,1", "no column 'case' among id, age"),
        ("case,age,age\na,1,2", "two columns are named 'age'"),
        ("case,age\na,1\nb,1,5", "line 3 has 3 values"),
        ('case,age\n"a,1\nb,2', "quotes"),
        ("PK\x03\x04\x00\x00\x00", "not a text file"),
    ],
)
def test_tables_that_cannot_be_read_say_why(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(written(tmp_path, text), required=["case"])


@given(st.text("'=+-@#1a ,;\t\"é\n", min_size=1, max_size=6).filter(lambda name: name == name.strip()))
@settings(max_examples=150)
def test_text_comes_back_and_is_never_a_formula(tmp_path_factory, name):
    path = tmp_path_factory.getbasetemp() / "round trip.csv"
    write_table(path, [{"case": name, "dice": None}, {"case": "b", "dice": -0.5}])
    assert read_table(path) == [{"case": name, "dice": ""}, {"case": "b", "dice": "-0.5"}]
    with path.open(encoding="utf-8", newline="") as file:
        stored = list(csv.reader(file))[1][0]
    assert stored[0] not in "=+-@" or stored[1:].isdigit()


def test_a_sheets_cells_are_read_as_a_csv_is():
    rows = [["Study 1", "", ""], ["", "", ""], ["Case", "site", "age"], ["007", "Zürich", "61"], ["b", "", "58"]]
    assert table_from_rows("a.xlsx", rows, required=["case"]) == ROWS


def test_utf_8_is_never_taken_for_another_encoding(tmp_path):
    for name in ("\u738b", "tip é \u22125"):
        assert read_table(written(tmp_path, f"case\n{name}\n")) == [{"case": name}]


def test_numbers_in_either_style():
    texts = ["1.5", "1,5", "\u22122e3", "1 234,5", "1,234.5", "1.234,5", "0,125", "1.234"]
    assert [parse_numbers([text])[0] for text in texts] == [1.5, 1.5, -2000, 1234.5, 1234.5, 1234.5, 0.125, 1.234]
    assert parse_numbers(["1,234", "2,5"]) == [1.234, 2.5] and parse_numbers(["1,234", "2.5"]) == [1234, 2.5]
    for text in ("1,234", "nan", "1e999", "", "1_0", "5 kg"):
        with pytest.raises(InputError):
            parse_numbers([text])


@pytest.mark.parametrize("suffix", [".mrk.json", ".fcsv", ".csv"])
def test_landmarks_come_back(tmp_path, suffix):
    landmarks = {"=ridge, é": np.array([[1.5, -2, 1e-7], [4, 5, 6.123456789]]), "7": np.array([[0.0, 1, 2]])}
    write_landmarks(tmp_path / f"a{suffix}", landmarks)
    back = read_landmarks(tmp_path / f"a{suffix}")
    assert list(back) == list(landmarks) and all(np.array_equal(back[name], landmarks[name]) for name in back)


def markups(*points, **fields):
    return json.dumps({"markups": [{"controlPoints": points, **fields}]})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.mrk.json", markups({"label": "tip", "position": [-1.5, -2, 3]}, coordinateSystem="RAS")),
        ("a.mrk.json", markups({"label": "tip", "position": [1500, 2000, 3000]}, coordinateUnits="um")),
        ("a.json", markups({"label": "tip", "position": [1.5, 2, 3]}, {"label": "x", "positionStatus": "undefined"})),
        ("a.fcsv", "# CoordinateSystem = 0\nid,-1.5,-2,3,0,0,0,1,1,1,0,tip,,\n"),
        ("a.csv", "label,r,a,s,defined\ntip,-1.5,-2,3,1\nx,0,0,0,0\n"),
        ("a.csv", "label,x,y,z\ntip\u00a0,1.5,2,3\nTip,1.5,2,3e\u22120"),
        ("a.json", markups({"label": "tip", "position": [1.5, 2, 3], "positionStatus": "Defined "})),
        ("a.csv", "label,x,y,z\ntip,\uff11\uff0e\uff15,2,3\nTotal,1.5,2,3"),
        ("a.CSV", "Z;Label;X;Y\n3;tip;1,5;2\n"),
    ],
)
def test_landmarks_arrive_in_lps_millimetres(tmp_path, name, text):
    landmarks = read_landmarks(written(tmp_path, text, name))
    assert list(landmarks) == ["tip"] and np.allclose(landmarks["tip"], [[1.5, 2, 3]])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", "[1]", "not a Slicer markups file"),
        ("a.json", '{"markups": [', "line 1 is not valid JSON"),
        ("a.json", markups(), "no placed points"),
        ("a.json", markups({"position": [1, 2]}), "three coordinates"),
        ("a.json", markups({"position": [1, 2, 3], "positionStatus": "set"}), "'set' is unknown"),
        ("a.json", markups({"label": "tip", "position": [1, None, 3]}), "'tip' does not have three coordinates"),
        ("a.csv", "label,x,y,z\nhead,1,2,3\ntip,1,,3", "'tip' does not have three coordinates"),
        ("a.csv", "label,x,y\ntip,1,2", "no coordinate columns"),
        ("a.csv", "label,x,y,z\ntip,1,2,n/a", "'n/a' is not a number"),
    ],
)
def test_landmarks_that_cannot_be_read_say_why(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read_landmarks(written(tmp_path, text, name))
