"""A decision in words: its status, its reason, its verdict and its notes."""

from collections.abc import Iterator

from isptune.evaluation.comparison import LOSS, Comparison, Seen
from isptune.evaluation.decision import Decision, Finding, is_gain
from isptune.report.words import UNITS, count, label, listed
from isptune.results import HELD_OUT
from isptune.search.result import Reading, Search

NAMED = 3
"""The most limits, or side effects, that a verdict spells out. The report has them all."""
REASONS = {
    Finding.ALREADY: "the starting point already meets every limit, so keep it",
    Finding.MIXED: "one score is better and another worse",
    Finding.NO_GAIN: "nothing was gained, so keep the setting that you have",
    Finding.UNCERTAIN: "the gain may be chance, so keep the setting that you have",
    Finding.NO_EFFECT: "no parameter changed the output in any trial; check that the values reach the ISP",
    Finding.ISP_FAILS: "the ISP failed at too many other settings to be tuned",
}
OPENINGS = {
    Finding.BETTER: "Better than",
    Finding.UNCERTAIN: "An uncertain gain over",
    Finding.MIXED: "A mixed result against",
    Finding.NO_GAIN: "No better than",
    Finding.ALREADY: "No better than",
}


def _change(metric: str, before: float, after: float) -> str:
    digits = ".2f" if UNITS.get(metric) == "dB" else ".4g"
    return f"{before:{digits}} to {after:{digits}} {UNITS.get(metric, '')}".strip()


def _figures(comparison: Comparison, metrics: list[str]) -> list[str]:
    before, after = (comparison.settings[side].overall for side in ("default", "tuned"))
    return [f"{label(name)} {_change(name, before[name], after[name])}" for name in metrics]


def _line(metric: str, where: str) -> str:
    return f"{label(metric)} in {where}" if where else label(metric)


def _missed(comparison: Comparison) -> list[tuple[Reading, Reading]]:
    """Each line that the result fails, at the default and at the result. The worst come first."""
    pairs = zip(comparison.settings["default"].readings, comparison.settings["tuned"].readings, strict=True)
    return sorted((pair for pair in pairs if not pair[1].passed), key=lambda pair: pair[1].margin)


def _seen(found: list[Seen]) -> list[str]:
    """The largest of each kind."""
    largest = {seen.effect.kind: seen for seen in sorted(found, key=lambda seen: seen.effect.size)}
    return [f"in {seen.picture}, {seen.effect.words}" for seen in largest.values()][:NAMED]


def status(decision: Decision, held_out: str) -> str:
    if not decision.ships:
        return str(decision.finding)
    costs = dict.fromkeys([*(seen.effect.kind for seen in decision.costs), *map(label, decision.setbacks)])
    said = "Not tested on other images" if held_out == "none" else str(decision.finding)
    return f"{said}, at a cost in {listed([*costs])}" if costs else said


def reason(decision: Decision, comparison: Comparison) -> str:
    """Why there is nothing to ship, as a clause."""
    if decision.finding == Finding.FAILS:
        lines = [_line(result.metric, result.where) for _, result in _missed(comparison)]
        return f"it fails the limit on {listed(lines, NAMED)}"
    if decision.finding == Finding.HARMS:
        worse = [f"it is worse in {figure}" for figure in _figures(comparison, decision.setbacks)]
        return [*_seen(decision.harms), *worse][0]
    return "" if decision.ships else REASONS[decision.finding]


def _of_the_objective(decision: Decision, comparison: Comparison, where: str) -> Iterator[str]:
    finding, headline, gains = decision.finding, decision.headline, decision.gains
    both = [headline, next(iter(comparison.objective))]
    figures = _figures(comparison, both if finding == Finding.MIXED else decision.quoted)
    yield f"{OPENINGS.get(finding, 'Against')} the starting point on {where}: {', '.join(figures)}."
    if finding == Finding.MIXED:
        yield f"Only {label(both[not is_gain(comparison, gains, headline)])} improved."
        if "mse" in both:
            yield "The mean MSE follows the worst pictures; `objective: psnr` weighs all alike."


