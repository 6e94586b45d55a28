"""A study as tables and meshes for other tools."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np

from hndf_med.analysis.findings import Effect, Interval, MeasureTest, Omnibus, Performance, Prediction
from hndf_med.analysis.measures import VOLUME
from hndf_med.analysis.organs import organ_column
from hndf_med.analysis.study import ShapeModel, Study
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.io.meshes import write_mesh
from hndf_med.io.tables import write_table

TableRow = dict[str, object]

_MODE_MESHES = 3
_MODE_MESH_SD = 2


def write_model(folder: Path, study: Study) -> None:
    model = study.shape_model
    _write_maps(folder / "mean.vtp", model.mean, model, {"sd_mm": model.sd_mm})
    for mode in range(min(_MODE_MESHES, len(model.modes))):
        for side, sign in (("minus", -1), ("plus", 1)):
            mesh = model.mesh(sign * _MODE_MESH_SD * np.eye(mode + 1)[mode])
            write_shape(folder / "modes" / f"mode_{mode + 1}_{side}_{_MODE_MESH_SD}sd.vtp", mesh, model)

    curves = {
        "sd_mm": model.mode_sd / np.sqrt(len(model.mean.vertices)),
        "explained": model.explained,
        "compactness": np.cumsum(model.explained),
        "generalisation_mm": study.quality.generalisation_mm,
        "specificity_mm": study.quality.specificity_mm,
    }
    rows: list[TableRow] = [
        {"mode": mode + 1, **{name: curve[mode] for name, curve in curves.items() if mode < len(curve)}}
        for mode in range(len(model.modes))
    ]
    _write_rows(folder / "modes.csv", rows)


def write_shape(path: Path, shape: Surface, model: ShapeModel) -> None:
    """A shape in the study's space, with how far it lies outside the mean."""
    outward = np.einsum("vd,vd->v", shape.vertices - model.mean.vertices, model.mean.vertex_normals)
    _write_maps(path, shape, model, {"outward_mm": outward})


def write_organs(folder: Path, study: Study) -> None:
    """Of several organs: which is which in the meshes, and where they touch."""
    model = study.shape_model
    contact = study.contact
    if contact is None:
        return

    rows: list[TableRow] = [
        {
            "number": number,
            "organ": organ,
            "first_vertex": model.organs.vertices[organ].start,
            "vertices": len(mean.vertices),
            "cases": len(study.volumes_ml(organ)),
            "median_volume_ml": float(np.median(study.volumes_ml(organ))),
        }
        for number, (organ, mean) in enumerate(model.organs.split(model.mean).items(), start=1)
    ]
    _write_rows(folder / "organs.csv", rows)
    _write_rows(folder / "contact.csv", list(map(asdict, contact.pairs)))

    maps = {"contact_share": contact.share, "neighbour": contact.neighbour}
    maps |= {f"contact_share {organ}": own for organ, own in zip(model.organs.names, contact.by_neighbour, strict=True)}
    _write_maps(folder / "contact.vtp", model.mean, model, maps)


def write_cases(folder: Path, study: Study) -> None:
    """Each case's scores, measures and outlier map, and the list of what was left out."""
    scores: list[TableRow] = []
    measures: list[TableRow] = []
    columns = list(dict.fromkeys(key for case in study.cases for key in case.measures))
    columns.sort(key=lambda column: study.organs.names.index(study.organs.owner(column)))
    volumes = [organ_column(organ, VOLUME) for organ in study.organs.names]
    has_sides = any(case.side for case in study.cases)
    for case in study.cases:
        identity: TableRow = {"case": case.name, "in_model": "yes" if case.in_model else "no", "warning": case.warning}
        identity |= {"side": case.side} if has_sides else {}
        identity |= {"lacks": "; ".join(case.gaps)} if study.organs.are_several else {}

        modes = {f"mode_{mode}": score for mode, score in enumerate(case.scores_sd.round(4).tolist(), 1)}
        sizes = {column: case.measures.get(column) for column in volumes}
        scores.append({**identity, **sizes, "outlier_score": case.outlier_score, **modes})
        measures.append({**identity, **{column: case.measures.get(column) for column in columns}})
    _write_rows(folder / "scores.csv", scores)
    _write_rows(folder / "measures.csv", measures)
    _write_rows(folder / "left_out.csv", [{"case": item.name, "reason": item.reason} for item in study.left_out])

    maps = {f"unusual_sd {case.name}": case.unusual_sd.astype(np.float32) for case in study.cases}
    _write_maps(folder / "outliers.vtp", study.shape_model.mean, study.shape_model, maps)


