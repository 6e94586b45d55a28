"""Meshes, maps and masks as short text for the page. page/packing.js reads them back."""

import zlib
from base64 import b64encode
from typing import Any

import numpy as np
from scipy.sparse.csgraph import depth_first_order

from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.validity import directed_edges
from hndf_med.geometry.volume import Volume

_LEVELS = 4095  # steps of 0.05 mm on a liver


class Topology:
    """Packs values on the vertices of meshes that share a triangle list.

    Along a walk from neighbour to neighbour the values change little, and small differences compress well.
    """

    def __init__(self, surface: Surface) -> None:
        count, faces = len(surface.vertices), surface.faces
        reached = depth_first_order(directed_edges(surface), 0, return_predecessors=False)
        self._walk = np.concatenate([reached, np.setdiff1d(np.arange(count), reached)])
        self.packed = {"faces": _pack(faces.astype("<i4")), "walk": _pack(self._walk.astype("<i4"))}

    def field(self, values: Array) -> dict[str, Any]:
        """Pack (vertices,) or (vertices, channels) values. What is not finite becomes zero."""
        channels = np.nan_to_num(np.asarray(values, float)[self._walk], posinf=0, neginf=0).reshape(len(values), -1)
        low, step = channels.min(axis=0), float(np.ptp(channels, axis=0).max()) / _LEVELS or 1.0
        changes = np.diff(np.rint((channels - low) / step).astype(np.int16), axis=0, prepend=0).T.ravel()
        folded = np.where(changes < 0, -2 * changes - 1, 2 * changes)  # so that the high bytes are mostly zero
        return {
            "data": _pack(np.stack([folded & 255, folded >> 8]).astype(np.uint8)),
            "low": low.tolist(),
            "step": step,
        }


def pack_mask(mask: Volume) -> dict[str, Any]:
    return {
        "data": _pack(np.packbits(mask.voxels, axis=None)),
        "shape": mask.grid.shape,
        "to_patient": mask.affine.tolist(),
        "to_voxel": np.linalg.inv(mask.affine).tolist(),
    }


def _pack(array: Array) -> str:
    return b64encode(zlib.compress(array.tobytes())).decode()
