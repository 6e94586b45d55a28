"""NIfTI 1 and 2, NIfTI pairs, Analyze and FreeSurfer's MGH.

nibabel reads the header. The voxels are streamed, so a file's size costs no memory.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip

from hndf_med.errors import InputError
from hndf_med.geometry.resampling import Embedded
from hndf_med.geometry.spaces import LPS_TO_RAS, Array
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.io.files import decoding
from hndf_med.io.images import NO_ORIENTATION, SLAB_BYTES, Image, NiftiForms, Segment, check_size, slabs_of
from hndf_med.io.placement import Placement, nifti_placement

PAIR_HEADER_SUFFIXES = (".hdr.gz", ".hdr")
PAIR_DATA_SUFFIXES = (".img.gz", ".img")

_GZIP_MAGIC = b"\x1f\x8b"
_NAMED_LABEL = re.compile(r'<Label\s[^>]*?Key="(\d+)"[^>]*>(?:<!\[CDATA\[)?(.*?)(?:\]\]>)?</Label>')


def open_nifti(path: Path) -> Image:
    kind = "a NIfTI file"
    with decoding(path, kind):
        header = _nifti_header(path)
        offset = max(header.get_data_offset(), header.single_vox_offset)
        slabs = partial(_streamed_slabs, path, kind, header, offset)
        return _image(path, header, nifti_placement(header), slabs, _scaling(header))


def open_pair(path: Path) -> Image:
    """A `.hdr` file, in NIfTI's or in Analyze's format, whose voxels are in the `.img` file beside it."""
    data = pair_data_file(path)
    if not data.exists():
        raise InputError(f"{path}: its voxels are in {data.name}, which is missing. Copy that file too.")

    kind = "a NIfTI or Analyze file"
    with decoding(path, kind):
        if (header := _nifti_header(path)) is not None:
            slabs = partial(_streamed_slabs, data, kind, header, header.get_data_offset())
            return _image(path, header, nifti_placement(header), slabs, _scaling(header))

        analyze = _analyze_image(path, data)
        stored = analyze.dataobj
        slabs = partial(_streamed_slabs, data, kind, analyze.header, stored.offset)
        return _image(path, analyze.header, _placement(analyze), slabs, (float(stored.slope), float(stored.inter)))


def open_mgh(path: Path) -> Image:
    kind = "an MGH file"
    with decoding(path, kind), _stream(path) as file:
        header: Any = nib.freesurfer.mghformat.MGHHeader.from_fileobj(file)
        slabs = partial(_streamed_slabs, path, kind, header, header.get_data_offset())
        return _image(path, header, Placement(header.get_affine()), slabs)


def image_from_nibabel(image: Any, name: Path) -> Image:
    """A nibabel image in memory, under the rules that its file would be read by. `name` stands for it in messages."""

    def slabs(layer: int) -> Iterator[Array]:
        return slabs_of(np.asanyarray(image.dataobj).reshape(image.shape[:3], order="F"))

    return _image(Path(name), image.header, _placement(image), slabs)


def write_nifti(
    path: Path, volume: Volume | Embedded, forms: NiftiForms | None = None, names: Mapping[int, str] | None = None
) -> None:
    """Voxels (i, j, k, 3) get the vector intent, whose components ITK takes as LPS although the axes are RAS."""
    affine = LPS_TO_RAS @ volume.grid.affine
    forms = forms or NiftiForms(np.eye(4), np.eye(4))
    stored = volume.box.voxels if isinstance(volume, Embedded) else volume.voxels
    is_field = stored.ndim == 4

    shape = (*volume.grid.shape, 1, stored.shape[3]) if is_field else volume.grid.shape
    dtype = stored.dtype.newbyteorder("=")
    image = nib.Nifti1Image(np.broadcast_to(np.zeros((), dtype), shape), affine, dtype=dtype)  # for its header alone
    image.header.set_slope_inter(1, 0)
    image.header.set_intent("vector" if is_field else "none")
    image.header.set_xyzt_units("mm")
    image.set_qform(forms.to_qform @ affine, code=forms.qform_code)
    image.set_sform(forms.to_sform @ affine, code=forms.sform_code)
    if names:  # in the extension where TotalSegmentator and the Connectome Workbench keep their labels' names
        labels = "".join(f'<Label Key="{value}"><![CDATA[{name}]]></Label>' for value, name in names.items())
        table = (
            f"<CaretExtension><VolumeInformation><LabelTable>{labels}</LabelTable></VolumeInformation></CaretExtension>"
        )
        image.header.extensions.append(nib.nifti1.Nifti1Extension("ignore", table.encode()))

    with path.open("wb") as file:
        is_packed = path.suffix.lower() == ".gz"
        with igzip.IGzipFile("", "wb", 1, file, mtime=0) if is_packed else nullcontext(file) as stream:
            image.header.write_to(stream)
            for slab in _slabs_to_write(volume):
                stream.write(slab.astype(dtype, copy=False).ravel(order="F").view(np.uint8).data)


def _slabs_to_write(volume: Volume | Embedded) -> Iterator[Array]:
    if isinstance(volume, Embedded):
        yield from volume.slabs()
    else:
        for component in np.moveaxis(volume.voxels, 3, 0) if volume.voxels.ndim == 4 else [volume.voxels]:
            yield from slabs_of(component)


def pair_data_file(header: Path) -> Path:
    """The `.img` file of a `.hdr` file, whether it exists or not."""
    return _partner(header, PAIR_HEADER_SUFFIXES, PAIR_DATA_SUFFIXES)


def pair_header_file(data: Path) -> Path:
    """The `.hdr` file of an `.img` file, whether it exists or not."""
    return _partner(data, PAIR_DATA_SUFFIXES, PAIR_HEADER_SUFFIXES)


def _partner(path: Path, own: tuple[str, ...], theirs: tuple[str, ...]) -> Path:
    """Either file of a pair may be compressed without the other."""
    kind = next(place for place, suffix in enumerate(own) if path.name.lower().endswith(suffix))
    stem = path.name[: -len(own[kind])]
    suffixes = (theirs[kind], *theirs)
    candidates = [path.with_name(stem + spelling) for suffix in suffixes for spelling in (suffix, suffix.upper())]
    return next((candidate for candidate in candidates if candidate.exists()), candidates[0])


def _image(
    path: Path,
    header: Any,
    placement: Placement,
    slabs: Callable[[int], Iterator[Array]],
    scaling: tuple[float, float] = (1.0, 0.0),
) -> Image:
    shape = tuple(int(size) for size in header.get_data_shape())
    check_size(path, shape)
    if header.get_data_dtype().kind not in "iuf":
        raise InputError(f"{path}: holds colours or complex numbers, not labels. Export it as a label map.")

    # TotalSegmentator names its labels in a header extension.
    text = "".join(extension.content.decode(errors="replace") for extension in getattr(header, "extensions", ()))
    return Image(
        path,
        Grid(shape[:3], LPS_TO_RAS @ placement.affine_ras),
        slabs,
        scaling=scaling,
        segments=tuple(Segment(name, int(key)) for key, name in _NAMED_LABEL.findall(text) if int(key)),
        warnings=placement.warnings,
        notes=placement.notes,
        forms=placement.forms,
    )


def _nifti_header(path: Path) -> Any:
    """None if the file starts with another format's header."""
    with _stream(path) as file:
        start = file.read(nib.Nifti2Header.sizeof_hdr)
        file.seek(0)
        is_pair = path.name.lower().endswith(PAIR_HEADER_SUFFIXES)
        kinds = (nib.nifti1.Nifti1PairHeader, nib.nifti2.Nifti2PairHeader)
        for kind in kinds if is_pair else (nib.Nifti1Header, nib.Nifti2Header):
            if kind.may_contain_header(start):
                return kind.from_fileobj(file, check=False)
    return None


