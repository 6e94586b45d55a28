"""The shipped models reach the figures in docs/benchmarks.md, on the test cases of the public data sets."""

import pytest

import hndf_med
from hndf_med.io.tables import read_table

LIVERS = {"label": "all"}


@pytest.mark.parametrize(
    ("model", "folder", "options", "dice", "assd_mm"),
    [("pancreas", "pancreas_ct", {}, 0.9625, 0.161), ("liver", "liver_lits", LIVERS, 0.9935, 0.215)],
)
def test_a_shipped_model_fits_as_published(model, folder, options, dice, assd_mm, shared_data, tmp_path):
    masks = shared_data / folder / "test"
    result = hndf_med.register(masks, model=model, out=tmp_path / "registered", **options)
    assert {case.status for case in result.cases} == {"ok"}

    hndf_med.evaluate(tmp_path / "registered", masks=masks, out=tmp_path / "scores", **options)
    means = {row["measure"]: float(row["value"]) for row in read_table(tmp_path / "scores/cohort.csv")}
    assert means["dice"] > dice - 0.001 and means["assd_mm"] < 1.03 * assd_mm
    assert means["si"] == 0
