"""An organ's voxels on their way to a Shape, and how a MetaTensor remembers them between transforms.

The commands and the transforms take the same steps, `Selection.cleaned` and `Selection.shape`.
"""

import base64
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import Array, affine_from, mirror
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxels import run_starts
from hndf_med.io.cases import case_name
from hndf_med.io.images import Image, NiftiForms
from hndf_med.io.labels import ALL, Organ, read_organ
from hndf_med.io.memory import loaded_grid, open_tensor
from hndf_med.settings import Flip, Side
from hndf_med.shapes.from_mask import cleaned, extract_shape
from hndf_med.shapes.reading import Reading
from hndf_med.shapes.shape import REGIONS, Shape
from hndf_med.shapes.spacing import spacing_warnings

if TYPE_CHECKING:
    from monai.data import MetaTensor

RECORD_KEY = "hndf_med"
WARNINGS_KEY = "warnings"
NOTES_KEY = "notes"
META_KEYS = (RECORD_KEY, WARNINGS_KEY, NOTES_KEY)


@dataclass(frozen=True, eq=False)
class Selection:
    """The chosen labels of one case.

    Attributes:
        name: The case's name.
        path: What messages call it.
        organ: The voxels, the scan's grid and the remarks so far.
        side: Which of two large pieces cleaning is still to take.
        flip: The flip that has mended the header.
    """

    name: str
    path: Path
    organ: Organ
    side: Side | None = None
    flip: Flip | None = None

    def flipped(self, flip: Flip) -> "Selection":
        scan = flipped_grid(self.organ.grid, flip)
        mend = scan.affine @ np.linalg.inv(self.organ.grid.affine)

        def mended(volume: Volume) -> Volume:
            return _on_lattice(Volume(volume.voxels, mend @ volume.affine), scan)

        regions: dict[str, Any] = {name: mended(region) for name, region in _regions(self.organ).items()}
        organ = replace(self.organ, labels=mended(self.organ.labels), grid=scan, **regions)
        return replace(self, organ=organ.remarked(notes=[f"flipped {flip}"]), flip=flip)

    def cleaned(self, *, fill_tunnels: bool = True) -> "Selection":
        with naming(self.path):
            return replace(self, organ=cleaned(self.organ, side=self.side, fill_tunnels=fill_tunnels), side=None)

    def shape(self) -> Shape:
        with naming(self.path):
            return replace(extract_shape(self.name, self.organ), flip=self.flip)

    def as_meta(self, *, joined: list[int] | None = None) -> dict[str, str]:
        """All but the voxels, for `from_tensor`. It is text, which MONAI can collate and cache whatever its length.

        Args:
            joined: The labels that are one organ, if that is not all of them.
        """
        arrays = {"scan_shape": np.array(self.organ.grid.shape), "scan_affine": self.organ.grid.affine}
        for name, region in _regions(self.organ).items():
            arrays |= {name: region.voxels, f"{name}_affine": region.affine}
        if self.organ.forms is not None:
            arrays |= self.organ.forms.to_arrays()

        joined = sorted(_values(self.organ)) if joined is None else joined
        record = {"name": self.name, "side": self.side, "flip": self.flip, "joined": joined}
        return {
            RECORD_KEY: json.dumps(record | {"arrays": _as_text(arrays)}),
            WARNINGS_KEY: "\n".join(self.organ.warnings),
            NOTES_KEY: "\n".join(self.organ.notes),
        }

    @classmethod
    def from_image(cls, image: Image, reading: Reading) -> "Selection":
        organ = read_organ(image, labels=reading.labels, organ=reading.organ, ignore=reading.ignore)
        return cls(case_name(image.path), image.path, organ, reading.side)

    @classmethod
    def from_tensor(cls, tensor: "MetaTensor", reading: Reading = Reading()) -> "Selection":
        """Choose labels in a `settled` tensor, as in a file. Those that a transform has joined need no choosing."""
        image = open_tensor(tensor)
        if RECORD_KEY not in tensor.meta:
            return cls.from_image(replace(image, warnings=(*image.warnings, *_hidden_doubts(tensor, image))), reading)

        record = json.loads(tensor.meta[RECORD_KEY])
        arrays = _from_text(record["arrays"])
        scan = Grid(tuple(arrays["scan_shape"].tolist()), arrays["scan_affine"])

        image = replace(image, warnings=())  # the header was judged when it was first read
        found = read_organ(image, labels=reading.labels or (ALL,), ignore=reading.ignore)
        joined = _values(found) <= set(record["joined"])  # a network's output inherits the record, with more labels
        if not (reading.labels or joined):
            found = read_organ(image, ignore=reading.ignore)

        remembered = {name: Volume(arrays[name], arrays[f"{name}_affine"]) for name in REGIONS if name in arrays}
        regions: dict[str, Any] = remembered | _regions(found)
        organ = replace(
            found,
            labels=_on_lattice(found.labels, scan),
            grid=scan,
            warnings=tuple(dict.fromkeys([*tensor.meta[WARNINGS_KEY].splitlines(), *found.warnings])),
            notes=tuple(dict.fromkeys([*tensor.meta[NOTES_KEY].splitlines(), *found.notes])),
            forms=NiftiForms.from_arrays(arrays),
            **regions,
        )
        return cls(record["name"], image.path, organ, reading.side or record["side"], record["flip"])


def joined_labels(tensor: "MetaTensor") -> list[int]:
    """The labels that a transform has chosen as one organ."""
    return list(json.loads(tensor.meta[RECORD_KEY])["joined"]) if RECORD_KEY in tensor.meta else []


def flip_axis(flip: Flip) -> int:
    """The LPS axis that a flip reverses."""
    return get_args(Flip).index(flip)


def flipped_grid(grid: Grid, flip: Flip) -> Grid:
    """A false header has one of the image's own axes backwards: the one that lies nearest to `flip`."""
    axis = int(np.abs(grid.affine[flip_axis(flip), :3] / grid.spacing_mm).argmax())
    return Grid(grid.shape, grid.affine @ mirror(axis, np.subtract(grid.shape, 1) / 2))


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the input's name before a message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _hidden_doubts(tensor: "MetaTensor", image: Image) -> list[str]:
    """The warnings about a file's spacing that its tensor no longer earns, having been resampled or cropped."""
    loaded = loaded_grid(tensor)
    return [doubt for doubt in spacing_warnings(loaded) if doubt not in spacing_warnings(image.grid)] if loaded else []


def _regions(organ: Organ) -> dict[str, Volume]:
    return {name: region for name in REGIONS if (region := getattr(organ, name))}


def _values(organ: Organ) -> set[int]:
    flat = organ.labels.voxels.ravel(order="F")
    return set(np.unique(flat[run_starts(flat)]).tolist()) - {0}


def _as_text(arrays: dict[str, Any]) -> str:
    np.savez_compressed(archive := BytesIO(), **arrays)
    return base64.b64encode(archive.getvalue()).decode()


def _from_text(text: str) -> dict[str, Array]:
    return dict(np.load(BytesIO(base64.b64decode(text))))


def _on_lattice(labels: Volume, scan: Grid) -> Volume:
    """A crop of the scan gets its affine from the scan's in one step, since a fit amplifies even rounding."""
    to_scan = np.linalg.solve(scan.affine, labels.affine)
    shift = affine_from(np.eye(3), np.rint(to_scan[:3, 3]))
    return Volume(labels.voxels, scan.affine @ shift) if np.allclose(to_scan, shift, rtol=0, atol=1e-9) else labels
