"""From a label map to the voxels of one organ."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import affine_from
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.io.images import Image, NiftiForms, Segment
from hndf_med.io.neighbours import Kin, Neighbours, kin, sort_neighbours, touching
from hndf_med.io.patches import Patch, Window, renumbered
from hndf_med.io.text import tidy
from hndf_med.io.values import MAX_ORGAN_VOXELS, Layer, read_layer
from hndf_med.settings import as_tuple

Label = int | str
ALL = "all"


class EmptyMaskError(InputError):
    """The chosen labels have no voxels."""


@dataclass(frozen=True, eq=False)
class Organ:
    """The chosen labels of one image.

    Attributes:
        labels: In the smallest box round them.
        grid: The image's whole grid.
        warnings: Reasons why the case cannot pass as ok.
        notes: Harmless things that were decided or done.
        dropped: The organ's voxels that cleaning left out.
        filled: The voxels that cleaning made up to fill gaps.
        ignored: The voxels of the labels to ignore.
        forms: A NIfTI header's qform and sform, if they differ.
    """

    labels: Volume
    grid: Grid
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    dropped: Volume | None = None
    forms: NiftiForms | None = None
    filled: Volume | None = None
    ignored: Volume | None = None

    def remarked(self, *, warnings: Sequence[str] = (), notes: Sequence[str] = ()) -> "Organ":
        return replace(self, warnings=(*self.warnings, *warnings), notes=(*self.notes, *notes))


def read_organ(
    image: Image, *, labels: Sequence[Label] = (), organ: str | None = None, ignore: Sequence[Label] = ()
) -> Organ:
    """Choose `labels`: numbers, names or "all".

    With none, take the segment named `organ` together with its own lesions, or else the only label. Whatever else
    lies in or against the organ is named in a remark. The labels to `ignore` are part of the organ only where `labels`
    list them.
    """
    found_by_name = organ if organ and not labels and _named(image, organ) else None
    labels = [found_by_name] if found_by_name else labels
    layers = {layer: read_layer(image, layer) for layer in _layers_to_read(image, [*labels, *ignore] if labels else ())}
    present = _present(image, layers)

    ignored = _to_ignore(image, present, ignore)
    others = [segment for segment in present if segment not in ignored]
    lists_labels = bool(labels) and ALL not in map(name_key, labels)
    chosen, missing = _choose(image, present if lists_labels else others, labels)
    if set(chosen) <= set(ignored):
        raise InputError(f"{image.path}: all of the organ is ignored. Give `ignore=` other labels than the organ's.")
    numbers = _numbers(image, chosen)
    patches = _patches(image, layers, numbers)

    beside = touching(patches, layers, [segment for segment in others if segment not in numbers])
    neighbours = (
        sort_neighbours(patches, found_by_name, layers, beside) if found_by_name else Neighbours(foreign=beside)
    )
    if neighbours.own:  # under the organ's number, since a lesion is not a part that other patients have too
        patches = _patches(image, layers, numbers | dict.fromkeys(neighbours.own, numbers[chosen[0]]))

    notes = [*image.notes, *(note for layer in layers.values() for note in layer.notes)]
    if missing:
        notes.append(f"label {', '.join(missing)} is not there")
    found = Organ(_pasted(image, patches), image.grid, image.warnings, tuple(notes), forms=image.forms)
    if ignore:
        found = _with_ignored(found, image, layers, ignored)
    return _with_neighbours(found, found_by_name or "", neighbours)


def as_labels(labels: Sequence[Label] | Label) -> tuple[str, ...]:
    """One label or several, as a user may give them."""
    return tuple(map(str, as_tuple(labels)))


def name_key(name: Label) -> str:
    """`Right lung` and `right_lung` are one name."""
    return re.sub(r"[\s_-]+", " ", tidy(str(name))).strip().casefold()


def _named(image: Image, name: Label) -> list[Segment]:
    """Several, if the name is one of nnU-Net's regions."""
    return [segment for segment in image.segments if name_key(segment.name) == name_key(name)]


def _layers_to_read(image: Image, labels: Sequence[Label]) -> list[int]:
    """A file may have a layer for each of a hundred organs, so those that plainly hold other organs are skipped."""
    if not labels or not all(_named(image, label) for label in labels):
        return list(range(image.layers))
    wanted = [segment for label in labels for segment in _named(image, label)]
    related = [segment for segment in image.segments if kin(segment.name, str(labels[0])) is not Kin.OTHER]
    return sorted({segment.layer for segment in wanted + related if segment.layer < image.layers})


def _present(image: Image, layers: Mapping[int, Layer]) -> list[Segment]:
    """The labels that have voxels. One that lies in several regions is called after the smallest."""
    sizes = Counter(segment.name for segment in image.segments)
    largest_first = sorted(image.segments, key=lambda segment: -sizes[segment.name])
    names = {(segment.layer, segment.value): segment.name for segment in largest_first}
    return [
        Segment(names.get((number, value), ""), value, number)
        for number, layer in layers.items()
        for value in layer.values
    ]


