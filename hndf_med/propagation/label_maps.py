"""All the labels of one case, from a label map, from layers that overlap, or from a folder with a mask for each."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.resampling import is_same_grid
from hndf_med.geometry.spaces import affine_from
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.io.cases import Case, organ_files
from hndf_med.io.images import Image
from hndf_med.io.labels import name_key
from hndf_med.io.masks import open_image
from hndf_med.io.patches import Patch, Window, renumbered
from hndf_med.io.values import read_layer


@dataclass(frozen=True, eq=False)
class LabelMap:
    """The box round the labels, the whole grid that it lies in, and the names of the labels that have one."""

    labels: Volume
    grid: Grid
    names: Mapping[int, str]


def read_label_map(case: Case) -> LabelMap:
    """A file with no label at all is valid: it is that of a patient without a tumour."""
    if case.is_mesh or case.is_prepared:
        raise InputError(f"{case.path}: holds no voxels with labels. Give a folder of label maps with `labels_from=`.")
    if case.path.is_dir():
        return _from_folder(case)

    image = open_image(case.path)
    if image.layers == 1:
        names = _own_names([(segment.value, segment.name) for segment in image.segments] or case.label_names)
        return LabelMap(_pasted([read_layer(image, 0).patches], image.grid), image.grid, names)

    segments = list(_layered_segments(image))
    names = _own_names([(number, name) for number, name, _ in segments])
    return LabelMap(_pasted([patches for _, _, patches in segments], image.grid), image.grid, names)


def _own_names(named: Sequence[tuple[int, str]]) -> dict[int, str]:
    """A name that stands for several labels, as nnU-Net's regions do, is no label's own."""
    uses = Counter(name_key(name) for _, name in named)
    return {value: name for value, name in named if uses[name_key(name)] == 1}


def _from_folder(case: Case) -> LabelMap:
    names = {}
    masks = []
    grids = []
    for number, (name, file) in enumerate(organ_files(case.path).items(), start=1):
        image = open_image(file)
        grids.append(image.grid)
        if not is_same_grid(image.grid, grids[0]):
            raise InputError(f"{file}: lies on another grid than the folder's other masks. Resample it.")

        layer = read_layer(image, 0)
        masks.append(renumbered(layer.patches, dict.fromkeys(layer.values, number)))
        names[number] = name
    return LabelMap(_pasted(masks, grids[0]), grids[0], names)


def _layered_segments(image: Image) -> Iterator[tuple[int, str, list[Patch]]]:
    """Each segment's number, name and voxels. Segments keep their values, unless those of different layers clash."""
    layers = [read_layer(image, layer) for layer in range(image.layers)]
    clash = len({segment.value for segment in image.segments}) < len(image.segments)
    for place, segment in enumerate(image.segments, start=1):
        number = place if clash else segment.value
        yield number, segment.name, renumbered(layers[segment.layer].patches, {segment.value: number})


def _pasted(layers: list[list[Patch]], grid: Grid) -> Volume:
    """Smaller layers lie on top, so that an organ never hides the tumour within it."""
    patches = [patch for layer in layers for patch in layer]
    if not patches:
        return Volume(np.zeros((1, 1, 1), np.uint8), grid.affine)

    window = Window.around(patches)
    voxels = np.zeros(window.high - window.low, np.result_type(*{patch.voxels.dtype for patch in patches}), order="F")
    for layer in sorted(layers, key=lambda layer: -sum(np.count_nonzero(patch.voxels) for patch in layer)):
        for patch in layer:
            corner = patch.corner - window.low
            place = voxels[tuple(map(slice, corner, corner + patch.voxels.shape))]
            np.copyto(place, patch.voxels, where=patch.voxels > 0)
    return Volume(voxels, grid.affine @ affine_from(np.eye(3), window.low))
