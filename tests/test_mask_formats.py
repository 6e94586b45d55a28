"""The same organ gives the same surface, however it was saved."""

import gzip
from itertools import permutations, product

import nibabel as nib
import numpy as np
import pytest
import SimpleITK
from hypothesis import given, settings
from hypothesis import strategies as st
from made_masks import AFFINE, ball, load, nifti, organ, save
from scipy.spatial.transform import Rotation

from hndf_med.errors import InputError
from hndf_med.geometry.resampling import Embedded
from hndf_med.geometry.spaces import LPS_TO_RAS, affine_from, apply_affine
from hndf_med.geometry.volume import Volume
from hndf_med.geometry.voxels import cropped
from hndf_med.io.cases import Case, main_file
from hndf_med.io.discovery import find_cases
from hndf_med.io.itk import image_from_itk
from hndf_med.io.masks import open_image, read_volume, write_volume
from hndf_med.io.nifti import image_from_nibabel
from hndf_med.shapes.prepared import write_prepared
from hndf_med.shapes.samples import sdf_samples


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return load(save(tmp_path_factory.mktemp("plain") / "a.nii.gz", organ()))


def assert_same(shape, plain):
    assert np.array_equal(shape.surface.faces, plain.surface.faces)
    assert np.allclose(shape.surface.vertices, plain.surface.vertices, atol=1e-3)
    assert shape.warnings == ()


def write_nrrd(path, voxels, fields):
    header = f"NRRD0005\ntype: uint8\ndimension: {voxels.ndim}\nsizes: {' '.join(map(str, voxels.shape))}\n"
    path.write_bytes(f"{header}encoding: raw\n{fields}\n\n".encode() + voxels.astype("u1").tobytes(order="F"))
    return path


def test_the_surface_lies_where_the_header_says(plain):
    middle = apply_affine(AFFINE, np.argwhere(organ()).mean(0))
    corners = plain.surface.vertices[plain.surface.faces]
    assert np.allclose(np.average(corners.sum(1) / 4, axis=0, weights=np.linalg.det(corners)), middle, atol=0.05)


def test_all_48_axis_orders(tmp_path, plain):
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        nifti(organ()).as_reoriented(np.c_[order, signs]).to_filename(tmp_path / "a.nii")
        assert_same(load(tmp_path / "a.nii"), plain)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".seg.nrrd", ".mha"])
def test_each_format_under_an_awkward_name(tmp_path, plain, suffix):
    path = tmp_path / "étude 1" / f"Müller A{suffix.upper()}"
    write_volume(path, Volume(organ(), AFFINE))
    assert_same(load(path), plain)
    assert load(path).name == "Müller A"


def test_a_detached_header_and_the_hash_of_its_voxels(tmp_path, plain):
    write_volume(tmp_path / "b.mha", Volume(organ(), AFFINE))
    SimpleITK.WriteImage(SimpleITK.ReadImage(tmp_path / "b.mha"), tmp_path / "a.mhd")
    assert_same(load(tmp_path / "a.mhd"), plain)
    (case,) = find_cases(tmp_path / "a.mhd")
    before = case.content_hash()
    (tmp_path / "a.raw").write_bytes(bytes(organ().size))
    assert case.content_hash() != before
    (tmp_path / "a.raw").unlink()
    with pytest.raises(InputError, match=r"a\.raw, which is missing"):
        load(tmp_path / "a.mhd")


@pytest.mark.parametrize(
    "voxels",
    [
        organ() * 255,
        organ().astype(np.float32),
        organ() * 2.9999999993,
        np.where(organ(), 1, np.nan),
        organ().astype(np.int64) * 70_000,
        organ()[..., None],
    ],
    ids=["255", "float", "nearly 3", "NaN background", "large label", "fourth axis"],
)
def test_ways_to_store_the_voxels(tmp_path, plain, voxels):
    assert_same(load(save(tmp_path / "a.nii.gz", voxels)), plain)


