from dataclasses import asdict

import numpy as np
import pytest
import torch
from report_shapes import ball, blobs, ellipsoid, write_generated
from safetensors.torch import save_file
from scipy.linalg import sqrtm
from scipy.spatial.distance import cdist, pdist

from hndf_med.errors import InputError
from hndf_med.evaluation import pictures
from hndf_med.evaluation.classifier import accuracies
from hndf_med.evaluation.fid import cluster_precision_recall, frechet_distance, picture_scores
from hndf_med.evaluation.realism import chamfer_mm, profile, sharp_bend_degrees, size_ratios
from hndf_med.generation.measures import form_measures
from hndf_med.geometry.surface import Surface
from hndf_med.io.tables import read_table
from hndf_med.jobs.evaluate_generated import evaluate_generated


def test_the_frechet_distance_is_that_of_the_plain_formula():
    rng = np.random.default_rng(0)
    a, b = (rng.normal(shift, 1, (60, 8)) @ rng.normal(size=(8, 8)) for shift in (0, 0.5))
    plain = np.sum((a.mean(0) - b.mean(0)) ** 2) + np.trace(
        np.cov(a.T) + np.cov(b.T) - 2 * sqrtm(np.cov(b.T) @ np.cov(a.T))
    )
    assert frechet_distance(a, b) == pytest.approx(plain.real)
    wide = rng.normal(size=(5, 100))
    assert frechet_distance(wide + 2, wide) == pytest.approx(400)


def test_a_dropped_mode_costs_recall_and_an_invented_one_precision():
    rng = np.random.default_rng(0)
    one = rng.normal(size=(200, 1, 2))
    two = rng.normal(size=(200, 1, 2)) + 30 * (np.arange(200) % 2)[:, None, None]
    dropped = asdict(picture_scores(one, two))
    invented = asdict(picture_scores(two, one))
    for kind in ("", "knn_"):
        assert min(dropped[f"{kind}precision"], invented[f"{kind}recall"]) > 0.9
        assert [dropped[f"{kind}recall"], invented[f"{kind}precision"]] == pytest.approx([0.5, 0.5], abs=0.05)
    assert cluster_precision_recall(one[:, 0], one[:, 0] + 100, rng) == (0, 0)


def test_the_views_are_evenly_spread():
    assert len(pictures.VIEWERS) == 20
    assert np.sum(np.isclose(pdist(pictures.VIEWERS), pdist(pictures.VIEWERS).min())) == 30


def test_the_chamfer_kernel_is_the_plain_one_and_ignores_position():
    rng = np.random.default_rng(0)
    a, b = (profile(shape, rng) for shape in (ellipsoid((20, 20, 20)), ellipsoid((30, 30, 30), centre=(500, 0, 0))))
    gaps = cdist(a.cloud.T, b.cloud.T)
    assert chamfer_mm([a], [b]).item() == pytest.approx((gaps.min(0).mean() + gaps.min(1).mean()) / 2, rel=1e-4)
    assert chamfer_mm([a], [b]).item() == pytest.approx(10, abs=0.5)


