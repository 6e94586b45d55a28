"""Votes and frequency maps, on planted answers."""

import shutil

import numpy as np
import pytest
from cohorts import RADII_MM
from mapped_organs import MESH, ONE, OTHER, TEMPLATE, centres, lesion, parts, patient
from PIL import Image

from hndf_med import atlas, register, transfer
from hndf_med.api.folder import RegisteredFolder
from hndf_med.errors import InputError
from hndf_med.geometry.distance import distance_to
from hndf_med.geometry.resampling import nearest_values
from hndf_med.geometry.volume import Volume
from hndf_med.geometry.voxelise import mask_of
from hndf_med.io.cases import Case
from hndf_med.io.masks import read_volume, write_volume
from hndf_med.io.meshes import read_mesh, read_point_data, write_mesh
from hndf_med.io.tables import read_table
from hndf_med.propagation.atlas import Ballot, Tally
from hndf_med.propagation.belonging import Owner
from hndf_med.propagation.label_maps import read_label_map
from hndf_med.propagation.mirrored import Mending
from hndf_med.propagation.sites import Sites
from hndf_med.propagation.voters import read_ballots

THIRD = patient("third", 0, np.zeros(3))


@pytest.fixture(scope="module")
def sites():
    return Sites.of(TEMPLATE)


def atlas_of(sites, folder, voters):
    """`voters` are organs, each with its label map or with a mask for each name."""
    tally = Tally(sites)
    for number, (organ, labels) in enumerate(voters):
        path = folder / f"{number}{'' if isinstance(labels, dict) else '.nii'}"
        files = (
            {path / f"{name}.nii": mask for name, mask in labels.items()}
            if isinstance(labels, dict)
            else {path: labels}
        )
        for file, voxels in files.items():
            write_volume(file, Volume(voxels, organ.grid.affine))
        tally.add(read_ballots(Case("", path), Owner(Mending(organ)), {"": sites})[0][""])
    return tally.atlas()


def at(volume, *points):
    return nearest_values(volume, np.array(points, float)).tolist()


def test_the_vote_counts_background_and_settles_ties_by_the_lowest_label(sites):
    tally = Tally(sites)
    for labels in ([5, 0, 7, 3], [5, 0, 2, 3], [1, 4, 7, 0], [5, 0, 2, 0]):
        ballot = np.zeros(sites.count, np.uint8)
        ballot[sites.vertices][:4] = labels
        tally.add(Ballot(ballot))
    vote = tally.atlas().vote()
    assert vote.vertex_labels[:4].tolist() == [5, 0, 2, 0]
    assert vote.vertex_agreement[:4].tolist() == [0.75, 0.75, 0.5, 0.5]


def test_the_vote_puts_a_border_where_the_middle_case_has_it(sites, tmp_path):
    voters = [(organ, parts(organ, cut_mm).voxels) for organ, cut_mm in ((ONE, -8), (OTHER, 3), (THIRD, 14))]
    vote = atlas_of(sites, tmp_path, voters).vote()

    inside = TEMPLATE.mask.voxels
    assert np.mean(vote.labels.voxels[inside] == parts(TEMPLATE, 3).voxels[inside]) > 0.97
    assert not vote.labels.voxels[~inside].any()
    x, y, _ = MESH.vertices.T
    assert set(vote.vertex_labels[x > 13]) == {300}
    np.testing.assert_allclose(vote.vertex_agreement[(x < 7) & (y > -5) & (y < 11)], 2 / 3)


def test_deep_tumours_are_voted_away_but_show_in_their_share_of_all_cases(sites, tmp_path):
    head, tail = [-18, 0, 0], [18, 0, 0]
    none = np.zeros(ONE.grid.shape, bool)
    voters = [(ONE, lesion(ONE, head, 5)), (OTHER, lesion(OTHER, head, 6)), (THIRD, lesion(THIRD, tail, 5))]
    built = atlas_of(sites, tmp_path, [*voters, (ONE, none), (OTHER, none)])

    (tumour,) = built.labels
    frequency = built.frequency(tumour)
    assert not built.vote().labels.voxels.any()
    assert at(frequency, head, tail, [0, 0, 0]) == pytest.approx([0.4, 0.2, 0])
    np.testing.assert_allclose(frequency.affine, TEMPLATE.grid.affine, atol=1e-9)
    assert frequency.grid.shape == TEMPLATE.grid.shape

    x = MESH.vertices[:, 0]
    projected = built.projected_frequency(tumour)
    assert [projected[side].max() for side in (x < -8, x > 8, abs(x) < 8)] == pytest.approx([0.4, 0.2, 0])


def test_a_tumour_that_was_not_registered_with_the_organ_is_mapped_beside_it(sites, tmp_path):
    tip = np.array([RADII_MM[0] + 3, 0, 0])
    labels = [np.where(organ.mask.voxels, 1, 2 * lesion(organ, tip)).astype(np.uint8) for organ in (ONE, THIRD)]
    labels[0][:3, :3, :3] = 5  # another organ, far away
    built = atlas_of(
        sites, tmp_path, [(ONE, labels[0]), (THIRD, labels[1] * (labels[1] == 2)), (OTHER, OTHER.mask.voxels)]
    )

    assert [label.value for label in built.labels] == [1, 2]
    assert at(built.frequency(built.labels[1]), tip, -tip) == pytest.approx([2 / 3, 0])
    projected = built.projected_frequency(built.labels[1])
    assert projected[MESH.vertices[:, 0].argmax()] == pytest.approx(2 / 3)
    assert not projected[MESH.vertices[:, 0] < 20].any()


