"""An outsider's least-squares fit of the saved modes leaves each member half a stranger's error or more."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from hndf_med.generation.cohort import FieldCohort
from hndf_med.generation.exposure import Exposure
from hndf_med.generation.gaussian import Gaussian
from hndf_med.generation.training import train_generator
from hndf_med.model.modes import weighted_modes
from hndf_med.model.prior import ShapePrior
from hndf_med.model.weights import load_organ_model
from hndf_med.registration.pose import Pose
from hndf_med.settings import DiffusionSettings
from hndf_med.training.private_prior import private_prior
from hndf_med.training.run import Run

STRANGERS = 30


@pytest.fixture(scope="module")
def model():
    return load_organ_model("pancreas")


def variations(count, shape):
    """Smaller and smaller factors, as in real organs. The first case is three times as odd as the others."""
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(count, 150)) / np.arange(4, 154) ** 0.6
    scores[0] *= 3
    return 0.02 * np.tensordot(scores, rng.normal(size=(150, *shape)), 1)


def worst_share(rows, mean, modes, members):
    offsets = (rows - mean).reshape(len(rows), -1).T
    errors = np.linalg.norm(offsets - modes @ np.linalg.lstsq(modes, offsets)[0], axis=0)
    return errors[:members].min() / np.median(errors[members:])


def fits_of(scaffolds):
    return [SimpleNamespace(scaffold=scaffold, pose=Pose(np.eye(4), np.zeros(0))) for scaffold in scaffolds]


def shapes_of(template, count):
    """Smooth variations of the template, of several sizes."""
    rng = np.random.default_rng(1)
    waves = np.sin(template.vertices @ rng.normal(0, 4, (3, 60)) + rng.uniform(0, 7, 60))
    shapes = template.vertices + waves @ variations(count, (60, 3)) / 20
    return 70 * shapes * rng.lognormal(0, 0.07, (count, 1, 1))


def test_with_equal_weights_the_modes_are_the_principal_ones():
    offsets = variations(12, (40,))
    _, lengths, axes = np.linalg.svd(offsets, full_matrices=False)
    expected = lengths[:3, None] * axes[:3] / np.sqrt(12)
    assert np.abs(weighted_modes(offsets, np.ones(12), 3)) == pytest.approx(np.abs(expected))
    assert not weighted_modes(0 * offsets, np.ones(12), 3).any()


@pytest.mark.parametrize(("members", "fewest_modes"), [(4, 0), (9, 0), (30, 4)])
def test_the_prior_exposes_no_member(model, members, fewest_modes):
    shapes = model.scaffold.vertices + variations(members + STRANGERS, model.scaffold.vertices.shape)

    def share(prior):
        return worst_share(shapes, prior.mean, prior.modes.reshape(prior.mean.size, prior.size), members)

    prior = private_prior(model.scaffold, fits_of(shapes[:members]))
    assert share(prior) >= 0.5 and prior.size >= fewest_modes
    assert share(ShapePrior.of(shapes[:members], model.scaffold)) < 0.5


@pytest.mark.parametrize("members", [6, 20])
def test_the_generator_exposes_no_member(model, members):
    template = model.scaffold
    surfaces = [template.with_vertices(shape) for shape in shapes_of(template, members + STRANGERS)]
    cohort = FieldCohort.of(template, surfaces[:members])
    rows = FieldCohort.of(template, surfaces).fields

    def share(modes, weights=None):
        gaussian = Gaussian(template, modes)
        gaussian.fit(cohort, np.ones(members) if weights is None else weights)
        assert all(value.isfinite().all() for value in gaussian.state_dict().values())
        motions = [gaussian.basis.field(each.numpy()).ravel() for each in (gaussian.slope, *gaussian.modes)]
        return worst_share(rows, gaussian.centre[0].numpy(), np.transpose(motions), members)

    allowed = Exposure(cohort).allowance(members // 2 - 1)
    assert share(allowed.modes, allowed.weights) >= 0.5 > share(members // 2 - 1)


def test_a_cohort_with_no_variance_gets_no_generator(model, tmp_path):
    run = Run(tmp_path, 0, torch.device("cpu"))
    assert train_generator(model, [model.template_mm.vertices] * 4, DiffusionSettings(), run) is None
