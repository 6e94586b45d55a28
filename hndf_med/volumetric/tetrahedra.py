"""One organ's tetrahedra, and their files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from hndf_med.errors import InputError, refuse
from hndf_med.geometry.spaces import LPS_TO_RAS, Array
from hndf_med.io.abaqus import abaqus_text
from hndf_med.io.datasets import SPACE
from hndf_med.io.febio import febio_text
from hndf_med.io.files import atomic
from hndf_med.io.volume_meshes import VolumeMesh, as_text_holds
from hndf_med.settings import Space
from hndf_med.volumetric.elements import is_valid, jacobians, scaled_jacobians
from hndf_med.volumetric.options import FORMATS
from hndf_med.volumetric.sampling import VolumeSource, with_image, with_labels

if TYPE_CHECKING:
    from pyvista import UnstructuredGrid

_TEXTS = {".inp": abaqus_text, ".feb": febio_text}


@dataclass(frozen=True, eq=False, repr=False)
class Tetrahedra(VolumeMesh):
    """A mesh in LPS millimetres, whose boundary is exactly a registered or generated surface. No element is inverted.

    Attributes:
        moved_mm: For each node, its distance from where the flow took it. Zero on the surface.
    """

    moved_mm: Array = field(kw_only=True)

    @property
    def volumes_mm3(self) -> Array:
        """Each element's volume."""
        return jacobians(self.nodes, self.elements) / 6

    @property
    def scaled_jacobians(self) -> Array:
        """VTK's measure of each element's shape: 1 if it is regular, and 0 if it is flat."""
        return scaled_jacobians(self.nodes, self.elements)

    def with_labels(self, source: VolumeSource, name: str = "label", *, names: Mapping[int, str] | None = None) -> Self:
        """A copy with each element's label in the case's own label map, and a region for each label."""
        return with_labels(self, source, name, names or {})

    def with_image(self, source: VolumeSource, name: str = "image") -> Self:
        """A copy with each element's mean value in the case's own image, such as its CT."""
        return with_image(self, source, name)

    def to_pyvista(self, space: Space = "LPS") -> "UnstructuredGrid":
        """The mesh for PyVista, tagged with its space.

        A region NAME is the point and cell arrays NAME, and the cell array NAME_surface.
        """
        import pyvista

        kind = pyvista.CellType.QUADRATIC_TETRA if self.is_quadratic else pyvista.CellType.TETRA
        grid = pyvista.UnstructuredGrid({kind: self.elements.copy()}, self._in(space).nodes)
        grid.field_data[SPACE] = [space]
        grid.point_data.set_array(self.moved_mm.copy(), "moved_mm")

        for name, region in self.sets.items():
            grid.point_data.set_array(_indicator(region.nodes, grid.n_points), name)
            grid.cell_data.set_array(_indicator(region.triangles, grid.n_cells), f"{name}_surface")
            if len(region.elements):
                grid.cell_data.set_array(_indicator(region.elements, grid.n_cells), name)
        for name, values in self.element_data.items():
            grid.cell_data.set_array(values, name, deep_copy=True)
        return grid

    def save(self, path: str | Path, space: Space = "LPS") -> Path:
        """Write a .vtu, .inp or .feb file."""
        return _write_all(self, [Path(path)], space)[0]

    def _in(self, space: Space) -> Self:
        refuse((space not in ("LPS", "RAS"), f"the space '{space}' is unknown. Use LPS or RAS."))
        return replace(self, nodes=self.nodes * (np.diag(LPS_TO_RAS)[:3] if space == "RAS" else 1))

    def __repr__(self) -> str:
        return f"Tetrahedra({len(self.nodes)} nodes, {len(self.elements)} elements, regions={list(self.regions)})"


def write_tetrahedra(stem: Path, mesh: Tetrahedra, formats: Iterable[str], space: Space = "LPS") -> list[Path]:
    """Write a file of each format, or none at all if any would hold an inverted element."""
    paths = [stem.with_name(f"{stem.name}.{suffix}") for suffix in dict.fromkeys(formats)]  # a name may hold dots
    return _write_all(mesh, paths, space)


def _write_all(mesh: Tetrahedra, paths: Sequence[Path], space: Space) -> list[Path]:
    for path in paths:
        if path.suffix.lower()[1:] not in FORMATS:
            raise InputError(f"{path}: tetrahedra are not written in this format. Use .vtu, .inp or .feb.")

    placed = mesh._in(space)
    for is_text in {path.suffix.lower() in _TEXTS for path in paths}:
        held = as_text_holds(placed.nodes) if is_text else placed.nodes
        if not is_valid(held, placed.elements).all():
            raise InputError("no tetrahedra were written, since some would be flat or inverted. Try other `vertices=`.")

    for path in paths:
        with atomic(path) as temporary:
            if text := _TEXTS.get(path.suffix.lower()):
                temporary.write_bytes(text(placed, space).encode("ascii"))
            else:
                mesh.to_pyvista(space).save(temporary)
    return list(paths)


def _indicator(members: Array, count: int) -> Array:
    indicator = np.zeros(count, np.uint8)
    indicator[members] = 1
    return indicator
