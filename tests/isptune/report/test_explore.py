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
from playwright.sync_api import expect

import isptune
from isptune.bayer import mosaic, orient
from isptune.capture import Capture, RawInfo, Sample
from isptune.cli import main
from isptune.errors import IsptuneError
from isptune.explore import sliders
from isptune.explore.frames import Frame
from isptune.explore.server import Server
from isptune.io.files import write_json
from isptune.job.run import exclusive
from isptune.renders.cache import Render
from isptune.space import Space

expect.set_options(timeout=30_000)
MARKUP = "</script><img src=x onerror=alert(1)>"
ISP = f"""
from pathlib import Path
def render(image, params):
    state = Path(__file__).with_name("state")
    if params["gain"] > 1.99 or (state.exists() and state.read_text() == "down"):
        raise ValueError({MARKUP!r})
    return (image * params["gain"] * (0.8 if state.exists() else 1) + params["lift"]).clip(0, 1)
"""
PARAMETERS = {
    "lift": {"range": [0, 0.2], "default": 0},
    MARKUP: {"choices": ["<b>", "b", "c"]},
    "gain": {"range": [0.5, 2], "default": 1},
    "taps_of_the_widest_noise_filter": {"range": [1, 64], "type": "int", "log": True, "default": 2},
}
CONSTRAINTS = ["gain + 5 * lift <= 2.2"]
ROWS = np.linspace(0.1, 0.5, 1100, dtype=np.float32)
"""The greys of a large preview."""


