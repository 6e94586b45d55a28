"""Read back the folder that `register` or `generate` wrote."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.seen import SeenPart
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.io.cases import Case
from hndf_med.io.copies import find_copies
from hndf_med.io.images import NiftiForms
from hndf_med.io.meshes import MESH_SUFFIXES, read_mesh
from hndf_med.io.records import SUMMARY, Record, case_records, read_record, read_run, record_path
from hndf_med.io.tables import read_table
from hndf_med.registration.exclusions import LeftOut
from hndf_med.registration.fit_files import MODEL_COPY, WARP, fit_path, mask_from, read_fit, result_name
from hndf_med.shapes.organ_labels import organ_readings
from hndf_med.shapes.reading import Reading
from hndf_med.shapes.shape import Shape

if TYPE_CHECKING:
    from hndf_med.api.model import Model
    from hndf_med.model.anatomy import Anatomy
    from hndf_med.model.organ import OrganModel
    from hndf_med.model.warp import Warp


class RegisteredFolder:
    """The meshes, warps and scores of registered or generated cases, in LPS millimetres.

    A folder of several organs is read one organ at a time: `folder.of("liver").surface(case)`.

    Attributes:
        path: The folder.
        summary: The rows of summary.csv, failed cases included. Those of one organ, if one was chosen.
    """

    def __init__(self, path: str | Path, organ: str | None = None) -> None:
        self.path = Path(path)
        if not (self.path / SUMMARY).is_file():
            raise InputError(f"{self.path}: has no {SUMMARY}. Give the folder that hndf-med register wrote.")
        if organ and organ not in self.organs:
            raise InputError(f"{self.path}: has no organ '{organ}'. It has {', '.join(self.organs)}.")

        self._chosen = organ
        self._whole: RegisteredFolder | None = None  # which reads the model once for all its organs
        rows = read_table(self.path / SUMMARY)
        self.summary = [row for row in rows if not organ or row.get("organ", "") in (organ, "")]

    @cached_property
    def organs(self) -> tuple[str, ...]:
        """The names of the model's organs, without loading the model."""
        return tuple(self._settings.get("organs") or [self._settings.get("reading", {}).get("organ") or "organ"])

    def of(self, organ: str) -> "RegisteredFolder":
        """The same folder, with one organ's results."""
        view = RegisteredFolder(self.path, organ)
        view._whole = self._whole or self
        return view

    @cached_property
    def cases(self) -> list[str]:
        """The cases that have a mesh. Deleting a mesh takes its case out."""
        rows = (row for row in self.summary if row.get("status") != "failed" and row["case"] in self._meshes)
        return list(dict.fromkeys(row["case"] for row in rows))

    @cached_property
    def warnings(self) -> dict[str, str]:
        """What registration warned of, for the cases that have a mesh and a warning."""
        rows = (row for row in self.summary if row.get("status") == "warning" and row["case"] in self._meshes)
        return {row["case"]: row.get("message") or "no cause was given" for row in rows}

    @cached_property
    def sides(self) -> dict[str, str]:
        """Which of a pair each case is. Empty unless the model is paired."""
        return {row["case"]: row["side"] for row in self.summary if row.get("side")}

    @cached_property
    def plausibilities(self) -> dict[str, float]:
        """Each case's `plausibility`, if the summary gives one. The lowest deserve the first look."""
        return {row["case"]: float(row["plausibility"]) for row in self.summary if row.get("plausibility")}

    @cached_property
    def without_mesh(self) -> tuple[LeftOut, ...]:
        """The cases that failed, or whose mesh was deleted."""

        def reason(row: dict[str, str]) -> str:
            failed = row.get("status") == "failed"
            return f"registration failed: {row.get('message')}" if failed else "its mesh is missing"

        registered = set(self.cases)
        return tuple(LeftOut(row["case"], reason(row)) for row in self.summary if row["case"] not in registered)

    @cached_property
    def copies(self) -> dict[str, str]:
        """For each case with a mesh whose input repeats that of another such case, that other case."""
        registered = set(self.cases)
        return find_copies({name: record for name, record in case_records(self.path).items() if name in registered})

    @property
    def organ(self) -> str:
        """The organ whose results these are."""
        if self._chosen is None and len(self.organs) > 1:
            raise InputError(f"{self.path}: holds several organs. Choose one of {', '.join(self.organs)}.")
        return self._chosen or self.organs[0]

    @property
    def model_hash(self) -> str:
        """Without loading the model. Empty if run.json is missing."""
        return str(self._settings.get("model", ""))

    @cached_property
    def model(self) -> "Model":
        """The folder's own copy of the model, which registers further cases in correspondence with these."""
        from hndf_med.api.model import Model

        return Model.of(self.anatomy, (self.path / MODEL_COPY,))

    @cached_property
    def anatomy(self) -> "Anatomy":
        """The folder's own copy of the model, at the number of vertices that its meshes have."""
        from hndf_med.model.weights import read_anatomy

        return self._whole.anatomy if self._whole else read_anatomy(self._existing(self.path / MODEL_COPY))

    @property
    def organ_model(self) -> "OrganModel":
        return self.anatomy.organs[self.organ] if len(self.organs) > 1 else self.anatomy.only

    @property
    def template(self) -> Surface:
        """The organ's template, whose triangles all the meshes share."""
        return self.organ_model.template_mm

    def mesh_file(self, case: str) -> Path:
        """The path of the case's mesh."""
        return self._meshes[self._known(case)][self.organ]

    def fit_file(self, case: str) -> Path:
        return fit_path(self.path, result_name(self._known(case), self.organ, self.organs))

    def surface(self, case: str) -> Surface:
        """With the template's triangles, so that a mirrored case is inside out, whichever way its file winds."""
        path = self.mesh_file(case)
        if path.suffix == ".stl":  # which does not number its vertices
            return self.template.with_vertices(self._fit(case)["vertices"].astype(float))

        surface = read_mesh(path)
        if case in self.sides and np.linalg.det(self._fit(case)[f"{WARP}pose"]) < 0:
            return Surface(surface.vertices, np.ascontiguousarray(surface.faces[:, ::-1]))
        return surface

    def distance_mm(self, case: str) -> Array:
        """From each vertex to the input's surface."""
        return self._fit(case)["distance_mm"]

    def seen(self, case: str) -> Array:
        """False at the vertices that are inferred, since the input does not show the organ's own surface there."""
        return self._fit(case)["seen"]

    def suspect(self, case: str) -> Array:
        """For each vertex, from 0 to 1, how likely it is that the input is wrong there."""
        return self._fit(case)["suspect"]

    def mask(self, case: str) -> Volume | None:
        """The cleaned organ, cropped. None when the input was a mesh."""
        return mask_from("mask", self._fit(case))

    def dropped(self, case: str) -> Volume | None:
        """The organ's voxels that cleaning left out, cropped. None when the fit holds none."""
        return mask_from("dropped", self._fit(case))

    def seen_part(self, case: str) -> SeenPart | None:
        """What tells the tissue that was seen from that which was inferred. None if all of it was seen."""
        arrays = self._fit(case)
        is_whole = arrays["seen"].all() and "seen_mask" not in arrays
        mask = None if is_whole else mask_from("seen_mask", arrays) or mask_from("mask", arrays)
        if mask is None:
            return None
        return SeenPart(arrays["vertices"].astype(float), arrays["seen"], mask, mask_from("ignored", arrays))

    def grid(self, case: str) -> Grid | None:
        """The input file's whole grid. None when the input was a mesh."""
        arrays = self._fit(case)
        return Grid(tuple(arrays["grid.shape"].tolist()), arrays["grid.affine"]) if "mask" in arrays else None

    def forms(self, case: str) -> NiftiForms | None:
        """The input's qform and sform, if they differ, for volumes that must lie on it in every tool."""
        return NiftiForms.from_arrays(self._fit(case))

    def warp(self, case: str) -> "Warp":
        """The map between the template and the case, for any points in or near the organ."""
        from hndf_med.model.warp import Warp

        arrays = {name.removeprefix(WARP): a for name, a in self._fit(case).items() if name.startswith(WARP)}
        return Warp.from_arrays(self.organ_model, arrays)

    def reading(self, case: str) -> Reading:
        """How the case's input was read."""
        options = self._record(case).settings.get("reading", {})  # a generated case had none
        reading = Reading(**options | {name: tuple(options.get(name, ())) for name in ("labels", "ignore")})
        return organ_readings(self.organs, reading)[self.organ]

    def source(self, case: str) -> Case:
        """The case's input, which must still be what was registered."""
        record = self._record(case)
        if record.source is None:
            raise InputError(f"{self.path}: {case} was generated, and has no input file.")
        source = record.case
        if not source.path.exists() or source.content_hash() != record.content:
            raise InputError(f"{source.path}: has moved or changed since {case} was registered. Register it again.")
        return source

    def shape(self, case: str) -> Shape:
        """The case's input, read again as `register` read it."""
        from hndf_med.shapes.load import load_shape

        return load_shape(self.source(case), self.reading(case))

    def _record(self, case: str) -> Record:
        record = read_record(self._existing(record_path(self.path, self._known(case))))
        if record is None:
            raise InputError(f"{record_path(self.path, case)}: is damaged. Run hndf-med register again.")
        return record

    @cached_property
    def _settings(self) -> dict[str, Any]:
        run = read_run(self.path)
        return run.settings if run else {}

    @cached_property
    def _meshes(self) -> dict[str, dict[str, Path]]:
        """The mesh files by case and organ."""
        several = len(self.organs) > 1
        meshes: dict[str, dict[str, Path]] = {}
        for path in (self.path / "meshes").glob("*/*.*" if several else "*.*"):
            case, organ = (path.parent.name, path.stem) if several else (path.stem, self.organs[0])
            if path.suffix in MESH_SUFFIXES and self._chosen in (None, organ):
                meshes.setdefault(case, {})[organ] = path
        return meshes

    def _fit(self, case: str) -> dict[str, Array]:
        return read_fit(self._existing(self.fit_file(case)))

    def _known(self, case: str) -> str:
        if case not in self.cases:
            raise InputError(
                f"{self.path}: has no mesh for {case!r}. Choose a case that {SUMMARY} lists as registered."
            )
        return case

    @staticmethod
    def _existing(path: Path) -> Path:
        if not path.is_file():
            raise InputError(f"{path}: is missing. Run hndf-med register again to restore it.")
        return path