def _doubt(decision: Decision, comparison: Comparison) -> str:
    """Why a gain is not certain."""
    gain, worse = decision.gains[LOSS], int(comparison.worse.sum())
    if decision.within_noise:
        return "The noise between captures may account for the gain."
    if gain["count"] == 1 and len(comparison.pictures) == 1:
        return "The gain rests on one picture."
    pictures = count(worse, "picture") if worse else "No picture"
    return f"The gain is within the variation between {gain['over']}. {pictures} got worse."


def _sentences(decision: Decision, comparison: Comparison, where: str) -> Iterator[str]:
    if comparison.objective:
        yield from _of_the_objective(decision, comparison, where)
    if lines := len(comparison.settings["tuned"].readings):
        before, after = (sum(r.passed for r in comparison.settings[s].readings) for s in ("default", "tuned"))
        yield f"It meets {after} of {count(lines, 'limit')}; the starting point meets {before}."
    pairs = zip(comparison.settings["default"].readings, comparison.settings["tuned"].readings, strict=True)
    mended = [(start, result) for start, result in pairs if result.passed and not start.passed]
    for start, result in [*_missed(comparison), *mended][:NAMED]:
        bounds = (("at least", result.min), ("at most", result.max))
        stated = " and ".join(f"{words} {bound:g}" for words, bound in bounds if bound is not None)
        change = _change(result.metric, start.score, result.score) + (
            result.remark and f", but {result.remark}"
        )
        line = _line(result.metric, result.where)
        yield f"It {'now meets' if result.passed else 'fails'} the limit on {line} ({stated}): {change}."
    if decision.ships or decision.finding == Finding.HARMS:
        yield from (f"Unasked, {words}." for words in _seen(decision.harms))
        yield from (f"As a cost, {words}." for words in _seen(decision.costs))
        if decision.setbacks:
            yield f"It is worse in what was not tuned for: {listed(_figures(comparison, decision.setbacks))}."
    if decision.finding in REASONS and not decision.ships:
        words = REASONS[decision.finding]
        yield f"{words[0].upper()}{words[1:]}."


def verdict(decision: Decision, comparison: Comparison, held_out: str) -> str:
    return " ".join(_sentences(decision, comparison, HELD_OUT[held_out]))


def advice(
    decision: Decision, comparison: Comparison, search: Search, at_range_end: list[str]
) -> Iterator[str]:
    """What the search showed that the user can act on."""
    if decision.finding == Finding.UNCERTAIN:
        yield _doubt(decision, comparison)
    for conflict in search.conflicts if _missed(comparison) else ():
        names = [_line(*line) for line in conflict.lines]
        if len(names) > 1:
            yield f"No trial met the limits on {listed(names)} together. They may conflict."
        else:
            yield f"No trial met the limit on {names[0]}."
            if opposed := [label(metric) for metric in conflict.opposed]:
                yield f"It may conflict with those on {listed(opposed)}."
        if comparison.objective and conflict.loss > 1.01 * conflict.lowest_loss:
            losses = f"{conflict.loss:.4g} in place of {conflict.lowest_loss:.4g}"
            yield f"Coming this near cost the objective: a loss of {losses}."
    if _missed(comparison) and not search.conflicts:
        yield "The limits were met on the tuning regions. More captures like those that fail would help."
    loss = {name: scored.overall[LOSS] for name, scored in comparison.settings.items()}
    if comparison.objective and loss.get("single", loss["tuned"]) < 0.99 * loss["tuned"]:
        yield "The single setting in best.yaml scores better than the table."
    if at_range_end:
        yield f"At the end of its range: {listed(at_range_end)}. Widen it, and raise `budget` to go on."
    elif _missed(comparison):
        yield "To go on from these trials, raise `budget` and run again."
    if search.commonest_failure:
        lines = search.commonest_failure.splitlines()
        cause = (f"{lines[0]} {lines[-1]}" if len(lines) > 1 else lines[0])[:300].rstrip(".")
        yield f"{search.failed} of {count(search.trials, 'trial')} failed, such as: {cause}."
