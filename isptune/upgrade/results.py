"""An earlier release's evaluation.json, search.json and run.json, as today's readers take them."""

from pathlib import Path
from typing import Any

import numpy as np

from isptune.datasets.store import Store
from isptune.io.files import read_json
from isptune.isps import BUILTIN
from isptune.objectives import METRICS
from isptune.objectives.goal import MARGIN
from isptune.objectives.interval import paired_gain
from isptune.registry import resolve
from isptune.renders.journal import Journal
from isptune.results import Evaluation, read_evaluation
from isptune.upgrade.crops import KEPT

MIDDLE = "Of a frame over 640 pixels, only the middle was stored."


def _tuning(e: Evaluation) -> Evaluation:
    e = {"sidd_benchmark": None, "previews": [], "figures": {}, "unexplored": []} | e
    e = {"improved": True, "table": None, "limits": [], "parameters": [], "samples": []} | e
    parameter = {"log": False, "step": 0, "shape": None, "pairs": False, "columns": None}
    effect = {"kind": "", "size": 0, "place": "", "cost_of": None}
    setting = e.get("setting") or ("details/table.csv" if e["table"] else "best.yaml")
    return e | {
        "ship": setting if e["improved"] else None,
        "reason": "see the verdict in the report",
        "advice": [],
        "limits": [
            {"where": "", "held_out": True, "remark": "", "pass": one["passed"]} | one for one in e["limits"]
        ],
        "side_effects": [
            effect | {"picture": one["name"], "words": words}
            for one in e["previews"]
            for words in one["effects"]
        ],
        "parameters": [
            parameter | {"explored": row.get("name") not in e["unexplored"]} | row for row in e["parameters"]
        ],
        "samples": [{"view": None} | sample for sample in e["samples"]],
        "about_pictures": "" if all("view" in sample for sample in e["samples"]) else MIDDLE,
    }


def _gains(device: dict[str, Any], rows: list[dict[str, Any]]) -> dict[str, Any]:
    scenes, names = ([row[key] for row in rows] for key in ("scene", "name"))
    return {
        metric: paired_gain(
            score - device["global"][metric],
            np.array([row["network"][metric] - row["global"][metric] for row in rows]),
            scenes,
            names,
        )
        for metric, score in device["network"].items()
    }


def _metaisp(e: Evaluation) -> Evaluation:
    devices = {
        name: {"gains": _gains(device, [row for row in e["samples"] if row["device"] == name])} | device
        for name, device in e["devices"].items()
    }
    sure = all((device["gains"]["psnr"]["low"] or 0) > 0 for device in devices.values())
    e = {"status": "Better" if sure else "Gain not certain" if e["improved"] else "No gain"} | e
    return e | {"devices": devices, "samples": [{"shrunk": True} | sample for sample in e["samples"]]}


def evaluation(e: Evaluation) -> Evaluation:
    e = {"kind": "tuning", "notes": []} | e
    return {"tuning": _tuning, "metaisp": _metaisp}.get(e["kind"], dict)(e)


def search(content: dict[str, Any]) -> dict[str, Any]:
    """Its profile names no renders, and says only how to drive the ISP."""
    profile = {"state": "", "isp": "", "delay": content.get("checks", {}).get("delay", [0, 0])}
    return content | {"profile": profile}


def _unrecorded(folder: Path) -> dict[str, Any]:
    """Release 0.1 wrote no record. Its evaluation has the parameters, and its trials identify the journal."""
    e, history = read_evaluation(folder), read_json(folder / "search.json")["history"]
    parameters = {}
    for row in e["parameters"]:
        parameters[row["name"]] = {key: row[key] for key in ("default", "choices", "log", "frozen")}
        if row["low"] is not None:
            kind = "int" if isinstance(row["default"], int) else "float"
            parameters[row["name"]] |= {"range": [row["low"], row["high"]], "type": kind}
    limits = {row["metric"]: {"min": row["min"], "max": row["max"]} for row in e["limits"]}
    trials = [(trial["params"], trial["seconds"]) for trial in history]
    journals = (Journal(path) for path in sorted(folder.glob("journal/*.journal")))
    own = (j for j in journals if [(r.params, r.seconds) for r in j.records[: len(trials)]] == trials)
    return {
        "job": None,
        "experiment": None,
        "parameters": parameters,
        "constraints": resolve(BUILTIN[isp]).constraints if (isp := e["isp"]) in BUILTIN else [],
        "goal": {"objective": e["objective"] or MARGIN, "seed": e["seed"], "limits": limits},
        "samples": "crops/train.zarr",
        "journal": next((journal.path.name for journal in own), "none.journal"),
    }


def record(folder: Path, stored: dict[str, Any] | None) -> dict[str, Any]:
    """A journal of that time knows its samples by their positions."""
    content = stored or _unrecorded(folder)
    crops = KEPT if (folder / KEPT).exists() else "crops/train.zarr"
    samples, goal = content["samples"].replace("crops/train.zarr", crops), dict(content["goal"])
    for key in goal.keys() & {"limits", "metrics"}:  # Without the guards that a job on charts was given.
        goal[key] = {name: one for name, one in goal[key].items() if name in METRICS or ":" in name}
    for limits in goal.get("limits", {}).values():
        for limit in limits if isinstance(limits, list) else [limits]:
            limit.pop("guard", None)
    return content | {
        "goal": goal,
        "samples": samples,
        "kept": None,
        "views": [*map(str, range(len(Store(folder / samples))))],
        "simulated": Store(folder / crops).summary["simulated"],
    }
