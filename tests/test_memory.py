"""Masks and meshes that are given in memory."""

import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
import pyvista
import SimpleITK
import torch
from made_masks import AFFINE, ball, nifti, organ, save, sphere, together
from monai.data import MetaTensor, list_data_collate
from monai.transforms import Activations, AsDiscrete, BorderPad, Flip, LoadImage, Orientation, Rotate90, Spacing
from scipy.spatial.transform import Rotation

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import LPS_TO_RAS, affine_from
from hndf_med.io.meshes import write_mesh
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.reading import Reading

OBLIQUE = affine_from(Rotation.from_euler("xyz", (0.3, -0.2, 0.5)).as_matrix() * (0.9, -1.1, 1.6), AFFINE[:3, 3])
OTHER = ball((36, 7, 6), 4)


def tensor(voxels, affine=AFFINE):
    return MetaTensor(torch.as_tensor(np.ascontiguousarray(voxels)), torch.from_numpy(LPS_TO_RAS @ affine))


def assert_same(shape, expected):
    assert np.array_equal(shape.surface.vertices, expected.surface.vertices)
    assert np.array_equal(shape.surface.faces, expected.surface.faces)
    assert shape.warnings == expected.warnings


@pytest.mark.parametrize("affine", [AFFINE, OBLIQUE], ids=["upright", "oblique"])
def test_all_forms_of_a_mask_give_one_surface(tmp_path, affine):
    path = save(tmp_path / "a.nii.gz", organ(), affine)
    loaded, expected = LoadImage(ensure_channel_first=True)(path), load_shape(path)
    in_lps = MetaTensor(loaded.as_tensor(), torch.from_numpy(LPS_TO_RAS) @ loaded.affine, {"space": "LPS"})
    one_hot = AsDiscrete(to_onehot=2)(loaded)
    forms = [
        *(str(path), nib.load(path), expected, LoadImage()(path), loaded, in_lps, loaded[None], loaded[0, ..., None]),
        *(loaded.to(kind) for kind in (torch.bool, torch.int64, torch.half, torch.bfloat16)),
        *(one_hot, one_hot.movedim(0, -1), list_data_collate([one_hot]), list_data_collate([one_hot]).argmax(1)),
        loaded.clone().requires_grad_(),
    ]
    for form in forms:
        assert_same(load_shape(form), expected)
    assert not expected.warnings and load_shape(loaded).name == load_shape(nib.load(path)).name == "a"

    for rounded in (SimpleITK.ReadImage(path), Orientation("SAR", labels=None)(loaded)):
        assert np.allclose(load_shape(rounded).surface.vertices, expected.surface.vertices, rtol=0, atol=1e-5)
    assert list(tmp_path.iterdir()) == [path]


def test_all_forms_of_a_mesh_give_one_surface(tmp_path):
    write_mesh(tmp_path / "a.vtp", sphere(20, (5, 6, 7)), space="RAS")
    expected, tagged = load_shape(tmp_path / "a.vtp"), pyvista.read(tmp_path / "a.vtp")
    untagged = pyvista.PolyData(tagged.points, tagged.faces)
    assert_same(load_shape(tagged), expected)
    assert_same(load_shape(expected.surface), expected)
    assert_same(load_shape(untagged, Reading(input_space="RAS")), expected)
    assert load_shape(untagged).space_assumed and not expected.space_assumed


def test_a_class_keeps_its_number_with_or_without_the_background():
    labels = tensor(2 * organ() + OTHER)[None]
    one_hot = AsDiscrete(to_onehot=4)(labels)
    for label in ("1", "2"):
        expected = load_shape(labels, Reading(labels=(label,)))
        for form in (one_hot, one_hot[1:]):
            assert_same(load_shape(form, Reading(labels=(label,))), expected)
    padded = load_shape(BorderPad(9)(one_hot), Reading(labels=("2",)))
    assert padded.surface.volume == pytest.approx(expected.surface.volume)
    with pytest.raises(InputError, match="holds labels 1, 2"):
        load_shape(one_hot)

    one_hot[0] = 0
    assert "channel 0 is empty" in load_shape(one_hot, Reading(labels=("2",))).warnings[0]


def test_overlapping_channels_are_each_whole():
    tumour = ball((17, 16, 13), 4)
    regions = tensor(np.stack([organ() > 0, tumour]))
    assert_same(load_shape(regions, Reading(labels=("1",))), load_shape(tensor(organ())))
    assert np.array_equal(
        load_shape(regions, Reading(labels=("2",))).surface.vertices, load_shape(tensor(tumour)).surface.vertices
    )


