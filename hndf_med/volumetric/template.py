"""A model's template as tetrahedra."""

import threading
from functools import lru_cache

import numpy as np

from hndf_med.geometry.spaces import Array, Points, apply_affine
from hndf_med.geometry.surface import Surface
from hndf_med.model.organ import OrganModel
from hndf_med.volumetric.elements import mirrored, quadratic, with_middles
from hndf_med.volumetric.meshing import check_size, tetrahedralise
from hndf_med.volumetric.options import TetrahedraOptions
from hndf_med.volumetric.regions import with_painted_regions
from hndf_med.volumetric.tetrahedra import Tetrahedra

_meshing = threading.Lock()  # threads that want the same mesh wait for it, and do not each make it


def volume_template(model: OrganModel, options: TetrahedraOptions = TetrahedraOptions()) -> Tetrahedra:
    """The tetrahedra of `model.template_mm`, whose elements and regions every case shares."""
    surface = model.template_mm
    size = None
    if options.element_mm:
        check_size(surface.volume, options.element_mm)
        size = options.element_mm / float(np.linalg.norm(model.to_mm[0, :3]))

    # The stored vertices are meshed, since those in millimetres may differ in their last bits between machines.
    stored = model.template
    outward = stored.faces[:, [0, 2, 1]] if stored.is_inside_out else stored.faces
    with _meshing:
        inner, elements = _meshed(stored.vertices.astype(float).tobytes(), outward.astype(np.int64).tobytes(), size)

    corners = np.concatenate([surface.vertices, apply_affine(model.to_mm, inner)])
    elements = mirrored(elements) if np.linalg.det(model.to_mm) < 0 else elements.copy()
    if options.quadratic:
        elements = quadratic(elements, len(corners))

    nodes = with_middles(corners, elements)
    mesh = Tetrahedra(nodes, elements, len(surface.faces), moved_mm=np.zeros(len(nodes)))
    for path in options.region_files:
        mesh = with_painted_regions(mesh, surface, path)
    return mesh


@lru_cache(maxsize=32)
def _meshed(vertices: bytes, faces: bytes, size: float | None) -> tuple[Points, Array]:
    """Cached by content, since a model is a new object each time that it is loaded."""
    surface = Surface(np.frombuffer(vertices).reshape(-1, 3), np.frombuffer(faces, np.int64).reshape(-1, 3))
    return tetrahedralise(surface, size)
