"""DICOM-SEG files, as highdicom writes them for a stack of CT slices."""

from copy import deepcopy

import numpy as np
import pytest
from made_masks import AFFINE, ball, load, organ, save

from hndf_med.errors import InputError
from hndf_med.io.masks import read_volume

highdicom = pytest.importorskip("highdicom")
pydicom = pytest.importorskip("pydicom")


def ct_slices(shape, heights):
    first = pydicom.dcmread(pydicom.data.get_testdata_file("CT_small.dcm", download=False))
    del first.PixelData, first.SpacingBetweenSlices
    first.remove_private_tags()
    first.Columns, first.Rows = shape[:2]
    first.PixelSpacing = [1.1, 0.9]
    first.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]

    slices = [deepcopy(first) for _ in heights]
    for image, height in zip(slices, heights, strict=True):
        image.SOPInstanceUID = highdicom.UID()
        image.ImagePositionPatient = [*AFFINE[:2, 3], round(AFFINE[2, 3] + height, 4)]
    return slices


def save_seg(path, voxels, *, names=("Liver",), kind="BINARY", shifts_mm=0):
    """Empty frames are omitted, as they are by default."""
    term = highdicom.sr.CodedConcept("10200004", "SCT", "Liver")
    highdicom.seg.Segmentation(
        ct_slices(voxels.shape, 1.6 * np.arange(voxels.shape[2]) + shifts_mm),
        voxels.T,
        kind,
        [highdicom.seg.SegmentDescription(number, name, term, term, "MANUAL") for number, name in enumerate(names, 1)],
        highdicom.UID(), 1, highdicom.UID(), 1, "test", "test", "1", "1",
    ).save_as(path)  # fmt: skip
    return path


@pytest.mark.parametrize("kind", ["BINARY", "LABELMAP", "FRACTIONAL"])
def test_segments_make_one_label_map_on_the_scans_grid(tmp_path, kind):
    voxels = organ() * 2 + ball((5, 5, 5), 3).astype(np.uint8)
    path = save_seg(tmp_path / "a.dcm", voxels, names=("Cyst", "Liver"), kind=kind)

    volume = read_volume(path)
    assert np.array_equal(volume.voxels, voxels) and np.allclose(volume.affine, AFFINE)
    plain = load(save(tmp_path / "a.nii", organ()))
    assert np.allclose(load(path, organ="liver").surface.vertices, plain.surface.vertices, atol=1e-3)


def test_a_small_cut_is_found_although_empty_frames_are_omitted(tmp_path):
    (warning,) = load(save_seg(tmp_path / "a.dcm", organ()[:, :, :21])).warnings
    assert "cut off at its upper end" in warning


def test_rounded_positions_are_read_and_uneven_ones_are_named(tmp_path):
    rounding = np.random.default_rng(0).choice([-0.02, 0, 0.02], 30)
    volume = read_volume(save_seg(tmp_path / "a.dcm", organ(), shifts_mm=rounding))
    assert np.array_equal(volume.voxels, organ()) and np.allclose(volume.affine, AFFINE, atol=0.03)

    with pytest.raises(InputError, match="not evenly spaced"):
        load(save_seg(tmp_path / "b.dcm", organ(), shifts_mm=0.6 * np.maximum(np.arange(30) - 14, 0)))


@pytest.mark.parametrize(
    ("name", "cause"), [("CT_small.dcm", "CT data, not a DICOM-SEG"), ("rtstruct.dcm", "RTSTRUCT")]
)
def test_other_dicom_files_are_named(name, cause):
    with pytest.raises(InputError, match=cause):
        load(pydicom.data.get_testdata_file(name, download=False))
