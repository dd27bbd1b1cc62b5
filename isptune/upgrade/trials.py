"""Taking an earlier release's renders into the cache, and its trials into the logs.

Those releases kept one journal for each search, named by a digest of the ISP, the samples and the space. So a
journal is found by cutting its samples again: if the name fits, they are the same to the bit.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from isptune.capture import Sample, Window
from isptune.checks.profile import PROFILE, Profile
from isptune.checks.session import Checks
from isptune.checks.states import HELD_OUT, JOURNAL, RENDERS, cache_of
from isptune.config.parameter import Params
from isptune.datasets.store import Store
from isptune.digest import digest, digest_capture, digest_file, read_note
from isptune.errors import IsptuneError, TrialError
from isptune.isps.parameters import overridden
from isptune.job.run import Run
from isptune.lazy import Lazy
from isptune.regions.cut import FRAMES, Cut, cut_out, margin_for, regions_for, unpacked
from isptune.regions.frames import Frames, Region
from isptune.renders.cache import Cache
from isptune.renders.journal import Journal
from isptune.renders.log import Entry, TrialLog
from isptune.renders.renderer import Renders
from isptune.rig.rig import Rendered
from isptune.rig.shots import shots
from isptune.search.stored import StoredRun
from isptune.search.tuners import log_path
from isptune.space import Space
from isptune.upgrade.crops import DIGESTS, KEPT

UNCHECKED: dict[str, Any] = {"state": "", "store": "", "references": [], "delay": [0, 0], "notes": []}
"""The findings of a run from before there were checks."""


def space_identity(space: Space) -> list[Any]:
    parameters = {name: spec.model_dump(exclude_defaults=True) for name, spec in space.parameters.items()}
    return [sorted(parameters.items()), sorted({constraint.text for constraint in space.constraints})]


def _inputs(run: Run, samples: Sequence[Sample]) -> str:
    """The digest by which a journal's name knew its samples."""
    rows = []
    for sample in samples:
        capture, target, window = sample.capture, sample.target, sample.window and [*map(int, sample.window)]
        row: list[Any] = [
            digest_capture(capture),
            capture.bits,
            window,
            None if target is None else target.shape[2:],
        ]
        if target is not None and [*target.shape[:2]] != (window or [0, 0, *capture.image.shape])[2:4]:
            row.append(target.shape)
        rows.append(row + [item for item in sample.columns.items() if item[0] in run.told(sample)])
    return digest(rows)


def take_over(old: Path, cache: Cache, views: Sequence[str], before: Sequence[Params] = ()) -> list[Entry]:
    """Copy a journal's renders of these `views`, and return them as trials that follow those `before`."""
    journal, entries, tried = Journal(old), [], list(before)
    for number, record in enumerate(journal.records):
        own = [views[position] for position in record.samples or range(len(views))]
        take = "" if record.samples else str(tried.count(record.params) or "")
        if cache.lacks(record.params, own, take):
            error = TrialError(record.error) if record.error else None
            cache.add(record.params, own, take, Rendered(journal.images(number), record.seconds, error))
        tried.append(record.params)
        entries.append(Entry(record.params, take, digest(own)))
    return entries


def _located(frames: Frames, crop: Sample, entry: dict[str, Any]) -> Region | None:
    """A stored sample's place in the job's data. Release 0.1 did not note it."""
    if "item" in entry:
        return Region(tuple(entry["item"]), entry["origin"] and Window(*entry["origin"]))
    item = next((one for one in frames.examples.items if one.name == crop.name and one.split != "test"), None)
    if item is None:
        return None
    if not (crop.window and crop.capture.has_pixels):
        return Region((item.name, item.split), crop.window)
    import cv2

    frame = frames.load((item.name, item.split)).capture.image
    if frame.ndim != crop.capture.image.ndim or np.less(frame.shape, crop.capture.image.shape).any():
        return None
    misfit = cv2.matchTemplate(frame, crop.capture.image, cv2.TM_SQDIFF)[::2, ::2]
    corner = 2 * np.array(np.unravel_index(misfit.argmin(), misfit.shape)) + crop.window[:2]
    return Region((item.name, item.split), crop.window._replace(top=int(corner[0]), left=int(corner[1])))


