"""Reading a result folder's evaluation.json, which reports and exports are made from."""

from pathlib import Path
from typing import Any

from isptune.config.parameter import Params
from isptune.errors import IsptuneError
from isptune.io.files import read_versioned
from isptune.registry import resolve

Evaluation = dict[str, Any]
EFFECTS = "journal/effects.npz"
"""What a run learned about its ISP."""
EVALUATION = "evaluation.json"
VERSION = 2
HELD_OUT = {
    "scenes": "held-out scenes",
    "images": "held-out images of the same scene",
    "regions": "held-out regions of the same image",
    "none": "the tuning images (nothing was held out)",
}


def current(evaluation: dict[str, Any]) -> dict[str, Any]:
    """An evaluation of any version, in today's form."""
    is_current = evaluation["version"] == VERSION
    return evaluation if is_current else resolve("isptune.upgrade.results:evaluation")(evaluation)


def read_evaluation(folder: Path) -> dict[str, Any]:
    return current(read_versioned(folder / EVALUATION, VERSION, "run the job until it has finished"))


def read_tuning_evaluation(folder: Path) -> Evaluation:
    if "parameters" not in (evaluation := read_evaluation(folder)):
        raise IsptuneError(f"{folder}: it holds a MetaISP model, not a tuning run")
    return evaluation


def table_rows(table: dict[str, Any]) -> list[Params]:
    """A gain table's settings, each with its knot first. A parameter named like the column keeps the name."""
    column = table["column"]
    while column in table["settings"][0]:
        column += "_knot"
    knots = (int(knot) if knot % 1 == 0 else knot for knot in table["knots"])
    return [{column: knot} | params for knot, params in zip(knots, table["settings"], strict=True)]


def parameter_rows(source: Path) -> list[dict[str, Any]]:
    """What a run says of its parameters, given its folder, its best.yaml or a setting saved in explore/."""
    own = source.parent if source.name == "best.yaml" else source
    folder = source.parent.parent if source.parent.name == "explore" else own
    return read_evaluation(folder).get("parameters", []) if (folder / EVALUATION).is_file() else []