def test_masks_in_folders_are_matched_by_name_and_the_organ_hides_no_lesion(sites, tmp_path):
    with_cyst = {"cyst": lesion(ONE, [0, 0, 0]), "pancreas": ONE.mask.voxels}
    built = atlas_of(sites, tmp_path, [(ONE, with_cyst), (THIRD, {"pancreas": THIRD.mask.voxels})])
    shares = {label.name: at(built.frequency(label), [0, 0, 0], [20, 0, 0]) for label in built.labels}
    assert shares == {"cyst": [0.5, 0], "pancreas": [0.5, 1]}


def test_a_region_of_several_labels_does_not_merge_them(tmp_path):
    write_volume(tmp_path / "a.nii", parts(ONE))
    case = Case("a", tmp_path / "a.nii", label_names=[(2, "cancer"), (1, "pancreas"), (2, "pancreas")])
    assert read_label_map(case).names == {2: "cancer"}


@pytest.fixture(scope="module")
def planted(scans, registered, tmp_path_factory):
    """The atlas of a tumour that one of two cases has, at the template's thickest point."""
    work = tmp_path_factory.mktemp("planted")
    folder = RegisteredFolder(registered)
    mask = mask_of(folder.template, np.array([3.0]))
    inner = centres(mask.grid)[mask.voxels]
    centre = inner[distance_to(folder.template, inner).argmax()]

    for case, radius_mm in (("oblique", 5), ("plain", 0)):
        grid = folder.grid(case)
        tumour = np.linalg.norm(centres(grid) - folder.warp(case).to_patient(centre), axis=-1) < radius_mm
        write_volume(work / "labels" / f"{case}.nii", Volume(2 * tumour.astype(np.uint8), grid.affine))
    atlas(registered, labels_from=work / "labels", out=work / "atlas")
    return work, centre


def test_one_command_writes_a_volume_a_mesh_a_table_and_a_figure(planted):
    work, centre = planted
    assert at(read_volume(work / "atlas/frequency/label_2.nii.gz"), centre) == [0.5]
    assert read_point_data(work / "atlas/atlas.vtp")["frequency_2"].max() == 0.5

    (row,) = read_table(work / "atlas/frequency.csv")
    assert [float(row[key]) for key in ("label", "cases", "cases_with_label", "peak_frequency")] == [2, 2, 1, 0.5]
    assert float(row["median_volume_ml"]) == pytest.approx(0.524, rel=0.1)
    assert [float(row[f"peak_{axis}_mm"]) for axis in "xyz"] == pytest.approx(centre, abs=1.5)
    assert Image.open(work / "atlas/figures/frequency_label_2.png").width > 2000


def test_an_atlas_of_another_template_is_refused(planted, registered, tmp_path):
    copy = shutil.copytree(planted[0] / "atlas", tmp_path / "atlas")
    mesh = read_mesh(copy / "atlas.vtp")
    write_mesh(copy / "atlas.vtp", mesh.with_vertices(1.1 * mesh.vertices))
    with pytest.raises(InputError, match="another model's template"):
        transfer(copy / "frequency/label_2.nii.gz", registered=registered, out=tmp_path / "out")


def test_a_file_on_another_cases_grid_is_doubted_and_no_option_replaces_an_input(planted, registered, tmp_path):
    tumour = planted[0] / "labels/oblique.nii"
    (there,) = transfer(tumour, registered=registered, from_="oblique", to="plain", out=tmp_path / "out").cases
    assert there.status == "ok"

    for overwrite in (False, True):
        with pytest.raises(InputError, match="is an input"):
            transfer(
                tmp_path / "out/plain.nii.gz",
                registered=registered,
                from_="plain",
                out=tmp_path / "out",
                overwrite=overwrite,
            )

    grid = RegisteredFolder(registered).grid("oblique")
    write_volume(tmp_path / "dose.nii", Volume(centres(grid)[..., 0].astype(np.float32), grid.affine))
    (case,) = transfer(tmp_path / "dose.nii", registered=registered, to="plain", out=tmp_path / "dose").cases
    assert "has the grid of oblique" in case.message


def test_a_copy_and_an_input_that_was_replaced_do_not_count(scans, tmp_path, caplog):
    for name, original in (("a", "plain"), ("b", "plain"), ("c", "oblique")):
        shutil.copy(scans / f"{original}.nii.gz", tmp_path / f"{name}.nii.gz")
    register(sorted(tmp_path.glob("*.gz")), model="pancreas", out=tmp_path / "registered")
    shutil.copy(scans / "plain.nii.gz", tmp_path / "c.nii.gz")

    atlas(tmp_path / "registered", out=tmp_path / "atlas", include_warned=True, figures=False)
    assert read_table(tmp_path / "atlas/frequency.csv")[0]["cases"] == "1"
    assert "b: a copy of a" in caplog.text
    assert "c.nii.gz: has moved or changed" in caplog.text
