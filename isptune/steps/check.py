"""Measuring the ISP before a search, and watching it until the search ends."""

import math
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from isptune.config.parameter import Params
from isptune.digest import digest
from isptune.errors import IsptuneError, TrialError
from isptune.objectives.base import NoRegions
from isptune.objectives.objective import Objective
from isptune.rig.findings import Findings, Reference
from isptune.rig.probe import scored_signature
from isptune.rig.renders import MissingRender
from isptune.rig.watch import Changed, has_changed
from isptune.steps.clean import discard_outdated_targets
from isptune.steps.estimate import Estimate
from isptune.steps.forms import localities, stores_to_try
from isptune.steps.narrowing import first_trials, holds_on_all, narrow, on_all
from isptune.steps.preflight import check_formats_again, formats_digest, measure
from isptune.steps.run import Run, space_identity
from isptune.steps.states import States

T = TypeVar("T")
CHANGED = "The ISP changed {}, so the trials from before were set aside."


class _Unmeasured(Exception):
    """Trials that were made without checks are about to be added to."""


class _Narrowable(Exception):
    """The first trials have been made on all the regions."""


def _check_goal(run: Run, store: str) -> None:
    """Refuse a limit or an objective that the captures have no regions for, before any call."""
    job = run.job
    if job.limits:
        Objective(job.objective, list(run.tuning_store(store)), job.metrics, job.limits)
    held_out = run.folder / "crops" / "test.zarr"  # A worker in another clone lacks it.
    if job.objective and "shot" in run.tuning_store(store).entries[0]["labels"] and held_out.is_dir():
        try:
            Objective(job.objective, list(run.store("test")), job.metrics)
        except NoRegions as error:
            raise IsptuneError(f"objective: it cannot be scored on the held-out captures: {error}") from None


class _Checks:
    """The checks of a step that is to make so many `trials`."""

    def __init__(self, states: States, trials: int) -> None:
        self.run, self._states, self._stores, self._trials = states.run, states, states.stores, trials
        self._changed: set[Path] = set()
        self.estimate: Estimate | None = None
        self.long = 60.0
        """Seconds. A run that is longer says so before it starts."""

    def _is_as_it_was(self) -> bool:
        """Repeat the last trial and the defaults on one call each; on a noisy rig, the references."""
        run, journal, findings = self.run, self._states.journal(), self.run.findings
        good = [number for number, record in enumerate(journal.records) if not record.error]
        probe, writes = run.probe("resume"), run.identity.stamps()
        if good and not findings.varies:
            record, entries = journal.records[good[-1]], run.tuning.entries
            rendered = record.samples or range(len(entries))
            call = [p for p in rendered if entries[p]["capture"] == entries[rendered[0]]["capture"]]
            samples = [run.tuning[position] for position in call]
            seen = scored_signature(journal.images(good[-1], range(len(call))), samples)
            with suppress(TrialError):  # With the rig away, a finished run can still be read.
                if has_changed(probe, Reference(record.params, [seen]), samples, findings.noise):
                    return False
                run.identity.note_writes(writes)
        try:
            if run.watch:
                run.watch.repeat([0] if good and not findings.varies else None)
        except Changed:
            return False
        return True

    def _measure(self, start: Findings, stores: list[str], results: list[Params]) -> tuple[Findings, bool]:
        run = self.run
        run.adopt(start)
        _check_goal(run, stores[0])
        findings, self.estimate, local = measure(run, start, stores, self._trials, results)
        if self.estimate.seconds > self.long:
            print(f"The run takes {self.estimate}.", file=sys.stderr)
        return findings, local

    def start_anew(self, notes: list[str], stores: list[str] | None = None, results: Any = ()) -> None:
        findings, local = self._measure(
            Findings(self._states.known()[1], notes=notes), stores or self._stores, [*results]
        )
        if not local:
            raise IsptuneError(
                "the ISP renders a crop otherwise than its frame, so a U-Net would learn the wrong pictures; "
                "set isp.whole_frames: true, or raise isp.margin if its filters are only wide"
            )
        self._states.save(findings)

    def establish(self, during: bool = False) -> None:
        """Take up the state that the ISP is in, or measure a new one."""
        run, (known, _) = self.run, self._states.known()
        for findings in known:
            if self._states.file(findings.state) not in self._changed:
                run.adopt(findings)
                if run.driven or self._is_as_it_was():
                    formats = findings.inputs and formats_digest(run, findings.store)
                    if formats and formats != findings.formats:
                        check_formats_again(run)
                        self._states.save(replace(findings, formats=formats))
                    return
        if (known or during) and run.job.data.dataset.rendered and discard_outdated_targets(run):
            raise IsptuneError(
                "the ISP has changed, and the targets were its own pictures; run the same command again"
            )
        when = "during the run" if during else "since the last run"
        self.start_anew([CHANGED.format(when)] if known or during else [])

    def catch_up(self) -> None:
        """Measure the ISP of trials that were made without checks, and keep them unless it fails those."""
        before = self.run.findings
        findings, local = self._measure(before, [before.store], [])
        if local and not findings.delay.frames:
            self._states.save(findings)
        else:
            self.start_anew(
                ["The earlier trials were made without checks that the ISP fails, and were set aside."]
            )

    def _holds_on_frames(self, results: list[Params]) -> bool:
        """What shows in frames only may have been off at both of the settings that were compared."""
        run, findings = self.run, self.run.findings
        comparisons = localities(run, run.probe("result", results), findings.store, first=2)
        for params, locality in zip(results, comparisons, strict=False):
            every = on_all(run, params)
            images = every and [every[position] for position in locality.call]
            with suppress(TrialError):  # The held-out frames will show that failure.
                if not locality.holds(params, findings.noise, images, result=True):
                    return False
        return True

    def _confirm(self, results: list[Params]) -> bool:
        """The checks that end a search. If its crops misled it, others are taken up and it is not done."""
        run, findings, stores = self.run, self.run.findings, self._stores
        new = findings.confirmed != digest(results)
        if run.watch and (new or run.watch.behind):
            run.watch.repeat([len(findings.references) - 1] if run.driven else None)
        if new and results and not holds_on_all(run, results[0]):
            note = "A result from fewer regions did not hold on the rest, so the search went on with all."
            every = list(range(len(run.tuning_store(findings.store))))
            self._states.save(replace(findings, samples=every, notes=[*findings.notes, note]))
            return False
        if not (new and findings.references):
            return True
        if stores == [""] or self._holds_on_frames(results):
            self._states.save(replace(findings, confirmed=digest(results)))
            return True
        further = stores[stores.index(findings.store) + 1 :] if findings.store in stores else stores[-1:]
        note = "The first result did not hold on whole frames, so the search was repeated."
        self.start_anew([note], further, results)
        return False

    def _attempt(self, work: Callable[[], T]) -> T:
        """`work`, stopped before a new render if the ISP is to be measured or the regions narrowed."""
        run, first = self.run, first_trials(self.run)
        if run.findings.inputs and first == math.inf:
            return work()

        def stop(doubt: bool) -> None:
            if not run.findings.inputs:
                raise _Unmeasured
            if run.watch and run.rig:
                run.watch(doubt)
            if sum(not record.error for record in run.trials.records) >= first:
                raise _Narrowable

        if run.rig:
            run.rig.watch = stop
        try:
            return work()
        except MissingRender:
            stop(False)
            raise
        finally:
            run.adopt(run.findings)

    def around(self, work: Callable[[], T], results: Callable[[T], list[Params]]) -> T:
        """Do `work` until it has been done on one state of the ISP, and on crops that stand for frames."""
        run = self.run
        self.establish()
        while True:
            try:
                done = self._attempt(work)
                if self._confirm(results(done)):
                    return done
            except _Unmeasured:
                self.catch_up()
            except _Narrowable:
                self._states.save(narrow(run))
            except Changed:
                if self._changed:
                    raise IsptuneError(
                        "the ISP drifts: its picture of a known setting changed twice in this run. Let the "
                        "rig and its lights warm up, fix exposure and white balance, and run it again"
                    ) from None
                self._changed.add(self._states.file(run.findings.state))
                run.identify_again()
                self.establish(during=True)


