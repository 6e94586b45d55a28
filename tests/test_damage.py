from dataclasses import replace

import numpy as np
import pytest
import torch
from made_masks import nifti

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import affine_from, apply_affine, lattice
from hndf_med.geometry.volume import Volume
from hndf_med.geometry.voxelise import dice, grid_round, voxelise
from hndf_med.model.inspector import SHARES, Inspector
from hndf_med.model.weights import load_anatomy, load_organ_model
from hndf_med.registration.kriging import kriged
from hndf_med.registration.register import register_shape
from hndf_med.settings import FitSettings
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.reading import Reading
from hndf_med.shapes.shape import Shape
from hndf_med.training.damage.chance import Chance
from hndf_med.training.damage.examples import draw_examples
from hndf_med.training.damage.harm import cut, lump
from hndf_med.training.damage.variation import Population, Specimen

CPU = torch.device("cpu")


class Patient:
    """A bent template as a mask, with room round it for damage."""

    def __init__(self, name, voxel_mm):
        self.model = model = load_organ_model(name)
        points = model.template_mm.vertices - model.template_mm.vertices.mean(0)
        size = np.ptp(points, axis=0).max()
        self.surface = model.template_mm.with_vertices(points + 0.02 * size * np.sin(5 * points[:, ::-1] / size))
        self.grid = grid_round(self.surface.with_vertices(points + 28 * np.sign(points)), voxel_mm)
        self.voxels = voxelise(self.surface, self.grid)
        self.points = lattice(self.grid.affine, self.grid.shape)
        self.whole = self.register(self.voxels)

    def register(self, voxels, *, model=None, reading=Reading(), **settings):
        shape = load_shape(nifti(voxels.astype(np.uint8), self.grid.affine), reading)
        return register_shape(shape, model or self.model, settings=FitSettings(**settings))

    def without(self, direction, share):
        heights = self.points @ direction
        return self.voxels & (heights < np.quantile(heights[self.voxels], 1 - share))

    def ball(self):
        """On the front of the organ."""
        front = self.surface.vertices[self.surface.vertices[:, 1].argmin()]
        return ~self.voxels & (np.linalg.norm(self.points - front - (0, -12, 0), axis=-1) < 17)

    def slide_mm(self, fit, where):
        return np.linalg.norm(fit.surface.vertices - self.whole.surface.vertices, axis=1)[where].mean()

    def dice(self, fit, voxels):
        return dice(fit.surface, Volume(voxels, self.grid.affine))


@pytest.fixture(scope="module")
def pancreas():
    return Patient("pancreas", 1.5)


@pytest.fixture(scope="module")
def liver():
    return Patient("liver", 3)


@pytest.fixture(scope="module")
def population(pancreas):
    return Population(
        pancreas.model, [Specimen.of(pancreas.model, pancreas.surface, pancreas.whole.warp.scaffold())], CPU
    )


def test_the_inspector_changes_neither_a_sound_fit_nor_the_hash(pancreas):
    without = replace(pancreas.model, inspector=None)
    assert without.hash == pancreas.model.hash
    assert np.array_equal(
        pancreas.register(pancreas.voxels, model=without).surface.vertices, pancreas.whole.surface.vertices
    )
    assert pancreas.whole.warnings == () and pancreas.whole.seen.all()
    assert pancreas.whole.plausibility > 0.1 and pancreas.whole.suspect.max() < 0.2


@pytest.mark.parametrize(
    ("organ", "direction", "where", "most_slide_mm"),
    [
        ("pancreas", (-1, 0.2, -0.5), "right", 4),
        ("pancreas", (1, 0.4, 0.2), "left", 5),
        ("liver", (1, -0.4, 0), "left", 5),
    ],
)
def test_what_remains_keeps_its_correspondence(organ, direction, where, most_slide_mm, request):
    patient = request.getfixturevalue(organ)
    remains = patient.without(direction, 0.3)
    fit = patient.register(remains)

    [warning] = fit.warnings
    assert warning.startswith("seems incomplete") and f"{where} part" in warning and "; " not in warning
    assert fit.plausibility < 0.01 and (fit.suspect[~fit.seen] == 1).all()

    is_there = patient.whole.surface.vertices @ direction < (patient.points[remains] @ direction).max()
    assert np.mean(fit.seen == is_there) > 0.85
    assert patient.slide_mm(fit, is_there) < most_slide_mm
    assert patient.dice(fit, patient.voxels) > 0.85  # the input's is 0.82
    assert fit.surface.volume == pytest.approx(patient.whole.surface.volume, rel=0.15)


