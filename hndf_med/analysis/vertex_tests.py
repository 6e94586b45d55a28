"""Where on the surface a group or a number has an effect.

The offset along the mean's normal is what is tested, since sliding within the surface does not change it. But organs
bend by far more than most lumps are high. A vertex and its neighbours bend together, so its relief, the offset less
its neighbourhood's, is several times quieter, and shows lumps that the offset alone would miss.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from hndf_med.analysis.linear_model import LinearModel
from hndf_med.analysis.permutation import PermutationResult, permutation_test, root_mean_square
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface

_NEIGHBOURHOOD = 0.065  # the Gaussian's width, over the square root of the organ's area
_ANCHORS = 1000  # vertices that stand for the rest in a neighbourhood's mean
_BACKING_T = 2.0  # where the offset alone would be significant before correction


def vertex_test(
    shapes: Points, mean: Surface, model: LinearModel, *, permutations: int, rng: np.random.Generator
) -> PermutationResult:
    """`permutation_test` at each vertex of aligned shapes. All but the p-values are those of the offset."""
    offsets = shapes - mean.vertices
    outward = [np.einsum("nvd,vd->nv", part, mean.vertex_normals) for part in (offsets, relief(offsets, mean))]
    found = permutation_test(np.hstack(outward), model, permutations=permutations, rng=rng, evidence=_evidence)

    of_offset = slice(len(mean.vertices))
    return replace(
        found,
        estimate=found.estimate[:, of_offset],
        standard_error=found.standard_error[:, of_offset],
        t=found.t[:, of_offset],
        f=found.f[of_offset],
        residual_sd=found.residual_sd[of_offset],
    )


def relief(offsets: Points, mean: Surface) -> Points:
    """(cases, vertices, 3) offsets less their mean over each vertex's neighbourhood."""
    anchors = slice(None, None, max(1, len(mean.vertices) // _ANCHORS))
    squared = cdist(mean.vertices, mean.vertices[anchors], "sqeuclidean") / (_NEIGHBOURHOOD**2 * mean.area)
    weights = softmax(-squared / 2, axis=1)
    return offsets - np.einsum("va,nad->nvd", weights, offsets[:, anchors], optimize=True)


def _evidence(scores: Array) -> Array:
    """The offset's statistic, or the relief's in the same direction where that is larger.

    Relief counts only where the offset backs it, or the flat ring round a lump would be found as a dent.
    """
    offset_t, relief_t = np.split(scores, 2, axis=-1)
    size = root_mean_square(offset_t)
    along_offset = np.mean(offset_t * relief_t, axis=-2) / np.maximum(size, _BACKING_T)
    return np.maximum(size, (size >= _BACKING_T) * along_offset)
