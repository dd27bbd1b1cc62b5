"""The pages of params.yaml's experiments, against what metrics.json and trials.csv say.

The stages are those of dvc.yaml. Only the budgets and the amounts of data are cut.
"""

import csv
import re
from decimal import Decimal
from pathlib import Path

import pytest
from isptune.stages.index import index
from isptune.stages.run import run_stage

from isptune.config.yamlfile import read_yaml
from isptune.explore.explorer import Explorer
from isptune.io.files import read_json, write_json
from isptune.report.words import label
from isptune.rig.rig import Executor
from isptune.steps.stages import STAGES

EXPERIMENTS = read_yaml(Path(__file__).parents[3] / "params.yaml")["experiments"]
MINUS = "\N{MINUS SIGN}"
TINY_UNET = {"width": 2, "levels": 1, "epochs": 1, "steps": 2, "descent_steps": 1, "starts": 1}
READ = """() => {
    const all = (selector, from = document) => [...from.querySelectorAll(selector)];
    const cells = (row) => all("th, td", row).map((cell) => cell.textContent.replace(/\\s+/g, " ").trim());
    const top = (part) => ({
        status: part.querySelector(".badge").textContent,
        outcome: part.querySelector(".outcome").innerText,
        verdict: part.querySelector(".verdict").innerText,
        tiles: Object.fromEntries(all(".tiles div", part).map((tile) => tile.innerText.split("\\n"))),
    });
    const tables = all("section[id]").map((part) => [part.id, all("tbody tr", part).map(cells)]);
    const dots = all("#search figure > svg > .dots")[0]?.getAttribute("d").match(/M/g).length;
    return { tops: all("#verdict, section:not([id])").map(top), dots, ...Object.fromEntries(tables) };
}"""


def cut(job):
    data, budget = dict(job["data"]), 6
    if "samples" in data:
        data["samples"] = {"kind": data["samples"], "photos": ["cat", "coins", "coffee"]}
        data |= {"crop": 32, "crops": 1, "test_share": 0.6, "test_crop": 32, "test_crops": 2}
    elif "looks" in data:
        data |= {"looks": {"phone": data["looks"], "size": 128}, "align": {"flow": "none"}, "crops": 2}
    elif "charts" in data:
        data["charts"], budget = {"simulate": data["charts"]["simulate"] | {"cct": 6500}}, 2
    else:
        budget = 3
    unet = {"renders": 3, "unet": TINY_UNET | {"sampling": "uniform"}} if job.get("renders") else {}
    return job | {"data": data, "isp": job["isp"] | {"workers": 1}, "budget": budget} | unet


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    jobs = {name: cut(job) for name, job in EXPERIMENTS.items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("pipeline"))
        patch.setattr("isptune.rig.rig.ProcessExecutor", Executor)  # Each stage would start BM3D's workers.
        write_json(Path("params.yaml"), {"experiments": jobs})
        write_json(Path("data/plan/index.json"), {"names": [*jobs]})
        for name in jobs:
            for stage in STAGES:
                run_stage(stage.name, name)
        index()
        return Path("data").absolute()


def shows(text, *numbers):
    """Whether a text has just these numbers, each to its last digit."""
    shown = map(Decimal, re.findall(r"[+-]?\d[\d.]*(?:e[+-]\d+)?", text.replace(MINUS, "-")))
    pairs = zip(shown, numbers, strict=True)
    return all(abs(float(one) - true) < 0.501 * 10.0 ** one.as_tuple().exponent for one, true in pairs)


