import io
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import sync_playwright

from isptune.io.files import read_json, write_json
from isptune.io.images import write_image
from isptune.report import write_report

FIXTURES = Path(__file__).parents[2] / "fixtures" / "evaluations"
COVERS = "document.querySelectorAll('#stage > :not(#screen)')"
SCREEN = """(stage.scrollIntoView({block: 'nearest'}), ['left', 'top', 'right', 'bottom'].map(side =>
    Math.round(stage.firstElementChild.getBoundingClientRect()[side] * devicePixelRatio)))"""


@pytest.fixture(scope="package")
def chromium(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(chromium, tmp_path):
    """Open a file away from its folder, or an address. A complaint or a request elsewhere fails."""
    contexts, complaints = [], []

    def opened(place, width=1280, alone=True, **options):
        contexts.append(chromium.new_context(viewport={"width": width, "height": 900}, **options))
        page = contexts[-1].new_page()
        for event in ("console", "pageerror", "dialog", "requestfailed"):
            page.on(event, lambda complaint: complaints.append(complaint))
        if isinstance(place, Path):
            place = (Path(shutil.copy(place, tmp_path / "alone.html")) if alone else place).as_uri()
        own = ("data:", "file:", "/".join(place.split("/")[:3]) + "/")
        page.on("request", lambda request: request.url.startswith(own) or complaints.append(request.url))
        page.goto(place)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    opened.complaints = complaints
    yield opened
    for context in contexts:
        context.close()
    assert not complaints


@pytest.fixture(scope="session")
def on_screen():
    """The 8-bit colours that the browser shows on the viewer's stage."""

    def pixels(page):
        box = page.evaluate(f"{COVERS}.forEach(e => e.style.opacity = 0), {SCREEN}")
        shot = PIL.Image.open(io.BytesIO(page.screenshot())).convert("RGB")
        page.evaluate(f"{COVERS}.forEach(e => e.style.opacity = '')")
        return np.asarray(shot.crop(box))

    return pixels


@pytest.fixture(scope="session")
def stored():
    """Make the report of a released evaluation.json, with grey in the place of each picture not `drawn`."""

    def report(name, folder, drawn=None, index=None, **changes):
        evaluation = read_json(FIXTURES / f"{name}.json") | changes
        write_json(folder / "evaluation.json", evaluation)
        for sample in evaluation["samples"] + evaluation.get("previews", []):
            for layer, file in (sample["pictures"] or {}).items():
                plane = np.tile(np.arange(32) >= 16, (24, 1)) if layer == "mask" else np.full((24, 32), 0.8)
                write_image(folder / file, (drawn or {}).get(layer, plane), bits=8)
        write_report(folder, index)
        return evaluation

    return report
