"""`isptune compare`: runs and settings side by side, on the first run's held-out scenes and previews."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from isptune.checks.profile import Profile
from isptune.config.parameter import Params
from isptune.digest import digest_file
from isptune.errors import IsptuneError
from isptune.evaluation.comparison import LOSS, Comparison, compare_settings
from isptune.evaluation.heldout import HeldOut, Setting, fixed, settings_of
from isptune.evaluation.pictures import pictured, write_pictures
from isptune.evaluation.record import limit_rows, side_effect_rows
from isptune.io.files import replacing, write_json
from isptune.isps.config_file import AS_IT_IS
from isptune.isps.start import read_setting
from isptune.job.file_table import whole_file
from isptune.job.run import Run, exclusive
from isptune.objectives.goal import Goal
from isptune.regions.frames import CROPS, Frames
from isptune.report import write_comparison
from isptune.report.words import listed, value
from isptune.results import read_evaluation
from isptune.search.result import read_search
from isptune.search.stored import StoredRun
from isptune.steps.crop import crop
from isptune.tuning_files.document import read_document
from isptune.tuning_files.settings import is_settings, read_settings
from isptune.upgrade.crops import is_earlier

FOLDER, COMPARISON, VERSION = "compare", "comparison.json", 2
MOST_SETTINGS = 12


@dataclass(frozen=True)
class _Entry:
    label: str
    run: Run
    """Whose ISP renders it."""
    setting: Setting
    values: list[Params]
    """Its one setting, or that at each knot of a gain table."""
    knots: list[float] | None = None
    notes: list[str] = field(default_factory=list)


def _fixed(label: str, run: Run, params: Params, notes: Sequence[str] = ()) -> _Entry:
    return _Entry(label, run, fixed(params), [params], notes=list(notes))


def _result(label: str, run: Run, changes: Params) -> _Entry:
    """What a run found, with some values changed. In a gain table they change at every knot."""
    search = replace(read_search(run.folder), table=(evaluation := _evaluation(run.folder))["table"])
    starts = {row["name"]: row["default"] for row in evaluation["parameters"]}
    differing = {*run.space.defaults} ^ {*starts} or {n for n in starts if starts[n] != run.space.defaults[n]}
    if differing or bool(search.table) != bool(run.job.table):
        what = f"the starting value of {listed(sorted(differing))}" if differing else "its table"
        raise IsptuneError(f"{run.source}: the job has changed since {run.folder} was tuned, in {what}")
    table, tuned = search.table or {}, settings_of(run, search)["tuned"]
    values = table.get("settings", [search.params])
    if changes:
        values = [run.space.check(params | changes, "--set") for params in values]
    changed = {name: values[0][name] for name in changes}
    return _Entry(label, run, lambda columns: tuned(columns) | changed, values, table.get("knots"))


def _check_fit(own: Run, scenes: Frames) -> None:
    """Whether a run's ISP and table can render another's held-out scenes."""
    host, ours, theirs, cause = scenes.run, own.job.isp, scenes.run.job.isp, None
    if not (ours.builtin or ours.python or ours.command):
        cause = "its ISP is driven by ask and tell, so isptune cannot call it"
    elif ours.border > theirs.border:
        cause = f"its ISP trims {ours.border} pixels a side, which {host.folder} scores; name this run first"
    elif ours.builtin != theirs.builtin and not host.judged_on_frames:
        cause = f"{host.folder} scores crops that were cut for another ISP; name this run first"
    elif (table := own.job.table) and any(
        table.column not in frame.columns for frame in scenes.listing.frames
    ):
        cause = f"its table needs each picture's {table.column}, which those of {host.folder} lack"
    if cause:
        raise IsptuneError(f"{own.folder}: {cause}")


def _evaluation(folder: Path) -> dict[str, Any]:
    evaluation = read_evaluation(folder)
    if "parameters" not in evaluation:
        raise IsptuneError(f"{folder}: it holds a MetaISP model, not a tuning run")
    return evaluation


def _same_scenes(one: Path, other: Path) -> bool:
    """Whether two runs were scored on the same regions of the same captures."""
    first, second = (_evaluation(folder)["data"] for folder in (one, other))
    return all(first.get(key) == second.get(key) for key in ("test_digest", "test_scenes"))


def _other_run(label: str, folder: Path, scenes: Frames) -> _Entry:
    """Its own ISP renders it. If its job is gone the host's does, provided that is the same and has room."""
    host = scenes.run
    evaluation, ours = _evaluation(folder), _evaluation(host.folder)
    try:
        own = StoredRun(folder).run()
    except IsptuneError as error:
        params, notes = read_setting(folder, host.space, host.job.isp)
        lost = any(row["name"] not in params for row in evaluation["parameters"])
        if evaluation["table"] or lost or evaluation["isp"] != ours["isp"]:
            raise IsptuneError(f"{error}, and the job of {host.folder} cannot render its result") from None
        entry = _fixed(label, host, params, notes)
    else:
        _check_fit(own, scenes)
        entry = _result(label, own, {})
    seen = set(evaluation["data"]["train_scenes"]) - set(evaluation["data"]["test_scenes"])
    if shared := seen & set(ours["data"]["test_scenes"]):
        entry.notes.append(f"It was tuned on {len(shared)} of these scenes, which favours it.")
    if not _same_scenes(folder, host.folder):
        entry.notes.append("Its own report is on other pictures, so its scores there differ.")
    return entry


