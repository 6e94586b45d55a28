"""The plain path on another device gives the CPU's results: on a pretend device always, and on CUDA if it is there."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import hndf_med
from hndf_med.geometry.distance import distance_to
from hndf_med.settings import FitSettings, HybridSettings

NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.fixture(params=["pretend", pytest.param("cuda", marks=NEEDS_CUDA)])
def elsewhere(request):
    """Runs a command on the device. On the pretend one, checks that an `operation` was really done there."""

    def run(*arguments, operation):
        pretend = request.param == "pretend"
        program = [Path(__file__).with_name("pretend_device.py")] if pretend else ["-m", "hndf_med"]
        command = [sys.executable, *program, *arguments, "--device", request.param]
        output = subprocess.check_output(command, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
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
