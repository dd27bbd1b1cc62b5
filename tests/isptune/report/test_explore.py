"""`isptune explore` on a real run: its server as a client sees it, and its page in a browser."""

import json
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

import httpx
import numpy as np
import pytest

import isptune
from isptune.capture import Window
from isptune.cli import main
from isptune.config.yamlfile import read_yaml
from isptune.errors import IsptuneError
from isptune.explore.explorer import Explorer
from isptune.explore.server import Server
from isptune.explore.sheets import SIDE, lay_out
from isptune.io.files import write_json
from isptune.job.run import exclusive
from isptune.proxies.transfer.view import Region

MARKUP = "</script><img src=x onerror=alert(1)>"
ISP = f"""
def render(image, params):
    if params["gain"] > 1.99:
        raise ValueError({MARKUP!r})
    return (image * params["gain"] + params["lift"]).clip(0, 1)
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Each scene is one flat grey, whose target is 1.4 x grey + 0.05."""
    folder, rows = tmp_path_factory.mktemp("explore"), ["input,target,scene,split"]
    for n in range(4):
        image = np.full((32, 32, 3), 0.2 + 0.1 * n, np.float32)
        np.save(folder / f"{n}.npy", image)
        np.save(folder / f"{n}t.npy", 1.4 * image + 0.05)
        rows.append(f"{n}.npy,{n}t.npy,{MARKUP}{n},{'train' if n in (0, 2) else 'test'}")
    (folder / "pairs.csv").write_text("\n".join(rows))
    (folder / "explored_isp.py").write_text(ISP)
    parameters = {
        "lift": {"range": [0, 0.2], "default": 0},
        MARKUP: {"choices": ["<b>", "b", "c"]},
        "gain": {"range": [0.5, 2], "default": 1},
    }
    isp = {
        "python": "explored_isp:render",
        "parameters": parameters,
        "constraints": ["gain + 5 * lift <= 2.2"],
    }
    write_json(folder / "job.yaml", {"data": {"manifest": "pairs.csv"}, "isp": isp, "budget": 20})
    main(["tune", str(folder / "job.yaml"), "--out", str(folder / "out")])
    return folder


@pytest.fixture
def run(finished):
    yield finished / "out"
    shutil.rmtree(finished / "out" / "explore", ignore_errors=True)


@contextmanager
def serving(folder):
    with Server(Explorer(folder)) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def ask(server, action, headers=None, **question):
    url = server.address.replace("/?", f"/{action}?")
    return httpx.post(url, json=question, headers=headers, trust_env=False, verify=False, timeout=60)


def files(folder):
    kept = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
    return {path: path.read_bytes() for path in kept if "explore" not in path.relative_to(folder).parts}


def test_predict_on_a_folder_and_on_arrays(run, tmp_path):
    result = isptune.load(run)
    pictures = result.predict({"gain": 1.2})
    assert pictures.sure and not pictures.rendered and result.predict().rendered
    expected = 1.2 * np.array([0.2, 0.4]) + result.params["lift"]
    assert [picture.mean() for picture in pictures] == pytest.approx(expected, abs=0.003)

    image = np.linspace(0, 0.5, 600, dtype=np.float32).reshape(20, 30)
    arguments = (lambda image, p: p["gain"] * image, {"gain": {"range": [0.5, 2]}}, [image], [1.5 * image])
    kept = isptune.tune(*arguments, budget=10, journal=tmp_path, version="1")
    np.testing.assert_allclose(kept.predict({"gain": 1.3})[0], 1.3 * image, atol=0.003)
    with pytest.raises(IsptuneError, match="journal"):
        isptune.tune(*arguments, budget=3).predict({"gain": 1.3})


@pytest.mark.parametrize("width", [1280, 360])
def test_sliders_render_and_save(run, visit, on_screen, width, capsys):
    before = files(run)
    with serving(run) as server:
        page = visit(server.address, width)
        page.wait_for_selector("#trust:text('Rendered')")
        assert page.locator(".axis label").all_inner_texts() == ["gain", "lift", MARKUP]
        page.evaluate("split.value = 0")
        page.get_by_label("gain").fill("400")
        page.wait_for_selector("#source:text('predicted')")
        assert page.inner_text("#right-tag") == "Predicted" and "PSNR" in page.inner_text("#scores")
        lift = server.explorer.best["lift"]
        shown = np.unique(on_screen(page))
        assert all(np.abs(shown - 255 * (1.1 * grey + lift)).min() < 1.5 for grey in (0.2, 0.4))

        page.click("#save")
        page.wait_for_selector("#message:text('never rendered')")
        page.click("#render")
        page.wait_for_selector("#source:text('from the ISP')")
        page.click("#save")
        page.wait_for_selector("#message:text('setting-2.yaml. Rendered')")

        page.get_by_label("Warmer").fill("1")
        page.wait_for_selector(".look p:text('cannot follow')")
        page.get_by_label("Warmer").fill("0")
        page.get_by_label("Brighter").fill("-1")
        page.wait_for_selector(".look p:text('cannot follow')", state="detached")
        page.close()
    assert files(run) == before
    saved = run / "explore" / "setting-2.yaml"
    assert read_yaml(saved)["gain"] == 1.1 and isptune.load(run).predict({"gain": 1.1}).rendered
    capsys.readouterr()
    main(["export", str(saved)])
    assert json.loads(capsys.readouterr().out)["gain"] == 1.1


