"""The work of the four bundle configs. Each step hands MONAI's components to the function that its command calls."""

from pathlib import Path
from typing import Any

from monai.data import Dataset

from hndf_med.api.loading import load_model
from hndf_med.api.model import Model
from hndf_med.api.results import Registration
from hndf_med.bundle.networks import adopt
from hndf_med.generation.generator import Generator
from hndf_med.generation.inferer import SeededDiffusionInferer
from hndf_med.generation.sampling import Sampler
from hndf_med.io.cases import Case
from hndf_med.io.discovery import find_cases
from hndf_med.io.labels import as_labels
from hndf_med.jobs.datasets import KEY, DatasetCases
from hndf_med.jobs.options import Inputs, Labels, Split
from hndf_med.jobs.register_cases import Landmarks, Method, Outputs, register_cases
from hndf_med.jobs.results import BatchResult
from hndf_med.jobs.train_cases import organ_name, train_cases
from hndf_med.model.network import organ_architecture
from hndf_med.model.organ import OrganModel
from hndf_med.settings import DiffusionSettings, Flip, Side, Space, TrainSettings
from hndf_med.shapes.reading import Reading
from hndf_med.transforms.inferers import RegistrationInferer


def reading(
    label: Labels = (),
    organ: str | None = None,
    side: Side | None = None,
    flip: Flip | None = None,
    input_space: Space | None = None,
) -> Reading:
    """The options that the first transform reads each case with."""
    labels = as_labels(label)
    return Reading(labels=labels, organ=organ or organ_name(labels), side=side, flip=flip, input_space=input_space)


def datalist(inputs: Inputs, reading: Reading, split: Split) -> list[dict[str, Case]]:
    """An item for each case among masks, meshes, folders and manifests, as the commands find them."""
    return [{KEY: case} for case in find_cases(inputs, labels=reading.labels, organ=reading.organ, split=split)]


def register_dataset(
    *,
    dataset: Dataset,
    reading: Reading,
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

    def register_case(case: Case, points: Landmarks) -> Registration:
        shape, samples = cases.load(case)
        return inferer(shape, model, landmarks=points, samples={model.organ: samples} if samples else None)

    method = Method(model, register_case, reading, inferer.fit, inferer.situs_inversus, cases.description)
    return register_cases(cases.cases, method, Path(out), outputs, landmarks=landmarks, overwrite=overwrite)


def train_representation(
    *,
    dataset: Dataset,
    reading: Reading,
    network: Model,
    out: str | Path,
    representation: TrainSettings = TrainSettings(),
    landmarks: str | Path | None = None,
    parts: bool = False,
    seed: int = 0,
    device: str = "cpu",
    overwrite: bool = False,
) -> Path:
    """`train --no-generator`, for the network's stages and vertices. The network ends with the trained weights."""
    cases = DatasetCases(dataset)
    folder = train_cases(
        cases.cases,
        cases.load_with_samples,
        loading=cases.description,
        out=out,
        organ=reading.organ or organ_name(reading.labels),
        landmarks=landmarks,
        parts=parts,
        generator=False,
        seed=seed,
        device=device,
        overwrite=overwrite,
        architecture=organ_architecture(network.organ_model),
        representation=representation,
    )
    adopt(network, load_model(folder, device))
    return folder


def train_diffusion(
    *,
    dataset: Dataset,
    model: Model,
    network: Generator,
    inferer: SeededDiffusionInferer,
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

    loading: dict[str, Any] = {**cases.description, "unet": network.unet_options, "noise": network.noise}
    folder = train_cases(
        cases.cases,
        cases.load_with_samples,
        loading=loading,
        out=out,
        base=model.organ_model,
        seed=seed,
        device=device,
        overwrite=overwrite,
        diffusion=diffusion,
        make_generator=make_generator,
    )
    adopt(network, load_model(folder, device).sampler.generator)
    return folder


def generating_model(model: Model, network: Generator, inferer: SeededDiffusionInferer) -> Model:
    """`model`, set to sample with this network and this inferer."""
    network.diffusion.inferer = inferer
    model.sampler = Sampler(model.anatomy, network)
    return model
