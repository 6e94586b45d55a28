"""Prediction from shape: it finds what is there, and nothing leaks from the patients who are held out."""

import numpy as np
import pytest
from cohorts import ball, bumped, organ, subjects_of
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from hndf_med.analysis.cohort import Cohort
from hndf_med.analysis.modelling import model_cohort
from hndf_med.analysis.patients import Patients
from hndf_med.analysis.prediction import mode_scores, predict_column
from hndf_med.analysis.variables import Question, select_sample

VERTICES = 100


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def study_of(surfaces):
    names = tuple(f"{number:03}" for number in range(len(surfaces)))
    cohort = Cohort(names, np.stack([surface.vertices for surface in surfaces]), ball(VERTICES).faces)
    return model_cohort(cohort, names, remove_size=False, rng=np.random.default_rng(0))[0]


def predicted(study, subjects, column):
    sample = select_sample(subjects, list(subjects.rows), Question((column,)))
    return predict_column(sample, study.cases, study.shape_model, permutations=99, rng=np.random.default_rng(0))


def test_a_lump_beside_a_dent_is_predicted_from_shape_and_not_from_volume(rng):
    heights = np.arange(45) % 3 * 4
    study = study_of([bumped(bumped(organ(rng, VERTICES), 45, height), 54, -height) for height in heights])
    subjects = subjects_of(stage=np.array(list("abc"))[heights // 4], height=heights)

    stage = predicted(study, subjects, "stage")
    assert stage.shape.p == 0.01 and stage.volume.p > 0.05
    assert stage.shape.score == pytest.approx(roc_auc_score(np.eye(3)[heights // 4], stage.shape.predicted))
    assert stage.shape.interval[0] < stage.shape.score < stage.shape.interval[1]

    height = predicted(study, subjects, "height")
    assert height.shape.score == pytest.approx(r2_score(heights, height.shape.predicted))
    assert height.shape.score > 0.8 > 0.2 > height.volume.score


def test_volume_alone_matches_scikit_learns_cross_validation(rng):
    study = study_of([organ(rng, VERTICES) for _ in range(30)])
    volumes = np.array([[case.volume_ml] for case in study.cases])
    weight = rng.normal(volumes[:, 0], 1)
    found = predicted(study, subjects_of(weight=weight), "weight")
    expected = cross_val_predict(RidgeCV(), volumes, weight, cv=PredefinedSplit(found.folds))
    np.testing.assert_allclose(found.volume.predicted, expected, atol=0.15)


def test_a_held_out_case_has_no_say_in_the_alignment_or_the_modes(rng):
    study = study_of([organ(rng, VERTICES) for _ in range(12)])
    shapes = np.stack([case.vertices for case in study.cases])
    held_out = np.arange(12) < 2
    before = mode_scores(shapes, held_out, study.shape_model)
    shapes[0] *= [3, 1, 0.5]
    np.testing.assert_array_equal(mode_scores(shapes, held_out, study.shape_model)[1:], before[1:])


def test_a_patients_other_scans_do_not_give_the_answer_away(rng):
    patient = np.repeat(range(20), 3)
    organs = [organ(rng, VERTICES) for _ in range(20)]
    study = study_of([organs[p].with_vertices(rng.normal(organs[p].vertices, 0.05)) for p in patient])
    columns = {"patient": patient, "group": np.array(["a", "b"])[patient % 2]}

    assert predicted(study, subjects_of(**columns), "group").shape.score > 0.9
    honest = predicted(study, subjects_of("patient", **columns), "group")
    assert honest.shape.p > 0.05
    assert not np.ptp(honest.folds.reshape(20, 3), axis=1).any()


def test_shuffles_keep_scans_with_their_patients_or_move_patients_whole(rng):
    patients = Patients.named("abcabcdeaf")
    within = patients.shuffles_within(50, rng)
    between = patients.shuffles_between(50, rng)
    for orders in (within, between):
        assert (np.sort(orders) == np.arange(10)).all() and len(np.unique(orders, axis=0)) > 5
    assert (patients.of_scan[within] == patients.of_scan).all()
    assert all(len(set(zip(patients.of_scan, moved, strict=True))) == 6 for moved in patients.of_scan[between])