def _is_same_data(run: Run) -> bool:
    """As far as the earlier run noted its files' digests."""
    noted = {Path(name).name: known[3] for name, known in read_note(run.folder / KEPT / DIGESTS).items()}
    files = {path for item in run.items for path in item.files if path.name in noted}
    return all(noted[path.name] == digest_file(path) for path in files)


def _candidates(frames: Frames, form: str, start: Profile) -> Iterator[tuple[Profile, Sequence[Sample]]]:
    """The samples that a stored `form` of the crops may have had."""
    run, name = frames.run, f"{KEPT}/{form}.zarr" if form else KEPT
    cut = FRAMES if form.endswith("frames") else unpacked(run)
    if form and cut != FRAMES:
        in_place = form.endswith("in-place")
        cut = Cut("in place" if in_place else "sheet", margin_for(run, in_place or form.endswith("wide")))
    choices = [regions_for(frames.listing, cut, form.startswith("small"))]
    if (run.folder / name).is_dir():
        store = Store(run.folder / name)
        if {"shot", "patches"} & store[0].labels.keys() and run.job.data.kind in ("charts", "colorchecker"):
            # Their regions, and the captures themselves, were prepared in ways that are gone.
            if _is_same_data(run):
                yield replace(start, cut=cut, given=name.removeprefix(f"{JOURNAL}/")), list(store)
            return
        located = [_located(frames, *pair) for pair in zip(store, store.entries, strict=True)]
        known = {(item.name, item.split) for item in frames.examples.items}
        choices.insert(0, [region for region in located if region and region.item in known])
    for regions in choices:
        small = [region._replace(small=form.startswith("small")) for region in regions]
        yield replace(start, cut=cut, regions=small), cut_out(frames, small, cut)


class _Earlier:
    """The journals of one state of the ISP."""

    def __init__(self, checks: Checks, findings: dict[str, Any]) -> None:
        self.run, self.findings = checks.run, findings
        self._prefix = [checks.identity.digest, *filter(None, [findings["state"]])]
        stated = {key: findings[key] for key in ("references", "delay", "notes")}
        self.profile = PROFILE.validate_python(
            stated | {"state": checks.states.new, "isp": checks.identity.digest, "formats": checks.formats}
        )

    def path(self, folder: str, samples: Sequence[Sample], *depends: Any) -> Path:
        return self.named(folder, _inputs(self.run, samples), *depends)

    def named(self, folder: str, *depends: Any) -> Path:
        return self.run.folder / folder / f"{digest(*self._prefix, *depends)}.journal"

    def main(self, samples: Sequence[Sample]) -> Path:
        """The job's ranges may have changed since, as the verdict may have advised."""
        job, spaces = self.run.job, [self.run.space]
        with suppress(IsptuneError):
            spaces.append(StoredRun(self.run.folder).space)
        same = (space for space in spaces if space.parameters.keys() == self.run.space.parameters.keys())
        paths = [self.path(JOURNAL, samples, space_identity(space), job.seed, job.method) for space in same]
        return next(filter(Path.exists, paths), paths[0])

    def _knot_space(self, start: Params, frozen: Collection[str]) -> list[Any]:
        space = self.run.space
        changes = {name: {"default": start[name], "frozen": name in frozen} for name in space.tuned}
        texts = dict.fromkeys(constraint.text for constraint in space.constraints)
        return space_identity(Space(overridden(space.parameters, changes, "table"), texts))

    def logs(self, renders: Renders, cache: Cache) -> dict[tuple[Any, ...], list[Entry]]:
        """Each loop's trials, by what tells its log from the others, in the order in which they were made."""
        job, samples = self.run.job, renders.samples
        logs: dict[tuple[Any, ...], list[Entry]] = {(): take_over(self.main(samples), cache, renders.views)}
        main = [entry.params for entry in logs[()]]
        confirmed = take_over(self.path(JOURNAL, samples, "confirmed"), cache, renders.views)
        if table := job.table:
            spaces = [self._knot_space(start, table.shared) for start in main]
            for knot in dict.fromkeys([table.knots[0], table.knots[-1], *table.knots]):
                own = [n for n, sample in enumerate(samples) if table.nearest(sample.columns) == knot]
                views, paths = (
                    [renders.views[n] for n in own],
                    (self.path(JOURNAL, samples, s, job.seed, own) for s in spaces),
                )
                if path := next(filter(Path.exists, paths), None):
                    last = [entry for entry in confirmed if entry.samples == digest(views)][-1:]
                    logs[knot,] = take_over(path, cache, views, main) + last
        if tradeoff := job.tradeoff:
            for point in [0, tradeoff.points - 1, *range(1, tradeoff.points - 1)]:
                which = tradeoff.between, point, tradeoff.points
                if (path := self.named(JOURNAL, self.main(samples).name, *which)).exists():
                    before = [entry.params for entries in logs.values() for entry in entries]
                    logs[which] = take_over(path, cache, renders.views, before)
        return logs


