"""The example of docs/study.md, and then the jobs that need a truly registered folder, on the folder that it made."""

import contextlib
import shlex
from pathlib import Path

import numpy as np
import pytest
from examples import read_page, run_example
from PIL import Image

from hndf_med.cli import main
from hndf_med.errors import InputError
from hndf_med.geometry.spaces import apply_affine
from hndf_med.geometry.volume import Volume
from hndf_med.io.markups import read_landmarks, write_landmarks
from hndf_med.io.masks import read_volume, write_volume
from hndf_med.io.meshes import read_mesh, read_point_data
from hndf_med.io.tables import read_table
from hndf_med.jobs.transfer import transfer


def run(command):
    assert main(shlex.split(command.removeprefix("hndf-med "))) == 0


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    work = tmp_path_factory.mktemp("tutorial")
    with contextlib.chdir(work):
        run_example(read_page("study"))
    return work


@pytest.fixture(autouse=True)
def in_tutorial(tutorial, monkeypatch):
    monkeypatch.chdir(tutorial)


def test_the_tutorial_finds_its_swelling_and_shows_it_on_a_patient():
    template, maps = read_mesh("template.vtp").vertices, read_point_data("study/groups.vtp")
    from_front = np.linalg.norm(template - template[template[:, 1].argmin()], axis=1)
    assert np.mean(maps["p_corrected"][from_front < 10] <= 0.05) > 0.4
    assert np.mean(maps["p_corrected"][from_front > 30] <= 0.05) < 0.01
    assert from_front[maps["outward_mm"].argmax()] < 8
    assert maps["outward_mm"].max() == pytest.approx(6, abs=1.5)
    assert not Path("study/left_out.csv").exists()
    np.testing.assert_array_equal(read_point_data("finding/007.vtp")["p_corrected"], maps["p_corrected"])
    np.testing.assert_array_equal(
        read_mesh("finding/007.vtp").vertices, read_mesh("registered/meshes/007.vtp").vertices
    )


def test_landmarks_go_from_patient_to_patient_as_the_vertices_do():
    write_landmarks("marks.mrk.json", {"band": read_mesh("registered/meshes/001.vtp").vertices[::500]})
    run("transfer marks.mrk.json --registered registered --from 001 --to 002 --out marks")
    expected = read_mesh("registered/meshes/002.vtp").vertices[::500]
    np.testing.assert_allclose(read_landmarks("marks/002.mrk.json")["band"], expected, atol=0.1)
    run("transfer marks.mrk.json --registered registered --from 001 --out back")
    expected = read_mesh("template.vtp").vertices[::500]
    np.testing.assert_allclose(read_landmarks("back/template.mrk.json")["band"], expected, atol=0.1)


def test_a_transfer_does_not_replace_another_unasked_nor_take_an_unknown_case():
    with pytest.raises(InputError, match=r"holds groups\.vtp"):
        transfer("template.vtp", registered="registered", out="finding")
    with pytest.raises(InputError, match="no mesh for '7'"):
        transfer("template.vtp", registered="registered", to="7", out="unknown")


def write_thirds(case, folder):
    """Three parts of equal volume, from right to left."""
    mask = read_volume(f"masks/{case}.nii.gz")
    x = apply_affine(mask.affine, np.argwhere(mask.voxels))[:, 0]
    mask.voxels[mask.voxels > 0] = 1 + np.digitize(x, np.quantile(x, [1 / 3, 2 / 3]))
    write_volume(f"{folder}/{case}.nii.gz", Volume(mask.voxels, mask.affine))
    return mask.voxels


def test_an_atlas_splits_a_bare_mask_and_its_regions_are_measured(capsys):
    for case in ("000", "001", "002"):
        write_thirds(case, "labelled")
    run("atlas registered --labels-from labelled --out atlas")
    assert "left out: 007: has no label map" in capsys.readouterr().err
    run("transfer atlas/atlas.nii.gz --registered registered --to 007 --out parts")
    found, truth = read_volume("parts/007.nii.gz").voxels, write_thirds("007", "truth")
    np.testing.assert_array_equal(found > 0, truth > 0)
    assert np.mean(found[truth > 0] == truth[truth > 0]) > 0.93
    (row,), whole = read_table("parts/summary.csv"), read_table("registered/summary.csv")[7]
    assert sum(float(row[f"label_{n}_ml"]) for n in (1, 2, 3)) == pytest.approx(float(whole["volume_ml"]), rel=0.02)

    run("analyze registered --regions atlas/atlas.nii.gz --out regions --no-figures")
    measures = read_table("regions/measures.csv")[7]
    for label in (1, 2, 3):
        assert float(measures[f"label_{label}_volume_ml"]) == pytest.approx(float(row[f"label_{label}_ml"]), rel=0.04)
    areas = [float(measures[f"label_{label}_area_mm2"]) for label in (1, 2, 3)]
    assert sum(areas) == pytest.approx(float(measures["area_mm2"]), rel=1e-4)


def test_the_study_has_figures_at_print_resolution():
    names = {path.name for path in Path("study/figures").iterdir()}
    assert names >= {"groups.png", "groups_p.png", "modes.png", "groups_measures.png", "groups_measures.svg"}
    with Image.open("study/figures/groups.png") as figure:
        assert figure.info["dpi"][0] == pytest.approx(300, abs=1)
