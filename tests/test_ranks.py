"""Two gloo ranks do every case once between them, and write what one process writes."""

import sys

import pytest
import torch

import hndf_med
from hndf_med.io.tables import read_table
from hndf_med.model.bundles import BUNDLES
from hndf_med.model.weights import load_organ_model
from hndf_med.settings import Architecture, DiffusionSettings, TrainSettings

pytestmark = pytest.mark.entry_points

# Runs a module as `python -m` would, and says on which rank each case is read and fitted.
NOTING = """
import os, runpy, sys
from hndf_med.process import tune_process

tune_process()
from hndf_med.registration import register
from hndf_med.shapes import load
from hndf_med.training import untrained

untrained._SDF_RESOLUTION = int(sys.argv.pop(1))

def note(module, name, verb):
    function = getattr(module, name)
    def noting(case, *arguments, **options):
        if verb == "fit" or hasattr(case, "path"):  # a shape that is loaded already passes through load_source again
            os.write(1, f"did {verb} {case.name} {os.environ['RANK']}\\n".encode())
        return function(case, *arguments, **options)
    setattr(module, name, noting)

note(load, "load_source", "read")
note(register, "fit_shape", "fit")
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""


@pytest.fixture
def shared(torchrun, coarse_distances):
    """Runs a module on two ranks, holds each of `verbs` to once a case with work for both, and gives the output."""

    def run(*arguments, cases, verbs):
        output = torchrun("--no-python", sys.executable, "-c", NOTING, str(coarse_distances), *arguments)
        for verb in verbs:
            done = [line.split()[2:] for line in output.splitlines() if line.startswith(f"did {verb} ")]
            assert sorted(case for case, _ in done) == cases and {rank for _, rank in done} == {"0", "1"}
        return output

    return run


def overlaid(bundle, config):
    configs = [str(BUNDLES / bundle / "configs" / f"{name}.yaml") for name in (config, "multi_process")]
    return "monai.bundle", "run", "--config_file", str(configs)


def contents(folder, pattern):
    return {file.name: file.read_bytes() for file in folder.glob(pattern)}


def test_preprocessing(scans, shared, tmp_path):
    alone = hndf_med.preprocess(scans, out=tmp_path / "one").folder
    shared("hndf_med", "preprocess", scans, "--out", tmp_path / "two", cases=["oblique", "plain"], verbs=["read"])
    for pattern, count in (("*.npz", 2), ("summary.csv", 1)):
        assert len(files := contents(alone, pattern)) == count and contents(tmp_path / "two", pattern) == files


@pytest.mark.parametrize("door", ["command", "bundle"])
def test_registration(door, scans, registered, shared, tmp_path):
    command = {
        "command": ["hndf_med", "register", scans, "--model", "pancreas", "--out", tmp_path],
        "bundle": [*overlaid("representation", "inference"), "--data", scans, "--output_dir", tmp_path],
    }[door]
    assert shared(*command, cases=["oblique", "plain"], verbs=["read", "fit"]).count("2 ok") == 1
    assert read_table(tmp_path / "summary.csv") == read_table(registered / "summary.csv")
    assert contents(tmp_path, "meshes/*") == contents(registered, "meshes/*")


OWN_CASES = """
import os, subprocess, sys
from hndf_med import preprocess
from hndf_med.ranks import started_by_torchrun

scans, out = sys.argv[1:]
name = ("oblique", "plain")[int(os.environ["RANK"])]
(case,) = preprocess(f"{scans}/{name}.nii.gz", out=f"{out}/{name}").cases
assert case.case == name and started_by_torchrun()
child = "from hndf_med.ranks import started_by_torchrun; assert not started_by_torchrun()"
subprocess.run([sys.executable, "-c", child], check=True, start_new_session=True)
"""


def test_under_a_users_own_torchrun_each_rank_does_its_own_cases(scans, torchrun, tmp_path):
    torchrun("--no-python", sys.executable, "-c", OWN_CASES, scans, tmp_path)
    assert [file.name for file in sorted(tmp_path.glob("*/*.npz"))] == ["oblique.sdf.npz", "plain.sdf.npz"]


def test_both_trainings(clubs, shared, tmp_path):
    files, one, two = sorted(clubs.glob("masks/case[0-4]*")), tmp_path / "one", tmp_path / "two"
    hndf_med.train(
        files,
        out=one,
        label="all",
        architecture=Architecture(vertices=400),
        representation=TrainSettings(averaging_rounds=0, epochs=4, inspector_epochs=1),
        diffusion=DiffusionSettings(channels=(8, 8), epochs=4),
    )
    data = ["--data", ",".join(map(str, files)), "--label", "all", "--output_dir", two]
    first = "--architecture::vertices 400 --representation::averaging_rounds 0 --representation::epochs 4"
    first += " --representation::inspector_epochs 1"
    second = "--diffusion::channels 8,8 --diffusion::epochs 4"
    for bundle, settings in (("representation", first), ("diffusion", second)):
        cases = [f"case{k}" for k in range(5)]
        shared(*overlaid(bundle, "train"), *data, *settings.split(), cases=cases, verbs=["read", "fit"])
    assert load_organ_model(two).hash == load_organ_model(one).hash
    torch.testing.assert_close(*(torch.load(f / "models/generator.pt") for f in (one, two)), atol=0, rtol=0)
    assert contents(two, "*.csv") == contents(one, "*.csv")
