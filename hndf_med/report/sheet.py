"""Many surfaces in one PNG, all at one scale."""

import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from hndf_med.geometry.render import SIDES, camera, render
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface, joined
from hndf_med.io.files import atomic
from hndf_med.report.organs import Rgb, organ_colours, vertex_colours
from hndf_med.threads import parallel_map

SHEET_FILE = "contact_sheet.png"
SHEET_CASES = 18  # the most that a report's sheet shows

_TEXT_PX = 14
_LINE_PX = 24
_MARGIN_PX = 12
_KEY_NAME_PX = 240
_INK = "#1c2430"
_FAINT = "#7a8594"
_OVERSAMPLING = 2
_VIEW_OVER_ORGAN = 1.14  # which leaves room for the direction letters
_SHEET_ASPECT = 1.4  # width over height, about that of a sheet of paper on its side
_LETTER_WIDTH = 0.6  # of the font's size, at most
_MAKER = ("Software", "hndf-med")
_MAKER_WITHIN_BYTES = 200


@dataclass(frozen=True)
class _Cell:
    """The layout of one surface: its name, and under it a view from each viewer, cropped to its own height."""

    viewers: Sequence[Sequence[float]]
    span_mm: float
    width: int
    view_heights: Sequence[int]

    @classmethod
    def holding(cls, surfaces: Iterable[Surface], viewers: Sequence[Sequence[float]], width: int) -> "_Cell":
        box_mm = np.max([np.ptp(surface.vertices, axis=0) for surface in surfaces], axis=0)
        extents_mm = np.array([np.abs(camera(viewer)[:2]) @ box_mm for viewer in viewers])
        span_mm = _VIEW_OVER_ORGAN * extents_mm.max()
        heights = np.minimum(extents_mm[:, 1] / span_mm * width + 2 * _TEXT_PX, width)
        return cls(viewers, span_mm, width, heights.astype(int).tolist())

    @property
    def height(self) -> int:
        return _LINE_PX + sum(self.view_heights)

    def draw(self, surface: Surface, colours: Array | None, *, lettered: bool) -> Image.Image:
        views = render(surface, self.viewers, size=_OVERSAMPLING * self.width, span_mm=self.span_mm, colours=colours)
        image = Image.new("RGB", (self.width, self.height), "white")

        top = _LINE_PX
        for view, viewer, height in zip(views, self.viewers, self.view_heights, strict=True):
            spare = (self.width - height) // 2
            picture = Image.fromarray(view).reduce(_OVERSAMPLING).crop((0, spare, self.width, spare + height))
            if lettered:
                _draw_letters(picture, camera(viewer))
            image.paste(picture, (0, top))
            top += height
        return image


def write_contact_sheet(
    path: Path | str,
    surfaces: Mapping[str, Surface],
    *,
    sides: Sequence[str] = ("front", "below"),
    columns: int | None = None,
    size: int = 240,
    colours: Mapping[str, Array] | None = None,
    caption: str = "",
    key: Mapping[str, Rgb] | None = None,
) -> None:
    """Draw each surface under its name, with orientation letters and a scale bar.

    Args:
        path: The PNG file.
        surfaces: By name, in the order to draw them.
        sides: Where the viewer stands: front, back, left, right, above or below. A surface's views are stacked.
        columns: Surfaces in a row. By default the sheet is a little wider than tall.
        size: The width of one view, in pixels.
        colours: By name, (vertices, 3) red, green and blue from 0 to 1.
        caption: A line for the foot of the sheet.
        key: By what each means, colours from 0 to 255 to explain above that line.
    """
    cell = _Cell.holding(surfaces.values(), [SIDES[side] for side in sides], size)
    rows, columns = _rows_and_columns(len(surfaces), columns, cell)
    font = ImageFont.load_default(_TEXT_PX)

    foot_width = int(size / 2 + font.getlength(caption)) + 120  # the scale bar, the caption and the bar's label
    width = max(columns * size + 2 * _MARGIN_PX, foot_width)
    swatches = _key_places(key or {}, width, top=_MARGIN_PX + rows * cell.height)
    height = max((y + _LINE_PX for _, y in swatches), default=_MARGIN_PX + rows * cell.height) + _LINE_PX + _MARGIN_PX
    sheet = Image.new("RGB", (width, height), "white")
    pen = ImageDraw.Draw(sheet)

    def draw(name: str) -> Image.Image:
        return cell.draw(surfaces[name], (colours or {}).get(name), lettered=name == next(iter(surfaces)))

    for index, (name, image) in enumerate(zip(surfaces, parallel_map(draw, surfaces), strict=True)):
        row, column = divmod(index, columns)
        left = _MARGIN_PX + column * size
        top = _MARGIN_PX + row * cell.height
        sheet.paste(image, (left, top))
        pen.text((left + size / 2, top + _LINE_PX / 2), _legible(name, size), _INK, font, "mm")

    for (name, rgb), (x, y) in zip((key or {}).items(), swatches, strict=True):
        pen.rectangle((x, y + 5, x + _TEXT_PX, y + 5 + _TEXT_PX), rgb)
        pen.text((x + _LINE_PX, y + _LINE_PX / 2), _legible(name, _KEY_NAME_PX), _INK, font, "lm")

    _draw_foot(sheet, cell, caption)
    _save(sheet, Path(path))


