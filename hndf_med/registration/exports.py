"""A registered case in the forms that other tools take."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hndf_med.geometry.spaces import LPS_TO_RAS, Array, Points, apply_affine, superimposed
from hndf_med.geometry.surface import Surface, unmirrored
from hndf_med.geometry.volume import Grid
from hndf_med.io.masks import write_volume
from hndf_med.io.meshes import write_mesh
from hndf_med.io.particles import write_particles
from hndf_med.model.organ import OrganModel
from hndf_med.registration.fields import field_grid, sample_field
from hndf_med.registration.fit_files import mesh_path, write_fit
from hndf_med.registration.masks import seen_part
from hndf_med.registration.reconstruction import reconstruct
from hndf_med.registration.register import Fit
from hndf_med.settings import FitSettings
from hndf_med.shapes.shape import Shape

_SLACK = 0.05  # of the template's longest side, round its place in a scan


def write_case(
    folder: Path,
    model: OrganModel,
    shape: Shape,
    fit: Fit,
    *,
    settings: FitSettings,
    mesh_format: str,
    space: str,
    extras: Sequence[str],
) -> None:
    """Write the mesh, the fit and the `extras`: fields, particles, implicit."""
    name = shape.name
    write_mesh(mesh_path(folder, name, mesh_format), fit.outward_surface, point_data=vertex_values(fit), space=space)
    seen = seen_part(shape, fit)
    write_fit(folder, shape, fit, seen.mask if seen else None)

    if "fields" in extras:
        _write_fields(folder / "fields", model.template_mm, shape, fit)
    if "particles" in extras:
        to_space = LPS_TO_RAS if space == "RAS" else np.eye(4)  # ShapeWorks takes a mesh's numbers as they stand
        local = apply_affine(to_space, fit.surface.vertices)
        world = apply_affine(to_space, _aligned(fit.surface, model.template_mm))
        write_particles(folder, name, local=local, world=world)
    if "implicit" in extras:
        write_mesh(folder / "implicit" / f"{name}.{mesh_format}", reconstruct(shape, fit.warp, settings), space=space)


def vertex_values(fit: Fit) -> dict[str, Array]:
    """The arrays that a registered mesh carries."""
    return {"distance_mm": fit.distance_mm.astype(np.float32), "seen": fit.seen, "suspect": fit.suspect}


def _aligned(surface: Surface, template: Surface) -> Points:
    """The vertices, moved rigidly onto the template's; mirrored first, for situs inversus."""
    return superimposed(unmirrored(surface).vertices, template.vertices, scale=False)


def _write_fields(folder: Path, template: Surface, shape: Shape, fit: Fit) -> None:
    on_template = template.vertices
    on_patient = fit.surface.vertices
    field = sample_field(fit.warp.rough.to_patient, field_grid(on_template), starts=on_template, ends=on_patient)
    write_volume(folder / f"{shape.name}_to_patient.nii.gz", field)

    # ITK takes a field as zero outside its grid. If the template's own place lies in the scan, resampling
    # would leave a second organ there, unless the field covers that place too.
    grid = field_grid(on_patient, also=_near_scan(on_template, shape.grid) if shape.grid else None)
    field = sample_field(fit.warp.rough.to_template, grid, starts=on_patient, ends=on_template)
    write_volume(folder / f"{shape.name}_to_template.nii.gz", field)


def _near_scan(points: Points, scan: Grid) -> Points | None:
    """The corners of the box that the points and the scan share, a little enlarged; None if they share none."""
    slack = _SLACK * np.ptp(points, axis=0).max()
    low = np.maximum(points.min(0), scan.corners.min(0)) - slack
    high = np.minimum(points.max(0), scan.corners.max(0)) + slack
    return np.stack([low, high]) if (low < high).all() else None
