"""The mathematics of a study, against plain and slow versions of it."""

import numpy as np
import pytest
from cohorts import ball, bumped, design_of, organ, posed, subjects_of

from hndf_med.analysis.cohort import Cohort
from hndf_med.analysis.modelling import model_cohort
from hndf_med.analysis.modes import fit_shape_model, project
from hndf_med.analysis.permutation import permutation_test
from hndf_med.analysis.vertex_tests import vertex_test
from hndf_med.errors import InputError
from hndf_med.geometry.procrustes import align_to, procrustes


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def modelled(surfaces):
    names = tuple(map(str, range(len(surfaces))))
    cohort = Cohort(names, np.stack([surface.vertices for surface in surfaces]), ball().faces, {})
    return model_cohort(cohort, names, remove_size=False, rng=np.random.default_rng(0))[0]


def test_alignment_removes_pose_and_only_on_request_size(rng):
    shape, scales = organ(rng), np.array([0.8, 1.0, 1.5])
    shapes = np.stack([posed(shape, rng).vertices * scale for scale in scales])
    kept, _ = procrustes(shapes, remove_size=False)
    np.testing.assert_allclose(kept / scales[:, None, None], kept[[1, 1, 1]], atol=1e-6)
    removed, reference = procrustes(shapes, remove_size=True)
    np.testing.assert_allclose(removed, scales.mean() * kept[[1, 1, 1]], atol=0.5)
    np.testing.assert_allclose(align_to(shapes, reference, remove_size=True), removed[[0, 0, 0]], atol=1e-6)


def test_the_order_of_the_cases_changes_nothing(rng):
    surfaces = [posed(organ(rng), rng) for _ in range(8)]
    one, other = modelled(surfaces).shape_model, modelled(surfaces[::-1]).shape_model
    np.testing.assert_allclose(one.mean.vertices, other.mean.vertices, atol=1e-4)
    np.testing.assert_allclose(one.modes, other.modes, atol=1e-5)


def test_modes_are_those_of_the_svd_and_scores_rebuild_each_case(rng):
    shapes = np.stack([organ(rng).vertices for _ in range(9)])
    model = fit_shape_model(shapes, ball().faces, size_removed=False)
    singular = np.linalg.svd((shapes - shapes.mean(0)).reshape(9, -1), compute_uv=False)
    np.testing.assert_allclose(model.mode_sd, singular[:8] / np.sqrt(8))
    np.testing.assert_allclose(model.sd_mm, np.sqrt(shapes.var(0, ddof=1).sum(1)))
    np.testing.assert_allclose(model.mesh(project(model, shapes)[3] / model.mode_sd).vertices, shapes[3], atol=1e-8)


def test_quality_matches_its_definitions(rng):
    study = modelled([organ(rng) for _ in range(24)])
    model, quality, cases = study.shape_model, study.quality, study.cases
    shapes = np.stack([case.vertices for case in cases])
    for count in (1, 5, 20):
        errors = []
        for case, shape in enumerate(shapes):
            others = np.delete(shapes, case, axis=0).reshape(23, -1)
            modes = np.linalg.svd(others - others.mean(0), full_matrices=False)[2][:count]
            offset = shape.ravel() - others.mean(0)
            errors.append(np.linalg.norm((offset - offset @ modes.T @ modes).reshape(-1, 3), axis=1).mean())
        assert quality.generalisation_mm[count - 1] == pytest.approx(np.mean(errors), rel=1e-4)
        samples = (model.mesh(rng.standard_normal(count)).vertices for _ in range(500))
        nearest = [np.linalg.norm(shapes - sample, axis=2).mean(1).min() for sample in samples]
        assert quality.specificity_mm[count - 1] == pytest.approx(np.mean(nearest), rel=0.03)
        assert quality.compactness[count - 1] == pytest.approx(sum(model.mode_sd[:count] ** 2) / sum(model.mode_sd**2))


def test_repeated_shapes_are_modelled_unless_all_are_the_same(rng):
    one, other = organ(rng), organ(rng)
    study = modelled([one, one, one, other])
    assert len(study.shape_model.modes) == 1
    assert np.isfinite([*study.quality.generalisation_mm, *(case.outlier_score for case in study.cases)]).all()
    with pytest.raises(InputError, match="same shape"):
        modelled([posed(one, rng) for _ in range(4)])


def test_a_lump_and_a_giant_are_the_outliers_and_the_map_shows_the_lump(rng):
    surfaces = [organ(rng) for _ in range(40)]
    surfaces[7] = bumped(surfaces[7], 100, 8, width_mm=6)
    surfaces[9] = surfaces[9].with_vertices(surfaces[9].vertices * 1.4)
    cases = modelled([posed(surface, rng) for surface in surfaces]).cases
    assert set(np.argsort([case.outlier_score for case in cases])[-2:]) == {7, 9}
    assert cases[7].unusual_sd.argmax() == 100


def test_relief_finds_a_lump_that_bending_hides_and_not_the_ring_round_it(rng):
    plain = ball(1500).with_vertices(ball(1500).vertices * 25)
    group = np.arange(30) % 2.0
    model = design_of(subjects_of(group=group), "group").model
    smooth = [plain.vertices @ rng.normal(np.eye(3), 0.12) + rng.normal(0, 0.2, (1500, 3)) for _ in group]
    shapes = smooth + group[:, None, None] * (bumped(plain, 700, 3, width_mm=4).vertices - plain.vertices)
    found = vertex_test(shapes, plain, model, permutations=199, rng=rng)
    outward = np.einsum("nvd,vd->nv", shapes - plain.vertices, plain.vertex_normals)
    alone = permutation_test(outward, model, permutations=199, rng=rng)
    np.testing.assert_allclose(found.t, alone.t)
    assert found.p.corrected[0, 700] <= 0.01 and alone.p.corrected[0, 700] > 0.05
    assert np.linalg.norm(plain.vertices[found.p.corrected[0] <= 0.05] - plain.vertices[700], axis=1).max() < 8
