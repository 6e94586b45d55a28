"""The pieces of the paper's own recipe: SDF supervision and joint training."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from hndf_med.geometry.distance import distance_to, signed_distance
from hndf_med.geometry.spaces import apply_affine
from hndf_med.model.organ import OrganModel
from hndf_med.model.weights import load_organ_model
from hndf_med.registration.hybrid import PosedSamples, fit_hybrid, hybrid_samples
from hndf_med.settings import HybridSettings, TrainSettings
from hndf_med.shapes.samples import sdf_samples
from hndf_med.shapes.shape import Shape
from hndf_med.training.joint import train_jointly
from hndf_med.training.patients import Patient
from hndf_med.training.run import Run


@pytest.fixture(scope="module")
def model():
    return load_organ_model("pancreas")


def bent(model, amount, grid=8):
    """A shape in model space, and a few samples of it."""
    vertices = model.scaffold.vertices
    shape = Shape("bent", model.scaffold.with_vertices(vertices + amount * np.sin(3 * vertices[:, ::-1])))
    return shape, sdf_samples(shape, near=2000, grid=grid)


@pytest.mark.parametrize("grid", [2, 23])
def test_an_sdf_fit_draws_the_template_toward_the_shape_with_any_grid(model, grid):
    shape, samples = bent(model, 0.03, grid)
    code = fit_hybrid(model, PosedSamples.of(model, samples, np.eye(4)), HybridSettings(steps=20, points=700))

    moved = model.flow.to_patient(code, model.flow.tensor(model.scaffold.vertices)).numpy().astype(float)
    before = distance_to(shape.surface, model.scaffold.vertices).mean()
    assert distance_to(shape.surface, moved).mean() < 0.7 * before


def test_extra_samples_are_exact_and_closer_to_the_surface(model):
    shape, own = bent(model, 0.03)
    assert hybrid_samples(shape, HybridSettings(), own) is own

    samples = hybrid_samples(shape, HybridSettings(extra_samples=6000), own)
    exact = signed_distance(shape.surface, apply_affine(samples.to_patient, samples.near[:, :3]))
    assert samples.near[:, 3] * samples.radius_mm == pytest.approx(exact, abs=1e-5)
    assert len(samples.near) == 8000
    assert np.median(np.abs(samples.near[:2000, 3])) < 0.6 * np.median(np.abs(own.near[:, 3]))


def test_joint_training_changes_every_decoder_that_the_fits_reach(model, tmp_path):
    model = replace(model, template=model.scaffold, even=model.scaffold)  # which spares it a new mesh
    patients = [Patient("", lambda amount=amount: bent(model, amount)) for amount in (0.03, -0.05)] * 2
    fit = SimpleNamespace(code=model.flow.zero_code()[:2], pose=SimpleNamespace(to_model=np.eye(4)))
    run = Run(tmp_path, 0, torch.device("cpu"))

    code = [torch.full_like(planes, 0.01) for planes in model.flow.zero_code()]
    points = model.flow.tensor(model.scaffold.vertices)
    model.flow.to_patient(code, points)  # the kernels now hold a copy of the untrained normals

    trained = train_jointly(model, patients, [fit] * 4, TrainSettings(epochs=4, points=200), run)
    stored = OrganModel.from_state(trained.state())
    assert torch.equal(trained.flow.to_patient(code, points), stored.flow.to_patient(code, points))

    before, after = model.flow.state_dict(), stored.flow.state_dict()
    assert [name for name in before if torch.equal(before[name], after[name])] == ["stages.2.normals"]


def test_a_finer_stage_joins_an_sdf_fit_later(model):
    shape = PosedSamples.of(model, bent(model, 0.03)[1], np.eye(4))
    first_step = fit_hybrid(model, shape, HybridSettings(steps=1, points=100))
    whole = fit_hybrid(model, shape, HybridSettings(steps=4, points=100))
    assert [bool(planes.any()) for planes in first_step] == [True, False, False]
    assert all(planes.any() for planes in whole)