def _file(label: str, source: Path, host: Run) -> _Entry:
    """A tuning file reaches the ISP as it is. A setting is written into the job's."""
    config, (params, notes) = host.job.isp.config, read_setting(source, host.space, host.job.isp)
    if not config or source.suffix != config.suffix:
        return _fixed(label, host, params, notes)
    if is_settings(read_document(source)):  # So is a flat tuning file, but that has other keys too.
        others = read_settings(source).keys() - host.space.parameters
        if not (others and is_settings(read_document(config))):
            return _fixed(label, host, params, notes)
    file = {AS_IT_IS: [str(source.absolute()), digest_file(source)]}
    return _Entry(label, host, fixed(params | file), [params])


def _labels(sources: Sequence[Path]) -> list[str]:
    """The fewest last parts of each path that tell it from the others."""
    parts = [source.resolve().parts for source in sources]
    return [
        next(
            "/".join(own[-n:])
            for n in range(1, len(own) + 1)
            if all(other == own or other[-n:] != own[-n:] for other in parts)
        )
        for own in parts
    ]


def _host(sources: Sequence[Path], out: Path, job: Path | None) -> Run:
    """The first run, once all the arguments have been checked."""
    if len(sources) > MOST_SETTINGS:
        raise IsptuneError(f"{len(sources)} settings are more than the limit of {MOST_SETTINGS}")
    if missing := [source for source in sources if not source.exists()]:
        raise IsptuneError(f"{missing[0]}: not found")
    if not sources[0].is_dir():
        raise IsptuneError(
            f"{sources[0]}: the first to compare must be a run's folder, which gives the scenes"
        )
    for source in filter(Path.is_dir, sources):
        _evaluation(source)
    if out.is_file():
        raise IsptuneError(f"{out}: it is a file; --out names a folder")
    if not (out / COMPARISON).exists() and any((out / name).exists() for name in ("report.html", "details")):
        raise IsptuneError(f"{out}: it holds another report; give --out a new folder")
    try:
        return StoredRun(sources[0]).run(job)
    except IsptuneError as error:
        raise IsptuneError(f"{error}{'' if job else '; --job names the job file'}") from None


def _frames(run: Run, out: Path) -> list[Frames]:
    """A run's held-out frames and its tuning frames."""
    if is_earlier((folder := run.folder / CROPS) / "test.zarr"):
        crop(run, folder := out / CROPS)
    return [Frames(run, "test", folder), Frames(run, "train", folder)]


def _entries(sources: Sequence[Path], changes: Params, scenes: Frames) -> dict[str, _Entry]:
    """The baseline, the first run's result, and then the others."""
    host, labels = scenes.run, _labels(sources)
    _check_fit(host, scenes)
    entries = [_fixed("Default", host, whole_file(host)), _result(labels[0], host, {})]
    for label, source in zip(labels[1:], sources[1:], strict=True):
        if source.is_dir():
            entries.append(_other_run(label, source, scenes))
        else:
            entries.append(_file(label, source, host))
    if changes:
        stated = ", ".join(f"{name}={value(one)}" for name, one in changes.items())
        entries.append(_result(f"{labels[0]} with {stated}", host, changes))
    return dict(zip(["default", "tuned", *map(str, range(2, len(entries)))], entries, strict=True))


def _goal(host: Run, sources: Sequence[Path]) -> Goal:
    """The host's as it was tuned, with the metrics of every run on the same scenes."""
    own = StoredRun(host.folder).goal
    metrics = host.job.metrics | own.metrics
    for source in (source for source in sources[1:] if source.is_dir() and _same_scenes(source, host.folder)):
        goal = StoredRun(source).goal
        metrics = dict.fromkeys([*goal.objective, *goal.limits]) | goal.metrics | metrics
    return own.model_copy(update={"metrics": metrics})