def write_patients_sheet(
    path: Path,
    patients: Mapping[str, Mapping[str, Surface]],
    organs: Sequence[str],
    *,
    columns: int | None = None,
    caption: str = "",
    lone_colours: Array | None = None,
) -> None:
    """Each patient's organs together, each in its colour among all the `organs`. A lone organ has `lone_colours`."""
    key = {organ: rgb for organ, rgb in organ_colours(organs).items() if organ}
    surfaces = {name: joined(list(own.values())) for name, own in patients.items()}
    if key:
        colours = {name: vertex_colours(own, key) for name, own in patients.items()}
    else:
        colours = {} if lone_colours is None else dict.fromkeys(patients, lone_colours)
    write_contact_sheet(path, surfaces, columns=columns, colours=colours, caption=caption, key=key)


def position_colours(reference: Surface) -> Array:
    """A colour for each vertex from its place on `reference`, as in the HTML report."""
    share_of_box = (reference.vertices - reference.vertices.min(axis=0)) / np.ptp(reference.vertices, axis=0)
    return 0.45 + 0.55 * share_of_box


def is_our_sheet(path: Path) -> bool:
    with path.open("rb") as file:
        return "\0".join(_MAKER).encode() in file.read(_MAKER_WITHIN_BYTES)


def remove_our_sheet(path: Path) -> None:
    """Remove the sheet of an earlier report, but no other file of its name."""
    if path.is_file() and is_our_sheet(path):
        path.unlink()


def _rows_and_columns(count: int, columns: int | None, cell: _Cell) -> tuple[int, int]:
    if columns:
        return math.ceil(count / columns), columns

    ideal_columns = math.ceil(math.sqrt(_SHEET_ASPECT * count * cell.height / cell.width))
    rows = math.ceil(count / ideal_columns)
    return rows, math.ceil(count / rows)


def _key_places(names: Iterable[str], width: int, *, top: int) -> list[tuple[float, int]]:
    """The top left corner of each swatch and its name, in as many lines as they need."""
    places = []
    x = float(_MARGIN_PX)
    y = top
    for name in names:
        length = 2 * _LINE_PX + ImageFont.load_default(_TEXT_PX).getlength(_legible(name, _KEY_NAME_PX))
        if x + length > width:
            x = _MARGIN_PX
            y += _LINE_PX
        places.append((x, y))
        x += length
    return places


def _draw_letters(picture: Image.Image, axes: Array) -> None:
    pen = ImageDraw.Draw(picture)
    font = ImageFont.load_default(_TEXT_PX - 2)
    width, height = picture.size
    right, up = axes[:2]

    edges = [(right, width - 6, height / 2), (-right, 6, height / 2), (up, width / 2, 7), (-up, width / 2, height - 7)]
    for direction, x, y in edges:
        letter = "LPSRAI"[np.argmax([*direction, *-direction])]
        pen.text((x, y), letter, _FAINT, font, "mm")


def _draw_foot(sheet: Image.Image, cell: _Cell, caption: str) -> None:
    """A scale bar, of 1 or 5 times a power of ten and at most half a view long, and then the caption."""
    bar_mm = 10 ** math.floor(math.log10(cell.span_mm / 2))
    if 5 * bar_mm < cell.span_mm / 2:
        bar_mm *= 5

    y = sheet.height - _MARGIN_PX - _LINE_PX / 3
    bar_end = _MARGIN_PX + bar_mm / cell.span_mm * cell.width
    pen = ImageDraw.Draw(sheet)
    pen.line((_MARGIN_PX, y, bar_end, y), _INK, 3)
    pen.text((bar_end + 8, y), f"{bar_mm:g} mm      {caption}", _INK, ImageFont.load_default(_TEXT_PX), "lm")


def _save(sheet: Image.Image, path: Path) -> None:
    maker = PngInfo()
    maker.add_text(*_MAKER)
    with atomic(path) as temporary:
        sheet.save(temporary, "PNG", pnginfo=maker, compress_level=3)


def _legible(name: str, width_px: int) -> str:
    """Pillow's own font has only ASCII. Names of a cohort differ at either end, so a long one loses its middle."""
    unaccented = "".join(letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
    name = " ".join(unaccented.split()).encode("ascii", "backslashreplace").decode()

    each_end = int(width_px / (_LETTER_WIDTH * _TEXT_PX)) // 2
    return name if len(name) <= 2 * each_end else f"{name[: each_end - 1]}...{name[1 - each_end :]}"
