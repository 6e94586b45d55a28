import numpy as np
import pytest
import torch

from hndf_med.errors import InputError
from hndf_med.generation.diffusion import Diffusion, unet_options
from hndf_med.generation.gaussian import Gaussian, White
from hndf_med.generation.inferer import default_inferer
from hndf_med.generation.latent import Latent
from hndf_med.generation.texture import Texture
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


def diffusion_of(shape, channels=DiffusionSettings.channels):
    inferer = default_inferer(DiffusionSettings.timesteps)
    return Diffusion(Texture(torch.Size(shape)), torch.zeros_like, unet_options(channels), inferer)


def sampled(diffusion, shape, count):
    noise, steps = torch.Generator().manual_seed(0), diffusion.inferer.scheduler.num_train_timesteps
    return torch.stack([diffusion.denoise(torch.randn(shape, generator=noise), steps, noise) for _ in range(count)])


def test_an_untrained_unet_leaves_the_gaussian_as_it_is():
    samples = sampled(diffusion_of((6, 32, 32)), (6, 32, 32), 2)
    assert samples.mean() == pytest.approx(0, abs=0.03) and samples.std() == pytest.approx(1, abs=0.04)
    assert samples.max() > 3  # the scheduler's default would clip at one


def test_the_unet_learns_that_two_channels_are_twins(tmp_path):
    torch.manual_seed(0)
    diffusion = diffusion_of((2, 24, 24), channels=(16, 16))

    def loss_of(number, _):
        noise = torch.Generator().manual_seed(number)
        return diffusion.loss(torch.randn(1, 24, 24, generator=noise).expand(2, -1, -1), noise)

    run = Run(tmp_path, 0, torch.device("cpu"))
    run.minimise("test", torch.optim.Adam(diffusion.parameters(), 0.005), loss_of, steps=300, slots=1)
    assert np.corrcoef(sampled(diffusion, (2, 24, 24), 2).transpose(0, 1).flatten(1))[0, 1] > 0.7


def test_the_gaussian_keeps_the_cohorts_moments_and_whitening_loses_little():
    torch.manual_seed(0)
    model, rng = load_organ_model("pancreas"), np.random.default_rng(0)
    blank, vertices = model.flow.zero_code()[0], model.flow.tensor(model.template.vertices)

    def made(size, factor):
        detail = 0.01 * (vertices @ (8 * torch.randn(3, 3))).sin()
        planes = 2 + size + 3 * factor + 0.1 * torch.randn_like(blank)
        return Latent(planes, detail, np.full(3, 0.1 * factor), 4 + size / 5)

    def moments(latents):
        rows = np.array([[x.planes[0, 5, 5] / 3, 10 * x.rotation[0], 5 * x.log_volume] for x in latents])
        return np.r_[rows.mean(0), np.cov(rows.T).ravel()]

    cohort, gaussian = [made(*pair) for pair in rng.normal(size=(150, 2))], Gaussian(model, 4)
    gaussian.fit(cohort)
    back = gaussian.colour(gaussian.whiten(cohort[0]))
    assert torch.allclose(back.planes, cohort[0].planes, atol=1e-3)
    assert (back.detail - cohort[0].detail).norm() < 0.15 * cohort[0].detail.norm()
    noise = [torch.randn_like(texture.spread) for texture in gaussian.textures]
    drawn = [gaussian.colour(White(rng.normal(), torch.randn(4), noise)) for _ in range(600)]
    assert moments(drawn) == pytest.approx(moments(cohort), abs=0.3)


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
