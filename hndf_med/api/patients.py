"""One patient's input, organ by organ."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias, Union

import numpy as np

from hndf_med.errors import InputError, UsageError
from hndf_med.geometry.spaces import Points
from hndf_med.io.markups import read_landmarks
from hndf_med.model.anatomy import Anatomy
from hndf_med.shapes.load import Source, load_shape
from hndf_med.shapes.reading import Reading
from hndf_med.shapes.shape import Shape
from hndf_med.threads import parallel_map

# One input for all the organs, or one for each. An error stands for an organ that the caller could not read.
Sources: TypeAlias = Union[Source, Mapping[str, Union[Source, InputError]]]  # noqa: UP007 (Source names absent types)
Landmarks: TypeAlias = Mapping[str, Points] | str | Path | None


def load_organs(source: Sources, readings: Mapping[str, Reading]) -> tuple[dict[str, Shape], dict[str, InputError]]:
    """The shapes of the organs that could be read, and why each of the others could not."""
    if isinstance(source, Mapping):
        if unknown := sorted(source.keys() - readings.keys()):
            raise UsageError(f"the model has no organ '{unknown[0]}'. It has {', '.join(readings)}.")
        sources: dict[str, Source | InputError] = dict(source)
        # An organ's own mask need not name it.
        readings = {
            organ: replace(each, labels=()) if each.labels == (organ,) else each for organ, each in readings.items()
        }
    else:
        sources = dict.fromkeys(readings, source)

    def load(organ: str) -> Shape | InputError:
        source = sources[organ]
        if isinstance(source, InputError):
            return source
        try:
            return load_shape(source, readings[organ])
        except UsageError:
            raise
        except InputError as error:
            return error

    loaded = dict(zip(sources, parallel_map(load, sources), strict=True))
    shapes = {organ: found for organ, found in loaded.items() if isinstance(found, Shape)}
    if problem := _not_one_patient(list(shapes.values())):
        return {}, dict.fromkeys(loaded, InputError(problem))
    return shapes, {organ: found for organ, found in loaded.items() if isinstance(found, InputError)}


def _not_one_patient(shapes: Sequence[Shape]) -> str:
    """Why these cannot be several organs in their places; empty if they can."""
    if len(shapes) < 2:
        return ""
    if len({shape.fingerprint for shape in shapes}) == 1:
        return "the input is one organ's surface, and the model has several. Give a label map."

    first = shapes[0].grid
    on_one_grid = all(first and shape.grid and np.allclose(shape.grid.corners, first.corners) for shape in shapes)
    if shapes[0].flip and not on_one_grid:
        return "`flip=` would mirror each organ about its own middle. Give masks that lie on one grid."
    return ""


def landmarks_by_organ(landmarks: Landmarks, anatomy: Anatomy) -> dict[str, dict[str, Points]]:
    """Each landmark goes to the organ that knows its name, or else to the first, whose fit then says what is wrong."""
    if isinstance(landmarks, str | Path):
        landmarks = read_landmarks(Path(landmarks))

    by_organ: dict[str, dict[str, Points]] = {}
    for name, points in (landmarks or {}).items():
        owner = next((part for part in anatomy.parts if name in part.landmarks), anatomy.parts[0])
        by_organ.setdefault(owner.organ, {})[name] = np.reshape(points, (-1, 3)).astype(float)
    return by_organ


def label_values(organs: Sequence[str], readings: Mapping[str, Reading]) -> dict[str, int]:
    """Each organ's value in a label map: its first label, if the user gave numbers, and else its place in the model."""
    firsts = {organ: reading.labels[0] for organ, reading in readings.items() if reading.labels}
    if len(organs) > 1 and firsts and all(label.isdecimal() for label in firsts.values()):
        return {organ: int(label) for organ, label in firsts.items()}
    return {organ: place for place, organ in enumerate(organs, 1)}
