"""Meshes, maps and masks as short text for the page. page/packing.js reads them back."""

import zlib
from base64 import b64encode
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components, depth_first_order

from hndf_med.geometry.meshing import mask_surface
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.validity import directed_edges
from hndf_med.geometry.volume import Volume
from hndf_med.geometry.voxels import Pieces, bounding_box, central_voxel, cropped, mask_volume_ml
from hndf_med.report.numbers import format_figures

_LEVELS = 4095  # steps of 0.05 mm on a liver
_LARGE_SHARE = 0.01  # of the organ. Less than this is a speck, for which the views make no room
_MOST_SURFACES = 20  # of dropped pieces. A speckled mask has thousands, which only the slices show
_LEAST_SURFACE = 0.05  # of the largest dropped piece, so that a far speck does not stretch the view of a large one


@dataclass(frozen=True)
class PackedTopology:
    faces: str
    walk: str


@dataclass(frozen=True)
class PackedField:
    """A channel's values are its `low` plus `step` times the running sum of its whole numbers in `data`."""

    data: str
    low: list[float]
    step: float


@dataclass(frozen=True)
class PackedMask:
    data: str
    shape: tuple[int, ...]
    to_patient: Array
    to_voxel: Array


@dataclass(frozen=True)
class PackedPieces:
    """What was dropped from a mask, as voxels, and its main pieces as a surface.

    Attributes:
        inside: A point in the largest piece.
        large: Whether the views should make room for it, and the slices open there.
    """

    mask: PackedMask
    topology: PackedTopology
    vertices: PackedField
    inside: Array
    large: bool
    legend: str

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(map(len, (self.mask.data, self.topology.faces, self.topology.walk, self.vertices.data)))


class Topology:
    """Packs values on the vertices of meshes that share a triangle list.

    Along a walk from neighbour to neighbour the values change little, and small differences compress well.
    """

    def __init__(self, surface: Surface) -> None:
        edges = directed_edges(surface)
        starts = np.unique(connected_components(edges, connection="strong")[1], return_index=True)[1]
        walks = np.concatenate([depth_first_order(edges, start, return_predecessors=False) for start in starts])
        self._walk = walks[np.sort(np.unique(walks, return_index=True)[1])]
        self.packed = PackedTopology(_deflated(surface.faces.astype("<i4")), _deflated(self._walk.astype("<i4")))

    def field(self, values: Array) -> PackedField:
        """Pack (vertices,) or (vertices, channels) values. What is not finite becomes zero."""
        walked = np.asarray(values, float)[self._walk].reshape(len(values), -1)
        channels = np.nan_to_num(walked, posinf=0, neginf=0)

        low = channels.min(axis=0)
        step = float(np.ptp(channels, axis=0).max()) / _LEVELS or 1.0
        levels = np.rint((channels - low) / step).astype(np.int16)

        changes = np.diff(levels, axis=0, prepend=0).T.ravel()
        zigzag = np.where(changes < 0, -2 * changes - 1, 2 * changes)  # so that the high bytes are mostly zero
        low_and_high_bytes = np.stack([zigzag & 255, zigzag >> 8]).astype(np.uint8)
        return PackedField(_deflated(low_and_high_bytes), low.tolist(), step)


def pack_mask(mask: Volume) -> PackedMask:
    bits = np.packbits(mask.voxels, axis=None)
    return PackedMask(_deflated(bits), mask.grid.shape, mask.affine, np.linalg.inv(mask.affine))


def pack_dropped(dropped: Volume, kept: Volume) -> PackedPieces:
    """The voxels that cleaning left out of the mask `kept`."""
    dropped = cropped(dropped, margin=1)
    pieces = Pieces.of(dropped.voxels)
    sizes = pieces.sizes
    largest_first = np.argsort(-sizes, kind="stable")[:_MOST_SURFACES]
    main = largest_first[sizes[largest_first] >= _LEAST_SURFACE * sizes.max()]

    def volume_of(chosen: Array) -> Volume:
        voxels = pieces.mask(np.isin(pieces.piece, chosen))
        return cropped(Volume(voxels, dropped.affine), bounding_box(voxels) or (), margin=1)

    surface = mask_surface(volume_of(main))
    topology = Topology(surface)
    volume_ml = mask_volume_ml(dropped)

    return PackedPieces(
        mask=pack_mask(dropped),
        topology=topology.packed,
        vertices=topology.field(surface.vertices),
        inside=central_voxel(volume_of(main[:1])),
        large=volume_ml >= _LARGE_SHARE * mask_volume_ml(kept),
        legend=f"Dropped from the mask, and not fitted ({format_figures(volume_ml, 2)} mL)",
    )


def _deflated(array: Array) -> str:
    return b64encode(zlib.compress(array.tobytes())).decode()
