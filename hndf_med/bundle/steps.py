"""The work of the four bundle configs. Each step hands MONAI's components to the function that its command calls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from monai.data import Dataset

from hndf_med.api.groups import Registrations
from hndf_med.api.loading import load_model
from hndf_med.api.model import Model
from hndf_med.api.results import Registration
from hndf_med.bundle.networks import adopt
from hndf_med.errors import InputError
from hndf_med.generation.anatomy_generator import AnatomyGenerator, organ_generators
from hndf_med.generation.base import OrganGenerator
from hndf_med.generation.generator import Generator
from hndf_med.generation.inferer import ArcInferer
from hndf_med.generation.sampling import Sampler
from hndf_med.io.cases import Case
from hndf_med.io.discovery import find_cases
from hndf_med.io.labels import as_labels
from hndf_med.jobs.datasets import KEY, ORGAN, DatasetCases
from hndf_med.jobs.options import Inputs, Labels, Split
from hndf_med.jobs.register_cases import Landmarks, Method, Outputs, register_cases
from hndf_med.jobs.results import BatchResult
from hndf_med.jobs.train_cases import Loader, organ_name, train_cases
from hndf_med.jobs.train_organ import Plan
from hndf_med.model.network import organ_architecture
from hndf_med.model.organ import OrganModel
from hndf_med.settings import DiffusionSettings, Flip, Side, Space, TrainSettings
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.organ_labels import label_names, named_labels, organ_readings
from hndf_med.shapes.reading import Reading
from hndf_med.shapes.shape import Shape
from hndf_med.transforms.inferers import RegistrationInferer


@dataclass(frozen=True)
class Choice:
    """What is read from each case.

    Attributes:
        reading: The options as they were given.
        organs: How each organ is read.
    """

    reading: Reading
    organs: Mapping[str, Reading]

    @property
    def shared(self) -> Reading:
        """The first transform's options. With several organs, each item's case carries its own labels."""
        if len(self.organs) > 1:
            return replace(self.reading, labels=(), organ=None)
        return next(iter(self.organs.values()))


def choice(
    label: Labels = (),
    organs: Sequence[str] | str = (),
    side: Side | None = None,
    flip: Flip | None = None,
    input_space: Space | None = None,
    ignore: Labels = (),
) -> Choice:
    """`organs` are a model's. In training they follow from the labels, unless one is named."""
    reading = Reading(labels=as_labels(label), ignore=as_labels(ignore), side=side, flip=flip, input_space=input_space)
    names = as_labels(organs) or list(named_labels(reading.labels)) or [organ_name(reading.labels)]
    return Choice(reading, organ_readings(names, reading))


def named_model(model: str | Path, device: str = "cpu") -> Model:
    """`load_model`, with only the kinds of argument that a config can give."""
    return load_model(model, device)


def datalist(inputs: Inputs, choice: Choice, split: Split) -> list[dict[str, Any]]:
    """An item for each case, or each case and organ, among masks, meshes, folders and manifests."""
    cases = find_cases(inputs, labels=label_names(choice.organs), split=split)
    if len(choice.organs) == 1:
        return [{KEY: case} for case in cases]
    return [
        {KEY: replace(case, labels=reading.labels), ORGAN: organ}
        for case in cases
        for organ, reading in choice.organs.items()
    ]


def register_dataset(
    *,
    dataset: Dataset,
    choice: Choice,
    network: Model,
    inferer: RegistrationInferer,
    out: str | Path,
    outputs: Outputs = Outputs(),
    landmarks: str | Path | None = None,
    vertices: int | None = None,
    overwrite: bool = False,
) -> BatchResult:
    """`register`, with the surfaces and samples that the data set gives."""
    cases = DatasetCases(dataset)
    model = network.with_vertices(vertices)

    def register_case(case: Case, points: Landmarks) -> Registration | Registrations:
        shapes: dict[str, Shape | InputError] = {}
        samples = {}
        for organ in choice.organs:
            try:
                shapes[organ], samples[organ] = cases.load(case, organ)
            except InputError as error:
                shapes[organ] = error
        return inferer(shapes, model, label=choice.reading.labels, landmarks=points, samples=samples)

    method = Method(model, register_case, choice.reading, inferer.fit, inferer.situs_inversus, cases.description)
    return register_cases(cases.cases, method, Path(out), outputs, landmarks=landmarks, overwrite=overwrite)


def train_representation(
    *,
    dataset: Dataset,
    choice: Choice,
    network: Model,
    out: str | Path,
    representation: TrainSettings = TrainSettings(),
    landmarks: str | Path | None = None,
    parts: bool = False,
    paired: bool = False,
    template: str | Path | None = None,
    seed: int = 0,
    device: str = "cpu",
    overwrite: bool = False,
) -> Path:
    """`train --no-generator`, for the network's stages and vertices. The network ends with the trained weights."""
    cases = DatasetCases(dataset)
    plan = Plan(
        architecture=organ_architecture(network.anatomy.parts[0]),
        representation=representation,
        paired=paired,
        side=choice.reading.side,
        template=load_shape(template, replace(choice.shared, flip=None)) if template else None,
    )
    folder = train_cases(
        cases.cases,
        _loaders(cases, choice),
        plan,
        loading=_loading(cases, choice),
        out=out,
        inputs=[template],
        landmarks=landmarks,
        parts=parts,
        seed=seed,
        device=device,
        overwrite=overwrite,
    )
    adopt(network, load_model(folder, device))
    return folder


def train_diffusion(
    *,
    dataset: Dataset,
    choice: Choice,
    model: Model,
    network: Generator,
    inferer: ArcInferer,
    out: str | Path,
    diffusion: DiffusionSettings = DiffusionSettings(),
    seed: int = 0,
    device: str = "cpu",
    overwrite: bool = False,
) -> Path:
    """`train --from`, for the network's UNet and the inferer's scheduler. The network ends with the trained weights."""
    cases = DatasetCases(dataset)

    def make_generator(organ: OrganModel, modes: int) -> Generator:
        return Generator(organ, modes, unet=network.unet_options, inferer=inferer)

    folder = train_cases(
        cases.cases,
        _loaders(cases, choice),
        Plan(base=model.anatomy, diffusion=diffusion, make_generator=make_generator),
        loading=_loading(cases, choice, unet=network.unet_options, noise=network.noise),
        out=out,
        seed=seed,
        device=device,
        overwrite=overwrite,
    )
    trained = load_model(folder, device)
    adopt(network, trained.sampler.generator)
    if len(trained.organs) == 1:
        network.bind(trained.organ_model, inferer)
    return folder


def _loaders(cases: DatasetCases, choice: Choice) -> dict[str, Loader]:
    return {organ: partial(cases.load_with_samples, organ=organ) for organ in choice.organs}


def _loading(cases: DatasetCases, choice: Choice, **further: Any) -> dict[str, Any]:
    return {organ: {**cases.description, "labels": own.labels, **further} for organ, own in choice.organs.items()}


def generating_model(model: Model, network: OrganGenerator | AnatomyGenerator, inferer: ArcInferer) -> Model:
    """`model`, set to sample with this network and this inferer."""
    for generator, organ in zip(organ_generators(network), model.anatomy.parts, strict=True):
        if isinstance(generator, Generator):  # one of format 1 has a chain of its own
            generator.bind(organ, inferer)
    model.sampler = Sampler(model.anatomy, network)
    return model
