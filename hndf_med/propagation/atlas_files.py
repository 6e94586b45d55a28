"""The files of an atlas."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.distance import distance_to
from hndf_med.geometry.volume import Volume
from hndf_med.geometry.voxels import central_voxel
from hndf_med.io.masks import write_volume
from hndf_med.io.meshes import read_mesh, write_mesh
from hndf_med.io.records import written_files
from hndf_med.io.tables import write_table
from hndf_med.propagation.atlas import LabelCount
from hndf_med.propagation.joint_atlas import JointAtlas
from hndf_med.propagation.organs import MappedOrgan
from hndf_med.propagation.outline import tolerance_mm

_MESH = "atlas.vtp"


def write_atlas(folder: Path, atlas: JointAtlas, mapped: Sequence[int]) -> Path:
    """Write the vote, and the frequencies of the `mapped` labels. Returns the volume of winning labels."""
    vote = atlas.vote()
    write_volume(folder / "atlas.nii.gz", vote.labels)
    write_volume(folder / "agreement.nii.gz", vote.agreement)

    values = {"label": vote.vertex_labels, "agreement": vote.vertex_agreement}
    values |= {f"frequency_{value}": atlas.projected_frequency(value) for value in mapped}
    write_mesh(folder / _MESH, atlas.template.surface, point_data=values)

    rows = []
    for value in mapped:
        write_volume(folder / "frequency" / f"label_{value}.nii.gz", atlas.frequency(value))
        for organ, label in atlas.labels[value].items():
            part = atlas.parts[organ]
            rows.append(({"organ": organ} if organ else {}) | _row(label, part.frequency(label), part.cases))
    write_table(folder / "frequency.csv", rows)
    return folder / "atlas.nii.gz"


def refuse_foreign_atlas(path: Path, template: MappedOrgan) -> None:
    """A file that still lies in its atlas's folder has its own template beside it, and that must be this one."""
    for folder in path.parents[:2]:
        written = written_files(folder)
        if path in written and folder / _MESH in written and (folder / _MESH).is_file():
            own = read_mesh(folder / _MESH)
            pairs = ((template.surface, own), (own, template.surface))  # either may hold only some of the organs
            apart_mm = min(distance_to(one, other.vertices).mean() for one, other in pairs)
            if apart_mm > tolerance_mm(template) / 2:
                raise InputError(
                    f"{path}: was made on another model's template. Register the cases with the atlas's model, "
                    "or build the atlas from cases that were registered with this one."
                )


def _row(label: LabelCount, frequency: Volume, cases: int) -> dict[str, object]:
    peak_mm = central_voxel(Volume(frequency.voxels == frequency.voxels.max(), frequency.affine))
    return {
        "label": label.value,
        "name": label.name,
        "cases": cases,
        "cases_with_label": len(label.volumes_ml),
        "share_with_label": round(len(label.volumes_ml) / cases, 4),
        "median_volume_ml": round(float(np.median(label.volumes_ml)), 3),
        "peak_frequency": round(float(frequency.voxels.max()), 4),
        **{f"peak_{axis}_mm": round(float(value), 1) for axis, value in zip("xyz", peak_mm, strict=True)},
    }
