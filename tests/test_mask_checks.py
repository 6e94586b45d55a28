"""What is cleaned, what is flagged and what is refused."""

import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from made_masks import AFFINE, ball, load, organ, save
from scipy import ndimage

from hndf_med.errors import InputError
from hndf_med.geometry.spaces import LPS_TO_RAS, apply_affine
from hndf_med.geometry.validity import is_sphere
from hndf_med.geometry.volume import Volume
from hndf_med.io.discovery import find_cases
from hndf_med.io.labels import as_labels
from hndf_med.io.masks import write_volume
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.prepared import write_prepared
from hndf_med.shapes.reading import Reading
from hndf_med.shapes.samples import sdf_samples

RNG = np.random.default_rng(0)
SOFT = ndimage.gaussian_filter(organ().astype(np.float32), 2)


def refusal(path, **options):
    with pytest.raises(InputError) as caught:
        load(path, **options)
    message = str(caught.value)
    assert path.name in message and "\n" not in message
    return message


def test_specks_cavities_and_tunnels_are_cleaned_and_reported(tmp_path):
    voxels = organ()
    voxels[2, 2, 2] = voxels[40, 3, 3] = 1
    voxels[20:23, 15:18, 12:15] = voxels[12, :, 13] = 0
    shape = load(save(tmp_path / "a.nii", voxels))
    assert is_sphere(shape.surface) and shape.warnings == ()
    assert "dropped 2 specks" in shape.notes[0] and "filled cavities and narrow tunnels" in shape.notes[1]
    assert not is_sphere(load(tmp_path / "a.nii", fill_tunnels=False).surface)


def test_two_large_pieces_are_flagged_until_a_side_is_chosen(tmp_path):
    path = save(tmp_path / "a.nii", (ball((10, 17, 14), 8) | ball((32, 17, 14), 7)).astype(np.uint8))
    assert "`side=" in load(path).warnings[0]
    left, right = load(path, side="left"), load(path, side="right")
    assert left.warnings == right.warnings == ()
    assert left.surface.vertices[:, 0].min() > right.surface.vertices[:, 0].max()  # x grows to the patient's left
    assert "only one large piece" in load(save(path, organ()), side="left").warnings[0]


def test_what_was_dropped_is_kept_but_not_the_other_sides_organ(tmp_path):
    second = ball((32, 17, 14), 7)
    path = save(tmp_path / "a.nii", (ball((10, 17, 14), 8) | second).astype(np.uint8))
    assert load(path, side="left").dropped is None

    shape = load(path)
    write_prepared(tmp_path / "a.sdf.npz", shape, sdf_samples(shape, near=10, grid=4))
    dropped = load(tmp_path / "a.sdf.npz").dropped
    places = apply_affine(dropped.affine, np.argwhere(dropped.voxels))
    assert np.allclose(places, apply_affine(AFFINE, np.argwhere(second)), atol=1e-3)


@pytest.mark.parametrize("gap", [np.s_[22:25], np.s_[:, 17:19]])
def test_a_gap_in_one_organ_is_not_a_matter_of_sides(tmp_path, gap):
    voxels = organ()
    voxels[gap] = 0
    path = save(tmp_path / "a.nii", voxels)
    assert "bridged a gap" in load(path).warnings[0] and "side=" not in load(path).warnings[0]
    assert "drop `side=`" in load(path, side="left").warnings[0]


@pytest.mark.parametrize(("first", "count"), [(8, 1), (14, 1), (14, 3)])
def test_skipped_slices_are_filled_and_named(tmp_path, first, count):
    voxels = organ()
    voxels[:, :, first : first + count] = 0
    shape = load(save(tmp_path / "a.nii", voxels))
    assert np.count_nonzero(shape.mask.voxels) == pytest.approx(organ().sum(), rel=0.02 * count)

    (remark,) = shape.notes + shape.warnings
    assert f"at z = {110 + 1.6 * (first + (count - 1) / 2):.1f} mm" in remark
    assert bool(shape.warnings) == (count > 1)


