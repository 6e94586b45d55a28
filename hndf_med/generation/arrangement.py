"""Where a patient's organs lie, and how their sizes, shapes and places go together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import ndtri
from scipy.stats import qmc, rankdata
from torch import nn

from hndf_med.generation.contacts import Gaps, organ_pairs, touch_mm
from hndf_med.generation.gaussian import Gaussian
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.model.anatomy import Anatomy
from hndf_med.model.layout import centre_of
from hndf_med.model.modes import weighted_modes
from hndf_med.training import privacy
from hndf_med.training.cohort import FEWEST_CASES

_CASES_FOR_A_FACTOR = 4
_MOST_FACTORS = 32
_MOST_SHARED = 0.9  # of a feature's variance, which the factors may hold
_LEAST_IMPORTANCE = 0.05
_PLACE_LIMIT = 2.5  # in standard deviations
_SEQUENCE = 2**17  # after so many patients their sizes come again, with other shapes and places
_RAREST = 0.005  # the quantile of the smallest size


@dataclass(frozen=True, eq=False)
class Places:
    """How one patient's organs lie. What the patient lacks is NaN.

    Attributes:
        centres_mm: (organs, 3), in the templates' space.
        contacts: For each of the `organ_pairs`, the share of the smaller organ's surface that touches the other.
    """

    centres_mm: Points
    contacts: Array

    @staticmethod
    def of(anatomy: Anatomy, surfaces: Mapping[str, Surface]) -> "Places":
        """A scan's origin means nothing, so the patient is moved onto the templates."""
        centres_mm = np.full((len(anatomy.parts), 3), np.nan)
        for number, organ in enumerate(anatomy.organs):
            if organ in surfaces:
                centres_mm[number] = centre_of(surfaces[organ])
        usual_mm = [centre_of(part.template_mm) for part in anatomy.parts]

        reach_mm = touch_mm(anatomy)
        contacts = [
            Gaps.between(surfaces[one], surfaces[other], reach_mm).share_within(reach_mm)
            if one in surfaces and other in surfaces
            else np.nan
            for one, other in organ_pairs(anatomy)
        ]
        return Places(centres_mm - np.nanmean(centres_mm - usual_mm, axis=0), np.array(contacts))

    def row(self) -> Array:
        """As one vector. A contact's root, the width of its patch, is nearer to Gaussian than its area."""
        return np.concatenate([self.centres_mm.ravel(), np.sqrt(self.contacts)])

    @staticmethod
    def from_row(row: Array, organs: int) -> "Places":
        return Places(row[: 3 * organs].reshape(organs, 3), row[3 * organs :].clip(0, 1) ** 2)

    def toward(self, other: "Places", share: float) -> "Places":
        return Places.from_row(self.row() + share * (other.row() - self.row()), len(self.centres_mm))


