"""Rigs that misbehave as real ones do, and sound ones that must pass."""

import re
import shutil
import time

import numpy as np
import pytest

from isptune.cli import main

from .bench import EXTRA, gain, late, noisy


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


@pytest.mark.parametrize(
    ("render", "frames"),
    [(late(1), 1), (late(2), 2), (noisy(late(3)), 3), (late(6), 6), (easing(0.2), 2), (easing(0.5), 5)],
)
def test_frames_are_discarded_until_a_late_setting_shows(bench, render, frames):
    bench.pairs(live=True)
    assert bench.tune(render)["gain"] == pytest.approx(1.2, abs=0.01)
    assert re.search(rf"\b{frames} frames" if frames > 1 else r"\b(a|1) frame", bench.notes)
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
        shutil.rmtree(bench.out)
        frames = []

        def render(image, params, frames=frames, place=place):
            frame = gain(image, params)
            if len(frames) == place:
                frame = frames[-1] if fault == "stale" else frame * (0.5 if fault == "dark" else 0)
            frames.append(frame)
            return frame

        bench.tune(render, budget=6)
        assert bench.psnr == pytest.approx(right, abs=0.05), place
        assert not bench.evaluation["varies"] and "late" not in bench.notes, place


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
        in_turn = [{"gain": 1}, best, best, {"gain": 1}]
        assert any(bench.calls[n : n + 4] == in_turn for n in range(-20, -4))


def test_an_isp_that_a_setting_changes_for_good_is_refused(bench):
    bench.pairs(live=True)
    latched = lambda x, p: gain(x, p) * (0.8 if any(call["extra"] for call in bench.calls) else 1)  # noqa: E731
    assert "keeps some state" in bench.refusal(latched, EXTRA)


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
    assert 102 < (calls := len(bench.calls)) < 1.1 * 102 + 4 * bool(sigma)  # The verdict's further takes
    bench.tune(render, EXTRA, 100, data={"crop": 32, "crops": 2})
    assert len(bench.calls) <= calls + 2


def test_check_reports_and_leaves_nothing(bench, capsys):
    bench.pairs()
    job, before = bench.job(late(2), budget=100), sorted(bench.folder.iterdir())
    main(["check", str(job), "--out", str(bench.folder / "runs" / "new")])
    assert re.search(r"in 1 call.*2 frames.* 3\d\d calls", capsys.readouterr().out, re.DOTALL)
    assert {*bench.folder.iterdir()} - {bench.folder / "__pycache__"} == {*before, job}


@pytest.mark.parametrize(("frames", "sigma", "budget"), [(0, 0, 12), (0, 0, 120), (2, 0, 30), (0, 0.01, 30)])
def test_check_foretells_the_calls_of_the_run(bench, capsys, frames, sigma, budget):
    bench.pairs()
    render = noisy(late(frames), sigma)
    job = lambda x, p: render(x, p) + p["extra"] / 10, EXTRA, budget
    main(["check", str(bench.job(*job))])
    foretold = int(re.search(r"about (\d+) calls", capsys.readouterr().out)[1])
    bench.calls.clear()
    bench.tune(*job)
    assert foretold == pytest.approx(len(bench.calls), abs=5 * (1 + frames))  # The result's own checks vary.


def test_a_run_that_cannot_fit_on_the_disk_is_refused(bench, monkeypatch):
    bench.pairs()
    monkeypatch.setattr("shutil.disk_usage", lambda _: shutil._ntuple_diskusage(0, 0, 10**9))
    assert re.search(r"GB of disk.*1\.0 GB free", bench.refusal(gain, budget=100_000))
    assert len(bench.calls) < 10
