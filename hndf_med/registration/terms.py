"""The energy of mesh supervision, as a list of terms. docs/method.md writes out their sum.

Lengths are in model space. Each term's weight is scaled by the model's edge, so that every term is a length.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hndf_med.geometry.laplacian import Laplacian
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.surface import Surface
from hndf_med.registration.energy import Matches, attraction, normal_alignment, stretching
from hndf_med.registration.matching import Cloud, Matcher
from hndf_med.registration.pulls import Pull, attach
from hndf_med.settings import Level

_PULL_HUBER = 1.0  # in edges; a landmark that is further off than this pulls no harder
_NEAR = 0.1  # in edges; see `Matcher`


class Term(Protocol):
    """One summand of the energy."""

    def __call__(self, mesh: Surface, gradient: Points) -> float:
        """The term's value at the deformed `mesh`. Adds its derivative by the vertices to `gradient`."""


class MatchedTerm(Term, Protocol):
    """A fit to a patient goes in rounds: it rematches once, then evaluates several times."""

    def rematch(self, mesh: Surface, matches: Matches) -> None:
        """Fix what this round holds constant, given the deformed `mesh` and its `matches` with the patient."""


def total(terms: Sequence[Term], mesh: Surface) -> tuple[float, Points]:
    """The sum of `terms`, and its derivative by the vertices."""
    gradient = np.zeros_like(mesh.vertices)
    return sum(term(mesh, gradient) for term in terms), gradient


class SurfaceEnergy:
    """The sum of `terms`, over the deformed vertices of `template`. `rematch` must come before the first call."""

    def __init__(self, template: Surface, matcher: Matcher, terms: Sequence[MatchedTerm]) -> None:
        self._template = template
        self._matcher = matcher
        self._terms = terms

    def rematch(self, vertices: Points) -> None:
        mesh = self._template.with_vertices(vertices)
        matches = self._matcher(vertices)
        for term in self._terms:
            term.rematch(mesh, matches)

    def __call__(self, vertices: Points) -> tuple[float, Points]:
        return total(self._terms, self._template.with_vertices(vertices))


def level_energy(template: Surface, cloud: Cloud, pulls: Sequence[Pull], level: Level, edge: float) -> SurfaceEnergy:
    """What one level minimises."""
    terms: list[MatchedTerm] = [SurfaceAttraction(slide=level.slide, huber=level.knee * edge)]
    terms += [PullAttraction(template, pull, huber=_PULL_HUBER * edge) for pull in pulls]
    if level.tilt:
        terms.append(NormalAlignment(weight=level.tilt * edge))
    terms.append(Stretch(template, weight=level.stretch * edge))
    terms.append(Bending(template, weight=level.bend * edge**3))

    matcher = Matcher(template.faces, cloud, normal_weight=level.normal * edge, near=_NEAR * edge, smooth=level.coarse)
    return SurfaceEnergy(template, matcher, terms)


@dataclass(kw_only=True)
class SurfaceAttraction:
    """sum w H((g . n)^2 + slide |g|^2) over the matches, with H(d^2) = sqrt(d^2 + huber^2) - huber.

    g is the gap from the patient's point to the mesh, and n the patient's normal.
    """

    slide: float
    huber: float

    def rematch(self, mesh: Surface, matches: Matches) -> None:
        self._matches = matches

    def __call__(self, mesh: Surface, gradient: Points) -> float:
        return attraction(mesh, self._matches, slide=self.slide, huber=self.huber, gradient=gradient)


class PullAttraction:
    """mean(w H(|g|^2)) over one pull's places, with H as in `SurfaceAttraction` and g the gap to where each belongs."""

    def __init__(self, template: Surface, pull: Pull, *, huber: float) -> None:
        self._pull = pull
        self._huber = huber
        self._faces, self._barycentric = attach(template, pull.places)

    def rematch(self, mesh: Surface, matches: Matches) -> None:
        self._matches = self._pull.matches(mesh, self._faces, self._barycentric)

    def __call__(self, mesh: Surface, gradient: Points) -> float:
        return attraction(mesh, self._matches, slide=1, huber=self._huber, gradient=gradient)


@dataclass(kw_only=True)
class NormalAlignment:
    """weight sum w (1 - cos a + 0.1 max(t - 2.2, 0)^2) over the triangles, with the weights w of their matches.

    a is the angle between a triangle's normal and the patient's, and t its thinness: one if it is equilateral.
    """

    weight: float

    def rematch(self, mesh: Surface, matches: Matches) -> None:
        self._normals = matches.normals[: len(mesh.faces)]
        self._weights = np.float32(self.weight) * matches.weights[: len(mesh.faces)]

    def __call__(self, mesh: Surface, gradient: Points) -> float:
        return normal_alignment(mesh.vertices, mesh.faces, self._normals, self._weights, gradient)


class Stretch:
    """weight mean(((r - 1/r) / 2)^2) over the edges, where r is an edge's stretch over the geometric mean of them all.

    A rough or thin organ has more area than the template, so only uneven stretch is strain.
    """

    def __init__(self, template: Surface, *, weight: float) -> None:
        self._weight = weight
        self._edges = template.edges
        self._lengths = _lengths(template.vertices.astype(np.float32), self._edges)
        self._rest = self._lengths

    def rematch(self, mesh: Surface, matches: Matches) -> None:
        stretches = _lengths(mesh.vertices, self._edges) / self._lengths
        self._rest = self._lengths * np.exp(np.log(stretches).mean())

    def __call__(self, mesh: Surface, gradient: Points) -> float:
        return stretching(mesh.vertices, self._edges, self._rest, self._weight, gradient)


class Bending:
    """weight mean(|L u|^2) / h^4 over the vertices, for the graph Laplacian L of the displacement u.

    L u grows with the square of the mesh's mean edge length h, so the term is the same for coarse and fine meshes.
    """

    def __init__(self, template: Surface, *, weight: float) -> None:
        self._rest = template.vertices.astype(np.float32)
        self._laplacian = Laplacian(template.faces, len(self._rest))
        self._weight = float(weight / _lengths(self._rest, template.edges).mean() ** 4 / len(self._rest))
        self._ones = np.ones(len(self._rest), np.float32)

    def rematch(self, mesh: Surface, matches: Matches) -> None:
        """Bending holds nothing constant."""

    def __call__(self, mesh: Surface, gradient: Points) -> float:
        bend = self._laplacian.add_to(np.zeros_like(gradient), mesh.vertices - self._rest, self._ones)
        self._laplacian.add_to(gradient, bend, 2 * self._weight * self._ones)
        return self._weight * float(np.vdot(bend, bend))


def _lengths(vertices: Points, edges: Array) -> Array:
    sides = vertices.take(edges[:, 0], axis=0) - vertices.take(edges[:, 1], axis=0)
    return np.sqrt(np.einsum("ij,ij->i", sides, sides))
