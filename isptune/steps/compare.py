"""`isptune compare`: runs and settings side by side, on the first run's held-out scenes and previews."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from isptune.config.parameter import Params
from isptune.datasets.frames import Frames
from isptune.datasets.store import Store
from isptune.errors import IsptuneError
from isptune.io.files import read_json, replacing, write_json
from isptune.isps.command import told_columns
from isptune.isps.start import read_setting
from isptune.objectives.interval import paired_gain
from isptune.report import write_comparison
from isptune.report.words import value
from isptune.results import read_evaluation
from isptune.steps.evaluate import settings_of
from isptune.steps.heldout import HeldOut, Scored, Setting
from isptune.steps.pictures import frame_pictures, pictured, write_pictures
from isptune.steps.previews import preview_effects, preview_renders
from isptune.steps.record import StoredRun
from isptune.steps.run import Run
from isptune.steps.spec import held_out_spec

FOLDER, COMPARISON, VERSION = "compare", "comparison.json", 1
MOST_SETTINGS = 12


class _Guest(Run):
    """A run's own ISP, on another's held-out samples and by its metrics. Its journals stay as they are."""

    def __init__(self, own: Run, host: Run, metrics: dict[str, Any]) -> None:
        super().__init__(own.job, own.folder, own.source)
        self.job = host.job.model_copy(
            update={"isp": own.job.isp, "table": own.job.table, "metrics": metrics}
        )
        self._own, self.host = own, host

    @cached_property
    def frames(self) -> Frames:
        return self._own.frames

    def store(self, side: str) -> Store:
        if side != "test":
            return super().store(side)
        return Store(self.host.store(side).path, lambda: self.host.frames, told_columns(self.job.isp))

    def journal_path(self, kind: str, state: str, *depends: Any) -> Path:
        """A held-out journal starts as a copy of the run's, so that nothing is rendered twice."""
        original = super().journal_path(kind, state, *depends)
        if kind != "heldout":
            return original
        copy = self.folder / FOLDER / kind / original.name
        if original.exists() and not (copy.exists() and copy.stat().st_mtime >= original.stat().st_mtime):
            with replacing(copy) as partial:
                shutil.copyfile(original, partial)
        return copy


@dataclass
class _Entry:
    label: str
    run: Run
    """Whose ISP renders it."""
    setting: Setting
    values: list[Params]
    """Its one setting, or that at each knot of a gain table."""
    knots: list[float] | None = None
    notes: list[str] = field(default_factory=list)
    scored: Scored = field(init=False)
    limits: list[dict[str, Any]] = field(init=False)


def _fixed(label: str, run: Run, params: Params, notes: Sequence[str] = ()) -> _Entry:
    return _Entry(label, run, lambda _: params, [params], notes=list(notes))


def _result(label: str, run: Run, changes: Params) -> _Entry:
    """What a run found, with some values changed. In a gain table they change at every knot."""
    search = read_json(run.folder / "search.json")
    if search["params"].keys() != run.space.defaults.keys() or bool(search.get("table")) != bool(
        run.job.table
    ):
        raise IsptuneError(f"{run.source}: the job has changed since {run.folder} was tuned; tune it again")
    table, tuned = search.get("table"), settings_of(run, search)["tuned"]
    values = table["settings"] if table else [search["params"]]
    if changes:
        values = [run.space.check(params | changes, "--set") for params in values]
    changed = {name: values[0][name] for name in changes}
    return _Entry(label, run, lambda columns: tuned(columns) | changed, values, table and table["knots"])


def _check_fit(own: Run, host: Run) -> None:
    """Whether a run's ISP and table can render the host's held-out samples as they are stored."""
    entries, ours, theirs = host.store("test").entries, own.job.isp, host.job.isp
    cause = None
    if not (ours.builtin or ours.python or ours.command):
        cause = "its ISP is driven by ask and tell, so isptune cannot call it"
    elif ours.border > theirs.border:
        cause = f"its ISP trims {ours.border} pixels a side, which {host.folder} scores; name this run first"
    elif ours.builtin != theirs.builtin and any(entry.get("frame") for entry in entries):
        cause = f"{host.folder} keeps only crops that were cut for another ISP; name this run first"
    elif (table := own.job.table) and any(table.column not in entry["columns"] for entry in entries):
        cause = f"its table needs each picture's {table.column}, which those of {host.folder} lack"
    if cause:
        raise IsptuneError(f"{own.folder}: {cause}")


def _evaluation(folder: Path) -> dict[str, Any]:
    evaluation = read_evaluation(folder)
    if "parameters" not in evaluation:
        raise IsptuneError(f"{folder}: it holds a MetaISP model, not a tuning run")
    return evaluation


def _same_samples(one: Path, other: Path) -> bool:
    """Whether two runs are scored on the same regions of the same captures."""
    return len({Store(folder / "crops" / "test.zarr").inputs for folder in (one, other)}) == 1


def _other_run(label: str, folder: Path, host: _Guest) -> _Entry:
    """Its own ISP renders it. If its job is gone the host's does, provided that is the same and has room."""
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
        _check_fit(own, host)
        entry = _result(label, _Guest(own, host.host, host.job.metrics), {})
    seen = set(evaluation["data"]["train_scenes"]) - set(evaluation["data"]["test_scenes"])
    if shared := seen & set(ours["data"]["test_scenes"]):
        entry.notes.append(f"It was tuned on {len(shared)} of these scenes, which favours it.")
    if not _same_samples(folder, host.folder):
        entry.notes.append("Its own report is on other pictures, so its scores there differ.")
    return entry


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


