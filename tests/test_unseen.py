"""Tissue that was inferred is marked at every door, and nothing downstream takes it as seen."""

from dataclasses import replace

import mapped_organs as mapped
import numpy as np
import pytest
import torch
from cohorts import design_of, organ, subjects_of
from made_masks import save
from monai.data import MetaTensor
from report_shapes import content_of
from scipy import ndimage, stats

import hndf_med
from hndf_med.analysis.cohort import stacked
from hndf_med.analysis.contact import map_contact
from hndf_med.analysis.effects import estimate_effects
from hndf_med.analysis.modelling import model_cohort
from hndf_med.analysis.organs import Organs
from hndf_med.analysis.regions import Regions
from hndf_med.analysis.vertex_tests import vertex_test
from hndf_med.geometry.resampling import OrganLabels, nearest_values
from hndf_med.geometry.seen import SeenPart
from hndf_med.geometry.spaces import LPS_TO_RAS, lattice
from hndf_med.geometry.surface import joined
from hndf_med.geometry.volume import Volume
from hndf_med.geometry.voxelise import mask_of
from hndf_med.io.markups import read_landmarks, write_landmarks
from hndf_med.io.masks import read_volume, write_volume
from hndf_med.io.meshes import read_point_data, write_mesh
from hndf_med.propagation.atlas import Tally, cast_ballot
from hndf_med.propagation.sites import Sites
from hndf_med.transforms import CleanMaskd, ExtractSurfaced, LoadOrgand, Registerd

GAP_X_MM = 25
TUMOUR_MM = 11


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    """The template with a gap across its body, and with a tumour, label 2, that stands half out of its head."""
    template = hndf_med.load_model("pancreas").template
    template = template.with_vertices(template.vertices - template.box_centre)
    tight = mask_of(template, np.full(3, 1.5))
    whole = Volume(np.pad(tight.voxels, (0, 10)), tight.affine)
    places = lattice(whole.affine, whole.grid.shape)

    head = template.vertices[template.vertices[:, 0] < -35]
    centre = head[head[:, 1].argmax()]
    labels = whole.voxels * (np.abs(places[..., 0] - GAP_X_MM + 0.3 * places[..., 2]) > 3).astype(np.uint8)
    labels[np.linalg.norm(places - centre, axis=-1) < TUMOUR_MM] = 2
    return save(tmp_path_factory.mktemp("damaged") / "case.nii.gz", labels, whole.affine), whole, labels, centre


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


def test_the_command_marks_what_was_inferred_and_repairs_on_request(damaged, tmp_path):
    path, whole, labels, centre = damaged
    options = {"model": "pancreas", "out": tmp_path, "label": (1, 2), "ignore": 2, "masks": True}
    (line,) = hndf_med.register(path, **options).cases
    assert line.message.startswith("bridged a gap") and 0 <= line.values["plausibility"] <= 1
    assert line.values["seen_volume_ml"] == pytest.approx((whole.voxels & (labels > 0)).sum() * 1.5**3 / 1000, rel=0.02)

    folder = hndf_med.RegisteredFolder(tmp_path)
    vertices = folder.surface("case").vertices
    from_gap = np.abs(vertices[:, 0] - GAP_X_MM + 0.3 * vertices[:, 2])
    from_tumour = np.linalg.norm(vertices - centre, axis=1) - TUMOUR_MM
    arrays = read_point_data(folder.mesh_file("case"))
    assert np.array_equal(arrays["seen"], folder.seen("case"))
    assert np.array_equal(arrays["suspect"], folder.suspect("case"))
    assert not arrays["seen"][(from_gap < 2) | (from_tumour < 0)].any()
    assert arrays["seen"][(from_gap > 9) & (from_tumour > 9)].mean() > 0.98

    (shown,) = content_of(hndf_med.write_report(tmp_path))["sections"][0]["content"]["cases"]
    assert shown["unseen"] and shown["unseen_mask"]

    outgrowth = (labels == 2) & ~whole.voxels
    hndf_med.register(path, repair=True, **options)  # which must not take the first run's results as its own
    repaired = read_volume(tmp_path / "masks/case.nii.gz").voxels > 0
    assert repaired[outgrowth].mean() < 0.3 and dice(repaired, whole.voxels) > dice(labels > 0, whole.voxels) + 0.025
    assert repaired[labels == 1].mean() > 0.995 and ndimage.label(repaired)[1] == 1

    hndf_med.transfer(path, registered=tmp_path, from_="case", to="case", out=tmp_path / "carried")
    assert not read_volume(tmp_path / "carried/case.nii.gz").voxels[labels == 0].any()


