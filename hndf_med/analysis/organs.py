"""Several organs in one mesh, and in one folder of results. A lone organ goes by the empty name."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hndf_med.api.folder import RegisteredFolder
from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.io.labels import name_key


@dataclass(frozen=True)
class Organs:
    """The organs of a mesh that was `joined` from theirs, and the number of each one's first vertex."""

    names: tuple[str, ...] = ("",)
    starts: tuple[int, ...] = (0,)

    @classmethod
    def of(cls, surfaces: Mapping[str, Surface]) -> "Organs":
        starts = np.cumsum([0, *(len(surface.vertices) for surface in surfaces.values())])
        return cls(tuple(surfaces), tuple(starts[:-1].tolist()))

    @property
    def are_several(self) -> bool:
        return len(self.names) > 1

    @cached_property
    def vertices(self) -> dict[str, slice]:
        return dict(zip(self.names, map(slice, self.starts, (*self.starts[1:], None)), strict=True))

    def numbers(self, mesh: Surface) -> Array:
        """Each vertex's organ, counted from one."""
        return np.searchsorted(self.starts, np.arange(len(mesh.vertices)), side="right")

    def split(self, mesh: Surface) -> dict[str, Surface]:
        of_triangle = self.numbers(mesh)[mesh.faces[:, 0]]
        return {
            name: Surface(mesh.vertices[own], mesh.faces[of_triangle == number] - own.start)
            for number, (name, own) in enumerate(self.vertices.items(), start=1)
        }

    def owner(self, column: str) -> str:
        """The organ whose `organ_column` this is. One organ's name may begin with another's."""
        return max((name for name in self.names if column.startswith(organ_column(name, ""))), key=len)


def organ_column(organ: str, measure: str) -> str:
    """Such as liver_volume_ml."""
    return f"{organ}_{measure}" if organ else measure


def organ_views(folder: RegisteredFolder, wanted: Collection[str] = ()) -> dict[str, RegisteredFolder]:
    """The results of each organ that is `wanted`, or else of each that the summary lists, in the model's order."""
    known = {name_key(organ): organ for organ in folder.organs}
    if unknown := [organ for organ in wanted if name_key(organ) not in known]:
        raise InputError(f"{folder.path}: has no organ '{unknown[0]}'. Choose among {', '.join(folder.organs)}.")

    chosen = {known[name_key(organ)] for organ in wanted} or {row.get("organ", "") for row in folder.summary}
    views = {organ: folder.of(organ) for organ in folder.organs if organ in chosen}
    return views if len(views) > 1 else {"": next(iter(views.values()), folder)}
