"""Show a shape to the model's inspector, and read off its answers in the patient's millimetres."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.special import softmax

from hndf_med.geometry.spaces import Array, Points, unit
from hndf_med.model.descriptors import PATCHES, PROBES, Patches, describe
from hndf_med.model.inspector import Inspector
from hndf_med.model.organ import OrganModel
from hndf_med.registration.matching import Cloud
from hndf_med.registration.orientation import Orientation

_NEIGHBOURS = 4  # patches whose answers are averaged at any other point
_NORMAL_WEIGHT = 1.5  # the distance that a unit change of normal counts as, in spacings


@dataclass(frozen=True, eq=False)
class Inspection:
    """What the inspector makes of one shape.

    Attributes:
        orientation: The correction with which it was shown.
        patches: Even points on all of its surface.
        spacing_mm: The distance between them.
        score: The logit that the shape is damaged.
        faults: The logits that a part is missing, that there is a leak, and that the orientation is wrong.
        kinds: (patches, 3) probabilities that the surface is the organ's own, the face of a cut, or a leak's.
        places: Where on the template, in model space, each patch belongs if it is the organ's own.
    """

    orientation: Orientation
    patches: Cloud
    spacing_mm: float
    score: float
    faults: Array
    kinds: Array
    places: Points

    @property
    def misorientation(self) -> float:
        return float(self.faults[2])

    def kinds_at(self, points: Points, normals: Points) -> Array:
        """`kinds` at other points of the surface, by the inverse distances to the closest patches."""
        distances, closest = self._tree.query(self._rows(points, normals), _NEIGHBOURS)
        weights = 1 / (distances + 0.5)
        return np.asarray(np.einsum("nk,nkc->nc", weights, self.kinds[closest]) / weights.sum(1, keepdims=True))

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._rows(self.patches.points, self.patches.normals))

    def _rows(self, points: Points, normals: Points) -> Array:
        return np.c_[points / self.spacing_mm, _NORMAL_WEIGHT * normals]


def inspect(model: OrganModel, inspector: Inspector, cloud: Cloud, area_mm2: float, lying: Orientation) -> Inspection:
    """The `cloud` covers a closed surface of that area. Its patches are read in several turns, each spread evenly."""
    patches = cloud.thinned(PATCHES)
    linear = np.linalg.inv(model.to_mm[:3, :3]) @ lying.matrix
    areas = np.full((PATCHES, 1), area_mm2 / PATCHES * np.square(linear[0]).sum())
    parts = (patches.points - patches.points.mean(0)) @ linear.T, unit(patches.normals @ linear.T), areas
    surface = Patches(*(model.flow.tensor(part[None]) for part in parts))

    everywhere = torch.arange(PATCHES, device=model.flow.device)[None]
    descriptors = describe(surface, everywhere, Patches.of(model.scaffold, model.flow.device))
    reading = inspector.network(descriptors[0].unflatten(0, (PROBES, -1)).transpose(0, 1))
    faults, kinds, places = (part.cpu().numpy().astype(float) for part in reading)

    return Inspection(
        orientation=lying,
        patches=patches,
        spacing_mm=float(np.sqrt(area_mm2 / PATCHES)),
        score=float(reading.scores.mean()),
        faults=faults.mean(0),
        kinds=softmax(kinds.swapaxes(0, 1).reshape(-1, 3), axis=1),
        places=places.swapaxes(0, 1).reshape(-1, 3),
    )
