"""Adding named sets to a mesh, under names that every solver reads alike."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.seen import SeenPart
from hndf_med.geometry.spaces import Array
from hndf_med.io.volume_meshes import BOUNDARY, ORGAN, Region, VolumeMesh

Mesh = TypeVar("Mesh", bound=VolumeMesh)

_LONGEST_NAME = 60  # Abaqus allows 80 characters, and suffixes may follow


def set_name(text: str, otherwise: str) -> str:
    """A letter, and then letters, digits and underscores. `otherwise` stands in where the text has no letter."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = re.sub(r"\W+", "_", plain).strip("_")[:_LONGEST_NAME]
    if not re.search("[A-Za-z]", name):
        return otherwise
    return name if name[0].isalpha() else f"region_{name}"


def region_of_cells(mesh: VolumeMesh, has_triangle: Array, has_element: Array) -> Region:
    """Those triangles and elements, and all their nodes. `has_element` may stop after the triangles' own elements."""
    triangles = np.flatnonzero(has_triangle)
    elements = np.flatnonzero(has_element)
    holders = mesh.triangles[triangles] if len(has_element) == mesh.triangle_count else mesh.elements[elements]
    return Region(np.union1d(holders, mesh.triangles[triangles]), triangles, elements)


def with_inferred(mesh: Mesh, seen: SeenPart | None) -> Mesh:
    """With the set `inferred`, of the triangles and elements that the input does not show, if there are any."""
    if seen is None:
        return mesh
    has_triangle = np.asarray(~seen.seen[mesh.triangles[:, :3]].all(axis=1))
    has_element = ~seen.shows(mesh.nodes[mesh.elements[:, :4]].mean(1))
    return with_regions(mesh, [("inferred", region_of_cells(mesh, has_triangle, has_element))], "`regions=`")


def with_regions(mesh: Mesh, regions: Iterable[tuple[str, Region]], source: Path | str) -> Mesh:
    """Abaqus ignores case, and would silently join two sets of one name."""
    known = dict(mesh.regions)
    for name, region in regions:
        if name.lower() == ORGAN and len(region.elements) == len(mesh.elements):  # it is that very set
            continue
        if name.lower() in {ORGAN, BOUNDARY, *map(str.lower, known)}:
            raise InputError(f"{source}: the mesh has a set named '{name}' already. Rename the label.")
        known[name] = region
    return replace(mesh, regions=known)
