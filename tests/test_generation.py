from dataclasses import replace

import numpy as np
import pytest
import torch

import hndf_med
from hndf_med.errors import InputError
from hndf_med.generation.cohort import FieldCohort
from hndf_med.generation.gaussian import CONDITIONS, Gaussian, White
from hndf_med.generation.generator import Generator
from hndf_med.generation.inferer import default_inferer
from hndf_med.generation.latent import Latent
from hndf_med.generation.measures import smoothing
from hndf_med.generation.soap import Soap
from hndf_med.generation.training import train_generator
from hndf_med.geometry.validity import crossing_pairs
from hndf_med.geometry.voxelise import dice
from hndf_med.io.masks import read_volume
from hndf_med.io.meshes import read_mesh
from hndf_med.io.tables import read_table
from hndf_med.jobs.generate import generate
from hndf_med.jobs.options import as_flags
from hndf_med.model.weights import load_organ_model
from hndf_med.settings import DiffusionSettings
from hndf_med.training.run import Run


def meshes(out, **options):
    folder = generate(**{"model": "pancreas", "out": out} | options)
    return [read_mesh(path) for path in sorted(folder.rglob("*.vtp"))]


def gap(one, other):
    return np.linalg.norm(
        (one.vertices - one.vertices.mean(0)) - (other.vertices - other.vertices.mean(0)), axis=1
    ).mean()


@pytest.fixture(scope="module")
def small():
    """The pancreas, with its scaffold as its mesh."""
    model = load_organ_model("pancreas")
    return replace(model, template=model.scaffold)


def made_cohort(model, count):
    """Bent, scaled and rough organs. The roughness lies along each one's own normals, which no Gaussian can follow."""
    rng = np.random.default_rng(0)
    template = model.template_mm
    waves = np.sin(template.vertices @ rng.normal(0, 0.02, (3, 8)) + rng.uniform(0, 7, 8))

    def made():
        bent = template.with_vertices(rng.lognormal(0, 0.07) * (template.vertices + waves @ rng.normal(0, 2, (8, 3))))
        heights = smoothing(bent) @ rng.normal(0, 0.6, (len(waves), 1))
        return bent.with_vertices(bent.vertices + heights * bent.vertex_normals)

    return [made() for _ in range(count)]


def white_noise(gaussian, count):
    torch.manual_seed(0)
    return White(torch.randn(count, CONDITIONS), torch.randn(count, *gaussian.mean.shape))


def test_the_gaussian_keeps_the_cohorts_moments_and_whitening_loses_nothing(small):
    cohort = made_cohort(small, 60)
    gaussian = Gaussian(small.template, 20)
    gaussian.fit(FieldCohort.of(small.template, cohort), np.ones(60))
    assert gap(gaussian.colour(gaussian.whiten(cohort[:1]))[0], cohort[0]) < 1e-3

    drawn = gaussian.colour(white_noise(gaussian, 300))
    real, ours = (np.array([x.vertices - x.vertices.mean(0) for x in shapes]) for shapes in (cohort, drawn))
    assert np.abs(ours.mean(0) - real.mean(0)).mean() < 0.2 * real.std(0).mean()
    assert ours.std(0).mean() == pytest.approx(real.std(0).mean(), rel=0.15)


def test_pulling_back_is_the_transpose_of_colouring(small):
    gaussian = Gaussian(small.template, 3)
    gaussian.fit(FieldCohort.of(small.template, made_cohort(small, 8)), np.ones(8))
    whitening, levels = gaussian.whitening, torch.tensor([[0.5, 1, 2, 3]])
    white, forces = white_noise(gaussian, 2).fields[:, None]
    work = (whitening.colour(whitening.split(white), levels) * forces).sum().item()
    assert (whitening.join(whitening.pull_back(forces, levels)) * white).sum().item() == pytest.approx(work, abs=0.01)


def test_an_untrained_denoiser_leaves_the_gaussian_as_it_is(small):
    generator = Generator(small, 2, DiffusionSettings(channels=(8, 8), timesteps=2))
    noise = white_noise(generator.gaussian, 1)
    denoised = generator.diffusion.denoise(noise, np.pi / 2)
    whitening = generator.gaussian.whitening
    assert np.corrcoef(denoised.fields.flatten(), noise.fields.flatten())[0, 1] > 0.999
    assert whitening.powers(whitening.split(denoised.fields))[0].tolist() == pytest.approx([1] * 4, abs=0.05)


@pytest.mark.parametrize("spread", [0.5, 1.5])
def test_the_exact_denoiser_of_a_gaussian_gives_its_spread(spread):
    inferer = default_inferer(DiffusionSettings.timesteps)

    def exact(noisy, timesteps, _):
        angle = inferer.scheduler.angles[timesteps + 1]
        return noisy * (1 - spread**2) * angle.sin() * angle.cos() / ((spread * angle.cos()) ** 2 + angle.sin() ** 2)

    assert inferer.denoise(torch.ones(1), exact, np.pi / 2, None).item() == pytest.approx(spread, rel=0.04)


def test_soap_solves_a_regression_on_features_that_are_nearly_alike():
    torch.manual_seed(0)
    features = torch.randn(200, 1) + 0.05 * torch.randn(200, 6)
    goal = torch.tensor([[1.0, -1, 0.5, -0.5, 0, 0.3]])
    weights = torch.zeros(1, 6, requires_grad=True)
    optimiser = Soap([weights], 0.03, 0)
    for _ in range(200):
        optimiser.zero_grad()
        (features @ (weights - goal).T).square().mean().backward()
        optimiser.step()
    assert torch.allclose(weights, goal, atol=0.05)


