"""A result's mesh for PyVista, and as a picture in a notebook."""

import base64
import io
from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from hndf_med.errors import refuse
from hndf_med.geometry.spaces import LPS_TO_RAS, Array
from hndf_med.geometry.surface import Surface
from hndf_med.settings import Space

if TYPE_CHECKING:
    from pyvista import PolyData

_VIEWS = ("front", "left", "above")
_VIEW_PIXELS = 240
_VIEW_SPAN = 2.1  # in the organ's radii


def as_pyvista(surface: Surface, point_data: Mapping[str, Array], space: Space) -> "PolyData":
    """A copy, with the `SPACE` tag by which 3D Slicer and this package place a mesh."""
    import pyvista

    refuse((space not in ("LPS", "RAS"), f"the space '{space}' is unknown. Use LPS or RAS."))
    if space == "RAS":
        surface = surface.transformed(LPS_TO_RAS)

    mesh = pyvista.PolyData.from_regular_faces(surface.vertices, surface.faces, deep=True)  # type: ignore[arg-type]
    for name, values in point_data.items():
        mesh.point_data[name] = np.array(values)
    mesh.point_data.active_normals = surface.outward_normals
    mesh.field_data["SPACE"] = [space]
    return mesh


def as_html(surface: Surface, caption: str, warnings: Sequence[str] = ()) -> str:
    """Three views in one inline picture, which needs no display, no widget and no network."""
    from PIL import Image

    from hndf_med.geometry.render import SIDES, render

    views = render(surface, [SIDES[side] for side in _VIEWS], size=_VIEW_PIXELS, span_mm=_VIEW_SPAN * surface.radius)
    png = io.BytesIO()
    Image.fromarray(np.hstack(list(views))).save(png, "PNG")

    source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    listed = "".join(f"<li>{escape(warning)}</li>" for warning in warnings)
    picture = f'<img src="{source}" alt="The mesh from the front, the left and above">'
    return f"<figure>{picture}<figcaption>{escape(caption)}<ul>{listed}</ul></figcaption></figure>"