@pytest.mark.filterwarnings("ignore:.*bridged a gap")
def test_registerd_repairs_on_the_tensors_own_grid(damaged):
    _, whole, labels, _ = damaged
    tensor = MetaTensor(torch.from_numpy(labels)[None], torch.from_numpy(LPS_TO_RAS @ whole.affine))
    item = Registerd("label", "pancreas", ignore=2, repair=True)({"label": tensor})
    assert torch.equal(item["label_repaired"].affine, tensor.affine)
    assert dice(item["label_repaired"][0].numpy() > 0, whole.voxels) > dice(labels == 1, whole.voxels) + 0.02
    assert 0.85 < item["label_seen_volume_ml"] / item["label_volume_ml"] < 0.97
    assert item["label_suspect"][~item["label_seen"]].min() > 0.5 and 0 <= item["label_plausibility"] <= 1


def test_a_tensor_remembers_what_was_ignored_and_filled(damaged):
    path, _, labels, _ = damaged
    item = {"label": path}
    for transform in (LoadOrgand("label", ignore=2), CleanMaskd("label"), ExtractSurfaced("label")):
        item = transform(item)
    assert item["label"].ignored.voxels.sum() == (labels == 2).sum() and item["label"].filled.voxels.sum() > 200


def resected(patient):
    """Without what lies beyond x = 10 mm on the template."""
    kept = patient.mask.voxels & (patient.to_template(mapped.centres(patient.grid))[..., 0] < 10)
    part = SeenPart(patient.surface.vertices, mapped.MESH.vertices[:, 0] < 10, Volume(kept, patient.grid.affine))
    return replace(patient, seen_part=part)


def test_labels_are_carried_neither_into_nor_out_of_what_is_gone(tmp_path):
    write_volume(path := tmp_path / "parts.nii.gz", mapped.parts(mapped.ONE))
    whole = mapped.carried(path, mapped.ONE, mapped.OTHER)[1].values
    into = mapped.carried(path, mapped.ONE, resected(mapped.OTHER))[1].values
    assert into["label_300_ml"] < 0.03 * whole["label_300_ml"]
    assert into["label_1_ml"] == pytest.approx(whole["label_1_ml"], rel=0.03)

    out_of = mapped.carried(path, resected(mapped.ONE), mapped.OTHER)[1].values
    assert out_of["unlabelled_ml"] == pytest.approx(whole["label_300_ml"], rel=0.2)


def test_landmarks_in_what_is_gone_are_left_out_and_a_mesh_is_marked(tmp_path):
    write_landmarks(
        path := tmp_path / "ends.csv", {"kept": np.array([[-39.0, 0, 0]]), "gone": np.array([[39.0, 0, 0]])}
    )
    out, result = mapped.carried(path, mapped.TEMPLATE, resected(mapped.ONE))
    assert list(read_landmarks(out)) == ["kept"] and "1 point(s)" in result.warnings[0]

    write_mesh(path := tmp_path / "painted.vtp", mapped.MESH)
    out, result = mapped.carried(path, mapped.TEMPLATE, resected(mapped.ONE))
    assert np.array_equal(read_point_data(out)["seen"], mapped.MESH.vertices[:, 0] < 10) and result.warnings


def test_a_case_has_no_vote_on_what_it_does_not_show():
    sites = Sites.of(replace(mapped.TEMPLATE, spacing_mm=np.full(3, 2.0)))
    tally = Tally(sites)
    for patient in (mapped.ONE, resected(mapped.ONE), resected(mapped.OTHER)):
        labels = Volume(mapped.parts(patient).voxels * patient.mask.voxels, patient.grid.affine)
        tally.add(cast_ballot(sites, patient, labels, OrganLabels.of(labels, patient.mask), {}))

    vote = tally.atlas().vote()
    place = np.array([[28.0, 0, 0]])
    assert nearest_values(vote.labels, place) == 300 and nearest_values(vote.agreement, place) == 1


def test_an_ignored_tumour_is_still_mapped():
    patient = mapped.ONE
    tumour = Volume(mapped.lesion(patient, (0, 0, 15)), patient.grid.affine)
    gland = Volume(patient.mask.voxels & ~tumour.voxels, tumour.affine)
    part = SeenPart(patient.surface.vertices, ~nearest_values(tumour, patient.surface.vertices), gland, tumour)
    labels = Volume((gland.voxels + 2 * tumour.voxels).astype(np.uint8), tumour.affine)

    tally = Tally(Sites.of(replace(mapped.TEMPLATE, spacing_mm=np.full(3, 2.0))))
    tally.add(cast_ballot(tally.sites, replace(patient, seen_part=part), labels, OrganLabels.of(labels, gland), {}))
    atlas = tally.atlas()
    assert nearest_values(atlas.frequency(atlas.labels[1]), np.array([[0, 0, 11.0], [0, 0, 19]])).tolist() == [1, 1]
    assert atlas.projected_frequency(atlas.labels[1])[mapped.MESH.vertices[:, 2].argmax()] == 1


