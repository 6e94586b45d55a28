"""A whole study in one file, so that it can be shown again, sampled and applied to new cases."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from hndf_med.analysis.contact import Contact, ContactPair
from hndf_med.analysis.findings import Attrition, Effect, MeasureTest, Omnibus, Performance, Prediction, Step
from hndf_med.analysis.migration import from_format_1
from hndf_med.analysis.modelling import Baseline
from hndf_med.analysis.organs import Organs
from hndf_med.analysis.outliers import UsualSpread
from hndf_med.analysis.study import CaseScore, Quality, ShapeModel, Study
from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.io.files import read_arrays, write_arrays
from hndf_med.registration.exclusions import LeftOut

STUDY_FILE = "study.npz"
_KIND = "study"
_VERSION = 2

# The file names these classes and their fields, so renaming any of them makes a new version of the format.
_MODEL = (Baseline, CaseScore, LeftOut, Organs, Quality, ShapeModel, Study, Surface, UsualSpread)
_FINDINGS = (Attrition, Contact, ContactPair, Effect, MeasureTest, Omnibus, Performance, Prediction, Step)
_CLASSES = {stored.__name__: stored for stored in (*_MODEL, *_FINDINGS)}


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
            return [type(value).__name__, {field.name: encoded(getattr(value, field.name)) for field in fields(value)}]
        return value

    meta = {"format": _VERSION, "study": encoded(study), "baseline": encoded(baseline)}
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
    stored = meta[part] if "format" in meta else from_format_1(meta[part])

    def decoded(value: Any) -> Any:
        match value:
            case ["array", name]:
                return arrays[name].astype(float) if arrays[name].dtype.kind == "f" else arrays[name]
            case ["tuple", items]:
                return tuple(map(decoded, items))
            case [kind, values]:
                return _CLASSES[kind](**{name: decoded(field) for name, field in values.items()})
        return value

    return decoded(stored)
