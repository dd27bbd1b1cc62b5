"""Whether the result is better than the start, and the sentences that say so."""

from collections.abc import Iterator
from typing import Any

from isptune.report.words import UNITS, count, label
from isptune.results import HELD_OUT

QUOTED = {"mse": "psnr", **dict.fromkeys(("soft_map", "detector_loss", "detector_features"), "map")}
"""The unit in which people quote an objective."""
NEGLIGIBLE = 0.002
"""A smaller share of the loss is no gain. For MSE it is 0.01 dB."""
CAPTURE_NOISE = 0.1
"""On a rig whose captures vary, an uncertain gain below this share of the loss may be their noise."""
NEARER = 0.1
"""A result that misses its spec is a gain only if it closes this share of the gap."""
SETBACK = 0.1
"""A reported score that is worse by this share of its starting value is named."""
LISTED = 6
"""The most limits, or previews, that a verdict names. The report has them all."""
KEEP = "Keep the setting that you have."
Evaluation = dict[str, Any]
Finding = tuple[bool, str, str]
"""Whether the result improved, its status, and the opening sentences."""


def _quoted(e: Evaluation) -> list[str]:
    """The objective's metrics, each in its usual unit where that was scored."""
    names = (QUOTED[name] if QUOTED.get(name) in e["gains"] else name for name in e["objective"])
    return list(dict.fromkeys(names))


def _unit(metric: str) -> str:
    return f" {UNITS[metric]}" if metric in UNITS else ""


def _change(metric: str, before: float, after: float) -> str:
    digits = ".2f" if UNITS.get(metric) == "dB" else ".4g"
    return f"{before:{digits}} to {after:{digits}}{_unit(metric)}"


def _line(limit: dict[str, Any]) -> str:
    return f"{label(limit['metric'])} in {limit['where']}" if limit["where"] else label(limit["metric"])


def _gained(e: Evaluation, metric: str) -> bool:
    least = NEGLIGIBLE * e["scores"]["default"]["loss"] if metric == "loss" else 0
    return bool(e["gains"][metric]["mean"] * (1 if e["higher_is_better"][metric] else -1) > least)


def _excess(e: Evaluation, side: str) -> float:
    """How far a side's scores are outside the limits, relative to them."""
    return sum(max(limit["ratios"][side] - 1, 0) for limit in e["limits"])


def _within_noise(e: Evaluation) -> bool:
    return e["varies"] and abs(e["gains"]["loss"]["mean"]) < CAPTURE_NOISE * e["scores"]["default"]["loss"]


def _by_limit(e: Evaluation) -> list[list[dict[str, Any]]]:
    """The lines that each limit makes, one for each capture, with the result's worst first."""
    groups: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
    for line in sorted(e["limits"], key=lambda line: -line["ratios"]["tuned"]):
        groups.setdefault((line["metric"], line["min"], line["max"]), []).append(line)
    return list(groups.values())


