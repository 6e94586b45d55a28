"""The manual's links, command lines and quick examples. Other test files run the pages that they build on."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from examples import DOCS, code_blocks, command_lines, read_page, run_example

import hndf_med
from hndf_med import cli
from hndf_med.io.masks import read_volume
from hndf_med.io.tables import read_table

ROOT = DOCS.parent
PAGES = [*DOCS.glob("*.md"), *ROOT.glob("*.md")]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_index_lists_every_page():
    listed = set(re.findall(r"\]\(([\w-]+\.md)", read_page("README")))
    assert listed == {page.name for page in DOCS.glob("*.md")} - {"README.md"}


def test_every_command_line_is_one_that_the_program_takes():
    blocks = [block for page in PAGES for block in code_blocks(page.read_text(encoding="utf-8"))]
    lines = [words for language, code in blocks if language in ("sh", "bash") for words in command_lines(code)]
    commands = [words[1:] for words in lines if words[0] == "hndf-med"]
    assert len(commands) > 40
    for words in commands:
        cli._app(words[0].replace("-", "_")).parse_args(words, print_error=False, exit_on_error=False)


def test_every_script_and_module_that_a_page_names_is_there():
    named = {name for page in PAGES for name in re.findall(r"(?<![\w/.])\w+/[a-z_/]+\.py", page.read_text("utf-8"))}
    assert len(named) > 20
    assert [name for name in named if not any((root / name).is_file() for root in (ROOT, ROOT / "hndf_med"))] == []


def test_every_name_that_a_page_gives_needs_only_the_package_imported():
    text = "".join(page.read_text("utf-8") for page in PAGES if page.stem != "contributing")
    assert set(re.findall(r"(?<!from )(?<![/\w])hndf_med\.(\w+)", text)) <= set(hndf_med.__all__)


def test_the_readmes_figures_are_those_of_the_benchmarks():
    figures = (ROOT / "README.md").read_text("utf-8").split("## Figures")[1].split("\n## ")[0]
    cells = re.findall(r"(?<=\| )(\S*[\d?]) \|", figures)
    assert len(cells) > 10
    assert set(cells) <= set(re.findall(r"(?<=\| )([\d.]+) \|", read_page("benchmarks")))


def test_the_reference_is_what_the_docstrings_say():
    assert read_page("api") == runpy.run_path(str(DOCS / "api.py"))["reference"](), "run python docs/api.py"


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_register_and_transfer_pages_split_three_masks(empty_folder):
    run_example(read_page("register"))
    assert [row["status"] for row in read_table("registered/summary.csv")] == ["ok"] * 3
    assert Path("registered/report.html").is_file()

    run_example(read_page("transfer"))  # which starts with the same cases, and finds them done
    parts = read_volume("parts/sample_00000.nii.gz").voxels
    np.testing.assert_array_equal(parts > 0, read_volume("synthetic/masks/sample_00000.nii.gz").voxels > 0)
    assert set(np.unique(parts)) == {0, 1, 2, 3}


def test_the_quality_page_finds_and_repairs_its_three_faults(empty_folder):
    folder = run_example(read_page("quality"))["folder"]
    assert "gap" in folder.warnings["gap"] and "leak" in folder.warnings["leak"]
    assert "incomplete" in folder.warnings["no_head"] and "whole" not in folder.warnings
    assert max(folder.plausibilities, key=folder.plausibilities.get) == "whole"

    def gain(case):
        given, repaired = (read_volume(f"{masks}/{case}.nii.gz").voxels for masks in ("masks", "checked/masks"))
        return repaired.mean() / given.mean()

    assert gain("whole") == pytest.approx(1, abs=0.002)
    assert gain("leak") < 0.92 and gain("no_head") > 1.3