def test_nifti_2_big_endian_and_a_suffix_that_lies(tmp_path, plain):
    nifti(organ(), kind=nib.Nifti2Image).to_filename(tmp_path / "a.nii")
    nib.Nifti1Image(organ(), LPS_TO_RAS @ AFFINE, nib.Nifti1Header(endianness=">"), dtype=">i2").to_filename(
        tmp_path / "b.nii"
    )
    (tmp_path / "c.nii").write_bytes(gzip.compress((tmp_path / "a.nii").read_bytes()))
    for name in "abc":
        assert_same(load(tmp_path / f"{name}.nii"), plain)


def test_labels_under_a_slope_are_rounded(tmp_path, plain):
    voxels = organ() * 19.0
    voxels[0, 0, 0] = 28
    image = nifti(voxels)
    image.set_data_dtype(np.int16)
    image.to_filename(tmp_path / "a.nii")
    assert open_image(tmp_path / "a.nii").scaling[0] != 1
    assert_same(load(tmp_path / "a.nii", labels=[19]), plain)


@pytest.mark.parametrize("margins", [(0, 0), (0, 1), (2, 0)])
def test_a_tight_crop_is_not_a_cut(tmp_path, plain, margins):
    filled = np.argwhere(organ())
    nifti(organ()).slicer[*map(slice, filled.min(0) - margins[0], filled.max(0) + 1 + margins[1])].to_filename(
        tmp_path / "a.nii"
    )
    assert_same(load(tmp_path / "a.nii"), plain)


def test_metres_where_the_header_says_so(tmp_path, plain):
    image = nifti(organ(), np.diag([1e-3, 1e-3, 1e-3, 1]) @ AFFINE)
    image.to_filename(tmp_path / "unstated.nii")
    assert "implausible" in load(tmp_path / "unstated.nii").warnings[0]
    image.header.set_xyzt_units("meter")
    image.to_filename(tmp_path / "a.nii")
    assert_same(load(tmp_path / "a.nii"), plain)
    fields = (
        "space: left-anterior-superior\nspace directions: (0.0009,0,0) (0,-0.0011,0) (0,0,0.0016)\n"
        'space origin: (-0.02,-0.035,0.11)\nspace units: "m" "m" "m"'
    )
    assert_same(load(write_nrrd(tmp_path / "a.nrrd", organ(), fields)), plain)


@given(seed=st.integers(0, 10**6), suffix=st.sampled_from([".nii.gz", ".nrrd", ".mha"]))
@settings(max_examples=20)
def test_oblique_and_sheared_headers(tmp_path_factory, plain, seed, suffix):
    rng = np.random.default_rng(seed)
    linear = Rotation.from_rotvec(rng.uniform(-0.25, 0.25, 3)).as_matrix() + rng.uniform(-0.02, 0.02, (3, 3))
    move, path = affine_from(linear, rng.uniform(-100, 100, 3)), tmp_path_factory.mktemp("oblique") / f"a{suffix}"
    write_volume(path, Volume(organ(), move @ AFFINE))
    back = read_volume(path)
    assert np.array_equal(back.voxels, organ()) and np.allclose(back.affine, move @ AFFINE, atol=1e-4)
    assert np.allclose(load(path).surface.vertices, apply_affine(move, plain.surface.vertices), atol=1e-3)


def test_the_sform_wins_unless_it_contradicts_pixdim(tmp_path, plain):
    def saved(qform, sform):
        image = nib.Nifti1Image(organ(), None)
        image.header.set_zooms((0.9, 1.1, 1.6))
        for setter, affine in ((image.header.set_qform, qform), (image.header.set_sform, sform)):
            setter(None if affine is None else LPS_TO_RAS @ affine, code=int(affine is not None))
        image.to_filename(tmp_path / "a.nii")
        return load(tmp_path / "a.nii")

    shifted, stretched = affine_from(np.eye(3), np.full(3, 50)) @ AFFINE, AFFINE @ np.diag([1, 1, 3, 1])
    for qform, sform in ((shifted, AFFINE), (AFFINE, stretched), (AFFINE, None)):
        assert_same(saved(qform, sform), plain)
    assert "qform was used" in saved(AFFINE, stretched).notes[0]
    assert "contradicts pixdim" in saved(None, stretched).warnings[0]
    assert "no orientation" in saved(None, None).warnings[0]


