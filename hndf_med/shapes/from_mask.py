"""From an organ's voxels to its Shape, in two steps: clean the mask, and extract its surface."""

from dataclasses import replace

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.meshing import march, smooth_surface
from hndf_med.geometry.resampling import resampled
from hndf_med.geometry.spaces import Affine, Array, Points, affine_from, apply_affine
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.tunnels import tunnel_count, without_narrow_tunnels
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxels import Pieces, bounding_box, canonical, cropped, without_cavities
from hndf_med.io.labels import Organ
from hndf_med.settings import Side
from hndf_med.shapes.bridges import bridged
from hndf_med.shapes.cuts import find_cuts
from hndf_med.shapes.gaps import Gap, fill_gaps, with_gaps_named
from hndf_med.shapes.pieces import choose_piece, counted
from hndf_med.shapes.shape import Shape
from hndf_med.shapes.spacing import spacing_warnings

MIN_VOXELS = 27
MAX_RUNS = 2_000_000  # of voxels along a row, which time and memory follow

_MOST_IGNORED = 0.8  # of the surface
_TUNNEL = 0.001  # the largest share of the organ that filling one tunnel may add
_AXES_PRECISION = 1e-4  # of the spacing. Rounding the axes by this much moves no point of an organ by 0.01 mm


def cleaned(organ: Organ, *, side: Side | None = None, fill_tunnels: bool = True) -> Organ:
    """Fill gaps, keep one piece, and fill its cavities and narrow tunnels.

    The result is in the canonical axis order with a rim one voxel wide, whatever the file's order and extent were.
    """
    organ = replace(organ, labels=_tight(organ.labels))
    _refuse_speckle(organ.labels)
    organ, gaps = _without_gaps(organ, side)
    return _solid(with_gaps_named(_one_piece(organ, side), gaps), fill_tunnels)


def extract_shape(name: str, organ: Organ) -> Shape:
    """The surface of a cleaned organ, with the checks that need no model."""
    labels = _tight(organ.labels)
    mask = Volume(labels.voxels != 0, _rounded_affine(labels.grid))
    cuts = find_cuts(mask, organ.grid)
    raw, faces = march(mask.voxels)
    surface = smooth_surface(mask, raw, faces, lids=tuple((cut.axis, cut.direction) for cut in cuts))

    shape = Shape(
        name,
        surface,
        cuts=np.reshape([cut.plane(mask.grid) for cut in cuts], (-1, 4)),
        parts=_parts(labels.voxels, raw),
        mask=mask,
        grid=organ.grid,
        warnings=(*organ.warnings, *spacing_warnings(organ.grid), *(cut.warning for cut in cuts)),
        notes=(*organ.notes, *tunnel_notes(surface)),
        dropped=organ.dropped,
        filled=organ.filled,
        ignored=organ.ignored,
        forms=organ.forms,
    )
    if shape.is_ignored(surface.vertices).mean() > _MOST_IGNORED:
        raise InputError("the ignored labels cover nearly all of the organ's surface. Give `ignore=` fewer of them.")
    return shape


def tunnel_notes(surface: Surface) -> tuple[str, ...]:
    count = tunnel_count(surface)
    return (f"its surface has {counted(count, 'tunnel')}",) if count else ()


def _tight(labels: Volume) -> Volume:
    if not (box := bounding_box(labels.voxels != 0)):
        raise InputError("the mask is empty. Check that the scan shows the organ.")
    return cropped(canonical(cropped(labels, box)), margin=1)


def _refuse_speckle(labels: Volume) -> None:
    full = labels.voxels.ravel(order="F") != 0
    if (runs := np.count_nonzero(full[1:] > full[:-1])) > MAX_RUNS:
        raise InputError(
            f"the mask is speckled, with {runs:,} runs of voxels (the limit is {MAX_RUNS:,}). Check `label=`."
        )


