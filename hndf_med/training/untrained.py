"""Building a model round a template, before anything is learned of how it deforms."""

import numpy as np

from hndf_med.flow.decoder import FacingDecoder
from hndf_med.flow.flow import Flow
from hndf_med.geometry.distance import distance_to
from hndf_med.geometry.remesh import remesh
from hndf_med.geometry.spaces import Affine, Array, affine_from
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.tunnels import tunnel_count
from hndf_med.model.implicit import ImplicitTemplate, spherical_level_set
from hndf_med.model.organ import OrganModel, template_mesh
from hndf_med.model.prior import ShapePrior
from hndf_med.settings import Architecture

_SCAFFOLD_VERTICES = 1000
_SDF_RESOLUTION = 96
_SDF_MARGIN = 0.12  # in model space
_EDGE_SQUARES = 5000  # so many squares of one edge cover the template
_NORMALS_BLUR = 2.2  # in edges, for a texel of one edge
_MOST_RETREAT = 2.0  # in edges: how far a zero level may fall short of a sharp rim


def model_around(organ: str, surface_mm: Surface, architecture: Architecture) -> OrganModel:
    """An untrained model whose template is an even mesh on `surface_mm`, which may cross itself a little."""
    flow, implicit, to_mm = _fields(surface_mm, architecture)
    surface = surface_mm.transformed(np.linalg.inv(to_mm))
    template = template_mesh(faithful_level(implicit, surface) or surface, architecture.vertices)
    return model_from(organ, flow, implicit, to_mm, template)


def model_on(organ: str, mesh_mm: Surface, architecture: Architecture) -> OrganModel:
    """An untrained model whose template is the even mesh `mesh_mm` itself."""
    flow, implicit, to_mm = _fields(mesh_mm, architecture)
    return model_from(organ, flow, implicit, to_mm, mesh_mm.transformed(np.linalg.inv(to_mm)))


def faithful_level(implicit: ImplicitTemplate, surface: Surface) -> Surface | None:
    """The zero level, which is `surface` without its creases and crossings. None if it loses a hole or a thin wall."""
    if tunnel_count(surface):
        return None

    level = spherical_level_set(implicit.distances.cpu().numpy(), implicit.affine)
    is_whole = level and distance_to(level, surface.vertices).max() < _MOST_RETREAT * _edge(surface)
    return level if is_whole else None


def _fields(surface_mm: Surface, architecture: Architecture) -> tuple[Flow, ImplicitTemplate, Affine]:
    """The flow and the implicit template round a surface, and the map from their model space."""
    to_mm = _principal_frame(surface_mm)
    surface = surface_mm.transformed(np.linalg.inv(to_mm))
    half_extent = surface.vertices.max(0)

    implicit = ImplicitTemplate.of(surface, half_extent + _SDF_MARGIN, _SDF_RESOLUTION)
    return flow_around(implicit, half_extent, _edge(surface), architecture), implicit, to_mm


def _edge(surface: Surface) -> float:
    return float(np.sqrt(surface.area / _EDGE_SQUARES))


def flow_around(implicit: ImplicitTemplate, half_extent: Array, edge: float, architecture: Architecture) -> Flow:
    flow = Flow(architecture.stages, half_extent.tolist(), edge).requires_grad_(False)
    for decoder in flow.decoders:
        if isinstance(decoder, FacingDecoder):
            blur = _NORMALS_BLUR * np.sqrt(decoder.stage.texel) * edge
            decoder.normals[:] = implicit.normals(decoder.layout.half_box, decoder.normals.shape[1], blur)
    return flow


def model_from(organ: str, flow: Flow, implicit: ImplicitTemplate, to_mm: Affine, template: Surface) -> OrganModel:
    """A scaffold is in no result, so its two sides may cross within a thin wall."""
    scaffold = remesh(template, min(len(template.vertices), _SCAFFOLD_VERTICES))
    return OrganModel(organ, flow, implicit, template, scaffold, to_mm, ShapePrior.rigid(scaffold))


def _principal_frame(surface: Surface) -> Affine:
    """From the space in which the surface has radius one and lies along its principal axes, the longest first."""
    covariance = np.cov(surface.vertices.T, aweights=surface.vertex_areas)
    axes = np.linalg.eigh(covariance)[1][:, ::-1]
    axes[:, 2] *= np.linalg.det(axes)

    rotated = surface.with_vertices(surface.vertices @ axes)
    return affine_from(axes * rotated.radius, axes @ rotated.box_centre)
