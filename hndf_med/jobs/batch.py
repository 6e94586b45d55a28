"""Do one piece of work for each case: in threads, shared among ranks, and only where the result is missing or stale."""

import errno
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any

from hndf_med import __version__
from hndf_med.errors import InputError
from hndf_med.io.cases import Case
from hndf_med.io.records import (
    RUN_RECORD,
    SUMMARY,
    Record,
    case_records,
    publish,
    read_record,
    record_path,
    staging,
    withdraw,
)
from hndf_med.io.tables import write_table
from hndf_med.jobs.results import BatchResult, CaseResult
from hndf_med.jobs.runs import as_json, check_folder, one_run
from hndf_med.progress import progress
from hndf_med.ranks import gather, on_first_rank, rank, rank_count
from hndf_med.threads import one_thread_each, parallel_map


@dataclass(frozen=True)
class Batch:
    """A job's work for each case.

    Attributes:
        command: The job's name. A folder belongs to one job.
        out: The output folder.
        work: Given a case and an empty folder, writes the case's files there, laid out as they are to lie in `out`.
            Called from several threads. An exception fails that case alone.
        settings: All that a case's result depends on, apart from its input; JSON values, paths and dataclasses.
        columns: The summary's columns after case, status and message: keys of `CaseResult.values`.
        case_settings: Further things that one case depends on.
        shared: The `settings` that all cases of a folder must agree on.
        extras: The optional outputs that `work` writes. A case that lacks one is redone.
        finish: Writes the folder's own files into an empty folder, given the records of all its cases.
        overwrite: Replace files that the job did not write, and drop cases that disagree on `shared`.
    """

    command: str
    out: Path
    work: Callable[[Case, Path], CaseResult]
    settings: Mapping[str, Any]
    columns: Sequence[str] = ()
    case_settings: Callable[[Case], Any] = lambda case: None
    shared: Sequence[str] = ()
    extras: Sequence[str] = ()
    finish: Callable[[Path, Mapping[str, Record]], None] = lambda staged, records: None
    overwrite: bool = False


def run_batch(batch: Batch, cases: Sequence[Case]) -> BatchResult:
    """Bring `batch.out` up to date for `cases`. Its summary also keeps the cases of earlier runs."""
    cases = on_first_rank(partial(_open_folder, batch, cases))
    mine = cases[rank() :: rank_count()]
    try:
        with one_thread_each():
            results = list(progress(parallel_map(partial(_update, batch), mine), batch.command, len(mine)))
    except KeyboardInterrupt:
        if rank() == 0:
            _write_summary(batch)
        raise
    by_name = {result.case: result for result in chain.from_iterable(gather(results))}
    on_first_rank(partial(_write_summary, batch))
    return BatchResult(batch.out, tuple(by_name[case.name] for case in cases))


def _update(batch: Batch, case: Case) -> CaseResult:
    path = record_path(batch.out, case.name)
    origin = as_json({"case": case, "settings": batch.settings, "version": __version__, "extras": batch.extras})
    try:
        origin |= as_json({"content": case.content_hash(), "case_settings": batch.case_settings(case)})
        old = read_record(path)
        if old and _is_current(old, origin) and old.is_intact(batch.out):
            return CaseResult(**old.row)
        with staging(batch.out, f"case-{case.name}") as staged:
            result = batch.work(case, staged)
            publish(staged, batch.out, path, Record(origin, as_json(result)), overwrite=batch.overwrite)
        return result
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise  # every later case would fail too
        cause = str(error) if isinstance(error, InputError) else f"{case.path}: {type(error).__name__}: {error}"
        result = CaseResult(case.name, "failed", " ".join(cause.split()))
    with staging(batch.out, f"case-{case.name}") as nothing:
        publish(nothing, batch.out, path, Record(origin, as_json(result)), overwrite=False)
    return result


def _is_current(old: Record, origin: dict[str, Any]) -> bool:
    """Failures are always tried again, because their cause may lie outside the input."""
    same = all(old.origin.get(key) == value for key, value in origin.items() if key != "extras")
    return same and old.row["status"] != "failed" and set(origin["extras"]) <= set(old.origin["extras"])


def _open_folder(batch: Batch, cases: Sequence[Case]) -> list[Case]:
    """Check that the folder is ours to write in, and name the cases so that none displaces an earlier one."""
    out = batch.out
    check_folder(batch.command, out, overwrite=batch.overwrite)
    records = case_records(out)
    cases = _named_apart(cases, records)
    settings, names = as_json(batch.settings), {case.name for case in cases}

    def differences(record: Record) -> list[str]:
        return [key for key in batch.shared if record.origin["settings"].get(key) != settings[key]]

    outdated = {name: record for name, record in records.items() if differences(record)}
    for name, record in outdated.items():
        if record.files and name not in names and not batch.overwrite:
            raise InputError(
                f"{out}: holds {name}, made with another --{differences(record)[0]}. "
                "Use another --out, include that case, or drop it with --overwrite."
            )
    for name in outdated:  # before any work, so that an interrupted run cannot leave a mixed folder
        withdraw(out, record_path(out, name))
    run = read_record(out / RUN_RECORD)
    if not run and batch.overwrite:
        (out / SUMMARY).unlink(missing_ok=True)
    if not run or differences(run):
        with one_run(batch.command, out, batch.settings, overwrite=batch.overwrite):
            pass  # claims the folder, with no files yet
    return cases


def _named_apart(cases: Sequence[Case], records: Mapping[str, Record]) -> list[Case]:
    """A name that an earlier run gave to another file gets a number. A file that has only moved keeps its name."""
    earlier = {name.casefold(): record for name, record in records.items() if record.files}
    taken = {case.name.casefold() for case in cases}

    def is_free(name: str, case: Case) -> bool:
        if name != case.name and name.casefold() in taken:
            return False
        record = earlier.get(name.casefold())
        if record is None or record.origin["case"]["path"] == as_json(case.path):
            return True
        with suppress(InputError, OSError):  # it will fail in its turn
            return bool(record.origin["content"] == case.content_hash())
        return False

    named = []
    for case in cases:
        name = next(n for n in chain([case.name], (f"{case.name}_{i}" for i in count(2))) if is_free(n, case))
        taken.add(name.casefold())
        named.append(replace(case, name=name))
    return named


def _write_summary(batch: Batch) -> None:
    records = case_records(batch.out)
    rows = [
        {
            **{key: record.row[key] for key in ("case", "status", "message")},
            **{key: record.row["values"].get(key, "") for key in batch.columns},
            "source": record.origin["case"]["path"],
        }
        for record in records.values()
    ]
    with one_run(batch.command, batch.out, batch.settings, overwrite=batch.overwrite) as staged:
        if rows:
            write_table(staged / SUMMARY, rows)
        batch.finish(staged, records)
