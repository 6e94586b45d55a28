"""Synthetic organs as masks of one size, for a segmentation network to train on."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import Dataset, MetaTensor
from monai.transforms import Compose

from hndf_med.api.groups import Samples
from hndf_med.api.model import Model
from hndf_med.api.results import checked_spacing
from hndf_med.errors import InputError, refuse
from hndf_med.geometry.spaces import LPS_TO_RAS, Array, affine_from
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Grid
from hndf_med.transforms.dictionary import OverKeys
from hndf_med.transforms.tensors import file_header
from hndf_med.transforms.with_model import ModelTransform

_VOXELS_ALONG = 80  # the template's length, at the default spacing
_ROOM = 2  # the default grid's sides over the template's, which leaves room for nearly every organ
_SIZE_STEP = 16  # a UNet with four levels of stride 2 needs sizes that this divides
_DRAWS = 10  # for one mask, before the grid is called too small
_SPARE_NUMBERS = 10**9  # the organs that stand in for one that does not fit are numbered this far apart


class SynthesizeMask(ModelTransform):
    """From a number to the mask of `model.sample(seed, number=number)`: float (1, I, J, K), with RAS axes.

    Several organs are numbered from 1, in the order of `model.organ_names`.

    The organ lies in the middle of the grid, and is never cropped. One that does not fit is replaced, with a warning,
    by another that the same number always gives.

    Args:
        model: A shipped model's name, a trained model's folder, or a loaded model.
        spatial_size: The grid's voxels, as one number or three. By default, room for nearly every organ.
        spacing_mm: The voxel size, as one number or three. By default, about an 80th of the organ's length.
        seed: Another seed gives other organs.
        volume_ml: Give every organ this volume.
        device: Where to load a model that is given by name.
    """

    def __init__(
        self,
        model: Model | str | Path,
        *,
        spatial_size: Sequence[int] | int | None = None,
        spacing_mm: Sequence[float] | float | None = None,
        seed: int = 0,
        volume_ml: float | None = None,
        device: str = "cpu",
    ) -> None:
        super().__init__(model, device)
        self.seed = seed
        self.volume_ml = volume_ml

        self._name = self.model.organ if len(self.model.organ_names) == 1 else "patient"

        template = self.model.template
        growth = 1.0 if volume_ml is None else np.cbrt(1000 * volume_ml / template.volume)
        typical = template.with_vertices(template.vertices * growth)
        extent_mm = np.ptp(typical.vertices, axis=0)

        if spacing_mm is None:
            spacing_mm = float(f"{extent_mm.max() / _VOXELS_ALONG:.1g}")
        self.spacing_mm = np.broadcast_to(checked_spacing(spacing_mm, template), 3).astype(float)

        roomy = np.ceil(_ROOM * extent_mm / self.spacing_mm / _SIZE_STEP).astype(int) * _SIZE_STEP
        size = roomy if spatial_size is None else np.ravel(spatial_size)
        refuse(
            (len(size) not in (1, 3) or size.dtype.kind not in "iu", "`spatial_size=` takes one whole number or three.")
        )
        self.spatial_size = tuple(np.broadcast_to(size, 3).tolist())

        self._remedy = f"Use `spatial_size={tuple(roomy.tolist())}` or more, or a larger `spacing_mm=`."
        refuse((not self._fits(typical), f"a typical {self._name} does not fit {self._room}. {self._remedy}"))

    def __call__(self, number: int) -> MetaTensor:
        samples = self._samples(int(number))
        surface = samples.surface

        linear = LPS_TO_RAS[:3, :3] * self.spacing_mm
        middle = np.subtract(self.spatial_size, 1) / 2
        grid = Grid(self.spatial_size, affine_from(linear, surface.box_centre - linear @ middle))

        values = torch.from_numpy(np.ascontiguousarray(samples.label_map(grid).voxels, np.float32))
        return MetaTensor(values[None], meta=file_header(f"{self._name}_{self.seed}_{number}", grid).meta)

    def _samples(self, number: int) -> Samples:
        for draw in range(_DRAWS):
            sample = self.model.sample(self.seed, number=number + draw * _SPARE_NUMBERS, volume_ml=self.volume_ml)
            if self._fits(sample.surface):
                return Samples.of(sample)
            problem = f"a synthetic {self._name} does not fit {self._room} and is replaced, which favours small ones"
            warnings.warn(f"{problem}. {self._remedy}", stacklevel=2)
        raise InputError(f"none of {_DRAWS} synthetic organs fits {self._room}. {self._remedy}")

    def _fits(self, surface: Surface) -> bool:
        """Whether the outermost voxels stay empty."""
        extent: Array = np.ptp(surface.vertices, axis=0) / self.spacing_mm
        return bool((extent < np.subtract(self.spatial_size, 1)).all())

    @property
    def _room(self) -> str:
        spacing = " x ".join(f"{side:g}" for side in self.spacing_mm)
        return f"{' x '.join(map(str, self.spatial_size))} voxels of {spacing} mm"


class SynthesizeMaskd(OverKeys):
    """Replace a number by the mask that `SynthesizeMask` makes with `options`."""

    def __init__(
        self, keys: KeysCollection, model: Model | str | Path, *, allow_missing_keys: bool = False, **options: Any
    ) -> None:
        super().__init__(keys, SynthesizeMask(model, **options), allow_missing_keys)


class SyntheticMasks(Dataset):
    """Items {"label": mask}, made when they are asked for. The same index and seed always give the same mask.

    To make each only once, give this data set's `data` and `transform` to a `CacheDataset` or a `PersistentDataset`.

    Example:
        >>> SyntheticMasks("pancreas", 1000, spatial_size=96, spacing_mm=2.5)[0]["label"].shape
        torch.Size([1, 96, 96, 96])

    Args:
        model: A shipped model's name, a trained model's folder, or a loaded model.
        count: The number of masks.
        transform: Applied to each item.

    The other options are those of `SynthesizeMask`.
    """

    def __init__(
        self,
        model: Model | str | Path,
        count: int,
        *,
        spatial_size: Sequence[int] | int | None = None,
        spacing_mm: Sequence[float] | float | None = None,
        seed: int = 0,
        volume_ml: float | None = None,
        transform: Sequence[Callable[..., Any]] | Callable[..., Any] | None = None,
        device: str = "cpu",
    ) -> None:
        refuse((count < 1, "`count=` is 1 or more."))
        synthesize = SynthesizeMaskd(
            "label",
            model,
            spatial_size=spatial_size,
            spacing_mm=spacing_mm,
            seed=seed,
            volume_ml=volume_ml,
            device=device,
        )
        items = [{"label": number, "seed": seed} for number in range(count)]  # a PersistentDataset's keys
        super().__init__(items, synthesize)
        if transform is not None:  # added afterwards, because a new Compose would seed it afresh
            self.transform.transforms += (transform if callable(transform) else Compose(transform),)