def test_an_end_beyond_an_empty_sagittal_plane_is_not_a_speck(tmp_path):
    voxels = organ()
    voxels[34] = 0
    shape = load(save(tmp_path / "a.nii", voxels))
    assert shape.dropped is None and "gap of 1 empty slice at x = 10.6 mm" in shape.warnings[0]


def test_the_flat_sides_of_thick_slices_are_not_cuts(tmp_path):
    """Nearest-neighbour resampling repeats rows, which makes an organ's last two sections equal."""
    coarse = ball((16, 9.45, 8), (12, 7, 6), shape=(32, 20, 16))
    voxels = np.repeat(np.repeat(coarse, 2, axis=0), 2, axis=1).astype(np.uint8)
    assert load(save(tmp_path / "a.nii", voxels, np.diag([1.25, 1.25, 7.7, 1]))).warnings == ()


@pytest.mark.parametrize("flip", [None, "left-right"])
@pytest.mark.parametrize("affine", [np.eye(4), LPS_TO_RAS], ids=["ITK", "nibabel"])
def test_the_identity_matrix_is_a_placeholder(tmp_path, affine, flip):
    path = save(tmp_path / "a.nii", np.pad(organ(), 20), affine)
    assert "placeholder" in load(path, flip=flip).warnings[0]


def test_each_vertex_knows_its_part(tmp_path):
    voxels = organ()
    voxels[20:] *= 3
    shape = load(save(tmp_path / "a.nii", voxels), labels=[1, 3, 9])
    i = apply_affine(np.linalg.inv(AFFINE), shape.surface.vertices)[:, 0]
    assert set(shape.parts[i < 19]) == {1} and set(shape.parts[i > 20]) == {3}
    assert shape.notes == ("label 9 is not there",)
    assert load(save(tmp_path / "b.nii", organ())).parts is None


@pytest.mark.parametrize(("last", "padding"), [(19, 0), (15, 0), (15, 6)])
def test_a_cut_is_flagged_and_gets_a_flat_lid(tmp_path, last, padding):
    shape = load(save(tmp_path / "a.nii", np.pad(organ()[:, :, : last + 1], ((0, 0), (0, 0), (0, padding)))))
    assert len(shape.warnings) == 1 and "cut off at its upper end" in shape.warnings[0]
    assert np.allclose(shape.cuts, [[0, 0, 1, -(110 + 1.6 * (last + 0.5))]], atol=1e-4)
    beyond = shape.surface.vertices @ shape.cuts[0, :3] + shape.cuts[0, 3]
    assert beyond.max() < 1e-6 and np.count_nonzero(beyond > -1e-6) >= organ()[:, :, last].sum()


def test_placeholder_spacing_is_flagged_only_on_a_scanners_matrix(tmp_path):
    assert load(save(tmp_path / "a.nii", organ(), np.eye(4))).warnings == ()
    voxels = np.pad(organ(), ((0, 512 - 44), (0, 512 - 36), (0, 0)))
    assert "placeholder" in load(save(tmp_path / "a.nii", voxels, np.eye(4))).warnings[0]


@pytest.mark.parametrize(("axis", "flip"), [(0, "left-right"), (1, "front-back"), (2, "up-down")])
def test_flip_mends_a_mirrored_header(tmp_path, axis, flip):
    mended = load(save(tmp_path / "a.nii", np.flip(organ(), axis)), flip=flip)
    assert np.allclose(mended.surface.vertices, load(save(tmp_path / "b.nii", organ())).surface.vertices, atol=1e-3)


