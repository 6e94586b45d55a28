"""From a file, or from an object in memory, to its Shape."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import mirror
from hndf_med.geometry.surface import Surface
from hndf_med.io.cases import Case, case_name, main_file
from hndf_med.io.manifests import label_names_of
from hndf_med.io.memory import UNNAMED_MESH, comes_from, open_foreign_image, open_surface, settled
from hndf_med.io.meshes import Mesh, mesh_from_pyvista, open_mesh
from hndf_med.shapes.from_mesh import shape_from_mesh
from hndf_med.shapes.prepared import read_prepared
from hndf_med.shapes.reading import Reading
from hndf_med.shapes.selection import Selection, flip_axis, naming
from hndf_med.shapes.shape import Shape

if TYPE_CHECKING:
    from monai.data import MetaTensor
    from nibabel.spatialimages import SpatialImage
    from pyvista import DataSet
    from SimpleITK import Image

Source: TypeAlias = Union[Case, str, PathLike[str], Shape, Surface, "MetaTensor", "SpatialImage", "Image", "DataSet"]


def load_shape(source: Source, reading: Reading = Reading(), *, fill_tunnels: bool = True) -> Shape:
    """Read, clean and mesh one case. No file is written.

    Args:
        source: A mask: its path, a patient's folder, a MetaTensor, or a nibabel or SimpleITK image. A closed mesh: its
            path, a PyVista mesh, or a Surface. Or a preprocessed file or a Shape, which comes back as it is.
        reading: Which organ to take, and how to mend the header. The flip comes first, so the side is the patient's.
        fill_tunnels: False keeps a mask's narrow tunnels, for scoring against it as it was drawn.
    """
    found = load_source(source, reading)
    return found if isinstance(found, Shape) else found.cleaned(fill_tunnels=fill_tunnels).shape()


def load_source(source: Source, reading: Reading = Reading()) -> Selection | Shape:
    """A mask's chosen voxels before any cleaning, or the Shape of a source that is no mask."""
    if isinstance(source, str | PathLike | Case):
        found = _from_case(as_case(source), reading)
    else:
        found = _from_memory(source, reading)
    return found.flipped(reading.flip) if reading.flip and isinstance(found, Selection) else found


def as_case(source: Case | str | PathLike[str]) -> Case:
    """A path as the commands take it, with the label names of the data set that it lies in."""
    if isinstance(source, Case):
        return source
    path = main_file(Path(source))
    return Case(case_name(path), path, label_names=label_names_of(path.parent))


def _from_case(case: Case, reading: Reading) -> Selection | Shape:
    if case.is_prepared:
        _refuse_mending(case.path, reading)
        return replace(read_prepared(case.path)[0], name=case.name)
    if case.is_mesh:
        return _from_mesh(case.name, case.path, open_mesh(case.path, untagged=reading.input_space), reading)
    organ = case.read_organ(labels=reading.labels, organ=reading.organ, ignore=reading.ignore)
    return Selection(case.name, case.path, organ, reading.side)


def _from_memory(source: Any, reading: Reading) -> Selection | Shape:
    if isinstance(source, Shape):
        _refuse_mending(Path(source.name), reading)
        return source
    if isinstance(source, Surface):
        return _from_mesh(UNNAMED_MESH.name, UNNAMED_MESH, open_surface(source, reading.input_space), reading)
    if comes_from(source, "pyvista") and hasattr(source, "extract_surface"):
        mesh = mesh_from_pyvista(source, UNNAMED_MESH, untagged=reading.input_space)
        return _from_mesh(UNNAMED_MESH.name, UNNAMED_MESH, mesh, reading)
    if image := open_foreign_image(source):
        return Selection.from_image(image, reading)
    if comes_from(source, "torch"):
        return Selection.from_tensor(settled(source), reading)
    raise InputError(
        f"expected a path, a MetaTensor, a nibabel or SimpleITK image or a PyVista mesh, "
        f"but got {type(source).__name__}. Bare voxels have no size: give them the scan's affine, "
        "as in nibabel.Nifti1Image(voxels, affine)."
    )


def _from_mesh(name: str, path: Path, mesh: Mesh, reading: Reading) -> Shape:
    if reading.ignore:
        raise InputError(f"{path}: is a mesh, which has no labels to ignore. Give its label map, or drop `ignore=`.")

    surface = mesh.surface
    if reading.flip:
        surface = surface.transformed(mirror(flip_axis(reading.flip), surface.box_centre))
    with naming(path):
        shape = shape_from_mesh(name, surface, side=reading.side, space_assumed=mesh.space_assumed)
    return replace(shape, flip=reading.flip, notes=(*shape.notes, f"flipped {reading.flip}")) if reading.flip else shape


def _refuse_mending(path: Path, reading: Reading) -> None:
    if reading.ignore:
        raise InputError(f"{path}: is preprocessed, and has no labels left. Give its label map, or drop `ignore=`.")
    if reading.side or reading.flip:
        raise InputError(f"{path}: is preprocessed already. Give `side=` and `flip=` when you preprocess it instead.")
