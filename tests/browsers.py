"""One tab of a headless browser, with the same few commands for Chromium and for Firefox."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

import pytest
from playwright.sync_api import sync_playwright
from websockets.sync.client import connect


def installed(*names):
    if (executable := next(filter(None, map(shutil.which, names)), None)) is None:
        pytest.skip(f"{names[0]} is not installed")
    return executable


class Tab:
    """What a reader does, on top of each browser's `open`, `evaluate`, `back` and `reload`."""

    def of(self, selector, expression):
        """Evaluate an expression of `it`, for each element that the selector finds."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.map((it) => {expression})")

    def texts(self, selector):
        """Return the text of those elements that are shown."""
        texts = self.of(selector, "it.checkVisibility() ? it.innerText ?? it.textContent : null")
        return [text for text in texts if text is not None]

    def text(self, selector):
        (text,) = self.texts(selector)
        return text

    def set(self, selector, value):
        event = "new Event('input', {bubbles: true})"
        assert self.of(selector, f"(it.value = {json.dumps(value)}, it.dispatchEvent({event}))")

    def click(self, selector):
        assert self.of(selector, "it.click()")


class Chromium(Tab):
    def __init__(self, page):
        self.page = page
        self.evaluate, self.open, self.reload = page.evaluate, page.goto, page.reload
        self.back = page.go_back

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})


class Firefox(Tab):
    """Speaks WebDriver BiDi, since Playwright drives only its own build of Firefox."""

    def __init__(self, socket):
        self._socket, self._ids = socket, count()
        self._send("session.new", capabilities={})
        self._context = self._send("browsingContext.create", type="tab")["context"]

    def _send(self, method, **params):
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (reply := json.loads(self._socket.recv(timeout=60))).get("id") != number:
            pass
        assert reply["type"] == "success", reply
        return reply["result"]

    def _browse(self, command, **params):
        self._send(f"browsingContext.{command}", context=self._context, **params)

    def evaluate(self, expression):
        script = {"expression": f"JSON.stringify({expression})", "awaitPromise": False}
        reply = self._send("script.evaluate", target={"context": self._context}, **script)
        assert reply["type"] == "success", reply
        return json.loads(reply["result"].get("value", "null"))

    def open(self, address):
        self._browse("navigate", url=address, wait="complete")

    def reload(self):
        self._browse("reload", wait="complete")

    def back(self):
        left = self.evaluate("location.href")
        self._browse("traverseHistory", delta=-1)
        has_arrived = f"location.href !== {json.dumps(left)} && document.readyState === 'complete'"
        assert any(self.evaluate(has_arrived) for _ in range(5000))

    def resize(self, width, height):
        self._browse("setViewport", viewport={"width": width, "height": height})


@contextmanager
def chromium():
    """Start Playwright's browser."""
    executable = installed("chromium", "chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@contextmanager
def firefox(profile):
    """Start Firefox, cut off from the network, with its profile in this folder."""
    command = [installed("firefox-esr", "firefox"), "--headless", "--no-remote"]
    command += ["--profile", str(profile), "--remote-debugging-port", "0"]
    (profile / "user.js").write_text('user_pref("network.dns.disabled", true);\n')
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            addresses = (re.search(r"BiDi listening on (ws://\S+)", x) for x in process.stderr)
            with connect(f"{next(filter(None, addresses))[1]}/session", proxy=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()