def _without_gaps(organ: Organ, side: Side | None) -> tuple[Organ, list[Gap]]:
    labels = organ.labels
    given = labels.voxels != 0
    skipped = fill_gaps(labels, is_paired=side is not None)

    mask = Volume(labels.voxels != 0 if skipped else given, labels.affine)
    whole, crossed = bridged(mask, is_paired=side is not None, ignored=organ.ignored)
    if crossed:
        _spread(labels.voxels, whole)
    if not (skipped or crossed) or not (filled := whole & ~given).any():
        return organ, []
    return replace(organ, filled=_tight(Volume(filled, labels.affine))), skipped + crossed


def _one_piece(organ: Organ, side: Side | None) -> Organ:
    labels = organ.labels
    pieces = Pieces.of(labels.voxels != 0)

    def outline_of(piece: int) -> Points:
        """The first and last voxel of each of its runs."""
        starts = pieces.starts[pieces.piece == piece]
        ends = starts + pieces.lengths[pieces.piece == piece] - 1
        indices = np.unravel_index(np.concatenate([starts, ends]), pieces.shape, order="F")
        return apply_affine(labels.affine, np.stack(indices, axis=1))

    choice = choose_piece(pieces.sizes * labels.grid.voxel_mm3, outline_of, side=side)
    if (size := int(pieces.sizes[choice.piece])) < MIN_VOXELS:
        raise InputError(f"the organ's largest piece is only {counted(size, 'voxel')}. Check the mask and `label=`.")

    if np.count_nonzero(pieces.sizes) > 1:
        kept = Volume(labels.voxels * pieces.mask(pieces.piece == choice.piece), labels.affine)
        organ = replace(organ, labels=_tight(kept), filled=organ.filled and _within(organ.filled, kept))
    if choice.dropped:
        dropped = Volume(pieces.mask(np.isin(pieces.piece, choice.dropped)), labels.affine)
        organ = replace(organ, dropped=_tight(dropped))
    return organ.remarked(warnings=choice.warnings, notes=choice.notes)


def _within(region: Volume, labels: Volume) -> Volume | None:
    voxels = region.voxels & (resampled(labels, region.grid) != 0)
    return Volume(voxels, region.affine) if voxels.any() else None


def _solid(organ: Organ, fill_tunnels: bool) -> Organ:
    labels = organ.labels
    solid = labels.voxels != 0
    if fill_tunnels:
        solid = without_narrow_tunnels(solid, most_voxels=max(_TUNNEL * np.count_nonzero(solid), MIN_VOXELS))

    added_ml = _spread(labels.voxels, without_cavities(solid)) * labels.grid.voxel_mm3 / 1000
    return organ.remarked(notes=[f"filled cavities and narrow tunnels ({added_ml:.2g} mL)"] if added_ml else [])


def _spread(labels: Array, solid: Array) -> int:
    """Give the voxels that filling added the labels of their neighbours, in place, and count them."""
    flat = labels.reshape(-1, order="F")
    added = np.flatnonzero(solid.ravel(order="F") > (flat != 0))
    steps = np.outer((1, -1), np.cumprod((1, *labels.shape[:2]))).reshape(-1, 1)

    waiting = added
    while len(waiting):
        found = flat[waiting + steps].max(0)
        flat[waiting] = found if found.any() else flat.max()  # a plug that touches the organ only by its edges
        waiting = waiting[flat[waiting] == 0]
    return len(added)


def _rounded_affine(grid: Grid) -> Affine:
    """Formats round a spacing differently, and a fit amplifies the last bit. The grid's middle stays in place."""
    quantum = 2.0 ** np.floor(np.log2(_AXES_PRECISION * grid.spacing_mm))
    linear = np.rint(grid.affine[:3, :3] / quantum) * quantum
    middle = np.array(grid.shape) / 2
    return affine_from(linear, apply_affine(grid.affine, middle) - linear @ middle)


def _parts(labels: Array, vertices: Points) -> Array | None:
    """The label of the voxel that each vertex of marching cubes came from, if there is more than one label."""
    if np.count_nonzero(labels) == np.count_nonzero(labels == labels.max()):
        return None
    strides = np.cumprod((1.0, *labels.shape[:2]))
    either_side = (labels.ravel(order="F").take((side(vertices) @ strides).astype(int)) for side in (np.floor, np.ceil))
    return np.maximum(*either_side)
