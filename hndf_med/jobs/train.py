"""The `train` command."""

import hashlib
import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from hndf_med.errors import InputError, refuse
from hndf_med.jobs.options import Inputs, Labels, Split
from hndf_med.settings import Architecture, DiffusionSettings, Flip, Side, Space, TrainSettings

_WORK = ".unfinished"
_COLUMNS = ("case", "status", "message", "dice", "assd_mm")

_logger = logging.getLogger(__name__)


def train(
    inputs: Inputs,
    *,
    out: str | Path,
    label: Labels = (),
    from_: str | Path | None = None,
    organ: str | None = None,
    landmarks: str | Path | None = None,
    parts: bool = False,
    generator: bool = True,
    split: Split = "training",
    side: Side | None = None,
    flip: Flip | None = None,
    input_space: Space | None = None,
    seed: int = 0,
    device: str = "cpu",
    overwrite: bool = False,
    architecture: Architecture = Architecture(),
    representation: TrainSettings = TrainSettings(),
    diffusion: DiffusionSettings = DiffusionSettings(),
) -> Path:
    """Learn a template, its flow and a generator from a cohort. The folder then works as --model.

    After an interruption, the same command goes on where it stopped. OUT/cohort.csv says what was left out, and why.

    Args:
        inputs: Masks, closed meshes, folders of either, preprocessed folders, or Decathlon manifests.
        out: The model's folder.
        label: The organ's label numbers or segment names, which are joined; or all.
        from_: Keep this model's template, and train only a generator.
        organ: The organ's name, by which the model will pick it from files that name their segments.
        landmarks: A folder of CASE.mrk.json or CASE.csv. The model learns to find those places in a bare mask.
        parts: The labels are parts of the organ, such as liver segments. The model learns where they meet.
        generator: Train a generator too.
        split: Which of a manifest's lists to take.
        side: Which of a pair of organs that share a label.
        flip: Mend headers that mirror the patient along this axis.
        input_space: The coordinates of meshes that do not state their own. LPS if not given; ITK-SNAP writes RAS.
        seed: The same seed and cases give the same model.
        device: Where torch works, such as cuda. The fused kernels are for the CPU, which may well be quicker.
        overwrite: Replace a model that is in the folder already.
        architecture: What the model is made of.
        representation: How the template and the decoders are learned.
        diffusion: How the generator is made and trained.
    """
    refuse(
        (
            from_ and (landmarks or parts or organ or not generator),
            "--from trains only a generator. Leave out --landmarks, --parts, --organ and --no-generator.",
        ),
        (flip and landmarks, "--flip would leave the landmarks mirrored. Mend the headers, or leave out --landmarks."),
        (seed < 0, "--seed cannot be negative."),
    )
    from hndf_med.generation.generator import save_generator
    from hndf_med.generation.latent import Latent
    from hndf_med.generation.training import train_generator
    from hndf_med.io.discovery import find_cases
    from hndf_med.io.files import content_hash
    from hndf_med.io.labels import as_labels
    from hndf_med.io.markups import landmark_files, read_landmarks
    from hndf_med.io.tables import write_table
    from hndf_med.jobs.runs import one_run
    from hndf_med.model.bundles import write_bundle
    from hndf_med.model.devices import find_device
    from hndf_med.model.weights import GENERATOR_FILE, MODEL_FILE, load_organ_model, save_weights
    from hndf_med.ranks import on_first_rank
    from hndf_med.shapes.cache import prepare
    from hndf_med.shapes.reading import Reading
    from hndf_med.threads import one_thread_each
    from hndf_med.training.patients import Patient, register_cohort, sound_patients
    from hndf_med.training.representation import require_cases, train_representation
    from hndf_med.training.run import Run

    out, labels, model = Path(out), as_labels(label), load_organ_model(from_, device) if from_ else None
    stages = [decoder.stage for decoder in model.flow.decoders] if model else architecture.stages
    gridded = any(stage.decoder in ("voxel", "vector") for stage in stages)
    refuse((generator and gridded, "a generator needs triplanes in every stage. Change them, or use --no-generator."))
    names = [str(name) for name in labels if name != "all" and not str(name).isdigit()]
    organ = model.organ if model else organ or (names[0] if len(names) == 1 else "organ")
    cases = find_cases(inputs, labels=labels, organ=organ, split=split)
    guides = landmark_files(landmarks, cases)
    reading = Reading(labels=labels, organ=organ, side=side, flip=flip, input_space=input_space)
    content = [
        [case.name, case.content_hash(), case.path in guides and content_hash(guides[case.path])] for case in cases
    ]
    settings: dict[str, Any] = {"cohort": _digest(content), "from": model and model.hash, "reading": reading}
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
            partial(prepare, case, out / _WORK / "cases", reading),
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
        trained = train_generator(model, list(map(Latent.from_state, kept)), diffusion, run) if generator else None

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
    from hndf_med.jobs.runs import changed_settings, check_folder
    from hndf_med.model.weights import MODEL_FILE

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
    from hndf_med.model.weights import MODEL_FILE, load_organ_model

    return (folder / MODEL_FILE).is_file() and load_organ_model(folder).hash == model_hash


def _earlier_history(folder: Path) -> list[dict[str, Any]]:
    from hndf_med.io.tables import read_table

    return read_table(folder / "history.csv") if (folder / "history.csv").is_file() else []


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
