"""The report of a registration as a reader meets it, in Chromium and for the main things in Firefox too."""

import re

import numpy as np
import pytest
from browsers import in_firefox_too, with_poppler
from report_page import crosshair_at, green, place_of, red, size_of, solid
from report_shapes import (
    MadeCase,
    ball,
    bent,
    ellipsoid,
    oblique_mask,
    standing_in_a_model,
    write_registered,
)

from hndf_med.geometry.spaces import affine_from
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxelise import voxelise
from hndf_med.jobs.report import report

MARKUP = "<img src=x onerror=alert(1)> $title & co"
LONG_NAME = "1.2.840.113619.2.55.3.604688119.971.1459769371.467_portal_venous_phase_segmentation"
WARNINGS = ["a second piece was dropped", "</script><b>may be mirrored"]
CENTRE = np.array([120.0, -40.0, 300.0])
ARCH_VERTEX = int(np.argmax(ball().vertices @ (0.3, 0, -1)))  # under the arch, and facing its other leg


@pytest.fixture(scope="module")
def registration(tmp_path_factory):
    """The page of 29 cases."""
    shape = ellipsoid(centre=CENTRE)
    distance_mm = 1 + ball().vertices[:, 0]  # largest on the patient's left
    cut_off = np.where(ball().vertices[:, 2] < -0.5, np.nan, distance_mm)
    mask = oblique_mask((30, 20, 12), CENTRE)
    shifted = oblique_mask((30, 20, 12), CENTRE + np.array([8, -8, 0]))
    second_piece = oblique_mask((10, 10, 10), CENTRE + np.array([55, 0, 0]))

    speck = Volume(np.ones((2, 2, 2), bool), affine_from(np.eye(3), CENTRE + np.array([200, 0, 100])))

    arch = bent(ellipsoid((60, 6, 6)))
    grid = Grid((80, 20, 80), affine_from(np.eye(3), np.array([-40, -10, -40])))
    arch_fit = (arch, 3 * np.eye(400)[ARCH_VERTEX], Volume(voxelise(arch, grid), grid.affine))

    def row(name, assd_mm, dice=0.9, message=""):
        return {
            "case": name,
            "status": "warning" if message else "ok",
            "dice": dice,
            "assd_mm": assd_mm,
            "message": message,
            "plausibility": {"pieces": 0.0004, "poor": 0.02}.get(name, 0.5),
            "seen_volume_ml": 24.8,
        }

    cases = [
        MadeCase(row("good", 2, dice=0.98765), shape, distance_mm, mask),
        MadeCase(row("poor", 10, dice=0.80244), shape, distance_mm, shifted, speck),
        MadeCase(row("arch", 1.5), *arch_fit),
        MadeCase(row("pieces", 0.2, message="; ".join(WARNINGS)), shape, distance_mm, mask, second_piece),
        MadeCase(row(MARKUP, 0.1, message="is cut off"), shape, cut_off),
        MadeCase(row(LONG_NAME, 1.2), shape, distance_mm),
        MadeCase({"case": "007", "status": "failed", "message": "is empty"}),
        *(MadeCase(row(f"case_{index:03}", 1 - index / 100), shape, distance_mm) for index in range(10, 32)),
    ]
    with standing_in_a_model():
        return report(write_registered(tmp_path_factory.mktemp("registered"), cases))


def slice_levels(page):
    """Where the slices meet, in LPS millimetres."""
    axial, coronal, sagittal = page.each(".slices input", "it.valueAsNumber")
    return np.array([sagittal, coronal, axial])


# The table


def test_the_table_starts_with_the_worst_and_sorts_by_number(show, registration):
    page = show(registration)
    assert page.listed[:6] == ["007", "pieces", MARKUP, "poor", "good", "arch"]
    assert page.texts("img, b") == []

    page.push("Mean distance")
    assert page.listed[:2] + page.listed[-3:] == [MARKUP, "pieces", "good", "poor", "007"]
    page.push("Mean distance")
    assert page.listed[:2] + page.listed[-3:] == ["poor", "good", "pieces", MARKUP, "007"]

    page.open_case("007")
    assert page.texts(".message") == ["is empty"]
    assert page.texts("canvas") == []