def _earlier_states(checks: Checks) -> Iterator[_Earlier]:
    """Nothing, once the job has a state of today's. Those of an upgrade that was cut short do not count."""
    key = checks.states.new.rpartition("-")[0]
    if (begun := checks.folder / f"{key}.upgrading").exists():
        for path in checks.folder.glob(f"{key}-*.j*"):
            path.unlink()
    if any("-" not in path.stem for path in checks.folder.glob("*.journal")) and not checks.states.known():
        notes = map(read_note, sorted(checks.folder.glob("*.json"), key=lambda path: path.stat().st_mtime))
        checked = {note["state"]: note for note in notes if "store" in note}
        begun.touch()
        yield from (_Earlier(checks, findings) for findings in ({"": UNCHECKED} | checked).values())
        begun.unlink()


def _with_pending(run: Run, logs: dict[tuple[Any, ...], list[Entry]]) -> None:
    """A setting that a person was asked for is the next trial, whatever today's optimiser would propose."""
    params, entries = read_note(run.folder / "pending" / "request.json").get("params"), [*logs.values()][-1]
    if params and entries and all(params != entry.params for each in logs.values() for entry in each):
        entries.append(entries[-1]._replace(params=params, take=""))


def _take_over_held_out(earlier: _Earlier, checks: Checks, profile: Profile) -> None:
    run, frames = checks.run, Frames(checks.run, "test")
    regions, margin = frames.listing.regions, None if run.judged_on_frames else margin_for(run)
    samples = Lazy(len(regions), lambda number: next(frames.samples([regions[number]], margin)))
    views = Renders(checks.set_up(profile).renderer, samples).views
    cache = cache_of(run.folder, profile.state, run.folder / HELD_OUT)
    take_over(earlier.path(HELD_OUT, samples), cache, views)


def take_over_trials(checks: Checks) -> None:
    for earlier in _earlier_states(checks):
        run, findings = checks.run, earlier.findings
        candidates = _candidates(checks.frames, findings["store"], earlier.profile)
        profile, samples = next(((p, s) for p, s in candidates if s and earlier.main(s).exists()), (None, ()))
        if profile is None:
            continue
        profile = replace(profile, kept=findings.get("samples") or None)
        setup = checks.set_up(profile, samples)
        cache = setup.renderer.cache
        assert cache is not None
        take_over(earlier.main(samples), cache, Renders(setup.renderer, samples).views)
        logs = earlier.logs(setup.renders, cache)
        _with_pending(run, logs)
        for which, entries in logs.items():
            log_path(run, profile.state, *which).unlink(missing_ok=True)
            log = TrialLog(log_path(run, profile.state, *which))
            for entry in entries:
                log.add(entry)
        if (run.folder / HELD_OUT).is_dir():
            _take_over_held_out(earlier, checks, profile)
        checks.states.save(profile)


def take_over_renders(checks: Checks) -> None:
    """The same for the random settings of a U-Net."""
    for earlier in _earlier_states(checks):
        profile = checks.preflight.with_cut(earlier.profile, checks.preflight.cuts[0])
        setup = checks.set_up(profile)
        if (path := earlier.path(RENDERS, setup.samples)).exists() and setup.renderer.cache is not None:
            take_over(path, setup.renderer.cache, setup.renders.views)
            checks.states.save(profile)


def take_over_arrays(
    renders: Renders, log: TrialLog, space: Space, source: str, version: object, seed: int
) -> None:
    """The same for the journal of `isptune.tune`."""
    cache = renders.renderer.cache
    assert cache is not None
    calls = [(digest_capture(shot.capture), shot.size, shot.channels) for shot in shots(renders.samples)]
    old = cache.journal.path.with_stem(digest(source, version, space_identity(space), calls, seed))
    for entry in take_over(old, cache, renders.views)[len(log.entries) :]:
        log.add(entry)
