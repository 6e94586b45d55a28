"""Masks and meshes that other libraries hold in memory, opened as their files would be.

MONAI, PyVista and SimpleITK are imported only for an object of their own, whose maker has imported them already.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from nibabel.spatialimages import SpatialImage

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import LPS_TO_RAS, Affine, Array
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Grid
from hndf_med.geometry.voxels import bounding_box
from hndf_med.io.images import NO_ORIENTATION, Image, check_size
from hndf_med.io.itk import image_from_itk
from hndf_med.io.meshes import Mesh
from hndf_med.io.nifti import image_from_nibabel
from hndf_med.io.values import ROUNDING

if TYPE_CHECKING:
    from monai.data import MetaTensor
    from torch import Tensor

FILE_KEY = "filename_or_obj"  # where MONAI keeps the file that a tensor came from
UNNAMED_MASK = Path("mask")
UNNAMED_MESH = Path("mesh")

_NO_AFFINE = (
    "the tensor's affine is, or began as, the identity, a placeholder that gives no size or orientation: "
    "make it with MetaTensor(mask, affine=scan.affine), and give a PersistentDataset track_meta=True"
)
_EMPTY_FIRST_CHANNEL = (
    "channel 0 is empty, so it may be a cleared background or an absent organ, and it was taken as label 1: "
    "give a label map, or keep the background in channel 0"
)


def comes_from(source: object, library: str) -> bool:
    """Whether `source` is an instance of one of a library's classes, without importing the library."""
    return any(kind.__module__.partition(".")[0] == library for kind in type(source).__mro__)


def open_foreign_image(source: Any) -> Image | None:
    """A nibabel or a SimpleITK image, if `source` is one."""
    if isinstance(source, SpatialImage):
        return image_from_nibabel(source, Path(source.get_filename() or UNNAMED_MASK))
    if comes_from(source, "SimpleITK") and hasattr(source, "GetSpacing"):
        return image_from_itk(source, UNNAMED_MASK)
    return None


def open_surface(surface: Surface, space: str | None) -> Mesh:
    """A Surface that the user may have put together. It is in LPS, unless `space` says otherwise."""
    vertices = np.asarray(surface.vertices, np.float64)
    faces = np.asarray(surface.faces, np.int64)
    if vertices.shape[1:] != (3,) or faces.shape[1:] != (3,) or not len(faces):
        raise InputError(
            f"{UNNAMED_MESH}: expected (V, 3) vertices and (F, 3) faces, not {vertices.shape} and {faces.shape}."
        )
    if faces.min() < 0 or faces.max() >= len(vertices) or not np.isfinite(vertices).all():
        raise InputError(f"{UNNAMED_MESH}: a triangle's corner is missing or is not a number. Check the arrays.")

    surface = Surface(vertices, faces)
    return Mesh(surface.transformed(LPS_TO_RAS) if space == "RAS" else surface, {}, space_assumed=False)


def is_meta_tensor(source: object) -> bool:
    return comes_from(source, "monai") and comes_from(source, "torch")


def settled(source: Any) -> "MetaTensor":
    """The tensor of one case: taken out of a batch of one, and with its lazy operations carried out."""
    from monai.transforms.lazy.functional import apply_pending

    if not is_meta_tensor(source):
        raise InputError(
            f"expected a MetaTensor, whose affine gives the millimetres, but got {type(source).__name__}. "
            "Make one with MetaTensor(mask, affine=scan.affine). A PersistentDataset keeps it with track_meta=True."
        )

    if source.is_batch or source.ndim == 5:
        if len(source) != 1:
            raise InputError(f"the tensor is a batch of {len(source)} masks. Split it with MONAI's decollate_batch.")
        source = source[0]
    tensor: MetaTensor = apply_pending(source.clone())[0] if source.pending_operations else source
    return tensor


def tensor_path(tensor: "MetaTensor") -> Path:
    """What messages call the tensor."""
    return Path(str(tensor.meta.get(FILE_KEY) or UNNAMED_MASK))


def tensor_space(tensor: "MetaTensor") -> Affine:
    """From the coordinates of the tensor's affine to LPS, and also back. MONAI's are RAS unless they say otherwise."""
    return np.eye(4) if tensor.meta.get("space") == "LPS" else LPS_TO_RAS


def channel_first(tensor: "MetaTensor") -> "Tensor":
    """The values as (channels, I, J, K). `LoadImage` and `torch.nn.functional.one_hot` put the channels last."""
    values = tensor.as_tensor()
    if tensor.ndim != 4:
        check_size(tensor_path(tensor), tuple(tensor.shape))
        return values[None]

    as_loaded = np.array_equal(tensor.meta.get("spatial_shape", ()), values.shape[:3]) and len(set(values.shape)) > 1
    one_hot_last = values.shape[-1] < len(values) and bool((values.sum(-1) == 1).all())
    return values.movedim(-1, 0) if as_loaded or one_hot_last or values.shape[-1] == 1 else values


def tensor_grid(tensor: "MetaTensor") -> Grid:
    affine = tensor.affine.cpu().numpy().astype(np.float64)
    if affine.size != 16:
        raise InputError(f"{tensor_path(tensor)}: the tensor's affine is not 4 x 4. Give a 3D mask and its affine.")
    return Grid(tuple(channel_first(tensor).shape[1:]), tensor_space(tensor) @ affine.reshape(4, 4))


