import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from made_masks import club, load, save

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import apply_affine
from hndf_med.geometry.validity import is_sphere
from hndf_med.io.files import content_hash
from hndf_med.io.records import read_run, write_record
from hndf_med.io.tables import read_table
from hndf_med.jobs import train_organ
from hndf_med.jobs.generate import generate
from hndf_med.jobs.report import report
from hndf_med.jobs.train import train
from hndf_med.model.weights import load_organ_model
from hndf_med.registration.register import register_shape
from hndf_med.settings import Architecture, DiffusionSettings, FitSettings, HybridSettings, Stage, TrainSettings
from hndf_med.training import representation, run
from hndf_med.training.case_list import case_list_path
from hndf_med.training.cohort import same_shapes
from hndf_med.training.hands import other_hand, surface_density
from hndf_med.training.landmarks import without_personal_landmarks
from hndf_med.training.patients import Patient
from hndf_med.training.run import Run

pytestmark = pytest.mark.usefixtures("coarse_distances")

QUICK = {
    "architecture": Architecture(vertices=600),
    "representation": TrainSettings(averaging_rounds=1, epochs=8, guide_epochs=10, inspector_epochs=5),
    "diffusion": DiffusionSettings(channels=(8, 8), epochs=2),
}


def trained(clubs, out, **options):
    guides = {"landmarks": clubs / "landmarks", "parts": True}
    return train(clubs / "masks", out=out, label="all", **QUICK | guides | options)


@pytest.fixture(scope="module")
def folder(clubs, tmp_path_factory):
    return trained(clubs, tmp_path_factory.mktemp("model"))


def test_a_new_organ_registers_and_generates(folder, tmp_path):
    model, (mask, tip) = load_organ_model(folder), club(100)
    assert is_sphere(model.template) and len(model.template.vertices) == 600
    assert np.abs(model.template_mm.vertices.mean(0)).max() < 10
    assert set(model.landmarks) == {"tip", "border 1|2"} and model.guide and model.inspector
    fit = register_shape(load(save(tmp_path / "new.nii", mask.voxels, mask.affine), labels=["all"]), model)
    assert fit.dice > 0.95 and not fit.warnings
    assert np.linalg.norm(fit.warp.to_patient(apply_affine(model.to_mm, model.landmarks["tip"])) - tip) < 5
    volumes = [
        float(row["volume_ml"])
        for row in read_table(generate(model=folder, count=3, out=tmp_path / "g") / "summary.csv")
    ]
    assert volumes == pytest.approx([fit.surface.volume / 1000] * 3, rel=0.4) and len(set(volumes)) == 3


def test_what_was_left_out_is_said(folder):
    odd = {row["case"]: row["message"] for row in read_table(case_list_path(folder)) if row["status"] != "ok"}
    assert odd.keys() == {"case9", "empty"} and "mirrored" in odd["case9"] and "empty" in odd["empty"]


def test_joint_training_lowers_the_loss(folder):
    losses = [float(row["loss"]) for row in read_table(folder / "history.csv") if row["stage"] == "joint"]
    assert np.mean(losses[-4:]) < np.mean(losses[:4])


