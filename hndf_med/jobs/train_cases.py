"""Training on cases that have been found: what the `train` command and the bundles' training share."""

import hashlib
import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from hndf_med import __version__
from hndf_med.errors import InputError, refuse
from hndf_med.io.cases import PREPARED_SUFFIX, Case
from hndf_med.io.files import content_hash
from hndf_med.io.labels import Label
from hndf_med.io.markups import landmark_files, read_landmarks
from hndf_med.io.protection import Given
from hndf_med.jobs.options import as_flags
from hndf_med.jobs.runs import as_json, occupying
from hndf_med.jobs.train_organ import Plan, TrainedOrgan, joined_organs, train_organ
from hndf_med.jobs.trained_folder import TrainedFolder
from hndf_med.model.devices import find_device
from hndf_med.ranks import on_first_rank
from hndf_med.shapes.prepared import read_prepared, write_prepared
from hndf_med.shapes.samples import SdfSamples
from hndf_med.shapes.shape import Shape
from hndf_med.threads import one_thread_each
from hndf_med.training.anatomy import require_seen_together
from hndf_med.training.case_list import Outcome, write_case_list
from hndf_med.training.cohort import sound_cohort
from hndf_med.training.landmarks import without_personal_landmarks
from hndf_med.training.patients import Patient
from hndf_med.training.run import Run

Loader: TypeAlias = Callable[[Case], tuple[Shape, SdfSamples]]

_SHAPES = "cases"  # the folder, among the unfinished work, of what the loader gave

_logger = logging.getLogger(__name__)


def organ_name(labels: Sequence[Label]) -> str:
    """The name for a model that is given none: its one named label, or else "organ"."""
    names = [str(name) for name in labels if name != "all" and not str(name).isdigit()]
    return names[0] if len(names) == 1 else "organ"


def train_cases(
    cases: Sequence[Case],
    loaders: Mapping[str, Loader],
    plan: Plan,
    *,
    loading: Mapping[str, Any],
    out: str | Path,
    inputs: Iterable[Given] = (),
    landmarks: str | Path | None = None,
    parts: bool = False,
    seed: int = 0,
    device: str = "cpu",
    overwrite: bool = False,
) -> Path:
    """`train`, for cases that have been found. The options that they share mean the same.

    Args:
        loaders: For each organ, what gives a case's shape and samples, or raises InputError. It is called once a case,
            from several threads.
        loading: For each organ, JSON values or dataclasses that change whenever its loader or the plan's
            `make_generator` would give something else. They are kept in run.json, so they name no patient and no path.
        inputs: Files that were read besides the cases, such as a manifest. No input is ever replaced.
    """
    base = plan.base
    lacking = " ".join(f"{name}=N" for name in (base.organs if base else ()) if name not in loaders)
    gridded = any(stage.decoder in ("voxel", "vector") for stage in plan.stages)
    several = len(loaders) > 1
    refuse(
        (lacking, f"a generator is of all the model's organs. Give --label {lacking} too."),
        (plan.diffusion and gridded, "a generator needs triplanes in every stage. Change them, or use --no-generator."),
        (landmarks and several, "--landmarks teach one organ. Leave them out, or train that organ alone."),
        ((plan.paired or plan.template) and several, "--paired and --template are for one organ. Train it alone."),
    )

    landmark_paths = landmark_files(landmarks, cases)
    content = [
        [case.name, _content(case), case.path in landmark_paths and content_hash(landmark_paths[case.path])]
        for case in cases
    ]
    settings = {
        "cohort": _digest(content),
        "from": base and base.hash,
        "reading": loading if several else next(iter(loading.values())),
        "parts": parts,
        "seed": seed,
        "architecture": plan.architecture,
        "representation": plan.representation,
        "diffusion": plan.diffusion or False,
        **({"paired": True} if plan.paired else {}),
        **({"template": plan.template.fingerprint} if plan.template else {}),
    }
    folder = TrainedFolder(Path(out), settings, [*cases, *landmark_paths.values(), *inputs], overwrite)

    def run_of(organ: str) -> Run:
        """Its work does not depend on the other organs, so it serves a later training with other neighbours too."""
        key = _digest([as_json(settings | {"reading": loading[organ]}), organ, __version__])
        return Run(folder.work / key, seed, find_device(device))

    def patient(organ: str, case: Case, content_key: Any) -> Patient:
        key = _digest([content_key, case.labels, case.label_names, as_json(loading[organ]), __version__])
        file = folder.work / _SHAPES / f"{key}{PREPARED_SUFFIX}"
        own_landmarks = read_landmarks(landmark_paths[case.path]) if case.path in landmark_paths else {}
        return Patient(case.name, partial(_cached, loaders[organ], case, file), own_landmarks, parts)

    runs = {organ: run_of(organ) for organ in loaders}
    with occupying("train", folder.path):
        adding = on_first_rank(lambda: folder.wants_generator(base))
        on_first_rank(lambda: folder.check(adding=adding))
        on_first_rank(folder.move_names_out)
        if on_first_rank(folder.is_finished):
            _logger.info("This model is trained already.")
            return folder.path

        with one_thread_each():
            patients = {organ: list(map(partial(patient, organ), cases, content)) for organ in loaders}
            organs = _train_each(patients, plan, runs, folder.work)
            anatomy, trained_generator = joined_organs(list(organs.values()), plan)

        def finish() -> None:
            outcomes = {name: _reported(name, each.outcomes, several) for name, each in organs.items()}
            write_case_list(folder.path, outcomes, adding=adding)
            folder.write(anatomy, trained_generator, {name: run.history for name, run in runs.items()}, adding=adding)
            shutil.rmtree(folder.work)

        on_first_rank(finish)
    return folder.path


