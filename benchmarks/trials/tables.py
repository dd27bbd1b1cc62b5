"""The stored curves as Markdown tables."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.trials.runs import SEEDS, plan, stored
from isptune.io.files import write_text

MARK = "<!-- The benchmark writes everything below this line. -->"
TIE = 0.1
"""Decibels within which two results count as equal."""
COLUMNS = (25, 50, 100, 200, 400, 1000, 3000)
RACES = (25, 50, 100, 200)
GOALS = (("CMA-ES", 1000), ("CMA-ES", 3000), ("DFO-LS", 200))
OURS = "isptune"

Curves = dict[int, dict[str, Any]]
"""One optimiser's curves on one job, by seed."""
Results = dict[str, dict[str, Curves]]


def results(folder: Path) -> Results:
    """Curves by job and optimiser. A planned run that is not stored leaves its seed out."""
    found: Results = {}
    for run in plan():
        curves = found.setdefault(run.job, {}).setdefault(run.optimiser, {})
        if curve := stored(folder, run.job).get(run.key):
            curves[run.seed] = curve
    return found


def mean(curves: Curves, column: str = "held_out", seeds: Iterable[int] = SEEDS) -> dict[int, float]:
    """A column's mean by trial count, over those of `seeds` that were run."""
    chosen = [curves[seed] for seed in seeds if seed in curves]
    if not chosen:
        return {}
    return dict(zip(chosen[0]["trials"], np.mean([curve[column] for curve in chosen], axis=0), strict=True))


def _paired(job: dict[str, Curves], peer: str) -> tuple[dict[int, float], dict[int, float]]:
    """Our mean and a peer's, on the seeds that both have: each seed has other crops."""
    return mean(job[OURS], seeds=job[peer]), mean(job[peer], seeds=job[OURS])


def counted(text: str, seeds: Collection[int]) -> str:
    """Mark a figure that rests on only some of the seeds."""
    return text if len(seeds) == len(SEEDS) else f"{text} ({len(seeds)} of {len(SEEDS)} seeds)"


def _match(job: dict[str, Curves], peer: str, trials: int) -> str:
    ours, theirs = _paired(job, peer)
    if trials not in theirs:
        return "-"
    needed = next((count for count, value in ours.items() if value >= theirs[trials] - TIE), None)
    text = f"{needed} ({trials / needed:.0f}x)" if needed else f"over {max(ours)}"
    return counted(text, job[OURS].keys() & job[peer])


def _lead(job: dict[str, Curves], trials: int, peers: Iterable[str], against: int) -> str:
    """Our result after `trials` minus the best of the peers' after `against`."""
    pairs = {peer: _paired(job, peer) for peer in peers if peer != OURS}
    leads = [
        (ours[trials] - theirs[against], counted(peer, job[OURS].keys() & job[peer]))
        for peer, (ours, theirs) in pairs.items()
        if trials in ours and against in theirs
    ]
    return "{:+.2f} {}".format(*min(leads)) if leads else "-"


def markdown(title: str, header: Iterable[object], rows: Iterable[Iterable[object]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    return "\n".join([f"### {title}", "", lines[0], "|---" * (lines[0].count("|") - 1) + "|", *lines[1:]])


def write_page(page: Path, text: str) -> None:
    """Replace what follows MARK."""
    prose = page.read_text(encoding="utf-8").partition(MARK)[0] if page.exists() else ""
    write_text(page, f"{prose}{MARK}\n\n{text}\n")


def _details(name: str, job: dict[str, Curves]) -> str:
    rows = []
    for optimiser, curves in job.items():
        quality, seconds = mean(curves), mean(curves, "seconds")
        cells = [f"{quality[count]:.2f}" if count in quality else "" for count in COLUMNS]
        cost = f"{1000 * seconds[max(seconds)] / max(seconds):.0f}" if curves else ""
        rows.append([counted(optimiser, curves) if curves else f"{optimiser} (not run)", *cells, cost])
    start = next((f", from {mean(c)[1]:.2f} dB" for c in job.values() if len(c) == len(SEEDS)), "")
    return markdown(f"`{name}`{start}", ["Trials", *COLUMNS, "ms a trial"], rows)


def tables(found: Results) -> str:
    matches = markdown(
        "Trials that isptune needs to match a peer",
        ["Job", *(f"{peer} at {trials:,}" for peer, trials in GOALS)],
        ([f"`{name}`", *(_match(job, *goal) for goal in GOALS)] for name, job in found.items()),
    )
    leads = markdown(
        "isptune's lead in dB over the best peer at equal trials",
        ["Job", *RACES],
        ([f"`{name}`", *(_lead(job, n, job, n) for n in RACES)] for name, job in found.items()),
    )
    handicaps = ((100, 1000), (50, 3000), (200, 3000))
    ahead = markdown(
        "isptune's lead in dB with fewer trials",
        ["Job", *(f"{ours} against {theirs:,}" for ours, theirs in handicaps)],
        (
            [f"`{name}`", *(_lead(job, ours, ["CMA-ES"], theirs) for ours, theirs in handicaps)]
            for name, job in found.items()
        ),
    )
    return "\n\n".join([matches, leads, ahead, *(_details(name, job) for name, job in found.items())])