def test_an_interrupted_run_goes_on_to_the_same_model(clubs, folder, tmp_path, monkeypatch):
    step, calls = torch.optim.Adam.step, []

    def interrupted(optimiser):
        calls.append(optimiser)
        if len(calls) == 7:
            raise KeyboardInterrupt
        step(optimiser)

    monkeypatch.setattr(run, "_SAVE_EVERY_S", 0)
    monkeypatch.setattr(torch.optim.Adam, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        trained(clubs, tmp_path)
    monkeypatch.undo()
    work = tmp_path.with_name(f".{tmp_path.name}.unfinished")
    assert not list(tmp_path.iterdir()) and work.stat().st_mode & 0o077 == 0
    damaged = next(work.glob("*/check.pt"))
    damaged.write_bytes(damaged.read_bytes()[:100])
    monkeypatch.setattr(representation, "starting_model", None)  # finished steps are not done again
    trained(clubs, tmp_path)
    assert load_organ_model(tmp_path).hash == load_organ_model(folder).hash
    torch.testing.assert_close(*(torch.load(f / "models/generator.pt") for f in (tmp_path, folder)), atol=0, rtol=0)
    assert (tmp_path / "history.csv").read_text() == (folder / "history.csv").read_text()
    assert not list(tmp_path.glob(".*")) and not work.exists()


def test_a_model_is_not_replaced_unasked(clubs, folder, monkeypatch):
    monkeypatch.setattr(Run, "once", None)
    assert trained(clubs, folder) == folder
    with pytest.raises(InputError, match=r"holds another model.*--overwrite"):
        trained(clubs, folder, seed=1)


def test_a_generator_is_trained_over_an_existing_template_and_again_when_damaged(clubs, folder, tmp_path):
    bare = shutil.copytree(folder, tmp_path / "bare")
    weights = bare / "models/generator.pt"
    weights.unlink()
    with pytest.raises(InputError, match="has no generator"):
        generate(model=bare, count=1, out=tmp_path / "none")

    options = {"from_": bare, "out": bare, "label": "all", "diffusion": QUICK["diffusion"]}
    train(sorted(clubs.glob("masks/case[0-5]*")), **options)
    assert load_organ_model(bare).hash == load_organ_model(folder).hash
    assert len(list(generate(model=bare, count=1, out=tmp_path / "one").rglob("*.vtp"))) == 1

    whole = weights.read_bytes()
    weights.write_bytes(whole[:1000])
    train(sorted(clubs.glob("masks/case[0-5]*")), **options)
    assert weights.read_bytes() == whole and not list(bare.rglob("*.bak*"))


def test_no_file_in_the_folder_names_a_patient_or_a_path(clubs, folder, tmp_path):
    shared = shutil.copytree(folder, tmp_path / "shared")
    shutil.copy(case_list_path(folder), case_list_path(shared))
    report(shared)
    for file in filter(Path.is_file, shared.rglob("*")):
        assert not re.search(rb"case\d\b[^+/]|" + re.escape(bytes(clubs)), file.read_bytes()), file


def test_a_list_of_cases_inside_an_older_folder_is_moved_out(clubs, folder, tmp_path, monkeypatch):
    old = shutil.copytree(folder, tmp_path / "old")
    shutil.copy(case_list_path(folder), old / "cohort.csv")
    record = read_run(old)
    write_record(
        old / "run.json", replace(record, files=record.files | {"cohort.csv": content_hash(old / "cohort.csv")})
    )

    monkeypatch.chdir(old)
    trained(clubs, ".")
    assert not (old / "cohort.csv").exists() and read_run(old).is_intact(old)
    assert (tmp_path / "old.cohort.csv").read_text() == case_list_path(folder).read_text()


def test_a_truncated_model_is_trained_again(clubs, folder, tmp_path, monkeypatch):
    broken = shutil.copytree(folder, tmp_path / "broken")
    (broken / "models/model.pt").write_bytes((folder / "models/model.pt").read_bytes()[:1000])
    model = load_organ_model(folder)
    monkeypatch.setattr(train_organ, "train_representation", lambda organ, cohort, *_, **__: (model, cohort))
    train(sorted(clubs.glob("masks/case[0-3]*")), out=broken, label="all", generator=False)
    assert load_organ_model(broken).hash == model.hash


def test_a_table_of_the_users_beside_the_folder_is_kept(clubs, tmp_path):
    (tmp_path / "model.cohort.csv").write_text("case,age\ncase0,50\n")
    with pytest.raises(InputError, match="was not written by"):
        trained(clubs, tmp_path / "model")


def test_copies_count_once(clubs, tmp_path):
    copy = shutil.copy(clubs / "masks/case0.nii.gz", tmp_path / "second.nii.gz")
    with pytest.raises(InputError, match=r"has 3.*same content"):
        train([*sorted(clubs.glob("masks/case[0-2]*")), copy], label="all", out=tmp_path / "model")


def test_a_moved_copy_is_known_by_its_fit(folder):
    model = load_organ_model(folder)
    shape = model.scaffold.vertices
    scaffolds = {"one": shape, "other": shape * (1, 1.2, 0.9), "again": 40 * shape[:, [1, 2, 0]] + 7}
    assert same_shapes(model, scaffolds).keys() == {"again"}


def test_two_hands_stop_the_training_and_one_stray_is_left_out(tmp_path):
    masks = [club(seed)[0] for seed in range(6)]
    for number, mask in enumerate(masks):
        voxels = mask.voxels[::-1] if number % 2 else mask.voxels
        save(tmp_path / f"masks/s{number}.nii", voxels, mask.affine)
    with pytest.raises(InputError, match=r"two hands.*left-right.*s1, s3, s5"):
        train(tmp_path / "masks", label="all", out=tmp_path / "model")

    densities = {str(number): surface_density(np.argwhere(mask.voxels)) for number, mask in enumerate(masks)}
    assert other_hand(densities) == {}
    assert other_hand(densities | {"2": densities["2"][::-1]}).keys() == {"2"}


def test_landmarks_that_are_named_after_their_patient_are_dropped():
    point = np.zeros((1, 3))
    patients = [Patient("Smith", None, {"smith-1": point, "tip": point}), Patient("Jones", None, {"tip": point})]
    assert [list(patient.landmarks) for patient in without_personal_landmarks(patients)] == [["tip"], ["tip"]]


def test_a_diverging_loss_stops_in_one_line_and_is_not_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "_SAVE_EVERY_S", 0)
    value = torch.ones(1, requires_grad=True)
    training = Run(tmp_path, 0, torch.device("cpu"))
    with pytest.raises(InputError, match="diverged at step 2"):
        training.minimise("root", torch.optim.SGD([value], 10), lambda *_: value.sqrt().sum(), steps=9, slots=1)
    assert torch.load(tmp_path / "root-steps.pt")["parameters"][0].isfinite().all()


