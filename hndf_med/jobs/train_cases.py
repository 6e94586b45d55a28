"""Training on cases that have been found: what the `train` command and the bundles' training share."""

import hashlib
import logging
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from hndf_med.errors import InputError, refuse
from hndf_med.generation.generator import save_generator
from hndf_med.generation.latent import Latent
from hndf_med.generation.training import GeneratorFactory, train_generator
from hndf_med.io.cases import PREPARED_SUFFIX, Case
from hndf_med.io.files import content_hash
from hndf_med.io.labels import Label
from hndf_med.io.markups import landmark_files, read_landmarks
from hndf_med.io.tables import read_table, write_table
from hndf_med.jobs.runs import as_json, changed_settings, check_folder, one_run
from hndf_med.model.bundles import write_bundle
from hndf_med.model.devices import find_device
from hndf_med.model.organ import OrganModel
from hndf_med.model.weights import GENERATOR_FILE, MODEL_FILE, load_organ_model, save_weights
from hndf_med.ranks import on_first_rank
from hndf_med.settings import Architecture, DiffusionSettings, TrainSettings
from hndf_med.shapes.prepared import read_prepared, write_prepared
from hndf_med.shapes.samples import SdfSamples
from hndf_med.shapes.shape import Shape
from hndf_med.threads import one_thread_each
from hndf_med.training.patients import Patient, register_cohort, sound_patients
from hndf_med.training.representation import require_cases, train_representation
from hndf_med.training.run import Run

Loader: TypeAlias = Callable[[Case], tuple[Shape, SdfSamples]]

_WORK = ".unfinished"
_COLUMNS = ("case", "status", "message", "dice", "assd_mm")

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
        base: Keep this model, and train only a generator.
        make_generator: Gives an untrained generator for a model and a number of modes. By default, from `diffusion`.
    """
    out = Path(out)
    model = base.on(find_device(device)) if base else None
    stages = [decoder.stage for decoder in model.flow.decoders] if model else architecture.stages
    gridded = any(stage.decoder in ("voxel", "vector") for stage in stages)
    refuse((generator and gridded, "a generator needs triplanes in every stage. Change them, or use --no-generator."))
    guides = landmark_files(landmarks, cases)
    content = [
        [case.name, case.content_hash(), case.path in guides and content_hash(guides[case.path])] for case in cases
    ]
    settings: dict[str, Any] = {"cohort": _digest(content), "from": model and model.hash, "reading": loading}
    settings |= {"parts": parts, "seed": seed, "architecture": architecture, "representation": representation}
    settings |= {"diffusion": generator and diffusion}
    adding = model is not None and not (out / GENERATOR_FILE).exists() and _holds(out, model.hash)
    if on_first_rank(lambda: _is_finished(out, settings, overwrite=overwrite or adding)):
        _logger.info("This model is trained already.")
        return out

    run = Run(out / _WORK / _digest(settings), seed, find_device(device))
    patients = [
        Patient(
            case.name,
            partial(_cached, load, case, loading, out / _WORK / "cases"),
            read_landmarks(guides[case.path]) if case.path in guides else {},
            parts,
        )
        for case in cases
    ]
    with one_thread_each(), _removed_if_refused(out / _WORK / "cases", run.folder):
        patients, rows = sound_patients(patients)
        require_cases(len(patients), rows)
        if model is None:
            model, odd = train_representation(organ, patients, architecture, representation, run)
            patients = [patient for patient in patients if patient.name not in odd]
            rows += [{"case": name, "status": "left out", "message": reason} for name, reason in odd.items()]
        kept, fits = register_cohort(model, patients, lambda *fit: Latent.of(*fit).state() if generator else {}, run)
        rows = sorted(rows + fits, key=lambda row: row["case"])
        require_cases(len(kept), rows)
        latents = list(map(Latent.from_state, kept)) if generator else []
        trained = train_generator(model, latents, diffusion, run, make_generator) if generator else None

    def finish() -> None:
        with one_run("train", out, settings, overwrite=overwrite) as staged:
            save_weights(model, staged / MODEL_FILE)
            if trained:
                save_generator(trained, staged / GENERATOR_FILE)
            write_table(staged / "history.csv", (_earlier_history(out) if adding else []) + run.history)
            write_table(staged / "cohort.csv", [dict.fromkeys(_COLUMNS, "") | row for row in rows])
            write_bundle(staged, organ=model.organ)
        shutil.rmtree(out / _WORK)
        for row in rows:
            if row["status"] != "ok":
                _logger.warning("%s: %s: %s", row["case"], row["status"], row["message"])

    on_first_rank(finish)
    return out


def _is_finished(out: Path, settings: Mapping[str, Any], *, overwrite: bool) -> bool:
    """Whether `out` holds this very model. Another one is refused now, and not after the training."""
    check_folder("train", out, overwrite=overwrite)
    if not (out / MODEL_FILE).exists() or overwrite:
        return False
    if changed_settings(out, settings) != {}:
        raise InputError(f"{out}: holds another model. Use another --out, or --overwrite.")
    return True


@contextmanager
def _removed_if_refused(*folders: Path) -> Iterator[None]:
    """A refused run must not leave its copies of patients' shapes behind, nor its fits of them."""
    try:
        yield
    except InputError:
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
        raise


def _holds(folder: Path, model_hash: str) -> bool:
    return (folder / MODEL_FILE).is_file() and load_organ_model(folder).hash == model_hash


def _earlier_history(folder: Path) -> list[dict[str, Any]]:
    return read_table(folder / "history.csv") if (folder / "history.csv").is_file() else []


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _cached(load: Loader, case: Case, loading: Any, folder: Path) -> tuple[Shape, SdfSamples]:
    key = _digest([case.name, case.content_hash(), case.labels, case.label_names, as_json(loading)])
    file = folder / f"{key}{PREPARED_SUFFIX}"
    with suppress(InputError):  # missing or damaged: make it again
        return read_prepared(file)
    write_prepared(file, *load(case))
    return read_prepared(file)
