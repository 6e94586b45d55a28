"""Do one piece of work for each case: in threads, shared among ranks, and only where the result is missing or stale.

Several runs of one job may work in a folder at once. They take turns to name their cases and to write the summary,
and a case that two of them were given is done by whichever reaches it first.
"""

import errno
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Generic, TypeVar

from hndf_med import __version__
from hndf_med.errors import InputError
from hndf_med.io.cases import Case
from hndf_med.io.copies import find_copies
from hndf_med.io.discovery import without_results
from hndf_med.io.locks import BusyError, Claim, case_lock, folder_lock, live_claims, workspace
from hndf_med.io.protection import Given, InputInTheWayError
from hndf_med.io.publishing import Destination
from hndf_med.io.records import LONGEST_NAME, SUMMARY, Record, case_records, read_record, read_run, record_path
from hndf_med.io.tables import write_table
from hndf_med.jobs.naming import lasting_names
from hndf_med.jobs.results import BatchResult, CaseResult
from hndf_med.jobs.runs import as_json, check_folder, output_folder, publish_run, refuse_rivals, staging
from hndf_med.jobs.summary import result_of, summary_lines, summary_rows
from hndf_med.progress import progress
from hndf_med.ranks import on_every_rank, on_first_rank, rank, rank_count
from hndf_med.threads import one_thread_each, parallel_map


@dataclass(frozen=True)
class Task:
    """Work whose name the job chooses, such as a sample to draw. `path` is a file that its result depends on."""

    name: str
    path: Path | None = None

    def content_hash(self) -> str | None:
        return Case(self.name, self.path).content_hash() if self.path else None


Item = TypeVar("Item", Case, Task)


@dataclass(frozen=True)
class Batch(Generic[Item]):
    """A job's work for each case, or for each task.

    Attributes:
        command: The job's name. A folder belongs to one job.
        out: The output folder.
        work: Given a case and an empty folder, writes the case's files there, laid out as they are to lie in `out`.
            Called from several threads. An exception fails that case alone.
        settings: All that a case's result depends on, apart from its input; JSON values, paths and dataclasses.
        columns: The summary's columns after `case`: keys of `CaseResult.values`. `status` and `message` come before
            them, unless they are among them.
        case_settings: Further things that one case depends on.
        shared: The `settings` that all cases of a folder must agree on.
        extras: The optional outputs that `work` writes. A case that lacks one is redone.
        finish: Writes the folder's own files into an empty folder, given the records of all its cases. It is called
            before the work as well as after it.
        inputs: The files and folders that the job reads besides its cases. No input is ever replaced or removed.
        is_whole_set: The folder is for these cases alone. One that holds others, or was made with other `shared`
            settings, or that another run is writing in, is refused.
        overwrite: Replace files that the job did not write, and drop the cases that it would refuse the folder for.
    """

    command: str
    out: Path
    work: Callable[[Item, Path], CaseResult]
    settings: Mapping[str, Any]
    columns: Sequence[str] = ()
    case_settings: Callable[[Item], Any] = lambda case: None
    shared: Sequence[str] = ()
    extras: Sequence[str] = ()
    finish: Callable[[Path, Mapping[str, Record]], None] = lambda staged, records: None
    inputs: Sequence[Given] = ()
    is_whole_set: bool = False
    overwrite: bool = False


@dataclass(frozen=True)
class _Run:
    """What the first rank settles for all: where files go and are staged, and this run's place among the folder's."""

    destination: Destination
    scratch: Path
    arrival: int


def run_batch(batch: Batch[Item], cases: Sequence[Item]) -> BatchResult:
    """Bring `batch.out` up to date for `cases`. Its summary also keeps the cases of other runs."""
    with ExitStack() as stack:
        run, cases = on_first_rank(partial(_begin, batch, cases, stack))
        try:
            shares = on_every_rank(partial(_update_all, batch, run, cases[rank() :: rank_count()]))
        except (KeyboardInterrupt, InputError, OSError):
            if rank() == 0:
                with suppress(InputError, OSError):  # the first cause is the one to tell
                    _end(batch, run)
            raise
        copies = on_first_rank(partial(_end, batch, run))

    results = {result.case: result for result in chain.from_iterable(shares)}
    return BatchResult(batch.out, tuple(line for case in cases for line in summary_lines(results[case.name], copies)))


def _begin(batch: Batch[Any], cases: Sequence[Any], stack: ExitStack) -> tuple[_Run, Sequence[Any]]:
    """Check that the folder is ours to write in, name the cases, and claim both until `stack` closes."""
    out = batch.out
    shared = as_json({key: batch.settings[key] for key in batch.shared})
    claim = Claim(batch.command, None if batch.is_whole_set else shared)
    are_inputs = all(isinstance(case, Case) for case in cases)

    stack.enter_context(output_folder(out))
    with folder_lock(out):
        claims = live_claims(out)
        refuse_rivals(out, claim, claims)

        if are_inputs:
            cases = without_results(cases, out)
        inputs = [*batch.inputs, *(cases if are_inputs else (task.path for task in cases))]
        destination = check_folder(batch.command, out, inputs=inputs, overwrite=batch.overwrite)

        records = case_records(out)
        kept = {name: record for name, record in records.items() if not _differences(batch, record)}
        if are_inputs:
            cases = lasting_names(cases, _holding_names(batch, records, cases), claims)
        names = {case.name for case in cases}
        if batch.is_whole_set:
            kept = {name: record for name, record in kept.items() if name in names}
        dropped = {name: record for name, record in records.items() if name not in kept}
        _refuse_losses(batch, dropped, names, destination)

        claim = replace(claim, sources=as_json({case.name: case.path for case in cases}))
        arrival = 1 + max((record.arrival for record in kept.values()), default=0)
        run = _Run(destination, stack.enter_context(workspace(out, claim)), arrival)

        # Before any work, so that a file in the way stops the run now, and an interrupted run leaves no mixed folder.
        _write_summary(batch, run, kept)
        for name in dropped:
            destination.withdraw(record_path(out, name))
    return run, cases


