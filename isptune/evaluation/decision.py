"""Whether a result is fit to ship. `wording` puts that into sentences."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from isptune.config.detection import TRACK_SCORES
from isptune.config.parameter import Params
from isptune.evaluation.comparison import LOSS, Comparison, Seen
from isptune.search.result import Search

QUOTED = {"mse": "psnr", **dict.fromkeys(("soft_map", "detector_loss", "detector_features"), "map")}
"""The unit in which people quote an objective."""
NEGLIGIBLE = 0.002
"""A smaller share of the loss is no gain. For MSE it is 0.01 dB."""
STANDARD_ERRORS = 3
"""A gain must be this many times the noise between captures."""
SETBACK = 0.1
"""A reported score is clearly worse if it loses this share of its starting value, and not by chance."""


class Finding(StrEnum):
    BETTER = "Better"
    MEETS = "Meets the limits"
    UNCERTAIN = "Gain not certain"
    ALREADY = "Already meets the limits"
    FAILS = "Fails a limit"
    HARMS = "Harms the picture"
    MIXED = "Mixed"
    NO_GAIN = "No gain"
    NO_EFFECT = "No effect"
    ISP_FAILS = "ISP fails"


@dataclass(frozen=True)
class Decision:
    finding: Finding
    ships: bool
    quoted: list[str]
    """The objective's metrics, each in its usual unit."""
    headline: str
    gains: dict[str, dict[str, Any]]
    harms: list[Seen]
    """Side effects that the job did not ask for."""
    costs: list[Seen]
    """Those that are the price of what it did ask for."""
    setbacks: list[str]
    """The metrics that were only reported, and that got clearly worse."""
    within_noise: bool
    """Whether the noise between captures may account for the change of the objective."""


def is_gain(comparison: Comparison, gains: dict[str, dict[str, Any]], metric: str) -> bool:
    least = NEGLIGIBLE * comparison.settings["default"].overall[LOSS] if metric == LOSS else 0
    return bool(gains[metric]["mean"] * (1 if comparison.higher_is_better[metric] else -1) > least)


def may_be_chance(gain: dict[str, Any]) -> bool:
    return gain["low"] is not None and gain["low"] <= 0 <= gain["high"]


def _setbacks(comparison: Comparison, gains: dict[str, dict[str, Any]], quoted: list[str]) -> list[str]:
    default = comparison.settings["default"]
    judged = {LOSS, *comparison.objective, *quoted, *(reading.metric for reading in default.readings)}
    judged.add("id_switches")  # MOTA counts them, and tracking more objects brings more.
    worse = (name for name in gains if name not in judged and not is_gain(comparison, gains, name))
    large = (name for name in worse if abs(gains[name]["mean"]) > SETBACK * abs(default.overall[name]))
    return [name for name in large if not may_be_chance(gains[name])]


def _of_the_objective(comparison: Comparison, gains: dict[str, dict[str, Any]], headline: str) -> Finding:
    gained = [is_gain(comparison, gains, metric) for metric in (headline, LOSS)]
    if all(gained):
        gain = gains[headline if gains[headline]["low"] is not None else LOSS]
        return Finding.UNCERTAIN if gain["count"] == 1 or may_be_chance(gain) else Finding.BETTER
    moved = abs(gains[LOSS]["mean"]) > NEGLIGIBLE * comparison.settings["default"].overall[LOSS]
    return Finding.MIXED if any(gained) and moved else Finding.NO_GAIN


def _quoted(comparison: Comparison, gains: dict[str, dict[str, Any]], tracks: list[str]) -> list[str]:
    """Where a smooth stand-in for a detector's score was tuned on video, the `tracks` are what counts."""
    quoted = [QUOTED[name] if QUOTED.get(name) in gains else name for name in comparison.objective]
    stands_in = "map" in quoted and "map" not in comparison.objective
    return [*dict.fromkeys(tracks * stands_in + quoted)]


def decide(comparison: Comparison, search: Search, starts: list[Params]) -> Decision:
    """As in the search, the limits come first."""
    default, tuned = comparison.settings["default"], comparison.settings["tuned"]
    gains = comparison.gains("tuned")
    tracks = [name for name in TRACK_SCORES if name in gains]
    quoted = _quoted(comparison, gains, tracks)
    lost = [name for name in tracks if gains[name]["mean"] < 0]  # By however little, and whatever was gained.
    headline = quoted[0] if len(comparison.objective) == 1 else LOSS
    changed = (search.table["settings"] if search.table else [search.params]) != starts
    mended = changed and not all(reading.passed for reading in default.readings)
    noise = STANDARD_ERRORS * (default.noise**2 + tuned.noise**2) ** 0.5
    within_noise = abs(gains[LOSS]["mean"]) < noise
    if not changed and 2 * search.failed > search.trials:
        finding = Finding.ISP_FAILS
    elif search.inert:
        finding = Finding.NO_EFFECT
    elif not all(reading.passed for reading in tuned.readings):
        finding = Finding.FAILS
    elif comparison.objective:
        finding = _of_the_objective(comparison, gains, headline) if changed else Finding.NO_GAIN
        finding = Finding.UNCERTAIN if finding == Finding.BETTER and within_noise else finding
        finding = Finding.MEETS if mended and (finding != Finding.BETTER or lost) else finding
        finding = Finding.ALREADY if finding == Finding.NO_GAIN and tuned.readings else finding
    else:
        finding = Finding.MEETS if mended else Finding.ALREADY
    ships = finding in (Finding.BETTER, Finding.MEETS)
    ships |= finding == Finding.UNCERTAIN and not (within_noise or comparison.worse.any())
    harms = [seen for seen in tuned.side_effects if not seen.effect.cost_of]
    costs = [seen for seen in tuned.side_effects if seen.effect.cost_of]
    setbacks = lost + _setbacks(comparison, gains, quoted + tracks)
    # A score that gives way to a limit is a cost. One that gives way to the objective is harm.
    if ships and (harms or (setbacks and not mended)):
        finding, ships = Finding.HARMS, False
    return Decision(finding, ships, quoted, headline, gains, harms, costs, setbacks, within_noise)
