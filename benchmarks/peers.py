"""Greedy and ANTs SyN, as they would be used to put a template's mesh on a mask. `speed.py` times and scores them.

Both get the same: the template and the organ as blurred masks on one grid of 1 mm, already aligned by their second
moments, to be matched by squared differences on four levels, with one thread. Only the peer's own call is timed.
They need `pip install picsl-greedy` and `pip install antspyx`.
"""

import io
import os
import time
from collections.abc import Callable
from tempfile import TemporaryDirectory

import numpy as np
from scipy import linalg, ndimage

from hndf_med.geometry.spaces import Affine, Array, affine_from, apply_affine
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxelise import voxelise

# From the fixed and the moving image, to the displacements (i, j, k, 3) in voxels.
Peer = Callable[[Array, Array], Array]

_MARGIN = 0.1  # round the template, as a share of its length


def greedy() -> Peer:
    import SimpleITK as sitk
    from picsl_greedy import Greedy3D

    def register(fixed: Array, moving: Array) -> Array:
        images = {"fixed": sitk.GetImageFromArray(fixed.T), "moving": sitk.GetImageFromArray(moving.T), "warp": None}
        solver = Greedy3D()
        options = "-m SSD -n 100x100x50x20 -float -wp 0 -threads 1 -V 0"
        solver.execute(f"-i fixed moving -o warp {options}", out=io.StringIO(), **images)
        return sitk.GetArrayFromImage(solver["warp"]).transpose(2, 1, 0, 3)

    return register


def syn() -> Peer:
    os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = "1"
    import ants

    def register(fixed: Array, moving: Array) -> Array:
        images = ants.from_numpy(fixed), ants.from_numpy(moving)
        options = {"initial_transform": "identity", "syn_metric": "meansquares", "reg_iterations": (100, 100, 70, 20)}
        with TemporaryDirectory() as folder:
            result = ants.registration(*images, "SyNOnly", outprefix=f"{folder}/", **options)
            return ants.image_read(result["fwdtransforms"][0]).numpy()

    return register


def fitted(peer: Peer, template: Surface, mask: Volume) -> tuple[Surface, float]:
    """The template on the mask, and the processor seconds that the peer took."""
    margin_mm = _MARGIN * template.extent.max()
    shape = np.ceil(template.extent + 2 * margin_mm).astype(int)
    grid = Grid(tuple(shape.tolist()), affine_from(np.eye(3), template.bounds[0] - margin_mm))
    fixed = Volume(voxelise(template, grid), grid.affine)

    to_patient = _matching_moments(fixed, mask) @ grid.affine
    to_mask = np.linalg.solve(mask.affine, to_patient)
    moving = ndimage.affine_transform(mask.voxels.astype(np.float32), to_mask, output_shape=grid.shape, order=1)
    images = [ndimage.gaussian_filter(image.astype(np.float32), 1) for image in (fixed.voxels, moving)]

    began = time.process_time()
    displacements = peer(*images)
    seconds = time.process_time() - began

    places = apply_affine(np.linalg.inv(grid.affine), template.vertices)
    moves = [ndimage.map_coordinates(displacements[..., axis], places.T, order=1) for axis in range(3)]
    return template.with_vertices(apply_affine(to_patient, places + np.stack(moves, axis=1))), seconds


def _matching_moments(source: Volume, target: Volume) -> Affine:
    """The affine map without rotation that gives one mask the other's centre and covariance."""
    ours, theirs = (apply_affine(mask.affine, np.argwhere(mask.voxels)) for mask in (source, target))
    root = linalg.sqrtm(np.cov(ours.T))
    inverse_root = np.linalg.inv(root)
    linear = inverse_root @ linalg.sqrtm(root @ np.cov(theirs.T) @ root) @ inverse_root
    return affine_from(linear, theirs.mean(0) - linear @ ours.mean(0))
