"""Jobs with `method: unet`."""

import cv2
import numpy as np
import pytest

from isptune.config.base import parse
from isptune.io.images import read_image
from isptune.job.run import Run
from isptune.job.tuning import Job
from isptune.regions.frames import Frames
from isptune.regions.unet import unet_crops
from isptune.report.words import value
from isptune.steps.crop import crop

from .bench import EXTRA, gain

QUICK = {"width": 4, "levels": 2, "patch": 8, "epochs": 1, "steps": 40, "starts": 1, "descent_steps": 15}

PAPER = {"method": "unet", "budget": 0, "renders": 40}

CURVE = """
import numpy as np
import toy

def render(image, params):
    return np.interp(toy.render(image, params), np.linspace(0, 1, 17), params["lut"])
"""

BRIEF = {"width": 2, "levels": 1, "epochs": 1, "steps": 1, "starts": 1, "descent_steps": 1}


def with_curve(toy):
    (toy.folder / "curve.py").write_text(CURVE)
    lut = {"range": [0, 1], "shape": "rising", "default": np.linspace(0, 1, 17).tolist()}
    return {"python": "curve:render", "parameters": toy.parameters | {"lut": lut}}


def settings(calls):
    return {str(params) for params in calls}


def test_many_axes_get_their_ranges_found_within_the_renders(toy):
    scores = toy.tune(with_curve(toy), **PAPER, unet=QUICK)
    assert scores["tuned"]["psnr"] > scores["default"]["psnr"] + 12
    assert scores["renders"] == 40 and len(settings(toy.calls())) <= 40 + 4
    assert np.diff(toy.read("best.yaml")["lut"]).min() >= 0


def test_a_run_that_began_with_uniform_settings_keeps_its_renders(toy):
    toy.tune(with_curve(toy), **PAPER, unet=BRIEF | {"sampling": "uniform"})
    before = settings(toy.calls())
    toy.tune(with_curve(toy), **PAPER, unet=BRIEF)
    assert len(settings(toy.calls()) - before) <= 1


def test_stated_ranges_bound_the_descent_unless_it_may_extrapolate(toy):
    unet = QUICK | {"ranges": {"gain": {"range": [0.8, 1.1]}}, "steps": 150, "descent_steps": 30}
    toy.tune(**PAPER | {"renders": 12}, unet=unet)
    assert 1 < toy.read("best.yaml")["gain"] <= 1.1  # The targets want 1.4.
    toy.tune(**PAPER | {"renders": 12}, unet=unet | {"extrapolate": True})
    assert toy.read("best.yaml")["gain"] > 1.1


def test_another_learning_rate_renders_nothing_for_the_proxy(bench):
    bench.pairs()
    keys = {"method": "unet", "renders": 8}
    first = bench.tune(gain, EXTRA, 0, keys=keys | {"unet": BRIEF})
    count = len(bench.calls)
    best = bench.tune(gain, EXTRA, 0, keys=keys | {"unet": BRIEF | {"rate": 0.01}})
    # Only the new result is rendered, and in each of two stages two settings that show the ISP unchanged.
    # A third stage does the same if there is a new result to score.
    assert len([params for params in bench.calls[count:] if params != best]) <= 4 + 2 * (best != first)


def test_random_settings_that_failed_are_counted(toy):
    source = "def render(image, p):\n    assert p['gain'] < 1.5\n    return image * p['gain']\n"
    (toy.folder / "frail.py").write_text(source)
    toy.tune({"python": "frail:render"}, method="unet", renders=6, budget=0, unet=BRIEF)
    evaluation = toy.read("evaluation.json")
    assert 0 < evaluation["failed_renders"] < 6 and evaluation["isp_seconds"] > 0
    failed = f"6 random settings, of which {evaluation['failed_renders']} failed"
    assert failed in (toy.out / "report.html").read_text("utf-8")


