"""Which voxels are the organ: odd values, regions, and the labels that lie against it."""

import json

import numpy as np
import pytest
from made_masks import AFFINE, ball, organ, save
from scipy import ndimage

from hndf_med.errors import InputError
from hndf_med.geometry.volume import Volume
from hndf_med.io.cases import Case
from hndf_med.io.labels import EmptyMaskError
from hndf_med.io.manifests import dataset_file, label_names_of, read_manifest
from hndf_med.io.masks import write_volume
from hndf_med.io.neighbours import Kin, kin

LUMP = ball((8, 16, 13), 5)  # half in the organ
WITH_LUMP = np.where(LUMP, 2, organ()).astype(np.uint8)
WHOLE = np.count_nonzero(WITH_LUMP)
ALONE = np.count_nonzero(WITH_LUMP == 1)


def read(path, names=(), **options):
    return Case("a", path, label_names=names).read_organ(**options)


def size(found):
    return np.count_nonzero(found.labels.voxels)


@pytest.mark.parametrize(("background", "value"), [(0, 1 / 255), (0, 14.25), (-1, 1), (0, -1), (-1024, 0), (0.5, 7.5)])
def test_any_two_values_are_a_mask(tmp_path, background, value):
    found = read(save(tmp_path / "a.nii", np.where(organ(), value, background).astype(np.float32)))
    assert size(found) == organ().sum()
    assert f"took the value {value:.4g} as the organ" in found.notes[0]


def test_scaled_labels_are_not_called_empty(tmp_path):
    with pytest.raises(InputError, match="whole numbers"):
        read(save(tmp_path / "a.nii", WITH_LUMP / 255))
    with pytest.raises(EmptyMaskError):
        read(save(tmp_path / "a.nii", 0 * WITH_LUMP))


@pytest.mark.parametrize(("value", "dtype"), [(255, "u1"), (255, "f4"), (100, "i2"), (5, "u1"), (1, "f4")])
@pytest.mark.parametrize("shift", [(0.5, 0.5, 0.5), (0.3, 0.6, 0.2)])
def test_an_interpolated_mask_is_refused_whichever_label_is_chosen(tmp_path, value, dtype, shift):
    path = save(tmp_path / "a.nii", ndimage.shift(organ().astype(dtype) * value, shift, order=1))
    for labels in ([], ["all"], [value]):
        with pytest.raises(InputError, match="nearest-neighbour interpolation"):
            read(path, labels=labels)


def test_interpolation_along_one_axis_is_noticed_but_real_walls_are_not(tmp_path):
    with pytest.raises(InputError, match="interpolation"):
        read(save(tmp_path / "a.nii", ndimage.shift(organ() * 255, (0, 0, 0.5), order=1)), labels=["all"])

    for labels in (organ() + ndimage.binary_erosion(organ()), np.where(LUMP, 63, organ() * 252)):
        found = read(save(tmp_path / "a.nii", labels.astype(np.uint8)), labels=["all"])
        assert size(found) == np.count_nonzero(labels)


@pytest.mark.parametrize(
    ("name", "relation"),
    [
        ("LiverTumor_2", Kin.OWN),
        ("hepatic lesion", Kin.OWN),
        ("liver left lobe", Kin.OWN),
        ("Tumour", Kin.LESION),
        ("colon cancer", Kin.OTHER),
        ("liver_vessels", Kin.OTHER),
        ("gall bladder", Kin.OTHER),
        ("Segment_2", Kin.UNKNOWN),
        ("", Kin.UNKNOWN),
    ],
)
def test_what_a_name_is_to_the_liver(name, relation):
    assert kin(name, "liver") is relation


def test_a_tumour_is_joined_unless_the_user_chose_the_labels(tmp_path):
    path = save(tmp_path / "a.nii", WITH_LUMP)
    names = [(1, "pancreas"), (2, "cancer")]

    joined = read(path, names, organ="pancreas")
    assert size(joined) == WHOLE and joined.labels.voxels.max() == 1
    assert joined.warnings == () and "joined label 2 (cancer)" in joined.notes[0]

    for labels in (["pancreas"], [1]):
        alone = read(path, names, organ="pancreas", labels=labels)
        assert size(alone) == ALONE
        assert alone.warnings == () and "left out label 2 (cancer)" in alone.notes[0]


def test_an_unknown_label_in_the_organ_is_a_warning_and_a_vessel_a_note(tmp_path):
    path = save(tmp_path / "a.nii", WITH_LUMP)
    names = [(1, "pancreas"), (2, "Segment 2")]
    assert "`label=['pancreas', 'Segment_2']`" in read(path, names, organ="pancreas").warnings[0]

    advised = read(path, names, labels=["pancreas", "Segment_2"])
    assert size(advised) == WHOLE and advised.warnings == ()

    vessel = read(path, [(1, "pancreas"), (2, "splenic vein")], organ="pancreas")
    assert size(vessel) == ALONE and vessel.warnings == () and "splenic vein" in vessel.notes[0]


def test_a_neighbours_tumour_is_not_joined(tmp_path):
    voxels = np.select([organ() > 0, ball((17, 27, 13), 3), ball((17, 29, 13), 6)], [1, 2, 3]).astype(np.uint8)
    found = read(save(tmp_path / "a.nii", voxels), [(1, "pancreas"), (2, "tumor"), (3, "liver")], organ="pancreas")
    assert size(found) == organ().sum() and "2 (tumor)" in found.warnings[0]


def test_a_tumour_in_its_own_file_or_segment_is_joined(tmp_path):
    for name, voxels in (("liver", WITH_LUMP == 1), ("liver_tumor", LUMP), ("spleen", ball((38, 8, 8), 4))):
        save(tmp_path / "patient" / f"{name}.nii.gz", voxels.astype(np.uint8))
    write_volume(tmp_path / "a.seg.nrrd", Volume(WITH_LUMP, AFFINE), names={1: "Liver", 2: "Mass"})

    for path in (tmp_path / "patient", tmp_path / "a.seg.nrrd"):
        assert size(read(path, organ="liver")) == WHOLE
        alone = read(path, labels=["liver"])
        assert size(alone) == ALONE and "left out label 2" in alone.notes[0]


def test_an_nnunet_folder_and_its_regions(tmp_path):
    path = save(tmp_path / "labelsTr" / "a.nii.gz", WITH_LUMP)
    labels = {"background": 0, "whole pancreas": [1, 2], "duct": 2}
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels, "file_ending": ".nii.gz"}))

    manifest = read_manifest(dataset_file(tmp_path))
    assert manifest.entries == ((path, ""),)
    assert manifest.label_names == label_names_of(path.parent)
    assert manifest.label_names == ((1, "whole pancreas"), (2, "duct"), (2, "whole pancreas"))  # in any order of keys
    assert size(read(path, manifest.label_names, organ="whole_pancreas")) == WHOLE
    assert size(read(path, manifest.label_names, labels=["duct"])) == LUMP.sum()

    with pytest.raises(InputError, match="`split='training'`"):
        read_manifest(tmp_path / "dataset.json", split="test")
