"""Figures for a paper, read back from their files."""

from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from PIL import Image
from report_shapes import ellipsoid
from scipy import ndimage

from hndf_med.report.figures.charts import GroupPlot, IntervalPlot, LinePlot, ScatterPlot, write_chart
from hndf_med.report.figures.scales import ColourScale
from hndf_med.report.figures.surfaces import write_map_figure, write_modes_figure

SHAPE = ellipsoid((30, 20, 12), centre=(200, -50, 900))
LEFTWARD_MM = SHAPE.vertices[:, 0] - 200


def pixels_of(path):
    return np.asarray(Image.open(path).convert("RGB")).astype(int)


def pieces(mask, least=1000):
    """The boxes round the larger connected regions."""
    labels = ndimage.label(mask)[0]
    return [box for number, box in enumerate(ndimage.find_objects(labels), 1) if np.sum(labels[box] == number) > least]


def test_a_map_has_true_sides_a_true_scale_bar_and_its_outline_whatever_the_users_style(tmp_path):
    with matplotlib.rc_context({"savefig.facecolor": "black", "savefig.dpi": 50, "text.usetex": True}):
        scale = ColourScale("Costs ($\\frac$)", signed=True)
        write_map_figure(tmp_path / "map.png", SHAPE, LEFTWARD_MM, scale, outlined=LEFTWARD_MM > 15, sides=[["front"]])
        assert matplotlib.rcParams["savefig.dpi"] == 50

    pixels = pixels_of(tmp_path / "map.png")
    assert 300 <= Image.open(tmp_path / "map.png").info["dpi"][0] < 300.1
    assert (pixels[[0, -1]] == 255).all()

    rows, columns = pieces((pixels < 255).any(axis=2))[0]
    pixel_mm = 60 / (columns.stop - columns.start)
    middle = pixels[(rows.start + rows.stop) // 2, columns]
    assert middle[100, 2] > middle[100, 0] + 40  # blue on the patient's right, which is the picture's left
    assert middle[-100, 0] > middle[-100, 2] + 40

    ink = pixels.max(axis=2) < 50
    outline_mm = np.flatnonzero(ink[(rows.start + rows.stop) // 2, columns])[0] * pixel_mm - 30
    assert outline_mm == pytest.approx(15, abs=2)
    _, bar = pieces(ink[rows.stop + 20 :, :450])[0]
    assert (bar.stop - bar.start) * pixel_mm == pytest.approx(10, rel=0.02)


def test_modes_are_drawn_at_one_scale(tmp_path):
    write_modes_figure(
        tmp_path / "modes.png", SHAPE, {"Size": 0.1 * (SHAPE.vertices - SHAPE.box_centre)}, sides=["front"]
    )
    shapes = sorted(pieces((pixels_of(tmp_path / "modes.png") < 255).any(axis=2), 40_000), key=lambda box: box[1].start)
    widths = np.array([columns.stop - columns.start for _, columns in shapes])
    assert widths / widths[1] == pytest.approx([0.8, 1, 1.2], abs=0.01)


def test_small_p_values_are_deep_and_a_map_of_zeros_has_a_scale():
    scale = ColourScale("p", p_value=True)
    plotted = scale.plotted(np.array([1, 0.001, 0]))
    assert scale.colours_for(plotted).norm(plotted, clip=True).tolist() == [0, 1, 1]
    assert ColourScale("Effect", signed=True).colours_for(np.array([0, np.nan])).get_clim() == (-1, 1)


def test_a_users_text_stays_text_in_a_chart(tmp_path):
    names = ["$5 to $10", "_<b>&\x01 肝"]
    write_chart(
        tmp_path / "chart.png",
        ScatterPlot({name: ([1, 2, 3], [2, 1, np.nan]) for name in names}, line="fit"),
        GroupPlot({names[0]: [1, 2, np.nan], "empty": []}),
        LinePlot({"one": ([1], [2])}, title="$x^$"),
        IntervalPlot({"unknown": (1, np.nan, np.nan)}),
    )
    texts = {element.text for element in ElementTree.parse(tmp_path / "chart.svg").findall(".//{*}text")}
    assert {"$5 to $10", "_<b>&  肝", "(n = 2)", "(n = 0)", "$x^$"} <= texts
    assert Image.open(tmp_path / "chart.png").width > 2000
