"""analyze, score and synthesize, on folders of made-up organs."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from cohorts import ball, bumped, mirrored, organ, posed, write_folder, write_plain_folder

import hndf_med
from hndf_med.analysis.cohort import Cohort
from hndf_med.analysis.inclusion import select_cases
from hndf_med.analysis.store import read_study
from hndf_med.errors import InputError
from hndf_med.geometry.surface import Surface
from hndf_med.io.meshes import read_mesh, read_point_data
from hndf_med.io.tables import read_table, write_table
from hndf_med.jobs.report import report
from hndf_med.jobs.score import score
from hndf_med.jobs.synthesize import synthesize

ILL_AT, AGED_AT = 330, 60

analyze = partial(hndf_med.analyze, figures=False)


@pytest.fixture(scope="module")
def surfaces():
    rng = np.random.default_rng(1)
    shapes = (bumped(bumped(organ(rng), ILL_AT, 4 * (n % 2)), AGED_AT, -0.15 * n) for n in range(40))
    return {f"{n:03}": posed(shape, rng) for n, shape in enumerate(shapes)}


@pytest.fixture(scope="module")
def work(tmp_path_factory, surfaces):
    work = tmp_path_factory.mktemp("study")
    wrong = ball().with_vertices(ball().vertices * 60)
    write_folder(work / "registered", {**surfaces, "wrong": wrong}, warned=["wrong"], failed=["broken"])
    rows = [{"case": f"{n:03}", "dx": ("control", "ill")[n % 2], "age": 30 + n} for n in range(1, 41)]
    write_table(work / "subjects.csv", rows)
    options = {"subjects": work / "subjects.csv", "group": "dx", "regress": "age", "covariates": ["age", "dx"]}
    analyze(work / "registered", out=work / "study", **options)
    return work


@pytest.mark.parametrize(("name", "vertex", "effect_mm"), [("groups", ILL_AT, 4), ("regression", AGED_AT, -0.15)])
def test_each_planted_effect_is_found_at_its_place_and_size(work, name, vertex, effect_mm):
    maps, mean = read_point_data(work / "study" / f"{name}.vtp"), read_mesh(work / "study" / f"{name}.vtp")
    assert maps["p_corrected"][vertex] < 0.01
    assert maps["outward_mm"][vertex] == pytest.approx(effect_mm, rel=0.25)
    assert np.linalg.norm(mean.vertices[maps["p_corrected"] <= 0.01] - mean.vertices[vertex], axis=1).max() < 18


def test_the_groups_shapes_differ_by_the_effect(work):
    reference, other = (read_point_data(work / "study" / f"groups_{end}.vtp") for end in ("reference", "other"))
    effect = read_point_data(work / "study" / "groups.vtp")["outward_mm"]
    np.testing.assert_allclose(other["outward_mm"] - reference["outward_mm"], effect, atol=1e-6)


def test_every_case_that_is_not_used_is_listed_in_the_table_and_the_report(work):
    reasons = {row["case"]: row["reason"] for row in reversed(read_table(work / "study" / "left_out.csv"))}
    assert reasons.keys() == {"000", "040", "wrong", "broken"}
    assert "warned" in reasons["wrong"]
    assert "failed" in reasons["broken"]
    assert "is not a registered case" in (work / "study" / "report.html").read_text(encoding="utf-8")


def test_a_warned_case_is_scored_but_shapes_the_model_only_on_request(work, tmp_path):
    worst = max(read_table(work / "study" / "scores.csv"), key=lambda row: float(row["outlier_score"]))
    assert (worst["case"], worst["in_model"]) == ("wrong", "no")
    analyze(work / "registered", out=tmp_path, include_warned=True)
    assert read_study(tmp_path).shape_model.mode_sd[0] > 3 * read_study(work / "study").shape_model.mode_sd[0]


def test_a_cases_scores_give_back_its_mesh(work, tmp_path):
    row = read_table(work / "study" / "scores.csv")[5]
    weights = [float(value) for key, value in row.items() if key.startswith("mode_")]
    mesh = read_mesh(synthesize(work / "study", weights=weights, out=tmp_path / "mesh.vtp"))
    np.testing.assert_allclose(mesh.vertices, read_study(work / "study").cases[5].vertices, atol=0.005)
    with pytest.raises(InputError, match="39 modes"):
        synthesize(work / "study", weights=[0] * 40, out=tmp_path / "other.vtp")
    with pytest.raises(InputError, match="exists"):
        synthesize(work / "study", weights=[1], out=tmp_path / "mesh.vtp")


def test_new_cases_are_scored_without_changing_the_study_and_a_mirrored_one_like_its_image(work, surfaces, tmp_path):
    rng, before = np.random.default_rng(5), (work / "study" / "study.npz").read_bytes()
    new = {
        "mirrored": posed(mirrored(surfaces["003"]), rng),
        "usual": organ(rng),
        "lump": bumped(organ(rng), 200, 9, width_mm=6),
    }
    table = score(write_folder(tmp_path / "new", new), study=work / "study", out=tmp_path / "scored")
    rows, known = {row["case"]: row for row in read_table(table)}, read_table(work / "study" / "scores.csv")[3]
    for column in ("volume_ml", "mode_1", "mode_9"):
        assert float(rows["mirrored"][column]) == pytest.approx(float(known[column]), abs=1e-3)
    assert float(rows["usual"]["outlier_score"]) < 4 < float(rows["lump"]["outlier_score"])
    peak = read_point_data(tmp_path / "scored" / "outliers.vtp")["unusual_sd lump"].argmax()
    assert np.linalg.norm(new["usual"].vertices[peak] - new["usual"].vertices[200]) < 8
    assert (work / "study" / "study.npz").read_bytes() == before


def test_meshes_of_another_model_are_refused(work, tmp_path):
    rng = np.random.default_rng(2)
    folder = write_folder(tmp_path / "mixed", {"a": organ(rng, 300), "b": organ(rng), "c": organ(rng)})
    with pytest.raises(InputError, match="different triangles"):
        analyze(folder, out=tmp_path / "out")
    with pytest.raises(InputError, match="another model"):
        score(write_folder(tmp_path / "other", {"a": organ(rng, 300)}), study=work / "study", out=tmp_path / "out")


def test_three_cases_are_enough_and_two_are_not(surfaces, tmp_path):
    few = dict(list(surfaces.items())[:3])
    assert analyze(write_folder(tmp_path / "three", few), out=tmp_path / "out", remove_size=True).is_file()
    with pytest.raises(InputError, match=r"2 sound.*include_warned"):
        analyze(write_folder(tmp_path / "two", few, warned=["001"]), out=tmp_path / "out")


def test_a_second_run_leaves_no_stale_map_and_spares_the_users_files(work, tmp_path):
    analyze(work / "registered", out=tmp_path, subjects=work / "subjects.csv", group="dx", permutations=19)
    (tmp_path / "notes.txt").write_text("mine")
    analyze(work / "registered", out=tmp_path)
    assert not (tmp_path / "groups.vtp").exists()
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"group": "dx"}, "--subjects"), ({"covariates": "age"}, "nothing to test"), ({"permutations": 5}, "at least")],
)
def test_options_that_do_not_add_up_are_refused(work, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        analyze(work / "registered", out=tmp_path, **options)


def test_the_conclusion_gives_each_effects_direction_and_the_interval_holds_the_planted_size(work):
    text = (work / "study" / "report.html").read_text(encoding="utf-8")
    assert "Where dx is ill rather than control, the surface lies further outward" in text
    assert "As age rises, the surface lies further inward" in text
    maps = read_point_data(work / "study" / "groups.vtp")
    assert 2 < maps["ci_low_mm"][ILL_AT] < 4 < maps["ci_high_mm"][ILL_AT] + 0.3 < 6


def test_a_plain_folder_gives_the_registered_ones_results_however_its_triangles_wind(work, surfaces, tmp_path):
    inside_out = {name: Surface(surface.vertices, surface.faces[:, ::-1]) for name, surface in surfaces.items()}
    folder = write_plain_folder(tmp_path / "plain", inside_out, "ply")
    for _ in range(2):  # the second run must not take the first one's meshes for cases
        analyze(folder, out=folder / "study")

    plain, registered = read_study(folder / "study"), read_study(work / "study")
    assert [case.name for case in plain.cases] == list(surfaces)
    np.testing.assert_allclose(plain.shape_model.mean.vertices, registered.shape_model.mean.vertices, atol=1e-3)
    assert plain.cases[3].measures == pytest.approx(registered.cases[3].measures, rel=1e-3)


def test_open_meshes_are_refused(surfaces, tmp_path):
    opened = {name: Surface(surfaces[name].vertices, ball().faces[1:]) for name in ("000", "001", "002")}
    with pytest.raises(InputError, match="not one closed surface"):
        analyze(write_plain_folder(tmp_path / "open", opened), out=tmp_path / "out")


@pytest.mark.parametrize("write", [write_folder, write_plain_folder])
def test_copies_count_once_wherever_they_lie(work, surfaces, tmp_path, caplog, write):
    rng = np.random.default_rng(0)
    few = dict(list(surfaces.items())[1:13])
    copies = {f"0 copy of {name}": posed(surface, rng) for name, surface in few.items()}
    options = {"subjects": work / "subjects.csv", "group": "dx", "include_warned": True, "permutations": 99}
    analyze(write(tmp_path / "once", few), out=tmp_path / "single", **options)
    analyze(write(tmp_path / "twice", copies | few), out=tmp_path / "doubled", **options)

    assert "12 case(s) have the same content" in caplog.text
    assert read_table(tmp_path / "doubled" / "effects.csv") == read_table(tmp_path / "single" / "effects.csv")
    assert [case.name for case in read_study(tmp_path / "doubled").cases if case.in_model] == list(few)


def test_the_copy_that_the_table_names_counts_although_registration_warned_of_it(surfaces):
    vertices = np.stack([surfaces[name].vertices for name in ("000", "000", "001", "002")])
    names = ("Copy of P1", "P1", "P2", "P3")
    cohort = Cohort(names, vertices, ball().faces, {"P1": "repeats another"}, copies={"P1": "Copy of P1"})
    assert select_cases(cohort, included=(), listed=names[1:]).used == names[1:]
    assert select_cases(cohort, included=["P1"], listed=()).used == ("Copy of P1", "P2", "P3")


def test_a_second_scan_that_hardly_changed_is_no_copy(surfaces, tmp_path):
    few = dict(list(surfaces.items())[:3]) | {"again": bumped(surfaces["000"], 10, 0.1)}
    analyze(write_folder(tmp_path / "scans", few), out=tmp_path / "out")
    assert all(case.in_model for case in read_study(tmp_path / "out").cases)


def test_chosen_warned_cases_are_used_and_uneven_exclusions_are_told(work, surfaces, tmp_path, caplog):
    folder = write_folder(tmp_path / "warned", surfaces, warned=["001", "003", "005", "007", "009"])
    options = {"out": tmp_path / "out", "subjects": work / "subjects.csv", "group": "dx", "permutations": 19}
    analyze(folder, include="003", **options)
    assert {"001", "003"} & read_study(tmp_path / "out").effects[0].values.keys() == {"003"}
    assert "Exclusions differ between the groups of dx: 0 of 19 in control, 4 of 20 in ill" in caplog.text
    with pytest.raises(InputError, match=r"no case named '3'.*001, 003"):
        analyze(folder, include="3", **options)


def test_three_groups_get_an_omnibus_test_and_a_map_for_each_contrast(surfaces, tmp_path):
    stages = {name: "ill" if n % 2 else ("a-well", "b/well")[n // 2 % 2] for n, name in enumerate(surfaces)}
    write_table(tmp_path / "table.csv", [{"id": n, "stage": s} for n, s in (stages | {"000": "rare"}).items()])
    folder = write_folder(tmp_path / "registered", surfaces)
    analyze(folder, out=tmp_path / "out", subjects=tmp_path / "table.csv", group="stage", permutations=199)

    rows = read_table(tmp_path / "out" / "effects.csv")
    found = {row["effect"]: read_point_data(tmp_path / "out" / row["file"])["p_corrected"][ILL_AT] for row in rows}
    assert {effect: p <= 0.05 for effect, p in found.items()} == {
        "stage: any difference": True,
        "stage: b/well minus a-well": False,
        "stage: ill minus a-well": True,
        "stage: ill minus b/well": True,
    }
    assert "rare, a group too small" in read_table(tmp_path / "out" / "left_out.csv")[0]["reason"]
    assert read_study(tmp_path / "out").notes == ("Too small to test, and left out: stage = rare.",)


def test_left_is_mirrored_and_compared_with_right_within_patients(surfaces, tmp_path):
    rng = np.random.default_rng(0)
    right = dict(list(surfaces.items())[:12])
    noisy = {name: s.with_vertices(rng.normal(s.vertices, 0.05)) for name, s in right.items()}
    left = {name: mirrored(bumped(surface, 200, 1)) for name, surface in noisy.items()}
    rewound = {name: Surface(surface.vertices, surface.faces[:, ::-1]) for name, surface in left.items()}

    write_folder(tmp_path / "right", right)
    for folder in (write_folder(tmp_path / "left", left), write_plain_folder(tmp_path / "plain", rewound)):
        analyze(tmp_path / "right", left=folder, out=tmp_path / "out", levels=("right", "left"))
        study = read_study(tmp_path / "out")
        (effect,) = study.effects
        assert (effect.title, effect.shuffled, effect.patients) == ("side: left minus right", "within patients", 12)
        assert effect.outward_mm[200] == pytest.approx(1, abs=0.15)
        assert effect.significant[200]
        assert min(case.volume_ml for case in study.cases) > 0


def test_a_left_organ_that_was_not_fitted_as_a_mirror_image_stays_out(surfaces, tmp_path):
    shapes = list(surfaces.values())
    left = write_folder(tmp_path / "left", {str(n): mirrored(shapes[n]) if n else shapes[n] for n in range(5)})
    right = write_folder(tmp_path / "right", {str(n): shapes[10 + n] for n in range(5)})
    analyze(right, left=left, out=tmp_path / "out", permutations=19)
    reasons = {item.name: item.reason for item in read_study(tmp_path / "out").left_out}
    assert reasons.keys() == {"0_left", "0_right"}
    assert "not fitted as a mirror image" in reasons["0_left"]


def test_no_option_replaces_an_input(work, surfaces, tmp_path):
    table = Path(shutil.copy(work / "subjects.csv", tmp_path / "scores.csv"))
    with pytest.raises(InputError, match="is an input"):
        analyze(work / "registered", out=tmp_path, subjects=table, group="dx", permutations=19, overwrite=True)
    assert table.read_bytes() == (work / "subjects.csv").read_bytes()

    folder = write_plain_folder(
        tmp_path / "plain", {name: surfaces[f"00{n}"] for n, name in enumerate(["a", "b", "mean"])}
    )
    with pytest.raises(InputError, match="is an input"):
        analyze(folder, out=folder, overwrite=True)
    with pytest.raises(InputError, match="is an input"):
        synthesize(work / "study", weights=[1], out=work / "study" / "mean.vtp", overwrite=True)


def test_a_study_of_format_1_opens_whole(tmp_path):
    """Version 0.1 wrote the folder, from ten organs of 60 vertices. Its tables say what the file must hold."""
    old = Path(shutil.copytree(Path(__file__).with_name("study_format_1"), tmp_path / "old"))
    study = read_study(old)
    for effect, row in zip(study.effects, read_table(old / "effects.csv"), strict=True):
        assert (effect.title, "; ".join(effect.covariates)) == (row["effect"], row["covariates"])
        found = [effect.volume.estimate, effect.volume.p, effect.p_corrected.min()]
        assert found == pytest.approx([float(row[c]) for c in ("volume_ml", "volume_p", "smallest_p_corrected")], 1e-5)
    assert [item.name for item in study.left_out] == ["broken"]

    shape = read_mesh(synthesize(old, weights=[1.5, -1], out=tmp_path / "shape.vtp"))
    (scored,) = read_table(score(write_folder(tmp_path / "new", {"new": shape}), study=old, out=tmp_path / "scored"))
    assert [float(scored["mode_1"]), float(scored["mode_2"])] == pytest.approx([1.5, -1], abs=0.01)
    assert "Where dx is ill rather than control" in report(old).read_text(encoding="utf-8")
