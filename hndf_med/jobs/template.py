"""The `template` command."""

from pathlib import Path

from hndf_med.errors import InputError
from hndf_med.settings import Space


def template(
    *,
    model: str | Path,
    out: str | Path,
    vertices: int | None = None,
    space: Space = "LPS",
    overwrite: bool = False,
) -> Path:
    """Write a model's template mesh, whose triangles all of its meshes share.

    Args:
        model: pancreas, liver, or a trained model's folder.
        out: The mesh file: .vtp, .vtk, .ply, .obj or .stl.
        vertices: Remesh to this many vertices, as register does with the same option.
        space: The coordinates to write.
        overwrite: Replace a different file of that name.
    """
    from tempfile import TemporaryDirectory

    from hndf_med.api.loading import load_model
    from hndf_med.io.files import atomic
    from hndf_med.io.meshes import write_mesh
    from hndf_med.jobs.runs import check_file
    from hndf_med.model.weights import weight_files

    out = Path(out)
    check_file(out, inputs=weight_files(model))

    surface = load_model(model).with_vertices(vertices).template
    with TemporaryDirectory() as folder:
        write_mesh(Path(folder, out.name), surface, space=space)
        content = Path(folder, out.name).read_bytes()

    if out.exists() and not overwrite and out.read_bytes() != content:
        raise InputError(f"{out}: exists, and is not this template. Use another --out, or --overwrite.")
    with atomic(out) as temporary:
        temporary.write_bytes(content)
    return out