@pytest.mark.parametrize("features", ["voxel", "vector"])
def test_other_features_train_and_register_but_have_no_generator(features, clubs, tmp_path):
    stages = (Stage(decoder=features, texel=9, margin=0.3, steps=3, smoothing=1),)
    options = {"out": tmp_path / "model", "label": "all", "architecture": Architecture(stages=stages, vertices=400)}
    with pytest.raises(InputError, match="needs triplanes"):
        train(clubs / "masks", **options)
    files = sorted(clubs.glob("masks/case[0-4]*"))
    settings = TrainSettings(averaging_rounds=0, epochs=4, inspector_epochs=0)
    model = load_organ_model(train(files, **options, representation=settings, generator=False))
    shape = load(clubs / "masks/case8.nii.gz", labels=["all"])
    fits = FitSettings(levels=()), FitSettings(), FitSettings(hybrid=HybridSettings(steps=40), levels=())
    guess, by_mesh, by_samples = (register_shape(shape, model, settings=fit).assd_mm for fit in fits)
    assert max(by_mesh, by_samples) < 0.7 * guess


def test_saved_items_are_not_done_again(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "_SAVED_TOGETHER", 2)
    training, inverses = Run(tmp_path, 0, torch.device("cpu")), []
    with pytest.raises(ZeroDivisionError):
        training.each("inverting", lambda x: 1 / x, [1, 2, 4, 5, 0])
    assert training.each("inverting", lambda x: inverses.append(x) or 1 / x, [1, 2, 4, 5, 8])[2:] == [0.25, 0.2, 0.125]
    assert inverses == [8]


def test_a_run_refused_after_registering_keeps_no_patients_fit(clubs, folder, tmp_path):
    files = [clubs / f"masks/case{k}.nii.gz" for k in (0, 1, 2, 9)]  # the last is mirrored
    with pytest.raises(InputError, match="has 3"):
        train(files, from_=folder, label="all", out=tmp_path / "model")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_too_few_cases_are_refused_with_the_cause(clubs, tmp_path):
    with pytest.raises(InputError, match=r"needs 4 usable cases.*has 0.*label="):
        train(clubs / "masks", out=tmp_path / "model")
    with pytest.raises(InputError, match="has 1"):
        train(clubs / "masks/case0.nii.gz", label="all", out=tmp_path / "model")
    assert not list(tmp_path.iterdir())
