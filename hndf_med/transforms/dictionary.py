"""The dictionary forms of `hndf_med.transforms.array`. Each takes `keys`, then its array form's options."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, Randomizable

from hndf_med.io.labels import Label
from hndf_med.settings import Flip, SampleSettings, Side
from hndf_med.shapes.samples import unit_sphere
from hndf_med.transforms import array


class _OverKeys(MapTransform):
    def __init__(self, keys: KeysCollection, transform: Any, allow_missing_keys: bool) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform = transform

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            result |= self._entries(key, result[key])
        return result

    def _entries(self, key: Hashable, value: Any) -> dict[Hashable, Any]:
        return {key: self.transform(value)}


class LoadOrgand(_OverKeys):
    """Replace a path by the MetaTensor that `LoadOrgan` reads."""

    def __init__(
        self,
        keys: KeysCollection,
        labels: Sequence[Label] | Label = (),
        *,
        flip: Flip | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, array.LoadOrgan(labels, flip=flip), allow_missing_keys)


class LoadShaped(_OverKeys):
    """Replace a path by the Shape that `LoadShape` reads."""

    def __init__(
        self,
        keys: KeysCollection,
        labels: Sequence[Label] | Label = (),
        *,
        side: Side | None = None,
        flip: Flip | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, array.LoadShape(labels, side=side, flip=flip), allow_missing_keys)


class SelectLabelsd(_OverKeys):
    """Apply `SelectLabels`."""

    def __init__(
        self, keys: KeysCollection, labels: Sequence[Label] | Label, *, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, array.SelectLabels(labels), allow_missing_keys)


class CropToOrgand(_OverKeys):
    """Apply `CropToOrgan`."""

    def __init__(self, keys: KeysCollection, margin: int = 1, *, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, array.CropToOrgan(margin), allow_missing_keys)


class CleanMaskd(_OverKeys):
    """Apply `CleanMask`."""

    def __init__(self, keys: KeysCollection, side: Side | None = None, *, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, array.CleanMask(side), allow_missing_keys)


class ExtractSurfaced(_OverKeys):
    """Replace a mask by the Shape that `ExtractSurface` makes."""

    def __init__(self, keys: KeysCollection, *, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, array.ExtractSurface(), allow_missing_keys)


class CheckShaped(_OverKeys):
    """Apply `CheckShape`."""

    def __init__(
        self,
        keys: KeysCollection,
        volume_ml: Sequence[float] = (0, np.inf),
        max_spacing_mm: float = np.inf,
        *,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, array.CheckShape(volume_ml, max_spacing_mm), allow_missing_keys)


class NormalizeSurfaced(_OverKeys):
    """Add tensors: `<key>_vertices` in the unit sphere, `<key>_faces`, and `<key>_to_patient`, the 4 x 4 way back."""

    def __init__(self, keys: KeysCollection, *, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, array.NormalizeSurface(), allow_missing_keys)

    def _entries(self, key: Hashable, value: Any) -> dict[Hashable, Any]:
        surface = self.transform(value)
        return {
            f"{key}_vertices": torch.from_numpy(surface.vertices).float(),
            f"{key}_faces": torch.from_numpy(surface.faces),
            f"{key}_to_patient": torch.from_numpy(unit_sphere(array.surface_of(value))),
        }


class SampleNearSurfaced(Randomizable, _OverKeys):
    """Add `<key>_near`, from `SampleNearSurface`."""

    def __init__(
        self, keys: KeysCollection, count: int = SampleSettings.near, *, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, array.SampleNearSurface(count), allow_missing_keys)

    def set_random_state(self, seed: int | None = None, state: np.random.RandomState | None = None) -> Self:
        self.transform.set_random_state(seed, state)
        return self

    def _entries(self, key: Hashable, value: Any) -> dict[Hashable, Any]:
        return {f"{key}_near": self.transform(value)}


class SampleGridd(_OverKeys):
    """Add `<key>_grid`, from `SampleGrid`."""

    def __init__(
        self, keys: KeysCollection, size: int = SampleSettings.grid, *, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, array.SampleGrid(size), allow_missing_keys)

    def _entries(self, key: Hashable, value: Any) -> dict[Hashable, Any]:
        return {f"{key}_grid": self.transform(value)}