def write_tests(folder: Path, study: Study) -> None:
    for test in study.tests:
        _write_maps(folder / f"{test.name}.vtp", study.shape_model.mean, study.shape_model, _maps(test))
    for effect in study.effects:
        names = ("reference", "other") if effect.groups else ("lowest", "highest")
        for name, shape in zip(names, effect.ends or (), strict=False):
            write_shape(folder / f"{effect.name}_{name}.vtp", shape, study.shape_model)

    _write_rows(folder / "effects.csv", [_test_row(part) for test in study.tests for part in test.by_organ])
    measures = [_measure_row(test.title, measure) for test in study.tests for measure in test.measures]
    _write_rows(folder / "measure_effects.csv", measures)

    exclusions: list[TableRow] = [
        {"column": attrition.column, "group": group, "cases": cases, "excluded": excluded, "p": attrition.p}
        for attrition in study.attrition
        for group, cases, excluded in zip(attrition.groups, attrition.cases, attrition.excluded, strict=True)
    ]
    _write_rows(folder / "exclusions.csv", exclusions)


def write_predictions(folder: Path, study: Study) -> None:
    scores = [_score_row(p, performance) for p in study.predictions for performance in (p.shape, p.volume)]
    _write_rows(folder / "prediction.csv", scores)
    _write_rows(folder / "predicted_cases.csv", [row for p in study.predictions for row in _predicted_rows(p)])


def _write_maps(path: Path, shape: Surface, model: ShapeModel, maps: Mapping[str, Array]) -> None:
    numbers = {"organ": model.organs.numbers(shape)} if model.organs.are_several else {}
    write_mesh(path, shape, point_data={**maps, **numbers})


def _maps(test: Omnibus | Effect) -> dict[str, Array]:
    maps = {"p_corrected": test.p_corrected, "p_uncorrected": test.p_uncorrected}
    if isinstance(test, Omnibus):
        return maps | {"f": test.f}
    maps |= {"t": test.t, "outward_mm": test.outward_mm}
    if test.margin_mm is not None and test.effect_size is not None:
        maps["ci_low_mm"] = test.outward_mm - test.margin_mm
        maps["ci_high_mm"] = test.outward_mm + test.margin_mm
        maps["effect_size"] = test.effect_size
    return maps


def _test_row(test: Omnibus | Effect) -> TableRow:
    return {
        "effect": test.title,
        **({"organ": test.organ} if test.organ else {}),
        "cases": len(test.values),
        "covariates": "; ".join(test.covariates),
        "smallest_p_corrected": test.p_corrected.min(),
        "significant_area_percent": 100 * test.significant_area,
        "volume_ml": test.volume.estimate,
        "volume_p": test.volume.p,
        "permutations": test.permutations,
        **_interval_cells("volume_", test.volume.interval),
        "volume_effect_size": test.volume.effect_size,
        "patients": test.patients,
        "shuffled": test.shuffled,
        "file": f"{test.name}.vtp",
    }


def _measure_row(title: str, test: MeasureTest) -> TableRow:
    return {
        "effect": title,
        "measure": test.measure,
        "estimate": test.estimate,
        **_interval_cells("", test.interval),
        "effect_size": test.effect_size,
        **_interval_cells("effect_size_", test.effect_size_interval),
        "p": test.p,
    }


def _score_row(prediction: Prediction, performance: Performance) -> TableRow:
    return {
        "column": prediction.column,
        "from": performance.features,
        "metric": "auc" if prediction.groups else "r_squared",
        "score": performance.score,
        **_interval_cells("", performance.interval),
        "p": performance.p,
        "balanced_accuracy" if prediction.groups else "mean_absolute_error": performance.second_score,
        "cases": len(prediction.values),
        "patients": prediction.patients,
        "permutations": prediction.permutations,
    }


def _predicted_rows(prediction: Prediction) -> list[TableRow]:
    rows = []
    for index, (case, value) in enumerate(prediction.values.items()):
        fold = int(prediction.folds[index]) + 1
        row: TableRow = {"case": case, "column": prediction.column, "fold": fold, "true": value}
        for performance in (prediction.shape, prediction.volume):
            predicted = performance.predicted[index]
            answer = prediction.groups[predicted.argmax()] if prediction.groups else predicted
            row[f"from_{performance.features}"] = answer
        rows.append(row)
    return rows


def _interval_cells(prefix: str, interval: Interval | None) -> TableRow:
    low, high = interval or (None, None)
    return {f"{prefix}ci_low": low, f"{prefix}ci_high": high}


def _write_rows(path: Path, rows: list[TableRow]) -> None:
    """To six figures, and only if there is a row."""

    def rounded(cell: object) -> object:
        return float(f"{cell:.6g}") + 0.0 if isinstance(cell, float) else cell  # adding zero takes the sign off -0.0

    if rows:
        write_table(path, [{column: rounded(cell) for column, cell in row.items()} for row in rows])
