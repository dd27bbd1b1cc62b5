"""The viewer, judged by the pixels that reach the screen."""

import base64
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from websockets.sync.client import connect

from isptune.report import pictures

HEIGHT, WIDTH = 900, 1400
SAMPLE = {"name": "a", "scene": "a", "worse": False, "default": {}, "tuned": {}}


class Firefox:
    """The few methods of Playwright's page that these tests use, over WebDriver BiDi.

    Playwright itself drives only its own build of Firefox.
    """

    KEYS = {"ArrowUp": "\ue013", "ArrowRight": "\ue014", "Escape": "\ue00c"}

    def __init__(self, socket):
        self.socket = socket
        self.send("session.new", capabilities={})
        self.context = self.send("browsingContext.getTree")["contexts"][0]["context"]

    def send(self, method, **params):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        answer = json.loads(self.socket.recv(60))
        assert answer["type"] == "success", answer
        return answer["result"]

    def goto(self, path, width):
        self.send(
            "browsingContext.setViewport", context=self.context, viewport={"width": width, "height": 900}
        )
        self.send("browsingContext.navigate", context=self.context, url=path.as_uri(), wait="complete")
        return self

    def evaluate(self, code):
        expression = f"(async () => JSON.stringify(await ({code}) ?? null))()"
        answer = self.send(
            "script.evaluate", expression=expression, target={"context": self.context}, awaitPromise=True
        )
        return json.loads(answer["result"]["value"])

    def inner_text(self, selector):
        return self.evaluate(f"document.querySelector({selector!r}).innerText")

    def _act(self, kind, *actions):
        self.send(
            "input.performActions",
            context=self.context,
            actions=[{"type": kind, "id": kind, "actions": actions}],
        )

    def click(self, selector, position=None):
        element = f"document.querySelector({selector!r})"
        box = self.evaluate(
            f"{element}.scrollIntoView({{block: 'nearest'}}), {element}.getBoundingClientRect()"
        )
        place = {axis: round(box[axis] + at) for axis, at in (position or {"x": 5, "y": 5}).items()}
        press = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        self._act("pointer", {"type": "pointerMove"} | place, *press)

    def press(self, selector, key):
        self.evaluate(f"document.querySelector({selector!r}).focus()")
        self._act("key", *({"type": kind, "value": self.KEYS.get(key, key)} for kind in ("keyDown", "keyUp")))

    def screenshot(self):
        return base64.b64decode(self.send("browsingContext.captureScreenshot", context=self.context)["data"])


@pytest.fixture(scope="module")
def firefox(program, tmp_path_factory):
    home = tmp_path_factory.mktemp("firefox")
    command = [program("firefox-esr"), "--headless", "--profile", home, "--remote-debugging-port", "0"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | {"HOME": str(home)}
    ) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            with connect(f"{address}/session", max_size=None, proxy=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()


@pytest.fixture
def opened(request, visit):
    def page(browser, path, width, density=1):
        if browser == "firefox":
            return request.getfixturevalue("firefox").goto(path, width)
        return visit(path, width, alone=False, device_scale_factor=density)

    return page


def until(page, condition):
    wait = "await new Promise(done => setTimeout(done, 20))"
    loop = f"for (let n = 0; n < 1000; n++) {{ if ({condition}) return true; {wait} }}"
    assert page.evaluate(f"(async () => {{ {loop} }})()")


@pytest.fixture(scope="module")
def frames():
    """Noise in blue, and in red and green each pixel's own position, so that a screenshot can be placed."""
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:HEIGHT, :WIDTH]
    return {
        layer: np.dstack([x % 256, y % 256, rng.integers(0, 128, x.shape) + lift]).astype(np.uint8)
        for layer, lift in (("default", 0), ("tuned", 128 * (x < 700)))
    }


def make(stored, folder, frames):
    samples = [SAMPLE | {"pictures": {layer: f"details/a {layer}#.png" for layer in frames}}]
    stored("tuning", folder, {layer: codes / 255 for layer, codes in frames.items()}, samples=samples)
    return folder / "report.html"


@pytest.fixture(scope="module")
def report(stored, tmp_path_factory, frames):
    return make(stored, tmp_path_factory.mktemp("viewer"), frames)


