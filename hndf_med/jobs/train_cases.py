"""Training on cases that have been found: what the `train` command and the bundles' training share."""

import hashlib
import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from hndf_med import __version__
from hndf_med.errors import InputError, refuse
from hndf_med.generation.latent import Latent
from hndf_med.generation.training import GeneratorFactory, train_generator
from hndf_med.io.cases import PREPARED_SUFFIX, Case
from hndf_med.io.files import content_hash
from hndf_med.io.labels import Label
from hndf_med.io.markups import landmark_files, read_landmarks
from hndf_med.io.protection import Given
from hndf_med.jobs.options import as_flags
from hndf_med.jobs.runs import as_json, occupying
from hndf_med.jobs.trained_folder import TrainedFolder
from hndf_med.model.devices import find_device
from hndf_med.model.organ import OrganModel
from hndf_med.ranks import on_first_rank
from hndf_med.settings import Architecture, DiffusionSettings, TrainSettings
from hndf_med.shapes.prepared import read_prepared, write_prepared
from hndf_med.shapes.samples import SdfSamples
from hndf_med.shapes.shape import Shape
from hndf_med.threads import one_thread_each
from hndf_med.training.case_list import Outcome, write_case_list
from hndf_med.training.cohort import register_cohort, sound_cohort
from hndf_med.training.landmarks import without_personal_landmarks
from hndf_med.training.patients import Patient
from hndf_med.training.representation import train_representation
from hndf_med.training.run import Run

Loader: TypeAlias = Callable[[Case], tuple[Shape, SdfSamples]]

_SHAPES = "cases"  # the folder, among the unfinished work, of what the loader gave
_NO_GENERATOR = (
    "No generator was trained: the mean of these {} cases lies so close to one of them that it would give that "
    "patient's shape away. Train on more cases."
)

_logger = logging.getLogger(__name__)


def organ_name(labels: Sequence[Label]) -> str:
    """The name for a model that is given none: its one named label, or else "organ"."""
    names = [str(name) for name in labels if name != "all" and not str(name).isdigit()]
    return names[0] if len(names) == 1 else "organ"


def train_cases(
    cases: Sequence[Case],
    load: Loader,
    *,
    loading: Any,
    out: str | Path,
    inputs: Iterable[Given] = (),
    organ: str = "organ",
    base: OrganModel | None = None,
    landmarks: str | Path | None = None,
    parts: bool = False,
    generator: bool = True,
    seed: int = 0,
    device: str = "cpu",
    overwrite: bool = False,
    architecture: Architecture = Architecture(),
    representation: TrainSettings = TrainSettings(),
    diffusion: DiffusionSettings = DiffusionSettings(),
    make_generator: GeneratorFactory | None = None,
) -> Path:
    """`train`, for cases that have been found. The options that they share mean the same.

    Args:
        load: Gives a case's shape and samples, or raises InputError. It is called once a case, from several threads.
        loading: JSON values or dataclasses that change whenever `load` or `make_generator` would give something else.
            They are kept in run.json, so they must name no patient and no path.
        inputs: Files that were read besides the cases, such as a manifest. No input is ever replaced.
        base: Keep this model, and train only a generator.
        make_generator: Gives an untrained generator for a model and a number of modes. By default, from `diffusion`.
    """
    stages = [decoder.stage for decoder in base.flow.decoders] if base else architecture.stages
    gridded = any(stage.decoder in ("voxel", "vector") for stage in stages)
    refuse((generator and gridded, "a generator needs triplanes in every stage. Change them, or use --no-generator."))

    landmark_paths = landmark_files(landmarks, cases)
    content = [
        [case.name, _content(case), case.path in landmark_paths and content_hash(landmark_paths[case.path])]
        for case in cases
    ]
    settings = {
        "cohort": _digest(content),
        "from": base and base.hash,
        "reading": loading,
        "parts": parts,
        "seed": seed,
        "architecture": architecture,
        "representation": representation,
        "diffusion": generator and diffusion,
    }
    folder = TrainedFolder(Path(out), settings, [*cases, *landmark_paths.values(), *inputs], overwrite)
    run = Run(folder.work / _digest([as_json(settings), organ, __version__]), seed, find_device(device))

    def patient(case: Case, content_key: Any) -> Patient:
        key = _digest([content_key, case.labels, case.label_names, as_json(loading), __version__])
        file = folder.work / _SHAPES / f"{key}{PREPARED_SUFFIX}"
        own_landmarks = read_landmarks(landmark_paths[case.path]) if case.path in landmark_paths else {}
        return Patient(case.name, partial(_cached, load, case, file), own_landmarks, parts)

    with occupying("train", folder.path):
        adding = on_first_rank(lambda: folder.wants_generator(base))
        on_first_rank(lambda: folder.check(adding=adding))
        on_first_rank(folder.move_names_out)
        if on_first_rank(folder.is_finished):
            _logger.info("This model is trained already.")
            return folder.path

        with one_thread_each(), _unfinished_work(folder.work, run):
            cohort = sound_cohort(without_personal_landmarks(list(map(patient, cases, content))))
            if base:
                model = base.on(run.device)
            else:
                model, cohort = train_representation(organ, cohort, architecture, representation, run)

            kept, outcomes = register_cohort(
                model, cohort, lambda *fit: Latent.of(*fit).state() if generator else {}, run
            )
            latents = list(map(Latent.from_state, kept)) if generator else []
            trained = train_generator(model, latents, diffusion, run, make_generator) if generator else None
            if base and not trained:
                raise InputError(_NO_GENERATOR.format(len(kept)))

        def finish() -> None:
            worded = [replace(outcome, message=as_flags(outcome.message)) for outcome in outcomes]
            _report(worded)
            if generator and not trained:
                _logger.warning(_NO_GENERATOR.format(len(kept)))

            write_case_list(folder.path, worded, adding=adding)
            folder.write(model, trained, run.history, adding=adding)
            shutil.rmtree(folder.work)

        on_first_rank(finish)
    return folder.path


@contextmanager
def _unfinished_work(work: Path, run: Run) -> Iterator[None]:
    """The work is for its owner's eyes. It outlasts an interruption, but a refused run will never be taken up again."""
    work.mkdir(mode=0o700, exist_ok=True)
    try:
        yield
    except InputError:
        shutil.rmtree(work / _SHAPES, ignore_errors=True)
        shutil.rmtree(run.folder, ignore_errors=True)
        with suppress(OSError):  # a run with other settings has work there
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


def _report(outcomes: Iterable[Outcome]) -> None:
    for outcome in outcomes:
        if outcome.status != "ok":
            _logger.warning("%s: %s: %s", outcome.case, outcome.status, outcome.message)


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