def _differences(batch: Batch[Any], record: Record) -> list[str]:
    """The shared settings on which a record disagrees with the batch."""
    return [key for key in batch.shared if record.settings.get(key) != as_json(batch.settings[key])]


def _holding_names(batch: Batch[Case], records: Mapping[str, Record], cases: Sequence[Case]) -> dict[str, Record]:
    """The records whose names are not free. One that is about to be dropped holds its name for its own file alone."""
    given = set(as_json([case.path for case in cases]))
    return {
        name: record
        for name, record in records.items()
        if not (batch.overwrite and _differences(batch, record)) or str(record.source) in given
    }


def _refuse_losses(batch: Batch[Any], dropped: Mapping[str, Record], names: set[str], destination: Destination) -> None:
    """Refuse to drop results that are inputs now; or, without `overwrite`, results that this run does not remake."""
    out = batch.out
    losses = {name: record for name, record in dropped.items() if record.files}
    if batch.is_whole_set and (run := read_run(out)):
        for file, digest in run.files.items():  # an older set has no records, and run.json lists its meshes
            name = Path(file).stem
            if file.startswith("meshes/") and (name not in names or _differences(batch, run)):
                losses[name] = replace(run, files={file: digest})

    for record in losses.values():
        for file in record.files:
            destination.inputs.refuse(out / file)
    if batch.overwrite:
        return

    for name, record in losses.items():
        option = next(iter(_differences(batch, record)), "").replace("_", "-")
        if batch.is_whole_set:
            held = f"results made with another {option}" if option else f"{name}, which this run would not make"
            raise InputError(f"{out}: holds {held}. Use another --out, or --overwrite.")
        if name not in names:
            raise InputError(
                f"{out}: holds {name}, made with another --{option}. "
                "Use another --out, include that case, or drop it with --overwrite."
            )


def _update_all(batch: Batch[Item], run: _Run, cases: Sequence[Item]) -> list[CaseResult]:
    """Cases that another run is working on are left until last, when they are usually found done."""

    def update_if_free(case: Item) -> CaseResult | None:
        with suppress(BusyError), case_lock(batch.out, case.name, wait=False):
            return _update(batch, run, case)
        return None

    def update_when_free(case: Item) -> CaseResult:
        with case_lock(batch.out, case.name, wait=True):
            return _update(batch, run, case)

    with one_thread_each():
        results = list(progress(parallel_map(update_if_free, cases), batch.command, len(cases)))
        return [result or update_when_free(case) for case, result in zip(cases, results, strict=True)]


def _update(batch: Batch[Item], run: _Run, case: Item) -> CaseResult:
    path = record_path(batch.out, case.name)
    origin = as_json({"case": case, "settings": batch.settings, "version": __version__})
    origin["case"].pop("manifest", None)  # which list named a case makes no difference to its result
    try:
        if len(os.fsencode(case.name)) > LONGEST_NAME:
            raise InputError(f"{case.path}: the name is too long. Shorten it to {LONGEST_NAME} plain characters.")
        origin |= as_json({"content": case.content_hash(), "case_settings": batch.case_settings(case)})
        old = read_record(path)
        if old and _is_current(old, origin, batch):
            return result_of(old)

        arrival = old.arrival if old and old.content == origin["content"] else run.arrival
        with staging(run.scratch) as staged:
            result = batch.work(case, staged)
            origin |= {"extras": list(batch.extras), "fingerprint": result.fingerprint, "arrival": arrival}
            run.destination.publish(staged, path, Record(origin, _row(result)))
        return result
    except Exception as error:
        is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        if is_full or isinstance(error, InputInTheWayError):
            raise  # later cases would fail too
        cause = error if isinstance(error, InputError) else f"{case.path or case.name}: {type(error).__name__}: {error}"
        result = CaseResult(case.name, "failed", " ".join(str(cause).split()))

    with staging(run.scratch) as nothing:
        run.destination.publish(nothing, path, Record(origin, _row(result)))
    return result


def _is_current(old: Record, origin: Mapping[str, Any], batch: Batch[Any]) -> bool:
    """Failures are always tried again, because their cause may lie outside the input."""
    has_extras = set(batch.extras) <= set(old.extras)
    return old.came_from(origin) and has_extras and not old.failed and old.is_intact(batch.out)


def _row(result: CaseResult) -> dict[str, Any]:
    return {key: value for key, value in as_json(result).items() if key != "fingerprint"}


def _end(batch: Batch[Any], run: _Run) -> dict[str, str]:
    """Write the summary of all that is finished by now, and give the copies among it."""
    with folder_lock(batch.out):
        records = case_records(batch.out)
        _write_summary(batch, run, records)
    return find_copies(records)


def _write_summary(batch: Batch[Any], run: _Run, records: Mapping[str, Record]) -> None:
    with staging(run.scratch) as staged:
        if records:
            write_table(staged / SUMMARY, summary_rows(records, batch.columns))
        batch.finish(staged, records)
        publish_run(staged, run.destination, batch.command, batch.settings)
