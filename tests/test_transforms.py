"""The transforms among MONAI's own: inversion, data sets, loaders, and the commands' results."""

import pickle
from dataclasses import fields, is_dataclass

import nibabel as nib
import numpy as np
import pytest
import torch
from examples import read_page, run_example
from made_masks import AFFINE, ball, nifti, organ, save, sphere, together
from monai import transforms as theirs
from monai.data import CacheDataset, DataLoader, Dataset, PersistentDataset, decollate_batch
from monai.data.utils import pickle_hashing
from monai.transforms import Compose
from monai.utils import set_determinism
from scipy.spatial.transform import Rotation

from hndf_med import load_model
from hndf_med import transforms as ours
from hndf_med.errors import InputError
from hndf_med.geometry.distance import distance_to
from hndf_med.geometry.spaces import LPS_TO_RAS, affine_from
from hndf_med.io.cases import Case
from hndf_med.io.meshes import read_mesh, write_mesh
from hndf_med.settings import SampleSettings
from hndf_med.shapes.cache import prepare
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.prepared import write_prepared
from hndf_med.shapes.reading import Reading

pytestmark = pytest.mark.entry_points

TILTED = affine_from(Rotation.from_euler("xyz", (1.3, -0.2, 2.5)).as_matrix() * (0.9, -1.1, 1.6), AFFINE[:3, 3] / 7)
FEW = SampleSettings(near=100, grid=4, seed=3)


def label_map():
    """An organ in two parts, 2 and 4, with a speck and a cavity, and another organ, 7."""
    voxels = organ() * 2
    voxels[20:] *= 2
    voxels[1, 1, 1], voxels[17, 16, 13] = 2, 0
    return voxels + 7 * ball((37, 6, 6), 3).astype(np.uint8)


def assert_equal(found, expected):
    if is_dataclass(expected):
        for field in fields(expected):
            assert_equal(getattr(found, field.name), getattr(expected, field.name))
    else:
        assert np.array_equal(found, expected)


def preprocessing(*between, **reading):
    return Compose(
        [
            ours.LoadOrgand("label", stored_samples=True, **reading),
            *between,
            ours.CleanMaskd("label"),
            ours.ExtractSurfaced("label"),
            ours.NormalizeSurfaced("label"),
            ours.SampleNearSurfaced("label", FEW.near, seed=FEW.seed),
            ours.SampleGridd("label", FEW.grid),
        ]
    )


def first_cause(call, *arguments):
    """Compose hides an error behind one of its own."""
    with pytest.raises(RuntimeError) as caught:
        call(*arguments)
    error = caught.value
    while isinstance(error, RuntimeError):
        error = error.__cause__
    return str(error)


@pytest.mark.parametrize("mending", [{}, {"side": "left", "flip": "left-right", "input_space": "RAS"}])
def test_one_compose_gives_the_commands_results_for_every_kind_of_case(tmp_path, mending):
    two_forms = nifti(label_map(), TILTED)
    two_forms.set_qform(LPS_TO_RAS @ AFFINE, code=1)
    two_forms.to_filename(tmp_path / "forms.nii")
    nifti(label_map()[:, :, :17], TILTED, nib.Nifti2Image).to_filename(tmp_path / "cut.nii")  # in double precision
    save(tmp_path / "placeholder.nii", np.pad(label_map(), 20), LPS_TO_RAS)
    save(tmp_path / "pair.nii", (2 * ball((10, 18, 15), 6) + 4 * ball((32, 18, 15), 8)).astype(np.uint8))
    write_mesh(tmp_path / "pair.stl", together(sphere(6, (-20, 0, 0)), sphere(8, (20, 0, 0))))
    if not mending:
        other_samples = SampleSettings(near=30, grid=3)
        write_prepared(tmp_path / "a.sdf.npz", *prepare(Case("a", tmp_path / "pair.stl"), None, sampling=other_samples))

    for path in tmp_path.iterdir():
        case = Case("patient", path)
        found = ours.shape_and_samples(preprocessing(labels=[2, 4], **mending)({"label": case}))
        expected = prepare(case, None, Reading(labels=("2", "4"), **mending), FEW)
        assert_equal(found[0], expected[0])
        assert_equal(found[1], expected[1])


