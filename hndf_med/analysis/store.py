"""A whole study in one file, so that it can be shown again, sampled and applied to new cases."""

from pathlib import Path
from typing import Any

import numpy as np

from hndf_med.analysis.outliers import Norms
from hndf_med.analysis.statistics import Baseline
from hndf_med.analysis.study import CaseScore, Effect, Quality, ShapeModel, Study
from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.io.files import read_arrays, write_arrays
from hndf_med.registration.exclusions import LeftOut

STUDY_FILE = "study.npz"
_KIND, _VERSION = "study", 1
_CLASSES = {c.__name__: c for c in (Baseline, CaseScore, Effect, LeftOut, Norms, Quality, ShapeModel, Study, Surface)}


def write_study(folder: Path, study: Study, baseline: Baseline) -> None:
    arrays: dict[str, Array] = {}

    def encoded(value: Any) -> Any:
        """JSON in which each container is a list that starts with its kind."""
        if isinstance(value, np.ndarray):
            name = str(len(arrays))
            arrays[name] = value.astype(np.float32) if value.dtype == float and value.ndim > 1 else value
            return ["array", name]
        if isinstance(value, tuple):
            return ["tuple", [encoded(item) for item in value]]
        if type(value).__name__ in _CLASSES:
            return [type(value).__name__, {name: encoded(getattr(value, name)) for name in value.__match_args__}]
        return value

    meta = {"study": encoded(study), "baseline": encoded(baseline)}
    write_arrays(folder / STUDY_FILE, _KIND, _VERSION, arrays, meta)


def read_study(folder: str | Path) -> Study:
    """The study that `analyze` wrote to `folder`."""
    return _read(Path(folder), "study")


def read_baseline(folder: str | Path) -> Baseline:
    return _read(Path(folder), "baseline")


def _read(folder: Path, part: str) -> Any:
    if not (folder / STUDY_FILE).is_file():
        raise InputError(f"{folder}: has no {STUDY_FILE}. Give the folder that hndf-med analyze wrote.")
    arrays, meta = read_arrays(folder / STUDY_FILE, _KIND, _VERSION)

    def decoded(value: Any) -> Any:
        match value:
            case ["array", name]:
                return arrays[name].astype(float) if arrays[name].dtype.kind == "f" else arrays[name]
            case ["tuple", items]:
                return tuple(map(decoded, items))
            case [kind, fields]:
                return _CLASSES[kind](**{name: decoded(field) for name, field in fields.items()})
        return value

    return decoded(meta[part])
