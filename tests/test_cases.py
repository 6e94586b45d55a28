import errno
import json
import time
from pathlib import Path

import numpy as np
import pytest
from made_masks import ball, organ, save

from hndf_med.errors import InputError
from hndf_med.io.discovery import find_cases
from hndf_med.io.files import atomic, read_arrays, write_arrays
from hndf_med.io.labels import as_labels
from hndf_med.jobs.manifest import manifest
from hndf_med.shapes.load import load_shape
from hndf_med.shapes.reading import Reading


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x")


def names(*inputs, **options):
    return [case.name for case in find_cases(inputs, **options)]


def test_a_folder_is_searched_without_litter_and_whatever_other_tools_left_there(tmp_path):
    touch(tmp_path, "a.1.nii.gz", "b.seg.nrrd", "more/c.STL", "._a.nii", "notes.txt", "tool/d.nii", "list/e.nii")
    (tmp_path / "tool/run.json").write_text('{"tool": "other"}')
    (tmp_path / "list/run.json").write_text('"text"')
    (tmp_path / "more" / "loop").symlink_to(tmp_path)
    assert names(tmp_path, tmp_path / "b.seg.nrrd") == ["a.1", "b", "e", "c", "d"]


def test_whatever_looks_like_a_case_is_one_and_fails_with_a_remedy(tmp_path):
    unread = ["b.tif", "c.mnc.gz", "d.npy", "e.zip", "f.OFF", "g.nii.bz2", "h.img", "i.tar.gz", "j.raw"]
    touch(tmp_path, "a.nii.gz", *unread, *(f"k/slice{number:02}.png" for number in range(20)))
    touch(tmp_path, "README.md", "subjects.csv", "table.xlsx", "a.json", "a.npz", "preview.png", "k.zip")
    touch(tmp_path / "pairs", "l.hdr.gz", "l.img.gz", "l.mat", "m.mhd", "voxels.zraw")
    assert names(tmp_path) == list("abcdefghijklm")
    assert names(tmp_path / "pairs/l.hdr.gz", tmp_path / "pairs/l.img.gz", tmp_path / "b.tif") == ["l", "b"]
    for case in find_cases(tmp_path)[1:11]:
        with pytest.raises(InputError, match=case.path.name):
            load_shape(case)


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ("p1/pancreas.nii p1/spleen.nii p2/Pancreas.nrrd p2/spleen.nrrd", {"p1": "p1", "p2": "p2"}),
        ("p1/pancreas.nii p1/p1_ct.nii p2/pancreas.nii", {"p1": "p1/pancreas.nii", "p2": "p2/pancreas.nii"}),
        ("p1/pancreas.nii p1/pancreatic_lesion.nii p2/spleen.nii", {"p1": "p1", "p2": "p2"}),
        ("p1_pancreas.stl p1_spleen.stl", {"p1_pancreas": "p1_pancreas.stl"}),
        ("pancreas.nii pancreas_2.nii smith.nii", {n: f"{n}.nii" for n in ("pancreas", "pancreas_2", "smith")}),
        ("masks/pancreas.nii masks/more/p1.nii", {"p1": "masks/more/p1.nii", "pancreas": "masks/pancreas.nii"}),
    ],
)
def test_patients_with_one_or_two_organs(files, found, tmp_path):
    touch(tmp_path, *files.split())
    cases = find_cases(tmp_path, organ="pancreas")
    assert {case.name: case.path.relative_to(tmp_path).as_posix() for case in cases} == found


def test_an_nnunet_folder_is_read_through_its_dataset_file(tmp_path):
    touch(tmp_path, "imagesTr/a_0000.nii.gz", "labelsTr/a.nii.gz")
    (tmp_path / "dataset.json").write_text('{"labels": {"background": 0, "liver": 2}, "file_ending": ".nii.gz"}')
    for given in (tmp_path, tmp_path / "labelsTr", tmp_path / "labelsTr/a.nii.gz"):
        assert [(case.name, case.label_names) for case in find_cases(given)] == [("a", ((2, "liver"),))]
    for target in ("dataset.json", "labelsTr/a.nii.gz"):
        with pytest.raises(InputError, match="is an input"):
            manifest(tmp_path, out=tmp_path / target, overwrite=True)


def test_finding_cases_of_one_name_takes_linear_time(tmp_path):
    def seconds(count):
        touch(tmp_path / str(count), *(f"case_{number}/segmentation.nii.gz" for number in range(count)))
        start = time.process_time()
        assert len(set(names(tmp_path / str(count)))) == count
        return time.process_time() - start

    assert seconds(800) < 24 * seconds(100)


def test_equal_names_are_told_apart_in_any_order(tmp_path):
    files = ["x/a.nii", "y/A.nii", "x/b.nii", "x/b.nrrd", "x_a.nii"]
    touch(tmp_path, *files)
    paths = [tmp_path / file for file in files]
    assert names(*paths) == names(*paths[::-1])[::-1] == ["x_a_2", "y_A", "b_nii", "b_nrrd", "x_a"]