def _render_trials(run: Run) -> int:
    """The U-Net's renders, counted in trials on all the crops."""
    job, crops = run.job, len(run.store("train"))
    return -(-job.renders * min(job.unet.crops_per_render or crops, crops) // crops)


def _search_checks(run: Run, extra: int = 0) -> _Checks:
    job = run.job
    extra += job.tradeoff.points * job.tradeoff.trials if job.tradeoff else 0
    extra += len(job.landscapes.parameters) * job.landscapes.points if job.landscapes else 0
    depends = [space_identity(run.space), job.seed, job.method]
    return _Checks(States(run, "journal", depends, stores_to_try(run)), job.budget + extra)


def checked(run: Run, search: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The result of `search`, which holds the best `params`, with what the checks found under `checks`."""

    def results(found: dict[str, Any]) -> list[Params]:
        """Of a gain table also the last knot, where filters are widest."""
        return [found["params"], *found.get("table", {}).get("settings", [])[-1:]]

    return _search_checks(run).around(search, results) | {"checks": run.findings.data()}


def checked_renders(run: Run, render: Callable[[], T]) -> T:
    """The same for the renders that a U-Net learns from, which are of train.zarr itself."""
    return _Checks(States(run, "renders", [], [""]), _render_trials(run)).around(render, lambda _: [])


def check(run: Run) -> list[str]:
    """Measure the ISP as a new search would, and say what was found."""
    job, checks = run.job, _search_checks(run, _render_trials(run))
    Objective(job.objective, list(run.store("train")), job.metrics, job.limits)
    checks.long = math.inf
    checks.start_anew([])
    findings, store = run.findings, run.tuning
    regions, calls = (
        f"{n} {word}{'s' * (n > 1)}" for n, word in ((len(store), "region"), (len(store.calls), "call"))
    )
    narrows = len(store.calls) > 1 and (first := first_trials(run)) < math.inf
    whole = store.entries[0]["frame"] is None
    noise = (
        f"vary by {(findings.noise[0] / 2) ** 0.5:.2%} of full scale" if findings.varies else "repeat exactly"
    )
    return [
        "The ISP and the data pass the checks.",
        f"A trial scores {regions} in {calls}, {'on whole frames' if whole else 'on crops'}.",
        *([f"The first {first} trials show whether fewer calls will do."] if narrows else []),
        *([f"Captures of one setting {noise}."] if findings.references else []),
        *findings.notes,
        f"The run takes {checks.estimate}.",
    ]
