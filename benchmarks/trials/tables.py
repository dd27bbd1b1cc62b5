"""The stored curves as Markdown tables."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.trials.runs import OURS, SEEDS, plan, stored
from isptune.io.files import write_text

MARK = "<!-- The benchmark writes everything below this line. -->"
TIE = 0.1
"""Decibels within which two results count as equal."""
COLUMNS = (25, 50, 100, 200, 1000, 3000)
RACES = (10, 25, 50)
SHORT = (25, 50)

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


def _leads(job: dict[str, Curves], stops: dict[str, int], trials: int) -> list[tuple[float, str]]:
    """Our result after `trials` minus each peer's after its stop, smallest first, with the peer's name."""
    pairs = {peer: _paired(job, peer) for peer in stops}
    return sorted(
        (ours[trials] - theirs[stops[peer]], peer)
        for peer, (ours, theirs) in pairs.items()
        if trials in ours and stops[peer] in theirs
    )


def _name(job: dict[str, Curves], peer: str) -> str:
    return counted(peer, job[OURS].keys() & job[peer])


def _signed(lead: float) -> str:
    """In bold where it is a loss, not a tie."""
    return f"**{lead:+.2f}**" if lead < -TIE else f"{lead:+.2f}"


def _against(job: dict[str, Curves], stops: dict[str, int]) -> list[str]:
    """The strongest of these peers, our lead at each of SHORT, and the trials from which we match it."""
    leads = {trials: found[0] for trials in mean(job[OURS]) if (found := _leads(job, stops, trials))}
    if not leads:
        return ["not run", *["-"] * (len(SHORT) + 1)]
    peer = leads[max(leads)][1]
    behind = max((trials for trials, (lead, _) in leads.items() if lead < -TIE), default=0)
    needed = next((trials for trials in leads if trials > behind), f"over {behind}")
    cells = [_signed(leads[trials][0]) if trials in leads else "-" for trials in SHORT]
    return [f"{mean(job[peer])[stops[peer]]:.2f}, {_name(job, peer)} at {stops[peer]:,}", *cells, needed]


def _long_cma(job: dict[str, Curves]) -> list[str]:
    return _against(job, {peer: 3000 for peer in job if peer.startswith("CMA-ES")})


def _best_peer(job: dict[str, Curves]) -> list[str]:
    return _against(job, {peer: min(200, max(mean(job[peer]))) for peer in job if peer != OURS and job[peer]})


def _level(job: dict[str, Curves]) -> list[str]:
    """Our lead over the best peer that has had as many trials."""
    leads = (_leads(job, {peer: trials for peer in job if peer != OURS}, trials) for trials in RACES)
    return [f"{_signed(found[0][0])} {_name(job, found[0][1])}" if found else "-" for found in leads]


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
        if curves:
            quality, seconds = mean(curves), mean(curves, "seconds")
            cells = [f"{quality[count]:.2f}" if count in quality else "" for count in COLUMNS]
            rows.append(
                [counted(optimiser, curves), *cells, f"{1000 * seconds[max(seconds)] / max(seconds):.0f}"]
            )
    start = f", from {mean(job[OURS])[1]:.2f} dB" if job[OURS] else ""
    missing = ", ".join(optimiser for optimiser, curves in job.items() if not curves)
    table = markdown(f"`{name}`{start}", ["Trials", *COLUMNS, "ms a trial"], rows)
    return f"{table}\n\nNot run: {missing}." if missing else table


def tables(found: Results) -> str:
    against = ["Peer's dB", *(f"Lead at {trials}" for trials in SHORT), "Trials to match"]
    summaries = [
        markdown(title, ["Job", *header], ([f"`{name}`", *cells(job)] for name, job in found.items()))
        for title, header, cells in (
            ("isptune against CMA-ES at 3,000 trials", against, _long_cma),
            ("isptune against the best peer at 200 trials, or at its last", against, _best_peer),
            ("isptune's lead over the best peer at equal trials", RACES, _level),
        )
    ]
    return "\n\n".join([*summaries, *(_details(name, job) for name, job in found.items())])
