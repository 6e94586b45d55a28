"""Cut gaps into whole organs and set islands beside them, and see what registration makes of each.

    python benchmarks/gaps.py MASKS --model pancreas [--label 7] [--count 10]

A gap should be bridged, and an island should not. The slide is the mean distance from the whole organ's fit, over the
vertices that are clear of the change, and Dice is the mesh's overlap with the whole organ.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator

import nibabel as nib
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

import hndf_med
from hndf_med.geometry.spaces import LPS_TO_RAS, Array, apply_affine, lattice, unit
from hndf_med.geometry.volume import Volume
from hndf_med.geometry.voxelise import dice
from hndf_med.geometry.voxels import cropped
from hndf_med.io.discovery import find_cases

CLEAR_MM = 8
ROOM_VOXELS = 30


def changes(whole: Volume, rng: np.random.Generator) -> Iterator[tuple[str, Array]]:
    """Each kind's name, and its mask."""
    places = lattice(whole.affine, whole.grid.shape).astype(np.float32)
    inside = places[whole.voxels]
    size_mm = np.cbrt(len(inside) * whole.grid.voxel_mm3)
    long_axis = np.linalg.eigh(np.cov(inside.T))[1][:, 2]

    def height_mm(normal: Array, least: float = 0.15, most: float = 0.85) -> Array:
        return places @ normal - np.quantile(inside @ normal, rng.uniform(least, most))

    def waves() -> Array:
        return np.sin(places @ rng.normal(0, 6 / size_mm, (3, 4)) + rng.uniform(0, 6, 4)).sum(-1) / np.sqrt(2)

    depth_mm = ndimage.distance_transform_edt(whole.voxels, whole.grid.spacing_mm)
    first, second = height_mm(long_axis, 0.2, 0.4), height_mm(long_axis, 0.6, 0.8)
    gaps = {
        "flat, 6 mm": np.abs(height_mm(long_axis)) < 3,
        "oblique, 6 mm": np.abs(height_mm(unit(long_axis + rng.normal(0, 0.5, 3)))) < 3,
        "wide, 15 mm": np.abs(height_mm(long_axis)) < 7.5,
        "two of 5 mm": np.minimum(np.abs(first), np.abs(second)) < 2.5,
        "ragged": np.abs(height_mm(long_axis) + 2.5 * waves()) < np.maximum(4 + 1.5 * waves(), 2),
        "tapered": np.abs(height_mm(long_axis)) < 3 + np.maximum(7 - 1.3 * depth_mm, 0),
    }
    for kind, gap in gaps.items():
        yield kind, whole.voxels & ~gap

    radius_mm = size_mm * rng.uniform(0.15, 0.28)
    candidates = places[::4, ::4, ::2].reshape(-1, 3)
    apart_mm = KDTree(inside[::20]).query(candidates)[0] - radius_mm
    centre = rng.choice(candidates[(apart_mm > 4) & (apart_mm < 15)])
    yield "island", whole.voxels | (np.linalg.norm(places - centre, axis=-1) < radius_mm)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("masks")
    parser.add_argument("--model", default="pancreas")
    parser.add_argument("--label", nargs="*", default=["all"])
    parser.add_argument("--count", type=int, default=10)
    args = parser.parse_args()

    model = hndf_med.load_model(args.model)
    rows = defaultdict(list)
    for number, case in enumerate(find_cases(args.masks)[: args.count]):
        intact = model.register(case, label=args.label)
        whole = cropped(intact.shape.mask, margin=ROOM_VOXELS)
        rows["whole"].append((0, 0, dice(intact.surface, whole)))

        for kind, voxels in changes(whole, np.random.default_rng(number)):
            result = model.register(nib.Nifti1Image(voxels.astype(np.uint8), LPS_TO_RAS @ whole.affine))
            changed = KDTree(apply_affine(whole.affine, np.argwhere(voxels != whole.voxels)))
            is_clear = np.isinf(changed.query(intact.surface.vertices, distance_upper_bound=CLEAR_MM)[0])
            slides_mm = np.linalg.norm(result.surface.vertices - intact.surface.vertices, axis=1)
            rows[kind].append(
                (result.shape.filled is not None, slides_mm[is_clear].mean(), dice(result.surface, whole))
            )

    print("| Change | Bridged, % | Slide, mm | Dice |\n| --- | --- | --- | --- |")
    for kind, values in rows.items():
        bridged, slide_mm, overlap = np.mean(values, axis=0)
        print(f"| {kind} | {100 * bridged:.0f} | {slide_mm:.1f} | {overlap:.3f} |")


if __name__ == "__main__":
    main()
