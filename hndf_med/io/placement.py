"""Where a NIfTI header puts its voxels. It says so twice, in the qform and the sform, and the two may differ."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hndf_med.geometry.spaces import Affine, Array, apply_affine
from hndf_med.geometry.volume import Grid
from hndf_med.io.images import NO_ORIENTATION, NiftiForms

_MM_PER_UNIT_CODE = {1: 1e3, 3: 1e-3}  # metres and microns
_SPATIAL_UNIT_BITS = 0b111
_SCANNER_CODE = 1  # the one sform code for which ITK prefers the sform to a different qform
_SPACING_TOLERANCE = 0.01
_SAME_VOXELS = 0.05  # forms that are this close differ only by the rounding of the qform's quaternion
_APART_VOXELS = 1.0  # from here on, a viewer shows the difference


@dataclass(frozen=True, eq=False)
class Placement:
    """The affine that is used, what there is to say of the choice, and the header's two forms if they differ."""

    affine_ras: Affine
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    forms: NiftiForms | None = None


def nifti_placement(header: Any) -> Placement:
    """The sform, unless its voxel size contradicts pixdim and there is a qform. In millimetres."""
    placement = _choose_form(_normalised(header))
    mm_per_unit = _MM_PER_UNIT_CODE.get(int(header["xyzt_units"]) & _SPATIAL_UNIT_BITS, 1.0)
    to_mm = np.diag([mm_per_unit] * 3 + [1.0])
    return replace(placement, affine_ras=to_mm @ placement.affine_ras)


def _normalised(header: Any) -> Any:
    """A copy with the slips mended that NIfTI's own library passes over."""
    header = header.copy()
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])

    keys = ("quatern_b", "quatern_c", "quatern_d")
    length = np.linalg.norm([header[key] for key in keys])
    for key in keys:
        header[key] /= max(length, 1)
    return header


def _choose_form(header: Any) -> Placement:
    qform = _usable(header.get_qform(coded=True)[0])
    sform = _usable(header.get_sform(coded=True)[0])
    if sform is None and qform is None:
        is_stated = header["qform_code"] > 0 or header["sform_code"] > 0  # but degenerate, for which it is refused
        return Placement(header.get_best_affine(), () if is_stated else (NO_ORIENTATION,))
    if sform is None:
        return Placement(qform)

    conflict = _spacing_conflict(sform, header["pixdim"][1:4])
    if qform is None:
        warnings = (f"{conflict}, and there is no qform to settle it: check the spacing",) if conflict else ()
        return Placement(sform, warnings)

    used = qform if conflict else sform
    from_used = np.linalg.inv(used)
    forms = NiftiForms(qform @ from_used, sform @ from_used, int(header["qform_code"]), int(header["sform_code"]))
    if conflict:
        return Placement(qform, notes=(f"{conflict}, so the qform was used",), forms=forms)
    return _sform_beside_qform(Grid((*header.get_data_shape(), 1, 1)[:3], sform), forms)


def _usable(affine: Affine | None) -> Any:
    """The affine, or None if the header does not state a usable one."""
    return affine if affine is not None and np.isfinite(affine).all() and np.linalg.det(affine) else None


def _spacing_conflict(sform: Affine, pixdim: Array) -> str | None:
    """In a sheared grid, pixdim is the step along an axis for some writers, and the gap between planes for others."""
    steps = np.linalg.norm(sform[:3, :3], axis=0)
    gaps = 1 / np.linalg.norm(np.linalg.inv(sform[:3, :3]), axis=1)
    if not pixdim.all() or any(np.allclose(sizes, pixdim, rtol=_SPACING_TOLERANCE, atol=0) for sizes in (steps, gaps)):
        return None

    stated = [" x ".join(f"{size:.3g}" for size in sizes) for sizes in (steps, pixdim)]
    return "the sform's voxel size ({}) contradicts pixdim ({})".format(*stated)


def _sform_beside_qform(grid: Grid, forms: NiftiForms) -> Placement:
    """The sform of `grid`, with a remark if the qform lies elsewhere."""
    shifts = apply_affine(forms.to_qform, grid.corners) - grid.corners
    apart_voxels = np.abs(shifts @ np.linalg.inv(grid.affine[:3, :3]).T).max()
    if apart_voxels < _SAME_VOXELS:
        return Placement(grid.affine)
    if apart_voxels < _APART_VOXELS:
        return Placement(grid.affine, forms=forms)

    apart = f"the header's qform and sform lie up to {np.linalg.norm(shifts, axis=1).max():.3g} mm apart"
    if forms.sform_code == _SCANNER_CODE:
        return Placement(grid.affine, notes=(f"{apart}, and the sform was used",), forms=forms)
    warning = (
        f"{apart}, so tools will disagree (meshes follow the sform, as nibabel does, but ITK, Slicer and ANTs take "
        "the qform): set both to the one that fits the scan"
    )
    return Placement(grid.affine, (warning,), forms=forms)
