"""Refit one stage of an organ's flow, so that its mesh gives way to its neighbours and otherwise stays as it is.

The energy is `Contact` + `Hold` + `Stretch` + `Bending`, with the last two measured from the mesh as it lies.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from hndf_med.geometry.spaces import Array, Points, apply_affine, unit
from hndf_med.geometry.surface import Surface
from hndf_med.model.warp import Warp
from hndf_med.registration.fit import StageFit
from hndf_med.registration.optimise import LBFGS, Evaluation
from hndf_med.registration.proximity import vertex_geometry
from hndf_med.registration.terms import Bending, Stretch, Term, total

_EVALUATIONS = 12

# Weights beside that of `Hold` on a firm vertex, which is one.
_CONTACT = 30.0
_LOOSE_HOLD = 0.05
_STRETCH = 1.0  # times the square of the stage's texel in edges, so a coarse stage moves an organ more as a whole
_BEND = 0.3  # likewise

_LIKELY_ROOM = 0.3  # a place with less room than this share of the longest push will probably come to press


@dataclass(frozen=True, eq=False)
class Pushes:
    """Places on a mesh, each of which must move some way in one direction.

    Attributes:
        places: (places, vertices) barycentric weights.
        directions: Unit vectors.
        lengths: How far, at least. A negative length is the room that a place has to move the other way.
    """

    places: sparse.csr_array
    directions: Points
    lengths: Array

    @staticmethod
    def joined(several: Sequence["Pushes"]) -> "Pushes":
        return Pushes(
            sparse.vstack([each.places for each in several], format="csr"),
            np.concatenate([each.directions for each in several]),
            np.concatenate([each.lengths for each in several]),
        )

    @property
    def longest(self) -> float:
        return float(self.lengths.max(initial=0))

    def transformed(self, similarity: Array) -> "Pushes":
        directions = self.directions @ similarity[:3, :3].T
        return Pushes(self.places, unit(directions), self.lengths * np.linalg.norm(similarity[0, :3]))


class Contact:
    """weight sum(w max(l - u . d, 0)^2) / vertices, over the pushes of length l along d, where the mesh has moved by u.

    A fine neighbour puts many places on one of our triangles, so w shares a weight of one among those at a vertex.
    """

    def __init__(self, start: Surface, pushes: Pushes, *, weight: float) -> None:
        self._start = start.vertices
        self._places = pushes.places.astype(np.float32)
        self._to_vertices = self._places.T.tocsr()
        self._directions = pushes.directions.astype(np.float32)
        self._lengths = pushes.lengths.astype(np.float32)

        pressing = pushes.lengths > -_LIKELY_ROOM * pushes.longest
        crowding = self._places @ (self._to_vertices @ pressing.astype(np.float32))
        self._weights = weight / len(self._start) / np.maximum(crowding, 1)

    def __call__(self, mesh: Surface, gradient: Points) -> float:
        moved = np.einsum("nd,nd->n", self._places @ (mesh.vertices - self._start), self._directions)
        lacking = np.maximum(self._lengths - moved, 0)
        forces = self._weights * lacking
        gradient -= self._to_vertices @ (2 * forces[:, None] * self._directions)
        return float(forces @ lacking)


class Hold:
    """mean(w |x - home|^2) over the vertices x."""

    def __init__(self, home: Points, weights: Array) -> None:
        self._home = home.astype(np.float32)
        self._weights = (weights[:, None] / len(home)).astype(np.float32)

    def __call__(self, mesh: Surface, gradient: Points) -> float:
        gaps = mesh.vertices - self._home
        forces = self._weights * gaps
        gradient += 2 * forces
        return float(np.vdot(forces, gaps))


def retreat(surface: Surface, vertices: Array, *, length_mm: float, rings: int) -> Pushes:
    """Pushes that draw `vertices` back into their own organ, which can meet no neighbour there.

    The direction is against the normal, averaged over `rings` of neighbours. So a thin ledge is drawn back toward its
    root, where its own normals would only pinch it.
    """
    normals, areas, neighbours = vertex_geometry(surface)
    directions = normals * areas[:, None]
    for _ in range(rings):
        directions = (directions + neighbours @ directions) / (1 + neighbours.sum(1))[:, None]

    places = sparse.eye_array(len(surface.vertices), format="csr")[vertices]
    return Pushes(places, -unit(directions[vertices]), np.full(len(vertices), length_mm))


def slide(surface: Surface, pushes: Pushes) -> Points:
    """The shift of the whole mesh that minimises `Contact` + `Hold`. The more of an organ is pressed, the further."""
    start = surface.with_vertices(surface.vertices.astype(np.float32))
    terms: list[Term] = [Contact(start, pushes, weight=_CONTACT), Hold(start.vertices, np.ones(len(start.vertices)))]

    def objective(shift: Points) -> Evaluation[Points]:
        value, gradient = total(terms, start.with_vertices(start.vertices + shift))
        return Evaluation(value, gradient.sum(0), shift)

    return LBFGS(np.zeros(3, np.float32)).run(objective, _EVALUATIONS)


def pushed(warp: Warp, surface: Surface, pushes: Pushes, *, stage: int, home: Points, is_firm: Array) -> Warp:
    """`warp`, whose mesh is `surface`, after `pushes`. Vertices are drawn toward `home`. All are in millimetres."""
    model = warp.model
    to_model = np.linalg.inv(warp.pose @ model.to_mm)
    start = surface.with_vertices(apply_affine(to_model, surface.vertices).astype(np.float32))

    stiffness = model.flow.decoders[stage].stage.texel ** 2
    terms: list[Term] = [
        Contact(start, pushes.transformed(to_model), weight=_CONTACT / model.edge),
        Hold(apply_affine(to_model, home), np.where(is_firm, 1, _LOOSE_HOLD) / model.edge),
        Stretch(start, weight=_STRETCH * stiffness * model.edge),
        Bending(start, weight=_BEND * stiffness * model.edge**3),
    ]

    # A fit takes fewer steps than the warp does. Its mesh therefore lies a little elsewhere, but moves much alike.
    fit = StageFit(model, model.template, warp.code, stage)
    offsets = start.vertices - fit.vertices
    fit.minimise(lambda vertices: total(terms, start.with_vertices(vertices + offsets)), _EVALUATIONS)
    return replace(warp, code=fit.code)
