"""How fast `isptune explore` is on a 12 megapixel frame, in Chromium:  python -m benchmarks.live_page DIR

DIR keeps a short run of `raw` on two simulated DNGs. Each time is given by the clock, and as the CPU time of
the server and of the browser, which holds on a busy machine too.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from websockets.sync.client import connect

from benchmarks.speed import job
from isptune.io.files import write_json

MOVES = 20
QUIET = ["--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
SCREEN = {"width": 1416, "height": 885, "deviceScaleFactor": 1.513, "mobile": False}
"""It gives the picture 1401x900 of the screen's pixels."""
SHOWN = """action => new Promise(done => {
    const key = () => viewer.shot.querySelectorAll("[data-layer=preview]")[1].dataset.key, before = key();
    const drawn = () => key() === before || document.body.classList.contains("loading") || finish();
    const finish = () => (stage.removeEventListener("drawn", drawn), requestAnimationFrame(() => done()));
    stage.addEventListener("drawn", drawn);
    action();
})"""
"""Do something, and wait for the frame that shows its new picture."""
PAN = "stage.dispatchEvent(new KeyboardEvent('keydown', {key: 'ArrowRight', bubbles: true}))"


def tuned(folder: Path) -> Path:
    if not (folder / "run" / "report.html").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_json(folder / "job.yaml", job(folder, 2, 4000, 3000) | {"budget": 30})
        subprocess.run(["isptune", "tune", folder / "job.yaml", "--out", folder / "run"], check=True)
    shutil.rmtree(folder / "run" / "explore", ignore_errors=True)
    return folder / "run"


class Page:
    """A tab, over the DevTools protocol. Playwright would copy every picture, which slows the page."""

    def __init__(self, socket) -> None:
        self._socket, self._session = socket, {}
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)
        self.send("Emulation.setDeviceMetricsOverride", **SCREEN)

    def send(self, method: str, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params} | self._session))
        return next(answer for answer in map(json.loads, self._socket) if "id" in answer)["result"]

    def run(self, code: str):
        answer = self.send("Runtime.evaluate", expression=f"(async () => {{ {code} }})()", awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def wait(self, selector: str) -> None:
        self.run(f"while (!document.querySelector({selector!r})) await new Promise(go => setTimeout(go, 20))")


@contextmanager
def started(*words: object, **pipes) -> Iterator[psutil.Popen]:
    with psutil.Popen([*map(str, words)], text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def clocks(*programs: psutil.Process) -> np.ndarray:
    """The clock, and the CPU time of each program, in ms."""
    families = ([one, *one.children(recursive=True)] for one in programs)
    used = [sum(sum(one.cpu_times()[:2]) for one in family) for family in families]
    return 1000 * np.array([time.perf_counter(), *used])


def show(label: str, times: np.ndarray) -> None:
    print(f"| {label} |", *(f"{one:.0f} ms |" for one in times), flush=True)


def measure(page: Page, *programs: psutil.Process) -> None:
    def rest() -> None:
        """Wait until the server is idle, as it is while a person looks at the picture."""
        page.wait("body:not(.stale, .loading) #scores tr")
        while True:
            began = clocks(*programs)
            time.sleep(0.6)
            if (clocks(*programs) - began)[1] < 15:
                return

    def timed(label: str, *actions: str) -> None:
        rest()
        began = clocks(*programs)
        page.run("; ".join(f"await ({SHOWN})(() => ({action}))" for action in actions))
        show(label, (clocks(*programs) - began) / len(actions))

    page.run("split.value = 0")  # So that the prediction fills the view.
    for zoom, name in (("Fit", "saturation"), ("100%", "sharpen_fine")):
        page.run("reset.click()")
        rest()
        began = clocks(*programs)
        page.run(f"[...document.querySelectorAll('button')].find(one => one.innerText == '{zoom}').click()")
        rest()
        if zoom == "100%":
            show("Getting ready after a zoom, and 1 s of waiting for that to end", clocks(*programs) - began)
        view = page.run("return [stage.firstElementChild.width, stage.firstElementChild.height].join('x')")
        slider = f"""document.querySelector("[aria-label='Value of {name}']").previousElementSibling"""
        first, *further = (f"{slider}.value = {20 + 3 * n}, {slider}.oninput()" for n in range(1 + MOVES))
        timed(f"A slider's first move, {view}, {zoom}", first)
        timed("Each further move", *further)
    timed("A pan by an eighth of that view", PAN)
    page.run("left.value = 'default', left.onchange()")  # For the memory of one more picture.
    rest()


def main(folder: Path) -> None:
    run = tuned(folder.absolute())
    print("| | Clock | Server's CPU | Browser's CPU |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        options = ["--headless", "--no-sandbox", "--remote-debugging-port=0", f"--user-data-dir={profile}"]
        with started("chromium", *options, *QUIET, stderr=subprocess.PIPE) as browser:
            address = next(found[0] for line in browser.stderr if (found := re.search(r"ws://\S+", line)))
            with connect(address, proxy=None, ping_interval=None) as socket:
                page = Page(socket)
                time.sleep(5)  # The browser has a start of its own.
                began = np.insert(clocks(browser), 1, 0)
                with started("isptune", "explore", run, stdout=subprocess.PIPE) as server:
                    page.send("Page.navigate", url=server.stdout.readline().split()[1])
                    page.wait("body:not(.loading) [data-layer=best][data-key]")
                    show("From the command to the pictures", clocks(server, browser) - began)
                    measure(page, server, browser)
                    peak = Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    print(f"The server's peak memory: {int(peak) * 1024 / 1e9:.2f} GB")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
