import inspect
import json
import shlex
import sys
from functools import wraps
from importlib import import_module
from pathlib import Path

import fire
import monai.bundle
import pytest
from monai.networks.nets import DiffusionModelUNet

from hndf_med.model.bundles import BUNDLES, write_bundle
from hndf_med.model.weights import MODEL_FILE, MODEL_FORMAT, load_organ_model, save_weights

pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")

TRAIN, REGISTER, TRAIN_GENERATOR, GENERATE = (
    BUNDLES / bundle / "configs" / f"{name}.yaml"
    for bundle in ("representation", "diffusion")
    for name in ("train", "inference")
)
METADATA_KEYS = {
    *("version", "monai_version", "pytorch_version", "numpy_version", "required_packages_version"),
    *("task", "description", "authors", "copyright", "network_data_format"),
}


@pytest.fixture
def run(monkeypatch, tmp_path):
    """`python -m monai.bundle run`, without the seconds that a new process takes to import MONAI."""
    monkeypatch.chdir(tmp_path)

    def run(config, line):
        arguments = [*shlex.split(line), "--config_file", str(config), "--logging_file", "False"]
        monkeypatch.setattr(sys, "argv", ["monai.bundle", *arguments])
        fire.Fire(monai.bundle.run, arguments)

    return run


@pytest.fixture
def given(monkeypatch):
    """Stands in for the jobs, and holds the arguments that the last one got."""
    seen = {}
    for name in ("train", "register", "generate"):
        module = import_module(f"hndf_med.jobs.{name}")
        job = getattr(module, name)
        monkeypatch.setattr(module, name, wraps(job)(lambda job=job, **options: seen.update(options, job=job)))
    return seen


@pytest.fixture
def trained(tmp_path):
    folder = tmp_path / "my model"
    save_weights(load_organ_model("pancreas").with_vertices(1200), folder / MODEL_FILE)
    write_bundle(folder, organ="pancreas")
    return folder


def assert_is_bundle(folder):
    assert (folder / "LICENSE").is_file() and (folder / "models" / "model.pt").is_file()
    metadata = json.loads((folder / "configs" / "metadata.json").read_text())
    assert metadata.keys() >= METADATA_KEYS and metadata["network_data_format"].keys() >= {"inputs", "outputs"}
    return metadata


@pytest.mark.parametrize("name", ["representation", "diffusion"])
def test_the_shipped_bundles_are_complete(name):
    assert_is_bundle(BUNDLES / name)


@pytest.mark.parametrize(
    ("config", "line", "job", "fixed"),
    [
        (TRAIN, "training --data d", "train", {"inputs": ["d"], "generator": False}),
        (TRAIN_GENERATOR, "training --data d", "train", {"inputs": ["d"], "from_": "o"}),
        (REGISTER, "registration --data d", "register", {"inputs": ["d"], "model": "pancreas"}),
        (GENERATE, "generation", "generate", {"model": "pancreas"}),
        (GENERATE, "", "generate", {"model": "pancreas"}),
    ],
)
def test_a_config_calls_its_job_with_the_jobs_own_defaults(config, line, job, fixed, run, given):
    run(config, f"{line} --output_dir o")
    function = given.pop("job")
    defaults = inspect.signature(function).parameters
    assert function.__name__ == job
    assert {name: value for name, value in given.items() if value != defaults[name].default} == {"out": "o", **fixed}


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        ("--masks false", "masks", False),
        ("--masks=true", "masks", True),
        ("--masks", "masks", True),
        ("--situs-inversus no", "situs_inversus", False),
        ("--label 4,5", "label", ["4", "5"]),
        ("--label [4,5]", "label", ["4", "5"]),
        ("--label 'left lobe'", "label", ["left lobe"]),
        ("--model run#2", "model", "run#2"),
        ("--label a#1,me@b", "label", ["a#1", "me@b"]),
        ("--model 1e3", "model", "1e3"),
        ("--model a,b", "model", "a,b"),
        ("--vertices 2000", "vertices", 2000),
        ("--vertices $2*1000", "vertices", 2000),
    ],
)
def test_an_override_means_what_was_typed(line, name, value, run, given):
    run(REGISTER, f"registration --data d --output_dir o {line}")
    assert given[name] == value


def test_commas_part_inputs_unless_such_a_path_exists(run, given):
    run(REGISTER, "--data a,b --output_dir o")
    assert given["inputs"] == ["a", "b"]
    Path("a,b").mkdir()
    run(REGISTER, "--data a,b --output_dir o")
    assert given["inputs"] == ["a,b"]


def test_a_components_fields_can_be_overridden(run, given):
    run(REGISTER, "--data d --output_dir o --hybrid::steps 7 --hybrid#grid false")
    assert (given["fit"].hybrid.steps, given["fit"].hybrid.grid) == (7, False)
    run(TRAIN_GENERATOR, "--data d --output_dir o --diffusion::channels 16,32")
    assert given["diffusion"].channels == (16, 32)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("--data d --lable 1", "--lable is not a setting.*Did you mean label"),
        ("--data d --representation::epoch 1", "Did you mean epochs"),
        ("--data d --representation::epochs many", "cannot be many"),
        ("--data d --side middle", "cannot be middle"),
        ("--data d --label 4 5", "5 is not a step.*commas"),
        ("--label 1", "--data has no default"),
    ],
)
def test_a_wrong_override_is_refused_in_one_line(line, complaint, run, given):
    with pytest.raises(SystemExit, match=f"^error: .*{complaint}[^\n]*$"):
        run(TRAIN, f"training --output_dir o {line}")
    assert not given


def test_the_jobs_own_errors_are_one_line_and_failed_cases_give_status_1(run):
    with pytest.raises(SystemExit, match=r"^error: gone.nii: [^\n]*$"):
        run(REGISTER, "--data gone.nii --output_dir o")
    Path("bad.nii").write_text("not a mask")
    with pytest.raises(SystemExit, match=r"^1$"):
        run(REGISTER, "--data bad.nii --output_dir o")


def test_the_papers_recipe_overlays_both_configs(run, given):
    run([str(TRAIN), str(TRAIN.with_name("paper.yaml"))], "training --data d --output_dir o")
    assert [stage.decoder for stage in given["architecture"].stages] == ["mlp"]
    run([str(REGISTER), str(TRAIN.with_name("paper.yaml"))], "registration --data d --output_dir o")
    assert given["fit"].hybrid.steps and given["fit"].hybrid.grid and not given["fit"].levels


def test_the_diffusion_config_gives_monais_unet():
    parser = monai.bundle.ConfigParser()
    parser.read_config(GENERATE)
    assert isinstance(parser.get_parsed_content("network_def"), DiffusionModelUNet)


def test_a_trained_folder_is_a_bundle_that_uses_its_own_model(trained, run, given):
    assert assert_is_bundle(trained)["format_version"] == MODEL_FORMAT
    moved = trained.rename(trained.with_name("moved#2"))
    for config, line in (("inference", "--data d"), ("generate", "")):
        run(moved / "configs" / f"{config}.yaml", f"{line} --output_dir o")
        assert Path(given.pop("model")) == moved


def test_the_bundle_generates(run):
    run(GENERATE, "generation --count 2 --seed 1 --output_dir o")
    assert len({path.read_bytes() for path in Path("o").rglob("*.vtp")}) == 2
