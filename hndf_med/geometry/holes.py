"""How wide a solid's tunnels are, which tells a foramen from a pinhole or a slip of the pen.

A tunnel's width is the radius of the largest ball that passes it, over the radius of the ball with the solid's volume.
"""

from collections.abc import Iterator

import numpy as np

from hndf_med.geometry.meshing import march, mask_surface
from hndf_med.geometry.spaces import Array, affine_from, apply_affine
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.tunnels import grown, tunnel_count
from hndf_med.geometry.validity import has_genus, largest_piece
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxelise import voxelise
from hndf_med.geometry.voxels import without_cavities

PINHOLE = 1 / 16  # no narrower tunnel is anatomy
HOLE = 2 / 16  # rough outlines made no tunnel as wide in 400 pancreases and livers
WIDE_HOLE = 3 / 16  # with a margin on that. A hip bone's foramen is 4 / 16 or more

_CELL = 1 / 16  # the grid on which tunnels are measured
_ENVELOPE_CELL = 1 / 32
_MOST_CELLS = 2_000_000  # a long, thin solid gets larger cells
_POINTS_PER_CELL = 6  # of the surface, so that a wall thinner than a cell has no gaps


def hole_count(surface: Surface, width: float, *, cell: float = _CELL) -> int:
    """How many of a closed surface's tunnels are wider than `width`: they stay open when it is thickened so much."""
    count = tunnel_count(surface)
    thicker = _thickenings(surface, width, cell)
    while count and (solid := next(thicker, None)):
        count = min(count, tunnel_count(Surface(*march(solid.voxels))))
    return count


def evident_holes(surface: Surface) -> int:
    """The holes that are anatomy by one shape's own evidence: none, unless one of them is wide."""
    # Rough outlines leave tunnels in most masks, and a grid with an eighth of the cells rules nearly all of them out.
    is_holed = hole_count(surface, HOLE, cell=HOLE) and hole_count(surface, WIDE_HOLE)
    return hole_count(surface, HOLE) if is_holed else 0


def envelope(surface: Surface, genus: int) -> Surface | None:
    """A smooth surface close round the solid, with its `genus` widest tunnels alone. None if there is no such one."""
    for solid in _thickenings(surface, WIDE_HOLE + _CELL, _ENVELOPE_CELL):
        if has_genus(outline := largest_piece(mask_surface(solid)), genus):
            return outline
    return None


def _thickenings(surface: Surface, width: float, cell: float) -> Iterator[Volume]:
    """The solid, thickened by about one cell after another up to `width`. Tunnels close, and hooks make no new ones."""
    from scipy.ndimage import distance_transform_edt

    radius_mm = np.cbrt(3 * surface.volume / (4 * np.pi))
    extent_mm = surface.extent
    cell_mm = max(cell * radius_mm, np.cbrt(np.prod(extent_mm + 2 * width * radius_mm) / _MOST_CELLS))
    steps = max(round(width * radius_mm / cell_mm), 1)

    rim = steps + 2
    shape = (extent_mm // cell_mm).astype(int) + 2 * rim + 2
    grid = Grid(tuple(shape.tolist()), affine_from(cell_mm * np.eye(3), surface.bounds[0] - rim * cell_mm))
    solid = _touched(surface, grid)
    distances = distance_transform_edt(~solid).ravel(order="F")

    for step in range(1, steps + 1):
        layer = np.flatnonzero((distances <= step) & ~solid.ravel(order="F"))
        solid = without_cavities(grown(solid, layer[np.argsort(distances[layer], kind="stable")]))
        yield Volume(solid, grid.affine)


def _touched(surface: Surface, grid: Grid) -> Array:
    """The cells that lie inside the surface, or that it passes."""
    count = int(_POINTS_PER_CELL * surface.area / grid.spacing_mm[0] ** 2)
    points = surface.sample(count, np.random.default_rng(0))[0]
    cells = np.rint(apply_affine(np.linalg.inv(grid.affine), points)).astype(int)

    touched = voxelise(surface, grid)
    touched[tuple(cells.T)] = True
    return touched
