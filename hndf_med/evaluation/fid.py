"""Whether generated shapes look like real ones, judged on the features of their pictures (the paper's section 5)."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import kmeans, vq
from scipy.spatial.distance import cdist

from hndf_med.geometry.spaces import Array

NEIGHBOURS = 3  # the k of the k-NN scores

# Sajjadi et al.'s settings.
_CLUSTERS = 20
_CLUSTERINGS = 10
_BETA = 8
_CURVE_POINTS = 1001


@dataclass(frozen=True)
class PictureScores:
    """Precision says whether generated shapes look real, and recall whether all kinds of real shape are generated."""

    fid: float
    precision: float
    recall: float
    knn_precision: float
    knn_recall: float


def picture_scores(generated: Array, real: Array) -> PictureScores:
    """From (shapes, views, features) arrays: each score within each view, and its mean over the views (eq. 15)."""
    rng = np.random.default_rng(0)

    def in_view(ours: Array, theirs: Array) -> tuple[float, ...]:
        return (
            frechet_distance(ours, theirs),
            *cluster_precision_recall(ours, theirs, rng),
            share_within(ours, theirs),
            share_within(theirs, ours),
        )

    scores = [in_view(generated[:, view], real[:, view]) for view in range(real.shape[1])]
    return PictureScores(*np.mean(scores, axis=0).tolist())


def frechet_distance(generated: Array, real: Array) -> float:
    """One term of eq. 15, for (shapes, features) arrays: |m - m'|^2 + tr(C + C' - 2 (C C')^(1/2)).

    With covariances A'A and B'B, the trace of the root of their product is the sum of the singular values of AB'.
    That matrix is only shapes by shapes, and needs no care when there are fewer shapes than features.
    """
    a, b = ((x - x.mean(axis=0, dtype=float)) / np.sqrt(len(x) - 1) for x in (generated, real))
    shift = generated.mean(axis=0, dtype=float) - real.mean(axis=0, dtype=float)
    return max(float(shift @ shift + np.sum(a**2) + np.sum(b**2) - 2 * np.linalg.norm(a @ b.T, "nuc")), 0.0)


def cluster_precision_recall(generated: Array, real: Array, rng: np.random.Generator) -> tuple[float, float]:
    """Sajjadi et al. (2018): cluster both sets together and compare their histograms.

    With histograms q and p, precision(s) = sum(min(s p, q)) and recall(s) = precision(s) / s, for slopes s > 0.
    That curve of precision against recall is summed up by its best F(1/8), for precision, and its best F(8).
    """
    both = np.concatenate([generated, real])
    slopes = np.tan(np.linspace(0, np.pi / 2, _CURVE_POINTS + 2)[1:-1])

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