def test_layered_segments_are_chosen_by_name(tmp_path, plain):
    fields = (
        "space: left-posterior-superior\nspace directions: none (0.9,0,0) (0,1.1,0) (0,0,1.6)\n"
        "kinds: list domain domain domain\nspace origin: (-20,35,110)\n"
    ) + "\n".join(
        f"Segment{n}_Name:={name}\nSegment{n}_Layer:={n}\nSegment{n}_LabelValue:=1"
        for n, name in enumerate(["Tumour", "Left lobe"])
    )
    path = write_nrrd(tmp_path / "a.seg.nrrd", np.stack([ball((17, 16, 13), 4), organ()]), fields)
    for choice in ({"labels": ["left_lobe"]}, {"organ": "left lobe"}, {"labels": ["all"]}):
        assert_same(load(path, **choice), plain)
    with pytest.raises(InputError, match="several layers"):
        load(path, labels=[1])


def test_names_in_a_nifti_extension_and_in_written_segments(tmp_path, plain):
    voxels = organ() * 5 + ball((5, 5, 5), 3).astype(np.uint8)
    image = nifti(voxels)
    table = "".join(
        f'<Label Key="{k}" Red="1"><![CDATA[{n}]]></Label>\n' for k, n in ((1, "spleen"), (5, "liver"), (7, "pancreas"))
    )
    image.header.extensions.append(nib.nifti1.Nifti1Extension(0, f"<LabelTable>{table}</LabelTable>".encode()))
    image.to_filename(tmp_path / "a.nii.gz")
    write_volume(tmp_path / "a.seg.nrrd", Volume(voxels, AFFINE), names={1: "spleen", 5: "liver"})
    for name in ("a.nii.gz", "a.seg.nrrd"):
        assert_same(load(tmp_path / name, organ="liver"), plain)
    with pytest.raises(InputError, match="pancreas"):
        load(tmp_path / "a.nii.gz", organ="pancreas")


@pytest.mark.parametrize("name", ["a.mgz", "a.mgh", "a.hdr", "a.hdr.gz"])
def test_mgh_and_nifti_pairs(tmp_path, plain, name):
    kind = nib.MGHImage if ".mg" in name else nib.Nifti1Pair
    kind(organ(), LPS_TO_RAS @ AFFINE).to_filename(tmp_path / name)
    assert_same(load(tmp_path / name), plain)
    assert load(tmp_path / name).name == "a"


def test_a_pair_is_one_case_whose_hash_covers_both_files(tmp_path, plain):
    nifti(organ(), kind=nib.Nifti1Pair).to_filename(tmp_path / "a.hdr")
    case = Case("a", main_file(tmp_path / "a.img"))
    assert case.files == [tmp_path / "a.hdr", tmp_path / "a.img"]
    before = case.content_hash()

    (tmp_path / "a.img.gz").write_bytes(gzip.compress((tmp_path / "a.img").read_bytes()))
    (tmp_path / "a.img").unlink()
    assert_same(load(case.path), plain)
    assert case.content_hash() != before

    (tmp_path / "a.img.gz").unlink()
    with pytest.raises(InputError, match=r"a\.img, which is missing"):
        load(case.path)


def test_analyze_is_placed_only_by_spms_matrix(tmp_path, plain):
    nib.Spm2AnalyzeImage(organ(), LPS_TO_RAS @ AFFINE).to_filename(tmp_path / "a.hdr")
    assert_same(load(tmp_path / "a.hdr"), plain)

    (tmp_path / "a.mat").unlink()
    unplaced = load(tmp_path / "a.hdr")
    assert "no orientation" in unplaced.warnings[0]
    assert unplaced.surface.volume == pytest.approx(plain.surface.volume, rel=1e-3)


