"""From a user's mesh to its Shape. Vertices are not moved, and a sound mesh keeps its numbering."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from hndf_med.errors import InputError
from hndf_med.geometry.distance import contains
from hndf_med.geometry.spaces import Array, Faces
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.validity import directed_edges
from hndf_med.settings import Side
from hndf_med.shapes.from_mask import tunnel_notes
from hndf_med.shapes.pieces import choose_piece, counted
from hndf_med.shapes.shape import Shape

LENGTH_MM = (1.0, 2500.0)

_FLAT = "the mesh encloses no volume. Give the organ's closed surface."


def shape_from_mesh(name: str, mesh: Surface, *, side: Side | None = None) -> Shape:
    """Keep one closed piece, wound outwards. It may have tunnels and cross itself."""
    if not _is_closed(mesh):
        mesh = _mended(mesh)
    if not len(mesh.faces):
        raise InputError(_FLAT)
    piece = connected_components(directed_edges(mesh), directed=False)[1][mesh.faces[:, 0]]
    corners = mesh.vertices[mesh.faces] - mesh.vertices.mean(0)
    signed = np.bincount(piece, np.einsum("ij,ij->i", corners[:, 0], np.cross(corners[:, 1], corners[:, 2]))) / 6
    length = float(np.ptp(corners.reshape(-1, 3), axis=0).max())
    if not np.abs(signed).max() > 1e-9 * length**3:
        raise InputError(_FLAT)
    volumes, notes = np.abs(signed), []
    if np.count_nonzero(volumes) > 1:
        others = piece != volumes.argmax()
        outside = ~contains(_part(mesh, ~others), mesh.vertices[mesh.faces[others, 0]])
        inner = np.setdiff1d(piece[others], piece[others][outside])
        notes += [f"dropped {counted(len(inner), 'inner surface')}"] if len(inner) else []
        volumes[inner] = 0
    sums = np.stack([np.bincount(piece, axis) for axis in corners[:, 0].T], axis=1)
    choice = choose_piece(volumes, sums / np.maximum(np.bincount(piece), 1)[:, None], side=side)
    surface = _part(mesh, piece == choice.piece)
    if signed[choice.piece] < 0:
        surface = Surface(surface.vertices, np.ascontiguousarray(surface.faces[:, ::-1]))
    plausible = LENGTH_MM[0] < length < LENGTH_MM[1]
    units = [] if plausible else [f"a length of {length:.3g} mm is implausible: save the mesh in millimetres"]
    return Shape(
        name, surface, warnings=(*units, *choice.warnings), notes=(*notes, *choice.notes, *tunnel_notes(surface))
    )


def _is_closed(mesh: Surface) -> bool:
    """Whether each edge is run along as often in one direction as in the other, and the whole is not there twice."""
    edges = directed_edges(mesh)
    return not (edges != edges.T).nnz and 1 in edges.data


def _mended(mesh: Surface) -> Surface:
    """Merge vertices that coincide, drop collapsed and repeated triangles, and wind neighbours alike."""
    vertices, numbers = np.unique(mesh.vertices + 0.0, axis=0, return_inverse=True)
    faces = numbers.ravel()[mesh.faces]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(1)]
    if not _is_closed(Surface(vertices, faces)):
        faces = faces[np.sort(np.unique(np.sort(faces), axis=0, return_index=True)[1])]
    if rim := _rim_edges(Surface(vertices, faces)):
        raise InputError(
            f"the mesh is open: {counted(rim, 'edge')} lie on the rim of a hole. Fill the holes, or give the mask."
        )
    return Surface(vertices, faces if _is_closed(Surface(vertices, faces)) else _wound_alike(faces))


def _rim_edges(mesh: Surface) -> int:
    edges = directed_edges(mesh)
    return int(np.count_nonzero((edges + edges.T).data % 2)) // 2


def _wound_alike(faces: Faces) -> Faces:
    import igl

    return np.asarray(igl.bfs_orient(np.ascontiguousarray(faces))[0], dtype=np.int64)


def _part(mesh: Surface, chosen: Array) -> Surface:
    faces = mesh.faces[chosen]
    used = np.bincount(faces.ravel(), minlength=len(mesh.vertices)) > 0
    return Surface(mesh.vertices[used], (np.cumsum(used) - 1)[faces])
