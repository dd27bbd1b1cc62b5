"""The keys of evaluation.json that a version 1 file may lack, and what a page takes in their place."""

from typing import Any

import numpy as np

from isptune.objectives.interval import paired_gain

Evaluation = dict[str, Any]


def _tuning(e: Evaluation) -> Evaluation:
    e = {"sidd_benchmark": None, "previews": [], "figures": {}, "unexplored": []} | e
    parameter = {"log": False, "step": 0, "shape": None, "pairs": False, "columns": None}
    return e | {
        "limits": [{"where": "", "guard": False, "held_out": True} | limit for limit in e["limits"]],
        "parameters": [
            parameter | {"explored": row["name"] not in e["unexplored"]} | row for row in e["parameters"]
        ],
        "samples": [{"view": None, "middle": "view" not in sample} | sample for sample in e["samples"]],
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


def completed(e: Evaluation) -> Evaluation:
    e = {"kind": "tuning", "notes": [], "setting": None} | e
    return {"tuning": _tuning, "metaisp": _metaisp}.get(e["kind"], dict)(e)