def test_training_learns_that_roughness_lies_along_the_normals(small, tmp_path):
    cohort = made_cohort(small, 12)
    settings = DiffusionSettings(channels=(8, 8), timesteps=4, epochs=20, batch=4, learning_rate=0.02)
    run = Run(tmp_path, 0, torch.device("cpu"))
    generator = train_generator(small, [shape.vertices for shape in cohort], settings, run)
    gaussian = generator.gaussian

    def sideways(white):
        """The share of the texture's power that is not along the normals."""
        normals = torch.tensor(np.array([shape.vertex_normals.T for shape in gaussian.colour(white)]))
        texture = gaussian.whitening.split(white.fields).texture
        return float(1 - (texture * normals).sum(1).square().sum() / texture.square().sum())

    noise = white_noise(gaussian, 4)
    assert sideways(gaussian.whiten(cohort)) < 0.1 and sideways(noise) > 0.6
    assert sideways(generator.diffusion.denoise(noise, np.pi / 2)) < 0.3


def test_the_warp_that_is_fitted_to_a_mesh_gives_that_mesh(registered):
    model = load_organ_model("pancreas")
    goal = read_mesh(registered / "meshes/plain.vtp")
    assert gap(Latent.fitted(model, goal).warp(model).surface(), goal) < 0.1


def test_shared_noise_gives_the_size_and_steers_the_scores():
    model = hndf_med.load_model("spleen")
    generator = model.sampler.generator
    shared = np.zeros(1 + len(generator.gaussian.modes))

    def leading(size, score):
        shared[:2] = size, score
        latent = generator.draw(np.random.default_rng(0), shared_noise=shared)
        return generator.gaussian.leading(latent.surface(model.organ_model))

    low, high = leading(-1, -1.5), leading(0.5, 1.5)
    assert [low[0], high[0]] == pytest.approx([-1, 0.5], abs=0.01) and low[1] < -0.5 and high[1] > 0.5


@pytest.mark.parametrize("model", ["pancreas", "liver"])
def test_organs_are_valid_different_and_described(tmp_path, model):
    organs, template = meshes(tmp_path, model=model, count=4, spacing_mm=[1, 1, 2]), load_organ_model(model).template_mm
    assert len(organs) == 4 and min(gap(organs[0], other) for other in organs[1:]) > 3
    for organ, row in zip(organs, read_table(tmp_path / "summary.csv"), strict=True):
        assert np.array_equal(organ.faces, template.faces) and not len(crossing_pairs(organ))
        assert float(row["volume_ml"]) == pytest.approx(organ.volume / 1000, rel=1e-3)
        assert 0.3 < organ.volume / template.volume < 3
        mask = read_volume(tmp_path / "masks" / f"{row['case']}.nii.gz")
        assert dice(organ, mask) > 0.999 and mask.grid.spacing_mm == pytest.approx([1, 1, 2])


def test_a_shape_depends_on_the_seed_and_its_number_alone(tmp_path):
    [alone], among = meshes(tmp_path / "a", count=1, seed=7), meshes(tmp_path / "b", count=3, seed=7)
    assert np.array_equal(alone.vertices, among[0].vertices)
    assert gap(alone, meshes(tmp_path / "c", count=1, seed=8)[0]) > 3


@pytest.mark.parametrize("volume_ml", [45, 130])
def test_a_volume_is_met(tmp_path, volume_ml):
    assert [organ.volume / 1000 for organ in meshes(tmp_path, count=2, volume_ml=volume_ml)] == pytest.approx(
        [volume_ml] * 2, rel=0.01
    )


def test_variations_stray_with_their_strength(tmp_path, scans, registered):
    patient = read_mesh(registered / "meshes/plain.vtp")
    same, near, far = (
        np.mean(
            [
                gap(patient, organ)
                for organ in meshes(tmp_path / str(s), count=3, like=scans / "plain.nii.gz", strength=s)
            ]
        )
        for s in (0, 0.3, 1)
    )
    assert same < 0.3 and 1 < near < far / 2


def test_a_morph_leads_from_one_patient_to_the_other(tmp_path, scans, registered):
    ends = [read_mesh(registered / f"meshes/{name}.vtp") for name in ("plain", "oblique")]
    first, middle, last = meshes(tmp_path, count=3, like=scans / "plain.nii.gz", morph_to=scans / "oblique.nii.gz")
    assert gap(first, ends[0]) < 0.3 and gap(last, ends[1]) < 0.3 and not len(crossing_pairs(middle))
    assert gap(first, middle) == pytest.approx(gap(first, last) / 2, rel=0.15)


def test_an_earlier_set_may_grow_but_is_not_replaced_unasked(tmp_path):
    meshes(tmp_path, count=1)
    assert len(meshes(tmp_path, count=2)) == 2
    for options in ({"count": 1}, {"count": 2, "seed": 1}):
        with pytest.raises(InputError, match="--overwrite"):
            meshes(tmp_path, **options)
    assert len(meshes(tmp_path, count=1, overwrite=True)) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"count": 0},
        {"seed": -1},
        {"strength": 2},
        {"strength": 0.5},
        {"morph_to": "a.nii"},
        {"volume_ml": 0},
        {"volume_ml": 70_000},
        {"spacing_mm": 1e-3},
    ],
)
def test_an_impossible_request_names_its_option(tmp_path, options):
    with pytest.raises(InputError) as refusal:
        meshes(tmp_path, **options)
    assert f"--{next(iter(options)).replace('_', '-')}" in as_flags(str(refusal.value))
