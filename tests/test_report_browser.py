"""The reports as a reader meets them. Every test runs in Chromium, and the main ones in Firefox too."""

import re
import shutil
from contextlib import ExitStack

import numpy as np
import pytest
from browsers import BROWSERS
from cohorts import write_plain_folder
from report_page import ReportPage, place_of, size_of
from report_shapes import (
    MadeCase,
    ball,
    bent,
    blobs,
    ellipsoid,
    oblique_mask,
    standing_in_a_model,
    write_registered,
)
from scipy import ndimage

from hndf_med.geometry.spaces import affine_from
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.geometry.voxelise import voxelise
from hndf_med.io.tables import write_table
from hndf_med.jobs.analyze import analyze
from hndf_med.jobs.report import report
from hndf_med.report.document import write_document
from hndf_med.report.sections import Column, Scale, Statement, conclusion_section, maps_section, table_section
from hndf_med.report.training import write_training_report

MINUS = "\N{MINUS SIGN}"
MARKUP = "<img src=x onerror=alert(1)> $title & co"
LONG_NAME = "1.2.840.113619.2.55.3.604688119.971.1459769371.467_portal_venous_phase_segmentation"
WARNINGS = ["a second piece was dropped", "</script><b>may be mirrored"]
CENTRE = np.array([120.0, -40.0, 300.0])
ARCH_VERTEX = int(np.argmax(ball().vertices @ (0.3, 0, -1)))  # under the arch, and facing its other leg

in_firefox_too = pytest.mark.parametrize("browser_name", ["chromium", "firefox"])
with_poppler = pytest.mark.skipif(not shutil.which("pdftoppm"), reason="needs Poppler's tools on PATH")


@pytest.fixture
def browser_name():
    return "chromium"


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """Gives the browser of a name, which is started once."""
    browsers = {}
    with ExitStack() as running:

        def started(name):
            programs, start = BROWSERS[name]
            if name not in browsers:
                executable = next(filter(None, map(shutil.which, programs)), None) or pytest.skip(f"needs {name}")
                browsers[name] = running.enter_context(start(executable, tmp_path_factory.mktemp(name)))
            return browsers[name]

        yield started


