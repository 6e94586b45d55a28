"""The implicit reconstruction of one patient (the paper's Table 1)."""

from dataclasses import replace

import igl
import numpy as np

from hndf_med.geometry.meshing import smoothed
from hndf_med.geometry.surface import Surface
from hndf_med.model.warp import Warp
from hndf_med.registration.fit import fit_surface
from hndf_med.registration.matching import Cloud
from hndf_med.settings import FitSettings
from hndf_med.shapes.shape import Shape

_ROUNDS = 4  # the fit starts close, so a few rounds of matching are enough


def reconstruct(shape: Shape, warp: Warp, settings: FitSettings = FitSettings()) -> Surface:
    """The level set of the template under the flow, with no correspondence and no promise against crossings.

    Mesh supervision holds the flow at the vertices only, and a level set shows what it does between them. So the
    last level is fitted a little further on a mesh four times as fine.
    """
    model = warp.model
    fine = replace(model, even=Surface(*igl.loop(model.even_mesh.vertices, model.even_mesh.faces)))
    cloud = Cloud.on(shape.surface, shape.cuts).transformed(np.linalg.inv(warp.pose @ model.to_mm))
    levels = [replace(last, rounds=_ROUNDS, bend=last.bend / 4, knee=last.knee / 2) for last in settings.levels[-1:]]

    surface = replace(warp, code=fit_surface(fine, cloud, warp.code, [], levels)).level_set()
    return surface.with_vertices(smoothed(surface.vertices, surface.faces))
