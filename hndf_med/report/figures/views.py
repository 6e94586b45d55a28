"""One view of a coloured surface, drawn on axes whose unit is a millimetre of paper, from the top left."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap
from scipy import ndimage

from hndf_med.geometry.render import LIGHT, SIDES, camera, project
from hndf_med.geometry.spaces import Array, unit
from hndf_med.geometry.surface import Surface
from hndf_med.report.figures.paper import DPI, FAINT, INK, MM_PER_INCH

OUTLINE_POINTS = 0.9

_PIXEL_MM = MM_PER_INCH / DPI
_BORDER_PIXELS = 4  # room for lines to close round the surface
_AMBIENT = 0.52  # of the light. More than in other pictures, since a deep shadow would change the colour that is read.
_LETTER_GAP_MM = 2.0


@dataclass(frozen=True, eq=False)
class View:
    """A surface with a value at each vertex, seen from one of `SIDES`. A line goes round the `outlined` vertices."""

    surface: Surface
    values: Array
    side: str
    title: str = ""
    outlined: Array | None = None
    lettered: bool = True

    @property
    def axes(self) -> Array:
        return camera(SIDES[self.side])

    @property
    def size_mm(self) -> Array:
        """The surface's true width and height from this side."""
        return np.ptp(self.surface.vertices @ self.axes[:2].T, axis=0)


def draw_view(paper: Axes, view: View, colours: ScalarMappable, *, centre: Array, magnification: float) -> None:
    width, height = np.ceil(view.size_mm * magnification / _PIXEL_MM).astype(int) + 2 * _BORDER_PIXELS
    seen = project(view.surface, view.axes, height=height, width=width, pixel_mm=_PIXEL_MM / magnification)

    normals = unit(seen.interpolate(view.surface.outward_normals @ view.axes.T))
    light = _AMBIENT + (1 - _AMBIENT) * np.maximum(normals @ LIGHT, 0)
    if isinstance(colours.cmap, ListedColormap):  # between two categories lies no third
        pixels = np.rint(seen.interpolate(255 * colours.to_rgba(view.values))).astype(np.uint8)
    else:
        pixels = colours.to_rgba(seen.interpolate(view.values), bytes=True)
    pixels[:, :3] = pixels[:, :3] * light[:, None]
    picture = np.zeros((height, width, 4), np.uint8)
    picture[seen.covered] = pixels

    # The picture goes in pixel for pixel, which is sharper and quicker than resampling it.
    left, top = np.rint(centre / _PIXEL_MM - (width / 2, height / 2)).astype(int)
    page_height = round(paper.get_ylim()[0] / _PIXEL_MM)
    paper.figure.figimage(picture, left, page_height - top - height, zorder=-1)  # type: ignore[union-attr]

    def trace(at_covered: Array, colour: str, points: float) -> None:
        field = np.zeros((height, width), np.float32)
        field[seen.covered] = at_covered
        field = ndimage.gaussian_filter(field, 0.8)
        if field.max() > 0.5:
            x = (left + 0.5 + np.arange(width)) * _PIXEL_MM
            y = (top + 0.5 + np.arange(height)) * _PIXEL_MM
            paper.contour(x, y, field, [0.5], colors=colour, linewidths=points)

    trace(np.ones(len(pixels)), FAINT, 0.3)
    if view.outlined is not None:
        trace(seen.interpolate(_membership(view.surface, view.outlined)) > 0.5, INK, OUTLINE_POINTS)


def draw_letters(paper: Axes, view: View, *, centre: Array, size: Array) -> None:
    """The patient's directions, beside the four edges of a box of that `size` on the paper."""
    for step in np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]):
        direction = step @ view.axes[:2]
        letter = "LPSRAI"[np.argmax([*direction, *-direction])]
        x, y = centre + step * (1, -1) * (size / 2 + _LETTER_GAP_MM)
        paper.text(x, y, letter, ha="center", va="center_baseline", color=FAINT, size=7)


def _membership(surface: Surface, chosen: Array) -> Array:
    """Above a half at the chosen vertices and below it at the others, smoothed so that its contour does not zigzag."""
    corners = surface.faces.ravel()
    count = len(surface.vertices)
    triangles_at = np.maximum(np.bincount(corners, minlength=count), 1)

    field = np.asarray(chosen, float)
    for _ in range(2):
        field = np.bincount(corners, np.repeat(field[surface.faces].mean(1), 3), count) / triangles_at
        field = np.where(chosen, np.maximum(field, 0.6), np.minimum(field, 0.4))  # a lone vertex keeps its ring
    return field