@pytest.fixture
def show(started, browser_name):
    """Opens a report offline, and fails the test if the page raises an error or asks for anything."""
    browser = started(browser_name)
    browser.faults.clear()
    yield lambda path, **window: ReportPage(browser, path, **window)
    assert browser.faults == []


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


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The page of a study in which the patients have a bump on their front left."""
    bump = 1 + 0.8 * np.exp(8 * (ball().vertices @ (0.6, -0.8, 0) - 1))[:, None]
    groups = [0, 1] * 12
    shapes = [s.with_vertices(s.vertices * bump**g) for s, g in zip(blobs(24, seed=0), groups, strict=True)]
    folder = tmp_path_factory.mktemp("study")
    meshes = write_plain_folder(folder / "meshes", {f"case_{n:03}": shape for n, shape in enumerate(shapes)})
    rows = [{"case": f"case_{n:03}", "group": ("control", "patient")[group]} for n, group in enumerate(groups)]
    write_table(folder / "subjects.csv", [*rows, {"case": "case_x", "group": "control"}])
    options = {"subjects": folder / "subjects.csv", "group": "group", "permutations": 200, "figures": False}
    return analyze(meshes, out=folder / "study", **options)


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


def solid(picture):
    return picture[..., 3] > 128


def red(picture):
    return picture[..., 0] > 2 * picture[..., 1] + 20


def green(picture):
    return picture[..., 1] > 2 * picture[..., 0] + 20


def crosshair_at(overlay):
    """In pixels from the top left."""
    blue = solid(overlay) & (overlay[..., 2] > overlay[..., 0] + 120)
    assert blue.any(), "there is no crosshair"
    return np.argwhere(blue).mean(axis=0)[::-1]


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
def test_every_column_is_in_sight_even_beside_a_long_name(show, registration, study):
    for path, width in [(registration, 1280), (registration, 900), (study, 1280)]:
        page = show(path, width=width)
        assert not any(page.each("html, .scroll", "it.scrollWidth > it.clientWidth"))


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
    page.drag(page.middle(".viewer"), (60, 20))
    page.browser.key("up", "Shift")
    page.push("Pan")
    page.drag(page.middle(".viewer"), (40, -30))
    assert np.argwhere(solid(page.picture())).mean(axis=0) - before == pytest.approx([-10, 100], abs=2)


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


def test_every_3d_view_can_be_saved(show, study):
    page = show(study)
    kinds = page.each("section:has(.viewer)", "it.dataset.kind")
    assert {"maps", "modes", "cases"} <= set(kinds)
    assert page.texts("button").count("Save PNG") == len(kinds)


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


@with_poppler
@in_firefox_too
def test_a_printed_registration_has_every_row_and_every_reason(show, registration, tmp_path):
    text = "".join(text for text, _ in show(registration).printed(tmp_path))
    assert len(re.findall(r"\b(ok|warning|failed)\b", text)) == 29
    assert all(reason in text for reason in ("is empty", "is cut off", *WARNINGS, "Volume"))


# Studies and training


def test_a_study_shows_a_planted_bump_and_its_sliders_move_the_shape(show, study):
    page = show(study)
    effect = page.picture("[data-kind=maps] .viewer")
    assert place_of(effect[..., 0] > effect[..., 2] + 60)[0] > 0.05
    page.push("Corrected p")
    assert "0.05" in page.texts("[data-kind=maps] .ticks span")

    modes = "[data-kind=modes] .viewer"
    mean = page.picture(modes)
    page.click_at(page.middle(".slider input") + np.array([60, 0]))
    assert np.sum(solid(page.picture(modes)) != solid(mean)) > 2000
    page.push("Back to the mean")
    assert np.array_equal(page.picture(modes), mean)


def test_a_study_opens_with_its_conclusion_and_marks_no_false_zero(show, study):
    page = show(study)
    assert page.each("section", "it.dataset.kind")[0] == "conclusion"
    assert "outward" in page.texts(".findings li")[0]
    assert page.box(".findings li")[1] < 200

    text = page.browser.evaluate("document.body.innerText")
    assert "deserves a look" in text
    assert not re.search(rf"[-{MINUS}]0\.0+\b|\b0\.0 %", text)


def test_a_dot_opens_its_case_even_if_that_was_filtered_out(show, study):
    page = show(study)
    page.filter_by("zzz")
    dots = "[data-kind=modes] circle"
    name = page.texts(dots)[-1]
    page.click(dots, index=-1)
    assert page.case == name
    assert name in page.listed
    assert 0 < page.box("[data-kind=cases] h3")[1] < 900


def test_a_conclusion_links_to_its_tables_which_show_no_false_zero(show, tmp_path):
    columns = [Column("effect", "Effect", 1, mark_above=4), Column("p", "p", 3, p_value=True)]
    rows = [{"effect": -0.04, "p": 0.0002}, {"effect": -1.26, "p": 0.033}, {"effect": 4.1}]
    sections = [
        conclusion_section("Conclusion", "", [Statement("<b>Men are larger.", "p < 0.001", "ok", section="Table 5")]),
        *(table_section(f"Table {index}", "", columns, rows) for index in range(1, 6)),
    ]
    write_document(tmp_path / "report.html", "Study", "", [], sections)

    page = show(tmp_path / "report.html", height=500)
    assert page.texts("td")[:6] == ["0.0", "< 0.001", f"{MINUS}1.3", "0.033", "4.1", ""]
    assert set(page.texts(".marked")) == {"4.1"}
    assert len(page.texts("nav a")) == 5
    page.click("a", "<b>Men")
    assert page.box("h2", -1)[1] < 500


def test_a_training_report_draws_each_stage_even_when_the_loss_diverged(show, tmp_path):
    history = [{"stage": "template", "step": step, "loss": 1 / step} for step in range(1, 2000)]
    history += [{"stage": "generator", "step": step, "loss": loss} for step, loss in enumerate(["1", "0.5", "nan"])]
    path = tmp_path / "report.html"
    write_training_report(
        path, tmp_path / "sheet.png", name="m", templates={"</title>": ellipsoid()}, history=history, cohort=[]
    )

    page = show(path)
    assert page.browser.evaluate("document.title") == "Training: </title>"
    curves = [points.split(",") for points in page.each("polyline", "it.getAttribute('points')")]
    assert [len(curve) // 2 for curve in curves] == [300, 2]
    assert np.all(np.diff(np.array(curves[0][1::2], float)) > 0)  # down the page
    assert "Not drawn: 1" in page.texts("[data-kind=charts]")[0]
