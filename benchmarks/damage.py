"""Damage sound masks by program, and measure what registration makes of them.

    python benchmarks/damage.py pancreas_ct/test --model pancreas
    python benchmarks/damage.py abdomen/test --model pancreas --label 7
    python benchmarks/damage.py liver_lits/test --model liver --label 1 2 3 4 5 6 7 8 --resect 2+3 2+3+4 6+7 5+6+7+8

The damage is done to the voxels, by other code than the inspector's training has. A leak runs into another label of the
mask if one lies against the organ, and else into a ball.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array, affine_from, apply_affine, lattice, unit
from hndf_med.geometry.volume import Volume
from hndf_med.geometry.voxelise import dice
from hndf_med.model.organ import OrganModel
from hndf_med.model.weights import load_organ_model
from hndf_med.registration.register import register_shape
from hndf_med.settings import FitSettings
from hndf_med.shapes.load import load_shape

CLEAR_MM = 8  # a vertex this far from every changed voxel was left alone
MARGIN_MM = 35  # round the organ, for leaks
LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])


def read_labels(file: Path, organ: Sequence[int]) -> Volume:
    """The label map round the organ, in LPS."""
    image = nibabel.load(file)
    labels = np.asanyarray(image.dataobj).astype(np.uint8)
    affine = LPS_TO_RAS @ (image.get_qform() if image.header["qform_code"] else image.affine)
    margins = np.ceil(MARGIN_MM / np.linalg.norm(affine[:3, :3], axis=0)).astype(int)

    [box] = ndimage.find_objects(np.isin(labels, organ).view(np.uint8))
    low = np.array([each.start for each in box]) - margins
    high = np.array([each.stop for each in box]) + margins
    cropped = labels[tuple(map(slice, np.maximum(low, 0), high))]
    padding = np.stack([np.maximum(-low, 0), np.maximum(high - labels.shape, 0)], axis=1)
    return Volume(np.pad(cropped, padding), affine @ affine_from(np.eye(3), low))


def damaged(
    labels: Volume, organ: Sequence[int], resections: Sequence[Sequence[int]], rng: np.random.Generator
) -> Iterator[tuple[str, Array]]:
    """Each kind of damage, and the mask that it leaves."""
    whole = np.isin(labels.voxels, organ)
    points = lattice(labels.affine.astype(np.float32), whole.shape)
    inner = points[whole][::17]
    length_mm = np.cbrt(whole.sum() * labels.grid.voxel_mm3)
    long_axis = np.linalg.eigh(np.cov(inner.T))[1][:, 2]
    long_axis *= np.sign(long_axis[0])

    def cut(direction: Array, tilt: float, curvature: float = 0.0) -> Array:
        """Takes 10 to 35 % of the volume."""
        normal = unit(direction + tilt * rng.normal(size=3)).astype(np.float32)
        level = np.quantile(inner @ normal, 1 - rng.uniform(0.1, 0.35))
        middle = inner[np.abs(inner @ normal - level) < 0.05 * length_mm].mean(0)
        heights = points @ normal - level
        if curvature:
            across = np.square(points - middle).sum(-1) - heights**2
            heights += curvature * np.minimum(across / length_mm, length_mm / 4)
        return np.asarray(whole & (heights < 0))

    yield "right end", cut(-long_axis, 0.25)
    yield "left end", cut(long_axis, 0.25)
    yield "rounded", cut(long_axis * rng.choice([-1, 1]), 0.25, curvature=1.0)
    yield "oblique", cut(np.zeros(3), 1)
    if resections:
        yield "resected", whole & ~np.isin(labels.voxels, resections[rng.integers(len(resections))])

    gaps_mm = KDTree(inner).query(points[::4, ::4, ::2], distance_upper_bound=0.1 * length_mm)[0]
    neighbours = ~whole & (labels.voxels > 0)
    is_beside = np.isfinite(gaps_mm) & ~whole[::4, ::4, ::2]
    if not (is_beside & neighbours[::4, ::4, ::2]).any():
        neighbours = ~whole
    centre = rng.choice(points[::4, ::4, ::2][is_beside & neighbours[::4, ::4, ::2]])
    distances_mm = np.linalg.norm(points - centre, axis=-1)
    nearest_mm = np.sort(distances_mm[neighbours])
    radius_mm = nearest_mm[min(int(rng.uniform(0.1, 0.3) * whole.sum()), len(nearest_mm) - 1)]
    neck = distances_mm < 0.17 * length_mm
    yield "leak", whole | neck | (neighbours & (distances_mm < min(radius_mm, 0.8 * length_mm)))


def as_image(mask: Array, affine: Array) -> nibabel.Nifti1Image:
    return nibabel.Nifti1Image(mask.astype(np.uint8), LPS_TO_RAS @ affine)


def measure(model: OrganModel, whole: Volume, masks: Iterator[tuple[str, Array]]) -> Iterator[tuple[str, list[float]]]:
    """For each kind: whether it is flagged, the slide, and the Dice of the input and of the repair with the whole."""
    intact = register_shape(load_shape(as_image(whole.voxels, whole.affine)), model).surface.vertices
    for kind, mask in [("whole", whole.voxels), *masks]:
        given = 2 * np.sum(mask & whole.voxels) / (mask.sum() + whole.voxels.sum())
        try:
            fit = register_shape(load_shape(as_image(mask, whole.affine)), model, settings=FitSettings(repair=True))
        except InputError:
            yield kind, [100, np.nan, given, 0]
            continue

        changed = KDTree(apply_affine(whole.affine, np.argwhere(mask != whole.voxels)))
        is_alone = np.isinf(changed.query(intact, distance_upper_bound=CLEAR_MM)[0])
        slide_mm = np.linalg.norm(fit.surface.vertices - intact, axis=1)[is_alone].mean()
        yield kind, [100 * bool(fit.warnings), slide_mm, given, dice(fit.surface, whole)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("masks", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--label", type=int, nargs="+", default=[1])
    parser.add_argument("--resect", nargs="*", default=[], help="sets of labels, one of which each case loses")
    parser.add_argument("--cases", type=int)
    options = parser.parse_args()

    model = load_organ_model(options.model)
    resections = [list(map(int, each.split("+"))) for each in options.resect]
    rows = defaultdict(list)
    for number, file in enumerate(sorted(options.masks.glob("*.nii.gz"))[: options.cases]):
        labels = read_labels(file, options.label)
        whole = Volume(np.isin(labels.voxels, options.label), labels.affine)
        masks = damaged(labels, options.label, resections, np.random.default_rng(number))
        for kind, row in measure(model, whole, masks):
            rows[kind].append(row)

    print("| Damage | Flagged (%) | Slide (mm) | Dice of the input | Dice repaired |")
    print("| --- | --- | --- | --- | --- |")
    for kind, values in rows.items():
        print("| {} | {:.0f} | {:.1f} | {:.3f} | {:.3f} |".format(kind, *np.nanmean(values, axis=0)))


if __name__ == "__main__":
    main()
