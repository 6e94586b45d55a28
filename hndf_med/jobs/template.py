"""The `template` command."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from hndf_med.errors import InputError, refuse
from hndf_med.jobs.options import Inputs, ModelOption
from hndf_med.settings import Space, as_tuple
from hndf_med.volumetric.options import FORMATS

if TYPE_CHECKING:
    from hndf_med.geometry.surface import Surface


def template(
    *,
    model: ModelOption,
    out: str | Path,
    organ: str | None = None,
    vertices: int | None = None,
    space: Space = "LPS",
    element_mm: float | None = None,
    quadratic: bool = False,
    regions: Inputs = (),
    overwrite: bool = False,
) -> Path:
    """Write a model's template: its mesh, whose triangles all results share, its tetrahedra, or a volume to paint on.

    Args:
        model: A shipped model's name, such as pancreas or liver, or a trained model's folder.
        out: A mesh (.vtp, .vtk, .ply, .obj, .stl), tetrahedra (.vtu, .inp, .feb) or a volume (.nii.gz, .seg.nrrd).
        organ: One of a model's several organs. A mesh or a volume holds all of them by default.
        vertices: Remesh to this many vertices, as register does with the same option.
        space: The coordinates to write.
        element_mm: The tetrahedra's size deep inside the organ.
        quadratic: Give them ten nodes instead of four.
        regions: Meshes or label maps that were painted on the template. Each label becomes a named set in them.
        overwrite: Replace a different file of that name.
    """
    out = Path(out)
    is_tetrahedra = out.suffix.lower()[1:] in FORMATS
    details = element_mm is not None or quadratic or regions
    refuse((details and not is_tetrahedra, "those options are for tetrahedra. End --out with .vtu, .inp or .feb."))

    from tempfile import TemporaryDirectory

    from hndf_med.api.loading import open_model
    from hndf_med.io.files import atomic
    from hndf_med.jobs.runs import check_file

    loaded = open_model(model, vertices=vertices)
    painted = as_tuple(regions)
    check_file(out, inputs=[*loaded.files, *painted])

    with TemporaryDirectory() as folder:
        file = Path(folder, out.name)
        if is_tetrahedra:
            loaded.tetrahedra(organ, element_mm=element_mm, quadratic=quadratic, regions=painted).save(file, space)
        else:
            _write_organs(file, {organ: loaded.anatomy.part(organ).template_mm} if organ else loaded.templates, space)
        content = file.read_bytes()

    if out.exists() and not overwrite and out.read_bytes() != content:
        raise InputError(f"{out}: exists, and is not this template. Use another --out, or --overwrite.")
    with atomic(out) as temporary:
        temporary.write_bytes(content)
    return out


def _write_organs(file: Path, organs: Mapping[str, "Surface"], space: Space) -> None:
    """Several organs are numbered from 1: in a volume by its labels, and in a mesh by its array `organ`."""
    import numpy as np

    from hndf_med.geometry.surface import joined
    from hndf_med.geometry.voxelise import grid_round, label_map
    from hndf_med.io.masks import WRITTEN_SUFFIXES, write_volume
    from hndf_med.io.meshes import write_mesh

    numbered = dict(enumerate(organs.values(), 1))
    whole = joined(list(numbered.values()))
    if file.name.lower().endswith(WRITTEN_SUFFIXES):
        write_volume(file, label_map(numbered, grid_round(whole)), names=dict(enumerate(organs, 1)))
    else:
        numbers = np.repeat(list(numbered), [len(surface.vertices) for surface in numbered.values()])
        write_mesh(file, whole, point_data={"organ": numbers} if len(organs) > 1 else None, space=space)
