"""Principal modes of a cohort in which some members count for less."""

import numpy as np

from hndf_med.geometry.spaces import Array


def weighted_modes(offsets: Array, weights: Array, count: int) -> Array:
    """(count, features) orthogonal modes of the (cases, features) offsets x from a mean, the largest first.

    They span the leading eigenvectors of sum(w x x^T). Within that span all cases count alike, and each mode is as
    long as their root-mean-square score on it. So a small weight hides a case, and does not narrow the cohort.
    """
    gram = (offsets @ offsets.T).astype(float)
    roots = np.sqrt(weights)
    variances, vectors = np.linalg.eigh(roots[:, None] * gram * roots)
    variances = variances[::-1][:count]
    vectors = vectors[:, ::-1][:, :count]

    # Column k mixes the cases into the k-th unit axis. A direction in which nothing varies gets no length.
    is_real = variances > 1e-9 * gram.trace()
    mixes = roots[:, None] * vectors * is_real / np.sqrt(np.where(is_real, variances, 1))

    _, lengths, rotation = np.linalg.svd(gram @ mixes, full_matrices=False)
    scaled_mixes = (lengths[:, None] * rotation) @ mixes.T / np.sqrt(len(offsets))
    return np.asarray(scaled_mixes.astype(offsets.dtype) @ offsets)
