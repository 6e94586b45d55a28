"""From an organ's voxels to its Shape, in two steps: clean the mask, and extract its surface."""

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.meshing import march, mask_surface
from hndf_med.geometry.spaces import Array, affine_from, apply_affine
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.tunnels import tunnel_count, without_narrow_tunnels
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxels import Pieces, bounding_box, canonical, cropped, without_cavities
from hndf_med.io.labels import Organ
from hndf_med.settings import Side
from hndf_med.shapes.cuts import find_cuts
from hndf_med.shapes.pieces import choose_piece, counted
from hndf_med.shapes.shape import Shape

MIN_VOXELS = 27
MAX_RUNS = 2_000_000  # of voxels along a row, which time and memory follow
SPACING_MM = (0.01, 15.0)  # from micro-CT to the thickest MR slices

_TUNNEL = 0.001  # the largest share of the organ that filling one tunnel may add


def cleaned(organ: Organ, *, side: Side | None = None, fill_tunnels: bool = True) -> Organ:
    """Keep one piece, and fill its cavities and narrow tunnels.

    The result is in the canonical axis order with a rim one voxel wide, whatever the file's order and extent were.
    """
    labels = _tight(organ.labels)
    rows = labels.voxels.ravel(order="F") != 0
    if (runs := np.count_nonzero(rows[1:] > rows[:-1])) > MAX_RUNS:
        raise InputError(
            f"the mask is speckled, with {runs:,} runs of voxels (the limit is {MAX_RUNS:,}). Check --label."
        )
    voxel_mm3, pieces = labels.grid.voxel_mm3, Pieces.of(rows.reshape(labels.grid.shape, order="F"))
    choice = choose_piece(pieces.sizes * voxel_mm3, apply_affine(labels.affine, pieces.centres), side=side)
    size = int(pieces.sizes[choice.piece])
    if size < MIN_VOXELS:
        raise InputError(f"the organ's largest piece is only {counted(size, 'voxel')}. Check the mask and --label.")
    if np.count_nonzero(pieces.sizes) > 1:
        labels = _tight(Volume(labels.voxels * pieces.mask(pieces.piece == choice.piece), labels.affine))
    solid = labels.voxels != 0
    if fill_tunnels:
        solid = without_narrow_tunnels(solid, most_voxels=max(_TUNNEL * size, MIN_VOXELS))
    added = _spread(labels.voxels, without_cavities(solid))
    filled = [f"filled cavities and narrow tunnels ({added * voxel_mm3 / 1000:.2g} mL)"] if added else []
    return Organ(labels, organ.grid, (*organ.warnings, *choice.warnings), (*organ.notes, *choice.notes, *filled))


def extract_shape(name: str, organ: Organ) -> Shape:
    """The surface of a cleaned organ, with the checks that need no model."""
    labels = _tight(organ.labels)
    # Formats round a spacing differently, and a fit amplifies the last bit. This moves no point by 0.01 mm.
    quantum = 2.0 ** np.floor(np.log2(1e-4 * labels.grid.spacing_mm))
    linear = np.rint(labels.affine[:3, :3] / quantum) * quantum
    middle = np.array(labels.grid.shape) / 2
    mask = Volume(labels.voxels != 0, affine_from(linear, apply_affine(labels.affine, middle) - linear @ middle))
    cuts = find_cuts(mask, organ.grid)
    surface = mask_surface(mask, lids=tuple((cut.axis, cut.direction) for cut in cuts))
    return Shape(
        name,
        surface,
        np.reshape([cut.plane(mask.grid) for cut in cuts], (-1, 4)),
        _parts(labels.voxels),
        mask,
        organ.grid,
        (*organ.warnings, *_spacing_warnings(organ.grid), *(cut.warning for cut in cuts)),
        (*organ.notes, *tunnel_notes(surface)),
    )


def tunnel_notes(surface: Surface) -> tuple[str, ...]:
    count = tunnel_count(surface)
    return (f"left {counted(count, 'tunnel')} for the template to span",) if count else ()


def _tight(labels: Volume) -> Volume:
    if not (box := bounding_box(labels.voxels != 0)):
        raise InputError("the mask is empty. Check that the scan shows the organ.")
    return cropped(canonical(cropped(labels, box)), margin=1)


def _spread(labels: Array, solid: Array) -> int:
    """Give the voxels that filling added the labels of their neighbours, in place, and count them."""
    flat = labels.reshape(-1, order="F")
    waiting = added = np.flatnonzero(solid.ravel(order="F") > (flat != 0))
    steps = np.outer((1, -1), np.cumprod((1, *labels.shape[:2]))).reshape(-1, 1)
    while len(waiting):
        found = flat[waiting + steps].max(0)
        flat[waiting] = found if found.any() else flat.max()  # a plug that touches the organ only by its edges
        waiting = waiting[flat[waiting] == 0]
    return len(added)


def _spacing_warnings(grid: Grid) -> list[str]:
    spacing = grid.spacing_mm
    stated = " x ".join(f"{size:.3g}" for size in spacing)
    if spacing.min() < SPACING_MM[0] or spacing.max() > SPACING_MM[1]:
        return [f"a spacing of {stated} mm is implausible: check the header's units"]
    if np.allclose(spacing, 1, rtol=0, atol=1e-6) and grid.shape.count(512) == 2:  # a CT's matrix, not resampled
        return [
            f"a spacing of exactly {stated} mm on 512 x 512 slices looks like a placeholder: copy the scan's header"
        ]
    return []


def _parts(labels: Array) -> Array | None:
    """The label of the voxel that each vertex came from, if there is more than one label."""
    if np.count_nonzero(labels) == np.count_nonzero(labels == labels.max()):
        return None
    vertices = march(labels != 0)[0].T
    return np.maximum(labels[tuple(vertices.astype(int))], labels[tuple(np.ceil(vertices).astype(int))])
