"""Training and generating several organs."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from made_masks import club, save, sphere

import hndf_med
from hndf_med.errors import InputError
from hndf_med.generation.arrangement import Arrangement, _private_loadings
from hndf_med.generation.contacts import Gaps
from hndf_med.geometry.distance import contains
from hndf_med.geometry.spaces import affine_from, superimposed
from hndf_med.geometry.surface import joined
from hndf_med.geometry.validity import crossing_pairs
from hndf_med.io.masks import read_volume
from hndf_med.io.meshes import read_mesh
from hndf_med.io.tables import read_table
from hndf_med.jobs import train_cases
from hndf_med.model.bundles import BUNDLES
from hndf_med.model.layout import centre_of
from hndf_med.settings import Architecture, DiffusionSettings, TrainSettings
from hndf_med.training import privacy
from hndf_med.training.anatomy import assembled, require_seen_together
from hndf_med.training.case_list import case_list_path

pytestmark = [pytest.mark.usefixtures("coarse_distances"), pytest.mark.filterwarnings("ignore:parsing config_file")]

LABELS = ["club=1+2", "twin=5"]
QUICK = {
    "architecture": Architecture(vertices=500),
    "representation": TrainSettings(averaging_rounds=0, epochs=1, inspector_epochs=0),
    "diffusion": DiffusionSettings(channels=(8, 8), epochs=1),
}
CASES = 10
SHIFT = 15  # of the twin, in voxels of 1 mm


def are_apart(surfaces):
    one, other = surfaces
    is_nested = contains(one, other.vertices).any() or contains(other, one.vertices).any()
    return not is_nested and not len(crossing_pairs(joined([one, other])))


def contact(surfaces):
    return Gaps.between(*surfaces, 1.0).share_within(1.0)


@pytest.fixture(scope="module")
def masks(tmp_path_factory):
    """A club in two parts, and a twin that is pressed against it. The first patient has no twin."""
    folder = tmp_path_factory.mktemp("pairs")
    for seed in range(CASES):
        voxels = np.zeros((90, 80, 80), np.uint8)
        for mask, start, labels in ((club(50 + seed)[0], SHIFT, (5, 5)), (club(seed)[0], 0, (1, 2))):
            inside = np.argwhere(mask.voxels)
            centred = inside - inside.mean(0).astype(int) + (45, 35, 30 + start)
            voxels[*centred.T] = np.take(labels, mask.voxels[*inside.T] - 1)
        voxels[voxels == 5] *= seed > 0
        save(folder / f"patient{seed}.nii.gz", voxels, affine_from(np.eye(3), np.full(3, 40.0 * seed - 90)))
    return folder


@pytest.fixture(scope="module")
def folder(masks, tmp_path_factory):
    return hndf_med.train(masks, label=LABELS, out=tmp_path_factory.mktemp("trained") / "model", **QUICK)


@pytest.fixture(scope="module")
def model(folder):
    return hndf_med.load_model(folder)


@pytest.fixture(scope="module")
def patient(model, masks):
    return model.register(masks / "patient3.nii.gz", label=LABELS)


def test_templates_lie_at_their_mean_places_and_apart(model, patient):
    def offset(surfaces):
        return np.subtract(*map(centre_of, surfaces))

    assert model.organ_names == ("club", "twin")
    assert are_apart(model.templates.values())
    real = offset(result.surface for result in patient.values())
    assert np.subtract(*model.anatomy.layout.centres) == pytest.approx(real, abs=2)
    assert offset(model.templates.values()) == pytest.approx(real, abs=5)


def test_a_case_that_lacks_one_organ_serves_the_other_and_is_named_outside_the_folder(folder):
    statuses = {(row["case"], row["organ"]): row["status"] for row in read_table(case_list_path(folder))}
    assert len(statuses) == 2 * CASES
    assert (statuses["patient0", "club"], statuses["patient0", "twin"]) == ("ok", "left out")
    assert {row["organ"] for row in read_table(folder / "history.csv")} == {"club", "twin"}
    assert not any(b"patient0" in file.read_bytes() for file in folder.rglob("*") if file.is_file())
    assert not list(folder.parent.glob(".*"))


def test_monai_loads_every_weight_of_every_organ(folder, model):
    from monai.bundle import load

    network = load(name=folder.name, bundle_dir=folder.parent)
    torch.testing.assert_close(network.state_dict(), model.state_dict(), atol=0, rtol=0)
    metadata = json.loads((folder / "configs/metadata.json").read_text())
    assert metadata["network_data_format"]["outputs"]["pred"]["num_channels"] == 2


def test_generated_organs_touch_as_the_cohorts_do_and_never_overlap(model, patient):
    samples = [[sample.surface for sample in model.sample(number=number).values()] for number in range(3)]
    real = [result.surface for result in patient.values()]

    assert all(map(are_apart, samples))
    assert np.median([contact(each) for each in samples]) == pytest.approx(contact(real), rel=0.5)
    assert np.median([[each.volume for each in pair] for pair in samples], 0) == pytest.approx(
        [each.volume for each in real], rel=0.3
    )


def test_generate_writes_a_mesh_for_each_organ_and_one_label_map(folder, tmp_path):
    hndf_med.generate(model=folder, count=1, spacing_mm=1, out=tmp_path)
    voxels = read_volume(tmp_path / "masks/sample_00000.nii.gz").voxels
    volumes = [float(row["volume_ml"]) for row in read_table(tmp_path / "summary.csv")]

    assert sorted(file.name for file in (tmp_path / "meshes/sample_00000").iterdir()) == ["club.vtp", "twin.vtp"]
    assert np.bincount(voxels.ravel())[1:] / 1000 == pytest.approx(volumes, rel=0.03)


def test_a_variation_of_no_strength_and_the_start_of_a_morph_are_the_patient(model, masks, patient):
    other = model.register(masks / "patient4.nii.gz", label=LABELS)
    for made in (model.sample(like=patient, strength=0), model.morph(patient, other, 0)):
        posed = superimposed(made.surface.vertices, patient.surface.vertices)  # samples lie in the model's pose
        assert np.linalg.norm(posed - patient.surface.vertices, axis=1).mean() < 0.3
        assert made.surface.volume == pytest.approx(patient.surface.volume, rel=0.02)
        assert are_apart(sample.surface for sample in made.values())


def test_the_folders_own_config_generates_what_the_model_samples(folder, model, tmp_path):
    from monai.bundle import run

    run(config_file=str(folder / "configs/generate.yaml"), count=1, output_dir=str(tmp_path))
    written = read_mesh(tmp_path / "meshes/sample_00000/twin.vtp")
    assert np.array_equal(written.vertices, model.sample()["twin"].surface.vertices)


def test_the_bundle_trains_on_each_organs_own_labels(masks, tmp_path, monkeypatch):
    from monai.bundle import run

    def volumes(patients, *_):
        raise SystemExit({organ: own[1].load()[0].surface.volume for organ, own in patients.items()})

    monkeypatch.setattr(train_cases, "_train_each", volumes)
    config = str(BUNDLES / "representation/configs/train.yaml")
    with pytest.raises(SystemExit) as stopped:
        run(config_file=config, data=str(masks), label=",".join(LABELS), output_dir=str(tmp_path / "model"))

    counts = np.bincount(read_volume(masks / "patient1.nii.gz").voxels.ravel())
    assert stopped.value.code == pytest.approx({"club": counts[1] + counts[2], "twin": counts[5]}, rel=0.03)


def test_what_takes_one_organ_is_refused(model, masks):
    with pytest.raises(InputError, match="one organ's volume"):
        model.sample(volume_ml=10)
    with pytest.raises(InputError, match="has no twin"):
        model.sample(like=model.register(masks / "patient3.nii.gz", label=LABELS[:1]))


def test_a_generator_is_added_to_a_model_of_several_organs(masks, folder, model, tmp_path):
    bare = shutil.copytree(folder, tmp_path / "bare")
    (bare / "models/generator.pt").unlink()
    with pytest.raises(InputError, match="--label twin=N"):
        hndf_med.train(masks, label=LABELS[:1], from_=bare, out=bare)

    hndf_med.train(masks, label=LABELS, from_=bare, out=bare, diffusion=QUICK["diffusion"])
    again = hndf_med.load_model(bare)
    assert again.hash == model.hash
    assert are_apart(sample.surface for sample in again.sample().values())


def test_a_wrong_label_is_refused_before_any_organ_is_trained(masks, tmp_path, monkeypatch):
    monkeypatch.setattr(train_cases, "train_organ", None)
    with pytest.raises(InputError, match=r"^twin: Training needs 4"):
        hndf_med.train(sorted(masks.iterdir())[:4], label=["club=1+2", "twin=9"], out=tmp_path / "model")
    assert not list(tmp_path.glob(".*"))


def test_organs_that_no_cases_show_together_are_refused():
    require_seen_together({"a": "pqrs", "b": "pqrstuvw", "c": "tuvw"})
    with pytest.raises(InputError, match="show c together with a"):
        require_seen_together({"a": "pqrs", "b": "pqrst", "c": "tuvw"})


def test_templates_that_overlap_are_parted_by_no_more_than_they_must_be(model):
    ball = sphere(levels=3)
    parts = [
        replace(part, template=ball, to_mm=affine_from(10 * np.eye(3), np.zeros(3))) for part in model.anatomy.parts
    ]
    anatomy = assembled(parts, [{"club": sphere(10), "twin": sphere(10, (16, 0, 0))}] * 4)

    templates = [part.template_mm for part in anatomy.parts]
    assert are_apart(templates)
    assert centre_of(templates[1]) - centre_of(templates[0]) == pytest.approx([20.3, 0, 0], abs=0.4)


def test_a_small_set_has_even_sizes_that_keep_their_correlations():
    arrangement = Arrangement([1, 1], factors=1)
    arrangement.loadings[0, 7:] = torch.tensor([0.8, 0.8, 0.8, 0.0])  # the first organ's size and score, the second's

    def drawn(number):
        noise = arrangement.draw(np.random.default_rng(number), None, 1, arrangement.even_sizes(0, number))[1]
        return np.concatenate(noise)

    noise = np.array([drawn(number) for number in range(64)])
    assert np.median(noise[:16, 0]) == pytest.approx(0, abs=0.1)
    assert noise.std(0) == pytest.approx(1, abs=0.2)
    assert np.corrcoef(noise.T)[0, 1:] == pytest.approx([0.64, 0.64, 0], abs=0.2)


def test_factors_find_what_goes_together_and_expose_no_patient():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(30, 60))
    scores[:, :10] = 0.9 * rng.normal(size=(30, 1)) + 0.44 * scores[:, :10]
    scores[:3, 30:40] = np.nan

    loadings = _private_loadings(scores, np.ones(60))
    assert (loadings.T @ loadings)[0, 1:10].mean() > 0.4
    assert np.square(loadings).sum(0).max() < 1

    axes = privacy.orthonormal(loadings)
    members, strangers = (
        np.linalg.norm(x - x @ axes.T @ axes, axis=1) for x in (scores[3:], rng.normal(size=(99, 60)))
    )
    assert members.min() > privacy.PROMISED_SHARE * np.median(strangers)


def test_the_shipped_abdomens_organs_lie_apart_and_each_new_one_works_by_itself():
    abdomen = hndf_med.load_model("abdomen")
    assert not len(crossing_pairs(abdomen.template))
    for organ in ("spleen", "kidney_left", "kidney_right", "stomach", "gallbladder"):
        assert hndf_med.load_model(organ).hash == abdomen.anatomy.organs[organ].hash
    assert hndf_med.load_model("liver").hash != abdomen.anatomy.organs["liver"].hash

    kidney = hndf_med.load_model("kidney_left")
    sample = kidney.sample(volume_ml=150)
    assert sample.surface.volume == pytest.approx(150_000, rel=0.01)
    assert kidney.register(sample.to_pyvista()).status == "ok"