def _listed(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def _doubt(e: Evaluation, headline: str) -> str:
    """Why a gain may be chance, if it may. A headline with no interval borrows the objective's."""
    found = e["gains"][headline if e["gains"][headline]["low"] is not None else "loss"]
    if found["count"] == 1:
        return "It rests on one picture."
    if found["low"] is not None and found["low"] <= 0 <= found["high"]:
        return f"It is within the variation between {found['over']}."
    return ""


def _no_gain(e: Evaluation, opening: str) -> Finding:
    if e["failed"] and not e["changed"] and 2 * e["failed"] > e["trials"]:
        return False, "ISP fails", f"{opening} The ISP failed at too many other settings to be tuned."
    if e["inert"]:
        advice = "No parameter changed the output in any trial: check that the values reach the ISP."
        return False, "No effect", f"{opening} {advice}"
    return False, "No gain", f"{opening} {KEEP}"


def _spec_finding(e: Evaluation) -> Finding:
    """For a job that has limits and no objective."""
    stated = [lines for lines in _by_limit(e) if not lines[0]["automatic"]]
    before, after = (
        sum(all(line["ratios"][side] <= 1 for line in lines) for lines in stated)
        for side in ("default", "tuned")
    )
    opening = (
        f"It meets {after} of {count(len(stated), 'limit')} on {HELD_OUT[e['held_out']]}; "
        f"the starting point meets {before}."
    )
    if not e["changed"] or _within_noise(e):
        return _no_gain(e, opening)
    if not _excess(e, "tuned") and _excess(e, "default"):
        return True, "Meets the limits", opening
    if not _excess(e, "tuned") and _gained(e, "loss"):
        margins = (f"{1 - e['scores'][side]['loss']:.0%}" for side in ("default", "tuned"))
        return True, "Better", f"{opening} The narrowest margin widens from {' to '.join(margins)}."
    if _excess(e, "tuned") < (1 - NEARER) * _excess(e, "default"):
        return True, "Fails a limit", opening
    return _no_gain(e, opening)


def _finding(e: Evaluation, headline: str) -> Finding:
    """As in the search, the limits come first."""

    def said(opening: str, more: str = "", metrics: list[str] | None = None) -> str:
        default, tuned = e["scores"]["default"], e["scores"]["tuned"]
        figures = ", ".join(f"{label(m)} {_change(m, default[m], tuned[m])}" for m in metrics or _quoted(e))
        return f"{opening} the starting point on {HELD_OUT[e['held_out']]}: {figures}. {more}".strip()

    if not e["changed"]:
        return _no_gain(e, said("No better than"))
    before, after = _excess(e, "default"), _excess(e, "tuned")
    gained = [_gained(e, headline), _gained(e, "loss")]
    if after > before and any(gained):
        return False, "No gain", said("Further from the limits than")
    if after < before and not all(gained):
        more = "The limits come first, even at a cost in the objective."
        return not after, "Meets the limits", said("Nearer to the limits than", more)
    if all(gained) and (doubt := _doubt(e, headline)):
        chance = _within_noise(e)
        improved = not (e["images_worse"] or chance) or after < before
        if e["images_worse"]:
            doubt += f" {count(e['images_worse'], 'picture')} got worse."
        elif chance:
            doubt += " The rig's noise may account for it."
        elif e["gains"]["loss"]["count"] > 1:
            doubt += " No picture got worse."
        doubt += "" if improved else f" {KEEP}"
        return improved, "Gain not certain", said("An uncertain gain over", doubt)
    if all(gained):
        return True, "Better", said("Better than")
    if any(gained) and abs(e["gains"]["loss"]["mean"]) > NEGLIGIBLE * e["scores"]["default"]["loss"]:
        both = [headline, next(iter(e["objective"]))]
        more = f"Only {label(both[gained.index(True)])} improved."
        if "mse" in both:
            more += " The mean MSE follows the worst pictures; `objective: psnr` weighs all alike."
        return False, "Mixed", said("A mixed result against", more, both)
    return _no_gain(e, said("No better than"))


def _limits(e: Evaluation) -> Iterator[str]:
    missed = [worst for worst, *_ in _by_limit(e) if not worst["passed"]]
    mended = [
        max(lines, key=lambda line: line["ratios"]["default"])
        for lines in _by_limit(e)
        if lines[0]["passed"] and not lines[0]["automatic"] and any(x["ratios"]["default"] > 1 for x in lines)
    ]
    for limit in [*missed, *mended][:LISTED]:
        metric = limit["metric"]
        bounds = (("at least", limit["min"]), ("at most", limit["max"]))
        stated = " and ".join(f"{words} {bound:g}" for words, bound in bounds if bound is not None)
        yield (
            f"It {'now meets' if limit['passed'] else 'fails'} the limit on {_line(limit)} ({stated}): "
            f"{_change(metric, limit['default'], limit['tuned'])}."
        )
    if not missed:
        return
    for conflict in e["conflicts"]:
        names, (kept, lowest) = [_line(line) for line in conflict["lines"][:LISTED]], conflict["losses"]
        if len(names) > 1:
            yield f"The limits on {_listed(names)} conflict: no trial met them all."
        elif opposed := [label(metric) for metric in conflict["opposed"]]:
            yield f"No trial met the limit on {names[0]}. It conflicts with those on {_listed(opposed)}."
        else:
            yield f"No trial met the limit on {names[0]}."
        if e["objective"] and kept > 1.01 * lowest:
            yield f"Coming this near cost the objective: a loss of {kept:.4g} in place of {lowest:.4g}."
    if not e["conflicts"]:
        yield "The limits were met on the tuning images, so add captures like those that fail."


def _setbacks(e: Evaluation) -> Iterator[str]:
    """The scores that were only reported, and that got clearly worse."""
    default, tuned = e["scores"]["default"], e["scores"]["tuned"]
    judged = {"loss", *e["objective"], *_quoted(e), *(limit["metric"] for limit in e["limits"])}
    worse = [
        f"{label(name)} {_change(name, default[name], tuned[name])}"
        for name, gain in e["gains"].items()
        if name not in judged and not _gained(e, name) and abs(gain["mean"]) > SETBACK * abs(default[name])
    ]
    if worse:
        yield f"It is worse in what was not tuned for: {_listed(worse[:LISTED])}."


def _warnings(e: Evaluation) -> Iterator[str]:
    harmed = [preview for preview in e["previews"] if preview["effects"]]
    for preview in harmed[:LISTED]:
        yield f"In {preview['name']}, {'; '.join(preview['effects'])}."
    if len(harmed) > LISTED:
        yield f"The report names side effects in {count(len(harmed) - LISTED, 'more preview')}."
    if "single" in e["scores"] and e["scores"]["single"]["loss"] < 0.99 * e["scores"]["tuned"]["loss"]:
        yield "The single setting in best.yaml scores better than the table."
    if ends := [row["name"] for row in e["parameters"] if row["at_bound"] and row["tuned"] != row["default"]]:
        yield f"At the end of its range, which may be too narrow: {', '.join(ends[:LISTED])}."
    if e["failed"]:
        lines = e["commonest_failure"].splitlines()
        cause = f"{lines[0]} {lines[-1]}" if len(lines) > 1 else lines[0]
        yield f"{e['failed']} of {count(e['trials'], 'trial')} failed, such as: {cause[:300].rstrip('.')}."
    if e["simulated"]:
        yield "The captures are simulated."


def judge(e: Evaluation) -> dict[str, Any]:
    """An evaluation's `headline` metric, whether it `improved`, its `status` and its `verdict`."""
    headline = _quoted(e)[0] if len(e["objective"]) == 1 else "loss"
    improved, status, opening = _finding(e, headline) if e["objective"] else _spec_finding(e)
    if not all(limit["passed"] for limit in e["limits"]):
        status = "Fails a limit"
        improved &= not any(limit["ratios"]["default"] <= 1 and not limit["passed"] for limit in e["limits"])
    elif improved and any(preview["effects"] for preview in e["previews"]):
        status += ", with side effects"
    elif improved and e["held_out"] == "none":
        status = "Not tested on other images"
    verdict = " ".join([opening, *_limits(e), *(_setbacks(e) if improved else ()), *_warnings(e)])
    added = dict.fromkeys(label(limit["metric"]) for limit in e["limits"] if limit["automatic"])
    if named := [name for name in added if name in verdict]:
        verdict += f" Every job on charts has a limit on {_listed(named)}, unless it states its own."
    return {"headline": headline, "improved": improved, "status": status, "verdict": verdict}