class Arrangement(nn.Module):
    """A factor model of the patient: z = f L + sqrt(1 - sum L^2) n, for white noise f and n.

    Each entry of z is standard normal. They are the patient's `Places`, and then each organ's size and its scores. So
    every organ by itself is drawn as its own generator draws it, and the loadings L only make the organs go together.

    Args:
        modes: How many modes each organ's Gaussian has.
        factors: How many factors they share.
    """

    def __init__(self, modes: Sequence[int], factors: int) -> None:
        super().__init__()
        organs = len(modes)
        places = 3 * organs + organs * (organs - 1) // 2
        self._ends = np.cumsum([places, *(1 + count for count in modes)])

        self.mean = nn.Buffer(torch.zeros(places))
        self.spread = nn.Buffer(torch.zeros(places))
        self.loadings = nn.Buffer(torch.zeros(factors, int(self._ends[-1])))

    @staticmethod
    def of(places: Sequence[Places], leading: Array, gaussians: Sequence[Gaussian]) -> "Arrangement":
        """From each patient's places, and their organs' sizes and scores. It gives none of them away."""
        rows = np.ma.masked_invalid([each.row() for each in places])
        spread = rows.std(0).filled(0)
        features = np.hstack([rows.filled(np.nan), leading])

        contact_spread = spread[3 * len(gaussians) :]
        importance = [np.ones(3 * len(gaussians)), contact_spread / (contact_spread.max() + 1e-12)]
        importance += [_leading_importance(gaussian) for gaussian in gaussians]
        loadings = _private_loadings(_normal_scores(features), np.concatenate(importance).clip(_LEAST_IMPORTANCE))

        arrangement = Arrangement([len(gaussian.modes) for gaussian in gaussians], len(loadings))
        arrangement.mean[:] = torch.tensor(rows.mean(0).filled(0))
        arrangement.spread[:] = torch.tensor(spread)
        arrangement.loadings[:] = torch.tensor(loadings)
        return arrangement

    def even_sizes(self, seed: int, number: int) -> Array:
        """White noise for the organs' sizes, from a Sobol sequence: even a small set then has the cohort's medians."""
        sequence = qmc.Sobol(len(self._ends) - 1, seed=np.random.default_rng(seed))
        sequence.fast_forward(_SEQUENCE + number % _SEQUENCE)
        return np.asarray(ndtri(sequence.random()[0].clip(_RAREST, 1 - _RAREST)))

    def draw(
        self, rng: np.random.Generator, like: Places | None, strength: float, sizes: Array | None = None
    ) -> tuple[Places, list[Array]]:
        """New places, or `like` with the share `strength` of their spread drawn afresh. And each organ's noise.

        Given white noise w for the `sizes` s, z is conditioned on it: z + C_zs C_ss^-1 (chol(C_ss) w - z_s).
        """
        loadings = self.loadings.double().numpy()
        own_spread = np.sqrt(1 - np.square(loadings).sum(0))
        noise = rng.normal(size=len(loadings)) @ loadings + own_spread * rng.normal(size=len(own_spread))

        if sizes is not None:
            entries = self._ends[:-1]
            covariance = (loadings.T @ loadings + np.diag(own_spread**2))[:, entries]
            wanted = np.linalg.cholesky(covariance[entries]) @ sizes
            noise += covariance @ np.linalg.solve(covariance[entries], wanted - noise[entries])
        place_noise, *organ_noise = np.split(noise, self._ends[:-1])

        mean = self.mean.double().numpy()
        offset = self.spread.numpy() * place_noise.clip(-_PLACE_LIMIT, _PLACE_LIMIT)
        if like:
            offset = np.sqrt(1 - strength**2) * (like.row() - mean) + strength * offset
        return Places.from_row(mean + offset, len(organ_noise)), organ_noise


def _leading_importance(gaussian: Gaussian) -> Array:
    """An organ's size counts as one coordinate of its centre, and its whole shape as all three."""
    lengths = gaussian.modes.norm(dim=1).numpy()
    return np.r_[1, np.sqrt(3) * lengths / (np.linalg.norm(lengths) + 1e-12)]


def _normal_scores(features: Array) -> Array:
    """Each column's ranks as quantiles of the standard normal, so that no extreme patient makes a factor."""
    ranks = rankdata(features, axis=0, nan_policy="omit")
    return np.asarray(ndtri((ranks - 0.5) / np.isfinite(features).sum(0).clip(1)))


def _private_loadings(scores: Array, importance: Array) -> Array:
    """As many factors of the (patients, features) scores as expose no patient. `training.privacy` says how."""
    scores = scores[np.isfinite(scores).mean(1) >= 0.5]
    is_known = np.isfinite(scores)
    offsets = np.nan_to_num(scores) * importance

    def errors(count: int, weights: Array, chosen: Array) -> Array:
        modes = weighted_modes(offsets, weights, count)
        return np.array([[_fit_error(modes, offsets[case], is_known[case]) for case in np.flatnonzero(chosen)]])

    most = min(len(offsets) // _CASES_FOR_A_FACTOR, _MOST_FACTORS)
    allowed = privacy.allowance(errors, len(offsets), most) if len(offsets) >= FEWEST_CASES else None
    if allowed is None:
        return np.zeros((0, len(importance)))

    loadings = weighted_modes(offsets, allowed.weights, allowed.modes) / importance
    return np.asarray(loadings / np.sqrt((np.square(loadings).sum(0) / _MOST_SHARED).clip(1)))


def _fit_error(modes: Array, offset: Array, is_known: Array) -> float:
    """The root mean square of what the modes leave of an offset's known features."""
    known = offset[is_known]
    fit = privacy.nearest_in_span(known, 0 * known, privacy.orthonormal(modes[:, is_known]))
    return float(np.sqrt(np.square(known - fit).mean()))