def test_warnings_are_listed_apart(show, registration):
    page = show(registration)
    assert page.case == "pieces"
    assert page.texts(".message li") == page.texts("[aria-selected] li") == WARNINGS


@in_firefox_too
def test_the_filter_matches_what_is_shown_and_nothing_else(show, registration):
    page = show(registration)
    for text, listed in [("024", ["case_024"]), ("0.988", ["good"]), ("Mirrored", ["pieces"]), ("9876", [])]:
        page.filter_by(text)
        assert page.listed == listed
    assert page.texts("[role=status]") == ["Nothing matches “9876”."]


@in_firefox_too
def test_down_opens_the_next_case_on_opening_and_after_turning_the_mesh(show, registration):
    page = show(registration, height=720)
    page.browser.press("ArrowDown")
    assert page.case == MARKUP

    page.drag(page.box(".viewer")[:2] + 100, (40, 10))
    page.browser.press("ArrowDown")
    assert page.case == "poor"

    for _ in range(27):  # past the last
        page.browser.press("ArrowDown")
    page.browser.press("ArrowUp")
    assert page.case == "case_030"
    assert page.browser.evaluate("scrollY") == 0
    assert 0 < page.box("[aria-selected]")[1] < 700


@in_firefox_too
def test_every_column_is_in_sight_even_beside_a_long_name(show, registration):
    for width in (1280, 900):
        assert not any(show(registration, width=width).each("html, .scroll", "it.scrollWidth > it.clientWidth"))


# The 3D view


def test_the_3d_view_puts_the_error_where_it_is(show, registration):
    page = show(registration)
    page.open_case("good")
    assert place_of(red(page.picture()))[0] > 0.05  # the patient's left is on the right
    page.push("Back")
    assert place_of(red(page.picture()))[0] < -0.05

    page.push("Template position")
    case, template = (page.picture(index=index) for index in (0, 1))
    assert np.ptp(case[solid(case), 0]) > 100
    assert np.abs(case - template).mean() < 1  # the same shape, elsewhere in the scanner


def test_what_is_suspect_is_painted_and_what_was_seen_is_listed(show, registration):
    page = show(registration)
    assert "< 0.001" in page.texts("[aria-selected] td")
    page.push("Suspect")
    assert not red(page.picture()).any()

    page.open_case(MARKUP)
    assert page.texts("[aria-selected] td.number")[-1] == "24.8"
    assert place_of(red(page.picture()))[1] > 0.05  # its lower end


def test_an_oblique_view_has_four_different_letters(show, registration):
    page = show(registration)
    for by in [(130, 130), (95, -95), (-110, 140)]:
        page.push("Front")
        page.drag(page.middle(".viewer"), by)
        letters = {text for text in page.written() if len(text) == 1}
        assert letters in [set("LRAP"), set("LRSI"), set("APSI")]


def test_a_dropped_piece_shows_in_its_own_colour(show, registration):
    page = show(registration)
    assert page.case == "pieces"
    for picture in (page.picture(), page.picture(".slice")):
        piece = green(picture)
        assert place_of(piece)[0] > 0.1  # on the patient's left
        assert size_of(piece)[0] / size_of(solid(picture))[0] == pytest.approx(20 / 95, abs=0.03)
    assert all("Dropped" in legend and "4.1 mL" in legend for legend in page.texts(".legend"))

    page.open_case("good")
    assert not green(page.picture()).any()

    alone = solid(page.picture())
    page.open_case("poor")  # whose far speck does not shrink the organ
    assert np.array_equal(solid(page.picture()), alone)
    page.push("Dropped piece")
    assert all(green(page.picture(".slice", plane)).any() for plane in range(3))


@in_firefox_too
def test_largest_distance_is_marked_and_faces_the_reader(show, registration):
    page = show(registration)
    for name in ("good", "arch"):
        page.open_case(name)
        page.push("Right")  # from which neither can be seen
        page.push("Largest distance")

        x, y = crosshair_at(page.overlay()).round().astype(int)
        assert red(page.picture())[y, x]
    assert f"vertex {ARCH_VERTEX}   3 mm" in page.written()