def test_a_transform_between_loading_and_cleaning_takes_effect(tmp_path):
    def dilated(mask):
        return torch.nn.functional.max_pool3d(mask.float(), 3, stride=1, padding=1)

    path = save(tmp_path / "a.nii", organ())
    shape, _ = ours.shape_and_samples(preprocessing(theirs.Lambdad("label", dilated))({"label": path}))
    whole = load_shape(dilated(theirs.LoadImage(ensure_channel_first=True)(path)))
    assert np.allclose(shape.surface.vertices, whole.surface.vertices)
    assert shape.surface.volume > 1.3 * load_shape(path).surface.volume

    coarse = preprocessing(theirs.Spacingd("label", 2.0, mode="nearest"))({"label": path})["label"]
    assert np.allclose(coarse.mask.grid.spacing_mm, 2) and not coarse.warnings
    assert np.allclose(coarse.surface.box_centre, load_shape(path).surface.box_centre, atol=1)


def test_a_map_of_several_organs_is_never_merged_unasked(tmp_path):
    mask = theirs.LoadImage(ensure_channel_first=True)(save(tmp_path / "a.nii", label_map()))
    for steps in ([ours.CleanMask()], [ours.CropToOrgan(), ours.CleanMask()], [ours.ExtractSurface()]):
        assert "holds labels 2, 4, 7" in first_cause(Compose(steps), mask)
    chosen = Compose([ours.SelectLabels([2, 4]), ours.CropToOrgan(), ours.CleanMask()])(mask)
    assert chosen.unique().tolist() == [0, 2, 4] and torch.equal(chosen, ours.CleanMask(label=[2, 4])(mask))

    prediction = ours.SelectLabels([2, 4])(mask).copy_(mask)  # other labels, under the same metadata
    assert "holds labels 2, 4, 7" in first_cause(Compose(ours.CleanMask()), prediction)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_prediction_is_inverted_across_our_transforms(tmp_path, lazy):
    path = save(tmp_path / "a.nii", label_map(), TILTED)
    forward = Compose(
        [
            theirs.LoadImaged("label", ensure_channel_first=True),
            theirs.Flipd("label", 1),
            ours.SelectLabelsd("label", [2, 4]),
            ours.CropToOrgand("label", 4),
            theirs.Rotate90d("label"),
            ours.CleanMaskd("label"),
            theirs.SpatialPadd("label", (40, 40, 40)),
        ],
        lazy=lazy,
    )
    (item,) = decollate_batch(next(iter(DataLoader(Dataset([{"label": path}], forward)))))
    assert item["label"].meta["filename_or_obj"] == str(path) and "speck" in item["label"].meta["notes"]

    item["pred"] = theirs.AsDiscrete(to_onehot=5)(item["label"])
    back = theirs.Invertd("pred", forward, orig_keys="label")(item)["pred"]
    assert np.array_equal(back[1:].sum(0), organ()) and np.allclose(back.affine, nib.load(path).affine, atol=1e-5)
    assert not back.applied_operations and back.meta["notes"] == ""
    assert np.array_equal(forward.inverse(item)["label"][0] > 0, organ())


@pytest.mark.parametrize("flip", [None, "up-down"])
def test_loading_is_inverted_onto_the_files_grid(tmp_path, flip):
    path = save(tmp_path / "a.nii", label_map(), TILTED)
    forward = Compose([ours.LoadOrgand("label", 7, flip=flip), ours.CleanMaskd("label")])
    back = forward.inverse(forward({"label": path}))["label"]
    assert np.array_equal(back[0], 7 * (label_map() == 7)) and np.allclose(back.affine, nib.load(path).affine)


@pytest.mark.filterwarnings("error:Corrupt cache")
@pytest.mark.parametrize("holds_mask", [False, True])
def test_a_persistent_cache_hits_and_gives_the_same_shape(tmp_path, holds_mask):
    items = [{"label": save(tmp_path / "a.nii", label_map(), TILTED)}]
    never_flips = [theirs.RandFlipd("label", prob=0)] if holds_mask else []

    def read():
        transform = preprocessing(*never_flips, labels=[2, 4])
        dataset = PersistentDataset(
            items, transform, tmp_path / "cache", hash_transform=pickle_hashing, track_meta=holds_mask
        )
        return ours.shape_and_samples(dataset[0])

    first = read()
    items[0]["label"].unlink()
    for found, expected in zip(read(), first, strict=True):
        assert_equal(found, expected)


def test_a_cache_that_dropped_the_affine_never_gives_a_wrong_size(tmp_path):
    items = [{"label": save(tmp_path / "a.nii", organ())}]
    dataset = PersistentDataset(items, preprocessing(theirs.RandFlipd("label", prob=1)), tmp_path / "cache")
    assert not dataset[0]["label"].warnings
    assert "track_meta=True" in dataset[0]["label"].warnings[0]


