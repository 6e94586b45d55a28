"""A state of tensors and plain values as tensors alone, which is what a torch module's `state_dict` may hold."""

import json
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from hndf_med.errors import InputError

HEADER = "header"
HEADER_BYTES = 2**15  # always as many, since MONAI loads a tensor only into one of the same shape


def pack_header(values: Mapping[str, Any], size: int = HEADER_BYTES) -> Tensor:
    """Plain values as JSON text, padded with spaces."""
    text = json.dumps(values, sort_keys=True).encode()
    if len(text) > size:
        raise InputError(f"the model's names take {len(text):,} bytes, over the limit of {size:,}. Shorten them.")
    return torch.tensor(list(text.ljust(size)), dtype=torch.uint8)


def unpack_header(header: Tensor) -> dict[str, Any]:
    return dict(json.loads(header.cpu().numpy().tobytes()))


def with_prefix(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{key}": value for key, value in values.items()}


def under_prefix(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `with_prefix`. Other entries are left out."""
    return {key.removeprefix(f"{prefix}."): value for key, value in values.items() if key.startswith(f"{prefix}.")}


def add_buffer(module: nn.Module, key: str, value: Tensor) -> None:
    """Make `value` the entry `key` of the module's state, where dots in the key stand for submodules."""
    *path, name = key.split(".")
    for part in path:
        if not hasattr(module, part):
            module.add_module(part, nn.Module())
        module = getattr(module, part)
    module.register_buffer(name, value)
