"""How every page shows a change of score, a winner and a limit."""

from collections.abc import Iterable
from typing import Any

from isptune.report.words import change, label, score, unit, value

TONES = dict.fromkeys(["Better", "Meets the limits", "Already meets the limits"], "good")
TONES |= dict.fromkeys(["No gain", "No effect", "Fails a limit", "Harms the picture", "ISP fails"], "bad")
RIVALS = {"unet": "U-Net alone", "single": "One setting"}


def rivals(evaluation: dict[str, Any]) -> dict[str, str]:
    """The title of each setting that was scored beside the default and the result."""
    return {name: title for name, title in RIVALS.items() if name in evaluation["scores"]}


def status(text: str) -> tuple[str, str]:
    """A status with its colour. Any that is not listed is a warning."""
    return TONES.get(text, "warn"), text


def tone(difference: float | None, higher_is_better: bool) -> str:
    if not difference:
        return ""
    return "good" if (difference > 0) == higher_is_better else "bad"


def shown_metrics(result: dict[str, Any]) -> list[str]:
    """Of an evaluation or a comparison, the headline first. An objective of one term would repeat that."""
    names = [name for name in result["higher_is_better"] if name != "loss" or len(result["objective"]) > 1]
    return sorted(names, key=lambda name: name != result["headline"])


def gain_row(metric: str, gain: dict[str, Any], higher_is_better: bool, reach: float = 0) -> dict[str, Any]:
    """A score's change, with its interval placed on a line from 0 to 100 that has no change at 50."""
    has_interval = gain["low"] is not None
    ends = [gain["low"], gain["mean"], gain["high"]] if has_interval else [gain["mean"] or 0] * 3
    reach = reach or max(map(abs, ends)) or 1
    return gain | {
        "metric": metric,
        "tone": "" if has_interval and ends[0] <= 0 <= ends[2] else tone(gain["mean"], higher_is_better),
        "places": [round(50 + 46 * end / reach, 1) for end in ends],
    }


def interval_text(row: dict[str, Any]) -> str:
    if row["low"] is None:
        return "no interval from one picture" if row.get("count") == 1 else "no interval for this score"
    return f"95% interval {change(row['low'], row['metric'])} to {change(row['high'], row['metric'])}"


def winner(metric: str, scores: Iterable[float | None], higher_is_better: bool) -> float | None:
    """The best of some scores, unless another is the same as far as the page shows it."""
    known = sorted((one for one in scores if one is not None), reverse=higher_is_better)
    return known[0] if len(known) > 1 and score(known[0], metric) != score(known[1], metric) else None


def margin(limit: dict[str, Any], side: str, share: bool = False) -> float:
    """How far inside a limit a side's score lies, in its own unit or as a share. Negative where it misses."""
    bounds = [(limit[end], sign) for end, sign in (("min", 1), ("max", -1)) if limit[end] is not None]
    return min(sign * (limit[side] - bound) / ((abs(bound) or 1) if share else 1) for bound, sign in bounds)


def limit_text(limit: dict[str, Any]) -> str:
    bounds = (("≥", limit["min"]), ("≤", limit["max"]))
    stated = " and ".join(f"{sign} {value(bound)}" for sign, bound in bounds if bound is not None)
    where = f" in {limit['where']}" if limit.get("where") else ""
    return f"{label(limit['metric'])} {stated}{unit(limit['metric'])}{where}"
