import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import isptune
from isptune.bayer import shifted
from isptune.chart.regions import slices
from isptune.chart.studio import simulated_shot
from isptune.chart.windows import chart_windows
from isptune.color import linear_to_srgb
from isptune.config.base import parse
from isptune.datasets.charts import Charts, named_columns
from isptune.errors import IsptuneError
from isptune.io.images import write_image
from isptune.io.rawfile import write_capture
from isptune.isps.raw import RawIsp, develop
from isptune.isps.raw.registers import REGISTERS
from isptune.objectives.base import NoRegions
from isptune.objectives.objective import metric

DEFAULTS = {name: register.default for name, register in REGISTERS.items()}
CHECKER, PAGE = np.s_[:, 880:], np.s_[:, :880]
shot = cache(simulated_shot)


def part(capture, area, gain=1):
    black = capture.raw.black / capture.raw.white
    return replace(capture, image=((capture.image[area] - black) * gain + black).clip(0, 1))


def score(name, frame, image=None, options=None):
    samples = list(chart_windows(frame))
    scorer, default = metric(name, samples, options), develop(frame.capture)
    scorer.set_baseline([sample.cut(default) for sample in samples])
    return scorer.score([sample.cut(default if image is None else image) for sample in samples])


def render(frame, **changes):
    return RawIsp().render(frame.capture, DEFAULTS | changes)


@pytest.fixture(scope="module")
def halves():
    return [item.load() for item in Charts(simulate={"iso": 400}).items()]


@pytest.fixture(scope="module")
def checker(tmp_path_factory):
    write_capture(path := tmp_path_factory.mktemp("checker") / "a.dng", part(shot(100), CHECKER))
    return Charts(file=path).items()[0].load()


def test_the_two_halves_of_a_shot_share_no_pixel_and_agree(halves):
    for kind in ("patches", "greys", "leaves"):
        covered = np.zeros((2, *halves[0].capture.image.shape), bool)
        for mask, half in zip(covered, halves, strict=True):
            for region in half.labels[kind]:
                mask[slices(region["outline"])] = True
        assert covered.any((1, 2)).all() and not covered.all(0).any()
    edges = [{str(edge["outline"]) for edge in half.labels["edges"]} for half in halves]
    assert len(edges[0] | edges[1]) == 16 and len(edges[0]) == len(edges[1]) == 8
    for name in ("mtf50", "texture", "snr"):
        assert score(name, halves[0]) == pytest.approx(score(name, halves[1]), rel=0.03)


def test_squares_beside_a_grey_scale_are_not_taken_for_its_steps():
    tuning, held_out = (item.load() for item in Charts(simulate={"iso": 800}).items())
    assert len(tuning.labels["edges"]) == len(held_out.labels["edges"]) == 8


def test_a_trial_keeps_a_small_part_of_the_frame(halves):
    kept = sum(sample.window.height * sample.window.width for sample in chart_windows(halves[0]))
    assert kept < 0.25 * halves[0].capture.image.size


def test_each_metric_follows_its_registers(halves):
    frame = halves[0]
    sharp, smooth = (
        render(frame, sharpen_coarse=127, sharpen_overshoot=63),
        render(frame, luma_nr_strength=64, luma_nr_threshold=100),
    )
    assert score("mtf50", frame, sharp) > score("mtf50", frame) and score("overshoot", frame, sharp) > 5
    assert score("snr", frame, smooth) > score("snr", frame) + 1.5
    assert score("texture", frame, smooth) < score("texture", frame) - 0.1


@pytest.mark.parametrize("level", [0, 1])
@pytest.mark.parametrize("name", ["mtf50", "snr", "texture"])
def test_a_blank_render_scores_worst(halves, name, level):
    blank = np.full((*halves[0].capture.image.shape, 3), level, np.float32)
    assert 0 <= score(name, halves[0], blank) < 0.02


def test_a_darker_shot_in_another_light_renders_alike(tmp_path):
    write_capture(tmp_path / "a_6500k_800l.dng", part(shot(100), CHECKER))
    write_capture(tmp_path / "b_2856K_20L.dng", part(shot(100, 2856), CHECKER, 0.3))
    items = Charts(file=tmp_path).items()[:2]
    assert [item.columns for item in items] == [
        {"iso": 100, "cct": 6500, "lux": 800},
        {"iso": 100, "cct": 2856, "lux": 20},
    ]
    assert max(score("color_accuracy", item.load()) for item in items) < 2
    assert ["white balance" in "".join(item.load().capture.notes) for item in items] == [False, True]
    assert items[1].load().capture.raw.digital_gain == pytest.approx(1 / (0.3 * 0.8), rel=0.03)
    assert score("color_accuracy", Charts(file=tmp_path, as_captured=True).items()[1].load()) > 15


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("imx477_5000k_800l", {"cct": 5000, "lux": 800}),
        ("alsc_3000K_1", {"cct": 3000}),
        ("D65 6504K 0.5lux ISO 3200", {"cct": 6504, "lux": 0.5, "iso": 3200}),
        ("chart-iso800-2856k", {"iso": 800, "cct": 2856}),
        ("edges_4k_1920x1080_12bit_1left_imx219l", {}),
    ],
)
def test_numbers_in_a_files_name(name, columns):
    assert named_columns(Path(f"{name}.dng")) == columns