def loaded_grid(tensor: "MetaTensor") -> Grid | None:
    """The grid of the file that the tensor was loaded from, unless the user has given it another affine since."""
    affine = np.asarray(tensor.meta.get("original_affine", ()))
    if affine.shape != (4, 4) or not (tensor.applied_operations or np.array_equal(affine, tensor.affine)):
        return None
    shape = np.asarray(tensor.meta.get("spatial_shape", tensor.shape[-3:]))
    return Grid(tuple(shape.tolist()), tensor_space(tensor) @ affine)


def open_tensor(tensor: "MetaTensor") -> Image:
    """A `settled` label map, with or without its channel, or a tensor with one binary channel for each label.

    If channel 0 is the background, channel c is label c. If not, it is label c + 1, so a class keeps its number when
    the background is sliced off. Channels may overlap.
    """
    path = tensor_path(tensor)
    grid = tensor_grid(tensor)
    check_size(path, grid.shape)
    channels = _as_numpy(channel_first(tensor))
    warnings = _placement_warnings(tensor)

    if len(channels) == 1:
        _refuse_scores(path, channels[0])
        return Image(path, grid, lambda _: iter(channels), warnings=warnings)

    masks = [_binary(path, channel) for channel in channels]
    notes: tuple[str, ...] = ()
    if _is_background(masks[0], masks[1:]):
        del masks[0]
    else:
        notes = ("channel 0 is no background, so it is label 1",)
        if not masks[0].any() and sum(mask.any() for mask in masks) > 1:
            warnings += (_EMPTY_FIRST_CHANNEL,)

    def slabs(layer: int) -> Iterator[Array]:
        yield masks[layer] * np.uint16(layer + 1)

    return Image(path, grid, slabs, layers=len(masks), warnings=warnings, notes=notes)


def _as_numpy(values: "Tensor") -> Array:
    values = values.detach().cpu()
    if values.is_floating_point() and values.element_size() < 4:  # NumPy has no bfloat16, and is slow with float16
        values = values.float()
    voxels: Array = values.numpy()
    return voxels.view(np.uint8) if voxels.dtype == bool else voxels


def _placement_warnings(tensor: "MetaTensor") -> tuple[str, ...]:
    """What MONAI passes over in silence: it makes up an affine for a tensor or a NIfTI file that has none."""
    if loaded_grid(tensor) is None:
        return (_NO_AFFINE,) if _began_as_identity(tensor) else ()
    is_unplaced = all(int(tensor.meta.get(code, 1)) <= 0 for code in ("sform_code", "qform_code"))
    return (NO_ORIENTATION,) if is_unplaced else ()


def _began_as_identity(tensor: "MetaTensor") -> bool:
    """Whether the affine was the identity before MONAI's transforms changed it."""
    affine = tensor.affine.numpy()
    moved_by = 0.0
    for operation in tensor.applied_operations:
        details = operation.get("extra_info", {})
        if recorded := [details[key] for key in ("original_affine", "src_affine") if key in details]:
            affine = np.asarray(recorded[0])
            break
        moved_by = max(moved_by, float(np.linalg.norm(operation.get("orig_size", 0))))

    # Crops, flips and rotations record no affine. They leave an identity's spacing at one, and its origin close by.
    unit_spacing = np.allclose(np.linalg.norm(affine[:3, :3], axis=0), 1, rtol=0, atol=1e-6)
    return bool(unit_spacing and np.linalg.norm(affine[:3, 3]) <= moved_by)


def _refuse_scores(path: Path, voxels: Array) -> None:
    """One channel of a network's raw output. Other odd values are left to the rules for files."""
    if voxels.dtype.kind != "f" or not (box := bounding_box(voxels != 0)):
        return
    if not (np.abs(voxels[box] - np.rint(voxels[box])) > ROUNDING).any():
        return

    low, high = float(np.nanmin(voxels)), float(np.nanmax(voxels))
    if ((voxels == low) | (voxels == high)).all():
        return
    if low < -ROUNDING:
        raise InputError(
            f"{path}: values from {low:.3g} to {high:.3g} are logits or a scan, not labels. "
            "Put logits through MONAI's Activations(sigmoid=True) and AsDiscrete(threshold=0.5)."
        )
    if high <= 1 + ROUNDING:
        raise InputError(
            f"{path}: values between 0 and 1 are probabilities or an interpolated mask, not labels. "
            "Put them through MONAI's AsDiscrete(threshold=0.5)."
        )


def _binary(path: Path, channel: Array) -> Array:
    mask: Array = channel > 0.5
    if not (np.abs(channel - mask) <= ROUNDING).all():
        raise InputError(
            f"{path}: its channels hold values other than 0 and 1, such as logits or probabilities. "
            "Put a softmax network's output through MONAI's AsDiscrete(argmax=True), and a sigmoid network's logits "
            "through Activations(sigmoid=True) and AsDiscrete(threshold=0.5)."
        )
    return mask


def _is_background(first: Array, others: list[Array]) -> bool:
    """A background fills most of the walls of the box round all channels, which an organ only touches.

    That also holds where padding has left all channels empty, and where thresholded channels overlap.
    """
    box = bounding_box(np.logical_or.reduce([first, *others]))
    if box is None:
        return True
    walls = [np.moveaxis(first[box], axis, 0)[end].ravel() for axis in range(3) for end in (0, -1)]
    return bool(np.concatenate(walls).mean() > 0.5)
