"""The batched fit gives the CPU's results. Its torch code runs anywhere, and its kernels and graphs need CUDA."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import numpy as np
import pytest
import torch
from test_flow import points, random_decoder

from hndf_med.flow.ode import TO_PATIENT, solve, solve_plain
from hndf_med.model.weights import load_organ_model
from hndf_med.registration.batched.fit import BatchFit, Problem
from hndf_med.registration.batched.matching import nearest_fused, nearest_plain
from hndf_med.registration.fit import fit_surface
from hndf_med.registration.matching import Cloud
from hndf_med.registration.pulls import Pull
from hndf_med.settings import FitSettings
from hndf_med.threads import Gatherer

NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
DEVICES = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_CUDA)])


@pytest.fixture(scope="module")
def model():
    return load_organ_model("pancreas")


def bent(model, seed, pulled):
    """A smoothly bent template to fit. A pull draws a few of its places a little to one side."""
    rng = np.random.default_rng(seed)
    vertices = model.template.vertices
    shape = model.template.with_vertices(vertices + 0.04 * np.sin(3 * vertices @ rng.normal(size=(3, 3))))
    cloud = Cloud.on(shape, np.zeros((0, 4))).thinned(2048).transformed(np.eye(4))
    pulls = [Pull(vertices[:pulled], shape.vertices[:pulled] + 0.05, 0.1)] if pulled else []
    return Problem(cloud, model.flow.zero_code(), pulls)


def scaffold(model, code):
    return model.flow.to_patient([planes.cpu() for planes in code], model.flow.tensor(model.scaffold.vertices))


@DEVICES
@pytest.mark.parametrize("level", FitSettings().levels[1:], ids=["coarse", "middle", "fine"])
def test_each_shape_of_a_batch_moves_as_it_would_alone_on_the_cpu(model, level, device):
    levels = [replace(level, rounds=2, evaluations=3, coarse=True)]
    problems = [bent(model, 0, pulled=0), bent(model, 1, pulled=5), bent(model, 2, pulled=20)]
    there = [problem._replace(code=[planes.to(device) for planes in problem.code]) for problem in problems]

    codes = BatchFit(model.on(torch.device(device)))(there, levels)

    for problem, code in zip(problems, codes, strict=True):
        alone = scaffold(model, fit_surface(model, *problem, levels))
        motion = (alone - scaffold(model, problem.code)).norm(dim=1).mean()
        assert motion > 0.001
        assert (scaffold(model, code) - alone).norm(dim=1).mean() < 0.02 * motion


@NEEDS_CUDA
@pytest.mark.parametrize("kind", ["mlp", "facing"])
@pytest.mark.parametrize("upsampling", [1, 2])
def test_the_cuda_kernels_give_the_references_values_and_gradients(kind, upsampling):
    decoder, planes = random_decoder(kind, upsampling)
    decoder = decoder.cuda()
    planes = torch.stack([planes, -2 * planes]).cuda().requires_grad_()
    starts = points(600, reach=1.5).view(2, -1, 3).cuda().requires_grad_()

    fused = solve(decoder, planes, starts, TO_PATIENT, 3)
    plain = torch.stack([solve_plain(decoder, *shape, TO_PATIENT, 3) for shape in zip(planes, starts, strict=True)])

    inputs = [planes, starts, *decoder.parameters()]
    results = [[ends - starts, *torch.autograd.grad(ends.sin().sum(), inputs)] for ends in (plain, fused)]
    for expected, found in zip(*results, strict=True):
        assert (expected - found).abs().mean() <= 1e-3 * expected.abs().mean()


@NEEDS_CUDA
def test_the_cuda_search_finds_the_nearest():
    generator = torch.Generator().manual_seed(0)
    queries, rows = (torch.rand(3, count, 6, generator=generator).cuda() for count in (300, 1001))
    assert torch.equal(nearest_fused(queries, rows), nearest_plain(queries.double(), rows.double()))


def test_calls_that_come_during_one_batch_share_the_next():
    gatherer, batches, has_begun, may_end = Gatherer(), [], Event(), Event()

    def doubled(items):
        batches.append(sorted(items))
        has_begun.set()
        may_end.wait()
        return [2 * item for item in items]

    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(gatherer, "kind", doubled, 0)]
        has_begun.wait()
        calls += [pool.submit(gatherer, "kind", doubled, item) for item in (1, 2, 3)]
        may_end.wait(0.3)
        may_end.set()

    assert [call.result() for call in calls] == [0, 2, 4, 6]
    assert batches == [[0], [1, 2, 3]]


def test_a_batch_that_fails_tells_its_caller_and_the_next_goes_on():
    gatherer = Gatherer()
    with pytest.raises(ZeroDivisionError):
        gatherer("kind", lambda items: [1 / item for item in items], 0)
    assert gatherer("kind", lambda items: [1 / item for item in items], 2) == 0.5