@pytest.mark.parametrize(
    ("voxels", "labels", "cause"),
    [
        (0 * organ(), (), "empty"),
        (organ(), [4], "label 4 is not there; it holds 1"),
        (organ(), ["liver"], "no segment is named 'liver'"),
        (organ() + ball((17, 16, 13), 3), (), "holds labels 1, 2. Choose with `label=`"),
        (RNG.integers(-1000, 1000, (20, 20, 20), dtype=np.int16), ["all"], "not labels"),
        (RNG.integers(0, 100, (20, 20, 20), dtype=np.uint8), ["all"], "grey levels"),
        (SOFT, (), "probability map"),
        ((255 * SOFT / SOFT.max()).astype(np.uint8), ["all"], "probability map"),
        (np.stack([organ()] * 3, axis=-1), (), "time series"),
        (organ()[:, :, 13], (), "single slice"),
        (ball((5, 5, 5), 1.2).astype(np.uint8), (), "only 7 voxels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_an_organ_is_refused(tmp_path, voxels, labels, cause):
    assert cause in refusal(save(tmp_path / "a.nii.gz", voxels), labels=labels)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("share", [0.001, 0.5])
def test_a_file_that_is_cut_short_is_refused_quietly(tmp_path, capfd, suffix, share):
    path = tmp_path / f"a{suffix}"
    write_volume(path, Volume(organ(), AFFINE))
    path.write_bytes(path.read_bytes()[: 1 + int(share * path.stat().st_size)])
    assert "cut short" in refusal(path)
    assert capfd.readouterr() == ("", "")


def test_a_wrong_checksum_is_noticed(tmp_path):
    path = save(tmp_path / "a.nii.gz", organ())
    path.write_bytes(path.read_bytes()[:-8] + bytes(4) + path.read_bytes()[-4:])
    assert "damaged" in refusal(path)


def test_size_and_axes_are_judged_from_the_header_alone(tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((4000, 4000, 4000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(8))
    assert "over the limit" in refusal(tmp_path / "a.nii")
    header.set_data_shape((4, 4, 4))
    header.set_sform(np.ones((4, 4)), code=1)
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(8))
    assert "degenerate" in refusal(tmp_path / "a.nii")


def test_noise_is_refused_before_it_is_meshed(tmp_path):
    assert "speckled" in refusal(save(tmp_path / "a.nii", RNG.integers(0, 2, (210, 210, 210), dtype=np.uint8)))


def test_a_large_file_is_never_whole_in_memory(tmp_path):
    voxels = np.pad(organ(), ((100, 100), (100, 100), (50, 50))).astype(np.float64)
    path = save(tmp_path / "a.nii.gz", voxels)
    load(path)  # kernels load once
    tracemalloc.start()
    load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < voxels.nbytes / 5


@pytest.mark.parametrize(
    ("name", "labels", "volume_ml", "warning"),
    [
        ("pancreas_ct/train/label0007.nii.gz", [], 79, None),
        ("pancreas_ct/train/label0027.nii.gz", [], 102, None),
        ("pancreas_ct/train/label0032.nii.gz", [], 90, None),
        ("pancreas_ct/train/label0045.nii.gz", [], 69, None),
        ("awkward/cut_off_liver.nii.gz", [], None, "cut off at its lower end"),
        ("awkward/mirrored_false_spacing_liver.nii.gz", ["all"], None, "placeholder"),
        ("awkward/scaled_labels.nii.gz", range(17, 22), None, None),
        ("awkward/thick_slices_mr.nii.gz", [1], None, None),
        ("awkward/two_kidneys.nii.gz", [1], None, "two large pieces"),
        ("awkward/per_organ/s0004", ["liver"], None, None),
        ("formats/OldSlicerSegmentation.seg.nrrd", ["Segment_2"], None, None),
        ("formats/SegmentationOverlapping.seg.nrrd", ["overlapping sphere"], None, None),
    ],
)
def test_real_files(shared_data, name, labels, volume_ml, warning):
    shape = load_shape(find_cases(shared_data / name)[0], Reading(labels=as_labels(labels)))
    assert [warning in text for text in shape.warnings] == [True] if warning else shape.warnings == ()
    assert volume_ml is None or shape.surface.volume / 1000 == pytest.approx(volume_ml, abs=1)


def test_real_dicom_seg_matches_its_nrrd(shared_data):
    pytest.importorskip("highdicom")
    first, second = (load(shared_data / "formats" / name).surface for name in ("liver.dcm", "liver_seg.nrrd"))
    assert np.allclose(first.vertices, second.vertices, atol=0.01)