def test_a_table_of_headerless_files_states_its_split_lights_and_gains(tmp_path):
    for name, cct in (("a", 6500), ("b_9999k", 2856)):
        write_capture(tmp_path / f"{name}.raw", part(shot(100, cct), CHECKER))
    (tmp_path / "shots.csv").write_text(
        "Input;CCT;Split;gain_r;gain_b\na.raw;6500;;1,5;2,5\nb_9999k.raw;2856 K;test;;\n"
    )
    raw = {"pattern": "RGGB", "width": 320, "height": 720, "bits": 12, "black": 256}
    charts = parse(Charts, {"file": "shots.csv", "raw": raw}, "job", tmp_path)
    first, second = charts.items()
    assert (charts.held_out, second.split, second.columns["cct"]) == (None, "test", 2856)
    assert first.load().capture.raw.gains == (1.5, 1, 2.5) and second.load().capture.raw.gains[2] > 3
    assert [preview.load().labels for preview in charts.previews()] == [{}] * 3


@pytest.mark.parametrize("by", [(0, 1), (1, 0), (1, 1)])
def test_a_wrong_bayer_pattern_is_named(tmp_path, by):
    write_capture(tmp_path / "a.dng", part(shot(100), CHECKER))
    with pytest.raises(IsptuneError, match=rf"a\.dng: raw\.pattern: .* is RGGB, not {shifted('RGGB', *by)}$"):
        Charts(file=tmp_path, raw={"pattern": shifted("RGGB", *by)}).items()[0].load()


def test_without_a_colorchecker_the_greens_show_a_wrong_pattern(tmp_path):
    write_capture(tmp_path / "a.dng", part(shot(100), np.s_[100:300, 40:240]))
    with pytest.raises(IsptuneError, match="is RGGB or BGGR, not GRBG"):
        Charts(file=tmp_path, raw={"pattern": "GRBG"}).items()[0].load()


def test_what_is_missing_is_named(tmp_path, checker):
    for name, cause in (
        ("mtf50", "no slanted edge"),
        ("texture", "no dead leaves"),
        ("shading", "no flat field"),
    ):
        with pytest.raises(NoRegions, match=cause):
            score(name, checker)
    with pytest.raises(IsptuneError, match="no pictures"):
        Charts(file=tmp_path).items()
    write_image(
        tmp_path / "a.png", np.random.default_rng(0).random((9, 9, 3), np.float32).repeat(7, 0).repeat(31, 1)
    )
    with pytest.raises(IsptuneError, match=r"a\.png: no chart was found"):
        Charts(file=tmp_path).items()[0].load()


def test_clipped_edges_stop_a_job_that_measures_them(tmp_path):
    write_capture(tmp_path / "a.dng", part(shot(100), PAGE, 2.2))
    frame = Charts(file=tmp_path).items()[0].load()
    with pytest.raises(IsptuneError, match="edges are clipped") as caught:
        score("mtf50", frame)
    assert not isinstance(caught.value, NoRegions) and score("snr", frame) > 25


def test_a_flat_field(tmp_path):
    y, x = np.indices((240, 320)) - np.array([119.5, 159.5])[:, None, None]
    write_image(
        tmp_path / "flat.png", linear_to_srgb(0.5 / (1 + (x * x + y * y) / 200**2)).astype(np.float32)
    )
    for item in Charts(file=tmp_path).items():
        samples = list(chart_windows(item.load()))
        assert metric("shading", samples).score([s.cut(s.capture.image) for s in samples]) == pytest.approx(
            44, abs=2
        )


def test_a_spec_that_the_defaults_miss_is_met_on_held_out_regions(tmp_path):
    write_capture(tmp_path / "page.dng", part(shot(400), PAGE))
    limits = {"mtf50": {"min": 0.28}, "overshoot": {"max": 10}, "snr": {"min": 32.5}}
    job = {"data": {"charts": "page.dng"}, "isp": {"builtin": "raw"}, "limits": limits, "budget": 50}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    scores = isptune.run(tmp_path / "job.yaml", tmp_path / "run").metrics
    before, after = scores["default"], scores["tuned"]
    assert scores["held_out"] == "regions" and before["mtf50"] < 0.28 and before["snr"] < 32.5
    assert after["mtf50"] > 0.28 and after["overshoot"] < 10 and after["snr"] > 32.5


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("input,cct\na.png,D65", "line 2: cct"),
        ("input,luxx\na.png,5", "'lux'"),
        ("input,Gain R\na.png,2", "'gain_r'"),
    ],
)
def test_a_light_that_cannot_be_read_is_refused(tmp_path, table, cause):
    write_image(tmp_path / "a.png", np.zeros((8, 8), np.float32))
    (tmp_path / "shots.csv").write_text(table)
    with pytest.raises(IsptuneError, match=cause):
        Charts(file=tmp_path / "shots.csv").items()


def test_captures_that_lie_in_subfolders_are_pointed_to(tmp_path):
    (tmp_path / "page").mkdir()
    (tmp_path / "page" / "a.png").touch()
    with pytest.raises(IsptuneError, match="one of its subfolders, such as page"):
        Charts(file=tmp_path).items()
