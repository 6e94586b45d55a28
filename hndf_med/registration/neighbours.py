"""Organs that are being parted, and what each two of them ask of each other."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from hndf_med.geometry.distance import distance_to
from hndf_med.geometry.spaces import Array, affine_from, unit
from hndf_med.geometry.surface import Surface
from hndf_med.model.warp import Warp
from hndf_med.registration.matching import seen
from hndf_med.registration.proximity import Proximity, Touches, crossings, vertex_geometry
from hndf_med.registration.pushing import Pushes, pushed, slide
from hndf_med.shapes.shape import Shape

# Two surfaces share a push in proportion to their doubts, in edges of the finer mesh.
_LEAST_DOUBT = 0.1  # of a vertex that lies on its input; its distance from there is added
_UNSEEN_DOUBT = 10.0  # of one that no scan shows

_DEEP = 0.8  # a push longer than this many of a stage's texels is left to a coarser stage

# In edges of a pair's finer mesh.
_REACH = 1.0  # places that are closer than this are kept from running into each other
_SHALLOW = 0.5  # an overlap that either organ may take up alone

_PROGRESS = 0.5  # an overlap is shrinking if a round leaves less than this share of its depth
_FACING = 0.3  # the cosine between two normals, above which a place has passed through to the other's far side
_MOST_GUARDS = 200  # with more crossings than this, the vertices show well enough where to push


class Organ:
    """A warp and its mesh, which give way together. `shape` is the input that it was fitted to, if any."""

    def __init__(self, name: str, warp: Warp, surface: Surface, remedies: int, shape: Shape | None) -> None:
        self.name = name
        self.warp = warp
        self.surface = surface
        self.remedies = remedies
        self.is_untangled = True

        self._shape = shape
        self._as_fitted = surface.vertices
        self._home = surface.vertices
        self._unfinished_stage: int | None = None

        self.edge_mm = warp.edge_mm
        self._texels_mm = [decoder.stage.texel * self.edge_mm for decoder in warp.model.flow.decoders]

    @property
    def is_midway(self) -> bool:
        """A coarse stage moves more than it should, and the finer ones have yet to take that back."""
        return self._unfinished_stage is not None

    @cached_property
    def is_seen(self) -> Array:
        return seen(self._as_fitted, self._shape.cuts) if self._shape else np.zeros(len(self._as_fitted), bool)

    def doubts(self, edge_mm: float) -> Array:
        return np.where(self.is_seen, _LEAST_DOUBT + self._errors_mm / edge_mm, _UNSEEN_DOUBT)

    def slide(self, pushes: Pushes) -> None:
        """Move as a whole, by the warp's pose."""
        shift = affine_from(np.eye(3), slide(self.surface, pushes))
        self.warp = replace(self.warp, pose=shift @ self.warp.pose)
        self.surface = self.surface.transformed(shift)
        self.is_untangled = False  # for its vertices are yet to be rounded as files hold them

    def give_way(self, pushes: Pushes, coarsest_stage: int) -> None:
        """Refit the stage that suits the longest push."""
        finest = len(self._texels_mm) - 1
        too_fine = [pushes.longest > _DEEP * texel_mm for texel_mm in self._texels_mm[1:]]
        stage = min(max(too_fine.count(False), coarsest_stage), finest)
        if self._unfinished_stage is None:
            self._home = self.surface.vertices
        else:
            stage = min(stage, self._unfinished_stage + 1)

        self.warp = pushed(self.warp, self.surface, pushes, stage=stage, home=self._home, is_firm=self.is_seen)
        self.surface = self.warp.surface()
        self.is_untangled = False
        self._unfinished_stage = stage if stage < finest else None

    def accept(self, warp: Warp, surface: Surface, remedies: int) -> None:
        """Take what `untangle` made of this organ's warp."""
        self.warp = warp
        if not np.array_equal(surface.vertices, self.surface.vertices):  # else its pairs need no second look
            self.surface = surface
        self.remedies += remedies
        self.is_untangled = True

    @cached_property
    def _errors_mm(self) -> Array:
        return distance_to(self._shape.surface, self._as_fitted) if self._shape else np.zeros(len(self._as_fitted))


