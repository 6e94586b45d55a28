"""What the first release stored opens whole. tests/released/make.py wrote the archive with that release's code."""

import hashlib
import shutil
import sys
import tarfile
from pathlib import Path

import monai.bundle
import numpy as np
import pytest

import hndf_med
from hndf_med.io.tables import read_table
from hndf_med.shapes.prepared import read_prepared

TEMPLATES = {"pancreas": "152837bc22b2ed5d", "liver": "1d1b29f9206c39a0"}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("released") / "0.1.0.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def gap_mm(one, other):
    return np.linalg.norm(one.vertices - other.vertices, axis=1).mean()


@pytest.mark.parametrize("name", TEMPLATES)
def test_the_shipped_templates_are_the_released_ones(name):
    template = hndf_med.load_model(name).organ_model.template
    assert hashlib.sha256(template.vertices.tobytes() + template.faces.tobytes()).hexdigest()[:16] == TEMPLATES[name]


def test_a_model_registers_and_its_generator_samples_as_they_did(stored):
    model = hndf_med.load_model(stored / "model")
    registered = hndf_med.read_mesh(stored / "registered/meshes/case1.vtp")
    generated = hndf_med.read_mesh(stored / "generated/meshes/sample_00000.vtp")
    assert gap_mm(model.register(stored / "masks/case1.nii.gz").surface, registered) < 0.3  # processors differ
    assert gap_mm(model.sample(seed=3).surface, generated) < 0.3 < gap_mm(model.sample(seed=4).surface, generated)


@pytest.mark.filterwarnings("ignore:parsing config_file")
def test_a_trained_folders_own_configs_run(stored, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    options = {"logging_file": False, "data": str(stored / "masks/case1.nii.gz"), "output_dir": str(tmp_path / "r")}
    monai.bundle.run(config_file=str(stored / "model/configs/inference.yaml"), masks="false", **options)
    assert hndf_med.RegisteredFolder(tmp_path / "r").model.organ == "club" and not (tmp_path / "r/masks").exists()
    options = {"logging_file": False, "count": 1, "output_dir": str(tmp_path / "g")}
    monai.bundle.run(config_file=str(stored / "model/configs/generate.yaml"), **options)
    assert len(hndf_med.read_mesh(tmp_path / "g/meshes/sample_00000.vtp").vertices) == 400


def test_samples_open_and_register_as_their_mask_does(stored):
    shape, samples = read_prepared(stored / "prepared/case0.sdf.npz")
    assert samples.near.shape == (500, 4) and samples.grid.shape == (8, 8, 8) and shape.mask.voxels.any()
    result = hndf_med.load_model(stored / "model").register(stored / "prepared/case0.sdf.npz")
    assert gap_mm(result.surface, hndf_med.read_mesh(stored / "registered/meshes/case0.vtp")) < 0.3


def test_a_registered_folder_gives_everything_and_serves_later_commands(stored, tmp_path):
    folder = hndf_med.RegisteredFolder(stored / "registered")
    assert len(folder.cases) == 8 and folder.model.hash == hndf_med.load_model(stored / "model").hash
    for case in folder.cases:
        surface = folder.surface(case)
        assert np.abs(folder.warp(case).to_patient(folder.template.vertices) - surface.vertices).max() < 0.01
        assert folder.seen(case).all() and folder.distance_mm(case).shape == (400,)
        assert folder.mask(case).voxels.sum() * folder.grid(case).voxel_mm3 == pytest.approx(surface.volume, rel=0.1)

    moved = hndf_med.transfer(stored / "masks/case0.nii.gz", registered=folder.path, from_="case0", out=tmp_path / "t")
    assert not moved.failed
    assert hndf_med.write_report(folder.path, out=tmp_path / "report").is_file()


def test_a_registered_folder_takes_further_cases(stored, tmp_path):
    out = shutil.copytree(stored / "registered", tmp_path / "registered")
    sample = hndf_med.load_model(stored / "model").sample(seed=1)
    hndf_med.write_mesh(tmp_path / "new.vtp", sample.surface)
    hndf_med.register(tmp_path / "new.vtp", model=stored / "model", out=out)
    assert len(hndf_med.RegisteredFolder(out).cases) == 9 and not list(out.rglob("*.bak*"))


def test_a_study_opens_and_scores_cases_as_it_did(stored, tmp_path):
    study = hndf_med.read_study(stored / "study")
    assert len(study.cases) == 8 and len(study.effects) == 2
    assert gap_mm(study.shape_model.mesh(np.zeros(1)), hndf_med.read_mesh(stored / "study/mean.vtp")) < 1e-3

    scores = hndf_med.score(stored / "registered", study=stored / "study", out=tmp_path / "scored")
    before, after = (
        {row["case"]: float(row["mode_1"]) for row in read_table(file)}
        for file in (stored / "study/scores.csv", scores)
    )
    assert after == pytest.approx(before, abs=0.01)
    assert hndf_med.synthesize(stored / "study", weights=[1], out=tmp_path / "mode.vtp").is_file()
    assert hndf_med.write_report(stored / "study", out=tmp_path / "report").is_file()
