"""Filling the gaps between the pieces of one organ, whatever their direction and form."""

import numpy as np
from scipy.spatial import Delaunay

from hndf_med.geometry.meshing import mask_surface
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxelise import voxelise
from hndf_med.geometry.voxels import Pieces
from hndf_med.shapes.gaps import Gap, is_within
from hndf_med.shapes.links import Link, Piece, find_links

LEAST_PIECE = 0.01  # of the largest piece's volume. Smaller ones are specks

_MOST_PIECES = 8
_BANK_POINTS = 1000
_POCKET = 2.0  # the longest edge of a tetrahedron on one bank, in distances between that bank's points
_OUTWARD_FACES = np.array([[0, 2, 1], [0, 1, 3], [1, 2, 3], [0, 3, 2]])  # of a tetrahedron of positive volume


def bridged(mask: Volume, *, is_paired: bool = False, ignored: Volume | None = None) -> tuple[Array, list[Gap]]:
    """A mask with an empty rim, with the pieces that belong together joined, and the gaps that this filled.

    With `is_paired`, a left and a right piece stay apart. Pieces with `ignored` voxels between them are always joined.
    """
    pieces = _large_pieces(mask)
    if not pieces:
        return mask.voxels, []

    links = list(find_links(pieces, is_paired=is_paired, is_explained=lambda link: is_within(ignored, link.middle)))
    whole = mask.voxels.copy(order="F")
    for link in links:
        whole |= _bridge(link, mask.grid)
    return _attached(whole, mask.voxels) if links else whole, list(map(_gap, links))


def _attached(whole: Array, given: Array) -> Array:
    """Without the stray voxels of a bridge, which hang on nothing that was `given`."""
    pieces = Pieces.of(whole)
    is_held = np.logical_or.reduceat(given.ravel(order="F"), pieces.starts)
    return pieces.mask(np.isin(pieces.piece, pieces.piece[is_held]))


def _large_pieces(mask: Volume) -> list[Piece]:
    """Largest first. None unless there are several."""
    pieces = Pieces.of(mask.voxels)
    sizes = pieces.sizes
    numbers = [number for number in np.argsort(-sizes)[:_MOST_PIECES] if sizes[number] > LEAST_PIECE * sizes.max()]
    if len(numbers) < 2:
        return []
    return [Piece.of(mask_surface(Volume(pieces.mask(pieces.piece == number), mask.affine))) for number in numbers]


def _bridge(link: Link, grid: Grid) -> Array:
    """The voxels in the Delaunay tetrahedra that reach from bank to bank, and in the pockets that those leave.

    None is much longer than the gap is wide at its corners, so the hollows of the organ's own outline stay open.
    """
    first, second = (bank[:_BANK_POINTS] for bank in link.banks)
    points = np.concatenate([first, second])
    tetrahedra = Delaunay(points, qhull_options="QJ").simplices  # joggled, since a flat face's points are coplanar

    corners = points[tetrahedra]
    longest_mm = np.linalg.norm(corners[:, :, None] - corners[:, None], axis=-1).max(axis=(1, 2))
    spans_gap = (tetrahedra.min(1) < len(first)) & (tetrahedra.max(1) >= len(first))
    widths_mm = np.concatenate([link.smaller.distances_mm(first), link.larger.distances_mm(second)])
    kept = longest_mm < widths_mm[tetrahedra].max(1) * spans_gap + _POCKET * _spacing_mm(link)
    return voxelise(_skins(points, tetrahedra[kept]), grid)


def _spacing_mm(link: Link) -> float:
    """About how far apart the points of a bank lie."""
    count = len(link.banks[0])
    area_mm2 = link.larger.area_mm2 * count / len(link.larger.points)
    return float(np.sqrt(area_mm2 / min(count, _BANK_POINTS)))


def _skins(points: Points, tetrahedra: Array) -> Surface:
    """All their faces, wound outwards, so that those which two of them share cancel."""
    is_inverted = np.linalg.det(points[tetrahedra[:, 1:]] - points[tetrahedra[:, :1]]) < 0
    upright = np.where(is_inverted[:, None], tetrahedra[:, [1, 0, 2, 3]], tetrahedra)
    return Surface(points, upright[:, _OUTWARD_FACES].reshape(-1, 3))


def _gap(link: Link) -> Gap:
    middle = np.mean([bank.mean(0) for bank in link.banks], axis=0)
    position = ", ".join(f"{name} = {value:.0f}" for name, value in zip("xyz", middle, strict=True))
    volumes = f"{link.larger.volume_mm3 / 1000:.4g} and {link.smaller.volume_mm3 / 1000:.3g} mL"
    done = f"bridged a gap of {link.width_mm:.2g} mm between pieces of {volumes} at {position} mm"
    if link.is_pair:
        return Gap(done, middle, link.axis, "check it, or for a paired organ choose `side='left'` or `side='right'`")
    return Gap(done, middle, link.axis, "check it, or mend the segmentation there")
