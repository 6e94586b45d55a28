"""MONAI transforms from a mask or a mesh to the model's mesh, in correspondence."""

import os
import warnings
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor

from hndf_med.api.groups import Registrations
from hndf_med.api.model import Model
from hndf_med.api.results import Registration
from hndf_med.geometry.resampling import resampled
from hndf_med.geometry.surface import Surface
from hndf_med.geometry.volume import Volume
from hndf_med.io.labels import Label
from hndf_med.io.memory import is_meta_tensor, settled, tensor_grid
from hndf_med.settings import FitSettings, Flip, Side, Space
from hndf_med.shapes.load import Source
from hndf_med.shapes.organ_labels import OrganLabels
from hndf_med.shapes.selection import flipped_grid
from hndf_med.transforms.dictionary import Item, OverKeys
from hndf_med.transforms.tensors import derived
from hndf_med.transforms.with_model import ModelTransform


class RegistrationWarning(UserWarning):
    """A mesh that needs a look before it is used."""


class Register(ModelTransform):
    """Fit a model's template to a mask or a closed mesh, giving a `Registration`.

    A result that is not ok also issues a `RegistrationWarning`, since nobody may be watching a pipeline's results.

    Args:
        model: A shipped model's name, a trained model's folder or weights, or a loaded model.
        device: Where to load a model that is given by name.

    The other options are those of `Model.register`.
    """

    def __init__(
        self,
        model: Model | str | Path,
        *,
        label: OrganLabels = (),
        ignore: Sequence[Label] | Label = (),
        side: Side | None = None,
        flip: Flip | None = None,
        input_space: Space | None = None,
        situs_inversus: bool = False,
        repair: bool = False,
        fit: FitSettings = FitSettings(),
        device: str = "cpu",
    ) -> None:
        super().__init__(model, device)
        self.label = label
        self.ignore = ignore
        self.side = side
        self.flip = flip
        self.input_space = input_space
        self.situs_inversus = situs_inversus
        self.repair = repair
        self.fit = fit

    def __call__(self, source: Source) -> Registration | Registrations:
        result = self.model.register(
            source,
            label=self.label,
            ignore=self.ignore,
            side=self.side,
            flip=self.flip,
            input_space=self.input_space,
            situs_inversus=self.situs_inversus,
            repair=self.repair,
            fit=self.fit,
        )
        if result.warnings:
            name = next(iter(Registrations.of(result).values())).shape.name
            warnings.warn(f"{name}: {'; '.join(result.warnings)}", RegistrationWarning, stacklevel=2)
        return result


class Registerd(OverKeys):
    """Add what `Register` finds, as tensors and text that a batch and a cache can hold. The input stays.

    - `<key>_mesh_vertices`: (V, 3) in the scan's LPS millimetres. Vertex n is the same place in every case.
    - `<key>_mesh_faces`: (F, 3), the same in every case.
    - `<key>_seen`: (V,), whether the input shows each vertex, and `<key>_suspect`, how likely it is to be wrong there.
    - `<key>_status`: "ok" or "warning", with the reasons in `<key>_warnings`.
    - `<key>_dice` and `<key>_assd_mm`: how well the mesh fits the input.
    - `<key>_seen_volume_ml` and `<key>_volume_ml`: what the input shows of the organ, and the completed organ.
    - `<key>_plausibility`: the share of sound organs that look less sound.
    - `<key>_repaired`, with `repair` and a MetaTensor: the repaired mask, or label map, on that tensor's grid.

    With several organs, each has these keys after its name, as in `<key>_liver_mesh_vertices`. One that has no mesh has
    the status "failed" and vertices that are NaN, so that all items can be batched.
    """

    def __init__(
        self,
        keys: KeysCollection,
        model: Model | str | Path,
        *,
        label: OrganLabels = (),
        ignore: Sequence[Label] | Label = (),
        side: Side | None = None,
        flip: Flip | None = None,
        input_space: Space | None = None,
        situs_inversus: bool = False,
        repair: bool = False,
        fit: FitSettings = FitSettings(),
        device: str = "cpu",
        allow_missing_keys: bool = False,
    ) -> None:
        register = Register(
            model,
            label=label,
            ignore=ignore,
            side=side,
            flip=flip,
            input_space=input_space,
            situs_inversus=situs_inversus,
            repair=repair,
            fit=fit,
            device=device,
        )
        super().__init__(keys, register, allow_missing_keys)

    def entries(self, item: Item, key: Hashable) -> Item:
        source = item[key]
        results = Registrations.of(self.transform(source))
        entries: dict[Hashable, Any] = {
            key: os.fspath(source) if isinstance(source, os.PathLike) else source  # a batch can hold text, not a Path
        }

        if self.transform.repair and is_meta_tensor(source):
            entries[f"{key}_repaired"] = _mask_like(settled(source), results, self.transform.flip)

        templates = self.transform.model.templates
        for organ in (organ for organ in templates if organ in results or organ in results.failures):
            found = _entries(results[organ]) if organ in results else _blank(templates[organ], results.failures[organ])
            prefix = f"{key}_{organ}" if len(templates) > 1 else key
            entries |= {f"{prefix}_{name}": value for name, value in found.items()}
        return entries


def _mask_like(source: MetaTensor, results: Registrations, flip: Flip | None) -> MetaTensor:
    """Voxel for voxel over `source`, and with its history, so that `Invertd` and `SaveImaged` work on it."""
    mask = results.mask
    scan = flipped_grid(mask.grid, flip) if flip else mask.grid  # a second flip undoes the first
    labels = resampled(Volume(mask.voxels, scan.affine), tensor_grid(source))
    return derived(source, torch.from_numpy(labels)[None].to(source.device), np.asarray(source.affine), {})


def _entries(result: Registration) -> dict[str, Any]:
    return {
        "mesh_vertices": torch.tensor(result.surface.vertices, dtype=torch.float32),
        "mesh_faces": torch.tensor(result.surface.faces),
        "seen": torch.tensor(result.seen),
        "suspect": torch.tensor(result.suspect),
        "plausibility": float(result.plausibility),
        "status": result.status,
        "warnings": "; ".join(result.warnings),
        "dice": float(result.dice),
        "assd_mm": float(result.assd_mm),
        "seen_volume_ml": result.scores.seen_volume_ml,
        "volume_ml": float(result.scores.volume_ml),
    }


def _blank(template: Surface, failure: Exception) -> dict[str, Any]:
    return {
        "mesh_vertices": torch.full(template.vertices.shape, torch.nan),
        "mesh_faces": torch.tensor(template.faces),
        "seen": torch.zeros(len(template.vertices), dtype=torch.bool),
        "suspect": torch.full((len(template.vertices),), torch.nan),
        "plausibility": torch.nan,
        "status": "failed",
        "warnings": str(failure),
        "dice": torch.nan,
        "assd_mm": torch.nan,
        "seen_volume_ml": torch.nan,
        "volume_ml": torch.nan,
    }