class Pair:
    """Two organs, as they lay when they were last examined.

    Attributes:
        overlaps: Whether they cross or one lies inside the other, exactly.
        depth: How far the deepest place lies inside, in edges of the finer mesh.
        needs_both: Whether both must move. A shallow overlap that is shrinking is left to the finer organ alone.
    """

    def __init__(self, coarser: Organ, finer: Organ) -> None:
        self.coarser = coarser
        self.finer = finer
        self._views = Proximity(coarser.surface, finer.surface), Proximity(finer.surface, coarser.surface)
        self.depth = -np.inf
        self._measure()

    def __contains__(self, organ: Organ) -> bool:
        return organ in (self.coarser, self.finer)

    def other(self, organ: Organ) -> Organ:
        return self.finer if organ is self.coarser else self.coarser

    def examine(self) -> None:
        coarser, finer = self.coarser.surface, self.finer.surface
        if coarser is not self._views[0].ours or finer is not self._views[0].theirs:
            self._views[0].follow(coarser, finer)
            self._views[1].follow(finer, coarser)
            self._measure()

    def pushes(self, organ: Organ, clearance: float, *, extra: float = 0.0, most_remainder: float = _SHALLOW) -> Pushes:
        """What would leave `clearance` edges between the two, for the part that falls to `organ`.

        Places that have not half of that yet aim for `extra` more.

        The coarser organ moves first, by its share. It cannot follow the finer one's every bump, so that one then takes
        up what remains, to at most `most_remainder` edges besides its own share.
        """
        touches = self._touches if organ is self.coarser else self._touches.reversed()
        if not len(touches.gaps_mm):
            return Pushes(touches.ours, touches.normals, touches.gaps_mm)

        edge_mm = self.finer.edge_mm
        is_stubborn = touches.gaps_mm < clearance * edge_mm / 2
        lacking_mm = (clearance + extra * is_stubborn) * edge_mm - touches.gaps_mm
        doubts = touches.ours @ organ.doubts(edge_mm)
        shares = doubts / (doubts + touches.theirs @ self.other(organ).doubts(edge_mm))
        lengths_mm = lacking_mm * np.where(lacking_mm > 0, shares, 0.5)

        if organ is self.finer:
            motions = touches.theirs @ (self.coarser.surface.vertices - self._views[0].ours.vertices)
            remainders_mm = lacking_mm + np.einsum("nd,nd->n", motions, touches.normals)
            lengths_mm = np.minimum(remainders_mm, lengths_mm + most_remainder * edge_mm)
        return Pushes(touches.ours, touches.normals, lengths_mm)

    def offending(self, organ: Organ) -> Array:
        """The vertices of `organ` that lie in the overlap, or on a triangle that does or that crosses the other."""
        touches = self._overlap if organ is self.coarser else self._overlap.reversed()
        crossing = crossings(*self._views)[:, 0 if organ is self.coarser else 1]
        return np.union1d(touches.ours.indices, organ.surface.faces[crossing])

    def _measure(self) -> None:
        touches, depth = self._nearby()
        self.overlaps = depth > 0

        if depth < _SHALLOW and len(crossing := crossings(*self._views)):
            self.overlaps = True
            if len(crossing) <= _MOST_GUARDS:
                for view, faces in zip(self._views, crossing.T, strict=True):
                    view.guard(faces)
                touches, depth = self._nearby()

        self.needs_both = self.overlaps and depth > min(_SHALLOW, _PROGRESS * self.depth)
        self.depth = depth

        both = touches[0].joined(touches[1].reversed())
        self._overlap = both.where(both.gaps_mm < 0)

        on_coarser = _facing(touches[0], self.coarser.surface)
        on_finer = _facing(touches[1], self.finer.surface)
        self._touches = on_coarser.joined(on_finer.reversed())

    def _nearby(self) -> tuple[list[Touches], float]:
        """Each organ's touches with the other, and the depth of the deepest."""
        touches = [view.touches(_REACH * self.finer.edge_mm) for view in self._views]
        return touches, -min(each.gaps_mm.min(initial=np.inf) for each in touches) / self.finer.edge_mm


def _facing(touches: Touches, ours: Surface) -> Touches:
    """On the far side of a thin part, the closest way out leads through that part. There the normals agree."""
    if not len(touches.gaps_mm):
        return touches
    cosines = np.einsum("nd,nd->n", unit(touches.ours @ vertex_geometry(ours).normals), touches.normals)
    return touches.where(cosines < _FACING)
