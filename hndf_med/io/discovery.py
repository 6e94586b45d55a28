"""From the paths that a user gives to a list of cases with distinct names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path

from hndf_med.errors import InputError
from hndf_med.io.cases import SUFFIXES, Case, case_name, main_file, visible_items
from hndf_med.io.files import file_id, place_of
from hndf_med.io.labels import ALL, Label, name_key
from hndf_med.io.manifests import dataset_file, label_names_of, read_manifest
from hndf_med.io.masks import MASK_SUFFIXES
from hndf_med.io.patient_folders import ORGANS_SUBFOLDER, PatientFolders
from hndf_med.io.records import RUN_RECORD, written_files
from hndf_med.io.text import tidy
from hndf_med.io.unread import bare_name, is_readable, looks_like_case, unread_cases
from hndf_med.settings import as_tuple


@dataclass(frozen=True)
class ListedCase(Case):
    """A case from a manifest, which is then one of the job's inputs too."""

    manifest: Path | None = None


def find_cases(
    inputs: Iterable[str | Path] | str | Path,
    *,
    labels: Sequence[Label] = (),
    organ: str | None = None,
    split: str = "training",
    root: Path | None = None,
    out: str | Path | None = None,
) -> list[Case]:
    """List the cases, without opening any mask. Files in formats that we do not read are among them, and fail later.

    Args:
        inputs: Masks, meshes, preprocessed files, manifests, and folders, which are searched to any depth.
        labels: With `organ`, names by which a folder with a file for each organ is recognised.
        organ: The model's organ.
        split: Which of a manifest's lists to take: training, validation, test or all.
        root: Where a manifest's relative paths start, if not in its own folder.
        out: The job's output folder, whose results are not cases.
    """
    names = labels or ([organ] if organ else [])
    wanted = {name_key(name) for name in names if not str(name).isdecimal()} - {ALL}
    search = _Search(PatientFolders(wanted), split, root)

    found: dict[Path, Case] = {}
    for path in map(Path, as_tuple(inputs)):
        for case in search.cases_at(path.expanduser()):
            found.setdefault(place_of(case.path), case)
    if not found:
        raise InputError("no input was given. Name a mask, a mesh, a folder or a manifest.")

    cases = list(found.values())
    return _named_apart(without_results(cases, Path(out)) if out else cases)


def without_results(cases: Sequence[Case], out: Path) -> list[Case]:
    """A job never reads what it wrote in `out` as its cases."""
    results = set(map(file_id, written_files(out))) - {None}
    others = [case for case in cases if file_id(case.path) not in results]
    if cases and not others:
        raise InputError(f"{cases[0].path}: is one of the results in {out}. To read it, use another `out=`.")
    return others


def numbered(name: str) -> Iterator[str]:
    """The names to try when `name` is taken."""
    return (f"{name}_{number}" for number in count(2))