@pytest.mark.parametrize("sform_code", [1, 2])
def test_a_result_lies_on_an_input_whose_forms_differ(tmp_path, sform_code):
    source, result = tmp_path / "a.nii", tmp_path / "b.nii"
    image = nifti(organ())
    image.set_qform(LPS_TO_RAS @ affine_from(np.eye(3), np.array([15, 0, 20])) @ AFFINE, code=1)
    image.set_sform(LPS_TO_RAS @ AFFINE, code=sform_code)
    image.to_filename(source)

    shape = load(source)
    (remark,) = shape.warnings if sform_code == 2 else shape.notes
    assert "25 mm apart" in remark

    write_prepared(tmp_path / "a.sdf.npz", shape, sdf_samples(shape, near=10, grid=4))
    shape = load(tmp_path / "a.sdf.npz")
    write_volume(result, Volume(organ(), shape.grid.affine), forms=shape.forms)
    assert np.allclose(nib.load(result).affine, nib.load(source).affine)
    assert np.allclose(SimpleITK.ReadImage(result).GetOrigin(), SimpleITK.ReadImage(source).GetOrigin())


def test_headers_that_itk_accepts(tmp_path, plain):
    path = save(tmp_path / "a.nii", organ())
    data = bytearray(path.read_bytes())
    data[112:120] = np.array([1, np.nan], "f4").tobytes()  # scl_slope and scl_inter
    path.write_bytes(data)
    assert_same(load(path), plain)

    image = SimpleITK.ReadImage(path)
    for number in range(3000):
        image.SetMetaData(f"Remark{number}", "a header of over 64 kB")
    SimpleITK.WriteImage(image, tmp_path / "a.mha")
    assert_same(load(tmp_path / "a.mha"), plain)


def test_a_metaimage_with_no_spacing_is_flagged(tmp_path):
    header = "ObjectType = Image\nNDims = 3\nDimSize = 44 36 30\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
    (tmp_path / "a.mha").write_bytes(header.encode() + organ().tobytes(order="F"))
    assert "no spacing" in load(tmp_path / "a.mha").warnings[0]


def test_images_in_memory_follow_the_rules_for_files(tmp_path):
    image = nifti(organ())
    image.set_qform(LPS_TO_RAS @ AFFINE, code=1)
    image.header.set_sform(LPS_TO_RAS @ AFFINE @ np.diag([1, 1, 3, 1]), code=2)

    from_nibabel = image_from_nibabel(nib.Nifti1Image(organ(), None, image.header), "mask")
    from_itk = image_from_itk(SimpleITK.ReadImage(save(tmp_path / "b.nii", organ())), "mask")
    for opened in (from_nibabel, from_itk):
        assert np.allclose(opened.grid.affine, AFFINE, atol=1e-5)
        assert np.array_equal(np.concatenate(list(opened.slabs(0)), axis=2), organ())


@pytest.mark.parametrize("name", ["scan.nii.gz", "scan.nii", "scan.nrrd"])
def test_a_box_of_a_scan_is_written_as_the_whole_would_be(name, tmp_path):
    whole = Volume(np.full((9, 7, 30), -5, np.int16), np.diag([1.0, -2, 3, 1]))
    whole.voxels[2:5, 1:4, 6:19] = np.arange(117).reshape(3, 3, 13)
    box = cropped(whole, (slice(2, 5), slice(1, 4), slice(6, 19)))
    write_volume(tmp_path / name, Embedded(box, whole.grid, outside=-5), names={1: "one"})

    read = read_volume(tmp_path / name)
    assert np.array_equal(read.voxels, whole.voxels) and read.affine == pytest.approx(whole.affine)
    if name == "scan.nii":
        assert nib.load(tmp_path / name).to_bytes() == (tmp_path / name).read_bytes()
