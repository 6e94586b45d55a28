"""The training cases, held on disk and read as they are needed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Points
from hndf_med.geometry.surface import Surface
from hndf_med.model.organ import OrganModel
from hndf_med.model.warp import Warp
from hndf_med.registration.matching import Cloud
from hndf_med.registration.pulls import BORDER, require_on_surface, thin_band
from hndf_med.registration.register import register_shape
from hndf_med.shapes.samples import SdfSamples
from hndf_med.shapes.shape import Shape
from hndf_med.training.run import Run, State, shared_map

Row: TypeAlias = dict[str, Any]

_SHORTEST_BORDER = 0.03  # of all borders together; shorter ones come and go from case to case


@dataclass(frozen=True, eq=False)
class Patient:
    """One training case. With `parts`, the borders between its labels count as landmarks too."""

    name: str
    load: Callable[[], tuple[Shape, SdfSamples]]
    landmarks: Mapping[str, Points] = field(default_factory=dict)
    parts: bool = False


@dataclass(frozen=True, eq=False)
class Observation:
    """All that training reads from a patient, in millimetres: about a megabyte."""

    cloud: Cloud
    samples: SdfSamples
    landmarks: Mapping[str, Points]
    volume_ml: float


@lru_cache(maxsize=128)
def observe(patient: Patient) -> Observation:
    shape, samples = patient.load()
    landmarks = {**patient.landmarks, **(part_borders(shape) if patient.parts else {})}
    return Observation(Cloud.on(shape.surface, shape.cuts), samples, landmarks, shape.surface.volume / 1000)


def sound_patients(patients: Sequence[Patient]) -> tuple[list[Patient], list[Row]]:
    """Those whose files can be read and raise no doubt, and a line of cohort.csv for each of the rest."""

    def objection(patient: Patient) -> str:
        try:
            shape = patient.load()[0]
            require_on_surface(patient.landmarks, shape.surface)
            return "; ".join(shape.warnings)
        except InputError as error:
            return str(error)

    judged = list(zip(patients, shared_map(objection, patients, "preprocessing"), strict=True))
    rows = [{"case": patient.name, "status": "left out", "message": reason} for patient, reason in judged if reason]
    return [patient for patient, reason in judged if not reason], rows


def register_cohort(
    model: OrganModel, patients: Sequence[Patient], keep: Callable[[Warp, Surface], State], run: Run
) -> tuple[list[State], list[Row]]:
    """Register each case as a user would. Gives what `keep` takes from each sound fit, and lines of cohort.csv."""

    def register(patient: Patient) -> tuple[State | None, Row]:
        try:
            fit = register_shape(patient.load()[0], model)
        except InputError as error:
            return None, {"case": patient.name, "status": "left out", "message": str(error)}
        row: Row = {"case": patient.name, "dice": round(fit.dice, 4), "assd_mm": round(fit.assd_mm, 3)}
        if fit.warnings:
            return None, row | {"status": "left out", "message": "; ".join(fit.warnings)}
        return keep(fit.warp, fit.surface), row | {"status": "ok"}

    results = run.each("registering", register, patients)
    return [kept for kept, _ in results if kept is not None], [row for _, row in results]


def part_borders(shape: Shape) -> dict[str, Points]:
    """The bands on the surface where two labels meet."""
    if shape.parts is None:
        return {}
    edges = shape.surface.edges
    edges = edges[shape.parts[edges[:, 0]] != shape.parts[edges[:, 1]]]
    pairs, which, counts = np.unique(np.sort(shape.parts[edges]), axis=0, return_inverse=True, return_counts=True)
    return {
        f"{BORDER}{low}|{high}": thin_band(shape.surface.vertices[edges[which == k]].mean(1))
        for k, (low, high) in enumerate(pairs)
        if counts[k] >= _SHORTEST_BORDER * len(edges)
    }
