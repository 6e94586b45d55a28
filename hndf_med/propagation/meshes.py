"""Surfaces, lines and volume meshes, made ready to transfer with all their cells and arrays."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array, apply_affine
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.validity import crossing_pairs
from hndf_med.io.datasets import Dataset, has_volume_cells, read_dataset, write_dataset
from hndf_med.io.meshes import mesh_from_pyvista
from hndf_med.propagation.belonging import Owner, check_points, check_surface
from hndf_med.propagation.cells import inverted_cells, movable, only_points, pieces_of, triangles_of, with_points
from hndf_med.propagation.organs import MappedOrgan
from hndf_med.propagation.routes import Routes
from hndf_med.propagation.transferable import Transferable, Transferred, reaching
from hndf_med.settings import Space

_INVERTED = "inverted_elements"
_MOST_CHECKED = 20_000  # points, to see where a mesh lies


def load_mesh(path: Path, owner: Owner, *, input_space: Space | None = None) -> Transferable:
    """With the triangles of the template's organs, a mesh's values go by vertex number. Others go by the flow."""
    dataset = movable(read_dataset(path, untagged=input_space))
    if not np.isfinite(dataset.points).all():
        raise InputError(f"{path}: has points that are not numbers. Export it again.")

    is_solid = has_volume_cells(dataset)
    skin = mesh_from_pyvista(dataset, path).surface if dataset.GetMaxSpatialDimension() >= 2 else None
    if skin and not is_solid and (places := _places_in(skin, owner.organ)):
        return _by_vertex_number(dataset, places, owner.organ)

    outer = skin.vertices if skin else np.array(dataset.points, float)
    mend = owner.mending.of_points(path, outer[:: len(outer) // _MOST_CHECKED + 1])
    mended = with_points(dataset, apply_affine(mend, np.array(dataset.points)), mirrored=np.linalg.det(mend) < 0)

    warnings = check_points(path, apply_affine(mend, outer), owner)
    routes = Routes.of(owner.organ, np.array(mended.points, float), pieces_of(mended))
    if skin and len(routes.used) == 1 and routes.used[0] in owner.organ.organs:
        warnings += check_surface(skin.transformed(mend), owner.organ.organs[routes.used[0]])
    return (_solid if is_solid else _sheet)(mended, routes, warnings)


def _places_in(mesh: Surface, source: MappedOrgan) -> dict[str, slice]:
    """If the mesh is joined from some organs' meshes, wound either way, each one's vertices. Otherwise nothing."""
    templates = {name: organ.surface for name, organ in source.organs.items()} | dict(source.lacking)
    places: dict[str, slice] = {}
    vertices = 0
    triangles = np.sort(mesh.faces)

    def comes_next(own: Surface) -> bool:
        return np.array_equal(triangles[: len(own.faces)] - vertices, np.sort(own.faces))

    def apart_mm(name: str) -> float:
        own = templates[name].vertices
        return float(np.linalg.norm(mesh.vertices[vertices : vertices + len(own)].mean(axis=0) - own.mean(axis=0)))

    while names := [name for name, own in templates.items() if name not in places and comes_next(own)]:
        name = min(names, key=apart_mm)  # two organs may have been given one template's triangles
        places[name] = slice(vertices, vertices + len(templates[name].vertices))
        vertices = places[name].stop
        triangles = triangles[len(templates[name].faces) :]
    return places if vertices == len(mesh.vertices) and not len(triangles) else {}


def _by_vertex_number(dataset: Dataset, places: Mapping[str, slice], source: MappedOrgan) -> Transferable:
    def write(target: MappedOrgan, out: Path) -> Transferred:
        shared, losses = reaching(list(places), target)
        points = np.full((dataset.n_points, 3), np.nan)
        is_seen = np.ones(dataset.n_points, bool)
        for name in shared:
            points[places[name]] = target.organs[name].surface.vertices
            for organ in (source.organs.get(name), target.organs[name]):
                if organ and organ.seen_part:
                    is_seen[places[name]] &= organ.seen_part.seen
        part, numbers = only_points(dataset, np.isfinite(points[:, 0]))

        # As the target's own file winds: outwards for either side of a pair, and inside out under situs inversus.
        surface = triangles_of(with_points(part, points[numbers]))
        inside_out = target.surface.is_inside_out and not target.side
        reverse = surface is not None and surface.is_inside_out != inside_out
        moved = with_points(part, points[numbers], mirrored=reverse)
        unseen = _mark_unseen(moved, is_seen[numbers])
        write_dataset(out, moved)
        return Transferred(warnings=losses + unseen)

    return Transferable(".vtp", write, organs=list(places))


def _sheet(dataset: Dataset, routes: Routes, warnings: list[str]) -> Transferable:
    """A surface, or lines."""
    crossed_before = _crossings(dataset)

    def write(target: MappedOrgan, out: Path) -> Transferred:
        part, numbers = only_points(dataset, routes.kept(target))
        carried = routes.carried(target)
        moved = with_points(part, carried[numbers], mirrored=_is_mirrored(routes.source, target))
        unseen = _mark_unseen(moved, routes.seen(target, carried)[numbers])
        write_dataset(out, moved)

        crossed = _crossings(moved) - crossed_before
        doubt = f"{crossed} pairs of triangles now cross, since the map bends within them: transfer a finer mesh"
        if len(routes.used) > 1:
            doubt = f"{crossed} pairs of triangles now cross, since the map bends within them or the organs slide"
        return Transferred(warnings=routes.losses(target) + unseen + ([doubt] if crossed > 0 else []))

    return Transferable(".vtp", write, warnings=warnings, organs=routes.used)


def _solid(grid: Dataset, routes: Routes, warnings: list[str]) -> Transferable:
    def write(target: MappedOrgan, out: Path) -> Transferred:
        part, numbers = only_points(grid, routes.kept(target))
        carried = routes.carried(target)
        points = carried[numbers]
        mirrored = _is_mirrored(routes.source, target)
        moved = with_points(part, points, mirrored=mirrored)
        unseen = _mark_unseen(moved, routes.seen(target, carried)[numbers])
        inverted = inverted_cells(part, points, mirrored=mirrored)
        if inverted.any():
            moved.cell_data.set_array(inverted.astype(np.uint8), _INVERTED)
        write_dataset(out, moved)

        count = int(inverted.sum())
        doubt = (
            f"{count} of {part.n_cells} elements are inverted, since the map bends within them, so a solver cannot "
            f"use this mesh as it is: the cell array {_INVERTED} marks them"
        )
        return Transferred({_INVERTED: count}, routes.losses(target) + unseen + ([doubt] if count else []))

    return Transferable(".vtu", write, [_INVERTED], warnings, routes.used)


def _mark_unseen(moved: Dataset, is_seen: Array) -> list[str]:
    """A mesh stays whole, so what lies in inferred tissue is marked and warned of."""
    if is_seen.all():
        return []
    moved.point_data.set_array(is_seen.astype(np.uint8), "seen")
    return [f"{np.count_nonzero(~is_seen)} points lie where the organ was inferred: the point array seen marks them"]


def _is_mirrored(source: MappedOrgan, target: MappedOrgan) -> bool:
    """As it is between the two sides of a pair, or when just one of the two has situs inversus."""
    return source.surface.is_inside_out != target.surface.is_inside_out


def _crossings(dataset: Dataset) -> int:
    surface = triangles_of(dataset)
    return len(crossing_pairs(surface)) if surface else 0