@pytest.mark.parametrize("is_paired", [False, True])
def test_a_study_neither_tests_nor_measures_what_was_inferred(is_paired):
    rng = np.random.default_rng(0)
    surfaces = {f"{number:03}": organ(rng) for number in range(16)}
    seen = mapped.MESH.vertices[:, 0] < 30
    parts = {}
    for name in list(surfaces)[8:]:
        truth = mask_of(surfaces[name], np.full(3, 2.0))
        surfaces[name] = surfaces[name].with_vertices(surfaces[name].vertices + np.outer(~seen, (8, 0, 0)))
        parts[name] = {"": SeenPart(surfaces[name].vertices, seen, truth)}

    patients = {"patient": [*range(8)] * 2} if is_paired else {}
    subjects = subjects_of(*patients, group=["a"] * 8 + ["b"] * 8, **patients)
    regions = Regions({1: "tip"}, (mapped.MESH.vertices[:, 0] > 35).astype(int))

    def studied(seen_parts):
        cohort = replace(stacked(surfaces, mapped.MESH.faces), seen_parts=seen_parts)
        study = model_cohort(cohort, cohort.names, remove_size=False, rng=rng, regions=regions)[0]
        design = design_of(subjects, "group")
        return study.cases[-1], estimate_effects(design, study.cases, study.shape_model.mean, permutations=199, rng=rng)

    as_seen, (fooled,) = studied({})
    case, (effect,) = studied(parts)
    assert fooled.significant[~seen].any() and not effect.significant.any()
    assert case.volume_ml == parts["015"][""].volume_ml and not case.unusual_sd[~seen].any()
    assert case.measures["length_mm"] < as_seen.measures["length_mm"] - 10
    assert case.measures["tip_area_mm2"] == 0 < as_seen.measures["tip_area_mm2"]


def test_a_place_is_tested_on_the_cases_that_show_it():
    rng = np.random.default_rng(0)
    mean = mapped.MESH
    group = np.arange(24) % 2
    shapes = mean.vertices + rng.normal(size=(24, *mean.vertices.shape)) + group[:, None, None] * mean.vertex_normals
    seen = np.ones(shapes.shape[:2], bool)
    seen[1:12:2, mean.vertices[:, 0] > 30] = False
    seen[::2, mean.vertices[:, 0] < -30] = False

    model = design_of(subjects_of(group=group), "group").model
    found, misled = (
        vertex_test(each, mean, model, permutations=99, rng=np.random.default_rng(0), seen=seen)
        for each in (shapes, shapes + 50 * ~seen[..., None])
    )
    assert np.array_equal(found.p.corrected, misled.p.corrected)

    tip = mean.vertices[:, 0].argmax()
    outward = shapes[:, tip] @ mean.vertex_normals[tip]
    expected = stats.ttest_ind(outward[(group == 1) & seen[:, tip]], outward[group == 0])
    assert (found.t[0, tip], found.degrees_of_freedom[tip]) == pytest.approx((expected.statistic, expected.df))
    assert (found.p.uncorrected[0, ~seen[0]] == 1).all() and not found.estimate[0, ~seen[0]].any()


def test_a_group_that_seldom_shows_a_place_gives_no_false_finding_there():
    rng = np.random.default_rng(0)
    mean = mapped.MESH
    group = np.arange(40) >= 8
    seen = np.outer(np.arange(40) >= 16, mean.vertices[:, 0] > 0) == 0
    model = design_of(subjects_of(group=group), "group").model

    shapes = mean.vertices + rng.normal(size=(60, 40, *mean.vertices.shape))
    tests = [vertex_test(each, mean, model, permutations=19, rng=rng, seen=seen) for each in shapes]
    assert np.mean([test.p.uncorrected[0, ~seen[-1]] <= 0.05 for test in tests]) == pytest.approx(0.05, abs=0.01)
    assert np.mean([test.p.corrected.min() <= 0.05 for test in tests]) <= 0.12


def test_a_place_that_no_case_shows_leaves_the_outlier_scores_finite():
    rng = np.random.default_rng(0)
    surfaces = {str(number): organ(rng) for number in range(5)}
    seen = mapped.MESH.vertices[:, 0] < 30
    parts = {name: {"": SeenPart(own.vertices, seen, mask_of(own, np.full(3, 4.0)))} for name, own in surfaces.items()}
    cohort = replace(stacked(surfaces, mapped.MESH.faces), seen_parts=parts)
    baseline = model_cohort(cohort, cohort.names, remove_size=False, rng=rng)[1]
    assert np.isfinite(baseline.spread.sd_mm).all()


def test_an_inferred_surface_neither_touches_nor_is_touched():
    meshes = {"one": mapped.MESH, "other": mapped.MESH.with_vertices(mapped.MESH.vertices + np.array([0, 0, 31]))}
    patient = joined(list(meshes.values()))
    seen = np.ones((2, len(patient.vertices)), bool)
    seen[1, : len(mapped.MESH.vertices)] = mapped.MESH.vertices[:, 2] < 0

    contact = map_contact([patient, patient], seen, Organs.of(meshes))
    assert [pair.share_touching for pair in contact.pairs] == [0.5, 0.5]
    assert contact.share[mapped.MESH.vertices[:, 2].argmax()] == 1
