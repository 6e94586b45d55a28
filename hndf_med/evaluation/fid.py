"""Whether generated shapes look like real ones, judged on the features of their pictures (the paper's section 5)."""

import numpy as np
from scipy.cluster.vq import kmeans, vq
from scipy.spatial.distance import cdist

from hndf_med.geometry.spaces import Array

NEIGHBOURS = 3

_CLUSTERS, _CLUSTERINGS, _BETA = 20, 10, 8


def picture_scores(generated: Array, real: Array) -> dict[str, float]:
    """From (shapes, views, features) arrays: each score within each view, and its mean over the views (eq. 15)."""
    rng = np.random.default_rng(0)
    scores = [
        (frechet_distance(g, r), *cluster_precision_recall(g, r, rng), share_within(g, r), share_within(r, g))
        for g, r in zip(generated.swapaxes(0, 1), real.swapaxes(0, 1), strict=True)
    ]
    names = ("fid", "precision", "recall", "knn_precision", "knn_recall")
    return dict(zip(names, np.mean(scores, axis=0).tolist(), strict=True))


def frechet_distance(generated: Array, real: Array) -> float:
    """One term of eq. 15, for (shapes, features) arrays.

    With covariances A'A and B'B, the trace of the root of their product is the sum of the singular values of AB'.
    That matrix is only shapes by shapes, and needs no care when there are fewer shapes than features.
    """
    a, b = ((x - x.mean(axis=0, dtype=float)) / np.sqrt(len(x) - 1) for x in (generated, real))
    shift = generated.mean(axis=0, dtype=float) - real.mean(axis=0, dtype=float)
    return max(float(shift @ shift + np.sum(a**2) + np.sum(b**2) - 2 * np.linalg.norm(a @ b.T, "nuc")), 0.0)


def cluster_precision_recall(generated: Array, real: Array, rng: np.random.Generator) -> tuple[float, float]:
    """Sajjadi et al. (2018): cluster both sets together and compare their histograms.

    Their curve of precision against recall is summed up by its best F(1/8), for precision, and its best F(8).
    """
    both = np.concatenate([generated, real])
    slopes = np.tan(np.linspace(0, np.pi / 2, 1003)[1:-1])
    precision = np.zeros_like(slopes)
    for _ in range(_CLUSTERINGS):
        clusters = vq(both, kmeans(both, min(_CLUSTERS, len(real)), iter=1, seed=rng)[0])[0]
        q, p = (np.bincount(part, minlength=_CLUSTERS) / len(part) for part in np.split(clusters, [len(generated)]))
        precision += np.minimum(slopes[:, None] * p, q).sum(axis=1) / _CLUSTERINGS
    recall = precision / slopes

    def best_f(beta: float) -> float:
        return float(np.max((1 + beta**2) * precision * recall / (beta**2 * precision + recall + 1e-12)))

    return best_f(1 / _BETA), best_f(_BETA)


def share_within(points: Array, support: Array) -> float:
    """Kynkäänniemi et al. (2019): the share of points nearer to some support point than its third neighbour is."""
    radii = np.sort(cdist(support, support), axis=1)[:, NEIGHBOURS]
    return float((cdist(points, support) <= radii).any(axis=1).mean())
