"""From a user's mesh to its Shape. A sound mesh keeps its vertices and their numbering."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from hndf_med.errors import InputError
from hndf_med.geometry.distance import contains
from hndf_med.geometry.meshing import mask_surface
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface, joined
from hndf_med.geometry.validity import directed_edges
from hndf_med.geometry.volume import Volume
from hndf_med.geometry.voxelise import mask_of
from hndf_med.io.labels import Organ
from hndf_med.settings import Side
from hndf_med.shapes.bridges import LEAST_PIECE
from hndf_med.shapes.from_mask import cleaned, tunnel_notes
from hndf_med.shapes.mending import closed
from hndf_med.shapes.pieces import choose_piece, counted
from hndf_med.shapes.shape import Shape

LENGTH_MM = (1.0, 2500.0)

_LEAST_FULLNESS = 1e-9  # volume over length cubed; below it, the volume is rounding error
_FLAT = "the mesh encloses no volume. Give the organ's closed surface."
_TAKEN_AS_LPS = (
    "the mesh does not state its space and was taken as LPS: if it is RAS, as ITK-SNAP's are, give `input_space='RAS'`"
)


def shape_from_mesh(name: str, mesh: Surface, *, side: Side | None = None, space_assumed: bool = False) -> Shape:
    """Keep one closed piece, wound outwards. It may have tunnels and cross itself."""
    mesh, mending_notes = closed(mesh)
    if not len(mesh.faces):
        raise InputError(_FLAT)

    piece = connected_components(directed_edges(mesh), directed=False)[1][mesh.faces[:, 0]]
    signed_volumes = _signed_volumes(mesh, piece)
    volumes = np.abs(signed_volumes)
    length = float(np.ptp(mesh.vertices[mesh.faces.ravel()], axis=0).max())
    if not volumes.max() > _LEAST_FULLNESS * length**3:
        raise InputError(_FLAT)

    inner = _inner_pieces(mesh, piece, int(volumes.argmax()))
    volumes[inner] = 0
    inner_notes = [f"dropped {counted(len(inner), 'inner surface')}"] if len(inner) else []

    if np.count_nonzero(volumes > LEAST_PIECE * volumes.max()) > 1:
        solids = joined([_part(mesh, piece == number).wound_outwards() for number in np.flatnonzero(volumes)])
        if shape := _bridged(name, solids, side, space_assumed):
            return shape

    choice = choose_piece(volumes, lambda number: _part(mesh, piece == number).vertices, side=side)
    surface = _part(mesh, piece == choice.piece)
    if signed_volumes[choice.piece] < 0:
        surface = Surface(surface.vertices, np.ascontiguousarray(surface.faces[:, ::-1]))

    is_plausible = LENGTH_MM[0] < length < LENGTH_MM[1]
    units = [] if is_plausible else [f"a length of {length:.3g} mm is implausible: save the mesh in millimetres"]
    space_notes = [_TAKEN_AS_LPS] if space_assumed else []
    return Shape(
        name,
        surface,
        warnings=(*units, *choice.warnings),
        notes=(*space_notes, *mending_notes, *inner_notes, *choice.notes, *tunnel_notes(surface)),
        space_assumed=space_assumed,
    )


def _bridged(name: str, solids: Surface, side: Side | None, space_assumed: bool) -> Shape | None:
    """The pieces meshed afresh as one, by way of a fine mask, if there are gaps to fill between them."""
    mask = mask_of(solids)
    organ = cleaned(Organ(Volume(mask.voxels.view(np.uint8), mask.affine), mask.grid), side=side)
    if organ.filled is None:
        return None
    notes = (*([_TAKEN_AS_LPS] if space_assumed else []), *organ.notes)
    surface = mask_surface(Volume(organ.labels.voxels != 0, organ.labels.affine))
    return Shape(name, surface, warnings=organ.warnings, notes=notes, filled=organ.filled, space_assumed=space_assumed)


def _signed_volumes(mesh: Surface, piece: Array) -> Array:
    """Of each piece: the sum of a . (b x c) / 6 over its triangles abc."""
    a, b, c = np.moveaxis(mesh.vertices[mesh.faces] - mesh.vertices.mean(0), 1, 0)
    return np.bincount(piece, np.einsum("ij,ij->i", a, np.cross(b, c))) / 6


def _inner_pieces(mesh: Surface, piece: Array, outer: int) -> Array:
    """The pieces that lie wholly within the piece `outer`."""
    others = piece != outer
    if not others.any():
        return np.zeros(0, int)
    outside = ~contains(_part(mesh, ~others), mesh.vertices[mesh.faces[others, 0]])
    return np.setdiff1d(piece[others], piece[others][outside])


def _part(mesh: Surface, chosen: Array) -> Surface:
    faces = mesh.faces[chosen]
    used = np.bincount(faces.ravel(), minlength=len(mesh.vertices)) > 0
    return Surface(mesh.vertices[used], (np.cumsum(used) - 1)[faces])