def test_a_folder_with_a_file_for_each_organ(tmp_path):
    for patient, liver in (("s1", organ()), ("s2", 0 * organ())):
        save(tmp_path / patient / "segmentations/liver.nii.gz", liver)
        save(tmp_path / patient / "segmentations/spleen.nii.gz", ball((17, 16, 22), 5).astype(np.uint8))
        touch(tmp_path / patient, "ct.nii.gz")
    first, second = find_cases(tmp_path)
    assert [first.name, second.name] == names(*sorted(tmp_path.glob("*/*/liver.nii.gz"))) == ["s1", "s2"]
    assert load_shape(first, Reading(organ="liver")).mask.voxels.sum() == organ().sum()
    assert set(load_shape(first, Reading(labels=as_labels(["liver", "spleen"]))).parts) == {1, 2}
    with pytest.raises(InputError, match=r"s2.*liver\.nii\.gz: the mask is empty"):
        load_shape(second, Reading(organ="liver"))
    with pytest.raises(InputError, match="each of liver, spleen"):
        load_shape(first)


def test_patients_in_a_folder_called_segmentations_stay_patients(tmp_path):
    touch(tmp_path, "segmentations/p1.nii", "segmentations/p2.nii")
    assert names(tmp_path, organ="liver") == ["p1", "p2"]


@pytest.mark.parametrize(("name", "cause"), [("gone", "no such"), ("a.txt", "not a mask"), ("", "holds no masks")])
def test_unusable_inputs(tmp_path, name, cause):
    touch(tmp_path, "a.txt")
    with pytest.raises(InputError, match=cause):
        find_cases(tmp_path / name)


def test_a_decathlon_manifest(tmp_path):
    save(tmp_path / "labels/a.nii", organ() * 2 + ball((5, 5, 5), 3).astype(np.uint8))
    document = {
        "labels": {"0": "background", "1": "spleen", "2": "Liver"},
        "training": [{"image": "./images/a.nii", "label": "labels\\a.nii"}],
        "validation": [{"label": "labels/gone.nii", "case": "../up"}],
        "test": ["./images/unlabelled.nii"],
    }
    path = tmp_path / "dataset.json"
    path.write_text(json.dumps(document), encoding="utf-16")
    assert names(path) == ["a"] and names(path, split="all") == ["a", "_._up"]
    assert load_shape(find_cases(path)[0], Reading(organ="liver")).mask.voxels.sum() == organ().sum()
    with pytest.raises(InputError, match="no masks under 'test'"):
        find_cases(path, split="test")
    assert find_cases(path, root=tmp_path / "labels")[0].path == tmp_path / "labels/a.nii"
    with pytest.raises(InputError, match="none of its files exists"):
        find_cases(path, root=tmp_path / "elsewhere")


def test_a_made_manifest_keeps_its_split_as_cases_are_added(tmp_path):
    touch(tmp_path / "masks", *(f"{number}.nii" for number in range(30)))
    path = manifest(tmp_path / "masks", out=tmp_path / "lists/a.json", label=4, test_share=0.3)
    held_out = set(names(path, split="test"))
    assert 3 < len(held_out) < 15 and len(names(path)) == 30 - len(held_out)
    assert find_cases(path)[0].labels == ("4",)
    touch(tmp_path / "masks", *(f"0{number}.nii" for number in range(9)))
    with pytest.raises(InputError, match="--overwrite"):
        manifest(tmp_path / "masks", out=path, label=4, test_share=0.3)
    manifest(tmp_path / "masks", out=path, label=4, test_share=0.3, overwrite=True)
    assert held_out <= set(names(path, split="test"))


@pytest.mark.parametrize("name", ["pancreas_ct", "liver_lits", "pancreas_panorama"])
def test_shipped_manifests_match_the_data(shared_data, name):
    path = Path(__file__).parents[1] / "data_manifests" / f"{name}.json"
    for split, folder in (("training", "train"), ("test", "test")):
        listed = {case.path for case in find_cases(path, split=split, root=shared_data / name)}
        assert listed == set((shared_data / name / folder).iterdir())


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    touch(tmp_path, "a.txt")
    with pytest.raises(OSError, match="full"), atomic(tmp_path / "a.txt") as temporary:
        temporary.write_text("half")
        raise OSError("full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["x"]


@pytest.mark.parametrize("writer", ["torch to a stream", "torch to a path", "numpy"])
def test_a_write_that_the_system_refuses_is_its_error_whoever_wrote(writer, tmp_path):
    import resource

    import torch

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(OSError) as caught, atomic(tmp_path / "a.pt") as temporary, temporary.open("wb") as stream:
            if writer == "numpy":
                np.zeros(100_000).tofile(stream)
            else:
                torch.save(torch.zeros(100_000), stream if writer == "torch to a stream" else temporary)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(tmp_path / "a.pt"))
    assert not list(tmp_path.iterdir())


def test_array_files_know_their_kind_and_version(tmp_path):
    path = tmp_path / "a.npz"
    write_arrays(path, "fit", 2, {"x": np.arange(3)}, {"name": "é"})
    arrays, meta = read_arrays(path, "fit", 3)
    assert arrays["x"].tolist() == [0, 1, 2] and meta == {"name": "é"}
    for kind, version, cause in (("fit", 1, "newer"), ("sdf", 2, "holds 'fit'")):
        with pytest.raises(InputError, match=cause):
            read_arrays(path, kind, version)
    np.savez(path, header=np.array({"pickled": True}))
    with pytest.raises(InputError, match="damaged"):
        read_arrays(path, "fit", 2)
