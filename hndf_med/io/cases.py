"""One patient's input: a file, or a folder with a mask for each organ."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from hndf_med.io.files import content_hash, require_file
from hndf_med.io.images import Segment
from hndf_med.io.itk import detached_data_file
from hndf_med.io.labels import Label, Organ, name_key, read_organ
from hndf_med.io.masks import MASK_SUFFIXES, open_image
from hndf_med.io.meshes import MESH_SUFFIXES
from hndf_med.io.nifti import PAIR_DATA_SUFFIXES, PAIR_HEADER_SUFFIXES, pair_data_file, pair_header_file
from hndf_med.io.organ_folders import read_organ_folder

PREPARED_SUFFIX = ".sdf.npz"

SUFFIXES = (*MASK_SUFFIXES, ".surf.gii", *MESH_SUFFIXES, PREPARED_SUFFIX)


@dataclass(frozen=True)
class Case:
    """One patient's input.

    Attributes:
        name: Unique in its batch, and safe as a file's name.
        path: A mask, a mesh, a preprocessed file, or a folder with a mask for each organ.
        labels: The organ's labels according to a manifest, for when the user gives none.
        label_names: A manifest's names for the labels, for when the file has none.
    """

    name: str
    path: Path
    labels: Sequence[Label] = ()
    label_names: Sequence[tuple[int, str]] = ()

    @property
    def is_mesh(self) -> bool:
        return self.path.suffix.lower() in MESH_SUFFIXES

    @property
    def is_prepared(self) -> bool:
        return self.path.name.lower().endswith(PREPARED_SUFFIX)

    @property
    def files(self) -> list[Path]:
        """Every file that the case is read from: also a header's data file, and all the masks in a folder."""
        if self.path.is_dir():
            return [file for mask in organ_files(self.path).values() for file in Case("", mask).files]
        if self.path.name.lower().endswith(PAIR_HEADER_SUFFIXES):
            return [self.path, pair_data_file(self.path)]
        with suppress(OSError):  # reading the case is what reports a header that cannot be opened
            if data := detached_data_file(self.path):
                return [self.path, data]
        return [self.path]

    def content_hash(self) -> str:
        """Changes when the content of any of the case's files does, and not when they move."""
        if self.path.is_dir():
            parts = [f"{file.name} {Case('', file).content_hash()}" for file in organ_files(self.path).values()]
        else:
            parts = [content_hash(require_file(file)) for file in self.files]
            if len(parts) == 1:
                return parts[0]
        return hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()

    def read_organ(
        self, *, labels: Sequence[Label] = (), organ: str | None = None, ignore: Sequence[Label] = ()
    ) -> Organ:
        """The organ's voxels, for a case that is a mask."""
        labels = labels or self.labels
        if self.path.is_dir():
            return read_organ_folder(self.path, organ_files(self.path), labels=labels, organ=organ, ignore=ignore)

        image = open_image(self.path)
        segments = image.segments or tuple(Segment(name, value) for value, name in self.label_names)
        return read_organ(replace(image, segments=segments), labels=labels, organ=organ, ignore=ignore)


def case_name(path: Path) -> str:
    """A file's name without its suffixes."""
    name = Path(path).name
    return next((name[: -len(suffix)] for suffix in SUFFIXES if name.lower().endswith(suffix)), name)


def main_file(path: Path) -> Path:
    """The file that stands for a case: of a `.hdr` and `.img` pair, the header."""
    if path.name.lower().endswith(PAIR_DATA_SUFFIXES) and (header := pair_header_file(path)).exists():
        return header
    return path


def visible_items(folder: Path) -> list[Path]:
    return sorted(item for item in folder.iterdir() if not item.name.startswith((".", "__MACOSX")))


def organ_files(folder: Path) -> dict[str, Path]:
    return {
        name_key(case_name(file)): file for file in visible_items(folder) if file.name.lower().endswith(MASK_SUFFIXES)
    }