def test_bends_are_angles_and_are_only_compared_between_like_meshes():
    corners = np.array([[1.0, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
    tetrahedron = Surface(corners, np.array([[0, 1, 2], [0, 3, 1], [0, 2, 3], [1, 3, 2]]))
    assert sharp_bend_degrees(tetrahedron) == pytest.approx(np.degrees(np.arccos(-1 / 3)))
    fine, coarse = ([profile(ball(count), np.random.default_rng(0))] for count in (400, 100))
    assert size_ratios(fine, fine).bend == 1
    assert np.isnan(size_ratios(coarse, fine).bend)


def test_the_classifier_tells_another_texture_and_another_form_but_not_more_of_the_same():
    rng = np.random.default_rng(0)

    def balls(roughness=0.0, height=1.0, vertices=400):
        sphere = ball(vertices)
        shapes = sphere.vertices * rng.uniform(28, 32, (20, 1, 3)) * [1, 1, height]
        rough = [points * rng.normal(1, roughness, (len(points), 1)) for points in shapes]
        return [profile(sphere.with_vertices(points), rng) for points in rough]

    real = balls()
    same = accuracies(balls(), real)
    assert same.classifier_form < 75 and same.classifier_texture < 75
    assert accuracies(balls(roughness=0.02), real).classifier_texture > 90
    assert accuracies(balls(height=1.4), real).classifier_form > 90
    assert np.isnan(accuracies(balls(vertices=100), real).classifier_texture)


def test_a_balls_thickness_is_its_diameter():
    measures = form_measures(ellipsoid((20, 20, 20)), np.random.default_rng(0))
    assert measures[-14:] == pytest.approx([40] * 7 + [20] * 7, rel=0.02)


def scores_in(folder):
    rows = read_table(folder / "scores.csv")
    return {row.pop("set"): {key: float(value or "nan") for key, value in row.items()} for row in rows}


def test_a_fair_a_large_and_a_copying_generator_are_told_apart(tmp_path):
    train, fair = list(blobs(40, seed=0)), list(blobs(30, seed=1))
    fair[0].vertices[200] *= -1.5  # through the far side
    copying = [shape.with_vertices(shape.vertices + 100) for shape in train[:4]] + fair[4:]
    sets = {"fair": fair, "large": list(blobs(30, seed=2, scale=1.5)), "copying": copying}
    evaluate_generated(
        [write_generated(tmp_path / name, shapes) for name, shapes in sets.items()],
        real=write_generated(tmp_path / "unseen", list(blobs(35, seed=3))),
        train=write_generated(tmp_path / "train", train),
        out=tmp_path / "out",
        fid=False,
    )
    scores = scores_in(tmp_path / "out")
    assert {row["compared"] for row in scores.values()} == {30}
    assert max(scores["real against real"]["nna"], scores["fair"]["nna"]) < 68 < 90 < scores["large"]["nna"]
    assert scores["fair"]["classifier_form"] < 70 < 90 < scores["large"]["classifier_form"]
    assert scores["large"]["coverage"] < scores["fair"]["coverage"] - 15
    assert [scores["large"][key] for key in ("volume", "area")] == pytest.approx([1.5**3, 1.5**2], rel=0.2)
    assert scores["fair"]["novelty"] == pytest.approx(1, abs=0.1)
    assert [scores[name]["crossed"] for name in sets] == [1, 0, 0]
    copies = [row for row in read_table(tmp_path / "out/nearest.csv") if row["copy"] == "yes"]
    assert sorted((row["set"], row["case"], row["nearest"]) for row in copies) == [
        ("copying", f"shape_00{index}", f"shape_00{index}") for index in range(4)
    ]


def test_fid_sees_size_and_halves_the_real_set_when_there_is_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "PICTURE_PX", 32)
    monkeypatch.setattr(pictures, "VIEWERS", pictures.VIEWERS[:2])
    torch.manual_seed(0)
    save_file(pictures.resnet18().state_dict(), tmp_path / "random.safetensors")
    small = write_generated(tmp_path / "small", list(blobs(12, seed=1, scale=0.5)))
    real = write_generated(tmp_path / "unseen", list(blobs(16, seed=0)))
    evaluate_generated(small, real=real, out=tmp_path / "out", network=tmp_path / "random.safetensors")
    scores = scores_in(tmp_path / "out")
    assert scores["small"]["compared"] == 8
    assert scores["small"]["fid"] > 3 * scores["real against real"]["fid"] > 0


def test_unusable_input_gets_one_line(tmp_path):
    few, enough = (write_generated(tmp_path / name, list(blobs(n, seed=0))) for name, n in (("few", 4), ("enough", 10)))
    with pytest.raises(InputError, match="few: has too few"):
        evaluate_generated(few, real=enough, out=tmp_path / "out")
    save_file({"other": torch.zeros(1)}, tmp_path / "other.safetensors")
    for name, cause in (("other", "not a ResNet-18"), ("absent", "no such file")):
        with pytest.raises(InputError, match=cause):
            evaluate_generated(enough, real=enough, out=tmp_path / "out", network=tmp_path / f"{name}.safetensors")
    assert not (tmp_path / "out").exists()