def test_a_leak_is_followed_and_marked_and_repair_leaves_it_out(pancreas):
    leaky = pancreas.voxels | pancreas.ball()
    followed = pancreas.register(leaky)
    repaired = pancreas.register(leaky, repair=True)

    for fit in (followed, repaired):
        [warning] = fit.warnings
        assert warning.startswith("seems to leak") and "front" in warning
        assert 0.7 < fit.seen.mean() < 1 and pancreas.slide_mm(fit, fit.seen) < 2.5
    assert pancreas.dice(followed, leaky) > 0.93 > pancreas.dice(followed, pancreas.voxels)
    assert pancreas.dice(repaired, pancreas.voxels) > 0.95


def test_a_label_that_the_user_ignores_is_no_news(pancreas):
    fit = pancreas.register(pancreas.voxels + 2 * pancreas.ball(), reading=Reading(labels=("1", "2"), ignore=("2",)))
    assert fit.warnings == () and not fit.seen.all()


def test_a_small_organ_is_not_damaged_and_a_mirrored_one_is_still_refused(liver):
    child = Shape("child", liver.surface.transformed(affine_from(0.75 * np.eye(3), np.zeros(3))))
    assert register_shape(child, liver.model).seen.all()

    with pytest.raises(InputError, match="mirrored"):
        liver.register(liver.voxels[::-1])


def test_every_shipped_organ_has_an_inspector():
    assert all(part.inspector for part in load_anatomy("abdomen").parts)


def test_plausibility_is_the_share_of_sound_organs_that_score_higher():
    inspector = replace(Inspector.blank(), quantiles=torch.arange(len(SHARES)) / 2)
    assert [inspector.plausibility(score) for score in inspector.quantiles.tolist()] == pytest.approx(SHARES)
    assert (np.diff([inspector.plausibility(score) for score in np.linspace(-10, 30, 100)]) < 0).all()


def test_kriging_finds_the_hidden_half_of_a_shape_that_the_modes_describe(pancreas):
    model = pancreas.model
    scores = np.random.default_rng(0).normal(size=model.prior.size)
    truth_mm = apply_affine(model.to_mm, model.prior.shape(scores))
    is_shown = model.scaffold.vertices[:, 0] > -0.4

    pose, guess = kriged(model, model.scaffold.vertices[is_shown], truth_mm[is_shown], noise=0.005)
    errors_mm = np.linalg.norm(apply_affine(np.linalg.inv(pose.to_model), guess) - truth_mm, axis=1)
    mean_errors_mm = np.linalg.norm(apply_affine(model.to_mm, model.prior.mean) - truth_mm, axis=1)
    assert errors_mm[is_shown].mean() < 0.5 and errors_mm[~is_shown].mean() < mean_errors_mm[~is_shown].mean()


@pytest.mark.parametrize("harm", ["cut", "bite", "leak"])
def test_made_damage_leaves_a_closed_surface_of_another_volume(population, harm):
    chance = Chance(24, 0, CPU)
    sound = population.draw(chance)[0]
    is_leak = chance.happens(harm == "leak")
    damaged = cut(sound, population.from_mm, chance) if harm == "cut" else lump(sound, chance, is_leak=is_leak)

    assert damaged.surface.mean(damaged.surface.normals).norm(dim=2).median() < 0.02
    changes = (damaged.surface.volume / sound.volume - 1) * (1 if harm == "leak" else -1)
    assert 0.08 < changes.median() < 0.6 and changes.min() > -0.02


def test_the_shipped_inspector_answers_made_examples(pancreas, population):
    examples = draw_examples(population, 32, np.random.default_rng(0))
    reading = pancreas.model.inspector.network(examples.descriptors)
    assert ((reading.faults > 0) == (examples.faults > 0.5)).float().mean() > 0.85
    assert (reading.kinds.argmax(2) == examples.kinds).float().mean() > 0.9
