"""Files that look like cases, in formats that we do not read. Each fails with a line, so that no patient vanishes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from hndf_med.io.cases import SUFFIXES, case_name

_VOLUMES = (".tif", ".tiff", ".mnc", ".mnc2", ".gipl", ".vti", ".am", ".mrc", ".rec", ".brik", ".img", ".ima", ".mif")
_ARRAYS = (".npy", ".npz", ".h5", ".hdf5", ".mat", ".b2nd", ".binvox")
_CONTOURS = (".rtstruct", ".rtss", ".dicom", ".seg", ".roi", ".voi")
_MESHES = (".off", ".glb", ".gltf", ".fbx", ".3mf", ".3ds", ".dae", ".wrl", ".x3d", ".msh", ".mesh", ".inp", ".byu")
_ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".rar", ".mrb")
_BARE_DATA = (".raw", ".zraw")
_HEADERS = (".mhd", ".nhdr")  # which may name a data file of any name
_PICTURES = (".png", ".jpg", ".jpeg", ".bmp")
_FEWEST_SLICES = 8  # fewer numbered pictures are more likely screenshots than a stack

_FORMATS = (*SUFFIXES, *_VOLUMES, *_ARRAYS, *_CONTOURS, *_MESHES, *_ARCHIVES, *_BARE_DATA)
_ENDING = re.compile(rf"({'|'.join(map(re.escape, _FORMATS))})(\.(gz|bz2|xz|zst|zip))?$", re.IGNORECASE)


def is_readable(file: Path) -> bool:
    return file.name.lower().endswith(SUFFIXES)


def looks_like_case(file: Path) -> bool:
    return bool(_ENDING.search(file.name))


def bare_name(file: Path) -> str:
    """A file's name without the suffixes of its format, whether or not we read that."""
    return case_name(file) if is_readable(file) else _ENDING.sub("", file.name)


def unread_cases(items: Sequence[Path]) -> dict[Path, str]:
    """Those of one folder's items that look like cases but cannot be read, with their names.

    A file that has the name of a readable one or of a folder is that patient again, as a pair's second file or an
    unpacked archive is. A stack of numbered pictures is one case, and its first picture stands for it.
    """
    covered = {bare_name(item) for item in items if is_readable(item) or item.is_dir()}
    has_headers = any(item.name.lower().endswith(_HEADERS) for item in items)

    cases = {}
    for item in items:
        ending = _ENDING.search(item.name)
        if not ending or is_readable(item) or item.is_dir() or bare_name(item) in covered:
            continue
        if not (has_headers and ending[1].lower() in _BARE_DATA):
            cases[item] = bare_name(item)
    return cases if covered else cases | _picture_stacks(items)


def _picture_stacks(items: Sequence[Path]) -> dict[Path, str]:
    stacks = defaultdict(list)
    for item in items:
        if item.suffix.lower() in _PICTURES and item.stem[-1:].isdecimal():
            stacks[item.stem.rstrip("0123456789")].append(item)
    return {files[0]: files[0].parent.resolve().name for files in stacks.values() if len(files) >= _FEWEST_SLICES}
