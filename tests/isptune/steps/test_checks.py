"""Jobs on ISPs and rigs that misbehave as real ones do, and on sound ones that must pass."""

import json
import re
import shutil
import time
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data

from isptune import IsptuneError
from isptune.capture import Capture, Sample
from isptune.cli import main
from isptune.datasets.base import Item
from isptune.isps.function import FunctionIsp
from isptune.job.tuning import read_job
from isptune.rig.executors import Executor
from isptune.rig.findings import Findings
from isptune.rig.signature import distance, signature
from isptune.steps.crop import crop
from isptune.steps.heldout import HeldOut
from isptune.steps.record import StoredRun
from isptune.steps.refine import refine
from isptune.steps.run import Run
from isptune.steps.survey import Survey

SIDE = 160
GAIN = {"gain": {"range": [0.5, 2], "default": 1}}
EXTRA = GAIN | {"extra": {"range": [0, 1], "default": 0}}


@cache
def photos(side=SIDE):
    folder = Path(skimage.data.__file__).parent
    pictures = (
        cv2.imread(str(folder / name)) for name in ("astronaut.png", "coffee.png", "chelsea.png", "ihc.png")
    )
    return [
        cv2.resize(p[..., ::-1], (side, side), interpolation=cv2.INTER_AREA) / np.float32(255)
        for p in pictures
    ]


def gain(image, params):
    return params["gain"] * image


