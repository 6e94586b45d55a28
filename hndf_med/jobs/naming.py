"""A file keeps its name from run to run, and takes none that another file has."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hndf_med.errors import InputError
from hndf_med.io.cases import Case
from hndf_med.io.discovery import numbered
from hndf_med.io.files import file_id, place_of
from hndf_med.io.locks import Claim
from hndf_med.io.records import Record


def lasting_names(cases: Sequence[Case], records: Mapping[str, Record], claims: Sequence[Claim]) -> list[Case]:
    """The cases, under the names that they have in a folder. A new case whose name is taken gets a number.

    Args:
        cases: Their names differ from each other, in any letter case.
        records: The folder's cases.
        claims: Those of the runs that are under way in it.
    """
    sources = {name: record.source for name, record in records.items() if record.source}
    claimed = {name: Path(path) for claim in claims for name, path in claim.sources.items() if path}
    sources |= claimed
    finished = {name: record for name, record in records.items() if name not in claimed}

    names = _known_names(cases, sources)
    unnamed = [case for case in cases if case.path not in names]
    absent = {name: finished[name] for name in sorted(finished.keys() - set(names.values()))}
    names |= _moved_names(unnamed, absent)
    absent = {name: absent[name] for name in absent.keys() - set(names.values())}

    taken = {name.casefold() for name in (*sources, *names.values())}
    for case in unnamed:
        is_free = case.name.casefold() not in taken or _supersedes(case, absent.get(case.name))
        if case.path not in names and is_free:
            names[case.path] = case.name
            taken.add(case.name.casefold())

    for case in unnamed:
        if case.path not in names:
            names[case.path] = next(name for name in numbered(case.name) if name.casefold() not in taken)
            taken.add(names[case.path].casefold())
    return [replace(case, name=names[case.path]) for case in cases]


def _known_names(cases: Sequence[Case], sources: Mapping[str, Path]) -> dict[Path, str]:
    """The names of the cases whose files the folder knows, by whichever path they are reached."""
    names_at = defaultdict(list)
    for name, source in sources.items():
        names_at[source.resolve(), source.name].append(name)

    names = {}
    for case in cases:
        if known := names_at[case.path.resolve(), place_of(case.path).name]:
            names[case.path] = case.name if case.name in known else known[0]
            known.remove(names[case.path])
    return names


def _moved_names(cases: Sequence[Case], records: Mapping[str, Record]) -> dict[Path, str]:
    """A file has moved if one with its file name and content is gone from where it was."""
    gone: dict[str, dict[str | None, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, record in records.items():
        if record.source and not file_id(record.source):
            gone[record.source.name][record.content].append(name)

    names = {}
    for case in cases:
        with suppress(InputError, OSError):  # it will fail in its turn
            if case.path.name in gone and (known := gone[case.path.name][case.content_hash()]):
                names[case.path] = case.name if case.name in known else known[0]
                known.remove(names[case.path])
    return names


def _supersedes(case: Case, namesake: Record | None) -> bool:
    """Whether a case is its namesake again: that patient's folder or a file in it, or a failed file, now mended."""
    if namesake is None or namesake.source is None:
        return False
    place = place_of(case.path)
    if place == namesake.source.parent or place.parent == namesake.source:
        return True
    return namesake.failed and (not file_id(namesake.source) or namesake.source.parent == place.parent)
