"""Lists of cases in the Medical Segmentation Decathlon's datalist format, and nnU-Net's `dataset.json`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hndf_med.errors import InputError
from hndf_med.io.text import read_json
from hndf_med.settings import as_tuple

SPLITS = ("training", "validation", "test")

_DATASET_FILE = "dataset.json"
_LABEL_FOLDERS = {"training": "labelsTr", "test": "labelsTs"}  # of the Decathlon and of nnU-Net


@dataclass(frozen=True)
class Manifest:
    """The masks of one split, with the names given to them ("" for none), and what the file says of the labels."""

    entries: tuple[tuple[Path, str], ...]
    label_names: tuple[tuple[int, str], ...]
    organ_labels: tuple[str, ...]


def read_manifest(path: Path, *, split: str = "training", root: Path | None = None) -> Manifest:
    """Read one of `SPLITS`, or "all". Paths start from `root`, or else from the manifest's own folder."""
    document = read_json(path)
    root = Path(root or Path(path).parent)
    masks = _listed_masks(path, document, root)

    chosen = [item for name, items in masks.items() if split in (name, "all") for item in items]
    if not chosen:
        others = " or ".join(f"`split='{name}'`" for name, items in masks.items() if items)
        raise InputError(f"{path}: lists no masks under '{split}'. Choose {others}.")

    labels = document.get("organ_labels") or []
    return Manifest(
        _located(path, [_entry(path, item) for item in chosen], root),
        _label_names(document.get("labels")),
        tuple(str(label).removesuffix(".0") for label in as_tuple(labels)),
    )


def dataset_file(folder: Path) -> Path | None:
    """The `dataset.json` of a folder that is laid out as the Decathlon's and nnU-Net's are."""
    path = folder / _DATASET_FILE
    return path if path.is_file() and (folder / _LABEL_FOLDERS["training"]).is_dir() else None


def label_names_of(folder: Path) -> tuple[tuple[int, str], ...]:
    """The names for the masks in a `labelsTr` or `labelsTs` folder, from the `dataset.json` beside it."""
    folder = folder.absolute()
    if folder.name not in _LABEL_FOLDERS.values() or not (path := dataset_file(folder.parent)):
        return ()
    document = read_json(path)
    return _label_names(document.get("labels")) if isinstance(document, dict) else ()


def _listed_masks(path: Path, document: Any, root: Path) -> dict[str, list[Any]]:
    """The entries of each split that name a mask."""
    fields = document if isinstance(document, dict) else {}
    lists = {name: fields[name] for name in SPLITS if fields.get(name)}
    if not lists and "file_ending" in fields:
        return _nnunet_masks(path, fields, root)
    if not lists or not all(isinstance(items, list) for items in lists.values()):
        raise InputError(f'{path}: not a manifest. It needs a list such as "training": [{{"label": "a.nii.gz"}}].')

    # The Decathlon lists unlabelled scans by a bare path or by "image". Those are masks only if nothing has "label".
    labelled = {
        name: [item for item in items if isinstance(item, dict) and "label" in item] for name, items in lists.items()
    }
    return labelled if any(labelled.values()) else lists


def _nnunet_masks(path: Path, fields: dict[str, Any], root: Path) -> dict[str, list[Any]]:
    """nnU-Net v2 takes every file in its label folders, unless `dataset` says where each case's files are."""
    if isinstance(cases := fields.get("dataset"), dict) and cases:
        return {
            "training": [files | {"case": name} if isinstance(files, dict) else files for name, files in cases.items()]
        }

    ending = str(fields["file_ending"]).strip()
    masks: dict[str, list[Any]] = {
        name: [f"{folder}/{file.name}" for file in sorted((root / folder).glob(f"[!.]*{ending}"))]
        for name, folder in _LABEL_FOLDERS.items()
    }
    if not any(masks.values()):
        folder = root / _LABEL_FOLDERS["training"]
        raise InputError(f"{path}: nnU-Net keeps its masks in {folder}, but no file there ends in {ending}. Check it.")
    return masks


def _located(path: Path, entries: list[tuple[Path, str]], root: Path) -> tuple[tuple[Path, str], ...]:
    """Downloads seldom have a manifest's subfolders, so the files may also all lie directly in `root`."""
    if not any((root / file).exists() for file, _ in entries):
        names = {file.name for file, _ in entries}
        if len(names) < len(entries) or not any((root / name).exists() for name in names):
            raise InputError(
                f"{path}: none of its files exists, such as {root / entries[0][0]}. "
                "Its paths start from the data's folder: put the manifest there."
            )
        entries = [(Path(file.name), name) for file, name in entries]
    return tuple((root / file, name) for file, name in entries)


def _entry(path: Path, item: Any) -> tuple[Path, str]:
    fields = item if isinstance(item, dict) else {"label": item}
    file = fields.get("label", fields.get("image"))
    if not isinstance(file, str) or not file.strip():
        raise InputError(f'{path}: the entry {item!r} names no mask. Write it as {{"label": "a.nii.gz"}}.')
    return Path(file.strip().replace("\\", "/")), str(fields.get("case") or "").strip()


def _label_names(labels: Any) -> tuple[tuple[int, str], ...]:
    """The Decathlon writes {"1": "liver"}, and nnU-Net {"liver": 1} or {"liver": [1, 2]}."""
    pairs = []
    for key, value in labels.items() if isinstance(labels, dict) else ():
        name, numbers = (value, key) if key.strip().isdecimal() else (key, value)
        digits = [str(number).strip().removesuffix(".0") for number in as_tuple(numbers)]
        pairs += [(int(text), str(name)) for text in digits if text.isdecimal() and int(text)]
    return tuple(sorted(pairs))