def _train_each(
    patients: Mapping[str, Sequence[Patient]], plan: Plan, runs: Mapping[str, Run], work: Path
) -> dict[str, TrainedOrgan]:
    """Every organ's cases are read first, so that a wrong label is refused before anything is trained."""

    @contextmanager
    def working_on(organ: str) -> Iterator[None]:
        try:
            with _unfinished_work(work, runs[organ]):
                yield
        except InputError as error:
            if len(runs) == 1:
                raise
            raise type(error)(f"{organ}: {error}") from error

    cohorts = {}
    for organ in runs:
        with working_on(organ):
            cohorts[organ] = sound_cohort(without_personal_landmarks(patients[organ]))
    with _unfinished_work(work):
        require_seen_together({organ: cohort.names for organ, cohort in cohorts.items()})

    organs = {}
    for number, (organ, run) in enumerate(runs.items(), 1):
        if len(runs) > 1:
            _logger.info("Organ %d of %d: %s, from %d cases.", number, len(runs), organ, len(cohorts[organ].patients))
        with working_on(organ):
            organs[organ] = train_organ(organ, cohorts[organ], plan, run)
    return organs


@contextmanager
def _unfinished_work(work: Path, run: Run | None = None) -> Iterator[None]:
    """The work is for its owner's eyes. It outlasts an interruption, but a refused run will never be taken up again."""
    work.mkdir(mode=0o700, exist_ok=True)
    try:
        yield
    except InputError:
        shutil.rmtree(work / _SHAPES, ignore_errors=True)
        if run:
            shutil.rmtree(run.folder, ignore_errors=True)
        with suppress(OSError):  # another organ, or a run with other settings, has work there
            work.rmdir()
        raise


def _content(case: Case) -> str:
    """A file that cannot be read is left out later, with its reason, and does not stop the others."""
    with suppress(InputError, OSError):
        return case.content_hash()
    return "unreadable"


def _cached(load: Loader, case: Case, file: Path) -> tuple[Shape, SdfSamples]:
    """Always read from the file, so that a run that was interrupted sees the same numbers as one that was not."""
    with suppress(InputError):  # missing or damaged: make it again
        return read_prepared(file)
    write_prepared(file, *load(case))
    return read_prepared(file)


def _reported(organ: str, outcomes: Iterable[Outcome], is_one_of_several: bool) -> list[Outcome]:
    """The outcomes in the command line's words. Each case that was left out is named."""
    worded = [replace(outcome, message=as_flags(outcome.message)) for outcome in outcomes]
    for outcome in worded:
        if outcome.status != "ok":
            name = f"{outcome.case}/{organ}" if is_one_of_several else outcome.case
            _logger.warning("%s: %s: %s", name, outcome.status, outcome.message)
    return worded


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
