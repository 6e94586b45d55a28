"""Lets MONAI's data sets and loaders carry the values that the transforms leave in an item.

`PersistentDataset` reads its cache with `torch.load(weights_only=True)`, which refuses NumPy arrays and unknown
classes. Allowing NumPy's own unpickling would loosen every such load in the process. So our classes are pickled with
their arrays as `.npy` bytes, and only the function that reads those is allowed.
"""

import copyreg
from dataclasses import fields
from io import BytesIO
from typing import Any

import numpy as np
import torch
from monai.utils import TraceKeys
from torch.utils.data._utils.collate import default_collate_fn_map

from hndf_med.api.results import Registration
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.io.images import NiftiForms
from hndf_med.shapes.samples import SdfSamples
from hndf_med.shapes.shape import Shape

_CLASSES: dict[str, Any] = {kind.__name__: kind for kind in (Shape, Surface, Volume, Grid, NiftiForms, SdfSamples)}


def allow_in_items() -> None:
    """Make our classes loadable from a cache, and let a batch hold them as a list."""
    for kind in _CLASSES.values():
        copyreg.pickle(kind, _reduced)
        default_collate_fn_map[kind] = _as_list
    default_collate_fn_map[Registration] = _as_list
    torch.serialization.add_safe_globals([_restored, TraceKeys])  # the keys of a MetaTensor's applied operations


def _reduced(value: Any) -> tuple[Any, ...]:
    packed = {field.name: _packed(getattr(value, field.name)) for field in fields(value)}
    return _restored, (type(value).__name__, packed)


def _packed(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        np.save(buffer := BytesIO(), value, allow_pickle=False)
        return buffer.getvalue()
    if isinstance(value, tuple):
        return tuple(part.item() if isinstance(part, np.generic) else part for part in value)
    return value


def _restored(name: str, packed: dict[str, Any]) -> Any:
    arrays = {key: np.load(BytesIO(value)) for key, value in packed.items() if isinstance(value, bytes)}
    return _CLASSES[name](**(packed | arrays))


def _as_list(batch: list[Any], *, collate_fn_map: Any = None) -> list[Any]:
    return list(batch)