@pytest.mark.parametrize("lasts", [15, 36])
def test_a_rig_that_goes_down_stops_the_run_and_costs_no_render(bench, lasts):
    def failing(image, params):
        assert len(bench.calls) <= lasts, "no signal"
        return gain(image, params)

    bench.pairs()
    keys = {"method": "unet", "renders": 30, "unet": BRIEF | {"sampling": "uniform"}}
    assert "no signal" in bench.refusal(failing, EXTRA, 0, keys=keys)
    count = len(bench.calls)
    bench.tune(gain, EXTRA, 0, keys=keys)
    assert bench.evaluation["failed_renders"] == 0
    assert len(settings(bench.calls[:lasts]) & settings(bench.calls[count:])) <= 4  # The checks' own.


def test_settings_that_fail_on_a_sound_rig_are_tried_once(bench):
    def frail(image, params):
        assert params["extra"] < 0.7
        return gain(image, params)

    bench.pairs()
    for _ in range(2):
        bench.tune(frail, EXTRA, 0, keys={"method": "unet", "renders": 12, "unet": BRIEF})
    failed = [params for params in bench.calls if params["extra"] >= 0.7]
    assert len(failed) == len(settings(failed)) >= bench.evaluation["failed_renders"] > 0


def test_a_missing_gpu_is_found_before_any_render(toy, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    assert "job.yaml: unet.device: " in toy.error(renders=3, unet={"device": "cuda"})
    assert not toy.calls()


def test_the_unets_own_answer_is_shown_beside_the_searchs(toy, capsys):
    scores = toy.tune(renders=6, budget=8, unet=BRIEF)
    heading, psnr = (line.split() for line in capsys.readouterr().out.splitlines()[:2])
    assert heading[-4:] == ["Default", "U-Net", "alone", "Tuned"]
    assert psnr[-3:] == [f"{scores[name]['psnr']:.2f}" for name in ("default", "unet", "tuned")]
    table = (toy.out / "report.html").read_text("utf-8").split('id="unet-values"')[1].split("</table>")[0]
    assert value(toy.read("optimum.json")["params"]["gain"]) in table


def test_the_report_pictures_the_proxy_beside_the_isp(toy):
    toy.tune(**PAPER | {"renders": 12}, unet=QUICK | {"epochs": 2, "validation_share": 0.2})
    figures, page = toy.read("evaluation.json")["unet"], (toy.out / "report.html").read_text("utf-8")
    source = read_image(toy.out / figures["crop"]["input"])
    settings = [{"gain": 1, "lift": 0}, toy.read("best.yaml"), *toy.read("proxy/history.json")["unseen"]]
    for pair, params in zip(figures["pairs"], settings, strict=True):
        real, predicted = (read_image(toy.out / pair[side]) for side in ("isp", "proxy"))
        np.testing.assert_allclose(real, np.clip(params["gain"] * source + params["lift"], 0, 1), atol=0.01)
        assert pair["psnr"] == pytest.approx(-10 * np.log10(np.square(real - predicted).mean()), abs=0.5)
        assert f"U-Net, {pair['psnr']:.2f} dB" in page
    assert [figures["timelapse"][end]["step"] for end in (0, -1)] == [0, 15]
    assert "Stage 1: training" in page and "Stage 2: descent" in page


def test_as_many_crops_as_are_asked_for_in_little_room(shared, tmp_path):
    data = {"sidd": str(shared / "sidd"), "crop": 128, "crops": 6900}
    job = parse(Job, {"data": data, "isp": {"builtin": "bm3d"}, "method": "unet"}, "job")
    crop(run := Run(job, tmp_path, "job"))
    crops = unet_crops(Frames(run, "train"))
    assert len(crops) == 6900 and sum(path.stat().st_size for path in tmp_path.rglob("*")) < 50e6
    some = crops[:200]
    assert len({one.target.tobytes() for one in some}) > 190
    frame = read_image(next((shared / "sidd").rglob("{}/*GT*{}.PNG".format(*some[0].name.split("/")))))
    assert cv2.matchTemplate(frame, some[0].target, cv2.TM_SQDIFF).min() < 0.05
    held_out = {one.scene for one in Frames(run, "test").listing.frames}
    assert not held_out & {one.scene for one in crops[::100]}
    assert all(one.cut(one.capture.image).shape == one.target.shape == (128, 128, 3) for one in some)