def margins(limit, side):
    """In the metric's unit, and in percent of the limit."""
    bound, sign = (limit["max"], -1) if limit["min"] is None else (limit["min"], 1)
    return sign * (limit[side] - bound), 100 * sign * (limit[side] / bound - 1)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_report_and_its_entry_in_the_index(data, visit, name):
    metrics, best = read_json(data / name / "metrics.json"), read_yaml(data / name / "best.yaml")
    trials = list(csv.DictReader((data / name / "trials.csv").read_text("utf-8-sig").splitlines()))
    default, tuned, limits = metrics["default"], metrics["tuned"], metrics["limits"]
    listed = visit(data / "index.html", 360, alone=False).evaluate(READ)["tops"][[*EXPERIMENTS].index(name)]
    page = visit(data / name / "report.html", 360)
    shown = page.evaluate(READ)

    for top, folder in (shown["tops"][0], ""), (listed, f"{name}/"):
        assert top["status"] == metrics["status"]
        assert " ".join(top["verdict"].split()).startswith(metrics["verdict"].replace("`", ""))
        assert (f"Ship {folder}{metrics['ship']}" if metrics["ship"] else "Nothing to ship") in top["outcome"]
        assert top["tiles"]["Trials"] == str(len(trials))
        if limits:
            met = [limit["pass"] for limit in limits]
            assert shows(top["tiles"]["Limits"], sum(met), len(met))
            assert top["outcome"].startswith("Fail.") == (not all(met))
            narrowest = (min(margins(limit, side)[1] for limit in limits) for side in ("default", "tuned"))
            assert shows(top["tiles"]["Narrowest margin, as a share of the limit"], *narrowest)
        else:
            headline = {"mse": "psnr"}.get(objective := EXPERIMENTS[name]["objective"], objective)
            assert shows(top["tiles"][label(headline)], default[headline], tuned[headline])
            assert shows(top["tiles"]["Change"], tuned[headline] - default[headline])

    sides = [metrics[side] for side in ("default", "unet", "tuned") if side in metrics]
    assert len(shown["scores"]) == len(tuned) - 1
    for metric in tuned.keys() - {"loss"}:
        (row,) = (row for row in shown["scores"] if row[0].startswith(f"{label(metric)} "))
        assert shows(" ".join(row[1:-2]), *(side[metric] for side in sides), tuned[metric] - default[metric])
    for row, limit in zip(shown.get("spec", []), sorted(limits, key=lambda one: one["pass"]), strict=True):
        assert row[0].startswith(label(limit["metric"])) and row[0].endswith(limit["where"])
        assert shows(" ".join(row[1:4]), limit["default"], limit["tuned"], margins(limit, "tuned")[0])
        assert row[4] == ("Pass" if limit["pass"] else "Fail")
    assert page.locator("#side-effects li").count() == len(metrics["side_effects"])

    # Each picture's thumbnail has the score of its row, and the words count those rows.
    changes = {row[0]: row[4] for row in shown["pictures"]}
    for picture, *notes in (one.splitlines() for one in page.locator(".shot").all_inner_texts()):
        assert not changes or changes[picture] in notes[0]
    if changes:
        worse = sum(one[0] == (MINUS if headline == "psnr" else "+") for one in changes.values())
        said = f"{worse} of {len(changes)} picture" if worse else "No picture got worse"
        assert said in page.inner_text("#pictures") and not (worse and "No picture got" in metrics["verdict"])

    assert shown["dots"] == sum(bool(trial["loss"]) for trial in trials)
    rows = {row[0].split()[0]: row for row in shown["parameters"]}
    assert rows.keys() == best.keys()
    moved = [row[2] != "unchanged" for row in rows.values()]
    assert moved == sorted(moved, reverse=True)
    for parameter, (_, before, after, undoing, *_) in rows.items():
        start, end = trials[0][parameter], best[parameter]
        for text, value in (before, start), (after.replace("unchanged", before), end):
            assert text == str(value).lower() or shows(text, float(value))
        assert not (after == "unchanged" and undoing)
    assert any(all(str(best[key]).lower() == trial[key].lower() for key in best) for trial in trials)


@pytest.mark.parametrize(("name", "kinds"), [("look", {"held out"}), ("spec", {"chart", "preview"})])
def test_the_live_page_offers_whole_frames(data, name, kinds):
    assert {frame.kind for frame in Explorer(data / name).frames} >= kinds
