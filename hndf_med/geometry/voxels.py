"""Cropping, reorienting and cleaning boolean masks.

Arrays are indexed [i, j, k] and kept with i fastest in memory, as the files have them, so nothing is transposed.
"""

from dataclasses import dataclass

import numpy as np
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation

from hndf_med.geometry.spaces import Array, Points, affine_from, apply_affine
from hndf_med.geometry.volume import Volume

Box = tuple[slice, ...]

_AT_ONCE = 2**18  # voxels whose comparison stays in the processor's cache


def bounding_box(filled: Array) -> Box | None:
    """The smallest box round the true voxels, if there are any."""
    box: list[slice] = []
    for axis in np.argsort(np.abs(filled.strides), kind="stable")[::-1]:  # slowest first, so each pass reads less
        found = np.flatnonzero(filled.any(tuple(other for other in range(3) if other != axis)))
        if not found.size:
            return None
        box = box or [slice(None)] * 3
        box[axis] = slice(int(found[0]), int(found[-1]) + 1)
        filled = filled[(slice(None),) * axis + (box[axis],)]
    return tuple(box)


def cropped(volume: Volume, box: Box = (slice(0, None),) * 3, *, margin: int = 0) -> Volume:
    """A copy of the box, with `margin` empty voxels all round."""
    part = volume.voxels[box]
    voxels = np.zeros(np.add(part.shape, 2 * margin), part.dtype, order="F")
    voxels[tuple(slice(margin, margin + size) for size in part.shape)] = part

    corner = np.array([side.start - margin for side in box])
    return Volume(voxels, volume.affine @ affine_from(np.eye(3), corner))


def canonical(volume: Volume) -> Volume:
    """A view with i, j and k running as nearly as they can to the left, the back and the head."""
    orientation = io_orientation(volume.affine)
    voxels = apply_orientation(volume.voxels, orientation)
    return Volume(voxels, volume.affine @ inv_ornt_aff(orientation, volume.grid.shape))


def transposed(volume: Volume) -> Volume:
    """A view of the same voxels in the same places, with i and k swapped."""
    return Volume(volume.voxels.T, volume.affine[:, [2, 1, 0, 3]])


def run_starts(flat: Array) -> Array:
    """Where each run of equal values begins."""
    pieces = ((first, flat[first : first + _AT_ONCE + 1]) for first in range(0, len(flat), _AT_ONCE))
    return np.concatenate([[0], *(first + 1 + np.flatnonzero(piece[1:] != piece[:-1]) for first, piece in pieces)])


@dataclass(frozen=True, eq=False)
class Pieces:
    """The face-connected regions, full and empty, of a mask with an empty rim. Piece 0 is the outside.

    The work is done on runs of voxels, of which a solid organ has a hundred times fewer than it has voxels.
    """

    shape: tuple[int, ...]
    starts: Array
    lengths: Array
    piece: Array  # of each run; even runs are empty and odd runs are full

    @classmethod
    def of(cls, mask: Array) -> "Pieces":
        from hndf_med.geometry.runs import pieces_of_runs  # with Numba, which a study does without

        starts = run_starts(mask.ravel(order="F"))
        return cls(mask.shape, starts, np.diff(starts, append=mask.size), pieces_of_runs(starts, mask.shape))

    @property
    def sizes(self) -> Array:
        """The number of full voxels in each piece: zero for the outside and for cavities."""
        return np.bincount(self.piece[1::2], self.lengths[1::2], self.piece.max() + 1)

    @property
    def centres(self) -> Array:
        """The mean index of each full piece."""
        middles = np.stack(np.unravel_index(self.starts[1::2], self.shape, order="F")).astype(float)
        middles[0] += (self.lengths[1::2] - 1) / 2
        sums = [np.bincount(self.piece[1::2], axis * self.lengths[1::2], len(self.sizes)) for axis in middles]
        return np.stack(sums, axis=1) / np.maximum(self.sizes, 1)[:, None]

    def mask(self, chosen: Array) -> Array:
        """The voxels of the runs that are `chosen`, as in `pieces.mask(pieces.piece == 3)`."""
        return np.repeat(chosen, self.lengths).reshape(self.shape, order="F")


def without_cavities(mask: Array) -> Array:
    pieces = Pieces.of(mask)
    return pieces.mask(pieces.piece != 0) if pieces.piece[::2].any() else mask


def mask_volume_ml(mask: Volume) -> float:
    return float(np.count_nonzero(mask.voxels) * mask.grid.voxel_mm3 / 1000)


def central_voxel(mask: Volume) -> Points:
    """Where the true voxel lies that is nearest to their centre, which a curved piece does not hold itself."""
    points = apply_affine(mask.affine, np.argwhere(mask.voxels))
    return np.asarray(points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()])
