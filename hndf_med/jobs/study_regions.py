"""Read the regions that `analyze` measures. Those of a label map reach each case through its warp."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hndf_med.analysis.cohort import Cohort
from hndf_med.analysis.regions import Regions, read_surface_regions
from hndf_med.errors import InputError
from hndf_med.geometry.resampling import OrganLabels, looks_like_labels
from hndf_med.geometry.spaces import Array, Points
from hndf_med.io.masks import open_image, read_volume
from hndf_med.io.meshes import MESH_SUFFIXES
from hndf_med.propagation.atlas_files import refuse_foreign_atlas
from hndf_med.propagation.belonging import Owner, check_labels_within, owners

_ON_TEMPLATE = "Carry a patient's labels to the template with hndf-med transfer or atlas, and give the result."


def read_regions(path: Path, cohort: Cohort) -> Regions:
    if path.suffix.lower() in MESH_SUFFIXES:
        return read_surface_regions(path, cohort.surfaces[0])

    folders = {name: origin.folder for name, origin in cohort.origins.items() if origin.folder}
    if len(folders) < len(cohort.origins):
        raise InputError(
            f"{path}: a label map needs the warps of a folder that register wrote. For a plain folder of meshes, "
            "paint --regions on one of the meshes."
        )
    template = replace(owners({"": folders[cohort.names[0]]})(None), remedy=_ON_TEMPLATE)
    labels = _labels_within(path, template)

    def inside(case: str, points: Points) -> Array:
        return labels.at(folders[case].warp(cohort.origins[case].case).to_template(points))

    segment_names = {segment.value: segment.name for segment in open_image(path).segments}
    return Regions(_column_names(labels.values, segment_names), labels.at(template.organ.surface.vertices), inside)


def _labels_within(path: Path, template: Owner) -> OrganLabels:
    """Labels that may not be the template's would measure the wrong places in every case, so doubt refuses them."""
    volume = read_volume(path)
    if volume.voxels.ndim > 3:
        raise InputError(f"{path}: its segments overlap. Export them as one label map.")
    refuse_foreign_atlas(path, template.organ)

    labels = OrganLabels.of(volume, template.organ.mask)
    if not labels.values:
        raise InputError(f"{path}: has no label within the template. {_ON_TEMPLATE}")
    if not looks_like_labels(volume, template.organ.mask):
        raise InputError(f"{path}: holds an image, not labels. Give a label map as --regions.")
    if doubts := check_labels_within(path, volume, volume.grid, labels, template):
        raise InputError(f"{path}: {doubts[0]}. {_ON_TEMPLATE}")
    return labels


def _column_names(labels: Sequence[int], segment_names: Mapping[int, str]) -> dict[int, str]:
    """The segments' own names, if each label has a different one."""
    names = {label: "_".join(re.findall(r"\w+", segment_names.get(label, ""))) for label in labels}
    if all(names.values()) and len(set(names.values())) == len(names):
        return names
    return {label: f"label_{label}" for label in labels}
