"""Find a bundle's weights, and load them into the networks that its config declares."""

import json
import sys
from contextlib import suppress
from pathlib import Path

from torch import nn

from hndf_med.api.loading import load_model
from hndf_med.api.model import Model
from hndf_med.console import speaking
from hndf_med.errors import InputError
from hndf_med.generation.anatomy_generator import AnatomyGenerator
from hndf_med.generation.base import OrganGenerator
from hndf_med.generation.files import load_generator
from hndf_med.generation.generator import Generator
from hndf_med.model.bundles import BUNDLES
from hndf_med.model.devices import find_device
from hndf_med.model.network import organ_sizes


def find_root(name: str) -> str:
    """The folder of the bundle whose metadata has this name, wherever it has been moved.

    MONAI puts the folder of the bundle that it runs on `sys.path`. Outside a run, the installed bundles are found.
    """
    for folder in (*map(Path, sys.path), *sorted(BUNDLES.iterdir())):
        with suppress(OSError, ValueError):
            if json.loads((folder / "configs/metadata.json").read_bytes()).get("name") == name:
                return str(folder.resolve())
    with speaking():
        raise InputError(f"the bundle {name} was not found beside this config. Give its folder as --bundle_root.")


def with_weights(network: Model, model: str | Path, device: str = "cpu") -> Model:
    """`network`, holding the weights of `model`. Weights of another template bring their own sizes."""
    trained = load_model(model, device)
    ours, theirs = ([organ_sizes(part) for part in each.anatomy.parts] for each in (network, trained))
    if ours == theirs and _same_shapes(network, trained):
        network.load_state_dict(trained.state_dict())
    else:
        adopt(network, trained)
    network.files = trained.files
    return network.to(find_device(device))


def with_generator_weights(
    network: Generator, model: Model, file: str | Path | None = None
) -> OrganGenerator | AnatomyGenerator:
    """`network`, holding the weights in `file`, or else the model's own. Other kinds of generator replace it."""
    trained = load_generator(Path(file or model.files[1]), model.anatomy)
    if not isinstance(trained, Generator):
        return trained

    if network.unet_options == trained.unet_options and _same_shapes(network, trained):
        network.load_state_dict(trained.state_dict())
    else:
        adopt(network, trained)
    network.bind(model.organ_model)
    return network.requires_grad_(False)


def adopt(network: nn.Module, trained: nn.Module) -> None:
    """Give `network` the layers and buffers of `trained`, whatever their sizes are."""
    for name, _ in list(network.named_children()):
        delattr(network, name)
    for name, part in (*trained.named_children(), *trained.named_buffers(recurse=False)):
        setattr(network, name, part)


def _same_shapes(one: nn.Module, other: nn.Module) -> bool:
    ours, theirs = ({key: value.shape for key, value in network.state_dict().items()} for network in (one, other))
    return ours == theirs
