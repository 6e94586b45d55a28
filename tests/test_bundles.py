import json
import shlex
import shutil
import sys
from functools import wraps
from importlib import import_module
from pathlib import Path

import fire
import monai.bundle
import numpy as np
import pytest
import torch
import yaml
from monai.data import Dataset
from monai.inferers import DiffusionInferer, Inferer
from monai.networks.nets import DiffusionModelUNet
from monai.networks.schedulers import Scheduler
from monai.transforms import Compose

import hndf_med
from hndf_med.bundle import steps, workflow
from hndf_med.generation.files import save_generator
from hndf_med.generation.generator import Generator
from hndf_med.jobs.bundle_files import write_bundle
from hndf_med.model.bundles import BUNDLES
from hndf_med.model.weights import GENERATOR_FILE, MODEL_FILE, MODEL_FORMAT, save_anatomy
from hndf_med.settings import DiffusionSettings, FitSettings

pytestmark = [pytest.mark.entry_points, pytest.mark.filterwarnings("ignore:parsing config_file")]

TRAIN, REGISTER, TRAIN_GENERATOR, GENERATE = (
    BUNDLES / bundle / "configs" / f"{name}.yaml"
    for bundle in ("representation", "diffusion")
    for name in ("train", "inference")
)
METADATA_KEYS = {
    *("schema", "version", "monai_version", "pytorch_version", "numpy_version", "required_packages_version"),
    *("task", "description", "authors", "copyright", "network_data_format"),
}
TENSOR_KEYS = {
    "type",
    "format",
    "num_channels",
    "spatial_shape",
    "dtype",
    "value_range",
    "is_patch_data",
    "channel_def",
}


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch, tmp_path):
    """MONAI leaves each bundle that it has run on the path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(workflow._Workflow, "initialised", False)


def run(config, line):
    """`python -m monai.bundle run`, without the seconds that a new process takes to import MONAI."""
    fire.Fire(monai.bundle.run, [*shlex.split(line), "--config_file", str(config), "--logging_file", "False"])


@pytest.fixture
def given(monkeypatch):
    """Stands in for the steps, and holds the arguments that the last one got."""
    seen = {}
    places = [(steps, name) for name in ("register_dataset", "train_representation", "train_diffusion")]
    for module, name in [*places, (import_module("hndf_med.jobs.generate"), "generate")]:
        monkeypatch.setattr(module, name, wraps(getattr(module, name))(lambda **options: seen.update(options)))
    Path("d.nii").touch()
    return seen


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder whose networks have other sizes than the shipped ones: a liver's, with its landmarks and its guide."""
    folder = tmp_path_factory.mktemp("trained") / "my model"
    anatomy = hndf_med.load_model("liver").anatomy
    generator = Generator(anatomy.only, 3, DiffusionSettings(channels=(8, 8), timesteps=5))
    save_anatomy(anatomy, folder / MODEL_FILE)
    save_generator(generator, folder / GENERATOR_FILE)
    write_bundle(folder, anatomy, generator)
    return folder


@pytest.fixture(params=["representation", "diffusion", "trained"])
def bundle(request):
    return request.getfixturevalue("trained") if request.param == "trained" else BUNDLES / request.param


def vertices(path):
    return hndf_med.read_mesh(Path(path)).vertices


def test_a_bundle_has_its_files_and_the_metadata_that_monais_schema_asks_for(bundle):
    assert (bundle / "LICENSE").is_file() and (bundle / "docs/README.md").is_file()
    metadata = json.loads((bundle / "configs/metadata.json").read_text())
    tensors = metadata["network_data_format"]
    assert metadata.keys() >= METADATA_KEYS
    assert tensors["inputs"]["image"].keys() >= TENSOR_KEYS and tensors["outputs"]["pred"].keys() >= TENSOR_KEYS
    assert metadata["required_packages_version"]["hndf-med"] == hndf_med.__version__


@pytest.mark.parametrize("name", ["train", "inference"])
def test_a_json_config_holds_what_its_yaml_does(bundle, name):
    """After a change to a shipped config, run hndf_med.jobs.bundle_files.write_json_twins on its bundle."""
    configs = bundle / "configs"
    assert json.loads((configs / f"{name}.json").read_text()) == yaml.safe_load((configs / f"{name}.yaml").read_text())


@pytest.mark.parametrize("workflow_type", ["train", "inference"])
def test_monai_loads_the_network_with_every_weight(bundle, workflow_type):
    network = monai.bundle.load(name=bundle.name, bundle_dir=bundle.parent, workflow_type=workflow_type, device="cpu")
    stored, loaded = torch.load(bundle / MODEL_FILE, weights_only=True), network.state_dict()
    assert isinstance(network, torch.nn.Module) and stored.keys() == loaded.keys()
    assert all(torch.equal(stored[key].to(value.dtype), value) for key, value in loaded.items())
    if isinstance(network, hndf_med.Model):
        assert network.hash == hndf_med.load_model(bundle).hash


