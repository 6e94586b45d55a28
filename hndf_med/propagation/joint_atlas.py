"""The atlases of a template's organs as one. Their sites do not overlap, and each has its own number of cases."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.resampling import resampled
from hndf_med.geometry.spaces import Array, affine_from, apply_affine
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.io.labels import ALL, name_key
from hndf_med.propagation.atlas import Atlas, LabelCount, Vote
from hndf_med.propagation.organs import MappedOrgan


@dataclass(frozen=True, eq=False)
class JointAtlas:
    """`parts` go by organ, and lack the organs on which no case voted."""

    template: MappedOrgan
    parts: Mapping[str, Atlas]

    @property
    def labels(self) -> dict[int, dict[str, LabelCount]]:
        """Each label's counts, by the organs in or against which it lies."""
        labels: dict[int, dict[str, LabelCount]] = {}
        for organ, atlas in self.parts.items():
            for label in atlas.labels:
                labels.setdefault(label.value, {})[organ] = label
        return dict(sorted(labels.items()))

    def description(self, value: int) -> str:
        return max((label.description for label in self.labels[value].values()), key=len)

    def chosen(self, wanted: Sequence[str]) -> list[int]:
        """The labels with these numbers or names. All, if none is given."""
        keys = set(map(name_key, wanted))
        known = {value: {key for label in own.values() for key in label.keys} for value, own in self.labels.items()}
        if not keys or ALL in keys:
            return list(known)
        if missing := sorted(keys.difference(*known.values())):
            found = ", ".join(map(self.description, known))
            raise InputError(f"no case has label {missing[0]} in or against the organ. Choose `label=` among {found}.")
        return [value for value, own in known.items() if keys & own]

    def vote(self) -> Vote:
        votes = {organ: atlas.vote() for organ, atlas in self.parts.items()}

        def on_vertices(values: Callable[[Vote], Array]) -> Array:
            return self._on_vertices({organ: values(vote) for organ, vote in votes.items()})

        return Vote(
            self._merged([vote.labels for vote in votes.values()]),
            self._merged([vote.agreement for vote in votes.values()]),
            on_vertices(lambda vote: vote.vertex_labels),
            on_vertices(lambda vote: vote.vertex_agreement),
        )

    def frequency(self, value: int) -> Volume:
        return self._merged([self.parts[organ].frequency(label) for organ, label in self.labels[value].items()])

    def projected_frequency(self, value: int) -> Array:
        counts = self.labels[value].items()
        return self._on_vertices({organ: self.parts[organ].projected_frequency(label) for organ, label in counts})

    def _on_vertices(self, values: Mapping[str, Array]) -> Array:
        """Zero on the other organs."""
        dtype = np.result_type(*values.values())
        organs = self.template.organs.items()
        return np.concatenate([values.get(name, np.zeros(len(own.surface.vertices), dtype)) for name, own in organs])

    def _merged(self, volumes: Sequence[Volume]) -> Volume:
        """On the template's grid, widened to hold them all. They share its lattice, and are zero off their sites."""
        own = self.template.grid
        corners = np.concatenate([own.corners, *(volume.grid.corners for volume in volumes)])
        in_voxels = np.rint(apply_affine(np.linalg.inv(own.affine), corners)).astype(int)
        shape = np.ptp(in_voxels, axis=0) + 1
        grid = Grid(tuple(shape.tolist()), own.affine @ affine_from(np.eye(3), in_voxels.min(axis=0)))

        merged = np.zeros(grid.shape, np.result_type(*(volume.voxels for volume in volumes)), order="F")
        for volume in volumes:
            np.maximum(merged, resampled(volume, grid), out=merged)
        return Volume(merged, grid.affine)
