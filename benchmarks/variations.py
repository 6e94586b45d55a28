"""The same mask as another scan might have shown it: turned, in thicker slices, cut off, or smoothed."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.ndimage import affine_transform
from scipy.spatial.transform import Rotation

from hndf_med.evaluation.reference import reference_surface
from hndf_med.geometry.spaces import Affine, affine_from, apply_affine
from hndf_med.geometry.volume import Volume
from hndf_med.io.cases import Case
from hndf_med.io.discovery import find_cases
from hndf_med.io.labels import as_labels
from hndf_med.io.masks import write_volume
from hndf_med.io.meshes import write_mesh
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.reading import Reading
from hndf_med.shapes.shape import Shape
from hndf_med.threads import parallel_map


def random_turn(degrees: float, rng: np.random.Generator) -> Affine:
    axis = rng.normal(size=3)
    return affine_from(
        Rotation.from_rotvec(degrees * axis / np.linalg.norm(axis), degrees=True).as_matrix(), np.zeros(3)
    )


def rescanned(shape: Shape, *, turn: Affine | None = None, slice_mm: float | None = None) -> Shape:
    """The mask moved by `turn` and resampled on the scanner's axes, at its own finest spacing or in thick slices."""
    mask, turn = shape.mask, np.eye(4) if turn is None else turn
    spacing = np.full(3, max(mask.grid.spacing_mm.min(), 0.8))
    spacing[2] = slice_mm or spacing[2]
    points = apply_affine(turn, shape.surface.vertices)
    grid = affine_from(np.diag(spacing), points.min(0) - 3.3 * spacing)
    size = np.ceil(np.ptp(points, axis=0) / spacing).astype(int) + 7
    voxels = affine_transform(
        mask.voxels.astype(np.float32), np.linalg.inv(turn @ mask.affine) @ grid, output_shape=size, order=1
    )
    return _through_a_file(Volume(voxels > 0.5, grid))


def cut_below(shape: Shape, share: float) -> Shape:
    """The scan ends `share` of the way up the organ."""
    mask = shape.mask
    first = 1 + round(share * (mask.voxels.shape[2] - 2))
    voxels = np.pad(mask.voxels[:, :, first:], ((5, 5), (5, 5), (0, 5)))
    return _through_a_file(Volume(voxels, mask.affine @ affine_from(np.eye(3), np.array([-5, -5, first]))))


def write_smoothed(masks: Path, labels: Sequence[str], out: Path) -> None:
    """The paper both fits and scores against heavily smoothed surfaces. Those that `out` lacks are written."""

    def write(case: Case) -> None:
        if not (file := out / f"{case.name}.vtp").exists():
            write_mesh(
                file,
                reference_surface(load_shape(case, Reading(labels=as_labels(labels)), fill_tunnels=False), paper=True),
            )

    list(parallel_map(write, find_cases([masks], labels=labels)))


def _through_a_file(mask: Volume) -> Shape:
    with TemporaryDirectory() as folder:
        file = Path(folder, "mask.nii")
        write_volume(file, Volume(mask.voxels.astype(np.uint8), mask.affine))
        return load_shape(find_cases([file])[0])
