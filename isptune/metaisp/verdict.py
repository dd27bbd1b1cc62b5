"""Whether the network beats a global colour mapping in each look, how sure that is, and the words for it."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from isptune.objectives.interval import paired_gain

BETTER = {"psnr": 1, "delta_e76": -1, "ssim": 1}
"""The sign of a change for the better."""
BEATS = ("Better", "Gain not certain")


def compared(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """One look's mean scores, gains, winners and status, from the rows of its held-out pairs."""
    network, mapping = (pd.DataFrame([row[side] for row in rows]) for side in ("network", "global"))
    scenes, names = ([row[key] for row in rows] for key in ("scene", "name"))
    gains = {
        metric: paired_gain(float(change.mean()), change.to_numpy(), scenes, names)
        for metric, change in (network - mapping).items()
    }
    won = {metric: gain["mean"] * BETTER[metric] > 0 for metric, gain in gains.items()}
    status = "Better" if (gains["psnr"]["low"] or 0) > 0 else "Gain not certain"
    if not (won["psnr"] and won["delta_e76"]):
        status = "Mixed" if won["psnr"] or won["delta_e76"] else "No gain"
    return {
        "network": network.mean().to_dict(),
        "global": mapping.mean().to_dict(),
        "gain_db": gains["psnr"]["mean"],
        "gains": gains,
        "winners": {metric: "network" if better else "global" for metric, better in won.items()},
        "status": status,
    }


def _figures(name: str, look: dict[str, Any]) -> str:
    psnr, colour = look["gains"]["psnr"], look["gains"]["delta_e76"]
    span = "on one picture"
    if psnr["low"] is not None:
        span = f"95% interval {psnr['low']:+.1f} to {psnr['high']:+.1f}"
    more = f"; Delta E 76 {colour['mean']:+.1f}" if look["status"] == "Mixed" else ""
    return f"{name} ({psnr['mean']:+.1f} dB, {span}{more})"


def judge(looks: dict[str, dict[str, Any]], simulated: bool) -> dict[str, Any]:
    """The `verdict` on all the `compared` looks, the worst first, its `status` and whether all `improved`."""
    findings = {
        "No gain": "does not beat it for",
        "Mixed": "beats it in only one of PSNR and colour error for",
        "Gain not certain": "has an uncertain lead for",
        "Better": "beats it for",
    }
    clauses = {
        status: f"{words} {', '.join(named)}"
        for status, words in findings.items()
        if (named := [_figures(name, look) for name, look in looks.items() if look["status"] == status])
    }
    worst = next(iter(clauses))
    where = f"on held-out {'simulated ' if simulated else ''}scenes"
    return {
        "verdict": f"Against the best global colour mapping {where}, the network "
        f"{'. It '.join(clauses.values())}.",
        "status": "Mixed" if worst == "No gain" and len(clauses) > 1 else worst,
        "improved": worst in BEATS,
    }
