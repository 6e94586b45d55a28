"""The meshes of a report's cases, packed so that the page stays light however many there are."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import igl
import numpy as np
from scipy.spatial import KDTree

from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.report.organs import Rgb, organ_colours
from hndf_med.report.packing import PackedField, PackedMask, PackedPieces, PackedTopology, Topology
from hndf_med.threads import parallel_map

DETAIL_BUDGET_BYTES = 9_000_000  # some 180 pancreases or 60 livers, with their masks

_COARSE_SHARE = 1 / 8  # of the triangles
_FEWEST_TRIANGLES = 1000  # of a coarse mesh
_COARSE = "To keep this file small, only the first {} rows are shown in full, and this mesh is coarser than its file."


@dataclass(frozen=True, eq=False)
class ShownCase:
    """One row of `cases_section`. A failed case has no vertices.

    Attributes:
        name: The case's name. Rows that share it are one patient's organs, and are shown together.
        organ: Empty if there is only one.
        vertices: Its mesh, with the triangles of the organ's reference.
        values: What the section's scale colours.
        unseen: True at the vertices that were inferred.
        reasons: What sets the case apart. Each is listed on its own line.
        note: Small print.
        suspect: From 0 to 1 at each vertex, how likely it is that the input is wrong there.
    """

    name: str
    organ: str = ""
    vertices: Points | None = None
    values: Array | None = None
    unseen: Array | None = None
    reasons: Sequence[str] = ()
    note: str = ""
    suspect: Array | None = None


@dataclass(frozen=True)
class PackedCase:
    """A `ShownCase` for the page, with the number of its reference, and the masks that its slices show."""

    name: str
    organ: str
    reasons: Sequence[str]
    note: str
    reference: int
    vertices: PackedField | None
    values: PackedField | None
    unseen: PackedField | None
    suspect: PackedField | None
    mask: PackedMask | None = None
    unseen_mask: PackedMask | None = None
    dropped: PackedPieces | None = None

    @property
    def size(self) -> int:
        """In bytes."""
        parts = (self.vertices, self.values, self.unseen, self.suspect, self.mask, self.unseen_mask)
        return sum(len(part.data) for part in parts if part) + (self.dropped.size if self.dropped else 0)


@dataclass(frozen=True)
class PackedReference:
    """The shape whose triangles cases share. If it is coarse, `numbers` has its vertices' numbers in the full mesh."""

    rgb: Rgb
    topology: PackedTopology
    vertices: PackedField
    numbers: Array | None


@dataclass(frozen=True)
class PackedCases:
    cases: Sequence[PackedCase]
    references: Sequence[PackedReference]


def pack_cases(
    cases: Sequence[ShownCase],
    references: Mapping[str, Surface],
    *,
    with_slices: Callable[[PackedCase], PackedCase] = lambda case: case,
    remedy: str = "",
) -> PackedCases:
    """The first cases in full and `with_slices`, until the budget is spent, and the others coarsely.

    `references` go by organ, and `remedy` says how to see one of the others in full.
    """
    colours = organ_colours(references)
    full = {organ: _Packer(number, surface) for number, (organ, surface) in enumerate(references.items())}

    packed = []
    spent = 0
    for case in parallel_map(lambda case: with_slices(full[case.organ].pack(case)), cases):
        packed.append(case)
        spent += case.size
        if spent > DETAIL_BUDGET_BYTES:
            break

    rest = cases[len(packed) :]
    organs = dict.fromkeys(case.organ for case in rest)
    coarse = {organ: _Packer(n, references[organ], coarse=True) for n, organ in enumerate(organs, start=len(full))}
    note = f"{_COARSE.format(len(packed))} {remedy}"
    for shown in rest:
        noted = shown if shown.vertices is None else replace(shown, note=f"{note} {shown.note}".strip())
        packed.append(coarse[shown.organ].pack(noted))

    packers = [*full.items(), *coarse.items()]
    return PackedCases(packed, [packer.reference(colours[organ]) for organ, packer in packers])


class _Packer:
    """Packs the meshes that have one reference's triangles. A `coarse` one keeps only some of the vertices."""

    def __init__(self, number: int, reference: Surface, *, coarse: bool = False) -> None:
        self._number = number
        self._mesh = reference
        self._kept: Array | None = None

        if coarse:
            triangles = max(int(_COARSE_SHARE * len(reference.faces)), _FEWEST_TRIANGLES)
            points, faces = igl.decimate(reference.vertices, reference.faces.astype(np.int32), triangles)[:2]
            self._kept = KDTree(reference.vertices).query(points)[1]
            self._mesh = Surface(reference.vertices[self._kept], np.ascontiguousarray(faces))
        self._topology = Topology(self._mesh)

    def reference(self, rgb: Rgb) -> PackedReference:
        return PackedReference(rgb, self._topology.packed, self._topology.field(self._mesh.vertices), self._kept)

    def pack(self, case: ShownCase) -> PackedCase:
        vertices, values, unseen, suspect = map(self._field, (case.vertices, case.values, case.unseen, case.suspect))
        return PackedCase(
            case.name, case.organ, case.reasons, case.note, self._number, vertices, values, unseen, suspect
        )

    def _field(self, values: Array | None) -> PackedField | None:
        if values is None:
            return None
        return self._topology.field(values if self._kept is None else values[self._kept])
