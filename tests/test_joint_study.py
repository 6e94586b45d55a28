"""Studies of several organs, and of pairs, on meshes whose truth is known."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from cohorts import RADII_MM, ball, bumped, mirrored, organ, posed
from PIL import Image
from report_shapes import content_of

from hndf_med import analyze, score, synthesize
from hndf_med.analysis.organs import Organs
from hndf_med.analysis.sides import pair_up
from hndf_med.analysis.stand_ins import filled
from hndf_med.analysis.store import read_study
from hndf_med.errors import InputError, UsageError
from hndf_med.geometry.distance import distance_to
from hndf_med.geometry.surface import joined
from hndf_med.io.meshes import read_mesh, read_point_data, write_mesh
from hndf_med.io.tables import read_table, write_table
from hndf_med.jobs.report import report
from hndf_med.jobs.runs import one_run
from hndf_med.registration.fit_files import write_sample_fit

# "kidney" begins another organ's name. It lies on "liver", with about 1 mm between their flat sides.
PLACES = {"liver": (0, 0, 0), "kidney": (0, 0, 32), "kidney_left": (0, 90, 0)}
COUNT = 24
GAPS = {f"{number:02}": list(PLACES)[number % 3] for number in range(15)}  # so that only 9 cases are whole


def patient(rng, slide_mm=0.0, lump_mm=0.0):
    organs = {name: organ(rng, 200) for name in PLACES}
    organs["kidney"] = bumped(organs["kidney"], 199, lump_mm, 12)
    organs["kidney_left"] = organs["kidney_left"].with_vertices(
        organs["kidney_left"].vertices + slide_mm * np.eye(3)[0]
    )
    placed = {name: own.with_vertices(own.vertices + PLACES[name]) for name, own in organs.items()}
    return Organs.of(placed).split(posed(joined(list(placed.values())), rng))


def write_results(path, rows, meshes, organs=()):
    with one_run("register", path, {"organs": list(organs)}) as staged:
        write_table(staged / "summary.csv", rows)
        for name, surface in meshes.items():
            write_mesh(staged / "meshes" / f"{name}.vtp", surface)
    return path


def write_patients(path, patients, gaps):
    """A gap of an even case has failed, and one of an odd case has a warning and a wrong mesh."""
    rows = []
    meshes = {}
    for case, organs in patients.items():
        for name, surface in organs.items():
            status = "ok" if name not in gaps.get(case, ()) else ("failed", "warning")[int(case) % 2]
            rows.append({"case": case, "organ": name, "status": status, "message": "a cause" * (status != "ok")})
            if status != "failed":
                meshes[f"{case}/{name}"] = surface if status == "ok" else bumped(surface, 0, 30)
    return write_results(path, rows, meshes, PLACES)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    root = tmp_path_factory.mktemp("joint")
    rng = np.random.default_rng(0)
    slides = rng.normal(0, 12, COUNT)
    patients = {f"{n:02}": patient(rng, slides[n], lump_mm=5 * (n % 4 < 2)) for n in range(COUNT)}
    write_patients(root / "registered", patients, {case: [name] for case, name in GAPS.items()})
    table = [{"case": case, "ill": "yes" if n % 4 < 2 else "no", "slide": slides[n]} for n, case in enumerate(patients)]
    write_table(root / "subjects.csv", table)

    options = {"subjects": root / "subjects.csv", "group": "ill", "predict": "slide", "permutations": 300}
    analyze(root / "registered", out=root / "study", figures=False, **options)
    return root, patients, slides


def test_the_first_mode_is_one_organs_slide_and_no_patient_is_lost_to_a_gap(cohort):
    root, patients, slides = cohort
    study = read_study(root / "study")
    assert [case.name for case in study.cases if case.in_model] == list(patients)
    assert {case.name: case.gaps for case in study.cases if case.gaps} == {c: (name,) for c, name in GAPS.items()}

    seen = [number for number, case in enumerate(study.cases) if "kidney_left" not in case.gaps]
    assert abs(np.corrcoef([study.cases[n].scores_sd[0] for n in seen], slides[seen])[0, 1]) > 0.95
    assert study.predictions[0].shape.score > 0.4 > study.predictions[0].volume.score
    assert max(case.outlier_score for case in study.cases) < 5

    left_out = {row["case"]: row["reason"] for row in read_table(root / "study" / "left_out.csv")}
    assert (left_out["00 (liver)"], left_out["01 (kidney)"]) == (
        "registration failed: a cause",
        "registration warned: a cause",
    )
    assert "--include-warned" in study.notes[0]


def test_each_organ_is_measured_and_tested_on_the_cases_that_have_it(cohort):
    root, patients, _ = cohort
    for row in read_table(root / "study" / "scores.csv"):
        for name, surface in patients[row["case"]].items():
            if GAPS.get(row["case"]) == name:
                assert (row[f"{name}_volume_ml"], row["lacks"]) == ("", name)
            else:
                assert float(row[f"{name}_volume_ml"]) == pytest.approx(surface.volume / 1000, rel=1e-4)

    effects = {row["organ"]: row for row in read_table(root / "study" / "effects.csv")}
    assert [row["cases"] for row in effects.values()] == ["19"] * 3
    maps = read_point_data(root / "study" / "groups.vtp")
    assert set(maps["organ"][maps["p_corrected"] <= 0.05]) == {2}
    assert maps["outward_mm"][399] == pytest.approx(5, abs=1.5)


def test_contact_is_where_the_two_flat_sides_meet(cohort):
    study = cohort[0] / "study"
    maps = read_point_data(study / "contact.vtp")
    top_of_liver, bottom_of_kidney = 199, 200
    assert maps["neighbour"][[top_of_liver, bottom_of_kidney, 0, 399]].tolist() == [2, 1, 0, 0]
    assert not maps["contact_share"][400:].any()

    both = [organs for case, organs in cohort[1].items() if GAPS.get(case) not in ("liver", "kidney")]
    gaps_mm = np.array([distance_to(own["kidney"], own["liver"].vertices[top_of_liver]) for own in both])
    assert maps["contact_share"][top_of_liver] == pytest.approx(np.mean(gaps_mm <= 3))
    pairs = {(row["organ"], row["neighbour"], row["patients"]) for row in read_table(study / "contact.csv")}
    assert pairs == {("liver", "kidney", "14"), ("kidney", "liver", "14")}


def test_a_missing_organ_is_predicted_from_the_others():
    rng = np.random.default_rng(1)
    sphere = ball(60)
    steps = rng.normal(0, 0.15, 30)
    shapes = np.stack(
        [
            np.vstack([sphere.vertices * RADII_MM * (1 + s, 1, 1), np.add(sphere.vertices, (0, 60, 40 * s))])
            for s in steps
        ]
    )
    lacking = shapes.copy()
    furthest = np.abs(steps).argmax()
    lacking[furthest, 60:] = np.nan

    found = filled(lacking, lacking, Organs(("a", "b"), (0, 60)))
    np.testing.assert_array_equal(found[:, :60], shapes[:, :60])
    assert np.abs(found - shapes)[furthest, 60:, 2].max() < 0.25 * 40 * abs(steps[furthest])


def test_a_finished_study_scores_new_patients_and_makes_new_ones(cohort, tmp_path):
    root = cohort[0]
    rng = np.random.default_rng(2)
    write_patients(tmp_path / "new", {"90": patient(rng), "92": patient(rng, slide_mm=90)}, {"90": ["liver"]})
    usual, displaced = read_table(score(tmp_path / "new", study=root / "study", out=tmp_path / "scores"))
    assert usual["lacks"] == "liver"
    assert abs(float(usual["mode_1"])) < 2 < 5 < abs(float(displaced["mode_1"]))

    mesh = synthesize(root / "study", weights=[1], out=tmp_path / "shape.vtp")
    assert np.bincount(read_point_data(mesh)["organ"]).tolist() == [0, 200, 200, 200]
    titles = [section["title"] for section in content_of(report(root / "study", out=tmp_path))["sections"]]
    assert "Where neighbours touch" in titles


def test_one_chosen_organ_gives_the_ordinary_study_of_it(cohort, tmp_path):
    root = cohort[0]
    analyze(root / "registered", organs="kidney", out=tmp_path / "study", figures=False)
    rows = read_table(tmp_path / "study" / "scores.csv")
    assert list(rows[0])[:5] == ["case", "in_model", "warning", "volume_ml", "outlier_score"]
    assert [row["case"] for row in rows if row["in_model"] == "no"] == ["01", "07", "13"]
    assert len(read_table(score(root / "registered", study=tmp_path / "study", out=tmp_path / "scores"))) == len(rows)

    with pytest.raises(InputError, match=r"no organ 'heart'.*liver, kidney"):
        analyze(root / "registered", organs="heart", out=tmp_path / "other")


def test_a_rare_organ_is_left_out_and_a_case_with_too_few_is_only_scored(tmp_path):
    rng = np.random.default_rng(3)
    patients = {f"{number:02}": patient(rng) for number in range(8)}
    gaps = {case: ["kidney_left"] for case in list(patients)[:6]} | {"01": list(PLACES)}
    write_patients(tmp_path / "registered", patients, gaps)
    analyze(tmp_path / "registered", out=tmp_path / "study")

    study = read_study(tmp_path / "study")
    assert study.organs.names == ("liver", "kidney")
    assert "kidney_left is left out" in study.notes[0]
    assert [case.name for case in study.cases if not case.in_model] == ["01"]
    assert Image.open(tmp_path / "study" / "figures" / "neighbours.png").width > 2000

    analyze(tmp_path / "registered", organs=list(PLACES), include_warned=True, out=tmp_path / "all", figures=False)
    assert len(read_study(tmp_path / "all").volumes_ml("kidney_left")) == 5


def test_the_sides_of_a_paired_model_are_compared_within_patients_with_no_table(tmp_path):
    rng = np.random.default_rng(4)
    meshes = {}
    for number in range(10):
        own = organ(rng, 200)
        meshes[f"p{number}_left"] = posed(own, rng)
        meshes[f"p{number}_right"] = posed(mirrored(bumped(own, 199, rng.normal(1, 0.1), 12)), rng)
    rows = [{"case": name, "status": "ok", "side": name.partition("_")[2]} for name in meshes]
    folder = write_results(tmp_path / "registered", rows, {name: m.wound_outwards() for name, m in meshes.items()})
    for name, mesh in meshes.items():
        pose = np.diag([-1.0 if mesh.is_inside_out else 1, 1, 1, 1])
        write_sample_fit(folder, name, mesh, SimpleNamespace(arrays=partial(dict, pose=pose)))
    page = analyze(folder, group="side", out=tmp_path / "study", figures=False)

    study = read_study(tmp_path / "study")
    (effect,) = study.effects
    assert (effect.shuffled, effect.patients, effect.groups) == ("within patients", 10, ("left", "right"))
    assert effect.significant[199] and effect.outward_mm[199] == pytest.approx(1, abs=0.25)
    assert not read_mesh(tmp_path / "study" / "mean.vtp").is_inside_out
    assert "drawn as the left one" in content_of(page)["subtitle"]
    assert not any("mirror images" in note for note in study.notes)

    table = [{"case": name, "age": int(name[1]), "Side": "ab"[int(name[1]) % 2]} for name in meshes]
    write_table(tmp_path / "subjects.csv", table)
    options = {"subjects": tmp_path / "subjects.csv", "figures": False, "permutations": 19}
    analyze(folder, group="side", covariates="age", out=tmp_path / "own", **options)
    (effect,) = read_study(tmp_path / "own").effects
    assert (effect.shuffled, effect.groups) == ("whole patients", ("a", "b"))


def test_a_side_is_not_made_up_for_cases_that_have_none(cohort, tmp_path):
    with pytest.raises(UsageError, match="have no side"):
        analyze(cohort[0] / "registered", group="side", out=tmp_path)


def test_only_names_that_differ_in_the_side_alone_are_one_patients():
    sides = {"HipL07": "left", "HipR07": "right", "a_left": "left", "a_right": "left", "b_l": "left", "c_r": "right"}
    assert {case: patient for case, patient in pair_up(sides).items() if case != patient} == {"HipR07": "HipL07"}