def test_shapes_come_through_workers_as_a_list(tmp_path):
    items = [{"label": save(tmp_path / f"{name}.nii", organ())} for name in "ab"]
    (batch,) = DataLoader(CacheDataset(items, preprocessing(), progress=False), batch_size=2, num_workers=1)
    assert batch["label_near"].shape == (2, FEW.near, 4) and [shape.name for shape in batch["label"]] == ["a", "b"]
    assert_equal(batch["label"][0], load_shape(items[0]["label"]))


@pytest.mark.filterwarnings("error:Corrupt cache")
def test_registerd_gives_the_commands_mesh_in_a_spawned_worker_and_from_a_cache(tmp_path, scans, registered):
    path = tmp_path / "plain.nii.gz"
    path.write_bytes((scans / path.name).read_bytes())
    register = Compose([theirs.LoadImaged("label"), ours.Registerd("label", model="pancreas")])
    dataset = PersistentDataset([{"label": path}], register, tmp_path / "cache", hash_transform=pickle_hashing)
    (batch,) = DataLoader(dataset, num_workers=1, multiprocessing_context="spawn", timeout=300)

    expected = read_mesh(registered / "meshes/plain.vtp")
    assert np.array_equal(batch["label_mesh_vertices"][0], expected.vertices)
    assert np.array_equal(batch["label_mesh_faces"][0], expected.faces)
    assert (batch["label_status"], batch["label_warnings"]) == (["ok"], [""]) and batch["label_dice"] > 0.95

    path.unlink()
    register = Compose([theirs.LoadImaged("label"), ours.Registerd("label", model="pancreas")])
    again = PersistentDataset([{"label": path}], register, tmp_path / "cache", hash_transform=pickle_hashing)[0]
    assert torch.equal(again["label_mesh_vertices"], batch["label_mesh_vertices"][0])


def test_a_doubtful_registration_is_announced(scans):
    mask = theirs.LoadImage()(scans / "plain.nii.gz")
    mask[2:22, 2:22, 2:22] = 1
    with pytest.warns(ours.RegistrationWarning, match="plain: .*left out"):
        item = ours.Registerd("label", load_model("pancreas"))({"label": mask})
    assert item["label_status"] == "warning" and "left out" in item["label_warnings"] and item["label"] is mask


def test_synthetic_masks_are_whole_organs_of_one_size():
    model = load_model("pancreas")
    masks = ours.SyntheticMasks(model, 2, spatial_size=(80, 64, 64), spacing_mm=(3, 3, 2.5), seed=5)
    (batch,) = DataLoader(masks, batch_size=2, num_workers=1)
    assert batch["label"].shape == (2, 1, 80, 64, 64) and not torch.equal(*batch["label"])

    mask = pickle.loads(pickle.dumps(masks))[1]["label"]
    assert torch.equal(mask, batch["label"][1]) and np.allclose(mask.affine.diagonal(), (3, 3, 2.5, 1))
    shape, truth = load_shape(mask), model.sample(5, number=1).surface
    assert shape.surface.volume == pytest.approx(truth.volume, rel=0.05) and not shape.warnings
    assert np.allclose(shape.surface.box_centre, truth.box_centre, atol=2)


def test_a_synthetic_organ_is_replaced_and_never_cropped():
    model = load_model("pancreas")
    with pytest.raises(InputError, match=r"does not fit 32 x 32 x 32 voxels .* `spatial_size=\("):
        ours.SyntheticMasks(model, 1, spatial_size=32, spacing_mm=2)

    def length(surface):
        return np.ptp(surface.vertices[:, 0])

    number = next(
        number for number in range(20) if length(model.sample(number=number).surface) > length(model.template) + 3
    )
    size = (int(length(model.template) / 3) + 2, 80, 80)
    with pytest.warns(UserWarning, match="is replaced"):
        mask = ours.SynthesizeMask(model, spatial_size=size, spacing_mm=3)(number)[0]
    assert mask.sum() == mask[1:-1, 1:-1, 1:-1].sum() > 0


def test_the_monai_page_goes_from_a_network_to_a_mesh(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        names = run_example(read_page("monai"))
    finally:
        set_determinism(None)

    truth = load_model("pancreas").sample(1).surface
    assert names["item"]["pred_status"] == "ok" and names["batch"]["label_status"] == ["ok"]
    assert distance_to(truth, read_mesh("pancreas.vtp").vertices).mean() < 1.5