def _analyze_image(header: Path, data: Path) -> Any:
    """SPM keeps the orientation, which Analyze itself lacks, in a `.mat` file."""
    matrix = header.with_name(re.sub(r"(?i)\.hdr(\.gz)?$", ".mat", header.name))
    files = {"header": str(header), "image": str(data), "mat": str(matrix)}
    return nib.Spm2AnalyzeImage.from_file_map(nib.Spm2AnalyzeImage.make_file_map(files))


def _placement(image: Any) -> Placement:
    header = image.header
    is_headers = image.affine is None or np.allclose(image.affine, header.get_best_affine(), atol=1e-4)
    if not is_headers:  # it came from a `.mat` file, or was changed in memory
        return Placement(image.affine)
    if isinstance(header, nib.Nifti1Header):
        return nifti_placement(header)
    return Placement(header.get_best_affine(), (NO_ORIENTATION,) if isinstance(header, nib.AnalyzeHeader) else ())


def _scaling(header: Any) -> tuple[float, float]:
    """As NIfTI's own library has it: a number that is not finite counts as zero, and a slope of zero scales nothing."""
    slope, intercept = (float(header[key]) for key in ("scl_slope", "scl_inter"))
    if not slope or not math.isfinite(slope):
        return 1.0, 0.0
    return slope, intercept if math.isfinite(intercept) else 0.0


def _stream(path: Path) -> Any:
    with path.open("rb") as file:
        is_packed = file.read(2) == _GZIP_MAGIC  # browsers and scripts often leave the suffix wrong
    return igzip.open(path) if is_packed else path.open("rb")


def _streamed_slabs(path: Path, kind: str, header: Any, offset: int, layer: int) -> Iterator[Array]:
    width, height, depth = (int(size) for size in header.get_data_shape()[:3])
    dtype = header.get_data_dtype()
    slice_bytes = width * height * dtype.itemsize
    step = max(SLAB_BYTES // slice_bytes, 1)

    with decoding(path, kind), _stream(path) as file:
        file.seek(offset)
        for start in range(0, depth, step):
            count = min(step, depth - start)
            yield np.frombuffer(file.read(count * slice_bytes), dtype).reshape(count, height, width).T
        file.read(SLAB_BYTES)  # reaching the end is what checks the gzip checksum
