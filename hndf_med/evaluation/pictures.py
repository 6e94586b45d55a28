"""What an ImageNet network sees in 20 shaded views of a shape."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
import torch
from monai.networks.nets import ResNet

from hndf_med.errors import InputError
from hndf_med.evaluation.fid import PictureScores, picture_scores
from hndf_med.geometry.render import render
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface
from hndf_med.io.files import decoding
from hndf_med.progress import progress
from hndf_med.threads import parallel_map

try:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
except ImportError as error:
    raise InputError("FID needs an extra. Install hndf-med with [fid], or leave FID out with `fid=False`.") from error

PICTURE_PX = 160

_GOLDEN = (1 + 5**0.5) / 2
VIEWERS = np.array(  # the corners of a dodecahedron
    [
        *product((-1, 1), repeat=3),
        *(np.roll((0, a / _GOLDEN, b * _GOLDEN), shift) for a, b, shift in product((-1, 1), (-1, 1), range(3))),
    ]
)
_IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406])
_IMAGENET_SD = torch.tensor([0.229, 0.224, 0.225])


def resnet18() -> ResNet:
    """Without its classifier. MONAI names the layers as torchvision and timm do."""
    shape = {"block": "basic", "layers": [2, 2, 2, 2], "block_inplanes": [64, 128, 256, 512], "spatial_dims": 2}
    return ResNet(**shape, conv1_t_stride=2, bias_downsample=False, feed_forward=False)  # type: ignore[arg-type]


def find_weights(network: str | Path) -> Path:
    """A safetensors file as it is, or that of a model on Hugging Face, which is downloaded once."""
    if Path(network).is_file() or Path(network).suffix == ".safetensors":
        return Path(network)
    try:
        return Path(hf_hub_download(str(network), "model.safetensors"))
    except Exception as error:
        raise InputError(
            f"{network}: could not be downloaded ({type(error).__name__}). "
            "Give its model.safetensors file as `network=`, or leave FID out with `fid=False`."
        ) from error


def load_network(weights: Path) -> ResNet:
    network = resnet18()
    with decoding(weights, "a ResNet-18 in safetensors format"):
        network.load_state_dict({key: value for key, value in load_file(weights).items() if not key.startswith("fc.")})
    return network.eval()


def score_pictures(network: ResNet, real: Sequence[Surface], sets: Sequence[Sequence[Surface]]) -> list[PictureScores]:
    """Each set against the real shapes, of which it has equally many."""
    span_mm = span_for(real)
    surfaces = [surface for group in (real, *sets) for surface in group]
    seen = parallel_map(lambda surface: view_features(surface, network, span_mm), surfaces)
    features = np.stack(list(progress(seen, "views", len(surfaces))))

    reference, *others = np.split(features, len(sets) + 1)
    return list(parallel_map(lambda other: picture_scores(other, reference), others))


def span_for(real: Sequence[Surface]) -> float:
    """One picture size in millimetres for all shapes, so that size counts. An outlier does not set it."""
    return 2.1 * float(np.percentile([surface.radius for surface in real], 90))


def view_features(surface: Surface, network: ResNet, span_mm: float) -> Array:
    """(views, 512) features of grey pictures."""
    pictures = render(surface, VIEWERS, size=2 * PICTURE_PX, span_mm=span_mm, colours=np.full(3, 0.8))
    with torch.inference_mode():
        smooth = torch.nn.functional.avg_pool2d(torch.from_numpy(pictures).permute(0, 3, 1, 2) / 255, 2)
        return np.asarray(network((smooth - _IMAGENET_MEAN[:, None, None]) / _IMAGENET_SD[:, None, None]))
