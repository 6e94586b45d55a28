"""From organs that were each trained alone to one anatomy: their layout, and their templates side by side."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components

from hndf_med.errors import InputError
from hndf_med.geometry.distance import closest_points, contains
from hndf_med.geometry.spaces import Array, Points, affine_from, unit
from hndf_med.geometry.surface import Surface, joined
from hndf_med.geometry.validity import crossing_pairs
from hndf_med.model.anatomy import Anatomy
from hndf_med.model.layout import Layout, centre_of
from hndf_med.model.organ import OrganModel
from hndf_med.training.cohort import FEWEST_CASES

# In the mean of two templates' edges. It leaves room for other meshes of the same templates.
_CLEARANCE = 0.2
_MOST_ROUNDS = 200


def require_seen_together(cases: Mapping[str, Sequence[str]]) -> None:
    """Refuse organs whose places among each other the cohort does not show. `cases` names each organ's usable ones."""
    organs = list(cases)
    are_linked = [[len({*cases[one]} & {*cases[other]}) >= FEWEST_CASES for other in organs] for one in organs]
    groups = connected_components(np.array(are_linked))[1]

    if groups.any():
        apart = organs[np.flatnonzero(groups)[0]]
        raise InputError(
            f"Too few usable cases show {apart} together with {organs[0]} or its neighbours, to learn where it lies. "
            f"Give {FEWEST_CASES} or more that do, or train it by itself."
        )


def assembled(organs: Sequence[OrganModel], patients: Iterable[Mapping[str, Surface]]) -> Anatomy:
    """The anatomy of these organs, from each patient's fitted meshes. One organ stays as it is."""
    if len(organs) == 1:
        return Anatomy(organs)

    def measured(surface: Surface | None) -> Array:
        return np.r_[centre_of(surface), surface.volume / 1000] if surface else np.full(4, np.nan)

    measures = np.array([[measured(patient.get(organ.organ)) for organ in organs] for patient in patients])
    layout = Layout.of(centres_mm=measures[..., :3], volumes_ml=measures[..., 3])

    placed = [
        _shifted(_rounded(organ), centre - centre_of(organ.template_mm))
        for organ, centre in zip(organs, layout.centres, strict=True)
    ]
    return Anatomy(_parted(placed), layout)


def _shifted(organ: OrganModel, shift_mm: Points) -> OrganModel:
    return replace(organ, to_mm=affine_from(np.eye(3), shift_mm) @ organ.to_mm)


def _rounded(organ: OrganModel) -> OrganModel:
    """With its large, smooth tables at half precision, so that an archive of many organs is a quarter smaller."""
    state = organ.state()
    tables = {key: value for key, value in state.items() if key.endswith((".normals", ".modes"))}
    halved = {key: value.to(torch.float16).to(value.dtype) for key, value in tables.items()}
    return OrganModel.from_state(state | halved).on(organ.flow.device)


def _parted(organs: Sequence[OrganModel]) -> list[OrganModel]:
    """Mean shapes at mean places overlap a little. Move them until they do not, the smaller of two the further."""
    volumes = [organ.template_mm.volume for organ in organs]
    edges_mm = [organ.edge * float(np.linalg.norm(organ.to_mm[0, :3])) for organ in organs]

    for _ in range(_MOST_ROUNDS):
        templates = [organ.template_mm for organ in organs]
        shifts_mm = np.zeros((len(organs), 3))
        for one, other in permutations(range(len(organs)), 2):
            clearance_mm = _CLEARANCE * (edges_mm[one] + edges_mm[other]) / 2
            escape_mm = _escape(templates[one], templates[other], clearance_mm) / 2  # the pair comes twice
            share = volumes[other] / (volumes[one] + volumes[other])
            shifts_mm[one] += share * escape_mm
            shifts_mm[other] -= (1 - share) * escape_mm

        if not shifts_mm.any() and not len(crossing_pairs(joined(templates))):
            return list(organs)
        organs = list(map(_shifted, organs, shifts_mm))

    restless = organs[np.linalg.norm(shifts_mm, axis=1).argmax()].organ
    raise InputError(
        f"The mean shape of {restless} cannot be parted from its neighbours. A model's organs lie beside each other, "
        "so join a label that lies within another to it, with +."
    )


def _escape(one: Surface, other: Surface, clearance_mm: float) -> Points:
    """A shift of `one` toward having that clearance from `other`. Zero once it has half of it."""
    low, high = other.bounds
    is_near = (low - clearance_mm < one.vertices) & (one.vertices < high + clearance_mm)
    points = one.vertices[is_near.all(1)]

    distances_mm, _, closest = closest_points(other, points, slack=0.1)
    signs = np.where(contains(other, points), -1, 1)

    lacking_mm = (clearance_mm - signs * distances_mm).clip(0)
    if lacking_mm.max(initial=0) < clearance_mm / 2:
        return np.zeros(3)
    direction = (lacking_mm * signs) @ unit(points - closest) / lacking_mm.sum()
    return np.asarray(lacking_mm.max() * direction)
