"""Figures of surfaces: a map of values from several sides, and modes of variation."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from hndf_med.geometry.render import SIDES, camera
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.report.figures.paper import INK, PAGE_MM, saved_figure, wrapped
from hndf_med.report.figures.scales import ColourScale, FigureScale
from hndf_med.report.figures.views import OUTLINE_POINTS, View, draw_letters, draw_view
from hndf_med.report.organs import drawn_apart

ALL_SIDES = (("front", "back", "right"), ("above", "below", "left"))

_STEPS_SD = (-2, 0, 2)  # the shapes that are shown along each mode
_SIDE_NAMES = {
    "front": "Anterior",
    "back": "Posterior",
    "left": "Left",
    "right": "Right",
    "above": "Superior",
    "below": "Inferior",
}

# The layout, in millimetres of paper.
_MARGIN = 3
_LINE = 4.5  # of text
_AROUND_VIEW = 4.5  # room for the direction letters
_FOOT = 19  # the scale bar, the colour scale and the key
_TALLEST_VIEWS = 150  # all rows together, so that the figure and its caption fit a page
_COLOUR_BAR = (62, 3)


def write_map_figure(
    path: Path,
    surface: Surface | Mapping[str, Surface],
    values: Array,
    scale: FigureScale,
    *,
    title: str = "",
    outlined: Array | None = None,
    outline_label: str = "",
    sides: Sequence[Sequence[str]] = ALL_SIDES,
) -> None:
    """Write a PNG of values on a surface, with their colour scale, direction letters and a scale bar.

    Args:
        path: The PNG file.
        surface: In LPS millimetres, wound either way. Or several organs, which each view then draws side by side.
        values: One for each vertex.
        scale: Their name, unit and colours.
        title: A line above the figure.
        outlined: True at the vertices of a region to draw a line round, such as the significant ones.
        outline_label: What that line means, for the key.
        sides: Rows of equal length, of front, back, left, right, above or below.
    """
    plotted = scale.plotted(values)
    organs = {"": surface} if isinstance(surface, Surface) else surface

    def view(side: str) -> View:
        apart = drawn_apart(organs, camera(SIDES[side])[:2])
        return View(apart, plotted, side, f"{_SIDE_NAMES[side]} view", outlined)

    rows = [list(map(view, row)) for row in sides]
    key = outline_label if outlined is not None and outlined.any() else ""
    _write_views(path, rows, scale, title=title, outline_label=key)


def write_modes_figure(
    path: Path,
    mean: Surface,
    modes: Mapping[str, Points],
    *,
    title: str = "",
    sides: Sequence[str] = ("front", "below"),
) -> None:
    """Write a PNG with a row of shapes for each mode, coloured by how far they lie outside the mean.

    Args:
        path: The PNG file.
        mean: The mean shape, in LPS millimetres.
        modes: By their labels, such as "Mode 1 (34 %)", the (vertices, 3) movement for one standard deviation.
        title: A line above the figure.
        sides: Each shape is shown from these sides.
    """
    normals = mean.outward_normals

    def view(movement: Points, step: float, side: str, *, first_row: bool) -> View:
        shape = mean.with_vertices(mean.vertices + step * movement)
        outward_mm = step * np.einsum("ij,ij->i", movement, normals)
        heading = f"{step:+g} SD".replace("-", "\N{MINUS SIGN}") if step else "Mean"
        return View(shape, outward_mm, side, heading if first_row else "", lettered=not step)

    rows = [
        [view(movement, step, side, first_row=row == 0) for side in sides for step in _STEPS_SD]
        for row, movement in enumerate(modes.values())
    ]
    scale = ColourScale("Outward displacement from the mean (mm)", signed=True)
    _write_views(path, rows, scale, title=title, row_labels=list(modes))


def _write_views(
    path: Path,
    rows: Sequence[Sequence[View]],
    scale: FigureScale,
    *,
    title: str,
    row_labels: Sequence[str] = (),
    outline_label: str = "",
) -> None:
    """A table of views, all at one magnification and on one colour scale."""
    sizes_mm = np.array([[view.size_mm for view in row] for row in rows])
    widths_mm = sizes_mm[..., 0].max(axis=0)
    heights_mm = sizes_mm[..., 1].max(axis=1)

    left = _MARGIN + (_LINE if row_labels else 0)
    free_width = PAGE_MM - left - _MARGIN
    lettered = np.any([[view.lettered for view in row] for row in rows], axis=0)
    gaps = np.where(lettered, 2 * _AROUND_VIEW, 1)
    magnification = min((free_width - gaps.sum()) / widths_mm.sum(), _TALLEST_VIEWS / heights_mm.sum())
    cell_widths = widths_mm * magnification + gaps
    cell_widths += (free_width - cell_widths.sum()) / len(cell_widths)
    centres_x = left + np.cumsum(cell_widths) - cell_widths / 2

    title = wrapped(title, 88)
    top = _MARGIN + _LINE * len(title.splitlines())
    headings = np.array([_LINE * any(view.title for view in row) for row in rows])
    cell_heights = heights_mm * magnification + 2 * _AROUND_VIEW
    bottoms = top + np.cumsum(headings + cell_heights)
    height = bottoms[-1] + _FOOT

    values = np.concatenate([view.values for row in rows for view in row])
    with saved_figure([Path(path)], PAGE_MM, height) as figure:
        paper = figure.add_axes((0, 0, 1, 1), xlim=(0, PAGE_MM), ylim=(height, 0))
        paper.set_axis_off()
        paper.text(_MARGIN, _MARGIN, title, va="top", size=9, weight="bold")

        colours = scale.colours_for(values)
        for row, bottom, cell_height in zip(rows, bottoms, cell_heights, strict=True):
            for view, x in zip(row, centres_x, strict=True):
                centre = np.array([x, bottom - cell_height / 2])
                draw_view(paper, view, colours, centre=centre, magnification=magnification)
                paper.text(x, bottom - cell_height - 0.5, view.title, ha="center")
                if view.lettered:
                    draw_letters(paper, view, centre=centre, size=view.size_mm * magnification)
        for label, y in zip(row_labels, bottoms - cell_heights / 2, strict=False):
            paper.text(_MARGIN + _LINE / 2, y, wrapped(label, 16, lines=2), ha="center", va="center", rotation=90)

        foot = bottoms[-1] + 3
        bar_width, bar_height = _COLOUR_BAR
        place = (0.5 - bar_width / PAGE_MM / 2, 1 - (foot + bar_height) / height)
        scale.draw_bar(figure.add_axes((*place, bar_width / PAGE_MM, bar_height / height)), values)
        _draw_scale_bar(paper, foot + bar_height / 2, magnification)
        if outline_label:
            _draw_key(paper, foot + bar_height / 2, outline_label)


def _draw_scale_bar(paper: Axes, y: float, magnification: float) -> None:
    """The longest round length that takes no more than a sixth of the page."""
    longest_mm = PAGE_MM / 6 / magnification
    power = 10 ** np.floor(np.log10(longest_mm))
    length_mm = max(step * power for step in (1, 2, 5) if step * power <= longest_mm)

    ends = _MARGIN + _AROUND_VIEW + np.array([0, length_mm * magnification])
    paper.plot(ends, [y, y], color=INK, linewidth=1.8, solid_capstyle="butt")
    paper.text(ends.mean(), y + 2, f"{length_mm:g} mm", ha="center", va="top", size=7)


def _draw_key(paper: Axes, y: float, label: str) -> None:
    left = (PAGE_MM + _COLOUR_BAR[0]) / 2 + 13
    paper.plot([left, left + 5], [y, y], color=INK, linewidth=OUTLINE_POINTS)
    paper.text(left + 7, y, wrapped(label, 24), va="center", size=7)