def test_a_held_out_frame_is_shown_only_as_the_isp_renders_it(run, visit, on_screen):
    with serving(run) as server:
        page = visit(server.address, 1280)
        page.wait_for_selector("#trust:text('Rendered')")
        page.evaluate("split.value = 0")
        page.locator(".shot").last.click()
        page.get_by_label("gain").fill("400")
        page.wait_for_selector("#right-tag:text('Not rendered: no picture')")
        page.click("#render")
        page.wait_for_selector("#trust:text('Rendered by the ISP')")
        grey = 0.2 + 0.1 * int(server.explorer.frames[-1].name[0])
        shown = on_screen(page)
        middle = shown[len(shown) // 2, shown.shape[1] // 2 + 20]
        assert np.abs(middle - 255 * (1.1 * grey + server.explorer.best["lift"])).max() < 1
        page.close()


def test_a_slider_keeps_the_constraints_and_a_failure_is_told(run):
    with serving(run) as server:
        values = ask(server, "move", axis=0, position=1).json()["values"]
        assert (
            values["lift"] == pytest.approx(0.2, abs=0.002) and values["gain"] + 5 * values["lift"] <= 2.2001
        )
        assert "constraint" in ask(server, "save", values={"gain": 2, "lift": 0.2}).json()["refusal"]
        assert MARKUP in ask(server, "render", values={"gain": 2, "lift": 0}).json()["refusal"]
    assert not (run / "explore").exists()


def test_the_server_answers_only_its_own_page(run):
    with serving(run) as server:
        assert server.server_address[0] == "127.0.0.1" and ask(server, "state").status_code == 200
        for address in (server.address.split("?")[0], server.address + "x"):
            assert httpx.get(address, trust_env=False, verify=False).status_code == 403
        for headers in ({"Origin": "http://other.example"}, {"Origin": "null"}, {"Host": "other.example"}):
            assert ask(server, "save", headers).status_code == 403
        for question in ({"path": "a.yaml"}, {"sheet": 9}, {"axis": -1}, {"looks": {"x": 1}}, {"values": 3}):
            assert ask(server, "save", **question).status_code == 400
        assert "not one of" in ask(server, "render", values={MARKUP: "other"}).json()["refusal"]
    assert not (run / "explore").exists()


def test_a_run_that_is_being_tuned_or_has_lost_its_isp(run, tmp_path):
    with exclusive(run), serving(run) as server:
        assert "another isptune process" in ask(server, "render").json()["refusal"]
    copy = Path(shutil.copytree(run, tmp_path / "alone"))
    with serving(copy) as server:
        assert "job file" in ask(server, "isp").json()["refusal"]
        assert ask(server, "measure", values={"gain": 1.2}).json()["scores"]
    (copy / "search.json").unlink()
    journal = next(server.explorer.stored.folder.glob("journal/*.journal"))
    journal.write_bytes(journal.read_bytes()[:-20])  # A trial is half written.
    before = files(copy)
    with serving(copy) as server:
        assert server.explorer.best["gain"] == pytest.approx(1.4, abs=0.1)
        assert "not finished" in ask(server, "render").json()["refusal"]
    assert files(copy) == before


def test_the_command_prints_its_address_and_stops_cleanly(run, tmp_path):
    with pytest.raises(SystemExit, match="isptune tune"):
        main(["explore", str(tmp_path)])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(["isptune", "explore", run], **pipes) as process:
        try:
            assert "Render for real" in httpx.get(process.stdout.readline().split()[1], trust_env=False).text
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0 and "Traceback" not in process.stdout.read()


def test_sheets_hold_every_pixel_once_and_upright():
    rng = np.random.default_rng(0)
    shapes = [(700, 600), *rng.integers(1, 200, (30, 2)).tolist()]
    images = [np.full(shape, (60 + n) / 255, np.float32) for n, shape in enumerate(shapes)]
    whole = [Region(n, Window(0, 0, *shape)) for n, shape in enumerate(shapes)]
    sheets = lay_out(whole, rng.integers(1, 9, len(shapes)))
    counts = sum(
        np.bincount(sheet.drawn(sheet.cut(images))[..., 0].ravel(), minlength=99) for sheet in sheets
    )
    assert counts[60:91].tolist() == [image.size for image in images]
    assert all(sum(part.size for part in sheet.cut(images)) <= SIDE**2 for sheet in sheets)
