"""The `transfer` command."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from hndf_med.errors import InputError
from hndf_med.jobs.results import BatchResult, CaseResult
from hndf_med.settings import Space, as_tuple

if TYPE_CHECKING:
    from hndf_med.api.folder import RegisteredFolder
    from hndf_med.io.cases import Case

_logger = logging.getLogger(__name__)


def transfer(
    file: str | Path,
    *,
    registered: str | Path,
    out: str | Path,
    from_: str | None = None,
    to: Sequence[str] | str = (),
    organs: Sequence[str] | str = (),
    kind: Literal["labels", "image"] | None = None,
    coordinates: Literal["original", "mended"] | None = None,
    input_space: Space | None = None,
    overwrite: bool = False,
) -> BatchResult:
    """Carry landmarks, a mesh with its values, labels or an image between the template and patients.

    Writes one file for each target, named after it, and OUT/summary.csv, which for labels gives their volumes.

    Args:
        file: Landmarks (.mrk.json, .fcsv, .csv), a surface or volume mesh, or a volume such as an atlas.
        registered: The folder that register or generate wrote.
        out: The output folder.
        from_: The case that the file belongs to. By default it belongs to the template.
        to: The cases to carry it to. By default, from a case to the template, and from the template to every case.
        organs: Of a folder with several, go by only these. By default, each point goes by its nearest organ.
        kind: What a volume holds. By default this is judged from its values.
        coordinates: For a case registered with --flip: whether the file lies on the original mask, or on the mended
            mesh. By default this is judged from its content.
        input_space: The coordinates of a mesh that does not state its own. LPS if not given; ITK-SNAP writes RAS.
        overwrite: Replace files that transfer did not write, and drop the results of another file.
    """
    from hndf_med.analysis.organs import organ_views
    from hndf_med.api.folder import RegisteredFolder
    from hndf_med.io.cases import Case, main_file
    from hndf_med.io.labels import as_labels
    from hndf_med.jobs.batch import Batch, Task, run_batch
    from hndf_med.propagation.belonging import owners
    from hndf_med.propagation.loading import load_transferable
    from hndf_med.propagation.organs import TEMPLATE, mapped
    from hndf_med.registration.fit_files import MODEL_COPY

    given = Case("", main_file(Path(file)))
    carried = f"{given.path.name} from {from_ or 'the template'}"
    _keep_other_results(Path(out), given, carried, overwrite=overwrite)

    folder = RegisteredFolder(registered)
    views = organ_views(folder, as_labels(organs))
    names = _target_names(views.get("", folder), from_, to)
    owner = owners(views, coordinates)(from_)
    content = load_transferable(given.path, owner, kind=kind, input_space=input_space)

    def map_files(case: str | None) -> list[Path]:
        """All that a case's maps, or the template's, are read from."""
        if case is None:
            return [folder.path / MODEL_COPY]
        return [view.fit_file(case) for view in views.values() if case in view.cases]

    def hashes(case: str | None) -> list[str]:
        return [Case("", file).content_hash() for file in map_files(case)]

    def work(task: Task, staged: Path) -> CaseResult:
        target = task.name if names else None
        written = content.write(mapped(views, target), staged / f"{task.name}{content.suffix}")

        used = {organ: views[organ] for organ in content.organs}
        doubts = [*_warnings(used, (from_, target)), *content.warnings, *written.warnings]
        return CaseResult(task.name, "warning" if doubts else "ok", "; ".join(doubts), written.values)

    def task(case: str | None) -> Task:
        return Task(case or TEMPLATE, next(iter(map_files(case)), None))

    reading = {"kind": kind, "coordinates": coordinates, "input_space": input_space}
    chosen = {"organs": sorted(as_labels(organs))} if organs else {}
    batch = Batch(
        "transfer",
        Path(out),
        work,
        settings={"carried": carried, "source": [given.content_hash(), *hashes(from_)], **reading, **chosen},
        columns=content.columns,
        case_settings=lambda task: hashes(task.name if names else None)[1:] or None,
        shared=("source", *reading, *chosen),
        inputs=[given, folder.path],
        overwrite=overwrite,
    )
    return run_batch(batch, list(map(task, names)) or [task(None)])


def _warnings(folders: Mapping[str, "RegisteredFolder"], cases: Sequence[str | None]) -> list[str]:
    """What registration warned of, on these organs of these cases."""
    return [
        f"registration warned of {case}{f' ({organ})' if organ else ''}: {folder.warnings[case]}"
        for case in dict.fromkeys(cases)
        for organ, folder in folders.items()
        if case is not None and case in folder.warnings
    ]


def _keep_other_results(out: Path, given: "Case", carried: str, *, overwrite: bool) -> None:
    """Results are named after their targets, so those of another file would be replaced without a trace."""
    from hndf_med.io.protection import ProtectedFiles
    from hndf_med.io.records import read_run, written_files

    inputs = ProtectedFiles([given], out)
    for result in written_files(out):
        inputs.refuse(result)

    earlier = read_run(out)
    held = earlier.settings.get("carried", carried) if earlier else carried
    if held != carried and not overwrite:
        raise InputError(f"{out}: holds {held}, which this would replace. Use another --out, or --overwrite.")


def _target_names(folder: "RegisteredFolder", from_: str | None, to: Sequence[str] | str) -> list[str]:
    """The cases to carry to. None at all stands for the template."""
    if not folder.cases:
        raise InputError(f"{folder.path}: holds no registered case. See its summary.csv for why they failed.")

    names = list(dict.fromkeys(as_tuple(to)))
    if unknown := [name for name in names if name not in folder.cases]:
        raise InputError(f"{folder.path}: has no mesh for '{unknown[0]}'. Choose --to among its summary.csv's cases.")
    if names or from_:
        return names

    for case in folder.without_mesh:
        _logger.warning("left out: %s: %s", case.name, case.reason)
    return folder.cases
