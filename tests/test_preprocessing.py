import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from made_masks import ball, load, organ, save, sphere, torus
from monai.bundle import run
from monai.data import list_data_collate
from monai.transforms import Compose, DeleteItemsd, LoadImage, LoadImaged, Orientation

from hndf_med import transforms as ours
from hndf_med.geometry.spaces import apply_affine
from hndf_med.io.discovery import find_cases
from hndf_med.io.meshes import write_mesh
from hndf_med.io.tables import read_table
from hndf_med.jobs.preprocess import preprocess
from hndf_med.settings import SampleSettings
from hndf_med.shapes.cache import prepare
from hndf_med.shapes.reading import Reading
from hndf_med.shapes.samples import sdf_samples
from hndf_med.shapes.shape import Shape

FEW = SampleSettings(near=200, grid=6)
RECIPES = Path(__file__).parents[1] / "preprocessing"
CENTRE = np.array([40.0, -20.0, 300.0])


def errors_mm(samples, truth):
    """Each sample's error, and its true distance."""
    points = np.r_[samples.near[:, :3], samples.grid_points.reshape(-1, 3)]
    expected = truth(apply_affine(samples.to_patient, points))
    return np.abs(np.r_[samples.near[:, 3], samples.grid.ravel()] * samples.radius_mm - expected), np.abs(expected)


@pytest.mark.parametrize(
    ("surface", "truth"),
    [
        (sphere(30, CENTRE, levels=4), lambda x: np.linalg.norm(x - CENTRE, axis=1) - 30),
        (torus(30, 10), lambda x: np.hypot(np.hypot(x[:, 0], x[:, 1]) - 30, x[:, 2]) - 10),
    ],
    ids=["sphere", "torus"],
)
def test_samples_match_analytic_distances(surface, truth):
    samples = sdf_samples(Shape("a", surface), near=3000, grid=16)
    errors, distances = errors_mm(samples, truth)
    assert errors[:3000].max() < 0.04 and (errors < 0.04 + 0.02 * distances).all()
    assert 0.4 < (samples.near[:, 3] < 0).mean() < 0.6 and np.abs(samples.near[:, 3]).mean() < 0.04


def test_samples_of_a_mask_with_uneven_voxels_match_the_ball_it_shows(tmp_path):
    spacing, centre = np.array([0.9, 1.1, 1.6]), np.array([20.3, 17.2, 14.4])
    samples = sdf_samples(
        load(save(tmp_path / "a.nii", ball(centre, 16 / spacing).astype(np.uint8))), near=2000, grid=12
    )
    errors, _ = errors_mm(samples, lambda x: np.linalg.norm(x - (-20, 35, 110) - centre * spacing, axis=1) - 16)
    assert errors.mean() < 0.15 and errors.max() < 0.6


def test_the_cache_follows_content_and_settings(tmp_path, monkeypatch):
    def entries(name, **options):
        shape, samples = prepare(find_cases(tmp_path / name)[0], tmp_path / "cache", **{"sampling": FEW, **options})
        assert shape.name == name[0]
        return len(list((tmp_path / "cache").iterdir())), samples.near.tobytes(), shape.mask.voxels.tobytes()

    for name in ("a.nii", "b.nii"):
        save(tmp_path / name, organ())
    first = entries("a.nii")
    with monkeypatch.context() as patch:
        patch.setattr("hndf_med.shapes.cache.load_shape", None)
        assert entries("b.nii") == first
    next((tmp_path / "cache").iterdir()).write_bytes(b"damaged")
    assert entries("a.nii") == first
    assert entries("a.nii", reading=Reading(flip="up-down"))[0] == 2
    assert entries("a.nii", sampling=SampleSettings(near=200, grid=6, seed=1))[0] == 3
    save(tmp_path / "a.nii", organ()[::-1])
    assert entries("a.nii")[0] == 4


def test_preprocess_checks_each_case_and_its_folder_opens_without_vtk_or_itk(tmp_path):
    for name, voxels in (("whole", organ()), ("cut", organ()[:, :, :15]), ("empty", 0 * organ())):
        save(tmp_path / "in" / f"{name}.nii.gz", voxels)
    write_mesh(tmp_path / "in/mesh.ply", sphere(20))
    out = preprocess(tmp_path / "in", out=tmp_path / "out", sampling=FEW).folder
    statuses = {row["case"]: row["status"] for row in read_table(out / "summary.csv")}
    assert statuses == {"whole": "ok", "cut": "warning", "empty": "failed", "mesh": "ok"}
    saved, fresh = load(out / "cut.sdf.npz"), load(tmp_path / "in/cut.nii.gz")
    assert saved.warnings == fresh.warnings and saved.grid.shape == fresh.grid.shape
    assert np.array_equal(saved.cuts, fresh.cuts) and np.array_equal(saved.mask.voxels, fresh.mask.voxels)
    assert np.array_equal(saved.surface.vertices, fresh.surface.vertices)
    script = (
        "import sys; sys.modules.update(vtkmodules=None, SimpleITK=None, monai=None)\n"
        "from hndf_med.io.discovery import find_cases; from hndf_med.shapes.cache import prepare\n"
        "print([len(prepare(case, None)[1].near) for case in find_cases(sys.argv[1])])"
    )
    assert subprocess.check_output([sys.executable, "-c", script, out], text=True).strip() == "[200, 200, 200]"