def tune(folder, out="out", **keys):
    isp = {"python": "explored_isp:render", "parameters": PARAMETERS, "constraints": CONSTRAINTS}
    job = {"data": {"manifest": "pairs.csv"}, "isp": isp, "budget": 16, "limits": {"psnr": {"min": 30}}}
    write_json(folder / f"{out}.yaml", job | keys)
    main(["tune", str(folder / f"{out}.yaml"), "--out", str(folder / out)])
    return folder / out


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Each scene is one flat grey, whose target is 1.4 x grey + 0.05."""
    folder, rows = tmp_path_factory.mktemp("explore"), ["input,target,scene,iso,split"]
    for n in range(4):
        image = np.full((32, 32, 3), 0.2 + 0.1 * n, np.float32)
        np.save(folder / f"{n}.npy", image)
        np.save(folder / f"{n}t.npy", 1.4 * image + 0.05)
        rows.append(f"{n}.npy,{n}t.npy,{MARKUP}{n},{100 if n < 2 else 800},{'test' if n % 2 else 'train'}")
    (folder / "pairs.csv").write_text("\n".join(rows))
    (folder / "explored_isp.py").write_text(ISP)
    np.save(folder / "large.npy", ROWS[:, None, None] * np.ones((1000, 3), np.float32))
    tune(folder, previews=["large.npy"])
    return folder


@pytest.fixture
def run(finished):
    yield finished / "out"
    shutil.rmtree(finished / "out" / "explore", ignore_errors=True)
    (finished / "state").unlink(missing_ok=True)


@contextmanager
def serving(folder):
    server = Server(folder)
    (thread := Thread(target=server.run, args=[[server.socket]])).start()
    try:
        yield server
    finally:
        server.should_exit = True
        thread.join()


def ask(server, action, headers=None, **question):
    url = server.address.replace("/?", f"/{action}?")
    return httpx.post(url, json=question, headers=headers, trust_env=False, verify=False, timeout=60)


def files(folder):
    kept = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
    return {path: path.read_bytes() for path in kept if "explore" not in path.relative_to(folder).parts}


def settled(page):
    page.wait_for_selector("body:not(.stale, .loading) #scores tr", state="attached")
    return page


def soon(holds):
    """Pictures arrive after the text that announces them. Each look is a screenshot, which takes its time."""
    return any(holds() for _ in range(100))


def field(page, name):
    return page.get_by_label(f"Value of {name}")


def enter(page, name, text):
    field(page, name).fill(text)
    field(page, name).press("Enter")
    return settled(page)


def middle(pixels):
    return float(pixels[len(pixels) // 2, pixels.shape[1] // 2 + 20, 0])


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


def test_whole_frames_follow_the_sliders_at_any_zoom(run, visit, on_screen):
    with serving(run) as server:
        page, lift = settled(visit(server.address)), server.explorer.best["lift"]
        assert page.locator(".shot .note").all_inner_texts() == [*["held out"] * 2, "preview", "tuned on"]
        assert page.locator(".axis label").all_inner_texts()[:2] == ["gain", "lift"]
        page.evaluate("split.value = 0")
        enter(page, "gain", "1.1")
        assert page.inner_text("#right-tag") == "Predicted"
        assert middle(on_screen(page)) == pytest.approx(255 * (1.1 * 0.3 + lift), abs=1.5)

        page.click(".shot:has-text('large')")
        page.wait_for_selector("#scale:text('shrunk')")
        assert soon(lambda: abs(middle(on_screen(page)) - 255 * (1.1 * 0.3 + lift)) <= 2)
        page.click("[data-zoom='1']")
        page.locator("#map").click(position={"x": 60, "y": 1})
        page.wait_for_selector("#scale:text-is('100%')")

        def error():
            shown = on_screen(page)
            return np.abs(shown[:, shown.shape[1] // 2, 0] - 255 * (1.1 * ROWS[: len(shown)] + lift)).max()

        assert soon(lambda: error() < 5)
        page.click("#render")
        page.wait_for_selector("#message:text('Rendered.')")
        assert page.inner_text("#trust") == "Rendered by the ISP"
        assert soon(lambda: error() < 0.51)
        page.close()


def test_nothing_is_lost_and_a_double_click_saves_once(run, visit, capsys):
    before = files(run)
    with serving(run) as server:
        page = settled(visit(server.address))
        tuned, order = field(page, "gain").input_value(), page.locator(".axis label").all_inner_texts()
        enter(page, "gain", "1.1").dblclick("#save")
        assert "Predicted only" in page.inner_text("#message:text('setting-1.yaml')")
        settled(page).click("#save")
        enter(page, "gain", "1.2").click("#render")
        page.wait_for_selector("#message:text('Rendered.')")
        enter(page, "gain", "1.3")
        assert "outside the range" in enter(page, "gain", "7").inner_text("#message")
        page.reload()
        assert field(settled(page), "gain").input_value() == "1.3"
        assert page.locator(".axis label").all_inner_texts() == order
        page.goto("about:blank")
        page.go_back()
        assert field(settled(page), "gain").input_value() == "1.3"
        for act, gain in [
            (lambda: page.click("#undo"), "1.2"),
            (lambda: page.click("#reset"), tuned),
            (lambda: page.select_option("#load", "Render 1"), "1.2"),
            (lambda: page.select_option("#load", "setting-1.yaml"), "1.1"),
        ]:
            act()
            expect(field(page, "gain")).to_have_value(gain)
        settled(page).close()
    with serving(run) as server:
        page = settled(visit(server.address))
        assert field(page, "gain").input_value() == "1.1" and "left them" in page.inner_text("#message")
        page.close()
    assert files(run) == before and len([*run.glob("explore/setting*")]) == 1
    assert isptune.load(run).predict({"gain": 1.2}).rendered
    capsys.readouterr()
    main(["export", str(run / "explore" / "setting-1.yaml")])
    assert json.loads(capsys.readouterr().out)["gain"] == 1.1


@pytest.mark.parametrize("width", [1280, 360])
def test_the_spec_and_the_buttons_stay_in_view(run, visit, width):
    with serving(run) as server:
        page = settled(visit(server.address, width))
        page.set_viewport_size({"width": width, "height": 480})
        place = "document.querySelector('.axis').offsetTop"
        before = page.evaluate(place)
        enter(page, "gain", "1.1").click("#save")
        page.wait_for_selector("#message.bad:text('It breaks the spec in 1 line')")
        assert page.evaluate(place) == before
        page.evaluate("scrollTo(0, 9999)")
        assert page.evaluate("scrollY") > 0 and page.inner_text("#spec") == "Fails 1 of 1 line: PSNR"
        for part in ("#trust", "#spec", "#save", "#message"):
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
        assert page.locator("#scores tbody tr").first.inner_text().endswith("Fail")
        settled(page).close()


def test_an_unsure_prediction_says_neither_pass_nor_fail(run, monkeypatch):
    monkeypatch.setattr("isptune.preview.preview.Prediction.sure", False)
    with serving(run) as server:
        answer = ask(server, "measure", values={"gain": 1.1}).json()
        assert {row["met"] for row in answer["scores"]} == {None} and not answer["failing"]
        assert "may break the spec" in ask(server, "save", values={"gain": 1.1}).json()["said"]


def test_no_key_press_is_lost_and_a_look_gives_the_same_setting_again(run, visit):
    with serving(run) as server:
        page = settled(visit(server.address))
        taps = int(field(page, "taps").input_value())
        page.locator("#axis-3").focus()
        for _ in range(9):
            page.keyboard.press("ArrowRight")
        expect(field(page, "taps")).to_have_value(str(taps + 9))

        def look(name, steps):
            page.get_by_label(name).fill(steps)
            return [field(settled(page), name).input_value() for name in ("gain", "lift")]

        first = look("Brighter", "-1")
        page.click("#render")
        page.wait_for_selector("#message:text('Rendered.')")
        assert look("Brighter", "1") != first == look("Brighter", "-1")
        assert page.inner_text("#trust") == "Rendered by the ISP"
        look("Warmer", "1")
        assert "cannot follow" in page.inner_text("[data-look=warmth]")
        page.close()


def test_an_isp_that_fails_and_comes_back_changed_is_noticed(run):
    with serving(run) as server:
        for state, cause in (("down", MARKUP), ("darker", "the ISP has changed")):
            (run.parent / "state").write_text(state)
            assert cause in ask(server, "render", values={"gain": 1.1}).json()["refusal"]
        assert not ask(server, "measure", values={"gain": 1.1}).json()["rendered"]
        assert "constraint" in ask(server, "save", values={"gain": 2, "lift": 0.2}).json()["refusal"]
    assert not (run / "explore").exists()


def test_a_page_that_is_open_while_the_folder_becomes_a_table(finished, visit):
    with serving(tune(finished, "again", budget=6)) as server:
        page = settled(visit(server.address))
        run = tune(finished, "again", table={"knots": [100, 800], "single": 6})
        page.click("#save")
        page.wait_for_selector("#message:text('tuned again')")
        assert not (run / "explore").exists()
        table = json.loads((run / "evaluation.json").read_text())["table"]
        assert table["settings"][0] != table["settings"][1]
        for number, (knot, setting) in enumerate(zip(table["knots"], table["settings"], strict=True)):
            page.locator(".shot").nth(number).click()
            expect(page.locator("#left-tag")).to_have_text(f"Tuned for ISO {knot:g}")
            expect(field(page, "gain")).to_have_value(f"{setting['gain']:.5g}")
        page.locator(".shot").last.click()
        expect(page.locator("#left-tag")).to_have_text("Tuned for ISO 100")
        settled(page).close()


@pytest.mark.parametrize("kind", [{}, {"type": "int"}])
def test_a_slider_pushes_the_other_side_of_a_constraint(kind):
    ends = {name: {"range": [0, 100], "default": at} | kind for name, at in (("lo", 20), ("hi", 40))}
    space = Space(ends | {"other": {"range": [0, 1], "default": 3}}, ["lo < hi"])
    for start in (space.defaults, space.defaults | {"lo": 30, "hi": 50}):
        pushed = sliders.moved(space, start, 0, 0.7)
        assert pushed["lo"] == 70 < pushed["hi"] <= 71 and pushed["other"] == 3
        furthest = sliders.moved(space, start, 0, 1)
        assert 99 <= furthest["lo"] < furthest["hi"]


@pytest.mark.parametrize("turn", range(1, 9))
def test_a_turned_frame_keeps_its_mosaic_in_step(turn):
    picture = np.random.default_rng(turn).random((7, 10, 3), np.float32)
    sample = Sample(Capture(mosaic(picture, "GRBG"), RawInfo("GRBG", orientation=turn)), None)
    scene = Frame([sample], [Render({}, lambda: [picture])], {}, {}).scene
    assert np.array_equal(scene.picture, orient(picture, turn))
    assert np.array_equal(scene.source, mosaic(scene.picture, scene.pattern))


def test_the_server_answers_only_its_own_page(run):
    with serving(run) as server:
        assert server.socket.getsockname()[0] == "127.0.0.1" and ask(server, "state").status_code == 200
        for address in (server.address.split("?")[0], server.address + "x"):
            assert httpx.get(address, trust_env=False, verify=False).status_code == 403
        for headers in ({"Origin": "http://other.example"}, {"Origin": "null"}, {"Host": "other.example"}):
            assert ask(server, "save", headers).status_code == 403
        for question in ({"path": "a.yaml"}, {"axis": -1}, {"values": 3}):
            assert ask(server, "save", **question).status_code == 400
        for question in ({"frame": 9}, {"looks": {"x": 1}}, {"window": [0, 0, 33, 1]}, {"values": {"x": 1}}):
            assert ask(server, "picture", **question).json()["refusal"]
    assert not (run / "explore").exists()


def test_a_run_that_is_being_tuned_or_has_lost_its_job(run, tmp_path):
    with exclusive(run), serving(run) as server:
        assert "another isptune process" in ask(server, "render").json()["refusal"]
    copy = Path(shutil.copytree(run, tmp_path / "alone"))
    with serving(copy) as server:
        assert "job file" in ask(server, "isp").json()["refusal"]
        assert ask(server, "measure", values={"gain": 1.2}).json()["scores"]
        red = ask(server, "picture", values={"gain": 1.2}).content[0]
        assert red == pytest.approx(255 * (1.2 * 0.3 + server.explorer.best["lift"]), abs=2)
    (copy / "search.json").unlink()
    journal = next(copy.glob("journal/*.journal"))
    journal.write_bytes(journal.read_bytes()[:-20])  # A trial is half written.
    before = files(copy)
    with serving(copy) as server:
        assert server.explorer.best["gain"] == pytest.approx(1.4, abs=0.1)
        assert ask(server, "open").json()["layers"] == ["best", "default", "target"]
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