def test_zooming_in_on_a_curved_organ_keeps_it_in_sight_and_it_can_be_panned(show, registration):
    page = show(registration)
    page.open_case("arch")
    for _ in range(6):
        page.push("+")
    assert solid(page.picture()).mean() > 0.5

    page.drag(page.middle(".viewer"), (100, 100))
    assert solid(page.picture()).mean() > 0.3

    page.push("Front")
    before = np.argwhere(solid(page.picture())).mean(axis=0)
    page.browser.key("down", "Shift")
    page.drag(page.middle(".viewer"), (20, 20))
    page.browser.key("up", "Shift")
    page.push("Pan")
    page.drag(page.middle(".viewer"), (15, -30))
    assert np.argwhere(solid(page.picture())).mean(axis=0) - before == pytest.approx([-10, 35], abs=2)


@in_firefox_too
def test_a_click_after_a_drag_picks_the_place_under_the_pointer(show, registration):
    page = show(registration)
    page.open_case("good")
    start = page.middle(".viewer") - (170, 0)
    page.drag(start, (188, 0))  # a quarter turn, after which the patient's right end is under the pointer
    page.click_at()
    assert slice_levels(page) - CENTRE == pytest.approx([-30, 0, 0], abs=5)

    page.push("Front")
    page.drag(page.middle(".viewer"), (200, 0))
    page.drag(page.middle(".viewer") + np.array([200, 0]), (-200, 0))
    page.click_at()
    assert slice_levels(page) - CENTRE == pytest.approx([0, -20, 0], abs=5)


# The slices


def test_the_outline_lies_on_the_edge_of_an_oblique_mask_in_radiological_convention(show, registration):
    page = show(registration)

    def mask_and_outline(plane):
        marks = page.overlay(".slice", plane)
        return solid(page.picture(".slice", plane)), solid(marks) & (marks[..., 0] > marks[..., 2] + 100)

    page.open_case("good")
    page.push("Middle")
    for plane in range(3):
        mask, outline = (np.argwhere(picture) for picture in mask_and_outline(plane))
        assert np.r_[outline.min(0), outline.max(0)] == pytest.approx(np.r_[mask.min(0), mask.max(0)], abs=4)

    page.open_case("poor")  # whose mask lies to the left of its mesh, and in front
    page.push("Middle")
    axial, coronal, sagittal = (np.subtract(*map(place_of, mask_and_outline(plane))) for plane in range(3))
    assert axial[0] > 0.03 and axial[1] < -0.03 and coronal[0] > 0.03 and sagittal[0] < -0.03

    before = mask_and_outline(0)[0].sum()
    page.browser.evaluate("document.querySelector('.slices input').focus()")
    for _ in range(4):
        page.browser.press("ArrowRight")
    assert mask_and_outline(0)[0].sum() / before == pytest.approx(1 - (8 / 12) ** 2, abs=0.05)


def test_slices_zoom_in_on_the_middle_of_a_curved_organ_and_can_be_panned(show, registration):
    page = show(registration)
    page.open_case("arch")
    page.push("Middle")
    whole = solid(page.picture(".slice", 2)).sum()
    page.push("+", -1)
    assert solid(page.picture(".slice", 2)).sum() / whole == pytest.approx(4, rel=0.15)

    page.push("+", -1)
    for plane in range(3):
        assert solid(page.picture(".slice", plane))[115, 100:120].all()

    before = crosshair_at(page.overlay(".slice", 1))
    page.drag(page.middle(".slice", 1), (30, -20))
    assert crosshair_at(page.overlay(".slice", 1)) - before == pytest.approx([30, -20], abs=1.5)


# On paper


@with_poppler
@in_firefox_too
def test_a_printed_registration_has_every_row_and_every_reason(show, registration, tmp_path):
    text = "".join(text for text, _ in show(registration).printed(tmp_path))
    assert len(re.findall(r"\b(ok|warning|failed)\b", text)) == 29
    assert all(reason in text for reason in ("is empty", "is cut off", *WARNINGS, "Volume"))
