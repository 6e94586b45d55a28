"""The tables of a study's report."""

from hndf_med.analysis.contact import Contact
from hndf_med.analysis.findings import Prediction
from hndf_med.analysis.study import Study
from hndf_med.report import study_charts, study_words
from hndf_med.report.numbers import format_figures, format_range
from hndf_med.report.sections import Column, Section, charts_section, table_section
from hndf_med.report.study_words import interval_words, measure_label


def measures_section(study: Study) -> Section:
    columns = [
        Column("effect", "Effect"),
        Column("measure", "Measure"),
        Column("estimate", "Estimate"),
        Column("interval", "95 % CI"),
        Column("size", "Effect size", 2),
        Column("size_interval", "Its 95 % CI"),
        Column("p", "p", 3, p_value=True),
    ]
    rows = [
        {
            "effect": test.title,
            "measure": measure_label(found.measure),
            "estimate": "" if found.estimate is None else format_figures(found.estimate, signed=True),
            "interval": interval_words(found.interval),
            "size": found.effect_size,
            "size_interval": format_range(found.effect_size_interval, 2),
            "p": found.p,
        }
        for test in study.tests
        for found in test.measures
    ]
    note = (
        "Effect sizes are in standard deviations, as Cohen's d is, and for a test of several groups partial η². "
        "Each p is corrected for the number of contrasts and organs, but not for the number of measures."
    )
    return table_section("Effects on each measure", note, columns, rows)


def prediction_sections(study: Study) -> list[Section]:
    def rows(prediction: Prediction) -> list[dict[str, object]]:
        return [
            {
                "column": prediction.column,
                "from": performance.features,
                "auc" if prediction.groups else "r_squared": performance.score,
                "interval": format_range(performance.interval, 2),
                "accuracy" if prediction.groups else "error": performance.second_score,
                "p": performance.p,
            }
            for performance in (prediction.shape, prediction.volume)
        ]

    columns = [
        Column("column", "Predicted"),
        Column("from", "From"),
        Column("auc", "AUC", 2),
        Column("r_squared", "R²", 2),
        Column("interval", "95 % CI"),
        Column("p", "p", 3, p_value=True),
        Column("accuracy", "Balanced accuracy", 2),
        Column("error", "Mean absolute error", 2),
    ]
    note = "The alignment and the modes were fitted without the patients who were predicted. Covariates are not used."
    table = [row for prediction in study.predictions for row in rows(prediction)]
    return [
        table_section(study_words.PREDICTION_TITLE, note, columns, table),
        charts_section("Predicted against true", "", list(map(study_charts.prediction, study.predictions))),
    ]


def pairs_section(contact: Contact) -> Section:
    columns = [
        Column("organ", "Organ"),
        Column("neighbour", "Neighbour"),
        Column("patients", "Patients with both", 0),
        Column("touching", "Touching (%)", 0),
        Column("median_area_mm2", "Median area (mm²)", 0),
        Column("surface", "Share of the organ's surface (%)", 1),
    ]
    rows = [
        vars(pair) | {"touching": 100 * pair.share_touching, "surface": 100 * pair.median_surface_share}
        for pair in contact.pairs
    ]
    return table_section("Pairs that touch", "Areas are those of the first organ.", columns, rows)


def left_out_section(study: Study) -> Section:
    rows = [{"name": entry.name, "reason": entry.reason} for entry in study.left_out]
    return table_section(study_words.LEFT_OUT_TITLE, "", [Column("name", "Name"), Column("reason", "Why")], rows)
