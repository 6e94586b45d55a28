"""Meshes in correspondence, ready to be compared."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from hndf_med.analysis.organs import Organs
from hndf_med.api.folder import RegisteredFolder
from hndf_med.errors import InputError
from hndf_med.geometry.seen import SeenPart
from hndf_med.geometry.spaces import Array, Faces, Points
from hndf_med.geometry.surface import Surface, unmirrored
from hndf_med.registration.exclusions import LeftOut

FEWEST_CASES = 3  # each is compared with a model of the others, which needs two


@dataclass(frozen=True)
class Origin:
    """A case's name in its own folder, that folder if `register` wrote it, and for one of a pair its side."""

    case: str
    folder: RegisteredFolder | None = None
    side: str = ""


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
        mirrored: The cases that were mirror images, and whose left and right have been swapped.
        origins: Of every case, those without a mesh included.
        copies: For each case whose input repeated another's, that other case.
        inputs: The folders of results and the files that were read.
        organs: The organs that each mesh is joined from.
        gaps: By case and organ, why it cannot be used. Its vertices are then only a stand-in.
        seen_parts: By case and organ, what the input shows, where that is not the whole organ.
        notes: What was decided for the user, in sentences.
    """

    names: tuple[str, ...]
    vertices: Points
    faces: Faces
    warnings: Mapping[str, str] = field(default_factory=dict)
    without_mesh: tuple[LeftOut, ...] = ()
    organ: str = "organ"
    model_hash: str = ""
    mirrored: frozenset[str] = frozenset()
    origins: Mapping[str, Origin] = field(default_factory=dict)
    copies: Mapping[str, str] = field(default_factory=dict)
    inputs: tuple[Path, ...] = ()
    organs: Organs = field(default_factory=Organs)
    gaps: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    seen_parts: Mapping[str, Mapping[str, SeenPart]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @cached_property
    def seen(self) -> Array:
        """(cases, vertices), false at the vertices that were inferred, or that stand in for a missing organ."""
        seen = np.ones(self.vertices.shape[:2], bool)
        for case, own in zip(self.names, seen, strict=True):
            for organ, part in self.seen_parts.get(case, {}).items():
                own[self.organs.vertices[organ]] = part.seen
            for organ in self.gaps.get(case, ()):
                own[self.organs.vertices[organ]] = False
        return seen

    @property
    def surfaces(self) -> list[Surface]:
        return [Surface(vertices, self.faces) for vertices in self.vertices]


def is_comparable(cohort: Cohort, mesh: Surface, model_hash: str) -> bool:
    """Whether the cohort has that mesh's triangles, and was not registered with another model."""
    other_model = model_hash and cohort.model_hash and model_hash != cohort.model_hash
    return same_triangles(cohort.surfaces[0], mesh) and not other_model


def same_triangles(one: Surface, other: Surface) -> bool:
    """Whichever way they wind: tools that mirror a mesh reverse its triangles."""
    return len(one.vertices) == len(other.vertices) and np.array_equal(np.sort(one.faces), np.sort(other.faces))


def check_triangles(folder: Path, surfaces: Mapping[str, Surface]) -> None:
    first = next(iter(surfaces))
    for case, surface in surfaces.items():
        if not same_triangles(surface, surfaces[first]):
            raise InputError(
                f"{folder}: the meshes of {first} and {case} have different triangles. "
                "Register all cases with one model, and do not remesh them."
            )


def stacked(surfaces: Mapping[str, Surface], faces: Faces) -> Cohort:
    """A mesh that is inside out under the shared `faces` is a mirror image."""
    shared = {name: Surface(surface.vertices, faces) for name, surface in surfaces.items()}
    vertices = np.stack([unmirrored(surface).vertices for surface in shared.values()])
    mirrored = frozenset(name for name, surface in shared.items() if surface.is_inside_out)
    return Cohort(tuple(shared), vertices, faces, mirrored=mirrored)
