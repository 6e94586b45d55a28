"""Finding, reading and writing weights."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hndf_med.errors import InputError
from hndf_med.io.files import atomic, decoding
from hndf_med.model.anatomy import Anatomy
from hndf_med.model.bundles import BUNDLES
from hndf_med.model.devices import find_device
from hndf_med.model.inspector import Inspector
from hndf_med.model.network import layout_from_state, layout_state, organ_from_state, organ_state
from hndf_med.model.organ import OrganModel
from hndf_med.model.packing import HEADER, pack_header, under_prefix, unpack_header, with_prefix

MODEL_FORMAT = 2
MODEL_FILE = Path("models/model.pt")
GENERATOR_FILE = Path("models/generator.pt")
GENERAL_INSPECTOR = BUNDLES / "representation/models/inspector.pt"

_ABDOMINAL_ORGANS = ("spleen", "kidney_left", "kidney_right", "stomach", "gallbladder")  # which have no other model
SHIPPED = {"pancreas": "model.pt", "liver": "liver.pt"} | dict.fromkeys(("abdomen", *_ABDOMINAL_ORGANS), "abdomen.pt")

FORMAT = "format"  # the entry that says what a file holds
_FORMAT_BYTES = 64


def load_anatomy(model: str | Path, device: str = "cpu") -> Anatomy:
    """A shipped model, one organ of the shipped abdomen, a trained model's folder, or a file of weights."""
    is_shipped_organ = isinstance(model, str) and model in _ABDOMINAL_ORGANS
    anatomy = read_anatomy(weight_files(model)[0], organ=str(model) if is_shipped_organ else None)
    return anatomy.on(find_device(device))


def load_organ_model(model: str | Path, device: str = "cpu") -> OrganModel:
    """The same, for a model of one organ."""
    return load_anatomy(model, device).only


def load_general_inspector() -> Inspector:
    """The one that has been taught on many organs, from which each model's own starts."""
    return Inspector(**read_state(GENERAL_INSPECTOR, "inspector", 1))


def weight_files(model: str | Path) -> tuple[Path, Path]:
    """Where a model's own weights are, and where its generator's would be. A shipped name is never a path."""
    if isinstance(model, str) and model in SHIPPED:
        return BUNDLES / "representation/models" / SHIPPED[model], BUNDLES / "diffusion/models" / SHIPPED[model]
    path = Path(model).expanduser()
    if path.is_file():
        return path, path.with_name(GENERATOR_FILE.name)
    if not (path / MODEL_FILE).is_file():
        raise InputError(f"{path}: is not a model. Give {', '.join(SHIPPED)}, or a folder that train has finished.")
    return path / MODEL_FILE, path / GENERATOR_FILE


def save_anatomy(anatomy: Anatomy, file: Path) -> None:
    state = with_prefix("layout", layout_state(anatomy.layout))
    for number, organ in enumerate(anatomy.parts):
        state |= with_prefix(f"organs.{number}", organ_state(organ))
    write_state(file, "model", MODEL_FORMAT, state)


def read_anatomy(file: Path, organ: str | None = None) -> Anatomy:
    """The file's model, or one organ of it by itself."""
    state, version = read_versioned_state(file, "model", MODEL_FORMAT)
    with decoding(file, "an hndf-med model file"):
        if version == 1:  # one organ, with its plain values beside its tensors
            return Anatomy([OrganModel.from_state(state)])

        parts = organ_states(state)
        if organ:
            return Anatomy([organ_from_state(part) for part in parts if unpack_header(part[HEADER])["organ"] == organ])
        return Anatomy(list(map(organ_from_state, parts)), layout_from_state(under_prefix("layout", state)))


def organ_states(state: Mapping[str, Tensor]) -> list[dict[str, Tensor]]:
    """The entries of each of a network's `organs`, in order."""
    count = len({key.split(".")[1] for key in state if key.startswith("organs.")})
    return [under_prefix(f"organs.{number}", state) for number in range(count)]


def format_entry(kind: str, version: int) -> Tensor:
    return pack_header({"kind": kind, "version": version}, _FORMAT_BYTES)


def write_state(file: Path, kind: str, version: int, state: Mapping[str, Any]) -> None:
    """Write tensors and plain values, all or nothing."""
    if not _is_finite(state):
        raise InputError(f"{file}: the {kind} holds numbers that are not finite, and was not saved. Check the cases.")
    content = io.BytesIO()  # torch would report a full disk as a fault of its own
    torch.save({FORMAT: format_entry(kind, version), **state}, content)
    with atomic(file) as temporary:
        temporary.write_bytes(content.getbuffer())


def read_state(file: Path, kind: str, version: int) -> dict[str, Any]:
    return read_versioned_state(file, kind, version)[0]


def read_versioned_state(file: Path, kind: str, newest: int) -> tuple[dict[str, Any], int]:
    """The state and its format's version. Only tensors and plain values are unpickled, so a file cannot run code."""
    with decoding(file, f"an hndf-med {kind} file"):
        state: dict[str, Any] = torch.load(file, map_location="cpu", weights_only=True)
        if FORMAT in state:
            stated = unpack_header(state.pop(FORMAT))
        else:  # version 1
            stated = {"kind": state.pop("kind"), "version": state.pop("format_version")}

    if stated["kind"] != kind:
        raise InputError(f"{file}: does not hold a {kind}. Check the path.")
    if stated["version"] > newest:
        versions = f"format {stated['version']}, where this one reads up to {newest}"
        raise InputError(f"{file}: is from a newer hndf-med ({versions}). Upgrade hndf-med.")
    if not _is_finite(state):
        raise InputError(f"{file}: holds numbers that are not finite. Train it again, on cases that differ.")
    return state, stated["version"]


def _is_finite(state: Any) -> bool:
    if isinstance(state, Mapping):
        return all(map(_is_finite, state.values()))
    if isinstance(state, list | tuple):
        return all(map(_is_finite, state))
    return not torch.is_tensor(state) or bool(state.isfinite().all())
