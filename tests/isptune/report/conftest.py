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
OWN = "data:", "file:", "http://127.0.0.1:"
COVERS = "document.querySelectorAll('#stage > :not(#screen)')"
SCREEN = """(stage.scrollIntoView({block: 'nearest'}), ['left', 'top', 'right', 'bottom'].map(side =>
    Math.round(stage.firstElementChild.getBoundingClientRect()[side] * devicePixelRatio)))"""


@pytest.fixture(scope="package")
def chromium(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture(scope="package")
def tabs(chromium):
    """A tab for each kind of screen, with what it has complained of. A new one costs more than most tests."""
    kept, complaints = {}, []

    def tab(**options):
        if (page := kept.get(key := str(options))) is None or page.is_closed():
            kept[key] = page = chromium.new_page(**options)
            for event in ("console", "pageerror", "dialog"):
                page.on(event, lambda complaint: complaints.append(complaint))
            # Chromium may call a picture aborted that the page has read to its end as a stream.
            page.on("requestfailed", lambda one: "/picture?" in one.url or complaints.append(one))
            page.on("request", lambda one: one.url.startswith(OWN) or complaints.append(one.url))
        return page

    return tab, complaints


@pytest.fixture
def visit(tabs, tmp_path):
    """Open a file away from its folder, or an address. A complaint or a request elsewhere fails."""
    tab, complaints = tabs

    def opened(place, width=1280, alone=True, **options):
        page = tab(**options)
        page.set_viewport_size({"width": width, "height": 900})
        if isinstance(place, Path):
            place = (Path(shutil.copy(place, tmp_path / "alone.html")) if alone else place).as_uri()
        page.goto(place)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    complaints.clear()
    opened.complaints = complaints
    yield opened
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
