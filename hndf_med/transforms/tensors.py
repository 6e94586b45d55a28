"""From an organ's voxels to a MetaTensor, and between grids whose voxels coincide."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import InvertibleTransform
from monai.utils import TraceKeys
from torch.nn import functional

from hndf_med.geometry.spaces import LPS_TO_RAS, Affine
from hndf_med.geometry.volume import Grid
from hndf_med.io.memory import FILE_KEY, tensor_space
from hndf_med.shapes.selection import META_KEYS, Selection


def labels_tensor(selection: Selection, grid: Grid, source: MetaTensor) -> MetaTensor:
    """The chosen labels as (1, I, J, K) on `grid`, with the metadata and the applied operations of `source`."""
    labels = selection.organ.labels
    values = torch.from_numpy(labels.voxels if labels.voxels.dtype == np.uint8 else labels.voxels.astype(np.int32))
    values = regridded(values[None], labels.affine, grid).to(source.device)
    return derived(source, values, tensor_space(source) @ grid.affine, selection.as_meta())


def derived(source: MetaTensor, values: torch.Tensor, affine: Affine, meta: dict[str, Any]) -> MetaTensor:
    """New values and a new affine, under a copy of what else `source` knows, with `meta` added."""
    meta = deepcopy(source.meta) | meta | {"affine": torch.from_numpy(affine)}
    return MetaTensor(values, meta=meta, applied_operations=deepcopy(source.applied_operations))


def file_header(path: str, grid: Grid) -> MetaTensor:
    """A tensor without voxels, with the metadata by which MONAI's `SaveImage` finds the way back to a file's grid."""
    affine = torch.from_numpy(LPS_TO_RAS @ grid.affine)
    meta = {
        FILE_KEY: path,
        "original_affine": affine.clone(),
        "spatial_shape": torch.tensor(grid.shape),
        "original_channel_dim": 0,
    }
    return MetaTensor(torch.empty(1, 0, 0, 0), affine, meta)


def regridded(values: torch.Tensor, affine: Affine, grid: Grid) -> torch.Tensor:
    """Reorder, flip, crop and pad (channels, I, J, K) values that lie at `affine`. Nothing is interpolated."""
    to_grid = np.rint(np.linalg.solve(grid.affine, affine)).astype(int)
    values = values.permute(0, *(1 + np.abs(to_grid[:3, :3]).argmax(1)).tolist())

    padding: list[int] = []  # negative amounts crop
    for axis, size in enumerate(grid.shape):
        length = values.shape[1 + axis]
        start = int(to_grid[axis, 3])
        if to_grid[axis, :3].sum() < 0:
            values = values.flip(1 + axis)
            start -= length - 1
        padding = [start, int(size) - start - length, *padding]
    return functional.pad(values, padding)


class Regridding(InvertibleTransform):
    """A transform that crops or reorients. Its inverse puts any channels back on the input's grid, in zeros."""

    def traced(self, result: MetaTensor, source: MetaTensor, shape: tuple[int, ...], place: Affine) -> MetaTensor:
        """Record that `result`, which lies at `place` in LPS, was cut from `source`, whose grid has `shape`."""
        details = {
            "src_affine": source.affine.tolist(),
            "place": (tensor_space(source) @ place).tolist(),
            "meta": {key: source.meta[key] for key in META_KEYS if key in source.meta},
        }
        self.push_transform(result, orig_size=tuple(map(int, shape)), extra_info=details)
        return result

    def inverse(self, data: Any) -> Any:
        if not isinstance(data, MetaTensor):
            return data

        result = data.clone()
        operation = self.pop_transform(result)
        details = operation[TraceKeys.EXTRA_INFO]
        for key in META_KEYS:
            result.meta.pop(key, None)

        grid = Grid(tuple(operation[TraceKeys.ORIG_SIZE]), np.array(details["src_affine"]))
        values = regridded(result.as_tensor(), np.array(details["place"]), grid)
        return derived(result, values, grid.affine, details["meta"])
