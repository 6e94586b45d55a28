"""A generator of whole patients, for a model of several organs."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from hndf_med.generation.arrangement import Arrangement
from hndf_med.generation.base import GENERATOR_FORMAT, OrganGenerator
from hndf_med.model.weights import format_entry


class AnatomyGenerator(nn.Module):
    """Each organ's own generator, in the model's order, and the arrangement that makes them go together."""

    def __init__(self, organs: Sequence[OrganGenerator], arrangement: Arrangement) -> None:
        super().__init__()
        self.format = nn.Buffer(format_entry("generator", GENERATOR_FORMAT))
        self.organs = nn.ModuleList(organs)
        self.arrangement = arrangement

    @property
    def noise(self) -> dict[str, Any]:
        """The `timesteps` and the `schedule` that all its UNets were trained with."""
        return organ_generators(self)[0].noise


def organ_generators(generator: OrganGenerator | AnatomyGenerator) -> list[OrganGenerator]:
    """In the model's order. One organ's generator is its own only part."""
    return [part for part in generator.modules() if isinstance(part, OrganGenerator)]