class Bench:
    """Two scenes to tune on and two held out, with an ISP that runs in this process and counts its calls."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.calls = folder, []
        monkeypatch.setattr("isptune.rig.rig.ProcessExecutor", Executor)
        monkeypatch.setattr("isptune.steps.run.build_isp", lambda _: FunctionIsp(self._call))
        monkeypatch.setattr("isptune.rig.timing.PAUSES", (0.01, 0.03, 0.1))
        (folder / "box.py").touch()

    def _call(self, image, params):
        self.calls.append(params)
        return self.render(0.7 * photos()[0] if image is None else image, params)

    def pairs(self, wanted=lambda x: 1.2 * x, given=lambda x: 0.7 * x, live=False, train=2, side=SIDE):
        """`wanted` makes a target from an input."""
        rows = ["target"] if live else ["input,target,split"]
        for n, photo in enumerate(photos(side)[: 1 if live else 4]):
            for name, image in (("in", given(photo)), ("target", wanted(given(photo)))):
                codes = np.rint(image.clip(0, 1) * 65535).astype("u2")
                cv2.imwrite(
                    str(self.folder / f"{name}{n}.png"), codes[..., ::-1], [cv2.IMWRITE_PNG_COMPRESSION, 0]
                )
            rows.append(
                "target0.png" if live else f"in{n}.png,target{n}.png,{'test' if n >= train else 'train'}"
            )
        (self.folder / "pairs.csv").write_text("\n".join(rows))

    def job(self, render, parameters=GAIN, budget=8, data=(), **isp):
        self.render = render
        isp = {"python": "box:render", "parameters": parameters, **isp}
        job = {"data": {"manifest": "pairs.csv", **dict(data)}, "isp": isp, "budget": budget}
        (self.folder / "job.yaml").write_text(json.dumps(job))
        return self.folder / "job.yaml"

    def tune(self, *args, **keys):
        """The best setting. The held-out PSNR of the default and of it are left in `psnr`."""
        with Run(read_job(self.job(*args, **keys)), self.folder / "run", "job") as run:
            crop(run)
            refine(run)
            best = json.loads((run.folder / "search.json").read_text())["params"]
            settings = {"default": lambda _: run.space.defaults, "tuned": lambda _: best}
            held = HeldOut(run)
            held.render(settings)
            self.psnr = [scored.overall["psnr"] for scored in held.score(settings).values()]
            self.findings, self.notes = run.findings, " ".join(run.findings.notes + held.notes)
        return best

    def refusal(self, *args, **keys):
        with pytest.raises(IsptuneError) as stop:
            self.tune(*args, **keys)
        return str(stop.value)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    return Bench(tmp_path, monkeypatch)


def shading(image, strength):
    y, x = np.meshgrid(*(np.linspace(-1, 1, side, dtype="f4") for side in image.shape[:2]), indexing="ij")
    return image * (1 + strength * (x**2 + y**2) / 2)[..., None]


def local_tone(image, strength):
    return image + strength * (image - cv2.blur(image, (61, 61))) / 2


EFFECTS = {
    "shading": (shading, "small-frames"),
    "auto exposure": (lambda image, strength: image * (0.3 / image.mean()) ** strength, "small-frames"),
    "wide filter": (local_tone, "small-wide"),
    "narrow filter": (lambda image, strength: image + strength * (cv2.blur(image, (5, 5)) - image), "small"),
}


@pytest.mark.parametrize("name", EFFECTS)
def test_an_effect_that_is_off_at_the_defaults_is_tuned_on_as_much_of_the_frame_as_it_needs(bench, name):
    effect, store = EFFECTS[name]
    bench.pairs(lambda x: effect(0.9 * x, 0.6))
    best = bench.tune(lambda x, p: effect(gain(x, p), p["extra"]).clip(0, 1), EXTRA, 14)
    assert bench.findings.store == store
    assert best["extra"] == pytest.approx(0.6, abs=0.05)
    assert ("whole frames" in bench.notes) == (store == "small-frames")


def test_an_effect_that_shows_only_at_the_result_has_the_search_repeated(bench):
    def render(image, p):
        return shading(image * (1 + p["extra"] / 2), max(p["extra"] - 0.5, 0))

    bench.pairs(lambda x: render(x, {"extra": 0.8}), lambda x: 0.5 * x)
    assert bench.tune(render, {"extra": EXTRA["extra"]})["extra"] == pytest.approx(0.8, abs=0.02)
    assert "repeated" in bench.notes


def test_an_isp_that_takes_only_its_own_frame_size_gets_frames(bench):
    bench.pairs()
    best = bench.tune(lambda x, p: gain(x.reshape(SIDE, SIDE, 3), p))
    assert best["gain"] == pytest.approx(1.2, abs=0.01)
    assert "fails on crops" in bench.notes


@pytest.mark.parametrize("needs", ["shading", "its frame size"])
def test_crops_of_many_frames_share_one_in_their_own_places(bench, needs):
    def render(image, p):
        return shading(gain(image if needs == "shading" else image.reshape(640, 640, 3), p), p["extra"])

    bench.pairs(lambda x: shading(0.9 * x, 0.4), side=640)
    best = bench.tune(render, EXTRA, 14)
    assert best == pytest.approx({"gain": 0.9, "extra": 0.4}, abs=0.02)
    assert bench.findings.store == "small-in-place" and not bench.notes
    assert len(bench.calls) < 14 + 32


def exposed(image, p):
    return (image * p["gain"] * (0.3 / image.mean()) ** p["extra"]).clip(0, 1)


def grainy(image):
    return image + np.random.default_rng(0).normal(0, 0.02, image.shape)


def calls_of_trials(bench):
    with Run(read_job(bench.folder / "job.yaml"), bench.folder / "run", "job") as run:
        assert len(StoredRun(run.folder).samples) == len(run.trials.images(0))
        return [len(store.calls) for store in (run.tuning_store(run.findings.store), run.tuning)]


def test_later_trials_take_one_frame_where_that_gives_the_answer_of_all(bench):
    bench.pairs(lambda x: grainy(1.2 * x**1.1), train=3, side=256)
    render, keys = lambda x, p: gain(x, p) ** (1 + p["extra"]), {"budget": 30, "whole_frames": True}
    best = bench.tune(render, EXTRA, **keys)
    assert best == pytest.approx({"gain": 1.18, "extra": 0.1}, abs=0.01)
    assert calls_of_trials(bench) == [3, 1]
    assert (calls := len(bench.calls)) < 3 * 12 + 18 + 20
    assert bench.tune(render, EXTRA, **keys) == best and len(bench.calls) == calls + 2


def test_automatic_exposure_keeps_the_two_frames_that_tell_it_from_gain(bench):
    bench.pairs(lambda x: grainy(exposed(x, {"gain": 0.9, "extra": 0.6})), train=3, side=256)
    best = bench.tune(exposed, EXTRA, 30, whole_frames=True)
    assert best == pytest.approx({"gain": 0.9, "extra": 0.6}, abs=0.02)
    assert calls_of_trials(bench) == [3, 2]


def test_a_result_that_fails_on_the_other_frames_has_the_search_go_on_with_all(bench, monkeypatch):
    monkeypatch.setattr("isptune.steps.narrowing.fewest", lambda grams, calls, least: calls[0])
    factors = iter([1.0, 1.3, 1.3, 1.2])
    bench.pairs(lambda x: next(factors) * x, train=3, side=256)
    assert bench.tune(gain, budget=24, whole_frames=True)["gain"] > 1.15
    assert calls_of_trials(bench) == [3, 3] and "did not hold" in bench.notes


def test_a_narrowed_run_survives_a_lower_budget_and_judges_a_later_limit_on_all_crops(bench):
    bench.pairs(side=256)
    bench.tune(gain, budget=24)
    kept = bench.findings.samples
    assert len(kept) < 64
    bench.tune(gain, budget=2)
    assert bench.findings.samples == kept and "did not hold" not in bench.notes
    path = bench.job(gain, budget=24)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"limits": {"psnr": {"min": 30}}}))
    with Run(read_job(path), bench.folder / "run", "job") as run:
        refine(run)
        assert len(run.tuning) == 64


def test_a_large_labelled_frame_is_held_out_whole_and_not_pooled(bench):
    bench.pairs()
    survey = Survey(Run(read_job(bench.job(gain)), bench.folder / "run", "job"))
    sample = Sample(Capture(np.zeros((720, 1280, 3), np.float32)), None, labels={"objects": []})
    (whole,) = survey._for_testing(Item("frame", "scene", None), sample, 1)
    assert whole.window is None and not survey.sampled


def late(frames):
    queue = []

    def render(image, params):
        queue.append(params)
        return gain(image, queue[max(len(queue) - 1 - frames, 0)])

    return render


def late_by_time(seconds):
    writes = [(0, {"gain": 1})]

    def render(image, params):
        writes.append((time.monotonic() + seconds, params))
        return gain(image, [params for due, params in writes if due < time.monotonic()][-1])

    return render


def easing(share):
    state = {"gain": 1}

    def render(image, params):
        state["gain"] += (1 - share) * (params["gain"] - state["gain"])
        return gain(image, state)

    return render


def noisy(render, sigma=0.01, flicker=0.0, seed=0):
    rng = np.random.default_rng(seed)
    return lambda x, p: render(
        x * (1 + rng.normal(0, flicker)) + sigma * rng.standard_normal(x.shape, "f4"), p
    )


@pytest.mark.parametrize(
    ("render", "frames"),
    [(late(1), 1), (late(2), 2), (noisy(late(3)), 3), (late(6), 6), (easing(0.2), 2), (easing(0.5), 5)],
)
def test_frames_are_discarded_until_a_late_setting_shows(bench, render, frames):
    bench.pairs(live=True)
    assert bench.tune(render)["gain"] == pytest.approx(1.2, abs=0.01)
    assert bench.findings.delay.frames == frames
    assert bench.psnr[1] > bench.psnr[0] + 10


def test_a_setting_that_takes_time_is_waited_for(bench):
    bench.pairs(live=True)
    assert bench.tune(late_by_time(0.08), budget=6)["gain"] == pytest.approx(1.2, abs=0.01)
    assert "late" in bench.notes


def test_a_light_that_warms_up_stops_the_run(bench):
    bench.pairs(lambda x: x)
    warming = lambda x, _: x * np.float32(1 - 0.2 * np.exp(-len(bench.calls) / 250))  # noqa: E731
    assert "drifts" in bench.refusal(warming, budget=20)


@pytest.mark.parametrize("sigma", [0, 0.01])
def test_trials_from_before_a_change_that_no_file_shows_are_never_used(bench, sigma):
    bench.pairs(live=True)
    level = lambda: 1 if len(bench.calls) < 11 else 0.8  # noqa: E731
    best = bench.tune(noisy(lambda x, p: level() * gain(x, p), sigma))
    assert best["gain"] == pytest.approx(1.5, abs=0.02)
    assert "during the run" in bench.notes

    assert bench.tune(noisy(gain, sigma))["gain"] == pytest.approx(1.2, abs=0.02)
    before = len(bench.calls)
    assert bench.tune(noisy(lambda x, p: 0.8 * gain(x, p), sigma)) == best
    assert len(bench.calls) - before <= (12 if sigma else 6)


@pytest.mark.parametrize("fault", ["black", "stale", "dark"])
def test_one_bad_frame_anywhere_changes_neither_the_result_nor_the_verdict(bench, fault):
    bench.pairs(lambda x: 1.2 * x + np.random.default_rng(0).normal(0, 0.01, x.shape), live=True)
    bench.tune(gain, budget=6)
    right, count = bench.psnr, len(bench.calls)
    places = (0, 1, count - 4, count - 3) if fault == "dark" else (2, 5, 7, count - 4, count - 3)
    for place in places:
        shutil.rmtree(bench.folder / "run")
        frames = []

        def render(image, params, frames=frames, place=place):
            frame = gain(image, params)
            if len(frames) == place:
                frame = frames[-1] if fault == "stale" else frame * (0.5 if fault == "dark" else 0)
            frames.append(frame)
            return frame

        bench.tune(render, budget=6)
        assert bench.psnr == pytest.approx(right, abs=0.05), place
        assert not bench.findings.varies and not bench.findings.delay.frames, place


@pytest.mark.parametrize("dead", ["blank", "same picture"])
def test_a_rig_that_hands_out_dead_frames_stops_and_resumes(bench, dead):
    bench.pairs(live=True)

    def render(image, params):
        return gain(image, params) if len(bench.calls) < 10 else image * (0 if dead == "blank" else 0.9)

    assert re.search(f"stopped working.*{dead}", bench.refusal(render, budget=14))
    assert bench.tune(gain, budget=14)["gain"] == pytest.approx(1.2, abs=0.01)
    assert not bench.notes


def test_on_a_noisy_rig_the_default_is_captured_beside_each_result(bench):
    bench.pairs()
    for budget in (4, 12):  # The larger one finds another best.
        best = bench.tune(noisy(gain, seed=budget), budget=budget)
        assert bench.calls[-7:-3] == [{"gain": 1}, best, best, {"gain": 1}]


def limited(image):
    return (16 + 219 * image) / 255


def ten_bits(image):
    return np.rint(image.clip(0, 1) * 1023) / np.float32(65535)


SPOILT = {
    "bits": (ten_bits, 10),
    "range": (limited, "limited"),
    "order": (lambda image: image[..., ::-1], "bgr"),
    "offset": (lambda image: np.roll(image, (1, 3), (0, 1)), [3, 1]),
    "orientation": (lambda image: image[::-1], 4),
}


@pytest.mark.parametrize("key", SPOILT)
def test_an_output_in_another_format_is_refused_with_the_key_that_mends_it(bench, key):
    spoil, value = SPOILT[key]
    bench.pairs(lambda x: 0.8 * x, lambda x: x)
    render = lambda x, p: spoil(gain(x, p).clip(0, 1))  # noqa: E731
    assert re.search(rf"isp\.output.*{re.escape(f'{{{key}: {value}}}')}", bench.refusal(render))
    assert len(bench.calls) <= 6
    assert bench.tune(render, output={key: value})["gain"] == pytest.approx(0.8, abs=0.01)
    assert bench.psnr[1] > 45


@pytest.mark.parametrize("side", ["inputs", "targets"])
@pytest.mark.parametrize("key", ["bits", "range", "order"])
def test_so_are_inputs_and_targets(bench, side, key):
    spoil, value = SPOILT[key]
    bench.pairs(lambda x: 0.8 * x, lambda x: x)
    for path in bench.folder.glob("in?.png" if side == "inputs" else "target?.png"):
        cv2.imwrite(str(path), np.rint(spoil(cv2.imread(str(path), -1) / 65535) * 65535).astype("u2"))
    assert re.search(rf"data\.{side}.*{{{key}: {value}}}", bench.refusal(gain))
    assert bench.tune(gain, data={side: {key: value}})["gain"] == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("side", ["isp.output", "data.targets"])
def test_fourteen_bits_are_found_though_nothing_clips(bench, side):
    def quarter(image, here):
        return np.rint(image * 16383) / np.float32(65535) if here else image

    bench.pairs(lambda x: quarter(1.2 * x, side == "data.targets"), lambda x: 0.6 * x)
    assert f"{side}: {{bits: 14}}" in bench.refusal(lambda x, p: quarter(gain(x, p), side == "isp.output"))


def test_one_target_with_fewer_bits_is_named(bench):
    bench.pairs()
    cv2.imwrite(str(bench.folder / "target3.png"), cv2.imread(str(bench.folder / "target3.png"), -1) >> 4)
    assert re.search("in3.*12-bit", bench.refusal(gain))


def test_an_isp_that_a_setting_changes_for_good_is_refused(bench):
    bench.pairs(live=True)
    latched = lambda x, p: gain(x, p) * (0.8 if any(call["extra"] for call in bench.calls) else 1)  # noqa: E731
    assert "keeps some state" in bench.refusal(latched, EXTRA)


def test_new_targets_are_checked_though_the_trials_stay(bench):
    bench.pairs()
    bench.tune(gain, budget=3)
    bench.pairs(lambda x: 1.2 * x[..., ::-1])
    assert "BGR" in bench.refusal(gain, budget=3)
    before = len(bench.calls)
    bench.tune(gain, budget=3, data={"targets": {"order": "bgr"}})
    assert len(bench.calls) - before == 4  # Two to resume, and two for the formats.


def test_a_metric_of_the_users_own_gets_large_crops_and_its_own_score_of_the_set(bench):
    bench.pairs()
    bench.tune(gain, budget=2)
    (bench.folder / "mine.py").write_text(
        "import numpy as np\nfrom isptune.objectives.base import Metric\n"
        "class Worst(Metric):\n"
        "    def scores(self, images): return np.array([image.mean() for image in images])\n"
        "    def score(self, images): return float(self.scores(images).max())\n"
    )
    job = bench.job(gain, budget=2)
    job.write_text(json.dumps(json.loads(job.read_text()) | {"objective": "mine:Worst"}))
    with Run(read_job(job), bench.folder / "run", "job") as run:
        refine(run)
        held, settings = HeldOut(run), {"default": lambda _: {"gain": 1}}
        held.render(settings)
        scored = held.score(settings)["default"]
        assert run.findings.store == "large"
    assert scored.overall["mine:Worst"] == scored.each["mine:Worst"].max() > scored.each["mine:Worst"].min()


def test_limited_range_is_found_in_scenes_with_no_black_and_no_white(bench):
    bench.pairs(given=lambda x: 0.2 + 0.3 * x)
    assert "isp.output: {range: limited}" in bench.refusal(lambda x, p: limited(gain(x, p).clip(0, 1)))
    assert bench.tune(lambda x, p: gain(x, p) + 0.05, budget=2)


def test_mirrored_targets_are_refused_with_the_key_that_turns_them_back(bench):
    bench.pairs(lambda x: 1.2 * x[::-1])
    assert "data.targets: {orientation: 4}" in bench.refusal(gain)
    assert bench.tune(gain, data={"targets": {"orientation": 4}})["gain"] == pytest.approx(1.2, abs=0.01)


def test_a_live_camera_that_has_moved_is_refused(bench):
    bench.pairs(live=True)
    moved = lambda x, p: np.roll(gain(x, p), 3, 1)  # noqa: E731
    assert "offset: [3, 0]" in bench.refusal(moved)


@pytest.mark.parametrize("sigma", [0, 0.02])
def test_a_sound_camera_pays_under_a_tenth_more_calls_and_a_resume_two(bench, sigma):
    bench.pairs(lambda x: 1.2 * x**0.9, live=True)
    render = noisy(lambda x, p: gain(x, p) + p["extra"] / 10, sigma)
    bench.tune(render, EXTRA, 100, data={"crop": 32, "crops": 2})
    assert not bench.notes
    assert 102 < (calls := len(bench.calls)) < 1.1 * 102
    bench.tune(render, EXTRA, 100, data={"crop": 32, "crops": 2})
    assert len(bench.calls) == calls + 2


def test_check_reports_and_leaves_nothing(bench, capsys):
    bench.pairs()
    job, before = bench.job(late(2), budget=100), sorted(bench.folder.iterdir())
    main(["check", str(job), "--out", str(bench.folder / "runs" / "new")])
    assert re.search(
        r"32 regions in 1 call.*2 frames were discarded.*312 calls", capsys.readouterr().out, re.DOTALL
    )
    assert sorted(bench.folder.iterdir()) == sorted({*before, job})


def test_a_run_that_cannot_fit_on_the_disk_is_refused(bench, monkeypatch):
    bench.pairs()
    monkeypatch.setattr("shutil.disk_usage", lambda _: shutil._ntuple_diskusage(0, 0, 10**9))
    assert re.search(r"GB of disk.*1\.0 GB free", bench.refusal(gain, budget=100_000))
    assert len(bench.calls) < 10


@pytest.mark.parametrize(("version", "samples"), [(1, None), (2, [3, 5])])
def test_stored_findings_open_and_their_signatures_still_fit(version, samples):
    findings = Findings.read(
        json.loads((Path(__file__).parents[2] / f"fixtures/findings-v{version}.json").read_text())
    )
    assert (findings.data()["version"], findings.samples) == (version, samples)
    ramp = (np.arange(32 * 32 * 3, dtype="f4").reshape(32, 32, 3) % 97) / 97
    assert (findings.store, findings.delay, findings.notes) == ("small", (2, 0.5), ["A note."])
    assert distance(findings.references[0].captures[0], signature([ramp])).max() < 1e-10
    assert distance(signature([ramp + 0.1]), signature([ramp]))[0] == pytest.approx(0.01, rel=0.3)
