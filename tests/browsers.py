"""Chromium and Firefox behind one small interface, so that a test of a report runs in either."""

import json
import os
import re
import shutil
import subprocess
import time
from base64 import b64decode
from contextlib import contextmanager

import pytest

PATIENCE_S = 120

in_firefox_too = pytest.mark.parametrize("browser_name", ["chromium", "firefox"])
with_poppler = pytest.mark.skipif(not shutil.which("pdftoppm"), reason="needs Poppler's tools on PATH")


class Browser:
    """One tab. A subclass gives `goto`, `evaluate`, `mouse`, `key`, `pdf` and `downloaded`."""

    def __init__(self):
        self.faults = []  # the page's errors, and whatever it asked the network for

    def press(self, key):
        self.key("down", key)
        self.key("up", key)


class Chromium(Browser):
    def __init__(self, page):
        super().__init__()
        self._page = page
        page.set_default_timeout(1000 * PATIENCE_S)
        page.on("pageerror", self.faults.append)
        page.on("console", lambda message: message.type != "error" or self.faults.append(message.text))
        page.on("request", lambda request: request.is_navigation_request() or self.faults.append(request.url))

    def goto(self, path, width, height):
        self._page.set_viewport_size({"width": width, "height": height})
        self._page.goto(path.as_uri())

    def evaluate(self, expression):
        return self._page.evaluate(expression)

    def mouse(self, action, *place):
        """`action` is "move", to a place, or "down" or "up"."""
        getattr(self._page.mouse, action)(*place)

    def key(self, action, key):
        getattr(self._page.keyboard, action)(key)

    def pdf(self):
        return self._page.pdf(format="A4")

    def downloaded(self, action):
        with self._page.expect_download() as download:
            action()
        return download.value.path().read_bytes()


class Firefox(Browser):
    """Speaks WebDriver BiDi, because Playwright drives only its own build of Firefox."""

    KEYS = {"ArrowDown": "\ue015", "ArrowUp": "\ue013", "ArrowRight": "\ue014", "Shift": "\ue008"}  # noqa: RUF012

    def __init__(self, socket, downloads):
        super().__init__()
        self._socket = socket
        self._downloads = downloads
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self._tab = self._send("browsingContext.getTree")["contexts"][0]["context"]

    def goto(self, path, width, height):
        self._send("browsingContext.navigate", context=self._tab, url=path.as_uri(), wait="complete")
        self._send("browsingContext.setViewport", context=self._tab, viewport={"width": width, "height": height})

    def evaluate(self, expression):
        as_json = f"Promise.resolve({expression}).then((value) => JSON.stringify(value ?? null))"
        reply = self._send("script.evaluate", expression=as_json, target={"context": self._tab}, awaitPromise=True)
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def mouse(self, action, *place):
        details = {"x": round(place[0]), "y": round(place[1])} if place else {"button": 0}
        self._perform("pointer", {"type": f"pointer{action.capitalize()}", **details})

    def key(self, action, key):
        self._perform("key", {"type": f"key{action.capitalize()}", "value": self.KEYS.get(key, key)})

    def pdf(self):
        a4_cm = {"width": 21, "height": 29.7}
        return b64decode(self._send("browsingContext.print", context=self._tab, page=a4_cm)["data"])

    def downloaded(self, action):
        action()
        for _ in range(10 * PATIENCE_S):
            files = list(self._downloads.iterdir())
            if len(files) == 1 and files[0].suffix != ".part" and (content := files[0].read_bytes()):
                files[0].unlink()
                return content
            time.sleep(0.1)
        raise TimeoutError("nothing was downloaded")

    def _perform(self, device, action):
        self._send(
            "input.performActions", context=self._tab, actions=[{"type": device, "id": device, "actions": [action]}]
        )

    def _send(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(PATIENCE_S)))["type"] == "event":
            if message["params"]["level"] == "error":
                self.faults.append(message["params"]["text"])

        assert message["type"] == "success", message
        return message["result"]


@contextmanager
def chromium(executable, _folder):
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        unused = ("gpu", "software-rasterizer", "quic", "background-networking", "component-update")
        quiet = [f"--disable-{feature}" for feature in unused]
        browser = playwright.chromium.launch(
            executable_path=executable, args=quiet, ignore_default_args=["--hide-scrollbars"]
        )
        yield Chromium(browser.new_context(offline=True).new_page())


@contextmanager
def firefox(executable, folder):
    connect = pytest.importorskip("websockets.sync.client").connect
    downloads = folder / "downloads"
    downloads.mkdir()
    preferences = {
        "browser.download.folderList": 2,  # which means the next one
        "browser.download.dir": str(downloads),
        "browser.download.alwaysOpenPanel": False,
    }
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in preferences.items()]
    (folder / "user.js").write_text("".join(lines))

    command = [executable, "--headless", "--offline", "--no-remote", "--profile", folder, "--remote-debugging-port=0"]
    environment = os.environ | {"HOME": str(folder)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            with connect(f"{address}/session", max_size=None, proxy=None) as socket:
                yield Firefox(socket, downloads)
        finally:
            process.terminate()


# By name: the programs to look for, and what starts one.
BROWSERS = {
    "chromium": (("chromium", "chromium-browser"), chromium),
    "firefox": (("firefox-esr", "firefox"), firefox),
}
