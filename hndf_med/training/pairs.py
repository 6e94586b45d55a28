"""Pooling left and right: which cases are of the template's other hand, and which hand is the patient's left."""

import logging
import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from hndf_med.geometry.spaces import Array, apply_affine
from hndf_med.geometry.volume import Volume
from hndf_med.model.organ import OrganModel, TemplateSide
from hndf_med.registration.checks import mirror_lead
from hndf_med.registration.matching import Cloud
from hndf_med.registration.orientation import OTHER_HAND
from hndf_med.settings import Side
from hndf_med.shapes.samples import SdfSamples
from hndf_med.shapes.shape import Shape
from hndf_med.training.cohort import Cohort
from hndf_med.training.hands import density_of, mirrored_minority, surface_density
from hndf_med.training.patients import Patient, observe
from hndf_med.training.run import shared_map

_SIDE_WORDS = {"left": 1, "lt": 1, "l": 1, "right": -1, "rt": -1, "r": -1}
_AGREEMENT = 0.8  # the mean of votes of 1 and -1 from which evidence is believed
_FEWEST_COMPARISONS = 16  # with fewer, two groups may lie apart by chance

_logger = logging.getLogger(__name__)


def other_hand_cases(cohort: Cohort, template: Shape | None) -> list[str]:
    """A first guess, with no model: the cases of the rarer hand, or of the one that a given template is not."""
    densities = shared_map(density_of, cohort.patients)
    if template:
        of_template = surface_density(Cloud.on(template.surface, template.cuts).points)
        is_rarer = mirrored_minority(np.stack([*densities, of_template]))
        is_other = is_rarer[:-1] != is_rarer[-1]
    else:
        is_other = mirrored_minority(np.stack(densities))
    return [name for name, other in zip(cohort.names, is_other, strict=True) if other]


def rechecked_hands(model: OrganModel, cohort: Cohort) -> list[str]:
    """The cases that the model's mirror image fits better."""
    leads = shared_map(lambda patient: mirror_lead(model, observe(patient).cloud), cohort.patients)
    return [name for name, lead in zip(cohort.names, leads, strict=True) if lead > 0]


def in_one_hand(cohort: Cohort, mirrored: Collection[str]) -> Cohort:
    """The cohort with these cases seen in a mirror."""
    patients = [_in_mirror(patient) if patient.name in mirrored else patient for patient in cohort.patients]
    return replace(cohort, patients=patients)


def in_model_hand(model: OrganModel, cohort: Cohort) -> Cohort:
    """The same for a model that is trained already. One that is not paired takes the cohort as it is."""
    return in_one_hand(cohort, rechecked_hands(model, cohort)) if model.side else cohort


def template_side(organ: str, cohort: Cohort, mirrored: Collection[str], side: Side | None) -> TemplateSide:
    """Which of the patient's sides the cases that are not `mirrored` are of. Shapes alone cannot tell.

    Each source of evidence gives votes: 1 if the template is a left one, and -1 if it is a right one.
    """
    hands = np.array([-1 if name in mirrored else 1 for name in cohort.names])
    leftwards_mm = np.array(shared_map(lambda patient: observe(patient).cloud.points[:, 0].mean(), cohort.patients))
    evidence = {
        "the side that was chosen": hands * _named_side(side or ""),
        "the cases' names": hands * [_named_side(name) for name in cohort.names],
        "the cases' places in their scans": _votes_of_places(leftwards_mm[hands > 0], leftwards_mm[hands < 0]),
        "the organ's name": hands * _named_side(organ),
    }

    for source, votes in evidence.items():
        if votes.any() and abs(agreement := votes[votes != 0].mean()) >= _AGREEMENT:
            found: Side = "left" if agreement > 0 else "right"
            _logger.info(
                "The template is a %s one, by %s. %d cases are its mirror image.", found, source, len(mirrored)
            )
            return found

    _logger.warning(
        "Nothing tells which hand is the patient's left, so sides are reported as 'as template' and 'mirrored'. "
        "To name them, put left or right in the name of a case, and train again."
    )
    return "unknown"


def _named_side(name: str) -> int:
    """1 if the name says left, as z01_L and LeftHip do, -1 if it says right, and 0 if neither or both."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", re.sub(r"\b[Ll]\d|_[Ll]\d", "", name))  # L3 is a vertebra
    return sum({_SIDE_WORDS.get(word.lower(), 0) for word in words})


def _votes_of_places(own_mm: Array, other_mm: Array) -> Array:
    """One for each two cases of different hands, by which lies further left.

    Origins may be anywhere, so a few votes count only if the two hands lie on either side of the origin.
    """
    votes = np.sign(own_mm[:, None] - other_mm).ravel()
    is_astride = (own_mm[:, None] * other_mm < 0).all()
    return np.asarray(votes * (is_astride or len(votes) >= _FEWEST_COMPARISONS))


def _in_mirror(patient: Patient) -> Patient:
    def load() -> tuple[Shape, SdfSamples]:
        shape, samples = patient.load()
        surface = shape.surface.transformed(OTHER_HAND)
        mask = shape.mask and Volume(shape.mask.voxels, OTHER_HAND @ shape.mask.affine)
        near = samples.near * np.array([-1, 1, 1, 1], np.float32)
        return (
            replace(shape, surface=surface, cuts=shape.cuts @ OTHER_HAND, mask=mask),
            SdfSamples(near, samples.grid[::-1], OTHER_HAND @ samples.to_patient @ OTHER_HAND),
        )

    landmarks = {name: apply_affine(OTHER_HAND, points) for name, points in patient.landmarks.items()}
    return replace(patient, load=load, landmarks=landmarks)
