"""The surface that meshes are measured against.

It is plain marching cubes, and not the surface that `register` fits to, so that no tool is scored on its own terms.
"""

import numpy as np
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation, ornt_transform
from scipy import sparse
from skimage.measure import marching_cubes

from hndf_med.geometry.surface import Surface
from hndf_med.geometry.validity import directed_edges
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.shapes.shape import Shape

# The steps of `_smoothed`. Taubin's negative steps undo the shrinking that Laplacian smoothing causes.
_TAUBIN = (0.6, -0.62) * 25
_LAPLACIAN = (0.5,) * 30


def reference_surface(shape: Shape, *, paper: bool = False) -> Surface:
    """A mask's surface after Taubin's smoothing, which keeps its volume. A mesh is its own reference.

    With `paper`, either gets Laplacian smoothing instead, which is our closest reading of the paper's protocol.
    """
    if shape.mask is None or shape.grid is None:
        return _smoothed(shape.surface, _LAPLACIAN) if paper else shape.surface
    return _smoothed(_marched(shape.mask, shape.grid), _LAPLACIAN if paper else _TAUBIN)


def _marched(mask: Volume, grid: Grid) -> Surface:
    """In the file's own axis order, as other tools would have it: the order decides how each cube is cut."""
    reordering = ornt_transform(io_orientation(mask.affine), io_orientation(grid.affine))
    voxels = apply_orientation(mask.voxels, reordering).astype(np.float32, order="C")
    vertices, faces = marching_cubes(voxels, 0.5, gradient_direction="ascent")[:2]
    surface = Surface(vertices.astype(float), faces.astype(np.int64))
    return surface.transformed(mask.affine @ inv_ornt_aff(reordering, mask.grid.shape))


def _smoothed(surface: Surface, shares: tuple[float, ...]) -> Surface:
    """Each round moves every vertex a share of the way to the mean of its neighbours."""
    links = directed_edges(surface).astype(float)
    means = sparse.diags_array(1 / np.maximum(links.sum(1), 1)) @ links
    staying = sparse.eye_array(len(surface.vertices), format="csr")
    rounds = {share: (1 - share) * staying + share * means for share in set(shares)}

    vertices = surface.vertices
    for share in shares:
        vertices = rounds[share] @ vertices
    return surface.with_vertices(vertices)