def _held_out(run: Run, frames: list[Frames], out: Path) -> HeldOut:
    """It draws on the run's renders, unless the ISP's files have changed since those were made."""
    profile, isp = read_search(run.folder).profile, run.identity().digest
    if profile.isp != isp:
        notes = [f"The ISP of {run.folder} or its files have changed since it was tuned."] * bool(profile.isp)
        profile = Profile(f"{isp}-0", isp, delay=profile.delay, notes=notes)
    else:
        profile = replace(profile, notes=[])
    return HeldOut(run, profile, out / "renders", frames)


def _pictures(
    groups: list[tuple[HeldOut, dict[str, Setting]]],
    keys: dict[Run, list[str]],
    shown: list[int],
    details: Path,
) -> dict[str, list[dict[str, Any]]]:
    rows: dict[str, dict[str, dict[str, Any]]] = {"samples": {}, "previews": {}}
    for held, settings in groups:
        own = {key: settings[key] for key in keys[held.run]}
        batches = {
            "samples": (held.batch([number], settings) for number in shown),
            "previews": held.previews(settings),
        }
        for kind, each in batches.items():
            for number, batch in enumerate(each):
                name, written = (
                    batch.pictures[0].name,
                    write_pictures(batch, own, details, f"{kind}-{number}"),
                )
                row = rows[kind].setdefault(name, {"name": name, "view": written["view"], "pictures": {}})
                row["pictures"] |= written["pictures"] or {}
    return {kind: list(each.values()) for kind, each in rows.items()}


def _row(entry: _Entry, key: str, comparison: Comparison) -> dict[str, Any]:
    scored = comparison.settings[key]
    return {name: getattr(entry, name) for name in ("label", "values", "knots", "notes")} | {
        "scores": scored.overall,
        "gains": comparison.gains(key, "tuned"),
        "limits": limit_rows(comparison.settings["default"], scored),
        "side_effects": side_effect_rows(scored),
    }


def compare(sources: Sequence[Path], changes: Params, out: Path, job: Path | None = None) -> dict[str, Any]:
    """Write comparison.json, details/ and report.html in `out`, and return the first."""
    host, evaluation = _host(sources, out, job), _evaluation(sources[0])
    frames, goal = _frames(host, out), _goal(host, sources)
    entries = _entries(sources, changes, frames[0])
    keys = {one.run: [key for key in entries if entries[key].run is one.run] for one in entries.values()}
    groups, comparisons = [], []
    with ExitStack() as held_open, replacing(out / "details") as details:
        for folder in {out.resolve(), *(run.folder.resolve() for run in keys)}:
            if os.access(folder, os.W_OK):  # Nothing can be tuning in a folder that is read-only.
                held_open.enter_context(exclusive(folder))
        for run, own in keys.items():
            held_open.callback(run.close)
            settings = {"default": fixed(whole_file(run))} | {key: entries[key].setting for key in own}
            groups.append((_held_out(run, frames, out), settings))
            comparisons.append(compare_settings(groups[-1][0], settings, goal))
            run.close()
        scored = {
            key: one.settings[key] for one, own in zip(comparisons, keys.values(), strict=True) for key in own
        }
        comparison = replace(comparisons[0], settings=scored)
        losses = np.array([scored[key].by_picture[LOSS] for key in entries if key != "default"])
        shown = pictured(groups[0][0], losses.max(axis=0) / (losses.min(axis=0) + 1e-12))
        notes = chain(*(held.profile.notes for held, _ in groups), *(one.notes for one in comparisons))
        content = {
            "version": VERSION,
            **{key: evaluation[key] for key in ("name", "held_out", "simulated", "headline")},
            "objective": goal.objective,
            "scenes": evaluation["data"]["test_scenes"],
            "higher_is_better": comparison.higher_is_better,
            "settings": {key: _row(entry, key, comparison) for key, entry in entries.items()},
            "shapes": {
                name: parameter.model_dump(include={"shape", "pairs", "columns"})
                for run in keys
                for name, parameter in run.space.parameters.items()
                if parameter.array
            },
            "notes": list(dict.fromkeys(notes)),
            **_pictures(groups, keys, shown, details),
        }
    write_json(out / COMPARISON, content)
    write_comparison(content, out)
    return content
