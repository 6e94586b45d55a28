"""Sparse linear maps over a template's vertices: derivatives, smooth waves, and the way to the triplanes and back."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from scipy import sparse
from scipy.linalg import eigh
from scipy.spatial.distance import cdist
from torch import Tensor
from torch.nn import functional

from hndf_med.flow.planes import Layout
from hndf_med.generation.measures import adjacency
from hndf_med.geometry.spaces import Array, Points, unit
from hndf_med.geometry.surface import Surface

_Multiplier: TypeAlias = Callable[[Tensor], Tensor]

_KERNEL_WIDTHS = (0.9, 2.0, 4.5, 10.0)
_JITTER = 1e-6


class SparseMap:
    """A sparse matrix that acts on a tensor's first axis, on any device."""

    def __init__(self, matrix: sparse.sparray, device: torch.device) -> None:
        self._product = _multiplier(matrix, device)
        self._transposed = _multiplier(matrix.T, device)

    def __call__(self, values: Tensor) -> Tensor:
        return _product(values, self._product, self._transposed)

    def transposed(self, values: Tensor) -> Tensor:
        return _product(values, self._transposed, self._product)


def _product(values: Tensor, product: _Multiplier, transposed: _Multiplier) -> Tensor:
    table: Tensor = _Product.apply(values.flatten(1), product, transposed)  # type: ignore[no-untyped-call]
    return table.unflatten(1, values.shape[1:])


def _multiplier(matrix: sparse.sparray, device: torch.device) -> _Multiplier:
    """An embedding bag sums weighted rows of a table. Every device has it, which is not so of sparse tensors."""
    rows = sparse.csr_array(matrix)
    columns = torch.tensor(rows.indices).long().to(device)
    starts = torch.tensor(rows.indptr[:-1]).long().to(device)
    values = single(rows.data, device)
    return lambda table: functional.embedding_bag(
        columns, table.contiguous(), starts, mode="sum", per_sample_weights=values
    )


class _Product(torch.autograd.Function):
    """The gradient is the transpose's product, which is quicker than autograd's scatter and always sums alike."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, product: _Multiplier, transposed: object) -> Tensor:
        ctx.transposed = transposed
        return product(table)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.transposed(upstream), None, None


def single(values: Array, device: torch.device) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(values, np.float32)).to(device)


def tangents(surface: Surface) -> Array:
    """(2, vertices, 3) unit vectors whose cross product is the normal."""
    normals = surface.vertex_normals
    first = unit(np.cross(normals, np.eye(3)[np.abs(normals).argmin(1)]))
    return np.stack([first, np.cross(normals, first)])


def derivatives(surface: Surface) -> sparse.csr_array:
    """(2 x vertices, vertices): a field's slope along each of the `tangents`, by least squares over the neighbours."""
    centres, neighbours = adjacency(surface).nonzero()
    offsets = surface.vertices[neighbours] - surface.vertices[centres]

    def along(tangent: Array) -> sparse.csr_array:
        runs = np.einsum("ij,ij->i", offsets, tangent[centres])
        weights = sparse.csr_array((runs / np.bincount(centres, runs**2)[centres], (centres, neighbours)))
        return weights - sparse.diags_array(weights.sum(1))

    return sparse.vstack([along(tangent) for tangent in tangents(surface)], format="csr")


def signed_sums(indices: Array, signs: Sequence[float], columns: int) -> sparse.csr_array:
    """The matrix whose row i has the `signs` in the columns `indices[i]`."""
    rows = np.repeat(np.arange(len(indices)), len(signs))
    return sparse.csr_array((np.tile(signs, len(indices)), (rows, indices.ravel())), shape=(len(indices), columns))


def smooth_waves(surface: Surface, count: int) -> Array:
    """(vertices, count) functions of space, the longest first: a power-law kernel's eigenvectors, by Nystrom's method.

    They go by distance in space and not along the surface, so both sides of a thin part move together.
    """
    vertices = surface.vertices
    centres = vertices[_spread_evenly(vertices, count)]
    squares = cdist(vertices, centres, "sqeuclidean") * count / surface.area  # in the centres' spacing
    kernel = np.sum([width**3 * np.exp(-squares / (2 * width**2)) for width in _KERNEL_WIDTHS], axis=0)

    among_centres = kernel[squares.argmin(0)]
    waves = kernel @ eigh(kernel.T @ kernel, among_centres + _JITTER * np.eye(count))[1][:, ::-1]

    # An eigenvector's sign is the library's choice, and stored weights must mean the same on every machine.
    return np.asarray(waves * np.sign(np.cos(np.arange(len(vertices))) @ waves))


def _spread_evenly(points: Points, count: int) -> list[int]:
    """Farthest-point sampling."""
    chosen = [0]
    squares = np.full(len(points), np.inf)
    while len(chosen) < count:
        squares = np.minimum(squares, cdist(points[chosen[-1:]], points, "sqeuclidean")[0])
        chosen.append(int(squares.argmax()))
    return chosen


def triplane_lookup(surface: Surface, layout: Layout, shape: tuple[int, int]) -> sparse.csr_array:
    """(vertices, rows x columns x 2 sides): bilinear lookups in the three planes of an image of that `shape`.

    As under `FacingDecoder`, a vertex reads the side that it faces. A plane's weight is the squared component of the
    normal across it, so each row sums to one.
    """
    texels = layout.texels(torch.tensor(surface.vertices)).numpy()
    across = surface.vertex_normals.T[::-1]  # xy faces z, xz faces y, and zy faces x

    corners = np.floor(texels).astype(int) + np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[:, None, None]
    weights = across**2 * (1 - np.abs(texels - corners)).prod(-1)
    places = 2 * np.ravel_multi_index(tuple(np.moveaxis(corners, -1, 0)), shape, mode="clip") + (across < 0)

    vertices = np.broadcast_to(np.arange(len(surface.vertices)), weights.shape)
    entries = weights.ravel(), (vertices.ravel(), places.ravel())
    return sparse.csr_array(entries, shape=(len(surface.vertices), 2 * shape[0] * shape[1]))
