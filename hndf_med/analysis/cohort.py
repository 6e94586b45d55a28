"""The meshes of a registered folder, ready to be compared."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array, Faces, Points
from hndf_med.geometry.surface import Surface, in_correspondence, unmirrored
from hndf_med.io.records import RUN_RECORD, read_record
from hndf_med.registration.exclusions import LeftOut
from hndf_med.registration.folder import RegisteredFolder


@dataclass(frozen=True, eq=False)
class Cohort:
    """Meshes that share one triangle list.

    Attributes:
        names: The cases.
        vertices: (cases, vertices, 3), none of them mirrored.
        faces: The triangles.
        warnings: What registration warned of, for the cases where it did.
        without_mesh: The folder's other cases.
        organ: The model's organ, if known.
        model_hash: The model's hash, if known.
    """

    names: tuple[str, ...]
    vertices: Points
    faces: Faces
    warnings: Mapping[str, str]
    without_mesh: tuple[LeftOut, ...] = ()
    organ: str = "organ"
    model_hash: str = ""

    def volumes_ml(self) -> Array:
        return np.array([Surface(vertices, self.faces).volume for vertices in self.vertices]) / 1000


def load_cohort(folder: RegisteredFolder) -> Cohort:
    if not folder.cases:
        raise InputError(f"{folder.path}: holds no registered case. See its summary.csv for why they failed.")
    first, shapes = folder.surface(folder.cases[0]), []
    for case in folder.cases:
        surface = folder.surface(case)
        if not in_correspondence(surface, first):
            raise InputError(
                f"{folder.path}: the meshes of {folder.cases[0]} and {case} have different triangles. "
                "Register all cases with one model, and do not remesh them."
            )
        shapes.append(unmirrored(surface).vertices)
    run = read_record(folder.path / RUN_RECORD)
    settings = run.origin["settings"] if run else {}
    organ, model_hash = settings.get("reading", {}).get("organ", Cohort.organ), settings.get("model", "")
    names, warnings = tuple(folder.cases), folder.warnings
    return Cohort(names, np.stack(shapes), first.faces, warnings, folder.without_mesh, organ, model_hash)
