"""Whether a file belongs to the organ that it is said to. Each check refuses it, or gives reasons for doubt."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from hndf_med.api.folder import RegisteredFolder
from hndf_med.errors import InputError
from hndf_med.geometry.distance import distance_to, signed_distance
from hndf_med.geometry.resampling import OrganLabels, is_crop_of, is_same_grid, label_volumes_ml, nearest_voxels
from hndf_med.geometry.spaces import Points, apply_affine
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.propagation.mirrored import Coordinates, Mending
from hndf_med.propagation.organs import MappedOrgan, mapped
from hndf_med.propagation.outline import edge_at_outline, has_detail, labels_at_outline, tolerance_mm, touches_outline

# Labels may be a whole organ's if they have half of this one's volume, or a fifth of it and most of its length.
# Anything less may be a lesion, which need not follow the outline.
_ORGAN_SIZED = 0.5
_SLENDER_ORGAN_SIZED = 0.2
_ORGAN_LONG = 0.6

_FOLLOWS = 0.6  # of the outline. An organ's own labels follow over 0.95, and another patient's under 0.5 if centred.
_MOSTLY_LOST = 0.75  # of a lesion. Less than that is a tumour that sticks out.
_FAINTEST_EDGE = 0.25  # see `edge_at_outline`
_COVERED = 0.99  # of the organ, by an image's grid
_SAMPLED_VOXELS = 20_000  # of the organ, to measure that


@dataclass(frozen=True, eq=False)
class Owner:
    """The organ that a file is said to belong to.

    Attributes:
        mending: The organ, and how its header was mended.
        case_with_grid: The registered case whose mask has a given grid, if there is one.
        remedy: What to do about a file that is not the organ's.
    """

    mending: Mending
    case_with_grid: Callable[[Grid], str | None] = lambda grid: None
    remedy: str = "Name its case with `from_=`, or leave that out for a file of this model's template."

    @property
    def organ(self) -> MappedOrgan:
        return self.mending.organ

    def of_organ(self, name: str) -> "Owner":
        """The same, for one of several organs."""
        return replace(self, mending=replace(self.mending, organ=self.organ.organs[name]))


def owners(
    folders: Mapping[str, RegisteredFolder], coordinates: Coordinates | None = None
) -> Callable[[str | None], Owner]:
    """A function from a case, or None for the template, to its Owner. `folders` are each organ's results."""
    folder_of = {case: folder for folder in folders.values() for case in folder.cases}

    @cache
    def grid_of(case: str) -> Grid | None:
        return folder_of[case].grid(case)

    def case_with_grid(grid: Grid) -> str | None:
        return next((case for case in folder_of if (own := grid_of(case)) and is_same_grid(grid, own)), None)

    def owner(case: str | None) -> Owner:
        organ = mapped(folders, case)
        mending = Mending(organ) if case is None else Mending.of(folder_of[case], organ, coordinates)
        return Owner(mending, case_with_grid)

    return owner


def labels_by_organ(labels: Volume, owner: Owner) -> dict[str, OrganLabels]:
    return {name: OrganLabels.of(labels, organ.mask) for name, organ in owner.organ.organs.items()}


def check_labels_among(
    path: Path,
    labels: Volume,
    grid: Grid,
    within: Mapping[str, OrganLabels],
    owner: Owner,
    *,
    keeps_outside: bool = False,
) -> list[str]:
    """`check_labels_within` on the organ that holds the most of them. Its neighbours may hold a few voxels or none."""
    held_ml = {name: sum(own.volumes_ml.values()) for name, own in within.items()}
    main = max(held_ml, key=held_ml.__getitem__)
    keeps_outside |= held_ml[main] < _MOSTLY_LOST * sum(held_ml.values())
    return check_labels_within(path, labels, grid, within[main], owner.of_organ(main), keeps_outside=keeps_outside)


def covered_organs(grid: Grid, source: MappedOrgan) -> list[str]:
    return [name for name, organ in source.organs.items() if _covered(grid, organ)]


