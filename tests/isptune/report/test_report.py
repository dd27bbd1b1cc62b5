import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from isptune.cli import main
from isptune.errors import IsptuneError
from isptune.io.files import read_json, write_json
from isptune.io.images import write_image
from isptune.io.tables import write_table
from isptune.report import write_index, write_report
from isptune.report.charts import Axis, Series, chart

FIXTURES = Path(__file__).parents[2] / "fixtures" / "evaluations"
HOSTILE = "</script><img src=x onerror=alert(1)>\"'&amp;"
ISP = f"""
def render(image, params):
    if params["gain"] < 0.8:
        raise ValueError({HOSTILE!r})
    return (image * params["gain"] + params["lift"]).clip(0, 1)
"""


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """A real run. Doubling fixes every scene but one, which was already right and so gets worse."""
    folder, rng, rows = tmp_path_factory.mktemp("report"), np.random.default_rng(0), []
    for number in range(6):
        image = np.float32(0.3 + 0.02 * rng.random((48, 64, 3)))
        write_image(folder / f"{number}.png", image)
        write_image(folder / f"{number}-target.png", image * (1 if number == 5 else 2))
        scene, split = f"{HOSTILE}{number}", "train" if number < 2 else "test"
        rows.append(
            {"input": f"{number}.png", "target": f"{number}-target.png", "scene": scene, "split": split}
        )
    write_table(folder / "pairs.csv", rows)
    (folder / "report_isp.py").write_text(ISP)
    parameters = {
        "gain": {"range": [0.5, 3], "default": 1},
        "lift": {"range": [0, 0.1], "default": 0},
        HOSTILE: {"choices": ["<b>", "=1"]},
    }
    job = {
        "data": {"manifest": "pairs.csv"},
        "isp": {"python": "report_isp:render", "parameters": parameters},
        "budget": 25,
        "limits": {"ssim": {"min": 0.1}, "psnr": {"max": 99.9}},
        "landscapes": ["gain", HOSTILE],
    }
    write_json(folder / "job.yaml", job)
    main(["tune", str(folder / "job.yaml"), "--out", str(folder / "out")])
    return folder / "out"


