"""Closing a mesh that is a solid's surface to the eye, but not triangle for triangle."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Faces
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.validity import directed_edges
from hndf_med.shapes.pieces import counted

# Shares of the mesh's area. A larger hole hides anatomy that a flat patch would make up.
_PINHOLE = 0.005
_ALL_PINHOLES = 0.02


def closed(mesh: Surface) -> tuple[Surface, list[str]]:
    """The mesh with no rim and with neighbours wound alike, and notes on what that took."""
    if _is_closed(mesh):
        return mesh, []

    mesh = _welded(mesh)
    if not _is_closed(mesh):
        mesh = _without_doubles(mesh)
    if _unmatched_edges(mesh).sum() > _rim_edge_count(mesh):
        mesh = Surface(mesh.vertices, _wound_alike(mesh.faces))
    return _patched(mesh) if _rim_edge_count(mesh) else (mesh, [])


def _is_closed(mesh: Surface) -> bool:
    """Whether each edge is run along as often in one direction as in the other, and the whole is not there twice."""
    edges = directed_edges(mesh)
    return not (edges != edges.T).nnz and 1 in edges.data


def _unmatched_edges(mesh: Surface) -> sparse.csr_array:
    """How many more triangles run from one vertex to another than run back."""
    edges = directed_edges(mesh)
    return (edges - edges.T).maximum(0)


def _rim_edge_count(mesh: Surface) -> int:
    """The edges that an odd number of triangles share, which no winding can close."""
    edges = directed_edges(mesh)
    return int(np.count_nonzero((edges + edges.T).data % 2)) // 2


def _welded(mesh: Surface) -> Surface:
    """Use the first of the vertices that coincide, and drop the triangles that collapse."""
    coordinates = mesh.vertices + 0.0  # adding zero drops the sign of -0.0
    _, firsts, groups = np.unique(coordinates, axis=0, return_index=True, return_inverse=True)
    faces = firsts[groups.ravel()][mesh.faces]
    return Surface(mesh.vertices, faces[(faces != np.roll(faces, 1, axis=1)).all(1)])


def _without_doubles(mesh: Surface) -> Surface:
    """A triangle that is there twice was either repeated, and one copy stays, or is a fin that decimation left."""
    _, firsts, counts = np.unique(np.sort(mesh.faces), axis=0, return_index=True, return_counts=True)
    readings = (firsts, firsts[counts % 2 == 1])
    candidates = [Surface(mesh.vertices, mesh.faces[np.sort(kept)]) for kept in readings]
    is_all_doubled = len(readings[1]) < len(firsts) / 2
    return candidates[0] if is_all_doubled else min(candidates, key=_rim_edge_count)


def _wound_alike(faces: Faces) -> Faces:
    import igl

    return np.asarray(igl.bfs_orient(np.ascontiguousarray(faces))[0], dtype=np.int64)


def _patched(mesh: Surface) -> tuple[Surface, list[str]]:
    """Close each hole with a fan of triangles round the middle of its rim."""
    rim = _unmatched_edges(mesh).tocoo()
    starts = np.repeat(rim.row, rim.data)
    ends = np.repeat(rim.col, rim.data)
    hole = np.unique(connected_components(rim, directed=False)[1][starts], return_inverse=True)[1]

    sums = np.stack([np.bincount(hole, axis) for axis in mesh.vertices[starts].T], axis=1)
    vertices = np.concatenate([mesh.vertices, sums / np.bincount(hole)[:, None]])
    fans = np.stack([ends, starts, len(mesh.vertices) + hole], axis=1).astype(np.int64)

    areas_mm2 = np.bincount(hole, Surface(vertices, fans).face_areas)
    if areas_mm2.max() > _PINHOLE * mesh.area or areas_mm2.sum() > _ALL_PINHOLES * mesh.area:
        raise InputError(
            f"the mesh is open: {counted(len(fans), 'edge')} lie on the rims of holes of {areas_mm2.sum():.3g} mm2. "
            "Give the organ's whole closed surface, or its mask."
        )
    note = f"closed {counted(len(areas_mm2), 'small hole')} in the mesh ({areas_mm2.sum():.2g} mm2)"
    return Surface(vertices, np.concatenate([mesh.faces, fans])), [note]
