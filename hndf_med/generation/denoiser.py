"""The network: MONAI's UNet over the triplanes of a noisy shape, between an encoder and a decoder at its vertices."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from monai.networks.nets import DiffusionModelUNet
from torch import Tensor, nn

from hndf_med.generation.features import FEATURES, Describer
from hndf_med.generation.whitening import BANDS

_PLANES_IN = 12  # channels, for each of a plane's two sides
_PLANES_OUT = 16
_MODULATION = 64  # the width of the layer that reads the conditions and the time
_UNET_TIMESTEPS = 10  # at the chain's noisy end; so few that its time embedding is smooth, and any chain may be used


def unet_options(channels: Sequence[int]) -> dict[str, Any]:
    """The default UNet, for levels of these widths. Its input and output channels follow from the triplanes."""
    return {
        "spatial_dims": 2,
        "channels": list(channels),
        "attention_levels": [False] * len(channels),
        "num_res_blocks": 1,
        "norm_num_groups": 4,
        "num_head_channels": channels[-1],
    }


class Denoiser(nn.Module):
    """h = encoder(features),    g = lookup(UNet(average of h in each texel)),    output = decoder(h, g).

    The decoder starts at zero, and its hidden layer is gated by g. So an untrained or silenced UNet gives no output.

    Args:
        unet: Arguments for MONAI's DiffusionModelUNet. The layers at the vertices are as wide as its first level.
        conditions: How many numbers describe the whole shape.
        outputs: How many numbers are wanted at each vertex.
    """

    def __init__(self, unet: Mapping[str, Any], conditions: int, outputs: int) -> None:
        super().__init__()
        self.unet = DiffusionModelUNet(in_channels=2 * _PLANES_IN, out_channels=2 * _PLANES_OUT, **unet)
        width = self.unet.block_out_channels[0]

        self.modulation = nn.Sequential(
            nn.Linear(conditions + 3, _MODULATION), nn.SiLU(), nn.Linear(_MODULATION, 3 * width + outputs)
        )
        self.encoder = nn.Linear(FEATURES, width)
        self.own = nn.Linear(width, width)
        self.neighbours = nn.Linear(width, width, bias=False)
        self.to_planes = nn.Linear(width, _PLANES_IN)

        self.hidden = nn.Linear(width, width)
        self.from_planes = nn.Linear(_PLANES_OUT, width, bias=False)
        self.gates = nn.Linear(_PLANES_OUT, width, bias=False)
        self.decoder = nn.Linear(width, outputs, bias=False)

        self.trust = nn.Buffer(torch.ones(BANDS))  # the share of its answer that is taken, in each band

        # The gates start open, so that every layer learns from the first step.
        *_, last_bias = self.unet.out.parameters()
        nn.init.ones_(last_bias[::_PLANES_OUT])
        nn.init.ones_(self.gates.weight[:, 0])
        nn.init.zeros_(self.decoder.weight)

    @property
    def multiple(self) -> int:
        """What the planes' sides must be a multiple of."""
        return int(2 ** (len(self.unet.block_out_channels) - 1))

    def forward(self, describer: Describer, features: Tensor, conditions: Tensor, times: Tensor) -> Tensor:
        """(outputs, vertices, shapes). `times` run from zero for a clean shape to one at the chain's noisy end."""
        timing = torch.stack([4 * times - 2, (6 * times).sin(), (times + 0.03).log() + 1], dim=1)
        modulations = self.modulation(torch.cat([conditions, timing], dim=1))
        width = self.own.in_features
        shift, gain, late_shift, late_gain = modulations.tensor_split([width, 2 * width, 3 * width], dim=1)

        _, vertices, count = features.shape
        encoded = self.encoder(features.flatten(1).T).view(vertices, count, -1)
        encoded = torch.addcmul(shift, encoded, 1 + gain).relu_()
        encoded = encoded + self.own(encoded).add_(self.neighbours(describer.smooth(encoded))).relu_()

        texels = describer.to_planes(self.to_planes(encoded)).view(*describer.planes_shape, 2, count, -1)
        planes = texels.permute(3, 0, 1, 2, 4).flatten(3).permute(0, 3, 1, 2)
        denoised = self.unet(planes, _UNET_TIMESTEPS * times)
        read = describer.to_vertices(denoised.unflatten(1, (2, -1)).permute(3, 4, 1, 0, 2).flatten(0, 2))

        hidden = self.hidden(encoded).add_(self.from_planes(read)).add_(late_shift).relu_() * self.gates(read)
        outputs = (self.decoder.weight @ hidden.flatten(0, 1).T).view(-1, vertices, count)
        return outputs * (1 + late_gain.T[:, None])