def test_scores_are_refused_with_advice_that_works():
    noise = np.random.default_rng(0).uniform(0.5, 3, organ().shape)
    logits = tensor((2.0 * organ() - 1) * noise)[None]
    both = torch.cat([-logits, logits])
    threshold, sigmoid = AsDiscrete(threshold=0.5), Activations(sigmoid=True)
    for scores, advice, mended in (
        (logits, r"Activations\(sigmoid=True\) and AsDiscrete\(threshold=0.5\)", threshold(sigmoid(logits))),
        (sigmoid(logits), r"AsDiscrete\(threshold=0.5\)", threshold(sigmoid(logits))),
        (both, r"AsDiscrete\(argmax=True\)", AsDiscrete(argmax=True)(both)),
        (both.softmax(0), r"AsDiscrete\(argmax=True\)", AsDiscrete(argmax=True)(both.softmax(0))),
    ):
        with pytest.raises(InputError, match=advice):
            load_shape(scores)
        assert_same(load_shape(mended), load_shape(tensor(organ())))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (organ(), "Bare voxels have no size"),
        (torch.from_numpy(organ()), "expected a MetaTensor"),
        (list_data_collate([tensor(organ())[None]] * 2), "decollate_batch"),
        (tensor(organ()[:, :, 13]), "single slice"),
        (tensor(np.stack([1 + 0 * organ(), 0 * organ()])), "is empty"),
        (sphere(20).with_vertices(np.full((642, 3), np.nan)), "not a number"),
        (nib.GiftiImage(), "expected a path"),
    ],
)
def test_what_is_no_mask_gets_a_message(source, message):
    with pytest.raises(InputError, match=message):
        load_shape(source)


@pytest.mark.parametrize("step", [lambda x: x, Flip(0), Rotate90(), BorderPad(3), Spacing(1.5, mode="nearest")])
def test_a_tensor_that_never_had_an_affine_is_warned_of(step):
    assert "placeholder" in load_shape(step(MetaTensor(organ()[None]))).warnings[0]
    assert not load_shape(step(tensor(organ()[None]))).warnings


def test_giving_a_tensor_the_scans_affine_mends_its_header(tmp_path):
    voxels = np.pad(organ(), 20)  # a small crop may truly have the identity
    nib.Nifti1Image(voxels, None).to_filename(tmp_path / "unplaced.nii")
    for path in (tmp_path / "unplaced.nii", save(tmp_path / "identity.nii", voxels, LPS_TO_RAS)):
        loaded = LoadImage(ensure_channel_first=True)(path)
        assert load_shape(loaded).warnings == load_shape(path).warnings != ()
        assert load_shape(Spacing(2, mode="nearest")(loaded)).warnings
        loaded.affine = LPS_TO_RAS @ AFFINE
        assert not load_shape(loaded).warnings


def test_pending_operations_are_carried_out_on_a_copy():
    mask = tensor(organ()[None]).float()
    lazy = BorderPad(2, lazy=True)(Flip(1, lazy=True)(mask))
    shape = load_shape(lazy)
    assert shape.grid.shape == (48, 40, 34) and len(lazy.pending_operations) == 2
    assert np.allclose(shape.surface.vertices, load_shape(mask).surface.vertices)


@pytest.mark.parametrize("side", ["left", "right"])
def test_the_side_is_the_patients_own_after_a_flip(side):
    """The patient's left organ, at the larger x, is the larger one. The inputs show the pair mirrored."""
    pair = (ball((10, 18, 15), 6) | ball((32, 18, 15), 8)).astype(np.uint8)
    meshes = [together(sphere(6, (-20 * sign, 0, 0)), sphere(8, (20 * sign, 0, 0))) for sign in (1, -1)]
    for true, mirrored in ((nifti(pair), nifti(pair[::-1])), (tensor(pair), tensor(pair[::-1])), meshes):
        expected = load_shape(true, Reading(side=side))
        mended = load_shape(mirrored, Reading(side=side, flip="left-right"))
        assert mended.surface.volume == pytest.approx(expected.surface.volume, rel=1e-3)
        assert np.allclose(mended.surface.box_centre, expected.surface.box_centre, atol=2.01)
        assert (mended.flip, expected.flip) == ("left-right", None)
        assert (mended.surface.volume > 1800) == (side == "left")


def test_a_volume_is_never_negative():
    mirrored = sphere(10).with_vertices(sphere(10).vertices * (-1, 1, 1))
    assert mirrored.volume == -mirrored.signed_volume == pytest.approx(sphere(10).volume)
    assert ((mirrored.outward_normals * mirrored.vertices).sum(1) > 9.9).all()


def test_a_nibabel_image_needs_no_other_library(tmp_path):
    script = (
        "import sys, nibabel; sys.modules.update(monai=None, pyvista=None, SimpleITK=None, torch=None)\n"
        "from hndf_med.shapes.load import load_shape; print(load_shape(nibabel.load(sys.argv[1])).name)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, save(tmp_path / "a.nii", organ())]).strip() == b"a"


def test_a_path_gets_its_data_sets_label_names_and_a_folder_is_one_patient(tmp_path):
    path = save(tmp_path / "labelsTr/a.nii.gz", (2 * organ() + OTHER).astype(np.uint8))
    (tmp_path / "dataset.json").write_text('{"labels": {"0": "background", "1": "spleen", "2": "pancreas"}}')
    save(tmp_path / "patient/spleen.nii.gz", OTHER.astype(np.uint8))
    expected = load_shape(save(tmp_path / "patient/pancreas.nii.gz", organ()))
    for source in (path, str(tmp_path / "patient")):
        assert_same(load_shape(source, Reading(organ="pancreas")), expected)
