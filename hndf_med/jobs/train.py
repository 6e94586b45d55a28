"""The `train` command."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from hndf_med.errors import refuse
from hndf_med.jobs.options import Inputs, Labels, Split
from hndf_med.settings import Architecture, DiffusionSettings, Flip, Side, Space, TrainSettings, as_tuple


def train(
    inputs: Inputs,
    *,
    out: str | Path,
    label: Labels = (),
    from_: str | Path | None = None,
    organ: str | None = None,
    landmarks: str | Path | None = None,
    parts: bool = False,
    paired: bool = False,
    template: str | Path | None = None,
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

    After an interruption, the same command goes on where it stopped. The folder names no patient: the list of
    cases, with what was left out and why, is written beside it as OUT.cohort.csv.

    Args:
        inputs: Masks, closed meshes, folders of either, preprocessed folders, or Decathlon manifests.
        out: The model's folder.
        label: The organ's label numbers or segment names, which are joined; or all. Several organs are each named,
            as in spleen=1 liver=5 pancreas=4+5.
        from_: Keep this model's template, and train only a generator.
        organ: The organ's name, by which the model will pick it from files that name their segments.
        landmarks: A folder of CASE.mrk.json or CASE.csv. The model learns to find those places in a bare mask.
        parts: The labels are parts of the organ, such as liver segments. The model learns where they meet.
        paired: Pool left and right in one model. Each case's hand is found from its shape.
        template: A mask or closed mesh to start from, read with the same labels. The model keeps a mesh's triangles.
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
        (from_ and (paired or template), "--from keeps its model's template. Leave out --paired and --template."),
        (flip and landmarks, "--flip would leave the landmarks mirrored. Mend the headers, or leave out --landmarks."),
        (seed < 0, "--seed cannot be negative."),
    )
    from hndf_med.io.discovery import find_cases
    from hndf_med.jobs.train_cases import organ_name, train_cases
    from hndf_med.jobs.train_organ import Plan
    from hndf_med.model.weights import load_anatomy
    from hndf_med.shapes.cache import prepare
    from hndf_med.shapes.load import load_shape
    from hndf_med.shapes.organ_labels import label_names, label_words, named_labels, organ_readings
    from hndf_med.shapes.reading import Reading

    reading = Reading(labels=label_words(label), side=side, flip=flip, input_space=input_space)
    named = list(named_labels(reading.labels))
    refuse((organ and named, "--label names the organs already. Leave out --organ."))

    base = load_anatomy(from_, device) if from_ else None
    organs = list(base.organs) if base else named or [organ or organ_name(reading.labels)]
    readings = organ_readings(organs, reading)

    plan = Plan(
        base=base,
        architecture=architecture,
        representation=representation,
        diffusion=diffusion if generator else None,
        paired=paired,
        side=side,
        template=load_shape(template, replace(next(iter(readings.values())), flip=None)) if template else None,
    )
    return train_cases(
        find_cases(inputs, labels=label_names(readings), split=split),
        {name: partial(prepare, cache_dir=None, reading=own) for name, own in readings.items()},
        plan,
        loading=readings,
        out=out,
        inputs=[path for path in (*as_tuple(inputs), template) if path and Path(path).is_file()],
        landmarks=landmarks,
        parts=parts,
        seed=seed,
        device=device,
        overwrite=overwrite,
    )
