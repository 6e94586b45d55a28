"""A report in a browser, handled as a reader would: by what it shows, with a real mouse and keys."""

import io
import json
import subprocess
import unicodedata
from base64 import b64decode

import numpy as np
from PIL import Image

# Text on a canvas cannot be read back, so each canvas is made to remember what was written since it was cleared.
HELPERS = """(() => {
  const { fillText } = CanvasRenderingContext2D.prototype;
  CanvasRenderingContext2D.prototype.fillText = function (text, ...place) {
    (window.lastWritten = this.canvas.written ??= []).push([text, ...place]);
    fillText.call(this, text, ...place);
  };
  const width = Object.getOwnPropertyDescriptor(HTMLCanvasElement.prototype, "width");
  function set(value) {
    this.written = [];
    width.set.call(this, value);
  }
  Object.defineProperty(HTMLCanvasElement.prototype, "width", { ...width, set });

  window.shown = (css) => [...document.querySelectorAll(css)].filter((each) => each.checkVisibility());
  window.settled = async (busy) => {
    while (!document.querySelector("footer") || shown(busy).length) await new Promise((wake) => setTimeout(wake, 30));
  };
  window.unpacked = () => settled(".detail[aria-busy=true]");
  window.atRest = () => new Promise(requestAnimationFrame).then(() => settled("[aria-busy=true]"));
})()"""


class ReportPage:
    def __init__(self, browser, path, width=1280, height=1000):
        self.browser = browser
        browser.goto(path, width, height)
        browser.evaluate(HELPERS)
        browser.evaluate("unpacked()")

    def each(self, css, expression):
        """`expression` of `it`, for each element that is shown."""
        return self.browser.evaluate(f"unpacked().then(() => shown({json.dumps(css)}).map((it) => {expression}))")

    def texts(self, css):
        return self.each(css, "it.textContent")

    def box(self, css, index=0):
        """Left, top, width and height in the window."""
        sides = self.each(css, "it.getBoundingClientRect().toJSON()")[index]
        return np.array([sides[name] for name in ("left", "top", "width", "height")])

    def middle(self, css, index=0):
        """Scrolls to the element if need be."""
        self.browser.evaluate(f"shown({json.dumps(css)}).at({index}).scrollIntoView({{block: 'nearest'}})")
        box = self.box(css, index)
        return box[:2] + box[2:] / 2

    def click(self, css, text=None, index=0):
        """Click the element at `index` among those whose text starts with `text`."""
        texts = self.texts(css)
        matches = [at for at, found in enumerate(texts) if found.startswith(text or "")]
        assert matches, f"no {css} starts with {text!r}: {texts}"
        self.click_at(self.middle(css, matches[index]))

    def click_at(self, place=None):
        if place is not None:
            self.browser.mouse("move", *place)
        self.browser.mouse("down")
        self.browser.mouse("up")

    def push(self, label, index=0):
        self.click("button", label, index)

    def drag(self, start, by):
        self.browser.mouse("move", *start)
        self.browser.mouse("down")
        for share in (0.5, 1):
            self.browser.mouse("move", *np.add(start, np.multiply(by, share)))
        self.browser.mouse("up")

    def filter_by(self, text):
        self.click("[type=search]", index=-1)
        self.browser.evaluate("document.activeElement.select()")
        for letter in text:
            self.browser.press(letter)

    def open_case(self, name):
        self.click("[data-kind=cases] td:first-child", name)
        assert self.case == name

    @property
    def case(self):
        return self.texts("[data-kind=cases] h3")[0]

    @property
    def listed(self):
        return self.texts("[data-kind=cases] td:first-child:not([colspan])")

    def picture(self, css=".viewer", index=0):
        """(rows, columns, 4) pixels of a panel's picture, one for each of the page's."""
        return self._pixels(css, index, "firstChild")

    def overlay(self, css=".viewer", index=0):
        return self._pixels(css, index, "lastChild")

    def written(self, css=".viewer", index=0):
        """The texts over a panel."""
        self.browser.evaluate("atRest()")
        return [text for text, *_ in self.each(css, "it.lastChild.written")[index]]

    def saved(self, index=0):
        """The PNG that a 3D view saves, and the texts on it."""
        self.browser.evaluate("atRest()")
        png = self.browser.downloaded(lambda: self.push("Save PNG", index))
        return Image.open(io.BytesIO(png)), [text for text, *_ in self.browser.evaluate("lastWritten")]

    def printed(self, folder):
        """Each page's text and (rows, columns, 3) pixels."""
        pdf = folder / "printed.pdf"
        pdf.write_bytes(self.browser.pdf())
        subprocess.run(["pdftoppm", "-r", "60", pdf, folder / "page"], check=True)
        text = subprocess.check_output(["pdftotext", "-layout", pdf, "-"], encoding="utf-8")
        texts = unicodedata.normalize("NFKC", text).split("\f")  # which takes ligatures apart
        pictures = [np.array(Image.open(path), int) for path in sorted(folder.glob("page*.ppm"))]
        return list(zip(texts, pictures, strict=False))

    def _pixels(self, css, index, canvas):
        url = self.browser.evaluate(f"atRest().then(() => shown({json.dumps(css)})[{index}].{canvas}.toDataURL())")
        size = self.box(css, index)[2:].round().astype(int)
        return np.array(Image.open(io.BytesIO(b64decode(url.split(",")[1]))).resize(size, Image.NEAREST), int)


def place_of(selected):
    """The mean (x, y) of a picture's selected pixels, from -0.5 at the top left to 0.5."""
    return (np.argwhere(selected).mean(axis=0) / selected.shape - 0.5)[::-1]


def size_of(selected):
    """The width and height of the box round a picture's selected pixels."""
    return np.ptp(np.argwhere(selected), axis=0)[::-1] + 1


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
