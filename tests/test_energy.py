import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from made_masks import sphere
from scipy.spatial import cKDTree

from hndf_med.geometry.nearest import Tree, oriented
from hndf_med.geometry.spaces import unit
from hndf_med.registration import energy, losses
from hndf_med.registration.optimise import LBFGS, Evaluation
from hndf_med.registration.terms import Bending

RNG = np.random.default_rng(0)
MESH = sphere(levels=1)
VERTICES = (MESH.vertices + RNG.normal(0, 0.05, MESH.vertices.shape)).astype(np.float32)
EDGES, FACES = MESH.edges, MESH.faces


def random(*shape):
    return RNG.random(shape, dtype=np.float32)


def agree(fused, plain, values=VERTICES):
    """A kernel's value and gradient against the same formula in torch."""
    gradient, leaf = np.zeros_like(values), torch.tensor(values, dtype=torch.float64, requires_grad=True)
    value, expected = fused(values, gradient), plain(leaf)
    assert value == pytest.approx(expected.item(), rel=1e-4) and value > 0
    assert gradient == pytest.approx(torch.autograd.grad(expected, leaf)[0].numpy(), rel=1e-3, abs=1e-5)


def test_attraction():
    matches = energy.Matches(RNG.integers(len(FACES), size=30), random(30, 3), random(30, 3), random(30, 3), random(30))
    barycentric, points, normals, weights = map(
        torch.tensor, (matches.barycentric, matches.points, matches.normals, matches.weights)
    )

    def plain(x):
        gaps = (barycentric[..., None] * x[FACES[matches.faces]]).sum(1) - points
        return (weights * (((gaps * normals).sum(1) ** 2 + 0.1 * (gaps**2).sum(1) + 0.04).sqrt() - 0.2)).sum()

    agree(lambda x, g: energy.attraction(MESH.with_vertices(x), matches, slide=0.1, huber=0.2, gradient=g), plain)


def test_normal_alignment():
    normals, weights = unit(random(len(FACES), 3)).astype(np.float32), random(len(FACES))

    def plain(x):
        sides = x[FACES].roll(1, 1) - x[FACES]
        areas = torch.linalg.cross(sides[:, 1], sides[:, 2]) / 2
        cosines = (torch.nn.functional.normalize(areas) * torch.tensor(normals)).sum(1)
        excess = (sides.square().sum((1, 2)) / (4 * 3**0.5 * areas.norm(dim=1)) - 2.2).relu()
        assert 0 < excess.count_nonzero() < len(FACES)
        return (torch.tensor(weights) * (1 - cosines + 0.1 * excess**2)).sum()

    agree(lambda x, g: energy.normal_alignment(x, FACES, normals, weights, g), plain, VERTICES * np.float32([4, 1, 1]))


def test_stretching():
    rest = 0.3 + random(len(EDGES))

    def plain(x):
        ratios = (x[EDGES[:, 0]] - x[EDGES[:, 1]]).norm(dim=1) / torch.tensor(rest)
        return 3 * ratios.log().sinh().square().mean()

    agree(lambda x, g: energy.stretching(x, EDGES, rest, 3.0, g), plain)


def test_bending():
    incidence = torch.eye(len(VERTICES)).double()[EDGES].diff(dim=1)[:, 0]
    bending = Bending(MESH, weight=2.0)
    scale = 2 / np.linalg.norm(incidence.numpy() @ MESH.vertices, axis=1).mean() ** 4 / len(VERTICES)

    def plain(x):
        return scale * (incidence.T @ incidence @ (x - torch.tensor(MESH.vertices))).square().sum()

    agree(lambda x, g: bending(MESH.with_vertices(x), g), plain)


def test_steepening():
    planes = np.pad(random(2, 5, 6), ((0, 0), (0, 0), (1, 1)))

    def plain(x):
        return 2 * sum((x.diff(dim=axis).abs() - 0.3).relu().square().sum() for axis in (1, 2))

    agree(lambda x, g: energy.steepening(x, 0.3, 2.0, g), plain, planes)


@settings(max_examples=20)
@given(st.integers(1, 300), st.integers(0, 1000))
def test_the_tree_finds_the_nearest_row_in_any_order_and_from_any_guess(count, seed):
    rng = np.random.default_rng(seed)
    rows, queries = (oriented(*rng.normal(size=(2, n, 3)), 0.5) for n in (count, 40))
    assert np.array_equal(Tree(rows).nearest(queries, rng.integers(count, size=40)), cKDTree(rows).query(queries)[1])


def test_lbfgs_solves_an_ill_conditioned_quadratic_over_several_runs():
    scales = np.geomspace(1, 100, 20, dtype=np.float32)
    solver = LBFGS(np.zeros(20, np.float32))
    for _ in range(12):
        reached = solver.run(lambda x: Evaluation(float(scales @ (x - 1) ** 2), 2 * scales * (x - 1), x), 8)
    assert reached == pytest.approx(1, abs=1e-2)


def test_the_jacobian_terms_on_a_turned_grid():
    grid = (
        torch.stack(torch.meshgrid(*[torch.arange(4.0)] * 3, indexing="ij"), -1) @ torch.linalg.qr(torch.rand(3, 3))[0]
    )
    for diagonal, folding, deformation in (([1, 1, 1], 0, 0), ([2, 1, 1], 0, 1), ([-2, 1, 1], 2, 9)):
        jacobians = losses.jacobians(grid, grid * torch.tensor(diagonal))
        assert losses.folding(jacobians) == pytest.approx(folding, abs=1e-4)
        assert losses.deformation(jacobians) == pytest.approx(deformation, abs=1e-4)


def test_far_samples_need_only_be_far_on_the_right_side():
    def loss(represented, true):
        return losses.reconstruction(torch.tensor([represented]), torch.tensor([true]), 0.1).item()

    assert [loss(0.2, 0.5), loss(-0.3, 0.5), loss(0.3, 0.05)] == pytest.approx([0, 0.4, 0.25])


def test_near_samples_ramp_in():
    assert [losses.hybrid(1.0, 10.0, progress) for progress in (0, 0.25, 0.5, 1)] == [1, 6, 11, 11]
