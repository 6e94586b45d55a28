"""From the paths that a user gives to a list of cases with distinct names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from hndf_med.errors import InputError
from hndf_med.io.cases import SUFFIXES, Case, case_name, organ_files, visible_items
from hndf_med.io.labels import Label, name_key
from hndf_med.io.manifests import read_manifest
from hndf_med.io.protection import file_id
from hndf_med.io.records import RUN_RECORD, written_files
from hndf_med.io.text import tidy

_PER_ORGAN = "segmentations"  # TotalSegmentator's <case>/segmentations/<organ>.nii.gz
_ORGANS = {"liver", "pancreas", "spleen", "stomach", "gallbladder", "aorta", "kidney left", "kidney right", "heart"}


def find_cases(
    inputs: Iterable[str | Path] | str | Path,
    *,
    labels: Sequence[Label] = (),
    organ: str | None = None,
    split: str = "training",
    root: Path | None = None,
) -> list[Case]:
    """List the cases, without opening any mask.

    Args:
        inputs: Masks, meshes, preprocessed files, manifests, and folders, which are searched to any depth.
        labels: With `organ`, names by which a folder with a file for each organ is recognised.
        organ: The model's organ.
        split: Which of a manifest's lists to take: training, validation, test or all.
        root: Where a manifest's relative paths start, if not in its own folder.
    """
    organs = _ORGANS | {name_key(name) for name in (*labels, organ or "") if not str(name).isdecimal()}
    found: dict[Path, Case] = {}
    for path in map(Path, [inputs] if isinstance(inputs, str | Path) else inputs):
        for case in _cases_at(path.expanduser(), organs, split, root):
            found.setdefault(case.path.parent.resolve() / case.path.name, case)
    if not found:
        raise InputError("no input was given. Name a mask, a mesh, a folder or a manifest.")
    return _named_apart(list(found.values()))


def without_results(cases: Sequence[Case], out: Path) -> list[Case]:
    """A job never reads what it wrote in `out` as its cases."""
    results = set(map(file_id, written_files(out))) - {None}
    others = [case for case in cases if file_id(case.path) not in results]
    if cases and not others:
        raise InputError(f"{cases[0].path}: is one of the results in {out}. To read it, use another `out=`.")
    return others


def _cases_at(path: Path, organs: set[str], split: str, root: Path | None) -> list[Case]:
    if path.is_dir():
        cases = [Case(_name(item, organs), item) for item in _search(path, organs, frozenset())]
        if not cases:
            raise InputError(f"{path}: holds no masks or meshes. Expected files that end in {', '.join(SUFFIXES)}.")
        return cases
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    if path.suffix.lower() == ".json":
        manifest = read_manifest(path, split=split, root=root)
        return [
            Case(name or _name(file, organs), file, manifest.organ_labels, manifest.label_names)
            for file, name in manifest.entries
        ]
    if not path.name.lower().endswith(SUFFIXES):
        raise InputError(f"{path}: not a mask, a mesh or a manifest. Use one of {', '.join(SUFFIXES)} or .json.")
    return [Case(_name(path, organs), path)]


def _search(folder: Path, organs: set[str], above: frozenset[Path]) -> Iterator[Path]:
    for candidate in (folder, folder / _PER_ORGAN):  # the second leaves out the scan that lies beside it
        if _is_per_organ(candidate, organs):
            yield candidate
            return
    above |= {folder.resolve()}
    for item in visible_items(folder):
        if not item.is_dir():
            yield from [item] if item.name.lower().endswith(SUFFIXES) else []
        elif item.resolve() not in above and not (item / RUN_RECORD).exists():  # not a loop, nor our own results
            yield from _search(item, organs, above)


def _is_per_organ(folder: Path, organs: set[str]) -> bool:
    needed = 1 if folder.resolve().name == _PER_ORGAN else 3
    return folder.is_dir() and len(organs & organ_files(folder).keys()) >= needed


def _name(path: Path, organs: set[str]) -> str:
    """The file's name; but in TotalSegmentator's layout, that of the patient's folder."""
    if not path.is_dir() and (path.absolute().parent.name != _PER_ORGAN or name_key(case_name(path)) not in organs):
        return case_name(path)
    folder = (path if path.is_dir() else path.parent).resolve()
    return (folder.parent if folder.name == _PER_ORGAN else folder).name


def _named_apart(cases: list[Case]) -> list[Case]:
    """Cases that share a name, in any letter case, each get the part of their path that tells them apart."""
    groups = defaultdict(list)
    for case in cases:
        groups[_safe(case.name).casefold()].append(case)
    taken = {name for name, group in groups.items() if len(group) == 1}
    named = []
    for case in cases:
        name, group = _safe(case.name), groups[_safe(case.name).casefold()]
        if len(group) > 1:
            stem = _safe(_told_apart(case, group))
            name = next(n for i in count(1) if (n := stem if i == 1 else f"{stem}_{i}").casefold() not in taken)
            taken.add(name.casefold())
        named.append(replace(case, name=name))
    return named


def _told_apart(case: Case, group: list[Case]) -> str:
    shared = set.intersection(*(set(other.path.absolute().parent.parts) for other in group))
    folders = [part for part in case.path.absolute().parent.parts if part not in shared]
    ending = case.path.name.removeprefix(case.name).strip(".").replace(".", "_")
    return "_".join([*folders[-2:], case.name] if folders else [case.name, ending])


def _safe(name: str) -> str:
    """A name that stays inside the output folder, and comes back unchanged from a table."""
    return re.sub(r"[/\\\x00-\x1f\ud800-\udfff]|^\.", "_", tidy(name)) or "case"
