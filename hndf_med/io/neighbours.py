"""The labels that lie in or against an organ: its own lesions and parts, other organs, or something in doubt.

A tumour and a gallbladder can be bedded equally deep in a liver, so names decide where they can.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from hndf_med.geometry.spaces import Array
from hndf_med.io.images import Segment
from hndf_med.io.patches import Patch, Window, renumbered
from hndf_med.io.values import Layer

_BEDDED = 0.15  # with this share of its surface on the organ, a label of unknown kind may be part of its mass

_LESION = re.compile(
    r"tumou?r(s|al)?|cancer(ous)?|lesions?|mass(es)?|cyst(s|ic)?|nodules?|metasta\w+|mets?|neoplasms?|necro\w+|"
    r"\w*(carcin|aden|angi|sarc|blast)omas?|pdac|ipmn|p?net|hcc|rcc|gtv\w?"
)
_PART = re.compile(r"head|neck|body|tail|uncinate|lobes?|segments?|parenchyma|cortex|medulla")
_FILLER = re.compile(r"left|right|upper|middle|lower|primary|and|of|the|[ivx]+")
_ANATOMY = re.compile(
    r"veins?|venous|vena|arter\w+|vessels?|vascul\w+|aorta|(post)?cava|ivc|portal|sm[av]|celiac|ducts?|bile|cbd|"
    r"liver|hepatic|pancrea\w+|spleen|splenic|kidneys?|renal|adrenal|ureters?|gall\w*|bladder|stomach|gastric|"
    r"duoden\w+|o?esophag\w+|bowel|intestines?|colon|rectum|prostate|uterus|lungs?|airways?|trachea|bronch\w+|heart|"
    r"atri\w+|ventric\w+|myocard\w+|diaphragm|ribs?|costal|sternum|vertebra\w*|spin\w+|sacrum|hip|femur|bones?|"
    r"muscles?|\w*psoas|autochthon|fat|skin|thyroid|brain|amygdala"
)
_ADJECTIVES = {
    "liver": "hepatic",
    "kidney": "renal",
    "pancreas": "pancreatic",
    "spleen": "splenic",
    "stomach": "gastric",
}


class Kin(Enum):
    """What a label's name says that it is to the organ."""

    OWN = auto()  # "liver tumour" or "pancreas head"
    LESION = auto()  # "tumour", of no stated organ
    OTHER = auto()  # "portal vein", or another organ's tumour
    UNKNOWN = auto()


@dataclass(frozen=True)
class Neighbours:
    """The labels that touch the organ: those that belong to it, those that may, and the rest."""

    own: Sequence[Segment] = ()
    doubtful: Sequence[Segment] = ()
    foreign: Sequence[Segment] = ()


def kin(name: str, organ: str) -> Kin:
    organ_words = {word for word in _words(organ) if not _FILLER.fullmatch(word)}
    organ_words |= {_ADJECTIVES[word] for word in organ_words if word in _ADJECTIVES}
    words = {word for word in _words(name) if not _FILLER.fullmatch(word)}
    rest = words - organ_words

    if any(map(_ANATOMY.fullmatch, rest)):
        return Kin.OTHER
    if rest and rest != words and all(_LESION.fullmatch(word) or _PART.fullmatch(word) for word in rest):
        return Kin.OWN
    return Kin.LESION if any(map(_LESION.fullmatch, rest)) else Kin.UNKNOWN


def touching(organ: Sequence[Patch], layers: Mapping[int, Layer], others: Sequence[Segment]) -> list[Segment]:
    """Those of `others` that have a voxel outside the organ and face to face with it."""
    if not others:
        return []
    window = Window.around(organ, margin=1)
    inside = window.paste(organ) > 0

    shell = np.zeros_like(inside)
    for here, there in _face_pairs():
        shell[here] |= inside[there]
    places = np.flatnonzero((shell & ~inside).ravel(order="F"))

    found = {
        layer: np.unique(window.paste(layers[layer].patches).ravel(order="F")[places])
        for layer in {segment.layer for segment in others}
    }
    return [segment for segment in others if segment.value in found[segment.layer]]


def sort_neighbours(
    organ: Sequence[Patch], name: str, layers: Mapping[int, Layer], neighbours: Sequence[Segment]
) -> Neighbours:
    """Judge the labels that touch an organ called `name`."""
    own: list[Segment] = []
    doubtful: list[Segment] = []
    foreign: list[Segment] = []

    for segment in neighbours:
        relation = kin(segment.name, name)
        if relation is Kin.OWN:
            own.append(segment)
        elif relation is Kin.OTHER:
            foreign.append(segment)
        else:
            on_organ, on_another = _contact(organ, layers[segment.layer], segment.value)
            if relation is Kin.LESION:
                (own if on_organ >= on_another else doubtful).append(segment)
            else:
                (doubtful if on_organ >= _BEDDED else foreign).append(segment)
    return Neighbours(own, doubtful, foreign)


def _contact(organ: Sequence[Patch], layer: Layer, value: int) -> tuple[float, float]:
    """The shares of a label's voxel faces that lie on the organ, and on the other label that has most of them."""
    window = Window.around(renumbered(layer.patches, {value: 1}), margin=1)
    labels = window.paste(layer.patches)
    in_organ = window.paste(organ) > 0
    in_label = (labels == value) & ~in_organ

    on_organ = 0
    beyond = []
    for here, there in _face_pairs():
        faces = in_label[here] & ~in_label[there]
        on_organ += int(np.count_nonzero(faces & in_organ[there]))
        beyond.append(labels[there][faces & ~in_organ[there]])

    elsewhere: Array = np.concatenate(beyond)
    on_another = np.unique(elsewhere[elsewhere > 0], return_counts=True)[1].max(initial=0)
    total = on_organ + len(elsewhere)
    return on_organ / total, int(on_another) / total


def _face_pairs() -> Iterator[tuple[tuple[slice, ...], tuple[slice, ...]]]:
    """For each of the six directions, indices of the voxels and of their neighbours in that direction."""
    for axis in range(3):
        first = (slice(None),) * axis + (slice(None, -1),)
        second = (slice(None),) * axis + (slice(1, None),)
        yield first, second
        yield second, first


def _words(name: str) -> list[str]:
    """`LiverTumor_2` is liver and tumor."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).casefold())
