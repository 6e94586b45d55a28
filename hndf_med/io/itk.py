"""NRRD, Slicer's `.seg.nrrd` and MetaImage, through SimpleITK."""

import colorsys
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array, affine_from
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.io.files import decoding
from hndf_med.io.images import MM_PER_UNIT, NO_ORIENTATION, Image, Segment, check_size, slabs_of

_NRRD_SUFFIXES = (".nrrd", ".nhdr")
_DETACHED_SUFFIXES = (".nhdr", ".mhd")
_METAIMAGE_DATA = "ElementDataFile"  # always the last line of a MetaImage header
_NO_SPACING = "the header gives no spacing, so 1 mm is a guess: export the mask with its scan's header"
_HUE_STEP = 0.382  # the golden angle, which keeps the colours of neighbouring segments apart


@dataclass(frozen=True)
class _Header:
    """The text of a header. ITK does not pass on the data file's name or the units, nor say what it assumed."""

    fields: Mapping[str, str]
    size_bytes: int


def open_itk(path: Path) -> Image:
    import SimpleITK

    is_nrrd = path.suffix.lower() in _NRRD_SUFFIXES
    kind = "an NRRD file" if is_nrrd else "a MetaImage file"
    reader: Any = SimpleITK.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if is_nrrd else "MetaImageIO")
    reader.SetFileName(str(path))

    @cache
    def whole() -> Any:
        with decoding(path, kind):
            return reader.Execute()

    with decoding(path, kind):
        header = _read_header(path)
        _check_data_file(path, header)
        reader.ReadImageInformation()
        image = _image(path, reader, reader.GetNumberOfComponents(), whole)
        if not is_nrrd:
            _check_length(path, header, reader)

    units = header.fields.get("space units", "").replace('"', " ").split()
    to_mm = np.diag([MM_PER_UNIT.get(units[0], 1.0) if units else 1.0] * 3 + [1.0])
    grid = Grid(image.grid.shape, to_mm @ image.grid.affine)

    if is_nrrd:
        warnings = () if "space directions" in header.fields else (NO_ORIENTATION,)
    else:
        warnings = () if header.fields.keys() & {"ElementSpacing", "ElementSize"} else (_NO_SPACING,)
    return replace(image, grid=grid, warnings=warnings)


def image_from_itk(image: Any, name: Path) -> Image:
    """A SimpleITK image in memory, with its Slicer segments if it has any. `name` stands for it in messages."""
    return _image(Path(name), image, image.GetNumberOfComponentsPerPixel(), lambda: image)


def write_itk(path: Path, volume: Volume, names: Mapping[int, str]) -> None:
    import SimpleITK

    image: Any = SimpleITK.GetImageFromArray(volume.voxels.T)
    spacing = volume.grid.spacing_mm
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(volume.affine[:3, 3].tolist())
    image.SetDirection((volume.affine[:3, :3] / spacing).ravel().tolist())

    for number, (value, name) in enumerate(names.items()):
        fields = {
            "ID": f"Segment_{value}",
            "Name": name,
            "LabelValue": value,
            "Layer": 0,
            "Color": " ".join(f"{part:.3f}" for part in colorsys.hsv_to_rgb(number * _HUE_STEP % 1, 0.55, 0.9)),
            "Extent": " ".join(f"0 {size - 1}" for size in volume.grid.shape),
        }
        for key, text in fields.items():
            image.SetMetaData(f"Segment{number}_{key}", str(text))

    SimpleITK.WriteImage(image, str(path), useCompression=True)


def detached_data_file(path: Path) -> Path | None:
    """The file that holds the voxels, if `path` is a detached header (`.mhd`, `.nhdr`) that names one."""
    if path.suffix.lower() not in _DETACHED_SUFFIXES or not path.is_file():
        return None
    name = _data_name(_read_header(path))
    return path.parent / name if name and not _is_file_list(name) else None


def _image(path: Path, described: Any, layers: int, whole: Callable[[], Any]) -> Image:
    """`described` is a SimpleITK image or a reader that has read its header, and `whole` gives the image."""
    import SimpleITK

    segments = _segments({key: described.GetMetaData(key) for key in described.GetMetaDataKeys()})
    shape = described.GetSize()
    check_size(path, shape if segments or layers == 1 else (*shape, layers), layers=layers)

    direction = np.reshape(described.GetDirection(), (len(shape), -1))[:3, :3]
    affine = affine_from(direction * described.GetSpacing()[:3], np.array(described.GetOrigin()[:3]))

    def slabs(layer: int) -> Iterator[Array]:
        voxels = SimpleITK.GetArrayViewFromImage(whole()).reshape(*shape[2::-1], layers)
        yield from slabs_of(voxels[..., layer].T)

    return Image(path, Grid(shape[:3], affine), slabs, layers, segments=segments)


def _read_header(path: Path) -> _Header:
    fields = {}
    with path.open("rb") as file:
        for raw in file:
            line = raw.decode(errors="replace").strip()
            if field := re.match(r"(.+?)\s*[:=]\s*(.*)", line):
                fields[field[1]] = field[2]
            is_last = not line if path.suffix.lower() in _NRRD_SUFFIXES else _METAIMAGE_DATA in fields
            if is_last:
                break
        return _Header(fields, file.tell())


def _data_name(header: _Header) -> str:
    """Empty if the voxels follow the header in its own file."""
    name = next((header.fields[key] for key in (_METAIMAGE_DATA, "data file", "datafile") if key in header.fields), "")
    return "" if name.upper() == "LOCAL" else name


def _is_file_list(name: str) -> bool:
    return name.split()[0] == "LIST" or bool(re.search(r"%\d*d", name))


def _check_data_file(path: Path, header: _Header) -> None:
    if path.suffix.lower() not in _NRRD_SUFFIXES and _METAIMAGE_DATA not in header.fields:
        raise EOFError
    if not (name := _data_name(header)):
        return
    if _is_file_list(name):
        raise InputError(f"{path}: its voxels are spread over several files. Save it as one .mha or .nrrd file.")
    if not (path.parent / name).exists():
        raise InputError(f"{path}: its voxels are in {Path(name).name}, which is missing. Copy that file too.")


def _check_length(path: Path, header: _Header, reader: Any) -> None:
    """MetaImage's reader prints lines of its own on a file that is cut short, so it is not given one."""
    import SimpleITK

    if header.fields.get("CompressedData", "").lower() == "true":
        needed = int(header.fields.get("CompressedDataSize") or 0)
    elif header.fields.get("BinaryData", "").lower() == "false":
        needed = math.prod(reader.GetSize())  # a digit for each voxel, at least
    else:
        needed = math.prod(reader.GetSize()) * SimpleITK.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()

    name = _data_name(header)
    stored = (path.parent / name).stat().st_size if name else path.stat().st_size - header.size_bytes
    if stored < needed:
        raise EOFError


def _segments(fields: Mapping[str, str]) -> tuple[Segment, ...]:
    """Old versions of Slicer state no layers or values: each segment has a layer to itself, and is 1 there."""
    numbers = sorted(int(found[1]) for key in fields if (found := re.fullmatch(r"Segment(\d+)_Name", key)))
    return tuple(
        Segment(
            fields[f"Segment{number}_Name"],
            int(fields.get(f"Segment{number}_LabelValue", 1)),
            int(fields.get(f"Segment{number}_Layer", 0 if f"Segment{number}_LabelValue" in fields else number)),
        )
        for number in numbers
    )