def find(shown, frame, scale=1):
    """Where the screenshot's inside is in `frame`, enlarged with no smoothing. None if nowhere."""
    inside = shown[8:-8, 8:-8]
    first = [int(np.argmax(line != line[0])) for line in (inside[:, 0, 1], inside[0, :, 0])]
    inside = inside[first[0] :, first[1] :]
    height, width = (side // scale for side in inside.shape[:2])
    for top in range(inside[0, 0, 1], HEIGHT - height + 1, 256):
        for left in range(inside[0, 0, 0], WIDTH - width + 1, 256):
            enlarged = frame[top : top + height, left : left + width].repeat(scale, 0).repeat(scale, 1)
            if np.array_equal(enlarged, inside[: height * scale, : width * scale]):
                return left, top
    return None


@pytest.mark.parametrize(
    ("browser", "width", "density"), [("chromium", 1280, 1.5), ("chromium", 360, 3), ("firefox", 1280, 1)]
)
def test_true_scales_keys_map_and_blink(report, frames, opened, on_screen, browser, width, density):
    page = opened(browser, report, width, density)
    page.evaluate("split.value = 0")
    for scale in (1, 2, 4):
        page.click(f"[data-zoom='{scale}']")
        assert page.inner_text("#scale") == f"{scale}00%"
        if scale > 1 or density == 1:  # At 100% on a dense screen, the frame does not fill the stage.
            assert (place := find(on_screen(page), frames["tuned"], scale))

    for key in ("ArrowRight", "ArrowUp"):
        page.press("#stage", key)
    moved = find(on_screen(page), frames["tuned"], 4)
    assert moved[0] > place[0] and moved[1] < place[1]
    page.click("#map", position={"x": 2, "y": 2})
    assert max(find(on_screen(page), frames["tuned"], 4)) < 5

    for layer in ("tuned", "default", "tuned"):
        page.press("#stage", " ")
        assert find(on_screen(page), frames[layer], 4)
        assert page.inner_text("#stage .tag:not([hidden])") == layer.capitalize()
    page.press("#stage", "Escape")
    page.click("#blink")
    for side in ("left", "right"):
        until(page, f"document.getElementById('{side}-tag').hidden")

    page.press("#stage", "0")
    assert "hides noise" in page.inner_text("#scale") or density > 1
    assert page.evaluate("map.hidden")


def test_a_pinch_zooms_and_leaves_the_divider(report, visit):
    page = visit(report, 360, has_touch=True)
    page.get_by_role("button", name="Fit").click()
    page.locator("#stage").scroll_into_view_if_needed()
    box, session = page.locator("#stage").bounding_box(), page.context.new_cdp_session(page)

    def touch(kind, *gaps):
        points = [{"x": box["x"] + 150 + gap, "y": box["y"] + 60, "id": n} for n, gap in enumerate(gaps)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    touch("touchStart", -15)
    touch("touchStart", -15, 15)
    for gap in (30, 60, 120):
        touch("touchMove", -gap, gap)
    touch("touchEnd")
    page.wait_for_selector("#scale:text-is('200%')")  # Eight times the fitted 24%, made whole.
    assert page.input_value("#split") == "50"


@pytest.mark.parametrize("browser", ["chromium", "firefox"])
def test_a_frame_too_large_to_mail(stored, tmp_path, frames, visit, opened, on_screen, monkeypatch, browser):
    monkeypatch.setattr(pictures, "PAGE_BYTES", 1_000_000)
    report = make(stored, tmp_path / "run", frames)
    assert report.stat().st_size < 1_500_000
    shutil.copy(report, tmp_path)
    for alone in (True, False):
        page = opened(browser, tmp_path / report.name if alone else report, 1280)
        page.evaluate("split.value = 0")
        page.click("[data-zoom='4']")
        assert page.inner_text("#scale") == "400%" and find(on_screen(page), frames["tuned"], 4)
        page.click("#map", position={"x": 122, "y": 2})
        if alone:
            assert "only the map's yellow boxes" in page.inner_text("#scale")
        else:
            until(page, "scale.innerText == '400%'")
            assert find(on_screen(page), frames["tuned"], 4)[0] > WIDTH - 300
    visit.complaints.clear()  # The copy looked for the PNG files beside it.
