"""Carrying things from one organ to another through the template (the paper's 4.2.3)."""

from collections.abc import Iterable, Mapping

import numpy as np
import torch

from hndf_med.flow.decoder import in_box
from hndf_med.geometry.spaces import Array, Points, apply_affine
from hndf_med.geometry.surface import Surface, in_correspondence
from hndf_med.geometry.volume import Volume
from hndf_med.propagation.places import Place
from hndf_med.propagation.resampling import OrganLabels, interpolated

_POINTS_AT_ONCE = 250_000  # a liver has millions of voxels, and the flow keeps several copies of its points
_FINEST = 0.007  # of the root of the area, which is half an edge: 2 mm on a liver
_WORTH_INTERPOLATING = 4  # voxels in a cell


def carry_landmarks(landmarks: Mapping[str, Points], source: Place, target: Place) -> dict[str, Points]:
    carried = source.carry(np.concatenate(list(landmarks.values())), target)
    ends = np.cumsum([len(band) for band in landmarks.values()])
    return dict(zip(landmarks, np.split(carried, ends[:-1]), strict=True))


def carry_mesh(mesh: Surface, source: Place, target: Place) -> Surface:
    """A mesh whose vertices hold the same values as those of `mesh`.

    With the template's triangles, that is the target's own mesh. Any other, such as a vessel's, goes by the flow.
    """
    if in_correspondence(mesh, source.surface):
        return target.surface
    mirrored = source.surface.is_inside_out != target.surface.is_inside_out
    return Surface(source.carry(mesh.vertices, target), mesh.faces[:, ::-1] if mirrored else mesh.faces)


def carry_labels(labels: OrganLabels, source: Place, target: Place) -> Array:
    """The label at each of `target.organ_points`."""
    return np.concatenate([labels.at(points) for points in _origins(source, target)])


def carry_image(image: Volume, source: Place, target: Place, *, outside: float) -> Array:
    """The image's value at each of `target.organ_points`."""
    return np.concatenate([interpolated(image, points, outside=outside) for points in _origins(source, target)])


def on_grid(values: Array, place: Place, *, outside: float = 0) -> Volume:
    """Values at `place.organ_points` as a volume on the place's whole grid."""
    voxels = np.full(place.grid.shape, outside, values.dtype, order="F")
    onto = np.rint(np.linalg.solve(place.grid.affine, place.organ.affine)).astype(int)  # only axes and corner differ
    flat = np.cumprod((1, *place.grid.shape[:2])) @ onto[:3]
    voxels.reshape(-1, order="F")[place.organ_voxels @ flat[:3] + flat[3]] = values
    return Volume(voxels, place.grid.affine)


def compact(labels: Array) -> Array:
    return labels.astype(np.min_scalar_type(labels.max()))


def vote(ballots: Iterable[Array]) -> tuple[Array, Array]:
    """The commonest label at each point, and the share of the ballots that it won. A tie goes to the lowest."""
    tally: dict[int, Array] = {}
    for ballot in ballots:
        for label in np.unique(ballot).tolist():
            tally[label] = tally.get(label, np.uint32(0)) + (ballot == label)
    labels = np.array(sorted(tally))
    counts = np.stack([tally[label] for label in labels.tolist()])
    return labels[counts.argmax(0)], (counts.max(0) / counts.sum(0)).astype(np.float32)


def _origins(source: Place, target: Place) -> Iterable[Points]:
    """Where `target.organ_points` lie in `source`. Voxels that are much finer than the flow are interpolated."""
    organ, voxels = target.organ, target.organ_voxels
    parts = np.array_split(voxels, -(-len(voxels) // _POINTS_AT_ONCE))
    strides = np.maximum(_FINEST * np.sqrt(target.surface.area) // organ.grid.spacing_mm, 1).astype(int)
    if strides.prod() < _WORTH_INTERPOLATING:
        return (target.carry(apply_affine(organ.affine, part), source) for part in parts)
    needed = np.zeros(np.array(organ.grid.shape) // strides + 2, bool)
    needed[tuple((voxels // strides).T)] = True
    for axis in range(3):  # a cell's upper corners too
        needed |= np.roll(needed, 1, axis)
    nodes = torch.zeros(*needed.shape, 3)
    nodes.numpy()[needed] = target.carry(apply_affine(organ.affine, np.argwhere(needed) * strides), source)
    scale = torch.tensor(2 / strides / np.subtract(needed.shape, 1), dtype=torch.float32)
    return (in_box(nodes.movedim(3, 0), torch.from_numpy(part) * scale - 1).numpy() for part in parts)
