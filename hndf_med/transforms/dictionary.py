"""The dictionary forms of `hndf_med.transforms.array`. Each takes `keys`, then its array form's options."""

from collections.abc import Hashable, Mapping, Sequence
from os import PathLike
from typing import Any, Self

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import InvertibleTransform, MapTransform, Randomizable

from hndf_med.errors import InputError
from hndf_med.io.cases import Case
from hndf_med.io.labels import Label
from hndf_med.settings import Flip, SampleSettings, Side, Space
from hndf_med.shapes.load import as_case
from hndf_med.shapes.prepared import read_prepared
from hndf_med.shapes.samples import SdfSamples, unit_sphere
from hndf_med.shapes.shape import Shape
from hndf_med.transforms import array

Item = Mapping[Hashable, Any]


class OverKeys(MapTransform):
    """Applies an array transform at each key. `entries` says what that adds to the item or replaces in it."""

    def __init__(self, keys: KeysCollection, transform: Any, allow_missing_keys: bool) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform = transform

    def __call__(self, data: Item) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            result |= self.entries(result, key)
        return result

    def entries(self, item: Item, key: Hashable) -> Item:
        return {key: self.transform(item[key])}


class _InvertibleOverKeys(OverKeys, InvertibleTransform):
    def inverse(self, data: Item) -> dict[Hashable, Any]:
        return dict(data) | {key: self.transform.inverse(data[key]) for key in self.key_iterator(data)}


class LoadOrgand(_InvertibleOverKeys):
    """Replace a path by the MetaTensor or the Shape that `LoadOrgan` reads.

    With `stored_samples`, a preprocessed file's samples go to `<key>_stored`. `SampleNearSurfaced` and `SampleGridd`
    then give those, whatever their own options are, as the commands do.
    """

    def __init__(
        self,
        keys: KeysCollection,
        labels: Sequence[Label] | Label = (),
        *,
        ignore: Sequence[Label] | Label = (),
        organ: str | None = None,
        side: Side | None = None,
        flip: Flip | None = None,
        input_space: Space | None = None,
        margin: int = array.LOAD_MARGIN,
        stored_samples: bool = False,
        allow_missing_keys: bool = False,
    ) -> None:
        load = array.LoadOrgan(
            labels, ignore=ignore, organ=organ, side=side, flip=flip, input_space=input_space, margin=margin
        )
        super().__init__(keys, load, allow_missing_keys)
        self.stored_samples = stored_samples

    def entries(self, item: Item, key: Hashable) -> Item:
        source = item[key]
        entries = {key: self.transform(source)}
        if self.stored_samples and isinstance(source, Case | str | PathLike) and as_case(source).is_prepared:
            entries[f"{key}_stored"] = read_prepared(as_case(source).path)[1]
        return entries


class LoadShaped(OverKeys):
    """Replace a path by the Shape that `LoadShape` reads."""

    def __init__(
        self,
        keys: KeysCollection,
        labels: Sequence[Label] | Label = (),
        *,
        ignore: Sequence[Label] | Label = (),
        organ: str | None = None,
        side: Side | None = None,
        flip: Flip | None = None,
        input_space: Space | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        load = array.LoadShape(labels, ignore=ignore, organ=organ, side=side, flip=flip, input_space=input_space)
        super().__init__(keys, load, allow_missing_keys)


class SelectLabelsd(OverKeys):
    """Apply `SelectLabels`."""

    def __init__(
        self,
        keys: KeysCollection,
        labels: Sequence[Label] | Label,
        *,
        ignore: Sequence[Label] | Label = (),
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, array.SelectLabels(labels, ignore=ignore), allow_missing_keys)


class CropToOrgand(_InvertibleOverKeys):
    """Apply `CropToOrgan`."""

    def __init__(self, keys: KeysCollection, margin: int = 1, *, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, array.CropToOrgan(margin), allow_missing_keys)


class CleanMaskd(_InvertibleOverKeys):
    """Apply `CleanMask`."""

    def __init__(
        self,
        keys: KeysCollection,
        side: Side | None = None,
        *,
        label: Sequence[Label] | Label = (),
        ignore: Sequence[Label] | Label = (),
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, array.CleanMask(side, label=label, ignore=ignore), allow_missing_keys)


class ExtractSurfaced(OverKeys):
    """Replace a mask by the Shape that `ExtractSurface` makes."""

    def __init__(self, keys: KeysCollection, *, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, array.ExtractSurface(), allow_missing_keys)


class CheckShaped(OverKeys):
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


class NormalizeSurfaced(OverKeys):
    """Add tensors: `<key>_vertices` in the unit sphere, `<key>_faces`, and `<key>_to_patient`, the 4 x 4 way back."""

    def __init__(self, keys: KeysCollection, *, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, array.NormalizeSurface(), allow_missing_keys)

    def entries(self, item: Item, key: Hashable) -> Item:
        surface = self.transform(item[key])
        return {
            f"{key}_vertices": torch.from_numpy(surface.vertices).float(),
            f"{key}_faces": torch.tensor(surface.faces),
            f"{key}_to_patient": torch.from_numpy(unit_sphere(array.surface_of(item[key]))),
        }


class SampleNearSurfaced(Randomizable, OverKeys):
    """Add `<key>_near`, from `SampleNearSurface`."""

    def __init__(
        self,
        keys: KeysCollection,
        count: int = SampleSettings.near,
        *,
        seed: int | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, array.SampleNearSurface(count, seed=seed), allow_missing_keys)

    def set_random_state(self, seed: int | None = None, state: np.random.RandomState | None = None) -> Self:
        self.transform.set_random_state(seed, state)
        return self

    def entries(self, item: Item, key: Hashable) -> Item:
        stored = _stored(item, key)
        return {f"{key}_near": torch.tensor(stored.near) if stored else self.transform(item[key])}


class SampleGridd(OverKeys):
    """Add `<key>_grid`, from `SampleGrid`."""

    def __init__(
        self, keys: KeysCollection, size: int = SampleSettings.grid, *, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, array.SampleGrid(size), allow_missing_keys)

    def entries(self, item: Item, key: Hashable) -> Item:
        stored = _stored(item, key)
        return {f"{key}_grid": torch.tensor(stored.grid)[None] if stored else self.transform(item[key])}


def shape_and_samples(item: Item, key: Hashable = "label") -> tuple[Shape, SdfSamples | None]:
    """What the transforms have left in an item. There are samples if both samplers have run."""
    shape = item[key]
    if not isinstance(shape, Shape):
        raise InputError(
            f"the transforms leave a {type(shape).__name__} at '{key}', not a Shape. Add ExtractSurfaced to them."
        )
    if f"{key}_near" not in item or f"{key}_grid" not in item:
        return shape, None

    near, grid = (torch.as_tensor(item[f"{key}_{kind}"]).cpu().numpy() for kind in ("near", "grid"))
    return shape, SdfSamples(near, grid[0], unit_sphere(shape.surface))


def _stored(item: Item, key: Hashable) -> SdfSamples | None:
    """A preprocessed file's samples, unless a transform has moved the surface since."""
    stored: SdfSamples | None = item.get(f"{key}_stored")
    if stored and np.allclose(stored.to_patient, unit_sphere(array.surface_of(item[key])), rtol=0, atol=1e-9):
        return stored
    return None
