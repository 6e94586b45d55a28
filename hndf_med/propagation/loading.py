"""From a user's file to a Transferable, by its suffix."""

from pathlib import Path

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import apply_affine
from hndf_med.io.markups import LANDMARK_SUFFIXES, read_landmarks, write_landmarks
from hndf_med.io.masks import MASK_SUFFIXES
from hndf_med.io.meshes import MESH_SUFFIXES
from hndf_med.propagation.atlas_files import refuse_foreign_atlas
from hndf_med.propagation.belonging import Owner, check_points
from hndf_med.propagation.organs import MappedOrgan
from hndf_med.propagation.routes import Routes
from hndf_med.propagation.transferable import Transferable, Transferred
from hndf_med.propagation.volumes import VolumeKind, load_volume
from hndf_med.settings import Space


def load_transferable(
    path: Path, owner: Owner, *, kind: VolumeKind | None = None, input_space: Space | None = None
) -> Transferable:
    """`kind` says what a volume holds, and `input_space` is that of a mesh that does not state its own."""
    if owner.organ.case is None:
        refuse_foreign_atlas(path, owner.organ)

    name = path.name.lower()
    if name.endswith(LANDMARK_SUFFIXES):
        return _load_landmarks(path, owner)
    if name.endswith(MASK_SUFFIXES):
        return load_volume(path, owner, kind=kind)
    if name.endswith(MESH_SUFFIXES):
        from hndf_med.propagation.meshes import load_mesh  # which imports PyVista

        return load_mesh(path, owner, input_space=input_space)

    known = ", ".join((*LANDMARK_SUFFIXES, *MESH_SUFFIXES, *MASK_SUFFIXES))
    raise InputError(f"{path}: not landmarks, a mesh or a volume. Use one of {known}.")


def _load_landmarks(path: Path, owner: Owner) -> Transferable:
    stored = read_landmarks(path)
    given = np.concatenate(list(stored.values()))
    points = apply_affine(owner.mending.of_points(path, given), given)
    numbers = np.repeat(np.arange(len(stored)), [len(band) for band in stored.values()])
    warnings = check_points(path, points, owner)
    routes = Routes.of(owner.organ, points)

    def write(target: MappedOrgan, out: Path) -> Transferred:
        carried = routes.carried(target)
        is_seen = routes.seen(target, carried)
        kept = np.where(routes.kept(target) & is_seen, numbers, -1)
        unseen = f"{np.count_nonzero(~is_seen)} point(s) lie where the organ was inferred, and are left out"
        if kept.max() < 0:
            raise InputError(f"nothing can be carried: {unseen}.")

        write_landmarks(out, {name: carried[kept == number] for number, name in enumerate(stored) if number in kept})
        return Transferred(warnings=routes.losses(target) + ([] if is_seen.all() else [unseen]))

    suffix = {".json": ".mrk.json", ".fcsv": ".fcsv"}.get(path.suffix.lower(), ".csv")
    return Transferable(suffix, write, warnings=warnings, organs=routes.used)
