import pickle

import nibabel as nib
import numpy as np
import pytest
import pyvista
import SimpleITK as sitk
import torch
from examples import read_page, run_example
from monai.transforms import LoadImage

import hndf_med
from hndf_med import InputError
from hndf_med.io.masks import read_volume
from hndf_med.model.weights import write_state

pytestmark = pytest.mark.entry_points


@pytest.fixture(scope="module")
def model():
    return hndf_med.load_model("pancreas")


@pytest.fixture(scope="module")
def result(model, scans):
    return model.register(scans / "oblique.nii.gz")


@pytest.mark.parametrize("load", [str, nib.load, sitk.ReadImage, LoadImage(ensure_channel_first=True)])
def test_every_form_of_a_mask_gives_the_commands_mesh_and_no_file(
    load, model, scans, registered, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    found = model.register(load(str(scans / "oblique.nii.gz")))
    expected = hndf_med.read_mesh(registered / "meshes/oblique.vtp")
    assert found.status == "ok" and np.abs(found.surface.vertices - expected.vertices).max() < 1e-3
    assert not list(tmp_path.iterdir())


def test_a_result_has_its_scores_warp_and_mask(model, result, scans):
    scan = read_volume(scans / "oblique.nii.gz")
    overlap = 2 * (result.mask.voxels & scan.voxels).sum() / (result.mask.voxels.sum() + scan.voxels.sum())
    assert overlap == pytest.approx(result.scores.dice, abs=1e-3) and overlap > 0.98
    assert np.allclose(result.mask.affine, scan.affine)
    assert result.scores.volume_ml == pytest.approx(scan.voxels.sum() * scan.grid.voxel_mm3 / 1000, rel=0.02)
    assert np.abs(result.warp.to_template(result.surface.vertices) - model.template.vertices).max() < 0.05


@pytest.mark.parametrize("space", ["LPS", "RAS"])
def test_a_result_goes_to_pyvista_and_comes_back_in_its_place(model, result, space):
    mesh = result.to_pyvista(space)
    assert isinstance(mesh, pyvista.PolyData) and np.allclose(mesh["distance_mm"], result.distance_mm)
    assert np.allclose(mesh.points, result.surface.vertices * ((-1, -1, 1) if space == "RAS" else 1))
    again = model.register(mesh)
    assert (
        again.status == "ok" and np.linalg.norm(again.surface.vertices - result.surface.vertices, axis=1).mean() < 1.5
    )


def test_a_warning_shows_in_the_status_and_in_a_notebook(model, scans, tmp_path):
    image = nib.load(scans / "plain.nii.gz")
    image.slicer[:, :, :52].to_filename(tmp_path / "<b>.nii")
    cut = model.register(tmp_path / "<b>.nii")
    page = cut._repr_html_()
    assert cut.status == "warning" and not cut.seen.all()
    assert "cut off" in page and "data:image/png" in page and "&lt;b&gt;" in page and "<b>" not in page
    with pytest.raises(InputError, match="cut off"):
        model.sample(like=cut)


def test_it_works_inside_a_networks_inference_loop(result, scans):
    with torch.inference_mode(), torch.autocast("cpu"):
        model = hndf_med.load_model("pancreas")
        found, sample = model.register(scans / "oblique.nii.gz"), model.sample(seed=2)
    assert np.array_equal(found.surface.vertices, result.surface.vertices)
    assert np.array_equal(sample.surface.vertices, model.sample(seed=2).surface.vertices)


def test_a_sample_is_what_generate_writes_and_survives_pickling(model, tmp_path):
    written = hndf_med.generate(model=model, count=2, seed=5, out=tmp_path) / "meshes/sample_00001.vtp"
    sample = pickle.loads(pickle.dumps(model)).sample(5, number=1)
    assert np.array_equal(sample.surface.vertices, hndf_med.read_mesh(written).vertices)
    assert np.abs(sample.warp.to_patient(model.template.vertices) - sample.surface.vertices).max() < 1e-3
    assert sample.mask(2).voxels.sum() * 8 == pytest.approx(sample.surface.volume, rel=0.02)


def test_an_interrupted_generate_keeps_what_it_made_and_makes_the_rest(tmp_path, monkeypatch):
    model, made = hndf_med.load_model("pancreas"), []

    def sample(seed, *, number, **options):
        if number == 1 and 1 not in made:
            made.append(number)
            raise KeyboardInterrupt
        made.append(number)
        return hndf_med.Model.sample(model, seed, number=number, **options)

    monkeypatch.setattr(model, "sample", sample)
    with pytest.raises(KeyboardInterrupt):
        hndf_med.generate(model=model, count=2, out=tmp_path)
    hndf_med.generate(model=model, count=2, out=tmp_path)
    assert sorted(made) == [0, 1, 1] and len(list(tmp_path.glob("meshes/*"))) == 2


def test_weights_that_are_not_finite_are_never_saved(tmp_path):
    with pytest.raises(InputError, match="not finite"):
        write_state(tmp_path / "model.pt", "model", 2, {"inner": {"weights": [torch.tensor([1, torch.nan])]}})
    assert not list(tmp_path.iterdir())


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_example(read_page("python"))
    assert names["hybrid"].dice > 0.9 and names["in_second"].shape == (3,)
