"""A tetrahedral mesh as Abaqus keywords, which CalculiX reads too. The file is meant for a deck's *INCLUDE.

It is written out here because meshio, which has had no release since January 2024, writes no surfaces.
"""

from collections.abc import Iterator

import numpy as np

from hndf_med.geometry.spaces import Array
from hndf_med.io.volume_meshes import COORDINATE, ORGAN, Region, VolumeMesh, formatted, numbered

_NUMBERS_PER_LINE = 12  # the limits are 16 entries and, in CalculiX, 132 characters
_BANDS = 32


def abaqus_text(mesh: VolumeMesh, space: str) -> str:
    corners = mesh.elements.shape[1]
    parts = [
        f"** hndf-med SPACE={space}, in millimetres\n",
        f"*NODE, NSET={ORGAN}\n",
        formatted("%d" + f", {COORDINATE}" * 3 + "\n", numbered(mesh.nodes)),
        f"*ELEMENT, TYPE=C3D{corners}, ELSET={ORGAN}\n",
        formatted("%d" + ", %d" * corners + "\n", numbered(mesh.elements + 1)),
    ]
    for name, region in mesh.sets.items():
        parts += _sets(name, region)
    for name, values in mesh.element_data.items():
        parts += _bands(name, values) if values.dtype.kind == "f" else []  # labels are regions already
    return "".join(parts)


def _sets(name: str, region: Region) -> Iterator[str]:
    if len(region.nodes):
        yield f"*NSET, NSET={name}\n{_listed(region.nodes)}"
    if len(region.elements):
        yield f"*ELSET, ELSET={name}\n{_listed(region.elements)}"
    if len(region.triangles):
        yield f"*SURFACE, NAME={name}, TYPE=ELEMENT\n" + formatted("%d, S1\n", region.triangles + 1)


def _bands(name: str, values: Array) -> Iterator[str]:
    """A material belongs to a set, so an image's range is cut into equal bands. A comment gives each one's mean."""
    bands = np.digitize(values, np.linspace(values.min(), values.max(), _BANDS + 1)[1:-1])
    for band in np.unique(bands):
        elements = np.flatnonzero(bands == band)
        yield f"** mean {values[elements].mean():.6g}\n*ELSET, ELSET={name}_band_{band + 1}\n{_listed(elements)}"


def _listed(numbers: Array) -> str:
    words = list(map(str, (numbers + 1).tolist()))
    starts = range(0, len(words), _NUMBERS_PER_LINE)
    return "".join(", ".join(words[start : start + _NUMBERS_PER_LINE]) + "\n" for start in starts)
