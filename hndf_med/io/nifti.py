"""NIfTI 1 and 2. nibabel reads the header; the voxels are streamed, so a file's size costs no memory."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import LPS_TO_RAS, Affine, Array
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.io.files import decoding
from hndf_med.io.images import NO_ORIENTATION, SLAB_BYTES, Image, Segment, check_size

_KIND = "a NIfTI file"
_MM_PER_UNIT_CODE = {1: 1e3, 3: 1e-3}
_NAMED_LABEL = re.compile(r'<Label\s[^>]*?Key="(\d+)"[^>]*>(?:<!\[CDATA\[)?(.*?)(?:\]\]>)?</Label>')


def open_nifti(path: Path) -> Image:
    with decoding(path, _KIND), _stream(path) as file:
        start = file.read(nib.Nifti2Header.sizeof_hdr)
        kind = next(kind for kind in (nib.Nifti1Header, nib.Nifti2Header) if kind.may_contain_header(start))
        file.seek(0)
        header: Any = kind.from_fileobj(file, check=False)
        shape = tuple(int(size) for size in header.get_data_shape())
        check_size(path, shape)
        if header.get_data_dtype().kind not in "iuf":
            raise InputError(f"{path}: holds colours or complex numbers, not labels. Export it as a label map.")
        affine, warnings, notes = _placement(header)
        affine[:3] *= _MM_PER_UNIT_CODE.get(int(header["xyzt_units"]) & 7, 1.0)
        slope, intercept = header.get_slope_inter()
        text = "".join(extension.content.decode(errors="replace") for extension in header.extensions)
    return Image(
        path,
        Grid(shape[:3], LPS_TO_RAS @ affine),
        partial(_slabs, path, header),
        scaling=(slope or 1.0, intercept or 0.0),
        segments=tuple(Segment(name, int(key)) for key, name in _NAMED_LABEL.findall(text) if int(key)),
        warnings=warnings,
        notes=notes,
    )


def write_nifti(path: Path, volume: Volume) -> None:
    """Voxels (i, j, k, 3) get the vector intent, whose components ITK takes as LPS although the axes are RAS."""
    affine, voxels = LPS_TO_RAS @ volume.affine, volume.voxels
    image = nib.Nifti1Image(voxels[:, :, :, None] if voxels.ndim == 4 else voxels, affine, dtype=voxels.dtype)
    image.header.set_intent("vector" if voxels.ndim == 4 else "none")
    image.set_sform(affine, code="scanner")
    image.set_qform(affine, code="scanner")
    image.header.set_xyzt_units("mm")
    data = image.to_bytes()
    path.write_bytes(igzip.compress(data, mtime=0) if path.suffix.lower() == ".gz" else data)


def _placement(header: Any) -> tuple[Affine, tuple[str, ...], tuple[str, ...]]:
    """The sform, unless its voxel size contradicts pixdim and there is a qform. Also gives warnings and notes."""
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1  # the standard reads 0 as 1
    header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
    if header["sform_code"] <= 0:
        if header["qform_code"] > 0:
            return header.get_qform(), (), ()
        return header.get_base_affine(), (NO_ORIENTATION,), ()
    sform, pixdim = header.get_sform(), header["pixdim"][1:4]
    # In a sheared grid, pixdim is the step along an axis for some writers, and the gap between planes for others.
    steps, gaps = np.linalg.norm(sform[:3, :3], axis=0), np.linalg.norm(np.linalg.pinv(sform[:3, :3]), axis=1)
    if not pixdim.all() or np.allclose(steps, pixdim, rtol=0.01, atol=0) or np.allclose(gaps * pixdim, 1, rtol=0.01):
        return sform, (), ()
    sizes = (" x ".join(f"{size:.3g}" for size in sizes) for sizes in (steps, pixdim))
    conflict = "the sform's voxel size ({}) contradicts pixdim ({})".format(*sizes)
    if header["qform_code"] > 0:
        return header.get_qform(), (), (f"{conflict}, so the qform was used",)
    return sform, (f"{conflict}, and there is no qform to settle it: check the spacing",), ()


def _stream(path: Path) -> Any:
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"  # browsers and scripts often leave the suffix wrong
    return igzip.open(path) if packed else path.open("rb")


def _slabs(path: Path, header: Any, layer: int) -> Iterator[Array]:
    width, height, depth = (int(size) for size in header.get_data_shape()[:3])
    dtype = header.get_data_dtype()
    step = max(SLAB_BYTES // (width * height * dtype.itemsize), 1)
    with decoding(path, _KIND), _stream(path) as file:
        file.seek(max(header.get_data_offset(), header.single_vox_offset))
        for start in range(0, depth, step):
            shape = (min(step, depth - start), height, width)
            yield np.frombuffer(file.read(shape[0] * height * width * dtype.itemsize), dtype).reshape(shape).T
        file.read(SLAB_BYTES)  # reaching the end is what checks the gzip checksum
