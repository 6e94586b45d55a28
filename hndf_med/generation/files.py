"""A generator's file, of any version."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from hndf_med.errors import InputError
from hndf_med.generation.anatomy_generator import AnatomyGenerator
from hndf_med.generation.arrangement import Arrangement
from hndf_med.generation.base import GENERATOR_FORMAT, OrganGenerator
from hndf_med.generation.format_1.generator import read_format_1
from hndf_med.generation.generator import Generator
from hndf_med.generation.inferer import default_inferer
from hndf_med.io.files import decoding
from hndf_med.model.anatomy import Anatomy
from hndf_med.model.organ import OrganModel
from hndf_med.model.packing import HEADER, under_prefix, unpack_header
from hndf_med.model.weights import FORMAT, format_entry, organ_states, read_versioned_state, write_state


def save_generator(generator: nn.Module, file: Path) -> None:
    """Half precision changes no sample noticeably, and halves the file."""
    state = {key: value.cpu() for key, value in generator.state_dict().items()}
    halved = {key: value.half() if value.is_floating_point() else value for key, value in state.items()}
    write_state(file, "generator", GENERATOR_FORMAT, halved)


def load_generator(file: Path, anatomy: Anatomy) -> OrganGenerator | AnatomyGenerator:
    """The generator in `file`, for all the organs that it was trained on or for one of them."""
    if not file.is_file():
        raise InputError(f"{file}: is missing, so the model has no generator. Train one with `from_=` this model.")
    state, version = read_versioned_state(file, "generator", GENERATOR_FORMAT)

    with decoding(file, "an hndf-med generator file"), torch.random.fork_rng(devices=[]):
        if version == 1:
            by_hash = {state["model_hash"]: state}
        else:
            by_hash = {unpack_header(part[HEADER])["model_hash"]: part for part in organ_states(state) or [state]}
        if any(part.hash not in by_hash for part in anatomy.parts):
            raise InputError(f"{file}: was trained for another template. Train one for this model with `from_=`.")
        if version == 1:
            return read_format_1(state, anatomy.only).requires_grad_(False)

        organs = [_organ_generator(by_hash[part.hash], part) for part in anatomy.parts]
        if len(organs) == 1:
            return organs[0]
        arrangement = Arrangement([len(organ.gaussian.modes) for organ in organs], len(state["arrangement.loadings"]))
        arrangement.load_state_dict(under_prefix("arrangement", state))
        return AnatomyGenerator(organs, arrangement)


def _organ_generator(state: Mapping[str, Tensor], model: OrganModel) -> Generator:
    """Built as its header says."""
    header = unpack_header(state[HEADER])
    inferer = default_inferer(**header["noise"])
    generator = Generator(model, len(state["gaussian.modes"]), unet=header["unet"], inferer=inferer)
    generator.load_state_dict({**state, FORMAT: format_entry("generator", GENERATOR_FORMAT)})
    return generator.requires_grad_(False)
