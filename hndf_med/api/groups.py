"""The results for all of a model's organs, by name."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Generic, Literal, TypeVar

import numpy as np

from hndf_med.api.display import as_html
from hndf_med.api.results import Registration, Sample, checked_spacing
from hndf_med.errors import InputError
from hndf_med.geometry.resampling import paste
from hndf_med.geometry.surface import Surface, joined
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxelise import grid_round, label_map
from hndf_med.settings import Space

if TYPE_CHECKING:
    from pyvista import MultiBlock

Result = TypeVar("Result", Registration, Sample)


class _ByOrgan(Mapping[str, Result], Generic[Result]):
    """No two organs cross, and none lies inside another.

    Attributes:
        labels: Each of the model's organs' value in a label map.
    """

    def __init__(self, results: Mapping[str, Result], labels: Mapping[str, int]) -> None:
        self._results: dict[str, Result] = dict(results)
        self.labels = dict(labels)

    def __getitem__(self, organ: str) -> Result:
        return self._results[organ]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._results})"

    @property
    def surface(self) -> Surface:
        """All the organs as one mesh."""
        return joined([result.surface for result in self.values()])

    def to_pyvista(self, space: Space = "LPS") -> "MultiBlock":
        """A named block for each organ."""
        import pyvista

        return pyvista.MultiBlock({organ: result.to_pyvista(space) for organ, result in self.items()})

    def label_map(self, grid: Grid) -> Volume:
        """The organs on any grid, each with its value in `labels`."""
        return label_map({self.labels[organ]: result.surface for organ, result in self.items()}, grid)


class Registrations(_ByOrgan[Registration]):
    """One patient's organs that have a mesh: a mapping from each name to its `Registration`.

    Attributes:
        failures: Why each of the others has none, such as that the scan does not show it.
    """

    def __init__(
        self, results: Mapping[str, Registration], failures: Mapping[str, InputError], labels: Mapping[str, int]
    ) -> None:
        super().__init__(results, labels)
        self.failures = dict(failures)

    @staticmethod
    def of(result: "Registration | Registrations") -> "Registrations":
        """One organ's result as a group of one, for code that serves any model."""
        if isinstance(result, Registrations):
            return result
        organ = result.warp.model.organ
        return Registrations({organ: result}, {}, {organ: 1})

    @property
    def status(self) -> Literal["ok", "warning"]:
        """ "warning" if any organ has a warning or has failed."""
        return "warning" if self.warnings else "ok"

    @property
    def warnings(self) -> tuple[str, ...]:
        """Every organ's warnings and failures, each after the organ's name."""
        warned = (f"{organ}: {warning}" for organ, result in self.items() for warning in result.warnings)
        return (*warned, *(f"{organ}: {error}" for organ, error in self.failures.items()))

    @cached_property
    def mask(self) -> Volume:
        """Each organ's `mask`, in one label map on the input's whole grid. Meshes get an upright one."""
        grids = (result.shape.grid for result in self.values() if result.shape.grid)
        grid = next(grids, None) or grid_round(self.surface)

        values = np.array([self.labels[organ] for organ in self])
        labels = Volume(np.zeros(grid.shape, np.min_scalar_type(values.max()), order="F"), grid.affine)
        for value, result in zip(values.astype(labels.voxels.dtype), self.values(), strict=True):
            own = result.cropped_mask(grid)
            paste(labels, Volume(own.voxels * value, own.affine), own)
        return labels

    def _repr_html_(self) -> str:
        return as_html(self.surface, f"{', '.join(self)}: {self.status}", self.warnings)


class Samples(_ByOrgan[Sample]):
    """One synthetic patient's organs: a mapping from each name to its `Sample`."""

    @staticmethod
    def of(sample: "Sample | Samples") -> "Samples":
        """One organ as a group of one, for code that serves any model."""
        if isinstance(sample, Samples):
            return sample
        organ = sample.warp.model.organ
        return Samples({organ: sample}, {organ: 1})

    def mask(self, spacing_mm: Sequence[float] | float) -> Volume:
        """A label map on an upright grid, whose voxel size is one number, or three for x, y and z."""
        template = joined([result.warp.model.template_mm for result in self.values()])
        return self.label_map(grid_round(self.surface, checked_spacing(spacing_mm, template)))

    def _repr_html_(self) -> str:
        return as_html(self.surface, f"Synthetic: {', '.join(self)}")
