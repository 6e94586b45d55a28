"""A study as tables and meshes for other tools."""

from pathlib import Path

import numpy as np

from hndf_med.analysis.study import Effect, ShapeModel, Study
from hndf_med.geometry.surface import Surface
from hndf_med.io.meshes import write_mesh
from hndf_med.io.tables import write_table

_MODE_MESHES = 3
_MODE_MESH_SD = 2


def write_model(folder: Path, study: Study) -> None:
    model, quality = study.shape_model, study.quality
    write_mesh(folder / "mean.vtp", model.mean, point_data={"sd_mm": model.sd_mm})
    for mode in range(min(_MODE_MESHES, len(model.modes))):
        for side, sign in (("minus", -1), ("plus", 1)):
            mesh = model.mesh(sign * _MODE_MESH_SD * np.eye(mode + 1)[mode])
            write_shape(folder / "modes" / f"mode_{mode + 1}_{side}_{_MODE_MESH_SD}sd.vtp", mesh, model)
    curves = {
        "sd_mm": model.mode_sd / np.sqrt(len(model.mean.vertices)),
        "explained": model.explained,
        "compactness": np.cumsum(model.explained),
        "generalisation_mm": quality.generalisation_mm,
        "specificity_mm": quality.specificity_mm,
    }
    rows = [
        {"mode": mode + 1, **{name: _rounded(curve[mode]) for name, curve in curves.items() if mode < len(curve)}}
        for mode in range(len(model.modes))
    ]
    write_table(folder / "modes.csv", rows)


def write_shape(path: Path, shape: Surface, model: ShapeModel) -> None:
    """A shape in the study's space, with how far it lies outside the mean."""
    outward = np.einsum("vd,vd->v", shape.vertices - model.mean.vertices, model.mean.vertex_normals)
    write_mesh(path, shape, point_data={"outward_mm": outward})


def write_scores(folder: Path, study: Study) -> None:
    rows = [
        {
            "case": case.name,
            "in_model": "yes" if case.in_model else "no",
            "warning": case.warning,
            "volume_ml": _rounded(case.volume_ml),
            "outlier_score": _rounded(case.outlier_score),
            **{f"mode_{mode}": score for mode, score in enumerate(case.scores_sd.round(4).tolist(), 1)},
        }
        for case in study.cases
    ]
    write_table(folder / "scores.csv", rows)
    maps = {f"unusual_sd {case.name}": case.unusual_sd.astype(np.float32) for case in study.cases}
    write_mesh(folder / "outliers.vtp", study.shape_model.mean, point_data=maps)


def write_effects(folder: Path, study: Study) -> None:
    for effect in study.effects:
        name, ends = ("groups", ("reference", "other")) if effect.groups else ("regression", ("lowest", "highest"))
        maps = {key: getattr(effect, key) for key in ("p_corrected", "p_uncorrected", "t", "outward_mm")}
        write_mesh(folder / f"{name}.vtp", study.shape_model.mean, point_data=maps)
        for end, shape in zip(ends, effect.ends, strict=True):
            write_shape(folder / f"{name}_{end}.vtp", shape, study.shape_model)
    if study.effects:
        write_table(folder / "effects.csv", map(_effect_row, study.effects))


def write_left_out(folder: Path, study: Study) -> None:
    if study.left_out:
        write_table(folder / "left_out.csv", [{"case": item.name, "reason": item.reason} for item in study.left_out])


def _effect_row(effect: Effect) -> dict[str, object]:
    return {
        "effect": effect.title,
        "cases": len(effect.values),
        "covariates": "; ".join(effect.covariates),
        "smallest_p_corrected": _rounded(effect.p_corrected.min()),
        "significant_area_percent": _rounded(100 * effect.significant_area),
        "volume_ml": _rounded(effect.volume_ml),
        "volume_p": _rounded(effect.volume_p),
        "permutations": effect.permutations,
    }


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")
