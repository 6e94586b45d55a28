import numpy as np
import pytest
import torch
from scipy.linalg import expm

from hndf_med.flow.flow import Flow, linearise
from hndf_med.flow.legs import FusedLeg, PlainLeg
from hndf_med.flow.ode import TO_PATIENT, TO_TEMPLATE, solve_fused, solve_plain
from hndf_med.flow.planes import Layout
from hndf_med.settings import Stage

HALF_EXTENT, EDGE = np.array([1.0, 0.7, 0.5]), 0.05
SOLVERS = pytest.mark.parametrize("solve", [solve_plain, solve_fused])
KINDS = pytest.mark.parametrize("kind", ["mlp", "facing", "voxel", "vector"])
GRADIENT = np.array([[0.2, -0.5, 0.1], [0.4, -0.1, 0.3], [-0.2, 0.1, 0.15]])


def stage(decoder, upsampling=1):
    return Stage(decoder=decoder, texel=2, upsampling=upsampling, margin=0.3, steps=3, smoothing=1)


def random_decoder(kind, upsampling=1):
    torch.manual_seed(0)
    [decoder] = Flow([stage(kind, upsampling)], HALF_EXTENT, EDGE).decoders
    if kind == "facing":
        axis = torch.linspace(-2, 2, decoder.normals.shape[1])
        decoder.normals[:] = torch.stack(torch.meshgrid(axis, axis, axis, indexing="ij")).sin()
    else:
        decoder.first.data += 0.5 * torch.randn_like(decoder.first)
    return decoder, 0.05 * decoder.basis(torch.randn_like(decoder.zero_planes()))


def points(count, reach=0.4):
    return reach * (2 * torch.rand(count, 3, generator=torch.Generator().manual_seed(1)) - 1)


def linear_field(kind):
    """A decoder and planes whose velocity is GRADIENT @ p. Plane xy carries the terms in x and y, and xz that in z."""
    decoder = Flow([stage(kind)], HALF_EXTENT, EDGE).decoders[0].requires_grad_(False)
    if kind == "mlp":
        decoder.first[:], decoder.output[:] = torch.eye(4, 16), torch.eye(3, 8)
        decoder.bias[:] = 1 / 3  # the three planes' biases add up to one, which opens the gates half
    else:
        decoder.normals[:] = 0.5
    x, y, z = (torch.linspace(-h, h, n + 1) for h, n in zip(decoder.layout.half_box, decoder.layout.cells, strict=True))
    planes, by = decoder.zero_planes(), 2 * torch.tensor(GRADIENT).float().T[:, :, None, None]
    planes[:3, : len(x), : len(y)] = by[0] * x[:, None] + by[1] * y
    planes[:3, : len(x), len(y) :] = by[2] * z
    return decoder, planes


@SOLVERS
@pytest.mark.parametrize("kind", ["mlp", "facing"])
@pytest.mark.parametrize("time", [TO_TEMPLATE, TO_PATIENT])
def test_a_linear_field_flows_as_its_matrix_exponential(solve, kind, time):
    start = points(50).requires_grad_()
    end = solve(*linear_field(kind), start, time, 32)
    exact = expm(time * GRADIENT)
    assert end.detach().numpy() == pytest.approx(start.detach().numpy() @ exact.T, abs=1e-4)
    assert torch.autograd.grad(end[:, 0].sum(), start)[0].numpy() == pytest.approx(np.tile(exact[0], (50, 1)), abs=2e-4)


@SOLVERS
def test_a_linear_field_of_voxels_flows_as_its_matrix_exponential(solve):
    decoder = Flow([stage("voxel")], HALF_EXTENT, EDGE).decoders[0].requires_grad_(False)
    decoder.first[:], decoder.output[:], decoder.bias[:] = torch.eye(4, 16), torch.eye(3, 8), 1  # gates half open
    nodes = np.indices(decoder.layout.nodes).T * decoder.layout.texel - decoder.layout.half_box
    voxels = decoder.zero_planes()
    voxels[:3] = torch.tensor((2 * nodes @ GRADIENT.T).T)
    end = solve(decoder, voxels, points(50), 1.0, 32)
    assert end.numpy() == pytest.approx(points(50).numpy() @ expm(GRADIENT).T, abs=1e-4)