def _entries(sources: Sequence[Path], changes: Params, job: Path | None) -> list[_Entry]:
    """The baseline, the first run's result, and then the others."""
    if len(sources) > MOST_SETTINGS:
        raise IsptuneError(f"{len(sources)} settings are more than the limit of {MOST_SETTINGS}")
    if missing := [source for source in sources if not source.exists()]:
        raise IsptuneError(f"{missing[0]}: not found")
    first, labels = sources[0], _labels(sources)
    if not first.is_dir():
        raise IsptuneError(f"{first}: the first to compare must be a run's folder, which gives the scenes")
    for source in filter(Path.is_dir, sources):
        _evaluation(source)
    try:
        own = StoredRun(first).run(job)
    except IsptuneError as error:
        raise IsptuneError(f"{error}{'' if job else '; --job names the job file'}") from None
    _check_fit(own, own)
    metrics = dict(own.job.metrics)
    for source in filter(Path.is_dir, sources[1:]):
        if _same_samples(source, first):
            goal = StoredRun(source).goal
            metrics = dict.fromkeys([*goal.objective, *goal.limits]) | goal.metrics | metrics
    host = _Guest(own, own, metrics)
    entries = [_fixed("Default", host, host.space.defaults), _result(labels[0], host, {})]
    for label, source in zip(labels[1:], sources[1:], strict=True):
        if source.is_dir():
            entries.append(_other_run(label, source, host))
        else:
            entries.append(_fixed(label, host, *read_setting(source, host.space, host.job.isp)))
    if changes:
        stated = ", ".join(f"{name}={value(one)}" for name, one in changes.items())
        entries.append(_result(f"{labels[0]} with {stated}", host, changes))
    return entries


def _render(run: Run, own: Mapping[str, _Entry], details: Path, previews: dict[str, Any]) -> HeldOut:
    """Score the entries that one run's ISP renders, and add their pictures to the `previews`."""
    settings: dict[str, Setting] = {"default": lambda _: run.space.defaults}
    settings |= {key: entry.setting for key, entry in own.items()}
    with run:
        held = HeldOut(run)
        held.render(settings)
        for name, images, turn in preview_renders(run, settings, held.notes):
            row = previews.setdefault(name, {"name": name, "pictures": {}, "effects": {}})
            row["pictures"] |= write_pictures(
                details, f"preview-{list(previews).index(name)}", {key: images[key] for key in own}, turn
            )
            row["effects"] |= {key: preview_effects(run, images["default"], images[key]) for key in own}
    if run.findings.varies and len(own) > 2:
        held.notes.append("The rig varies, so the settings were captured anew and in turn.")
    scored = held.score(settings)
    for key, entry in own.items():
        entry.scored = scored[key]
        entry.limits = held_out_spec(held, {"default": scored["default"], "tuned": scored[key]}, [])
    return held


def _row(entry: _Entry, reference: Scored, store: Store) -> dict[str, Any]:
    scenes, names = ([one[key] for one in store.entries] for key in ("scene", "name"))
    overall, each = entry.scored.overall, entry.scored.each
    gains = {
        name: paired_gain(score - reference.overall[name], each[name] - reference.each[name], scenes, names)
        for name, score in overall.items()
    }
    own = {key: getattr(entry, key) for key in ("label", "values", "knots", "notes", "limits")}
    return own | {"scores": overall, "gains": gains}


def compare(sources: Sequence[Path], changes: Params, out: Path, job: Path | None = None) -> dict[str, Any]:
    """Write comparison.json, details/ and report.html in `out`, and return the first."""
    listed = _entries(sources, changes, job)
    if out.is_file():
        raise IsptuneError(f"{out}: it is a file; --out names a folder")
    if not (out / COMPARISON).exists() and any((out / name).exists() for name in ("report.html", "details")):
        raise IsptuneError(f"{out}: it holds another report; give --out a new folder")
    entries = dict(zip(["default", "tuned", *map(str, range(2, len(listed)))], listed, strict=True))
    host, evaluation = entries["tuned"].run, read_evaluation(sources[0])
    groups = {e.run: {key: one for key, one in entries.items() if one.run is e.run} for e in listed}
    previews: dict[str, Any] = {}
    with replacing(out / "details") as details:
        details.mkdir()
        helds = {run: _render(run, own, details, previews) for run, own in groups.items()}
        store, losses = helds[host].store, np.array([entry.scored.each["loss"] for entry in listed[1:]])
        samples = []
        for number in pictured(helds[host], losses.max(axis=0) / (losses.min(axis=0) + 1e-12)):
            sample: dict[str, Any] = {"name": store.entries[number]["name"], "pictures": {}}
            for run, own in groups.items():
                shown = frame_pictures(helds[run], {k: e.setting for k, e in own.items()}, number, details)
                sample |= shown | {"pictures": sample["pictures"] | shown["pictures"]}
            samples.append(sample)
        comparison = {
            "version": VERSION,
            **{key: evaluation[key] for key in ("name", "held_out", "simulated", "headline")},
            "objective": host.job.objective,
            "scenes": evaluation["data"]["test_scenes"],
            "higher_is_better": helds[host].higher_is_better | {"loss": False},
            "settings": {key: _row(entry, entries["tuned"].scored, store) for key, entry in entries.items()},
            "shapes": {
                name: parameter.model_dump(include={"shape", "pairs", "columns"})
                for run in groups
                for name, parameter in run.space.parameters.items()
                if parameter.array
            },
            "notes": list(dict.fromkeys(note for held in helds.values() for note in held.notes)),
            "samples": samples,
            "previews": list(previews.values()),
        }
    write_json(out / COMPARISON, comparison)
    write_comparison(comparison, out)
    return comparison