def _choose(image: Image, present: list[Segment], labels: Sequence[Label]) -> tuple[list[Segment], list[str]]:
    """The segments that `labels` ask for, and the labels that have no voxels."""
    takes_all = ALL in map(name_key, labels)
    if not present:
        wanted = f" of {', '.join(map(str, labels))}" if labels and image.segments and not takes_all else ""
        raise EmptyMaskError(f"{image.path}: the mask{wanted} is empty. Check that the scan shows the organ.")
    if not labels and len(present) > 1:
        raise InputError(
            f"{image.path}: holds labels {_listed(present)}. "
            "Choose with `label=`, or give `label='all'` if they are all parts of one organ."
        )
    if not labels or takes_all:
        return present, []

    matches = {str(label): _matches(image, present, label) for label in labels}
    chosen = list(dict.fromkeys(segment for found in matches.values() for segment in found))
    missing = [label for label, found in matches.items() if not found]
    if not chosen:  # a part may be absent, such as a tumour, but not all of them
        raise EmptyMaskError(
            f"{image.path}: label {', '.join(missing)} is not there; it holds {_listed(present)}. "
            "Check that the scan shows the organ, or choose with `label=`."
        )
    return chosen, missing


def _to_ignore(image: Image, present: list[Segment], ignore: Sequence[Label]) -> list[Segment]:
    """Not every patient has a tumour, so a label may be absent, and so may its name."""
    known = [label for label in ignore if str(label).isdecimal() or _named(image, label)]
    return list(dict.fromkeys(segment for label in known for segment in _matches(image, present, label)))


def _matches(image: Image, present: list[Segment], label: Label) -> list[Segment]:
    if str(label).isdecimal():
        found = [segment for segment in present if segment.value == int(label)]
        if len(found) > 1:
            raise InputError(
                f"{image.path}: label {label} is on several layers, of {_listed(present)}. Give `label=` a name."
            )
        return found

    places = {(segment.layer, segment.value) for segment in _named(image, label)}
    if not places:
        raise InputError(
            f"{image.path}: no segment is named '{label}'; it holds {_listed(present)}. Choose with `label=`."
        )
    return [segment for segment in present if (segment.layer, segment.value) in places]


def _numbers(image: Image, chosen: Sequence[Segment]) -> dict[Segment, int]:
    """Segments keep their values, unless those of different layers clash. Then they are counted in the file's order."""
    if len({segment.value for segment in chosen}) == len(chosen):
        return {segment: segment.value for segment in chosen}
    places = {segment: place for place, segment in enumerate(image.segments)}
    return {segment: 1 + places.get(segment, len(places)) for segment in chosen}


def _patches(image: Image, layers: Mapping[int, Layer], numbers: Mapping[Segment, int]) -> list[Patch]:
    patches = []
    for place, layer in layers.items():
        new_values = {segment.value: number for segment, number in numbers.items() if segment.layer == place}
        is_unchanged = new_values == {value: value for value in layer.values}
        patches += layer.patches if is_unchanged else renumbered(layer.patches, new_values)

    if (size := Window.around(patches).size) > MAX_ORGAN_VOXELS:
        raise InputError(
            f"{image.path}: the organ spans {size:,} voxels, over the limit of {MAX_ORGAN_VOXELS:,}. "
            "Check `label=`, or resample the mask to larger voxels."
        )
    return patches


def _pasted(image: Image, patches: Sequence[Patch]) -> Volume:
    window = Window.around(patches)
    return Volume(window.paste(patches), image.grid.affine @ affine_from(np.eye(3), window.low))


def _with_ignored(organ: Organ, image: Image, layers: Mapping[int, Layer], ignored: Sequence[Segment]) -> Organ:
    if not ignored:
        return organ.remarked(notes=["no label of `ignore=` is there"])
    region = _pasted(image, _patches(image, layers, dict.fromkeys(ignored, 1)))
    note = f"ignored the surface in and against label {_listed(ignored)}"
    return replace(organ, ignored=Volume(region.voxels > 0, region.affine)).remarked(notes=[note])


def _with_neighbours(organ: Organ, name: str, neighbours: Neighbours) -> Organ:
    alone = f"`label='{_one_word(name)}'`"
    if neighbours.own:
        organ = organ.remarked(
            notes=[f"joined label {_listed(neighbours.own)} to the organ, which {alone} takes alone"]
        )

    if neighbours.doubtful:
        parts = [_as_option(segment) for segment in (*neighbours.own, *neighbours.doubtful)]
        warning = (
            f"label {_listed(neighbours.doubtful)} lies in or against the organ and may be part of it, but was left "
            f"out: join it with `label={[_one_word(name), *parts]}`, or confirm with {alone}"
        )
        organ = organ.remarked(warnings=[warning])

    if neighbours.foreign:
        organ = organ.remarked(notes=[f"left out label {_listed(neighbours.foreign)}, in or against the organ"])
    return organ


def _as_option(segment: Segment) -> Label:
    """Its name, unless a shell would need that quoted."""
    return _one_word(segment.name) if re.fullmatch(r"[\w -]+", segment.name) else segment.value


def _one_word(name: str) -> str:
    return name.replace(" ", "_")


def _listed(segments: Sequence[Segment]) -> str:
    return ", ".join(
        f"{segment.value} ({segment.name})" if segment.name else str(segment.value) for segment in segments
    )