def check_labels_within(
    path: Path, labels: Volume, grid: Grid, within: OrganLabels, owner: Owner, *, keeps_outside: bool = False
) -> list[str]:
    """For the `labels` of a file on `grid`, of which some are `within` the organ.

    What lies outside says little by itself: a right map may hold neighbours, or both kidneys under one label. But
    there the organ's label ends at the organ's outline, and another patient's does not. `keeps_outside` says
    that the caller loses no label for lying outside.
    """
    organ = owner.organ
    organ_ml = organ.surface.volume / 1000
    whole_ml = label_volumes_ml(labels)
    carried_ml = sum(within.volumes_ml.values())
    lost = 1 - sum(ml * min(ml / whole_ml[value], 1) for value, ml in within.volumes_ml.items()) / carried_ml

    labelled, ending = labels_at_outline(labels, organ)
    followed = ending.sum() / labelled.sum() if labelled.any() else 1
    least_ml = _least_organ_ml(labels, organ)
    if carried_ml > least_ml:  # a smaller organ may lie wholly inside, and meet the outline nowhere
        followed = min(followed, ending.mean() * organ_ml / carried_ml)

    if followed < _FOLLOWS and sum(whole_ml.values()) > least_ml:
        misfit = f"its labels do not follow the outline of {organ.description}, and {lost:.0%} of them lie outside it"
        if lost > 0.5:
            raise InputError(f"{path}: {misfit}, so it is another patient's or another model's. {owner.remedy}")
        return [f"{misfit}: check that it is not another patient's or another model's"]
    if followed < _FOLLOWS and lost > _MOSTLY_LOST and not keeps_outside:
        return [f"{lost:.0%} of the labels lie outside {organ.description} and are not carried: check whose they are"]

    if ending.mean() > _FOLLOWS:
        return []
    if organ.case is None and (covered := _covered(grid, organ)) < _ORGAN_SIZED:
        return [f"the file covers only {covered:.0%} of the template: check that it was made with this model"]
    return _check_grid(grid, owner)


def check_labels_around(path: Path, labels: Volume, grid: Grid, owner: Owner) -> list[str]:
    """For labels of which none is within the organ: a tumour in a hollow of it, or one elsewhere in the same scan."""
    organ = owner.organ
    is_lesion = sum(label_volumes_ml(labels).values()) < _least_organ_ml(labels, organ)
    if not (touches_outline(labels, organ) or (is_lesion and is_crop_of(grid, organ.grid))):
        raise InputError(f"{path}: has no label in or against {organ.description}. {owner.remedy}")
    return _check_grid(grid, owner)


def check_image(path: Path, image: Volume, owner: Owner) -> list[str]:
    organ = owner.organ
    covered = _covered(image.grid, organ)
    if not covered:
        raise InputError(f"{path}: lies nowhere near {organ.description}. {owner.remedy}")

    doubts = [f"the image covers only {covered:.0%} of the organ"] if covered < _COVERED else []
    if (
        not is_crop_of(image.grid, organ.grid)
        and has_detail(image, organ)
        and edge_at_outline(image, organ) < _FAINTEST_EDGE
    ):
        doubts.append(f"the image shows no edge where {organ.description} lies: check that it is not another patient's")
    return doubts + _check_grid(image.grid, owner)


def check_points(path: Path, points: Points, owner: Owner) -> list[str]:
    organ = owner.organ
    parts = organ.organs.values()
    far = np.all([signed_distance(part.surface, points) > part.reach_mm for part in parts], axis=0)
    distance = f"over {min(part.reach_mm for part in parts):.0f} mm"
    if far.all():
        raise InputError(
            f"{path}: every point is {distance} from {organ.description}. {owner.remedy} "
            "A mesh that is in RAS and does not say so needs `input_space='RAS'`."
        )
    if far.any():
        return [f"{far.sum()} of {len(far)} points lie {distance} outside the organ, where the map is a guess"]
    return []


def check_surface(surface: Surface, organ: MappedOrgan) -> list[str]:
    """A mesh that looks like a whole organ's should lie on this one."""
    own = organ.surface
    is_organ_sized = _ORGAN_SIZED < surface.volume / own.volume < 1 / _ORGAN_SIZED
    is_like_template = organ.case is None and len(surface.vertices) == len(own.vertices)
    if not (is_organ_sized or is_like_template):
        return []

    # A coarse mesh cuts corners, so only its vertices are measured.
    apart_mm = float(np.median(distance_to(own, surface.vertices)))
    if apart_mm <= 2 * tolerance_mm(organ) + organ.mask.grid.spacing_mm.min():
        return []
    return [
        f"the mesh looks like a whole organ's, but lies {apart_mm:.1f} mm from the surface of {organ.description}: "
        "check that it is not another patient's or another model's"
    ]


def _least_organ_ml(labels: Volume, organ: MappedOrgan) -> float:
    """The volume from which `labels`, in the box round them, may be a whole organ's."""
    is_long = np.ptp(labels.grid.corners, axis=0).max() > _ORGAN_LONG * organ.length_mm
    return (_SLENDER_ORGAN_SIZED if is_long else _ORGAN_SIZED) * organ.surface.volume / 1000


def _check_grid(grid: Grid, owner: Owner) -> list[str]:
    if is_same_grid(grid, owner.organ.grid) or not (case := owner.case_with_grid(grid)):
        return []
    return [f"the file has the grid of {case}, not that of {owner.organ.description}: check whose it is"]


def _covered(grid: Grid, organ: MappedOrgan) -> float:
    """The share of the organ that lies within the grid."""
    filled = np.flatnonzero(organ.mask.voxels)
    voxels = np.unravel_index(filled[:: max(len(filled) // _SAMPLED_VOXELS, 1)], organ.mask.grid.shape)
    return float(nearest_voxels(grid, apply_affine(organ.mask.affine, np.transpose(voxels)))[1].mean())