def test_transforms_after_monais_own_give_what_the_commands_do(tmp_path):
    voxels = organ()[:, :, :20] * 2
    voxels[20:] *= 2
    voxels[1, 1, 1], voxels[40:, :5] = 2, 7
    path = save(tmp_path / "a.nii.gz", voxels)
    steps = [
        ours.SelectLabels([2, 4]),
        Orientation("SAR", labels=None),
        ours.CropToOrgan(3),
        ours.CleanMask(),
        ours.ExtractSurface(),
    ]
    expected = load(path, labels=[2, 4])
    for first in (LoadImage(ensure_channel_first=True), ours.LoadOrgan("all")):
        shape = Compose([first, *steps])(path)
        assert np.allclose(shape.surface.vertices, expected.surface.vertices, atol=1e-4)
        assert np.array_equal(shape.parts, expected.parts)
        assert (shape.name, shape.warnings, shape.notes) == ("a", expected.warnings, expected.notes)
    assert expected.warnings and expected.notes
    assert steps[0](LoadImage()(path)).shape == (1, *voxels.shape)


def test_dictionary_transforms_batch_and_repeat_with_a_seed(tmp_path):
    items = [{"label": save(tmp_path / f"{n}.nii", voxels)} for n, voxels in enumerate([organ(), organ()[::-1]])]
    steps = [LoadImaged("label"), ours.SelectLabelsd("label", 1), ours.CropToOrgand("label"), ours.CleanMaskd("label")]
    sampling = [ours.ExtractSurfaced("label"), ours.SampleNearSurfaced("label", 50), ours.SampleGridd("label", 4)]
    chain = Compose([*steps, *sampling, DeleteItemsd("label")])

    def batch(seed):
        chain.set_random_state(seed)
        return list_data_collate(list(map(chain, items)))

    assert batch(0)["label_near"].shape == (2, 50, 4) and batch(0)["label_grid"].shape == (2, 1, 4, 4, 4)
    assert torch.equal(batch(0)["label_near"], batch(0)["label_near"])
    assert not torch.equal(batch(0)["label_near"], batch(1)["label_near"])


def test_a_mesh_is_normalised_into_the_unit_sphere(tmp_path):
    write_mesh(tmp_path / "a.obj", sphere(30, CENTRE))
    item = Compose([ours.LoadShaped("mesh"), ours.NormalizeSurfaced("mesh")])({"mesh": tmp_path / "a.obj"})
    assert np.allclose(item["mesh_vertices"].norm(dim=1), 1, atol=1e-4)
    assert np.allclose(item["mesh_to_patient"][:3].numpy(), np.c_[30 * np.eye(3), CENTRE], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "file", "label"),
    [("pancreas_ct", "label0001", 1), ("liver_lits", "LiTS-0", 6), ("pancreas_panorama", "100000_00001", 4)],
)
def test_a_recipe_runs_on_part_of_a_download(tmp_path, name, file, label):
    lines = (RECIPES.parent / "data_manifests" / f"{name}.json").read_text().splitlines()
    short = [line.rstrip(",") if file in line else line for line in lines if ".nii.gz" not in line or file in line]
    (tmp_path / "short.json").write_text("\n".join(short))
    path = save(tmp_path / "in" / f"{file}.nii.gz", organ() * label + 9 * ball((5, 5, 5), 3).astype(np.uint8))
    folders = {"data": path.parent, "output_dir": tmp_path / "out", "manifest": tmp_path / "short.json"}
    run(config_file=str(RECIPES / f"{name}.yaml"), **{key: str(value) for key, value in folders.items()})
    assert np.allclose(load(tmp_path / "out").surface.vertices, load(path, labels=[label]).surface.vertices)


@pytest.mark.parametrize(("wanted", "kept"), [("liver", ["Case_1"]), ("pancreas", ["Case_1", "Case_2"])])
def test_the_abdomenct_recipe_lists_and_filters_multi_organ_maps(tmp_path, wanted, kept):
    voxels = organ() + (4 * ball((36, 7, 6), 4.5) + 2 * ball((5, 30, 24), 3)).astype(np.uint8)
    for number, (slices, spacing) in enumerate([(30, 6.0), (15, 6.0), (30, 1.0)], 1):  # sound, cut liver, tiny
        save(tmp_path / "Mask" / f"Case_{number}.nii.gz", voxels[:, :, :slices], np.diag([spacing] * 3 + [1.0]))
    out = tmp_path / "out"
    options = {"data": str(tmp_path / "Mask"), "output_dir": str(out), "organ": wanted, "max_spacing_mm": 7}
    run(config_file=str(RECIPES / "abdomenct_1k.yaml"), **options)
    assert [case.name for case in find_cases(out)] == kept
    assert len(find_cases(out / "manifest.json")) == len(read_table(out / "summary.csv")) == 3


def test_preprocess_warns_of_a_copy(tmp_path):
    for name in ("a.nii", "b.nii.gz"):
        save(tmp_path / "in" / name, organ())
    result = preprocess(tmp_path / "in", out=tmp_path / "out", sampling=FEW)
    assert [case.status for case in result.cases] == ["ok", "warning"]