@SOLVERS
def test_halving_the_step_quarters_the_error(solve):
    start = points(50)
    exact = start.numpy() @ expm(GRADIENT).T
    coarse, fine = (np.abs(solve(*linear_field("mlp"), start, 1.0, steps).numpy() - exact).max() for steps in (2, 4))
    assert coarse / fine == pytest.approx(4, rel=0.1)


@KINDS
@pytest.mark.parametrize("upsampling", [1, 2])
@pytest.mark.parametrize("count", [1, 300, 15_000])  # the largest is shared among threads
def test_the_kernels_give_the_references_values_and_gradients(kind, upsampling, count):
    decoder, planes = random_decoder(kind, upsampling)
    inputs = [planes.requires_grad_(), points(count, reach=1.5).requires_grad_(), *decoder.parameters()]
    results = []
    for solve in (solve_plain, solve_fused):
        end = solve(decoder, *inputs[:2], TO_PATIENT, 3)
        results.append([end, *torch.autograd.grad(end.sin().sum(), inputs)])
    for plain, fused in zip(*results, strict=True):
        assert (plain - fused).abs().mean() <= 1e-3 * plain.abs().mean()  # rounding can cross a texel's border


@KINDS
def test_planes_of_zeros_move_nothing(kind):
    decoder, planes = random_decoder(kind)
    assert torch.equal(solve_fused(decoder, 0 * planes, points(20), 1.0, 2), points(20))


def test_points_that_are_not_finite_stay_inside_the_tables():
    decoder, planes = random_decoder("facing")
    start = torch.tensor([[np.nan, 0, 0], [np.inf, -np.inf, 1e30], [0.1, 0.2, 0.3]])
    assert torch.equal(solve_fused(decoder, planes, start, 1.0, 2)[2:], solve_fused(decoder, planes, start[2:], 1.0, 2))


def test_to_template_undoes_to_patient_through_several_stages():
    flow, start = Flow([stage("mlp"), stage("mlp", 2)], HALF_EXTENT, EDGE).requires_grad_(False), points(200)
    code = [0.1 * decoder.basis(torch.randn_like(decoder.zero_planes())) for decoder in flow.decoders]
    there = flow.to_patient(code, start, (40, 40))
    assert (there - start).norm(dim=1).mean() > 0.03
    assert (flow.to_template(code, there, (40, 40)) - start).abs().max() < 5e-4


def test_linearise_finds_the_jacobian():
    jacobians = linearise(lambda p: p @ torch.tensor(GRADIENT).float().T, points(5))[1]
    assert jacobians == pytest.approx(np.tile(GRADIENT, (5, 1, 1)), abs=1e-4)


def test_the_three_planes_share_no_texel():
    layout = Layout.covering(HALF_EXTENT, 0.1).upsampled(2)
    used = [set(map(tuple, plane.round().int().tolist())) for plane in layout.texels(points(50_000, reach=1.5))]
    assert sum(map(len, used)) == len(set.union(*used))
    assert np.max(list(set.union(*used)), axis=0).tolist() == [size - 1 for size in layout.shape]


def test_loaded_normals_reach_the_fused_kernels():
    decoder, planes = random_decoder("facing")
    solve_fused(decoder, planes, points(50), TO_PATIENT, 2)
    decoder.load_state_dict({"normals": -decoder.normals})
    fused, plain = (solve(decoder, planes, points(50), TO_PATIENT, 2) for solve in (solve_fused, solve_plain))
    assert torch.allclose(fused, plain, atol=1e-5)


@pytest.mark.parametrize("kind", ["mlp", "facing"])
@pytest.mark.parametrize("upsampling", [1, 2])
def test_the_fused_leg_gives_autograds_values_and_gradients(kind, upsampling):
    decoder, planes = random_decoder(kind, upsampling)
    rng = np.random.default_rng(0)
    coordinates = 0.02 * rng.standard_normal(planes.numel(), np.float32)
    d_planes, d_points = rng.standard_normal(planes.shape, np.float32), rng.standard_normal((301, 3), np.float32)

    results = []
    for leg in (PlainLeg, FusedLeg):
        motion = leg(decoder, planes, points(301))(coordinates)
        results.append([motion.planes, motion.points, motion.pull_back(0.01 * d_planes, d_points)])
    for plain, fused in zip(*results, strict=True):
        assert np.abs(plain - fused).mean() <= 1e-3 * np.abs(plain).mean()
