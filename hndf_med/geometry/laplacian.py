"""The graph Laplacian of a closed mesh, which smoothing and the energy of bending apply many times."""

import numpy as np

from hndf_med.geometry.spaces import Array, Faces, Points
from hndf_med.geometry.vectors import minus, plus, scaled
from hndf_med.kernel_cache.jit import kernel
from hndf_med.lanes import LANES, anywhere, zeros
from hndf_med.lanes.memory import entries, gather, load_rows, run, store_rows


class Laplacian:
    """(L x)_i is the sum of x_i - x_j over the neighbours j of vertex i. `valences` counts those."""

    def __init__(self, faces: Faces, vertex_count: int) -> None:
        counts = np.bincount(faces.ravel(), minlength=vertex_count)
        self.valences = counts.astype(np.float32)

        # A vertex with fewer neighbours than the most has itself in their places, which adds nothing to its sum.
        self._neighbours = np.tile(np.arange(vertex_count, dtype=np.int32), (counts.max(initial=0), 1))
        _list_neighbours(np.ascontiguousarray(faces, np.int64), counts, self._neighbours)

    def add_to(self, result: Points, values: Points, weights: Array) -> Points:
        """result += weights L values, with a weight for each vertex, all in single precision."""
        _add_differences(self._neighbours.T, self.valences, values, weights, result)
        return result


@kernel
def _list_neighbours(faces: Faces, counts: Array, neighbours: Array) -> None:
    """On a closed surface, each neighbour comes before the vertex in exactly one triangle."""
    for face in range(len(faces)):
        for corner in range(3):
            vertex = faces[face, corner]
            counts[vertex] -= 1
            neighbours[counts[vertex], vertex] = faces[face, corner - 1]


@kernel
def _add_differences(neighbours: Array, valences: Array, values: Points, weights: Array, result: Points) -> None:
    for first in range(0, len(values), LANES):
        rows = run(values, first)
        own = load_rows(values, first)
        valence = load_rows(valences, first)

        sums = zeros(), zeros(), zeros()
        place = np.intp(0)
        while anywhere(place < valence):
            sums = plus(sums, minus(own, gather(values, entries(neighbours, rows, place))))
            place += 1
        store_rows(result, first, plus(load_rows(result, first), scaled(load_rows(weights, first), sums)))
