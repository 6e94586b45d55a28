"""An atlas: the label that most cases have at each place in the template."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Volume
from hndf_med.io.cases import Case
from hndf_med.io.labels import ALL
from hndf_med.progress import progress
from hndf_med.propagation.carry import compact, on_grid, vote
from hndf_med.propagation.places import Place
from hndf_med.propagation.resampling import OrganLabels
from hndf_med.threads import parallel_map


@dataclass(frozen=True, eq=False)
class Atlas:
    """The winning label and the share of cases that gave it, throughout the template and at its vertices."""

    labels: Volume
    agreement: Volume
    surface: Surface
    vertex_labels: Array
    vertex_agreement: Array


def build_atlas(template: Place, label_files: Mapping[str, Path], place_of: Callable[[str], Place]) -> Atlas:
    """`label_files` gives a label map for each registered case that is to vote."""
    voxels = len(template.organ_points)
    points = np.concatenate([template.organ_points, template.surface.vertices])

    def ballot(case: str) -> Array:
        place = place_of(case)
        return read_labels(label_files[case], place).at(template.carry(points, place))

    labels, agreement = vote(progress(parallel_map(ballot, label_files), "atlas", len(label_files)))
    volumes = (on_grid(values[:voxels], template) for values in (compact(labels), agreement))
    return Atlas(next(volumes), next(volumes), template.surface, labels[voxels:], agreement[voxels:])


def read_labels(path: Path, place: Place) -> OrganLabels:
    """Only the box round the labels is ever in memory."""
    case = Case(place.name, path)
    if case.is_mesh or case.is_prepared:
        raise InputError(f"{path}: holds no voxels with labels. Give a folder of label maps with --labels-from.")
    found = case.read_organ(labels=[ALL])
    labels = OrganLabels.of(place.mended(found.labels, found.grid), place.organ)
    if not labels.values:
        raise InputError(f"{path}: has no label within the organ of {place.name}. Check that it is that case's file.")
    return labels
