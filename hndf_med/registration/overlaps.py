"""Where the inputs themselves overlap, as layered segments and one file for each organ can."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from scipy import ndimage

from hndf_med.geometry.spaces import Array, affine_from
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Grid
from hndf_med.geometry.voxelise import voxelise
from hndf_med.registration.findings import Finding
from hndf_med.shapes.shape import Shape

# Shares of the smaller organ's volume.
_LEAST = 0.005  # less can come of cleaning, which fills an organ's pits and tunnels
_MOST = 0.5  # with more, parting the two would leave little of what was drawn

_VOXELS_ACROSS = 60  # the cube root of the smaller organ's volume, when surfaces are compared
_SAME_VOXEL = 0.01  # how far two grids' voxels may lie apart, in voxels


def overlap_findings(shapes: Mapping[str, Shape]) -> dict[str, list[Finding]]:
    """For each organ, the others that its input overlaps. One that lies mostly inside another must not be fitted."""
    findings: dict[str, list[Finding]] = {organ: [] for organ in shapes}
    largest_first = sorted(shapes, key=lambda organ: -shapes[organ].surface.volume)
    for larger, smaller in combinations(largest_first, 2):
        volume_ml = overlap_ml(shapes[smaller], shapes[larger])
        share = min(1000 * volume_ml / shapes[smaller].surface.volume, 1)
        if share < _LEAST:
            continue

        overlap = f"the inputs of {larger} and {smaller} overlap by {volume_ml:.3g} mL"
        advice = "mend the outlines so that each place belongs to one organ"
        if share > _MOST:
            findings[smaller].append(Finding("inside", f"{overlap}, which is {share:.0%} of {smaller}: {advice}."))
            findings[larger].append(Finding("overlap", f"{overlap}, which went to {larger}: {advice}"))
        else:
            for organ in (larger, smaller):
                findings[organ].append(Finding("overlap", f"{overlap}, which their meshes share out: {advice}"))
    return findings


def overlap_ml(one: Shape, other: Shape) -> float:
    """The volume that two inputs share. Masks on one grid are compared voxel for voxel."""
    if one.mask and other.mask:
        to_other = np.linalg.inv(other.mask.affine) @ one.mask.affine
        shift = np.round(to_other[:3, 3])
        if abs(to_other - affine_from(np.eye(3), shift)).max() < _SAME_VOXEL:
            return _shared_voxels(one.mask.voxels, other.mask.voxels, shift) * one.mask.grid.voxel_mm3 / 1000

    sizes_mm = [shape.mask.grid.spacing_mm for shape in (one, other) if shape.mask]
    finest_mm = np.cbrt(min(one.surface.volume, other.surface.volume)) / _VOXELS_ACROSS
    return _thick_overlap_ml(one.surface, other.surface, max(finest_mm, np.max(sizes_mm, initial=0) / 3))


def _shared_voxels(ours: Array, theirs: Array, shift: Array) -> int:
    """Our voxel i is their voxel i + shift."""
    low = np.maximum(0, -shift).astype(int)
    high = np.maximum(low, np.minimum(ours.shape, theirs.shape - shift)).astype(int)
    shift = shift.astype(int)
    both = np.logical_and(ours[tuple(map(slice, low, high))], theirs[tuple(map(slice, low + shift, high + shift))])
    return int(np.count_nonzero(both))


def _thick_overlap_ml(one: Surface, other: Surface, spacing_mm: float) -> float:
    """Surfaces that were smoothed apart leave slivers where they touch. A piece counts if it is three voxels thick."""
    low = np.maximum(one.vertices.min(0), other.vertices.min(0))
    high = np.minimum(one.vertices.max(0), other.vertices.max(0))
    if (high <= low).any():
        return 0.0

    counts = np.ceil((high - low) / spacing_mm).astype(int) + 1
    grid = Grid(tuple(counts.tolist()), affine_from(spacing_mm * np.eye(3), low))
    both = voxelise(one, grid) & voxelise(other, grid)
    thick = ndimage.binary_propagation(ndimage.binary_erosion(both), mask=both) if both.any() else both
    return int(np.count_nonzero(thick)) * grid.voxel_mm3 / 1000
