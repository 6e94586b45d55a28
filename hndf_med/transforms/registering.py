"""MONAI transforms from a mask or a mesh to the model's mesh, in correspondence."""

import os
import warnings
from collections.abc import Hashable, Sequence
from pathlib import Path

import torch
from monai.config import KeysCollection

from hndf_med.api.model import Model
from hndf_med.api.results import Registration
from hndf_med.io.labels import Label
from hndf_med.settings import FitSettings, Flip, Side, Space
from hndf_med.shapes.load import Source
from hndf_med.transforms.dictionary import Item, OverKeys
from hndf_med.transforms.with_model import ModelTransform


class RegistrationWarning(UserWarning):
    """A mesh that needs a look before it is used."""


class Register(ModelTransform):
    """Fit a model's template to a mask or a closed mesh, giving a `Registration`.

    A result that is not ok also issues a `RegistrationWarning`, since nobody may be watching a pipeline's results.

    Args:
        model: pancreas, liver, a trained model's folder or weights, or a loaded model.
        device: Where to load a model that is given by name.

    The other options are those of `Model.register`.
    """

    def __init__(
        self,
        model: Model | str | Path,
        *,
        label: Sequence[Label] | Label = (),
        side: Side | None = None,
        flip: Flip | None = None,
        input_space: Space | None = None,
        situs_inversus: bool = False,
        fit: FitSettings = FitSettings(),
        device: str = "cpu",
    ) -> None:
        super().__init__(model, device)
        self.label = label
        self.side = side
        self.flip = flip
        self.input_space = input_space
        self.situs_inversus = situs_inversus
        self.fit = fit

    def __call__(self, source: Source) -> Registration:
        result = self.model.register(
            source,
            label=self.label,
            side=self.side,
            flip=self.flip,
            input_space=self.input_space,
            situs_inversus=self.situs_inversus,
            fit=self.fit,
        )
        if result.warnings:
            warnings.warn(f"{result.shape.name}: {'; '.join(result.warnings)}", RegistrationWarning, stacklevel=2)
        return result


class Registerd(OverKeys):
    """Add what `Register` finds, as tensors and text that a batch and a cache can hold. The input stays.

    - `<key>_mesh_vertices`: (V, 3) in the scan's LPS millimetres. Vertex n is the same place in every case.
    - `<key>_mesh_faces`: (F, 3), the same in every case.
    - `<key>_seen`: (V,), whether the scan shows each vertex.
    - `<key>_status`: "ok" or "warning", with the reasons in `<key>_warnings`.
    - `<key>_dice` and `<key>_assd_mm`: how well the mesh fits the input.
    """

    def __init__(
        self,
        keys: KeysCollection,
        model: Model | str | Path,
        *,
        label: Sequence[Label] | Label = (),
        side: Side | None = None,
        flip: Flip | None = None,
        input_space: Space | None = None,
        situs_inversus: bool = False,
        fit: FitSettings = FitSettings(),
        device: str = "cpu",
        allow_missing_keys: bool = False,
    ) -> None:
        register = Register(
            model,
            label=label,
            side=side,
            flip=flip,
            input_space=input_space,
            situs_inversus=situs_inversus,
            fit=fit,
            device=device,
        )
        super().__init__(keys, register, allow_missing_keys)

    def entries(self, item: Item, key: Hashable) -> Item:
        source = item[key]
        result: Registration = self.transform(source)
        return {
            key: os.fspath(source) if isinstance(source, os.PathLike) else source,  # a batch can hold text, not a Path
            f"{key}_mesh_vertices": torch.tensor(result.surface.vertices, dtype=torch.float32),
            f"{key}_mesh_faces": torch.tensor(result.surface.faces),
            f"{key}_seen": torch.tensor(result.seen),
            f"{key}_status": result.status,
            f"{key}_warnings": "; ".join(result.warnings),
            f"{key}_dice": float(result.dice),
            f"{key}_assd_mm": float(result.assd_mm),
        }
