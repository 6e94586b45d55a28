"""Length, thickness and regions, on shapes whose measures are known."""

import numpy as np
import pytest
from cohorts import ball, organ, posed, write_plain_folder
from skimage.measure import marching_cubes

from hndf_med.analysis.measures import Bands, measure
from hndf_med.errors import InputError
from hndf_med.geometry.surface import Surface
from hndf_med.io.meshes import write_mesh
from hndf_med.io.tables import read_table
from hndf_med.jobs.analyze import analyze


def measured(surface):
    return measure(surface, Bands.along(surface))


def test_a_bent_tube_is_measured_along_its_bend():
    """Half a ring of radius 40 mm, 16 mm thick, with round ends."""
    x, y, z = np.mgrid[-52:52:1.7, -12:52:1.7, -12:12:1.7]
    angle = np.arctan2(np.maximum(y, 0), x)
    distance = np.sqrt((x - 40 * np.cos(angle)) ** 2 + (y - 40 * np.sin(angle)) ** 2 + z**2)
    vertices, faces = marching_cubes(distance, 8, spacing=(1.7,) * 3)[:2]

    found = measured(posed(Surface(vertices, faces.astype(np.int64)), np.random.default_rng(0)))
    assert found["length_mm"] == pytest.approx(40 * np.pi + 16, rel=0.02)
    assert found["thickness_mm"] == pytest.approx(16, rel=0.02)


@pytest.mark.parametrize(("radii", "length"), [((40, 25, 15), 80), ((20, 20, 20), 40)])
def test_an_ellipsoid_is_as_long_as_its_longest_axis(radii, length):
    found = measured(ball(1500).with_vertices(ball(1500).vertices * radii))
    assert found["length_mm"] == pytest.approx(length, rel=0.02)
    assert found["volume_ml"] == pytest.approx(4 / 3 * np.pi * np.prod(radii) / 1000, rel=0.01)


def test_regions_painted_on_the_surface_are_measured_on_each_case_at_its_true_size(tmp_path):
    rng = np.random.default_rng(0)
    sphere = ball(1500)
    surfaces = {"a": organ(rng, 1500), "b": organ(rng, 1500), "ball": sphere.with_vertices(sphere.vertices * 30)}
    folder = write_plain_folder(tmp_path / "meshes", {name: posed(s, rng) for name, s in surfaces.items()})
    labels = np.where(sphere.vertices[:, 0] > 0.5, 1, 4)
    write_mesh(tmp_path / "painted.vtp", sphere, point_data={"paint": labels, "depth": rng.normal(size=1500)})
    analyze(folder, out=tmp_path / "out", regions=tmp_path / "painted.vtp", remove_size=True, figures=False)

    row = {key: float(cell) for key, cell in list(read_table(tmp_path / "out" / "measures.csv")[2].items())[3:]}
    assert row["label_1_area_mm2"] == pytest.approx(np.pi * 30**2, rel=0.02)
    assert row["label_1_volume_ml"] == pytest.approx(np.pi * 30**3 / 3000, rel=0.02)
    assert row["label_1_volume_ml"] + row["label_4_volume_ml"] == pytest.approx(row["volume_ml"], rel=1e-5)

    write_mesh(tmp_path / "other.vtp", ball(), point_data={"labels": np.ones(400, int)})
    with pytest.raises(InputError, match="does not have the cases' triangles"):
        analyze(folder, out=tmp_path / "out", regions=tmp_path / "other.vtp")
