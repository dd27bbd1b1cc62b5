"""What `isptune compare` was given: runs, settings and tuning files, each with the ISP that renders it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from isptune.config.parameter import Params
from isptune.digest import digest_file
from isptune.errors import IsptuneError
from isptune.evaluation.heldout import Setting, fixed, settings_of
from isptune.isps.config_file import AS_IT_IS
from isptune.isps.start import read_setting
from isptune.job.file_table import whole_file
from isptune.job.run import Run
from isptune.regions.frames import Frames
from isptune.report.words import listed, value
from isptune.results import read_tuning_evaluation
from isptune.search.result import read_search
from isptune.search.stored import StoredRun
from isptune.tuning_files.document import read_document
from isptune.tuning_files.settings import is_settings, read_settings


@dataclass(frozen=True)
class Entry:
    label: str
    run: Run
    """Whose ISP renders it."""
    setting: Setting
    values: list[Params]
    """Its one setting, or that at each knot of a gain table."""
    knots: list[float] | None = None
    notes: list[str] = field(default_factory=list)


def same_scenes(one: Path, other: Path) -> bool:
    """Whether two runs were scored on the same regions of the same captures."""
    first, second = (read_tuning_evaluation(folder)["data"] for folder in (one, other))
    return all(first.get(key) == second.get(key) for key in ("test_digest", "test_scenes"))


def _check_fit(own: Run, scenes: Frames) -> None:
    """Whether a run's ISP and table can render another's held-out scenes."""
    host, ours, theirs, table = scenes.run, own.job.isp, scenes.run.job.isp, own.job.table
    if not (ours.builtin or ours.python or ours.command):
        cause = "its ISP is driven by ask and tell, so isptune cannot call it"
    elif ours.border > theirs.border:
        cause = f"its ISP trims {ours.border} pixels a side, which {host.folder} scores; name this run first"
    elif ours.builtin != theirs.builtin and not host.judged_on_frames:
        cause = f"{host.folder} scores crops that were cut for another ISP; name this run first"
    elif table and any(table.column not in frame.columns for frame in scenes.listing.frames):
        cause = f"its table needs each picture's {table.column}, which those of {host.folder} lack"
    else:
        return
    raise IsptuneError(f"{own.folder}: {cause}")


def _result(label: str, run: Run, changes: Params) -> Entry:
    """What a run found, with some values changed. In a gain table they change at every knot."""
    evaluation = read_tuning_evaluation(run.folder)
    search = replace(read_search(run.folder), table=evaluation["table"])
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
    return Entry(label, run, lambda columns: tuned(columns) | changed, values, table.get("knots"))


def _file(label: str, source: Path, host: Run) -> Entry:
    """A setting is written into the job's tuning file. Another tuning file reaches the ISP as it is."""
    config, (params, notes) = host.job.isp.config, read_setting(source, host.space, host.job.isp)
    if config and source.suffix == config.suffix and source.is_file():
        # A flat tuning file looks like a setting, but has other keys too.
        flat, jobs_is_flat = (is_settings(read_document(path)) for path in (source, config))
        if not flat or (jobs_is_flat and read_settings(source).keys() - host.space.parameters):
            as_it_is = {AS_IT_IS: [str(source.absolute()), digest_file(source)]}
            return Entry(label, host, fixed(params | as_it_is), [params])
    return Entry(label, host, fixed(params), [params], notes=notes)


def _other_run(label: str, folder: Path, scenes: Frames) -> Entry:
    """Its own ISP renders it. If its job is gone the host's does, provided that is the same and has room."""
    host = scenes.run
    evaluation, ours = read_tuning_evaluation(folder), read_tuning_evaluation(host.folder)
    try:
        own = StoredRun(folder).run()
    except IsptuneError as error:
        entry = _file(label, folder, host)
        lost = any(row["name"] not in entry.values[0] for row in evaluation["parameters"])
        if evaluation["table"] or lost or evaluation["isp"] != ours["isp"]:
            raise IsptuneError(f"{error}, and the job of {host.folder} cannot render its result") from None
    else:
        _check_fit(own, scenes)
        entry = _result(label, own, {})
    seen = set(evaluation["data"]["train_scenes"]) - set(evaluation["data"]["test_scenes"])
    if shared := seen & set(ours["data"]["test_scenes"]):
        entry.notes.append(f"It was tuned on {len(shared)} of these scenes, which favours it.")
    if not same_scenes(folder, host.folder):
        entry.notes.append("Its own report is on other pictures, so its scores there differ.")
    return entry


def _label(source: Path, sources: Sequence[Path]) -> str:
    """The fewest last parts of a path that tell it from the others."""
    own, count = source.resolve().parts, 1
    others = {one.resolve().parts for one in sources} - {own}
    while any(other[-count:] == own[-count:] for other in others):
        count += 1
    return "/".join(own[-count:])


def entries_of(sources: Sequence[Path], changes: Params, scenes: Frames) -> dict[str, Entry]:
    """The first run's default and result, and then the others, by their keys in comparison.json."""
    host, first = scenes.run, _label(sources[0], sources)
    _check_fit(host, scenes)
    entries = [Entry("Default", host, fixed(start := whole_file(host)), [start]), _result(first, host, {})]
    for source in sources[1:]:
        label = _label(source, sources)
        entries.append(_other_run(label, source, scenes) if source.is_dir() else _file(label, source, host))
    if changes:
        stated = ", ".join(f"{name}={value(one)}" for name, one in changes.items())
        entries.append(_result(f"{first} with {stated}", host, changes))
    return dict(zip(["default", "tuned", *map(str, range(2, len(entries)))], entries, strict=True))
