"""A model of one shape, with no training: any mask or closed mesh is a template."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch

from hndf_med.errors import InputError
from hndf_med.geometry.distance import closest_points
from hndf_med.geometry.holes import envelope, evident_holes
from hndf_med.geometry.remesh import uncrossed
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.tunnels import tunnel_count
from hndf_med.geometry.validity import crossing_pairs, has_genus
from hndf_med.model.organ import OrganModel, template_mesh
from hndf_med.model.prior import ShapePrior
from hndf_med.model.warp import Warp
from hndf_med.registration.fit import fit_surface
from hndf_med.registration.matching import Cloud
from hndf_med.registration.untangle import untangle
from hndf_med.settings import Architecture, FitSettings
from hndf_med.shapes.shape import Shape
from hndf_med.training.untrained import model_on

_SNAP = 0.3  # in edges


def model_from_shape(
    shape: Shape, *, organ: str = "organ", vertices: int | None = None, architecture: Architecture = Architecture()
) -> OrganModel:
    """An untrained model whose template is `shape`, where that lies in its own scan. One shape has one hash.

    A mesh keeps its own vertices and triangles, unless `vertices` asks for an even mesh of that size. A mask gets an
    even mesh, which spans the tunnels that rough outlines leave.
    """
    if shape.warnings:
        raise InputError(f"{shape.name}: cannot be a template: {shape.warnings[0]}")

    keeps_triangles = shape.mask is None and vertices is None
    if keeps_triangles:
        _require_sound(shape)

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        if keeps_triangles:
            model = model_keeping(organ, shape.surface, architecture)
        else:
            model = _even_model(organ, shape.surface, architecture).with_vertices(vertices)

    model = replace(model, prior=ShapePrior.smooth(model.scaffold), has_cohort=False)
    return OrganModel.from_state(model.state())  # rounded as a file holds it


def model_keeping(organ: str, mesh_mm: Surface, architecture: Architecture) -> OrganModel:
    """An untrained model whose template has the triangles of `mesh_mm`, however uneven they are."""
    sound = uncrossed(mesh_mm)
    if sound is None:
        raise InputError("The template's triangles cross each other on the cohort's mean shape. Give a more even mesh.")

    model = _even_model(organ, sound, architecture)
    return replace(model, template=sound.transformed(np.linalg.inv(model.to_mm)), even=model.template)


def _require_sound(shape: Shape) -> None:
    remedy = "Mend it, or have an even mesh made of it with `vertices=5000`."
    if not has_genus(shape.surface, tunnel_count(shape.surface)):
        raise InputError(f"{shape.name}: the template touches itself at a vertex or an edge. {remedy}")
    if count := len(crossing_pairs(shape.surface)):
        raise InputError(f"{shape.name}: the template crosses itself, in {count} pairs of triangles. {remedy}")


def _even_model(organ: str, surface: Surface, architecture: Architecture) -> OrganModel:
    """The model of an even mesh on `surface`, with its real holes alone."""
    genus = evident_holes(surface)
    if has_genus(surface, genus):
        with suppress(InputError):  # too rough to be meshed directly
            return model_on(organ, template_mesh(surface, architecture.vertices), architecture)

    outline = envelope(surface, genus)
    if outline is None:
        raise InputError("The template has too many tunnels to be meshed. Give a cleaner mask or mesh.")

    loose = model_on(organ, template_mesh(outline, architecture.vertices), architecture)
    return model_on(organ, _shrunk_onto(loose, surface), architecture)


def _shrunk_onto(model: OrganModel, surface: Surface) -> Surface:
    """The model's template, fitted to a surface that lies just within it."""
    cloud = Cloud.on(surface, np.zeros((0, 4))).transformed(np.linalg.inv(model.to_mm))
    code = fit_surface(model, cloud, model.flow.zero_code(), [], FitSettings().levels[-2:])
    fitted = untangle(Warp(model, code, np.eye(4)))[1]

    # As in a mesh that was made directly, vertices end on the surface, but for those that span a tunnel.
    gaps_mm, _, closest = closest_points(surface, fitted.vertices)
    is_near = gaps_mm < _SNAP * np.sqrt(fitted.area / len(fitted.vertices))
    return uncrossed(fitted.with_vertices(np.where(is_near[:, None], closest, fitted.vertices))) or fitted