@pytest.fixture
def stage_levels(on_screen):
    """The brightness on screen a little to the left and to the right of the picture's middle."""

    def levels(page):
        pixels = on_screen(page).mean(axis=2) / 255
        return [float(pixels[len(pixels) // 3, pixels.shape[1] * eighth // 8]) for eighth in (3, 5)]

    return levels


@pytest.mark.parametrize("width", [1280, 360])
def test_the_slider_shows_the_right_pixels(result, visit, stage_levels, width):
    page = visit(result / "report.html", width)
    assert "Worse" in page.locator(".shot").first.inner_text()
    default, tuned = pytest.approx(0.31, abs=0.03), pytest.approx(0.62, abs=0.04)
    assert stage_levels(page) == [default, tuned]

    box = page.locator("#stage").bounding_box()
    middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def drag(start, share):
        page.mouse.move(*start)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] * share, start[1])
        page.mouse.up()

    drag(middle, 0.1)
    assert stage_levels(page) == [tuned, tuned]
    page.locator("#split").press("End")
    assert stage_levels(page) == [default, default]
    page.locator("#split").fill("50")
    page.check("#error")  # The default is this scene's target.
    assert stage_levels(page) == [0, pytest.approx(1, abs=0.05)]
    page.uncheck("#error")
    page.select_option("#left", "target")
    page.locator(".shot").last.click()
    assert stage_levels(page) == [tuned, tuned]


def test_the_page_states_the_result_and_keeps_names_as_text(result, visit):
    page, metrics = visit(result / "report.html"), read_json(result / "metrics.json")
    top = page.inner_text("#verdict")
    assert f"{metrics['default']['psnr']:.2f} → {metrics['tuned']['psnr']:.2f}" in top
    assert "95% interval" in top and "2 of 2 met" in top and "of ISP time" in top
    assert "1 of 4 pictures got worse" in page.inner_text("#pictures") and "got worse\n1 of 4" in top
    page.click(".cover")
    assert page.inner_text(".cover .note").startswith(page.inner_text(".shot[aria-pressed=true] b"))
    assert page.inner_text(".shot[aria-pressed=true]") != page.locator(".shot").first.inner_text()
    assert page.locator("#parameters tbody tr").first.inner_text().startswith("gain")
    assert page.locator("figure.chart").count() == 4
    for section in ("#parameters", "#landscapes", "#provenance"):
        assert HOSTILE in page.inner_text(section)
    assert page.locator("img[src=x]").count() == 0 and page.locator("script").count() == 1
    assert not re.search("https?:", (result / "report.html").read_text(encoding="utf-8"))


def test_the_page_says_what_a_change_earned_and_which_trials_failed(result, visit):
    page = visit(result / "report.html", 360)
    trials = list(csv.DictReader((result / "trials.csv").read_text("utf-8-sig").splitlines()))
    assert page.locator("#search li").count() == sum(bool(trial["error"]) for trial in trials)
    gain = float(page.inner_text("#parameters tr:has-text('gain') td:nth-child(3)"))
    best = min((one for one in trials if one["loss"]), key=lambda one: abs(float(one["gain"]) - gain))

    # With the gain undone, a tuning picture of 0.31 misses its target of 0.62 by all but the lift.
    real = -20 * np.log10(0.31 - float(best["lift"])) + 10 * np.log10(float(best["loss"]))
    undone = page.locator("#parameters td.undoing").first.inner_text().replace("\N{MINUS SIGN}", "-")
    assert float(undone.split()[1]) == pytest.approx(real, rel=0.15)
    assert all(box["y"] < 900 for box in (one.bounding_box() for one in page.locator(".cover img").all()))
    assert page.locator("#parameters th code").first.evaluate("name => name.getClientRects().length") == 1


def test_the_map_hides_nothing_and_space_blinks_after_a_click(result, visit):
    page = visit(result / "report.html", 360)
    page.click("[data-zoom='4']")
    page.keyboard.press("8")
    stage, small = (page.locator(part).bounding_box() for part in ("#stage", "#map"))
    assert small["y"] >= stage["y"] + stage["height"]
    page.click("[data-zoom='2']")
    page.keyboard.press(" ")
    assert page.is_visible("#right-tag") and not page.is_visible("#left-tag")


def test_names_break_only_between_words_on_a_phone(tmp_path, visit, stored):
    stored("tuning", tmp_path)
    lines = """names => names.flatMap(name => [...name.childNodes]).filter(word => word.data).map(word => {
        const range = document.createRange();
        return range.selectNode(word), range.getClientRects().length;
    })"""
    assert set(visit(tmp_path / "report.html", 320).locator("th code").evaluate_all(lines)) == {1}


def greys(folder, rows, **job):
    """Tune on flat pictures of 0.3, each given as its ISO, its split and the gain that it wants."""
    grey, lines = np.full((32, 32, 3), 0.3, np.float32), ["input,target,scene,iso,split"]
    for n, (iso, split, gain) in enumerate(rows):
        np.save(folder / f"{n}.npy", grey + n / 1000)
        np.save(folder / f"{n}t.npy", gain * (grey + n / 1000) + 0.001)
        lines.append(f"{n}.npy,{n}t.npy,s{n},{iso},{split}")
    (folder / "pairs.csv").write_text("\n".join(lines))
    (folder / "greys_isp.py").write_text("def render(image, p): return image * p['gain']")
    isp = {"python": "greys_isp:render", "parameters": {"gain": {"range": [0.5, 2], "default": 1}}}
    write_json(folder / "job.yaml", {"data": {"manifest": "pairs.csv"}, "isp": isp, "budget": 10} | job)
    main(["tune", str(folder / "job.yaml"), "--out", str(folder / "out")])
    return folder / "out"


def test_a_knot_that_loses_keeps_the_start(tmp_path, visit):
    rows = [(100, "train", 1.2), (800, "train", 1.6), *[(100, "test", 1), (800, "test", 1.6)] * 2]
    run = greys(tmp_path, rows, table={"knots": [100, 800]})
    table = list(csv.DictReader((run / "details" / "table.csv").read_text("utf-8-sig").splitlines()))
    assert [float(row["gain"]) for row in table] == [1, pytest.approx(1.6, abs=0.05)]
    page = visit(run / "report.html")
    assert "got worse" not in page.inner_text(".tiles")
    assert "At ISO 100, values that lost" in page.inner_text("#verdict")
    default, tuned, worse = (row.locator("td").all_inner_texts() for row in page.locator("#knots tr").all())
    assert default[0] == tuned[0] == "60.00" and float(tuned[1]) > float(default[1]) + 10
    assert worse == ["0 of 2", "0 of 2"] and "by knot" in page.inner_text("#parameters")
    assert "unclear" not in page.inner_text("#parameters")


def test_defaults_that_meet_the_spec_are_a_pass(tmp_path, visit):
    run = greys(tmp_path, [(100, "train", 0.9967), (100, "test", 1)], limits={"psnr": {"min": 30}}, budget=3)
    page = visit(run / "report.html")
    assert page.inner_text(".outcome.good").startswith("Pass.")
    assert page.inner_text("#verdict .badge.good") == "Already meets the limits"


def test_a_point_of_a_trade_off_shows_its_values_and_its_picture(tmp_path, visit, on_screen):
    rows = [(100, split, gain) for split in ("train", "test") for gain in (1.5, 1.55, 1.8)]
    run = greys(tmp_path, rows, tradeoff={"between": ["mse", "l1"], "points": 2, "trials": 4})
    gains = [point["params"]["gain"] for point in read_json(run / "evaluation.json")["front"]["points"]]
    page = visit(run / "report.html")
    assert page.locator("#points td").all_inner_texts() == ["1", *(f"{gain:.5g}" for gain in gains)]
    assert len(gains) == 2 and "Default" not in page.inner_text("#tradeoff .legend")
    page.locator("#tradeoff button").last.click()
    shown = on_screen(page)
    assert page.inner_text("#right-tag") == "Point 2"
    assert shown[len(shown) // 2, shown.shape[1] // 2 + 20, 0] == pytest.approx(
        255 * 0.304 * gains[1], abs=1.5
    )


def test_stored_evaluations_open_and_the_index_links_to_them(tmp_path, visit, stored, stage_levels):
    reports = {
        f"{name} #1/report.html": stored(name, tmp_path / f"{name} #1", index="../index.html")
        for name in ("tuning", "metaisp")
    }
    write_index(reports, tmp_path / "index.html")
    page = visit(tmp_path / "index.html", 360, alone=False)
    assert all(evaluation["verdict"] in page.inner_text("main") for evaluation in reports.values())
    page.get_by_role("link", name=reports["tuning #1/report.html"]["name"]).first.click()
    assert "Fails a limit" in page.inner_text("#verdict")
    assert page.locator("#table thead th").all_inner_texts() == ["ISO", "100", "800", "6400"]
    assert page.locator("#tradeoff .charts tbody tr").count() == len(
        reports["tuning #1/report.html"]["front"]["points"]
    )
    page.get_by_role("link", name="All results").click()
    page.locator("h2 a").last.click()
    masked, kept = stage_levels(page)
    assert masked < 0.4 and kept == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize(("status", "tone"), [("Better", "good"), ("No gain", "bad"), ("Mixed", "warn")])
def test_the_badge_never_flatters(tmp_path, stored, status, tone):
    stored("tuning", tmp_path, status=status)
    assert f'class="badge {tone}">{status}<' in (tmp_path / "report.html").read_text("utf-8")


def test_a_run_with_no_trials_and_an_untimed_isp(tmp_path, stored):
    stored("tuning", tmp_path, history=[], promises=[], trials=0, renders=200, samples=[], isp_seconds=0)
    text = (tmp_path / "report.html").read_text("utf-8")
    assert "200 random settings" in text and "ISP time" not in text


def test_a_score_of_the_whole_set_with_no_targets(tmp_path, visit, stored):
    scores = {"default": {"map": 0.2, "loss": 0.8}, "tuned": {"map": 0.3, "loss": 0.7}}
    gain = {"low": None, "high": None, "over": "scenes", "count": 3}
    sample = {"name": "a", "scene": "a", "worse": False, "default": {}, "tuned": {}}
    stored(
        "tuning",
        tmp_path,
        objective={"map": 1},
        headline="map",
        scores=scores,
        higher_is_better={"map": True, "loss": False},
        gains={"map": gain | {"mean": 0.1}, "loss": gain | {"mean": -0.1}},
        samples=[sample | {"pictures": {"default": "a.png", "tuned": "b.png"}}],
        limits=[],
        front=None,
    )
    page = visit(tmp_path / "report.html")
    assert "0.2000 → 0.3000" in page.inner_text("#verdict") and "no interval" in page.inner_text("#verdict")
    assert page.locator("#left option").all_inner_texts() == ["Default", "Tuned"]
    assert not page.is_visible("#error")


def test_a_page_stays_small_after_many_trials(tmp_path, stored):
    history = [
        {"trial": n, "loss": 1 / n, "best": 1 / n, "promised": 1.0, "error": None} for n in range(1, 50_000)
    ]
    stored("tuning", tmp_path, history=history)
    text = (tmp_path / "report.html").read_text("utf-8")
    assert len(text) < 150_000


def test_only_winners_are_bold_and_a_shrunk_picture_is_not_called_lossless(tmp_path, visit, stored):
    stored("metaisp", tmp_path)
    page = visit(tmp_path / "report.html")
    assert page.locator("#scores .best").all_inner_texts()[-3:] == ["24.14", "9.499", "0.8497"]
    assert page.locator("#verdict .figure.bad").count() == 2
    assert "shrunk" in page.inner_text("#pictures") and "lossless" not in page.inner_text("#pictures")


def test_missed_limits_bounds_at_knots_and_beaten_points_are_marked(tmp_path, visit, stored):
    scores = [(0.9, 4.0), (0.89, 4.1), (0.8, 3.95), (0.7, 3.0)]
    params = {row["name"]: row["tuned"] for row in read_json(FIXTURES / "tuning.json")["parameters"]}
    points = [
        {"point": n, "scores": {"ssim": a, "delta_e": b}, "params": params}
        for n, (a, b) in enumerate(scores, 1)
    ]
    notes = [HOSTILE, "Raise `<b>`."]
    stored("tuning", tmp_path, front={"between": ["ssim", "delta_e"], "points": points}, notes=notes)
    page = visit(tmp_path / "report.html", 360)
    assert "Delta E ≤ 2: is 3.935" in page.inner_text("#verdict") and HOSTILE in page.inner_text("#verdict")
    assert page.inner_text("#verdict li code") == "<b>"
    margins = page.locator("#limits td:nth-child(4)").all_inner_texts()
    assert margins == ["\N{MINUS SIGN}1.93", "+0.0658"]
    assert page.locator("#tradeoff td.bad").all_inner_texts() == ["", "point 1", "the tuned setting", ""]
    assert page.locator("#table td:has(.badge)").all_inner_texts() == ["At bound 1"]  # Not headroom, at 0.
    assert "At bound: ISO 100" in page.inner_text("#parameters tr:has-text('raw_nr_shot')")


def test_arrays_are_drawn(tmp_path, visit, stored):
    def row(name, default, tuned, shape, **more):
        known = {"low": 0, "high": 9, "choices": None, "frozen": False, "influence": 0.1, "idle": False}
        return (
            known
            | {"name": name, "default": default, "tuned": tuned, "shape": shape, "at_bound": False}
            | more
        )

    flat, lifted = np.ones((3, 4)), np.ones((3, 4))
    lifted[2, 0] = 2
    rows = [
        row("curve", [0, 0, 1, 1, 9, 2], [0, 0, 1, 2, 9, 2], "rising", pairs=True),
        row("ccm", [1, 0, 0, 0, 1, 0, 0, 0, 1], [1.5, -0.5, 0, 0, 1, 0, 0, 0, 1], "matrix"),
        row("shading", flat.tolist(), lifted.tolist(), "smooth", explored=False, influence=None),
    ]
    stored("tuning", tmp_path, parameters=rows, table=None, front=None)
    section = visit(tmp_path / "report.html", 360).locator("#parameters")
    assert section.locator(".matrix .accent").all_inner_texts() == ["1.5", "-0.5"]
    curve = section.locator("figure > svg .line").get_attribute("d")
    (x0, y0), (x1, y1), (x2, y2) = np.reshape([*map(float, re.findall(r"[\d.]+", curve))], (3, 2))
    assert (x1 - x0) / (x2 - x0) == pytest.approx(1 / 9, abs=0.01) and y1 == y2 < y0
    change = (
        section.locator(".cells")
        .last.locator("path")
        .evaluate_all("all => all.map(p => p.attributes.fill.value)")
    )
    assert [n for n, fill in enumerate(change) if fill != change[0]] == [8]
    assert "Effect unclear" in section.locator("tr:has-text('shading')").inner_text()


def test_a_spec_job_shows_its_margins_regions_curves_and_previews(tmp_path, visit, stored):
    def found(y, lab):
        regions = [{"kind": "edge", "corners": [[0.5, 0], [1, 0], [1, 0.25], [0.5, 0.25]]}]
        patches = [
            {"name": name, "lab": [50, a + lab, b + lab], "reference": [50, a, b], "error": a}
            for name, a, b in (("blue", 5, -40), ("red", 50, 30))
        ]
        return [
            {"shot": "chart", "regions": regions, "curve": {"x": [0, 0.5], "y": [1, y]}, "patches": patches}
        ]

    scores = {"default": {"ssim": 0.77, "loss": 1.25}, "tuned": {"ssim": 0.87, "loss": 0.9}}
    preview = {"name": "chart", "effects": [HOSTILE], "pictures": {"default": "a.png", "tuned": "b.png"}}
    figures = {"mtf50": {"default": found(0.1, 9), "tuned": found(0.3, 4)}}
    spec = {"objective": {}, "headline": "loss", "scores": scores, "front": None, "samples": []}
    limit = {"metric": "mtf50", "min": 0.25, "max": None, "default": 0.2, "tuned": 0.3, "passed": True}
    stored("tuning", tmp_path, previews=[preview], figures=figures, limits=[limit], **spec)
    page = visit(tmp_path / "report.html", 360)
    assert "\N{MINUS SIGN}20% → +20%" in page.inner_text("#verdict")
    assert HOSTILE in page.inner_text("#side-effects") and "Worse" in page.inner_text(".shot")
    picture, region = (page.locator(f"#captures {tag}").bounding_box() for tag in ("image", "polygon"))
    assert region["x"] - picture["x"] == pytest.approx(picture["width"] / 2, abs=3)
    assert picture["width"] / picture["height"] == pytest.approx(32 / 24, abs=0.06)
    assert page.locator("#captures h3").all_inner_texts()[1] == "MTF of the edges"
    marks = (page.locator(f"#captures figure > svg > {mark}").first for mark in (".line", ".ink", ".bad"))
    curve, half, line = ([*map(float, re.findall(r"[\d.]+", mark.get_attribute("d")))] for mark in marks)
    assert line[0] == line[2] == pytest.approx((curve[0] + curve[2]) / 2, abs=0.2)
    assert half[1] == half[3] == pytest.approx((line[1] + line[3]) / 2, abs=0.2)
    link = page.locator("#captures .links.accent").get_attribute("d")
    x0, y0, x1, y1 = map(float, re.findall(r"[\d.]+", link)[:4])
    assert x1 - x0 == pytest.approx(y0 - y1, abs=0.2) and x1 > x0  # One scale for a* and b*.
    assert "Largest errors: red (50.0), blue (5.0)" in page.inner_text("#captures")


def test_a_damaged_folder_gets_one_line(tmp_path, stored):
    with pytest.raises(IsptuneError, match="holds no evaluation"):
        write_report(tmp_path)
    evaluation = stored("tuning", tmp_path)
    shutil.rmtree(tmp_path / "details")
    newer = json.dumps(evaluation | {"version": 99})
    for text, cause in ((json.dumps(evaluation), "is missing"), (newer, "newer isptune"), ("{", "damaged")):
        (tmp_path / "evaluation.json").write_text(text)
        with pytest.raises(IsptuneError, match=cause):
            write_report(tmp_path)


@pytest.mark.parametrize(
    "values", [[3, 7], [1e-9, 2e-9], [1e-6, 1e-5, 30], [-4, 0, 900], [0.0011, 0.0056], [0], [5, 5]]
)
def test_a_tick_stands_where_its_value_would_be_drawn(values):
    def drawn(*more):
        series = [Series("", list(enumerate(values)), "dots"), *more]
        return chart("", Axis(""), Axis("", log=True), series)

    ticks = drawn().y.ticks()
    assert 2 <= len(ticks) <= 10
    for place, text in ticks:
        if min(values) <= float(text) <= max(values):
            assert drawn(Series("", [(0, float(text))], "dots")).drawn[1].path.endswith(f" {place}h0")
