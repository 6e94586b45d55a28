"""The files that make a trained folder a MONAI bundle: the shipped bundles' configs, at its own networks' sizes."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import yaml

from hndf_med import __version__
from hndf_med.io.text import write_text
from hndf_med.model.anatomy import Anatomy
from hndf_med.model.bundles import BUNDLES
from hndf_med.model.network import organ_architecture, organ_sizes, untrained_organ
from hndf_med.model.organ import OrganModel
from hndf_med.model.weights import MODEL_FORMAT

if TYPE_CHECKING:
    from hndf_med.generation.anatomy_generator import AnatomyGenerator
    from hndf_med.generation.generator import Generator

_UNCHANGED = ("LICENSE", "configs/multi_process.yaml", "configs/logging.conf")
_CARD = """\
# A shape model: {organ}

Trained with hndf-med {version}, for research use. `history.csv` has the losses, and `run.json` has the settings. The
folder names no patient. The terms of the training data may bind these weights.

```sh
hndf-med register MASKS --model THIS_FOLDER --out DIR
python -m monai.bundle run --config_file THIS_FOLDER/configs/inference.yaml --data MASKS --output_dir DIR
```

If `models/generator.pt` is here, the model generates too. `configs/train_generator.yaml` adds that file.

```sh
hndf-med generate --model THIS_FOLDER --count 20 --out DIR
python -m monai.bundle run --config_file THIS_FOLDER/configs/generate.yaml --count 20 --output_dir DIR
```
"""


def write_bundle(folder: Path, anatomy: Anatomy, generator: "Generator | AnatomyGenerator | None") -> None:
    """Add all but the weights to a trained folder. Its configs use the folder's own model, wherever it is moved."""
    first, *others = anatomy.parts
    names = ", ".join(anatomy.organs)
    name = f"hndf_med_{anatomy.hash[:12]}"
    root = {"bundle_root": f"$find_root('{name}')"}
    architecture = _architecture_def(first)
    organ = {"organ_def": _organ_def(first, architecture)}

    generating = root | organ | {"model": "@bundle_root", "generator_file": None}
    if generator and not others:
        generating |= _generator_def(cast("Generator", generator))

    configs: dict[str, tuple[str, Mapping[str, Any]]] = {
        "train": (
            "representation/configs/train.yaml",
            {"architecture": architecture} | _network_def(anatomy, "@architecture"),
        ),
        "inference": ("representation/configs/inference.yaml", root | _network_def(anatomy, architecture)),
        "train_generator": ("diffusion/configs/train.yaml", organ),
        "generate": ("diffusion/configs/inference.yaml", generating),
    }
    for config, (source, entries) in configs.items():
        text = _with_entries((BUNDLES / source).read_text(encoding="utf-8"), entries)
        text = text.replace(f"--config_file {Path(source).name}", f"--config_file {config}.yaml")
        write_text(folder / "configs" / f"{config}.yaml", text)
    write_json_twins(folder)

    for file in _UNCHANGED:
        write_text(folder / file, (BUNDLES / "representation" / file).read_text(encoding="utf-8"))
    write_text(folder / "docs/README.md", _CARD.format(organ=names, version=__version__))

    about = {"name": name, "organ": names, "format_version": MODEL_FORMAT}
    _write_json(folder / "configs/metadata.json", _model_metadata(anatomy) | about)
    if generator and not others:
        _write_json(folder / "configs/generator_metadata.json", _generator_metadata(cast("Generator", generator)))


def write_json_twins(folder: Path) -> None:
    """`monai.bundle.load` reads only train.json and inference.json. They hold what the commented YAML files do."""
    for name in ("train", "inference"):
        config = yaml.safe_load((folder / "configs" / f"{name}.yaml").read_bytes())
        _write_json(folder / "configs" / f"{name}.json", config)


def _with_entries(config: str, entries: Mapping[str, Any]) -> str:
    """The YAML text with these top-level entries replaced. Its comments and its order stay."""
    for key, value in entries.items():
        value = json.loads(json.dumps(value))  # YAML would write a part that occurs twice as an alias
        block = yaml.safe_dump({key: value}, sort_keys=False, default_flow_style=False)
        old = re.search(rf"^{key}:.*\n(?: .*\n)*", config, re.MULTILINE)
        assert old, f"the shipped config has no entry {key}"
        config = config.replace(old[0], block)
    return config


def _architecture_def(model: OrganModel) -> dict[str, Any]:
    architecture = organ_architecture(model)
    return {
        "_target_": "hndf_med.settings.Architecture",
        "stages": [{"_target_": "hndf_med.settings.Stage", **asdict(stage)} for stage in architecture.stages],
        "vertices": architecture.vertices,
    }


def _organ_def(model: OrganModel, architecture: Any) -> dict[str, Any]:
    target = f"{untrained_organ.__module__}.{untrained_organ.__name__}"
    return {"_target_": target, "architecture": architecture, **organ_sizes(model)}


def _network_def(anatomy: Anatomy, architecture: Any) -> dict[str, Any]:
    first, *others = (_organ_def(part, architecture) for part in anatomy.parts)
    return {"organ_def": first, "network_def": {"_target_": "hndf_med.Model", "organs": ["@organ_def", *others]}}


def _generator_def(generator: "Generator") -> dict[str, Any]:
    unet = {"_target_": "monai.networks.nets.DiffusionModelUNet", "_mode_": "callable", **generator.unet_options}
    return {"unet": unet, "modes": len(generator.gaussian.modes)}


def _model_metadata(anatomy: Anatomy) -> dict[str, Any]:
    """The network gives a signed distance for each organ."""
    metadata = _metadata("representation")
    channels = dict(enumerate(f"signed distance to the {organ}, negative inside" for organ in anatomy.organs))
    metadata["network_data_format"]["outputs"]["pred"] |= {"num_channels": len(channels), "channel_def": channels}
    return metadata


def _generator_metadata(generator: "Generator") -> dict[str, Any]:
    metadata = _metadata("diffusion")
    unet: Any = generator.unet
    tensors = metadata["network_data_format"]
    side = f"{2 ** (len(unet.block_out_channels) - 1)}*n"
    tensors["inputs"]["image"] |= {"num_channels": unet.in_channels, "spatial_shape": [side, side]}
    tensors["outputs"]["pred"] |= {"num_channels": unet.out_channels, "spatial_shape": [side, side]}
    return metadata


def _metadata(bundle: str) -> dict[str, Any]:
    return dict(json.loads((BUNDLES / bundle / "configs/metadata.json").read_bytes()))


def _write_json(file: Path, content: Any) -> None:
    write_text(file, json.dumps(content, indent=2) + "\n")
