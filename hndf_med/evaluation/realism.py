"""Whether generated shapes pass for real ones, judged on the shapes themselves.

Shapes are centred but neither rotated nor scaled, so size and orientation count.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hndf_med.generation.measures import form_measures, texture_measures
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.kernel_cache.jit import njit
from hndf_med.threads import parallel_map

_POINTS = 512  # on each shape, for comparing all pairs
_DENSE_POINTS = 8192  # for measuring the closest pairs again
_CANDIDATES = 8  # of those pairs, for each shape
_COPY_MARGIN = 0.9  # a copy lies within this share of the least distance from an unseen shape to a known one


@dataclass(frozen=True, eq=False)
class Profile:
    """All that the measures need of one shape. The clouds are (3, points), about the surface's centre."""

    cloud: Array
    dense: Array
    volume_ml: float
    area_cm2: float
    bend_degrees: float
    triangles: int
    form: Array
    texture: Array


@dataclass(frozen=True, eq=False)
class Nearest:
    """For each shape: the nearest known one, the distance to it, and the least of its `chamfer_mm` distances."""

    index: Array
    distance_mm: Array
    coarse_mm: Array


@dataclass(frozen=True)
class Likeness:
    """In per cent.

    Attributes:
        nna: Shapes whose nearest neighbour is of their own kind. It is 50 when the two kinds cannot be told apart.
        coverage: Real shapes that are the nearest to some generated one.
    """

    nna: float
    coverage: float


@dataclass(frozen=True)
class SizeRatios:
    """Generated over real: the median volume and area, the volumes' interquartile range, and the median bend."""

    volume: float
    area: float
    spread: float
    bend: float


def profile(surface: Surface, rng: np.random.Generator) -> Profile:
    centre = np.average(surface.vertices, axis=0, weights=surface.vertex_areas)
    dense = np.ascontiguousarray((surface.sample(_DENSE_POINTS, rng)[0] - centre).T, dtype=np.float32)
    return Profile(
        cloud=dense[:, :_POINTS].copy(),
        dense=dense,
        volume_ml=surface.volume / 1000,
        area_cm2=surface.area / 100,
        bend_degrees=sharp_bend_degrees(surface),
        triangles=len(surface.faces),
        form=form_measures(surface, rng),
        texture=texture_measures(surface),
    )


def meshed_alike(shapes: Iterable[Profile]) -> bool:
    return len({shape.triangles for shape in shapes}) == 1


def sharp_bend_degrees(surface: Surface) -> float:
    """The 99th percentile of the angle between neighbouring triangles: high with creases, low when oversmooth."""
    starts = surface.faces.ravel()
    ends = np.roll(surface.faces, -1, axis=1).ravel()
    edges = np.minimum(starts, ends) * len(surface.vertices) + np.maximum(starts, ends)
    order = np.argsort(edges)
    shared = np.flatnonzero(np.diff(edges[order]) == 0)

    normals = surface.face_normals
    cosines = np.einsum("ij,ij->i", normals[order[shared] // 3], normals[order[shared + 1] // 3])
    return float(np.percentile(np.degrees(np.arccos(cosines.clip(-1, 1))), 99)) if len(shared) else np.nan


def chamfer_mm(rows: Sequence[Profile], columns: Sequence[Profile]) -> Array:
    """(rows, columns) mean distances from a point of either cloud to the nearest point of the other."""
    clouds = np.stack([column.cloud for column in columns])
    return np.stack(list(parallel_map(lambda row: _chamfer(row.cloud, clouds), rows)))


def likeness(generated: Sequence[Profile], real: Sequence[Profile]) -> Likeness:
    """For equally many shapes."""
    count = len(real)
    both = [*generated, *real]
    distances = chamfer_mm(both, both)
    np.fill_diagonal(distances, np.inf)

    is_real = np.arange(2 * count) >= count
    own_kind = is_real[distances.argmin(axis=1)] == is_real
    covered = np.unique(distances[:count, count:].argmin(axis=1))
    return Likeness(nna=100 * float(own_kind.mean()), coverage=100 * len(covered) / count)


def size_ratios(generated: Sequence[Profile], real: Sequence[Profile]) -> SizeRatios:
    """Angles depend on the triangles' size, so the bend is NaN unless all meshes have equally many."""

    def statistics(profiles: Sequence[Profile]) -> Array:
        measures = [(shape.volume_ml, shape.area_cm2, shape.bend_degrees) for shape in profiles]
        lower, median, upper = np.percentile(measures, [25, 50, 75], axis=0)
        return np.array([*median, upper[0] - lower[0]])

    wanted = statistics(real)
    volume, area, bend, spread = (statistics(generated) / np.where(wanted > 0, wanted, np.nan)).tolist()
    return SizeRatios(volume, area, spread, bend if meshed_alike([*generated, *real]) else np.nan)


def nearest_known(shapes: Sequence[Profile], known: Sequence[Profile]) -> Nearest:
    """Two sparse clouds of one surface lie almost as far apart as two similar patients do, which can hide a copy.

    So the best few candidates are measured again, against dense clouds.
    """
    coarse_mm = chamfer_mm(shapes, known)
    candidates = coarse_mm.argsort(axis=1)[:, :_CANDIDATES]

    def refine(row: int) -> list[float]:
        shape = shapes[row]
        others = (known[column] for column in candidates[row])
        return [
            (_mean_distance(shape.cloud, other.dense) + _mean_distance(other.cloud, shape.dense)) / 2
            for other in others
        ]

    fine_mm = np.array(list(parallel_map(refine, range(len(shapes)))))
    index = candidates[np.arange(len(shapes)), fine_mm.argmin(axis=1)]
    return Nearest(index, fine_mm.min(axis=1), coarse_mm.min(axis=1))


def novelty(generated: Nearest, unseen: Nearest) -> float:
    """One when generated shapes are typically as far from the training shapes as unseen real ones are."""
    return float(np.median(generated.coarse_mm) / np.median(unseen.coarse_mm))


def are_copies(generated: Nearest, unseen: Nearest) -> Array:
    """True for each shape that is clearly nearer to a training shape than any unseen real one is."""
    return generated.distance_mm < _COPY_MARGIN * unseen.distance_mm.min()


@njit(cache=True, nogil=True)
def _chamfer(cloud: Array, others: Array) -> Array:
    distances = np.empty(len(others))
    for k in range(len(others)):
        distances[k] = (_mean_distance(cloud, others[k]) + _mean_distance(others[k], cloud)) / 2
    return distances


@njit(cache=True, nogil=True, fastmath=True)
def _mean_distance(points: Array, targets: Array) -> float:
    """Every pair is tried: for clouds this small, a loop that vectorises is many times quicker than a tree."""
    x, y, z = points[0], points[1], points[2]
    least = np.full(len(x), 1e30, np.float32)
    for j in range(targets.shape[1]):
        a, b, c = targets[0, j], targets[1, j], targets[2, j]
        for i in range(len(x)):
            dx, dy, dz = x[i] - a, y[i] - b, z[i] - c
            least[i] = min(least[i], dx * dx + dy * dy + dz * dz)
    return np.sqrt(least).mean()
