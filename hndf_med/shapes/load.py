"""From a case's file to its Shape."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import get_args

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Affine, Points, affine_from
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.io.cases import Case
from hndf_med.io.labels import Organ
from hndf_med.io.meshes import read_mesh
from hndf_med.settings import Flip
from hndf_med.shapes.from_mask import cleaned, extract_shape
from hndf_med.shapes.from_mesh import shape_from_mesh
from hndf_med.shapes.prepared import read_prepared
from hndf_med.shapes.reading import Reading
from hndf_med.shapes.shape import Shape


def load_shape(case: Case, reading: Reading = Reading(), *, fill_tunnels: bool = True) -> Shape:
    """Read, clean and mesh one case.

    Args:
        case: A mask, a closed mesh or a preprocessed file, which comes back as it was saved.
        reading: Which organ to take, and how to mend the header.
        fill_tunnels: False keeps a mask's narrow tunnels, for scoring against it as it was drawn.
    """
    if case.is_prepared:
        if reading.side or reading.flip:
            raise InputError(f"{case.path}: is preprocessed already. Give --side and --flip to preprocess instead.")
        return replace(read_prepared(case.path)[0], name=case.name)
    if case.is_mesh:
        mesh = read_mesh(case.path, untagged=reading.input_space)
        if reading.flip:
            mesh = mesh.transformed(_mirror(_axis(reading.flip), mesh.box_centre))
        with _naming(case):
            return shape_from_mesh(case.name, mesh, side=reading.side)
    found = load_organ(case, reading)
    with _naming(case):
        return extract_shape(case.name, cleaned(found, side=reading.side, fill_tunnels=fill_tunnels))


def load_organ(case: Case, reading: Reading = Reading()) -> Organ:
    """A mask's chosen voxels, before any cleaning."""
    found = case.read_organ(labels=reading.labels, organ=reading.organ)
    return _flipped(found, reading.flip) if reading.flip else found


def _axis(flip: Flip) -> int:
    if flip not in get_args(Flip):
        raise InputError(f"the flip '{flip}' is unknown. Use one of {', '.join(get_args(Flip))}.")
    return get_args(Flip).index(flip)


def _flipped(organ: Organ, flip: Flip) -> Organ:
    """A false header has one of the image's own axes backwards: the one that lies nearest to `flip`."""
    grid = organ.grid
    axis = int(np.abs(grid.affine[_axis(flip), :3] / grid.spacing_mm).argmax())
    mend = grid.affine @ _mirror(axis, np.subtract(grid.shape, 1) / 2) @ np.linalg.inv(grid.affine)
    labels = Volume(organ.labels.voxels, mend @ organ.labels.affine)
    return replace(
        organ, labels=labels, grid=Grid(grid.shape, mend @ grid.affine), notes=(*organ.notes, f"flipped {flip}")
    )


def _mirror(axis: int, middle: Points) -> Affine:
    linear = np.diag(1 - 2 * np.eye(3)[axis])
    return affine_from(linear, middle - linear @ middle)


@contextmanager
def _naming(case: Case) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{case.path}: {error}") from error
