"""Where on the surface a group or a number has an effect.

The offset along the mean's normal is what is tested, since sliding within the surface does not change it. But organs
bend by far more than most lumps are high. A vertex and its neighbours bend together, so its relief, the offset less
its neighbourhood's, is several times quieter, and shows lumps that the offset alone would miss.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from hndf_med.analysis.available_cases import Subset, available_subsets
from hndf_med.analysis.linear_model import LinearModel
from hndf_med.analysis.permutation import PermutationResult, joined_results, root_mean_square, shuffled_test
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface

_NEIGHBOURHOOD = 0.065  # the Gaussian's width, over the square root of the organ's area
_ANCHORS = 1000  # vertices that stand for the rest in a neighbourhood's mean
_BACKING_T = 2.0  # where the offset alone would be significant before correction


def vertex_test(
    shapes: Points,
    mean: Surface,
    model: LinearModel,
    *,
    permutations: int,
    rng: np.random.Generator,
    seen: Array | None = None,
) -> PermutationResult:
    """A permutation test at each vertex of aligned shapes, on the (scans, vertices) that were `seen`.

    All but the p-values are those of the offset.
    """
    seen = np.ones(shapes.shape[:2], bool) if seen is None else seen
    offsets = shapes - _mean_where(shapes, seen)
    outward = [np.einsum("nvd,vd->nv", part, mean.vertex_normals) for part in (offsets, _relief(offsets, mean, seen))]
    orders = model.shuffles(permutations, rng)

    def test(subset: Subset) -> PermutationResult:
        measures = np.hstack([values[np.ix_(subset.scans, subset.vertices)] for values in outward])
        return _of_offset(shuffled_test(measures, subset.model, subset.shuffles(orders), _evidence))

    subsets = available_subsets(model, mean, seen)
    return joined_results(
        list(map(test, subsets)),
        [subset.vertices for subset in subsets],
        contrasts=len(model.contrasts),
        count=len(mean.vertices),
        permutations=permutations,
    )


def _mean_where(shapes: Points, seen: Array) -> Points:
    return np.einsum("nv,nvd->vd", seen, shapes) / np.maximum(seen.sum(axis=0), 1)[:, None]


def _relief(offsets: Points, mean: Surface, seen: Array) -> Points:
    """(cases, vertices, 3) offsets less their mean over what was seen of each vertex's neighbourhood."""
    anchors = slice(None, None, max(1, len(mean.vertices) // _ANCHORS))
    squared = cdist(mean.vertices, mean.vertices[anchors], "sqeuclidean") / (_NEIGHBOURHOOD**2 * mean.area)
    weights = softmax(-squared / 2, axis=1)

    sums = np.einsum("va,nad->nvd", weights, offsets[:, anchors] * seen[:, anchors, None], optimize=True)
    shares_seen = seen[:, anchors] @ weights.T
    return offsets - sums / np.maximum(shares_seen, 1e-12)[..., None]


def _of_offset(found: PermutationResult) -> PermutationResult:
    """Without the second half of its measures, which are the relief's."""
    half = slice(len(found.f) // 2)
    return replace(
        found,
        estimate=found.estimate[:, half],
        standard_error=found.standard_error[:, half],
        t=found.t[:, half],
        f=found.f[half],
        residual_sd=found.residual_sd[half],
        degrees_of_freedom=found.degrees_of_freedom[half],
    )


def _evidence(scores: Array) -> Array:
    """The offset's statistic, or the relief's in the same direction where that is larger.

    Relief counts only where the offset backs it, or the flat ring round a lump would be found as a dent.
    """
    offset_t, relief_t = np.split(scores, 2, axis=-1)
    size = root_mean_square(offset_t)
    along_offset = np.mean(offset_t * relief_t, axis=-2) / np.maximum(size, _BACKING_T)
    return np.maximum(size, (size >= _BACKING_T) * along_offset)
