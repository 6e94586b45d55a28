"""Files of voxels, by suffix: one reader for each format."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.resampling import Embedded
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.volume import Volume
from hndf_med.io.dicom import open_dicom_seg
from hndf_med.io.files import atomic
from hndf_med.io.images import Image, NiftiForms
from hndf_med.io.itk import open_itk, write_itk
from hndf_med.io.nifti import PAIR_HEADER_SUFFIXES, open_mgh, open_nifti, open_pair, write_nifti

_OPENERS: dict[str, Callable[[Path], Image]] = {
    **dict.fromkeys((".nii.gz", ".nii"), open_nifti),
    **dict.fromkeys(PAIR_HEADER_SUFFIXES, open_pair),
    **dict.fromkeys((".mgz", ".mgh"), open_mgh),
    **dict.fromkeys((".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd"), open_itk),
    **dict.fromkeys((".seg.dcm", ".dcm"), open_dicom_seg),
}
MASK_SUFFIXES = tuple(_OPENERS)
WRITTEN_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".mha")


def open_image(path: Path) -> Image:
    """Read and check the header."""
    for suffix, opener in _OPENERS.items():
        if Path(path).name.lower().endswith(suffix):
            return opener(Path(path))
    raise InputError(
        f"{path}: this format is not read. Convert it to NIfTI or NRRD, or a mesh to .vtp or .ply, as 3D Slicer can."
    )


def read_volume(path: Path) -> Volume:
    """A whole image or label map, in the file's axis order. Overlapping segments give a fourth axis of layers."""
    image = open_image(path)
    layers = [np.concatenate([slab.T for slab in image.slabs(layer)]).T for layer in range(image.layers)]
    voxels = layers[0] if image.layers == 1 else _merged(image, np.stack(layers, axis=-1))
    return Volume(image.scaled(voxels), image.grid.affine)


def write_volume(
    path: Path, volume: Volume | Embedded, *, names: Mapping[int, str] | None = None, forms: NiftiForms | None = None
) -> None:
    """Write NIfTI, NRRD or MHA.

    Args:
        path: The file, whose suffix chooses the format.
        volume: The voxels.
        names: What the labels are called, in NIfTI and in a `.seg.nrrd`, where they are Slicer segments.
        forms: Those of the input that `volume` belongs to. A NIfTI file then lies on that input in every tool.
    """
    name = Path(path).name.lower()
    if not name.endswith(WRITTEN_SUFFIXES):
        raise InputError(f"{path}: volumes are not written in this format. Use .nii.gz, .nii, .nrrd or .mha.")
    if isinstance(volume, Volume) and volume.voxels.dtype == bool:
        volume = Volume(volume.voxels.view(np.uint8), volume.affine)

    with atomic(path) as temporary:
        if name.endswith((".nii.gz", ".nii")):
            write_nifti(temporary, volume, forms, names)
        else:
            volume = volume.whole() if isinstance(volume, Embedded) else volume
            values = np.unique(volume.voxels).astype(int).tolist() if name.endswith(".seg.nrrd") else []
            write_itk(temporary, volume, {value: (names or {}).get(value, str(value)) for value in values if value})


def _merged(image: Image, layers: Array) -> Array:
    """One label map, if that loses nothing."""
    has_own_values = len({segment.value for segment in image.segments}) == len(image.segments)
    return layers.max(axis=-1) if has_own_values and np.count_nonzero(layers, axis=-1).max() <= 1 else layers
