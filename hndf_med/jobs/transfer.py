"""The `transfer` command."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from hndf_med.errors import InputError
from hndf_med.jobs.results import BatchResult, CaseResult

_logger = logging.getLogger(__name__)


def transfer(
    file: str | Path,
    *,
    registered: str | Path,
    out: str | Path,
    from_: str | None = None,
    to: Sequence[str] | str = (),
    kind: Literal["labels", "image"] | None = None,
    overwrite: bool = False,
) -> BatchResult:
    """Carry landmarks, values on a mesh, labels or an image between the template and patients.

    Writes one file for each target, named after it, and OUT/summary.csv, which for labels gives their volumes.

    Args:
        file: Landmarks (.mrk.json, .fcsv, .csv), a mesh with values or colours, or a volume such as an atlas.
        registered: The folder that register wrote.
        out: The output folder.
        from_: The case that the file belongs to. By default it belongs to the template.
        to: The cases to carry it to. By default, from a case to the template, and from the template to every case.
        kind: What a volume holds. By default this is judged from its values.
        overwrite: Replace files that transfer did not write, and drop the results of another file.
    """
    from hndf_med.io.cases import Case
    from hndf_med.io.records import RUN_RECORD, read_record
    from hndf_med.jobs.batch import Batch, run_batch
    from hndf_med.propagation.payloads import load_cargo
    from hndf_med.propagation.places import Place
    from hndf_med.registration.folder import MODEL_COPY, RegisteredFolder, fit_path

    earlier, what = read_record(Path(out) / RUN_RECORD), f"{Path(file).name} from {from_ or 'the template'}"
    if earlier and (held := earlier.origin["settings"].get("carried", what)) != what and not overwrite:
        raise InputError(f"{out}: holds {held}, which this would replace. Use another --out, or --overwrite.")
    folder, names = RegisteredFolder(registered), list(dict.fromkeys([to] if isinstance(to, str) else to))
    if not names and from_ is None:
        names = folder.cases
        for case in folder.without_mesh:
            _logger.warning("left out: %s: %s", case.name, case.reason)
    if unknown := [name for name in names if name not in folder.cases]:
        raise InputError(f"{registered}: has no mesh for '{unknown[0]}'. Choose --to among its summary.csv's cases.")
    if not folder.cases:
        raise InputError(f"{registered}: holds no registered case. See its summary.csv for why they failed.")
    cargo, warned = load_cargo(Path(file), Place.of(folder, from_), kind=kind), folder.warnings
    targets: dict[Path, str | None] = {fit_path(folder.path, name): name for name in names}
    targets = targets or {folder.path / MODEL_COPY: None}

    def work(case: Case, staged: Path) -> CaseResult:
        target = targets[case.path]
        values = cargo.deliver(Place.of(folder, target), staged / f"{case.name}{cargo.suffix}")
        doubts = [f"registration warned of {name}: {warned[name]}" for name in warned if name in (from_, target)]
        doubts += cargo.warnings
        return CaseResult(case.name, "warning" if doubts else "ok", "; ".join(doubts), values)

    source = fit_path(folder.path, from_) if from_ else folder.path / MODEL_COPY
    hashes = [Case("", path).content_hash() for path in (Path(file), source)]
    settings = {"carried": what, "source": hashes, "kind": kind}
    batch = Batch("transfer", Path(out), work, settings, cargo.columns, shared=("source", "kind"), overwrite=overwrite)
    return run_batch(batch, [Case(name or "template", path) for path, name in targets.items()])
