"""Finding, reading and writing weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from hndf_med.errors import InputError
from hndf_med.io.files import atomic, decoding
from hndf_med.model.bundles import BUNDLES
from hndf_med.model.devices import find_device
from hndf_med.model.organ import OrganModel

MODEL_FORMAT = 1
MODEL_FILE, GENERATOR_FILE = Path("models/model.pt"), Path("models/generator.pt")
SHIPPED = {"pancreas": "model.pt", "liver": "liver.pt"}


def load_organ_model(model: str | Path, device: str = "cpu") -> OrganModel:
    """Load `pancreas`, `liver`, a trained model's folder, or a file of weights."""
    return load_weights(weight_files(model)[0]).on(find_device(device))


def weight_files(model: str | Path) -> tuple[Path, Path]:
    """Where a model's own weights are, and where its generator's would be. A shipped name is never a path."""
    if isinstance(model, str) and model in SHIPPED:
        return BUNDLES / "representation/models" / SHIPPED[model], BUNDLES / "diffusion/models" / SHIPPED[model]
    path = Path(model)
    if path.is_file():
        return path, path.with_name(GENERATOR_FILE.name)
    if not (path / MODEL_FILE).is_file():
        raise InputError(f"{path}: is not a model. Give {', '.join(SHIPPED)}, or a folder that train has finished.")
    return path / MODEL_FILE, path / GENERATOR_FILE


def save_weights(model: OrganModel, file: Path) -> None:
    write_state(file, "model", MODEL_FORMAT, model.state())


def load_weights(file: Path) -> OrganModel:
    state = read_state(file, "model", MODEL_FORMAT)
    with decoding(file, "an hndf-med model file"):
        return OrganModel.from_state(state)


def write_state(file: Path, kind: str, version: int, state: Mapping[str, Any]) -> None:
    with atomic(file) as temporary, temporary.open("wb") as stream:
        torch.save({"kind": kind, "format_version": version, **state}, stream)


def read_state(file: Path, kind: str, version: int) -> dict[str, Any]:
    """Only tensors and plain values are unpickled, so a file cannot run code."""
    with decoding(file, f"an hndf-med {kind} file"):
        state: dict[str, Any] = torch.load(file, map_location="cpu", weights_only=True)
        if state.pop("kind") != kind:
            raise InputError(f"{file}: does not hold a {kind}. Check the path.")
        if (found := state.pop("format_version")) > version:
            raise InputError(f"{file}: is from a newer hndf-med (format {found}; this reads {version}). Upgrade it.")
    return state
