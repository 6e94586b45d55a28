"""Take the picture of a report that the README shows, from synthetic pancreases. Needs Chromium on PATH.

python benchmarks/report_picture.py docs/pictures/report.png
"""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import hndf_med

CASES = 12
WINDOW = {"width": 1400, "height": 1010}


def main(picture: str) -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        generated = Path(scratch, "generated")
        registered = Path(scratch, "registered")
        hndf_med.generate(model="pancreas", count=CASES, out=generated, spacing_mm=[1.0])
        hndf_med.register(generated / "masks", model="pancreas", out=registered, report=True)

        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_context(offline=True, viewport=WINDOW).new_page()
        page.goto((registered / "report.html").as_uri())
        page.get_by_role("button", name="Middle").click()
        page.wait_for_selector("[aria-busy=true]", state="detached")
        page.screenshot(path=picture)


if __name__ == "__main__":
    main(sys.argv[1])
