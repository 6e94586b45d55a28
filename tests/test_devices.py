"""The plain path on another device gives the CPU's results: on a pretend device always, and on CUDA if it is there."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch

import hndf_med
from hndf_med.generation.training import train_generator
from hndf_med.geometry.distance import distance_to
from hndf_med.io.discovery import find_cases
from hndf_med.model.devices import find_device
from hndf_med.model.weights import load_organ_model
from hndf_med.settings import DiffusionSettings, FitSettings, HybridSettings, TrainSettings
from hndf_med.shapes.cache import prepare
from hndf_med.training import privacy
from hndf_med.training.coarse_fit import coarse_fits
from hndf_med.training.guide import train_guide
from hndf_med.training.joint import train_jointly
from hndf_med.training.patients import Patient
from hndf_med.training.run import Run

ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}  # the pretend device has no threads of its own for autograd
NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.fixture(params=["pretend", pytest.param("cuda", marks=NEEDS_CUDA)])
def device(request):
    return request.param


@pytest.fixture
def elsewhere(device):
    """Runs a command on the device. On the pretend one, checks that an `operation` was really done there."""

    def run(*arguments, operation):
        pretend = device == "pretend"
        program = [Path(__file__).with_name("pretend_device.py")] if pretend else ["-m", "hndf_med"]
        command = [sys.executable, *program, *arguments, "--device", device]
        output = subprocess.check_output(command, text=True, env=ONE_THREAD)
        assert not pretend or operation in output.split()

    return run


def test_registration(scans, elsewhere, tmp_path):
    case, fit = scans / "plain.nii.gz", FitSettings(hybrid=HybridSettings(steps=2))
    hndf_med.register(case, model="pancreas", vertices=1000, out=tmp_path / "cpu", fit=fit)
    options = ["--model", "pancreas", "--vertices", "1000", "--fit.hybrid.steps", "2", "--out", tmp_path / "other"]
    elsewhere("register", case, *options, operation="grid_sampler_2d_backward")
    ours, theirs = (hndf_med.RegisteredFolder(tmp_path / name).surface("plain") for name in ("cpu", "other"))
    assert distance_to(ours, theirs.vertices).mean() < 0.1
    assert np.linalg.norm(ours.vertices - theirs.vertices, axis=1).mean() < 0.5


def test_generation(elsewhere, tmp_path):
    hndf_med.generate(model="pancreas", count=1, out=tmp_path / "cpu")
    elsewhere("generate", "--model", "pancreas", "--count", "1", "--out", tmp_path / "other", operation="convolution")
    ours, theirs = (hndf_med.read_mesh(tmp_path / name / "meshes/sample_00000.vtp") for name in ("cpu", "other"))
    assert np.linalg.norm(ours.vertices - theirs.vertices, axis=1).mean() < 0.05


def test_each_training_loop(scans, device, tmp_path):
    code = "import pretend_device; " * (device == "pretend") + "import sys, test_devices as t; t.compare(*sys.argv[1:])"
    command = [sys.executable, "-c", code, scans, tmp_path, device]
    subprocess.run(command, check=True, cwd=Path(__file__).parent, env=ONE_THREAD)


def compare(scans, folder, device):
    """A few steps of joint training, the guide's and the generator's, here and there."""
    model = load_organ_model("pancreas").with_vertices(1000)
    model = replace(model, landmarks={"spot": model.template.vertices[:1]})
    patients = [Patient(case.name, partial(prepare, case, None)) for case in find_cases(scans)] * 2
    fits = [replace(each, landmarks={"spot": ()}) for each in coarse_fits(model, patients[:2], "")] * 2
    template = model.template_mm.vertices
    shapes = [template + np.sin(template @ wave) for wave in np.random.default_rng(0).normal(0, 0.1, (6, 3, 3))]
    settings, losses = TrainSettings(epochs=3, points=500, guide_epochs=3), []
    for name in (device, "cpu"):
        run = Run(Path(folder, name), 0, find_device(name))
        there = model.on(run.device)
        with patch.object(privacy, "allowance", return_value=privacy.Allowance(2, np.ones(len(shapes)))):
            train_generator(there, shapes, DiffusionSettings(channels=(8, 8), epochs=2, batch=4), run)
        torch.manual_seed(0)
        train_guide(there, patients, fits, settings, run)
        before = replace(there).hash
        train_jointly(there, patients, fits, settings, run)
        assert replace(there).hash == before
        assert there.flow.device.type == name and len(run.history) == 9
        losses.append([row["loss"] for row in run.history])
    assert losses[0] == pytest.approx(losses[1], rel=0.01)
