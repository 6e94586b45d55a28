"""Time one step of a fit against the paper's formulation of the same model in plain torch.

    python benchmarks/fitting_step.py [--model pancreas]

Both take the template's vertices to the patient, evaluate the same energy, and give its gradient by the planes. The
paper's way runs torchdiffeq through every stage, with the lookups and the decoder at every evaluation. Ours runs the
fused kernels through the one stage that is being fitted. `kernels` is the share of the gain that fusing alone gives.
"""

import argparse
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from hndf_med.flow.ode import TO_PATIENT, solve_fused, solve_plain
from hndf_med.model.weights import load_organ_model
from hndf_med.registration.fit import StageFit
from hndf_med.registration.matching import Cloud
from hndf_med.registration.terms import level_energy
from hndf_med.settings import FitSettings


def milliseconds(function: Callable[[], object]) -> float:
    return 1000 * float(np.median(timeit.repeat(function, number=1, repeat=40)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="pancreas")
    model = load_organ_model(parser.parse_args().model)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    flow, level = model.flow, FitSettings().levels[-1]
    code = [
        decoder.layout.texel / 3 * decoder.basis(torch.randn_like(decoder.zero_planes())) for decoder in flow.decoders
    ]
    cloud = Cloud.on(model.template, np.zeros((0, 4))).transformed(np.eye(4))
    fit = StageFit(model, model.template, code, level.stage)
    energy = level_energy(model.template, cloud, [], level, model.edge)
    energy.rematch(fit.vertices)

    def whole_flow(solve: Callable[..., torch.Tensor]) -> None:
        points, leaves = flow.tensor(model.template.vertices), [planes.clone().requires_grad_() for planes in code]
        for decoder, planes in reversed(list(zip(flow.decoders, leaves, strict=True))):
            points = solve(decoder, planes, points, TO_PATIENT, decoder.stage.steps)
        torch.autograd.grad(points, leaves, flow.tensor(energy(points.detach().numpy())[1]))

    plain, fused = (milliseconds(partial(whole_flow, solve)) for solve in (solve_plain, solve_fused))
    ours = milliseconds(partial(fit.evaluate, energy, np.zeros(code[level.stage].numel(), np.float32)))
    print(f"paper {plain:.1f} ms, kernels {fused:.1f} ms, ours {ours:.2f} ms: {plain / ours:.1f} times")


if __name__ == "__main__":
    main()
