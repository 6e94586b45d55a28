"""A template of named organs. A model of one organ is an anatomy with one part."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import torch

from hndf_med.errors import InputError
from hndf_med.model.layout import Layout
from hndf_med.model.organ import OrganModel
from hndf_med.threads import parallel_map


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Each organ has its own template and flow, since neighbours slide past each other.

    Attributes:
        parts: The organs, whose `template_mm` all lie in one space, each in its place.
        layout: How they lie among each other in the cohort. One organ has none.
    """

    parts: Sequence[OrganModel]
    layout: Layout | None = None

    @cached_property
    def organs(self) -> Mapping[str, OrganModel]:
        return {part.organ: part for part in self.parts}

    @property
    def only(self) -> OrganModel:
        """The organ of a model that has one."""
        if len(self.parts) > 1:
            raise InputError(f"this takes one organ, and the model has several: {', '.join(self.organs)}.")
        return self.parts[0]

    def part(self, organ: str | None) -> OrganModel:
        """The organ of that name. A model of one organ needs no name."""
        if organ and organ in self.organs:
            return self.organs[organ]
        if organ or len(self.parts) > 1:
            raise InputError(f"choose one of the model's organs with `organ=`: {', '.join(self.organs)}.")
        return self.only

    @cached_property
    def hash(self) -> str:
        if self.layout is None:
            return self.only.hash
        digest = hashlib.sha256(" ".join(part.hash for part in self.parts).encode())
        for array in asdict(self.layout).values():
            digest.update(array.tobytes())
        return digest.hexdigest()

    def with_vertices(self, count: int | None) -> "Anatomy":
        """The same anatomy with another mesh of each template."""
        parts = list(parallel_map(lambda part: part.with_vertices(count), self.parts))
        return self if parts == list(self.parts) else replace(self, parts=parts)

    def on(self, device: torch.device) -> "Anatomy":
        return replace(self, parts=[part.on(device) for part in self.parts])
