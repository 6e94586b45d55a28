"""What a report's page saves and prints, in Chromium and in Firefox."""

import re

import numpy as np
import pytest
from browsers import in_firefox_too, with_poppler
from report_page import red, size_of
from report_shapes import (
    ball,
    ellipsoid,
)
from scipy import ndimage

from hndf_med.report.document import write_document
from hndf_med.report.sections import Scale, maps_section

MINUS = "\N{MINUS SIGN}"


def red_ball(folder, count):
    """The page of `count` maps on a ball of 40 mm, with a line round the middle of its front."""
    path = folder / "report.html"
    scale = Scale("Effect", "mm", 2, "Outward, in mm.", signed=True)
    sections = [
        maps_section(
            f"Map {index}",
            "Some words. " * 170 * index,
            {"Ball": ellipsoid((20, 20, 20))},
            maps=[(scale, np.full(400, 2.0))],
            outlined=ball().vertices[:, 1] < -0.8,
            outline_legend="Significant",
        )
        for index in range(count)
    ]
    write_document(path, "Ball", "", [], sections)
    return path


@in_firefox_too
def test_a_saved_view_is_a_figure_for_print(show, tmp_path):
    image, texts = show(red_ball(tmp_path, 1)).saved()
    assert image.width / image.info["dpi"][0] * 25.4 == pytest.approx(180, abs=0.1)
    assert image.info["dpi"][0] >= 300
    assert {*"LRSI", f"≤ {MINUS}2", "≥ 2", "Outward, in mm.", "Significant", "Ball"} <= set(texts)

    pixels = np.array(image.convert("RGBA"), int)
    assert (pixels[[0, -1]] == 255).all()

    front = pixels[:, : image.width // 2]
    rows, columns = np.nonzero(red(front))
    ball_width = np.ptp(columns)
    assert np.ptp(rows) == pytest.approx(ball_width, rel=0.03)

    ink = front[..., :3].max(axis=-1) < 45
    quarter = ball_width // 8
    outline = ink[rows.min() + quarter : rows.max() - quarter, columns.min() + quarter : columns.max() - quarter]
    assert size_of(outline) / ball_width == pytest.approx([0.6, 0.6], abs=0.06)

    bar_mm = int(next(text for text in texts if re.fullmatch(r"\d+ mm", text)).split()[0])
    corner = ink[rows.max() : rows.max() + 100, : image.width // 5]
    assert corner.sum(axis=1).max() / ball_width == pytest.approx(bar_mm / 40, rel=0.03)


@with_poppler
@in_firefox_too
def test_a_printed_shape_keeps_its_proportions_and_its_scale(show, tmp_path):
    page = show(red_ball(tmp_path, 2), width=1600)  # the foot of the first page falls within the second map
    on_screen = page.picture()
    pages = page.printed(tmp_path)

    balls = 0
    for text, pixels in pages:
        labels, _ = ndimage.label(ndimage.binary_fill_holes(red(pixels)))
        sizes = [(across.stop - across.start, up.stop - up.start) for up, across in ndimage.find_objects(labels)]
        shapes = [size for size in sizes if size[1] > 20]  # and not the end of a colour bar
        assert all(width == pytest.approx(height, rel=0.04) for width, height in shapes)
        assert text.count("Outward, in mm.") == text.count("Map ") == len(shapes) / 2
        balls += len(shapes)
    assert balls == 4
    assert np.array_equal(page.picture(), on_screen)
