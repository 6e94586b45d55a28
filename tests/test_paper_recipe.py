"""The pieces of the paper's own recipe: many shapes at once, SDF supervision, and joint training."""

import pytest
import torch
from test_flow import KINDS, random_decoder


@KINDS
def test_a_decoder_gives_each_of_several_shapes_its_own_table(kind):
    decoder, planes = random_decoder(kind, upsampling=2)
    tables = decoder.fused_inputs(torch.stack([planes, -2 * planes]))[0].detach()
    assert tables[1].numpy() == pytest.approx(decoder.fused_inputs(-2 * planes)[0].detach().numpy(), abs=1e-5)
