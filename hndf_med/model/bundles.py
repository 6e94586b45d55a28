"""The MONAI bundles that ship with the package, and the files that make a trained folder one too."""

import json
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
BUNDLES = _PACKAGE / "bundles" if (_PACKAGE / "bundles").is_dir() else _PACKAGE.parent / "bundles"  # in a checkout

# A trained folder serves as both bundles, so it takes files from each.
_COPIES = {
    "LICENSE": "representation/LICENSE",
    "configs/train.yaml": "representation/configs/train.yaml",
    "configs/inference.yaml": "representation/configs/inference.yaml",
    "configs/train_generator.yaml": "diffusion/configs/train.yaml",
    "configs/generate.yaml": "diffusion/configs/inference.yaml",
    "configs/multi_process.yaml": "representation/configs/multi_process.yaml",
    "configs/logging.conf": "representation/configs/logging.conf",
}
_CARD = """\
# A shape model: {organ}

Trained with hndf-med {version}, for research use. `cohort.csv` lists the cases and how well each fits, `history.csv`
has the losses, and `run.json` has the settings. The terms of the training data may bind these weights.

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


def write_bundle(folder: Path, *, organ: str) -> None:
    """Add all but the weights to a trained folder. Its configs use the folder's own model, wherever it is moved."""
    from hndf_med.io.text import write_text
    from hndf_med.model.weights import MODEL_FORMAT

    for name, source in _COPIES.items():
        text = (BUNDLES / source).read_text(encoding="utf-8")
        text = text.replace("\nmodel: pancreas\n", '\nbundle_root: null # this bundle\nmodel: "@bundle_root"\n')
        write_text(
            folder / name, text.replace(f"--config_file {Path(source).name}", f"--config_file {Path(name).name}")
        )
    metadata = json.loads((BUNDLES / "representation/configs/metadata.json").read_text(encoding="utf-8"))
    metadata |= {"name": f"hndf_med_{organ}", "organ": organ, "format_version": MODEL_FORMAT}
    write_text(folder / "configs/metadata.json", json.dumps(metadata, indent=2) + "\n")
    write_text(folder / "docs/README.md", _CARD.format(organ=organ, version=metadata["version"]))