def test_the_network_that_monai_loads_registers_and_gives_the_templates_distances(scans, registered):
    network = monai.bundle.load(name="representation", bundle_dir=BUNDLES, device="cpu")
    assert np.array_equal(
        network.register(scans / "plain.nii.gz").surface.vertices, vertices(registered / "meshes/plain.vtp")
    )
    template = network.organ_model.template
    outside = template.vertices + 0.02 * template.vertex_normals
    distances = network(torch.tensor(np.stack([template.vertices.T, outside.T]), dtype=torch.float32))
    assert distances.mean((1, 2)).tolist() == pytest.approx([0, 0.02], abs=0.004)


def test_monai_verifies_the_networks_inputs_and_outputs(bundle):
    configs = bundle / "configs"
    pairs = [("inference.yaml", "metadata.json"), ("generate.yaml", "generator_metadata.json")]
    for config, metadata in pairs if (configs / "generate.yaml").exists() else pairs[:1]:
        options = {"config_file": str(configs / config), "meta_file": str(configs / metadata), "device": "cpu"}
        monai.bundle.verify_net_in_out("network_def", **options)
        with pytest.raises(ValueError, match="output channel"):
            wrong = {"_meta_::network_data_format::outputs::pred::num_channels": 7}
            monai.bundle.verify_net_in_out("network_def", **options, **wrong)


def test_the_configs_declare_monais_own_kinds_of_component(scans):
    def parsed(config, *names):
        parser = monai.bundle.ConfigParser()
        parser.read_config(config)
        parser.update({"data": str(scans), "model": "pancreas"})
        return [parser.get_parsed_content(name) for name in names]

    preprocessing, dataset, inferer = parsed(REGISTER, "preprocessing", "dataset", "inferer")
    assert isinstance(preprocessing, Compose) and isinstance(dataset, Dataset) and isinstance(inferer, Inferer)
    assert parsed(TRAIN, "dataset")[0][0]["label_near"].shape == (20_000, 4)
    for config in (GENERATE, TRAIN_GENERATOR):
        network, scheduler, inferer = parsed(config, "network_def", "scheduler", "inferer")
        assert isinstance(network.unet, DiffusionModelUNet)
        assert isinstance(scheduler, Scheduler) and isinstance(inferer, DiffusionInferer)


def test_the_bundle_registers_as_the_command_does(scans, registered):
    run(REGISTER, f"registration --data {scans} --output_dir o")
    for file in ("meshes/plain.vtp", "meshes/oblique.vtp", "summary.csv"):
        assert Path("o", file).read_bytes() == (registered / file).read_bytes()


def test_a_transform_that_is_added_to_the_preprocessing_changes_the_result(scans, registered):
    config = yaml.safe_load(REGISTER.read_text())
    erode = "$lambda mask: -torch.nn.functional.max_pool3d(-mask.float(), 3, 1, 1)"
    config["preprocessing"]["transforms"].insert(1, {"_target_": "Lambdad", "keys": "label", "func": erode})
    Path("mine.yaml").write_text(yaml.safe_dump(config))
    run("mine.yaml", f"--data {scans / 'plain.nii.gz'} --output_dir o")
    eroded, whole = (hndf_med.read_mesh(Path(folder, "meshes/plain.vtp")) for folder in ("o", registered))
    assert 0.5 < eroded.volume / whole.volume < 0.8


def test_the_bundle_generates_as_the_command_does_with_its_own_weights_and_scheduler():
    hndf_med.generate(model="pancreas", count=1, seed=1, out="command")
    run(GENERATE, "generation --count 1 --seed 1 --output_dir same")
    run(GENERATE, "generation --count 1 --seed 1 --output_dir shorter --scheduler::num_train_timesteps 6")

    copy = shutil.copytree(GENERATE.parents[1], "copy", ignore=shutil.ignore_patterns("liver.pt"))
    state = torch.load(Path(copy, MODEL_FILE), weights_only=True)
    torch.save({key: value * (0 if ".unet.out." in key else 1) for key, value in state.items()}, Path(copy, MODEL_FILE))
    run(Path(copy, "configs/inference.yaml"), "generation --count 1 --seed 1 --output_dir silenced")

    command, *others = (
        vertices(f"{out}/meshes/sample_00000.vtp") for out in ("command", "same", "shorter", "silenced")
    )
    same, shorter, silenced = (np.abs(other - command).mean() for other in others)
    assert same == 0 and shorter > 0.001 and silenced > 0.5


def test_the_network_that_is_declared_is_the_one_that_runs(given):
    flow = monai.bundle.create_workflow(
        config_file=str(REGISTER),
        workflow_type="infer",
        logging_file=False,
        data="d.nii",
        output_dir="o",
        model="liver",
    )
    flow.run()
    assert given["network"] is flow.network_def and given["network"].hash == hndf_med.load_model("liver").hash


def test_a_scripts_own_arguments_are_not_taken_for_overrides(monkeypatch, given):
    monkeypatch.setattr(sys, "argv", ["mine.py", "--seed", "99", "--output_dir", "x"])
    monai.bundle.run(config_file=str(GENERATE), logging_file=False, seed=1, output_dir="wanted")
    assert (given["seed"], given["out"]) == (1, "wanted")


