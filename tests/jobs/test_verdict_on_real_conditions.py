"""ISPs that dither, settle or remember, and tables between their knots."""

import csv
import json
import sys

import cv2
import numpy as np
import pytest

import isptune
from isptune.cli import main

from .bench import blur, grainy, load, photos, psnr, save, span

DENOISING = {"nr": span(0, 1, 0)}


def denoise(image, p):
    return image + p["nr"] * (blur(image, 1) - image)


@pytest.fixture
def chart(bench, shared):
    """Save a noisy sRGB capture of the printed page."""

    def shoot(name, sigma):
        light = load(shared / "simulated" / "page.png")[:, :880]
        encoded = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
        (bench.folder / "charts").mkdir(exist_ok=True)
        save(bench.folder / "charts" / name, encoded + np.random.default_rng(0).normal(0, sigma, light.shape))

    return shoot


def on_charts(bench, *args, **keys):
    path = bench.job(*args, keys=keys)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"data": {"charts": "charts"}} | keys))
    return isptune.run(path, bench.out)


def test_an_isp_that_dithers_ships_the_setting_that_meets_the_spec(bench, chart):
    def dithered(image, p):
        sharp = image + p["sharp"] * (image - blur(image, 1))
        return np.float32(np.floor(255 * sharp + rng.random(image.shape, "f4")).clip(0, 255) / 255)

    chart("page.png", 0.004)
    rng, limits = np.random.default_rng(0), {"mtf50": {"min": 0.25}, "snr": {"min": 32.5}}
    result = on_charts(bench, dithered, {"sharp": span(0, 1, 0)}, 10, limits=limits)
    assert result.setting, result.verdict


def test_a_live_camera_that_is_never_told_the_gain_is_refused(bench, chart):
    chart("page_iso100.png", 0.006)
    chart("page_iso3200.png", 0.05)
    (bench.folder / "camera.py").write_text(
        "import shutil, sys\nshutil.copy('charts/page_iso100.png', sys.argv[1])"
    )
    isp = {"command": [sys.executable, "camera.py", "{output}", "{nr}"], "parameters": DENOISING}
    with pytest.raises(isptune.IsptuneError, match=r"\{shot|\{scene\}"):
        on_charts(bench, None, DENOISING, 4, isp=isp, limits={"snr": {"min": 35}})


def test_a_chart_between_two_knots_is_judged_at_its_blend(bench, chart):
    """The table 0.1, 0.85 meets every line."""
    for iso, sigma in (100, 0.004), (400, 0.012), (1600, 0.02):
        chart(f"page_iso{iso}.png", sigma)
    limits = {"snr": {"min": 28}, "mtf50": [{"iso": 100, "min": 0.22}]}
    result = on_charts(bench, denoise, DENOISING, 24, limits=limits, table={"knots": [100, 1600]})
    assert result.setting and "fails" not in result.verdict.lower(), result.verdict


def test_a_table_scores_as_its_export_says_to_blend_it(bench, capsys):
    def bilateral(image, p):
        return cv2.bilateralFilter(image, 5, p["threshold"], 2)

    rng, rows, gains = np.random.default_rng(0), ["input,target,iso,scene,split"], (100, 400, 1600, 6400)
    for n, photo in enumerate(photos(96)[:3]):
        save(bench.folder / f"{n}.png", photo)
        for iso in (100, 6400) if n else gains:
            save(bench.folder / f"{n}-{iso}.png", photo + rng.normal(0, iso / 40000, photo.shape))
            rows.append(f"{n}-{iso}.png,{n}.png,{iso},s{n},{'train' if n else 'test'}")
    (bench.folder / "pairs.csv").write_text("\n".join(rows))
    threshold = {"threshold": span(0.003, 1, 0.05) | {"log": True}}
    bench.tune(bilateral, threshold, 16, keys={"table": {"knots": [100, 6400]}, "objective": "psnr"})
    main(["export", str(bench.out), "--format", "c", "--force"])
    comments = [line for line in capsys.readouterr().out.lower().splitlines() if "/*" in line]
    with (bench.out / "details" / "table.csv").open() as file:
        ends = [float(row["threshold"]) for row in csv.DictReader(file)]
    shares = np.log(np.divide(gains, 100)) / np.log(64)
    in_ratios = "threshold" in str(comments)  # A parameter that is blended otherwise than linearly is named.
    blends = np.exp(np.interp(shares, [0, 1], np.log(ends))) if in_ratios else np.interp(shares, [0, 1], ends)
    scores = [
        psnr(bilateral(load(bench.folder / f"0-{iso}.png"), {"threshold": blend}), photos(96)[0])
        for iso, blend in zip(gains, blends, strict=True)
    ]
    assert bench.psnr[1] == pytest.approx(np.mean(scores), abs=0.1)


def test_automatic_exposure_is_given_its_frames_to_settle(bench):
    def settling(image, p):
        exposed = (image * state["gain"]).clip(0, 1)
        state["gain"] += 0.5 * (0.4 / image.mean() - state["gain"])
        return (0.4 + (exposed - 0.4) * p["contrast"]).clip(0, 1)

    state = {"gain": 1.0}
    bench.pairs(lambda x: x * 0.4 / x.mean(), lambda x: x * (1 if x is photos(128)[0] else 0.6), side=128)
    best = bench.tune(settling, {"contrast": span(0.5, 1.5, 0.9)}, 12)
    assert best["contrast"] == pytest.approx(1, abs=0.04)


def test_temporal_denoising_is_not_taken_for_drift(bench):
    def temporal(image, p):
        now = denoise(image, p)
        last[:] = [now + p["tnr"] * (last[0] - now) if last and last[0].shape == now.shape else now]
        return last[0]

    last = []
    bench.pairs(side=128)
    for n, photo in enumerate(photos(128)):
        save(bench.folder / f"in{n}.png", grainy(photo))
        save(bench.folder / f"target{n}.png", photo)
    try:
        bench.tune(temporal, {"nr": span(0, 1, 0.2), "tnr": span(0, 0.8, 0.4)}, 20)
    except isptune.IsptuneError as error:
        assert "earlier frame" in str(error) and not (bench.out / "trials.csv").exists()
    else:
        assert "earlier frames" in bench.notes
        assert bench.psnr[1] > bench.psnr[0] or bench.result.setting is None
