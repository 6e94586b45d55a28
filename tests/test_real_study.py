"""Power and false findings on real pancreases, which vary far more than made-up ones."""

import numpy as np
import pytest
from cohorts import bumped, design_of, subjects_of, write_folder

from hndf_med.analysis.loading import load_cohort
from hndf_med.analysis.vertex_tests import vertex_test
from hndf_med.geometry.procrustes import procrustes
from hndf_med.geometry.surface import Surface
from hndf_med.io.meshes import read_mesh, read_point_data
from hndf_med.io.tables import write_table
from hndf_med.jobs.analyze import analyze
from hndf_med.jobs.register import register


@pytest.fixture(scope="module")
def cohort(shared_data, tmp_path_factory):
    masks, out = sorted((shared_data / "pancreas_ct" / "train").glob("*.nii.gz"))[:18], tmp_path_factory.mktemp("real")
    register(masks, model="pancreas", out=out)
    return load_cohort(out)


def test_a_planted_bump_is_found_where_it_was_put(cohort, tmp_path):
    front = cohort.vertices.mean(0)[:, 1].argmin()
    groups = {name: number % 2 for number, name in enumerate(cohort.names)}
    shapes = zip(cohort.names, cohort.vertices, strict=True)
    surfaces = {name: bumped(Surface(vertices, cohort.faces), front, 12 * groups[name]) for name, vertices in shapes}
    write_table(tmp_path / "subjects.csv", [{"case": name, "bump": group} for name, group in groups.items()])
    folder = write_folder(tmp_path / "planted", surfaces)
    analyze(folder, out=tmp_path / "study", subjects=tmp_path / "subjects.csv", group="bump", figures=False)
    p, mean = (
        read_point_data(tmp_path / "study" / "groups.vtp")["p_corrected"],
        read_mesh(tmp_path / "study" / "groups.vtp"),
    )
    distances = np.linalg.norm(mean.vertices - mean.vertices[front], axis=1)
    assert p[front] <= 0.05
    assert distances[p <= 0.05].max() < 20


def test_shuffled_groups_give_false_findings_at_the_stated_rate(cohort):
    rng = np.random.default_rng(0)
    aligned = procrustes(cohort.vertices, remove_size=False)[0]
    mean = Surface(aligned.mean(0), cohort.faces)
    model = design_of(subjects_of(group=np.arange(len(aligned)) % 2), "group").model

    tests = (vertex_test(rng.permutation(aligned), mean, model, permutations=19, rng=rng) for _ in range(100))
    smallest = np.array([test.p.corrected.min() for test in tests])
    assert np.mean(smallest <= 0.05) <= 0.11
    assert 0.37 <= np.mean(smallest <= 0.5) <= 0.63
