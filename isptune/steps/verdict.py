"""How much better the result is than the start, how sure that is, and the words that say so."""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from isptune.results import HELD_OUT
from isptune.steps.heldout import Scored

ENOUGH_SCENES = 3
QUOTED = {"mse": "psnr", "soft_map": "map"}
"""The unit in which people quote an objective."""
Evaluation = dict[str, Any]


def gain(before: Scored, after: Scored, metric: str, scenes: list[str], names: list[str]) -> dict[str, Any]:
    """The change in a metric with its 95% interval: Student's t on paired differences.

    Crops of one scene are not independent, so differences are pooled by scene, or with too few by image.
    """
    over, groups = ("scenes", scenes) if len(set(scenes)) >= ENOUGH_SCENES else ("images", names)
    mean = after.overall[metric] - before.overall[metric]
    result = {"mean": mean, "low": None, "high": None, "over": over, "count": len(set(groups))}
    change = after.each[metric] - before.each[metric]
    known = np.isfinite(change)
    labels = np.unique(np.array(groups)[known], return_inverse=True)[1]
    count = len(set(labels))
    if count > 1 and np.isclose(change[known].mean(), mean):  # Not so for a score of the whole set.
        sums = np.bincount(labels, change[known] - mean)
        half = stdtrit(count - 1, 0.975) * np.sqrt(count / (count - 1) * np.square(sums).sum()) / known.sum()
        result |= {"low": float(mean - half), "high": float(mean + half)}
    return result


def _quoted(e: Evaluation) -> list[str]:
    """The objective's metrics, each in its usual unit where that was scored."""
    names = (QUOTED[name] if QUOTED.get(name) in e["gains"] else name for name in e["objective"])
    return list(dict.fromkeys(names))


def _name(metric: str) -> str:
    return {"psnr": "PSNR", "map": "mAP"}.get(metric, metric)


def _change(e: Evaluation, metric: str) -> str:
    before, after = (e["scores"][side][metric] for side in ("default", "tuned"))
    return f"{before:.2f} to {after:.2f} dB" if metric == "psnr" else f"{before:.4g} to {after:.4g}"


def _gained(e: Evaluation, metric: str) -> bool:
    return bool(e["gains"][metric]["mean"] * (1 if e["higher_is_better"][metric] else -1) > 0)


def _excess(limit: dict[str, Any], side: str) -> float:
    """How far a side's score is outside a limit, relative to it."""
    nearest = np.clip(limit[side], limit["min"], limit["max"])
    return float(abs(limit[side] - nearest) / (abs(nearest) or 1))


def _doubt(e: Evaluation, headline: str) -> str:
    """Why a gain may be luck, if it may. A headline with no interval borrows the objective's."""
    found = e["gains"][headline if e["gains"][headline]["low"] is not None else "loss"]
    if found["count"] == 1:
        return "It rests on one picture."
    if found["low"] is not None and found["low"] <= 0 <= found["high"]:
        return f"It is within the variation between {found['over']}."
    return ""


def _finding(e: Evaluation, headline: str) -> tuple[bool, str, str]:
    """Whether it improved, the status, and the sentences. As in the search, the limits come first."""

    def said(opening: str, more: str = "", metrics: list[str] | None = None) -> str:
        figures = ", ".join(f"{_name(metric)} {_change(e, metric)}" for metric in metrics or _quoted(e))
        return f"{opening} the starting point on {HELD_OUT[e['held_out']]}: {figures}. {more}".strip()

    before, after = (sum(_excess(limit, side) for limit in e["limits"]) for side in ("default", "tuned"))
    gained = [_gained(e, headline), _gained(e, "loss")]
    if after > before and any(gained):
        return False, "No gain", said("Further from the limits than")
    if after < before and not all(gained):
        more = "The limits come first, even at a cost in the objective."
        return True, "Meets the limits", said("Nearer to the limits than", more)
    if all(gained) and (doubt := _doubt(e, headline)):
        return True, "Gain not certain", said("An uncertain gain over", doubt)
    if all(gained):
        return True, "Better", said("Better than")
    if any(gained):
        both = [headline, next(iter(e["objective"]))]
        more = f"Only {_name(both[gained.index(True)])} improved."
        if "mse" in both:
            more += " The mean MSE follows the worst pictures; `objective: psnr` weighs all alike."
        return False, "Mixed", said("A mixed result against", more, both)
    if e["inert"]:
        more = "No parameter changed the output in any trial: check that the values reach the ISP."
        return False, "No effect", said("No better than", more)
    return False, "No gain", said("No better than", "Keep the setting that you have.")


def judge(e: Evaluation) -> dict[str, Any]:
    """An evaluation's `headline` metric, whether it `improved`, its `status` and its `verdict`."""
    headline = _quoted(e)[0] if len(e["objective"]) == 1 else "loss"
    improved, status, verdict = _finding(e, headline)
    for limit in e["limits"]:
        if not limit["passed"] or _excess(limit, "default"):
            outcome = "now meets" if limit["passed"] else "fails"
            verdict += f" It {outcome} the limit on {limit['metric']}: {_change(e, limit['metric'])}."
    if not all(limit["passed"] for limit in e["limits"]):
        status = "Fails a limit"
    elif improved and e["held_out"] == "none":
        status = "Not tested on other images"
    if e["simulated"]:
        verdict += " The captures are simulated."
    return {"headline": headline, "improved": improved, "status": status, "verdict": verdict}
