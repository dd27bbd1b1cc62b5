"""How much better the result is than the start, how sure that is, and one sentence that says so."""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from isptune.tuning.heldout import Scored

ENOUGH_SCENES = 3
WHERE = {
    "scenes": "on held-out scenes",
    "images": "on held-out images of the same scene",
    "regions": "on held-out regions of the same image",
    "none": "on the tuning images, as nothing was held out",
}


def gain(before: Scored, after: Scored, metric: str, scenes: list[str], names: list[str]) -> dict[str, Any]:
    """The change in a metric with its 95% interval: Student's t on paired differences.

    Crops of one scene are not independent, so differences are pooled by scene, or with too few by image.
    """
    over, groups = ("scenes", scenes) if len(set(scenes)) >= ENOUGH_SCENES else ("images", names)
    mean = after.overall[metric] - before.overall[metric]
    result = {"mean": mean, "low": None, "high": None, "over": over}
    change = after.each[metric] - before.each[metric]
    known = np.isfinite(change)
    labels = np.unique(np.array(groups)[known], return_inverse=True)[1]
    count = len(set(labels))
    if count > 1 and np.isclose(change[known].mean(), mean):  # Not so for a score of the whole set.
        sums = np.bincount(labels, change[known] - mean)
        half = stdtrit(count - 1, 0.975) * np.sqrt(count / (count - 1) * np.square(sums).sum()) / known.sum()
        result |= {"low": float(mean - half), "high": float(mean + half)}
    return result


def verdict(evaluation: dict[str, Any]) -> str:
    before, after = (evaluation["scores"][name] for name in ("default", "tuned"))
    shown = ["psnr" if name == "mse" else name for name in evaluation["objective"]]
    figures = ", ".join(
        f"PSNR {before[name]:.2f} to {after[name]:.2f} dB"
        if name == "psnr"
        else f"{name} {before[name]:.4g} to {after[name]:.4g}"
        for name in dict.fromkeys(shown)
    )
    opening = "Better than" if evaluation["improved"] else "No better than"
    sentences = [f"{opening} the starting point {WHERE[evaluation['held_out']]}: {figures}."]
    interval = evaluation["gains"]["psnr" if shown == ["psnr"] else "loss"]
    if not evaluation["improved"]:
        sentences.append("Keep the setting that you have.")
    elif interval["low"] is not None and interval["low"] <= 0 <= interval["high"]:
        sentences.append(f"The gain is within the variation between {interval['over']}.")
    if failed := [limit["metric"] for limit in evaluation["limits"] if not limit["passed"]]:
        sentences.append(f"It fails the limit on {', '.join(failed)}.")
    if evaluation["simulated"]:
        sentences.append("The captures are simulated.")
    return " ".join(sentences)
