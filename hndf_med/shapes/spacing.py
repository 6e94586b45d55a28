"""Headers whose spacing cannot be the scan's."""

import numpy as np

from hndf_med.geometry.volume import Grid

SPACING_MM = (0.01, 15.0)  # from micro-CT to the thickest MR slices

_CT_MATRIX = 512
_SMALL_CROP = 64  # voxels a side. Crops of brain MR this small do have the identity matrix, and really are 1 mm
_EXACT_MM = 1e-6


def spacing_warnings(scan: Grid) -> list[str]:
    spacing = scan.spacing_mm
    stated = " x ".join(f"{size:.3g}" for size in spacing)
    if spacing.min() < SPACING_MM[0] or spacing.max() > SPACING_MM[1]:
        return [f"a spacing of {stated} mm is implausible: check the header's units"]
    if not np.allclose(spacing, 1, rtol=0, atol=_EXACT_MM):
        return []

    if scan.shape.count(_CT_MATRIX) == 2:  # resampling to 1 mm would have changed the matrix
        sign = f"a spacing of exactly {stated} mm on {_CT_MATRIX} x {_CT_MATRIX} slices"
    elif max(scan.shape) > _SMALL_CROP and _is_identity(scan):
        sign = f"a header with the identity matrix ({stated} mm, at the origin)"
    else:
        return []
    return [f"{sign} looks like a placeholder: copy the scan's header"]


def _is_identity(scan: Grid) -> bool:
    """Whether the grid lies where nibabel (in RAS) or ITK (in LPS) puts a bare array. A flip does not hide that."""
    corners = scan.corners
    has_origin = np.abs(corners).max(axis=1).min() < _EXACT_MM
    return bool(has_origin and any((corners * signs).min() > -_EXACT_MM for signs in ((1, 1, 1), (-1, -1, 1))))
