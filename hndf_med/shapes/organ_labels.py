"""Which labels are which organ, as a user writes that: `spleen=1 pancreas=4+5`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from hndf_med.errors import UsageError
from hndf_med.io.labels import Label, as_labels, name_key
from hndf_med.shapes.reading import Reading

OrganLabels: TypeAlias = Sequence[Label] | Label | Mapping[str, Sequence[Label] | Label]


def label_words(label: OrganLabels) -> tuple[str, ...]:
    """As the command line takes them, so {"pancreas": [4, 5]} becomes ("pancreas=4+5",)."""
    if isinstance(label, Mapping):
        return tuple(f"{organ}={'+'.join(as_labels(labels))}" for organ, labels in label.items())
    return as_labels(label)


def named_labels(words: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The labels of each organ that the words name. Empty if they are plain labels, which are all one organ's."""
    if not any("=" in word for word in words):
        return {}

    organs: dict[str, tuple[str, ...]] = {}
    owners: dict[str, str] = {}
    for word in words:
        organ, _, joined = (part.strip() for part in word.partition("="))
        labels = tuple(label.strip() for label in joined.split("+"))
        if not organ or not all(labels) or any(sign in organ for sign in "/\\") or organ.startswith("."):
            raise UsageError(
                f"'{word}' does not name an organ and its labels. Write `label=['spleen=1', 'liver=5+6']`."
            )
        if name_key(organ) in map(name_key, organs):
            raise UsageError(f"{organ} is named twice. Join its labels with +, as in {organ}=4+5.")
        for label in labels:
            if owners.setdefault(name_key(label), organ) != organ:
                raise UsageError(f"label {label} is given to both {owners[name_key(label)]} and {organ}. Choose one.")
        organs[organ] = labels
    return organs


def organ_readings(organs: Sequence[str], reading: Reading) -> dict[str, Reading]:
    """How to read each of a model's organs, given the options for all of them.

    Organs that the labels do not name are left out. With no labels, several organs are each found by their name.
    """
    by_key = {name_key(organ): labels for organ, labels in named_labels(reading.labels).items()}
    if by_key:
        chosen = {organ: by_key[name_key(organ)] for organ in organs if name_key(organ) in by_key}
        if not chosen or (len(organs) > 1 and len(chosen) < len(by_key)):
            unknown = next(key for key in by_key if key not in map(name_key, organs))
            raise UsageError(f"the model has no organ '{unknown}'. It has {', '.join(organs)}.")
    elif len(organs) == 1:
        chosen = {organs[0]: reading.labels}
    elif reading.labels:
        example = [f"{organ}={number}" for number, organ in enumerate(organs[:2], 1)]
        raise UsageError(f"the model has several organs, so say which label is which, as in `label={example}`.")
    else:
        chosen = {organ: (organ,) for organ in organs}

    if reading.side and len(organs) > 1:
        raise UsageError("`side=` chooses between two organs that share a label. Give each organ a label of its own.")
    return {organ: replace(reading, labels=labels, organ=organ) for organ, labels in chosen.items()}


def label_names(readings: Mapping[str, Reading]) -> list[str]:
    """What the organs are looked for by, such as in a folder with a file for each."""
    return [label for organ, reading in readings.items() for label in reading.labels or [organ]]
