"""A generator of whole patients for a model of several organs, and its file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn

from hndf_med.generation.arrangement import Arrangement
from hndf_med.generation.generator import GENERATOR_FORMAT, Generator, generator_from_state, read_generator_state
from hndf_med.io.files import decoding
from hndf_med.model.anatomy import Anatomy
from hndf_med.model.packing import HEADER, under_prefix, unpack_header
from hndf_med.model.weights import format_entry, organ_states


class AnatomyGenerator(nn.Module):
    """Each organ's own generator, in the model's order, and the arrangement that makes them go together."""

    def __init__(self, organs: Sequence[Generator], arrangement: Arrangement) -> None:
        super().__init__()
        self.format = nn.Buffer(format_entry("generator", GENERATOR_FORMAT))
        self.organs = nn.ModuleList(organs)
        self.arrangement = arrangement

    @property
    def noise(self) -> dict[str, Any]:
        """The `timesteps` and the `schedule` that all its UNets were trained with."""
        return organ_generators(self)[0].noise


def organ_generators(generator: Generator | AnatomyGenerator) -> list[Generator]:
    """In the model's order. One organ's generator is its own only part."""
    return [part for part in generator.modules() if isinstance(part, Generator)]


def load_anatomy_generator(file: Path, anatomy: Anatomy) -> Generator | AnatomyGenerator:
    """The generator in `file`, for all the organs that it was trained on or for one of them."""
    state = read_generator_state(file)
    with decoding(file, "an hndf-med generator file"):
        by_hash = {unpack_header(part[HEADER])["model_hash"]: part for part in organ_states(state) or [state]}
    organs = [generator_from_state(by_hash.get(part.hash), part, file) for part in anatomy.parts]
    if len(organs) == 1:
        return organs[0]

    with decoding(file, "an hndf-med generator file"):
        arrangement = Arrangement([len(organ.gaussian.modes) for organ in organs], len(state["arrangement.loadings"]))
        arrangement.load_state_dict(under_prefix("arrangement", state))
    return AnatomyGenerator(organs, arrangement)