def test_a_config_leaves_the_defaults_as_they_are(given):
    run(REGISTER, "registration --data d.nii --output_dir o")
    assert given["inferer"].fit == FitSettings() and given["outputs"] == steps.Outputs()
    run(TRAIN_GENERATOR, "training --data d.nii --output_dir o --model pancreas")
    shipped = hndf_med.load_model("pancreas").sampler.generator
    assert (given["network"].unet_options, given["network"].noise) == (shipped.unet_options, shipped.noise)


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        ("--masks false", "outputs.masks", False),
        ("--masks=true", "outputs.masks", True),
        ("--masks", "outputs.masks", True),
        ("--situs-inversus no", "inferer.situs_inversus", False),
        ("--label 4,5", "choice.reading.labels", ("4", "5")),
        ("--label [4,5]", "choice.reading.labels", ("4", "5")),
        ("--label 'left lobe'", "choice.reading.labels", ("left lobe",)),
        ("--landmarks ./run#2", "landmarks", "./run#2"),
        ("--landmarks 2024", "landmarks", "2024"),
        ("--landmarks a,b", "landmarks", "a,b"),
        ("--vertices 2000", "vertices", 2000),
        ("--vertices $2*1000", "vertices", 2000),
        ("--hybrid::steps 7", "inferer.fit.hybrid.steps", 7),
        ("--hybrid#grid false", "inferer.fit.hybrid.grid", False),
    ],
)
def test_an_override_means_what_was_typed(line, name, value, given):
    run(REGISTER, f"registration --data d.nii --output_dir o {line}")
    first, *rest = name.split(".")
    found = given[first]
    for attribute in rest:
        found = getattr(found, attribute)
    assert found == value


def test_commas_part_inputs_unless_such_a_path_exists(given):
    for file in ("a/1.nii", "b/2.nii"):
        Path(file).parent.mkdir()
        Path(file).touch()
    run(REGISTER, "--data a,b --output_dir o")
    assert [item["label"].name for item in given["dataset"].data] == ["1", "2"]
    Path("a").rename("a,b")
    run(REGISTER, "--data a,b --output_dir o")
    assert [item["label"].name for item in given["dataset"].data] == ["1"]


def test_the_unet_that_is_trained_is_the_declared_one(given):
    line = "--data d.nii --output_dir o --model pancreas --diffusion::channels 16,32 --unet::num_res_blocks 2"
    run(TRAIN_GENERATOR, f"{line} --scheduler::schedule sigmoid_beta")
    assert given["network"].unet.block_out_channels == (16, 32) and given["network"].unet.num_res_blocks == (2, 2)
    assert given["network"].noise == {"timesteps": DiffusionSettings.timesteps, "schedule": "sigmoid_beta"}


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("--data d.nii --representation::epoch 1", "Did you mean epochs"),
        ("--data d.nii --representation::epochs many", "cannot be many"),
        ("--data d.nii --side middle", "cannot be middle"),
        ("--data d.nii --label 4 5", "commas"),
        ("--data d.nii --landmarks 1.10", "Start the path with"),
        ("--label 1", "--data has no default"),
    ],
)
def test_a_wrong_override_is_refused_in_one_line(line, complaint, given):
    with pytest.raises(SystemExit, match=f"^error: .*{complaint}[^\n]*$"):
        run(TRAIN, f"training --output_dir o {line}")
    assert not given


def test_the_jobs_own_errors_are_one_line_and_failed_cases_give_status_1():
    with pytest.raises(SystemExit, match=r"^error: gone.nii: [^\n]*$"):
        run(REGISTER, "--data gone.nii --output_dir o")
    Path("bad.nii").write_text("not a mask")
    with pytest.raises(SystemExit, match=r"^1$"):
        run(REGISTER, "--data bad.nii --output_dir o")


def test_the_papers_recipe_overlays_both_configs(given):
    run([str(TRAIN), str(TRAIN.with_name("paper.yaml"))], "training --data d.nii --output_dir o")
    assert [decoder.stage.decoder for decoder in given["network"].organ_model.flow.decoders] == ["mlp"] * 3
    run([str(REGISTER), str(TRAIN.with_name("paper.yaml"))], "registration --data d.nii --output_dir o")
    fit = given["inferer"].fit
    assert fit.hybrid.steps and fit.hybrid.grid and not fit.levels
    assert len(given["dataset"].transform.transforms) == 5  # with both samplers


def test_a_trained_folder_uses_its_own_weights_wherever_it_is_moved(trained, given):
    moved = Path(shutil.copytree(trained, "moved#2"))
    assert json.loads((moved / "configs/metadata.json").read_text())["format_version"] == MODEL_FORMAT
    run(f"./{moved}/configs/inference.yaml", "--data d.nii --output_dir o")
    assert given["network"].files[0] == (moved / MODEL_FILE).resolve() and given["network"].organ == "liver"
    run(f"./{moved}/configs/generate.yaml", "--output_dir o")
    assert given["model"].sampler.hash == hndf_med.load_model(moved).sampler.hash
