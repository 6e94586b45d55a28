"""The tetrahedra that `register` and `generate` write on request."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hndf_med.api.model import Model
from hndf_med.api.results import Registration, Sample
from hndf_med.errors import InputError, refuse
from hndf_med.io.cases import Case
from hndf_med.io.discovery import find_cases
from hndf_med.io.labels import name_key
from hndf_med.propagation.label_maps import read_label_map
from hndf_med.settings import Space, as_tuple
from hndf_med.volumetric.carry import carry
from hndf_med.volumetric.options import FORMATS, TetrahedraFormat, TetrahedraOptions
from hndf_med.volumetric.sets import with_inferred
from hndf_med.volumetric.template import volume_template
from hndf_med.volumetric.tetrahedra import Tetrahedra, write_tetrahedra


@dataclass(frozen=True)
class TetrahedraRequest:
    """The fields are the commands' options of those names."""

    tetrahedra: Sequence[TetrahedraFormat] | TetrahedraFormat = ()
    element_mm: float | None = None
    quadratic: bool = False
    regions: Sequence[str | Path] | str | Path = ()
    labels_from: str | Path | None = None
    images_from: str | Path | None = None

    def __post_init__(self) -> None:
        details = self.element_mm is not None or self.quadratic or self.regions or self.labels_from or self.images_from
        refuse(
            (details and not self.tetrahedra, "those options are for tetrahedra. Add --tetrahedra vtu, inp or feb."),
            (set(self.formats) - set(FORMATS), "--tetrahedra takes vtu, inp or feb."),
        )

    @property
    def formats(self) -> list[str]:
        return list(as_tuple(self.tetrahedra))

    @property
    def options(self) -> TetrahedraOptions:
        return TetrahedraOptions(element_mm=self.element_mm, quadratic=self.quadratic, regions=self.regions)


class TetrahedraWriter:
    """Meshes the templates once, so that a wrong option stops the job before any case is done."""

    def __init__(self, request: TetrahedraRequest, model: Model, organs: Sequence[str], space: Space) -> None:
        self._request = request
        self._space = space
        self._templates: dict[str, Tetrahedra] = {}
        if request.formats:
            regions = _regions_by_organ(request.options.region_files, model.organ_names)
            for organ in organs:
                own = replace(request.options, regions=tuple(regions[organ]))
                self._templates[organ] = volume_template(model.anatomy.organs[organ], own)

    @property
    def settings(self) -> dict[str, Any]:
        """What all cases' files depend on. Empty when no tetrahedra are asked for."""
        request = self._request
        regions = [(file.name, Case("", file).content_hash()) for file in request.options.region_files]
        options = {"formats": request.formats, "element_mm": request.element_mm, "quadratic": request.quadratic}
        return {"tetrahedra": options | {"regions": regions}} if request.formats else {}

    @property
    def inputs(self) -> list[Path | Case]:
        return [
            *self._request.options.region_files,
            *(case for cases in self._volumes.values() for case in cases.values()),
        ]

    def case_settings(self, case: str) -> list[str]:
        """What one case's files depend on besides."""
        return [
            f"{kind} {cases[case].content_hash() if case in cases else ''}" for kind, cases in self._volumes.items()
        ]

    def write(self, staged: Path, case: str, name: str, result: Registration | Sample) -> list[str]:
        """Write one organ's files as `name`, if valid ones can be made, and give the warnings."""
        if not self._templates:
            return []

        lacking = [kind for kind, cases in self._volumes.items() if case not in cases]
        try:
            mesh = carry(self._templates[result.warp.model.organ], result.warp, result.surface)
            mesh = with_inferred(mesh, result.seen_part)
            if labels := self._volumes.get("label map", {}).get(case):
                mesh = _with_labels(mesh, labels)
            if image := self._volumes.get("image", {}).get(case):
                mesh = mesh.with_image(image.path)
            write_tetrahedra(staged / "tetrahedra" / name, mesh, self._request.formats, self._space)
        except InputError as error:
            return [str(error)]
        return [f"no {kind} is named as this case is, so none was sampled onto its tetrahedra" for kind in lacking]

    @cached_property
    def _volumes(self) -> dict[str, dict[str, Case]]:
        """The files to sample, by kind and case."""
        folders = {"label map": self._request.labels_from, "image": self._request.images_from}
        return {kind: _by_case(find_cases(folder)) for kind, folder in folders.items() if folder}


def _by_case(volumes: Sequence[Case]) -> dict[str, Case]:
    """nnU-Net names an image as its labels, with the number of its channel added."""
    return {volume.name.removesuffix("_0000"): volume for volume in volumes} | {
        volume.name: volume for volume in volumes
    }


def _with_labels(mesh: Tetrahedra, labels: Case) -> Tetrahedra:
    """From a label map, or from a folder with a mask for each label."""
    if labels.path.is_dir():
        label_map = read_label_map(labels)
        return mesh.with_labels(label_map.labels, names=label_map.names)
    return mesh.with_labels(labels.path, names=dict(labels.label_names))


def _regions_by_organ(files: Sequence[Path], organs: Sequence[str]) -> dict[str, list[Path]]:
    """Among several organs, a file of regions is for the organ whose name it starts with."""
    regions: dict[str, list[Path]] = {organ: [] for organ in organs}
    for file in files:
        owners = [organ for organ in organs if len(organs) == 1 or name_key(file.name).startswith(name_key(organ))]
        if not owners:
            raise InputError(
                f"{file}: start its name with that of the organ that it was painted on, as in {organs[0]}."
            )
        regions[max(owners, key=len)].append(file)
    return regions
