"""`isptune compare`: runs and settings side by side, on the first run's held-out scenes and previews."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from isptune.checks.profile import Profile
from isptune.config.parameter import Params
from isptune.errors import IsptuneError
from isptune.evaluation.comparison import LOSS, Comparison, Scored, compare_settings
from isptune.evaluation.heldout import HeldOut, Settings, fixed
from isptune.evaluation.pictures import pictured, write_pictures
from isptune.evaluation.record import limit_rows, side_effect_rows
from isptune.io.files import replacing, write_json
from isptune.job.file_table import whole_file
from isptune.job.run import Run, exclusive
from isptune.objectives.goal import Goal
from isptune.regions.frames import CROPS, Frames
from isptune.report import write_comparison
from isptune.results import read_tuning_evaluation
from isptune.search.result import read_search
from isptune.search.stored import StoredRun
from isptune.steps.compared import Entry, entries_of, same_scenes
from isptune.steps.crop import crop
from isptune.upgrade.crops import is_earlier

FOLDER, COMPARISON, VERSION = "compare", "comparison.json", 2
MOST_SETTINGS = 12
SHAPE = {"shape", "pairs", "columns"}
Row = dict[str, Any]


def _check_arguments(sources: Sequence[Path], out: Path) -> None:
    if len(sources) > MOST_SETTINGS:
        raise IsptuneError(f"{len(sources)} settings are more than the limit of {MOST_SETTINGS}")
    if missing := [source for source in sources if not source.exists()]:
        raise IsptuneError(f"{missing[0]}: not found")
    if not sources[0].is_dir():
        raise IsptuneError(f"{sources[0]}: the first must be a run's folder, which gives the scenes")
    if out.is_file():
        raise IsptuneError(f"{out}: it is a file; --out names a folder")
    if not (out / COMPARISON).exists() and any((out / name).exists() for name in ("report.html", "details")):
        raise IsptuneError(f"{out}: it holds another report; give --out a new folder")


def _goal(host: Run, sources: Sequence[Path]) -> Goal:
    """The host's as it was tuned, with the metrics of every run on the same scenes."""
    own = StoredRun(host.folder).goal
    metrics = host.job.metrics | own.metrics
    for source in (source for source in sources[1:] if source.is_dir() and same_scenes(source, host.folder)):
        goal = StoredRun(source).goal
        metrics = dict.fromkeys([*goal.objective, *goal.limits]) | goal.metrics | metrics
    return own.model_copy(update={"metrics": metrics})


def _profile(run: Run) -> Profile:
    """It draws on the run's renders, unless the ISP's files have changed since those were made."""
    profile, isp = read_search(run.folder).profile, run.identity().digest
    if profile.isp == isp:
        return replace(profile, notes=[])
    notes = [f"The ISP of {run.folder} or its files have changed since it was tuned."] * bool(profile.isp)
    return Profile(f"{isp}-0", isp, delay=profile.delay, notes=notes)


def _with_default(held: HeldOut, settings: Settings) -> Settings:
    """Side effects are measured from each ISP's own default."""
    return {"default": fixed(whole_file(held.run)), **settings}


def _pictures(groups: dict[HeldOut, Settings], shown: list[int], details: Path) -> dict[str, list[Row]]:
    rows: dict[str, dict[str, Row]] = {"samples": {}, "previews": {}}
    for held, own in groups.items():
        settings = _with_default(held, own)
        samples = (held.batch([number], settings) for number in shown)
        for kind, batches in ("samples", samples), ("previews", held.previews(settings)):
            for number, batch in enumerate(batches):
                name, files = batch.pictures[0].name, write_pictures(batch, own, details, f"{kind}-{number}")
                row = rows[kind].setdefault(name, {"name": name, "view": files["view"], "pictures": {}})
                row["pictures"] |= files["pictures"] or {}
    return {kind: list(each.values()) for kind, each in rows.items()}


def _row(entry: Entry, key: str, comparison: Comparison) -> Row:
    scored = comparison.settings[key]
    return {name: getattr(entry, name) for name in ("label", "values", "knots", "notes")} | {
        "scores": scored.overall,
        "gains": comparison.gains(key, "tuned"),
        "limits": limit_rows(comparison.settings["default"], scored),
        "side_effects": side_effect_rows(scored),
    }


def _compared(entries: dict[str, Entry], frames: list[Frames], goal: Goal, out: Path) -> Row:
    """Render and score the entries, one ISP at a time, since two may share a rig."""
    groups, scored, notes = dict[HeldOut, Settings](), dict[str, Scored](), []
    for run in dict.fromkeys(entry.run for entry in entries.values()):
        with closing(run):
            held = HeldOut(run, _profile(run), out / "renders", frames)
            groups[held] = own = {key: entry.setting for key, entry in entries.items() if entry.run is run}
            comparison = compare_settings(held, _with_default(held, own), goal)
        scored |= {key: comparison.settings[key] for key in own}
        notes += held.profile.notes + comparison.notes
    comparison = replace(comparison, settings=scored)
    losses = np.array([scored[key].by_picture[LOSS] for key in entries if key != "default"])
    shown = pictured(next(iter(groups)), losses.max(axis=0) / (losses.min(axis=0) + 1e-12))
    with replacing(out / "details") as details:
        return _pictures(groups, shown, details) | {
            "higher_is_better": comparison.higher_is_better,
            "settings": {key: _row(entry, key, comparison) for key, entry in entries.items()},
            "notes": list(dict.fromkeys(notes)),
        }


def compare(sources: Sequence[Path], changes: Params, out: Path, job: Path | None = None) -> Row:
    """Write comparison.json, details/ and report.html in `out`, and return the first."""
    _check_arguments(sources, out)
    evaluation = read_tuning_evaluation(sources[0])
    try:
        host = StoredRun(sources[0]).run(job)
    except IsptuneError as error:
        raise IsptuneError(f"{error}{'' if job else '; --job names the job file'}") from None
    if is_earlier((crops := host.folder / CROPS) / "test.zarr"):
        crop(host, crops := out / CROPS)
    frames, goal = [Frames(host, "test", crops), Frames(host, "train", crops)], _goal(host, sources)
    entries = entries_of(sources, changes, frames[0])
    runs = [entry.run for entry in entries.values()]
    arrays = {name: one for run in runs for name, one in run.space.parameters.items() if one.array}
    content = {
        "version": VERSION,
        **{key: evaluation[key] for key in ("name", "held_out", "simulated", "headline")},
        "objective": goal.objective,
        "scenes": evaluation["data"]["test_scenes"],
        "shapes": {name: one.model_dump(include=SHAPE) for name, one in arrays.items()},
    }
    out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as locks:
        for folder in {out.resolve(), *(run.folder.resolve() for run in runs)}:
            if os.access(folder, os.W_OK):  # Nothing can be tuning in a folder that is read-only.
                locks.enter_context(exclusive(folder))
        content |= _compared(entries, frames, goal, out)
    write_json(out / COMPARISON, content)
    write_comparison(content, out)
    return content