@dataclass
class _Search:
    patients: PatientFolders
    split: str
    root: Path | None
    _with_runs: list[Path] = field(default_factory=list)  # the folders with a run.json that the last walk met

    def cases_at(self, path: Path) -> list[Case]:
        if path.is_dir():
            return self._in_folder(path)
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path.")
        if path.suffix.lower() == ".json":
            return self._in_manifest(path, self.root)
        if not looks_like_case(path):
            raise InputError(f"{path}: not a mask, a mesh or a manifest. Use one of {', '.join(SUFFIXES)} or .json.")
        return [Case(self._name(main_file(path)), main_file(path), label_names=label_names_of(path.parent))]

    def _in_manifest(self, path: Path, root: Path | None) -> list[Case]:
        manifest = read_manifest(path, split=self.split, root=root)
        entries = ((main_file(file), name) for file, name in manifest.entries)
        return [
            ListedCase(name or self._name(file), file, manifest.organ_labels, manifest.label_names, manifest=path)
            for file, name in entries
        ]

    def _in_folder(self, folder: Path) -> list[Case]:
        self._with_runs = []
        cases = list(self._walk(folder, frozenset()))

        # Records are read after the walk. They are written before their files, so a run under way hides none.
        top = folder.resolve()
        incidental = {file for place in self._with_runs if place != top for file in written_files(place)}
        cases = [case for case in cases if place_of(case.path) not in incidental]
        cases = _each_patient_once(cases, top)
        if not cases:
            raise InputError(f"{folder}: holds no masks or meshes. Expected files that end in {', '.join(SUFFIXES)}.")
        return cases

    def _walk(self, folder: Path, above: frozenset[Path]) -> Iterator[Case]:
        place = folder.resolve()
        if place in above:  # a link back to a folder that holds this one
            return
        if (folder / RUN_RECORD).exists():
            self._with_runs.append(place)

        if dataset := dataset_file(folder):
            yield from self._in_manifest(dataset, None)
            return
        for candidate in (folder, folder / ORGANS_SUBFOLDER):  # the second leaves out the scan that lies beside it
            if self.patients.holds_many_organs(candidate):
                yield Case(self._name(candidate), candidate)
                return

        items = visible_items(folder)
        cases = self._among(folder, items)
        for item in [folder, *items]:
            if item in cases:
                yield cases[item]
            elif item != folder and item.is_dir():
                yield from self._walk(item, above | {place})

    def _among(self, folder: Path, items: Sequence[Path]) -> dict[Path, Case]:
        """The cases that a folder's own files make."""
        names = unread_cases(items)
        files = [item for item in items if is_readable(item) and not item.is_dir()]
        masks = [file for file in files if file.name.lower().endswith(MASK_SUFFIXES)]

        if patient := self.patients.few_organs(folder, masks):
            names[patient] = self.patients.patient_name(patient, is_alone=True) or case_name(patient)
            files = [file for file in files if file not in masks and not self.patients.is_organ(file)]
        names |= {file: self._name(file) for file in self.patients.without_other_organs(files)}

        label_names = label_names_of(folder)
        return {path: Case(name, path, label_names=label_names) for path, name in names.items()}

    def _name(self, path: Path) -> str:
        return self.patients.patient_name(path) or bare_name(path)


def _each_patient_once(cases: list[Case], folder: Path) -> list[Case]:
    """Results that the user names, such as preprocessed files, are cases; but not those whose inputs lie among them."""
    results = written_files(folder.parent) | written_files(folder)
    if not results:
        return cases

    records = [results.get(place_of(case.path)) for case in cases]
    inputs = {place_of(case.path).name for case, record in zip(cases, records, strict=True) if not record}
    return [
        case
        for case, record in zip(cases, records, strict=True)
        if not record or (is_readable(case.path) and not (record.source and record.source.name in inputs))
    ]


def _named_apart(cases: list[Case]) -> list[Case]:
    """Cases that share a name, in any letter case, each get the part of their path that tells them apart."""
    groups = defaultdict(list)
    for case in cases:
        groups[_safe(case.name).casefold()].append(case)

    names = {group[0].path: _safe(group[0].name) for group in groups.values() if len(group) == 1}
    taken = {name.casefold() for name in names.values()}
    candidates: dict[str, Iterator[str]] = {}
    for group in (group for group in groups.values() if len(group) > 1):
        common = set.intersection(*(set(case.path.absolute().parent.parts) for case in group))
        for case in group:
            stem = _safe(_told_apart(case, common))
            untried = candidates.setdefault(stem, chain([stem], numbered(stem)))
            names[case.path] = next(name for name in untried if name.casefold() not in taken)
            taken.add(names[case.path].casefold())
    return [replace(case, name=names[case.path]) for case in cases]


def _told_apart(case: Case, common_folders: set[str]) -> str:
    folders = [part for part in case.path.absolute().parent.parts if part not in common_folders]
    ending = case.path.name.removeprefix(case.name).strip(".").replace(".", "_")
    return "_".join([*folders[-2:], case.name] if folders else [case.name, ending])


def _safe(name: str) -> str:
    """A name that stays inside the output folder, and comes back unchanged from a table."""
    return re.sub(r"[/\\\x00-\x1f\ud800-\udfff]|^\.", "_", tidy(name)) or "case"
