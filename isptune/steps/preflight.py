"""The checks that come before the first trial, and the form of the tuning crops that passes them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.digest import digest
from isptune.errors import IsptuneError, TrialError
from isptune.isps.build import shipped
from isptune.rig.faults import Formats, misplaced
from isptune.rig.findings import Delay, Findings, Reference
from isptune.rig.loop import scored_part
from isptune.rig.probe import Probe, scored_signature
from isptune.rig.renders import failed_at_start
from isptune.rig.signature import Distance, Signature
from isptune.rig.timing import Timing, measure_by_hand, measure_timing
from isptune.space import Space
from isptune.steps.estimate import Estimate, estimate
from isptune.steps.forms import IN_PLACE, localities, needs_comparing
from isptune.steps.run import FRAMES, Run


def other_settings(space: Space) -> Iterator[Params]:
    """Settings that turn on what the defaults leave off: a bold one, then milder ones in case it fails."""
    start = space.origin
    level = np.where(space.levels > 1, 1 / np.maximum(space.levels - 1, 1), 0)
    for step in (np.maximum(0.35, level), np.maximum(0.1, level), 0.05 * ~space.unordered):
        params = space.decode(np.clip(start + np.where(start <= 0.5, step, -step), 0, 1))
        if params != space.defaults:
            yield params


def _fails_on_frames(error: TrialError) -> IsptuneError:
    return IsptuneError(
        f"the ISP renders crops, but fails on a whole frame (isp.whole_frames: false keeps to crops): {error}"
    )


def _failure(run: Run, probe: Probe, name: str, error: TrialError) -> IsptuneError:
    """What to say when the defaults fail on the last store too."""
    with suppress(TrialError):
        if name.endswith(FRAMES) and run.has_store(FRAMES):
            probe.images(run.space.defaults, run.store("train")[:1])
            return _fails_on_frames(error)
    return failed_at_start(error)


class Measurement:
    """One store's first call, captured at the defaults and at another setting."""

    def __init__(self, run: Run, probe: Probe, name: str) -> None:
        self._run, self._probe, self.name = run, probe, name
        self._store = run.tuning_store(name)
        self._samples = self._store.first_call
        self.settings = [run.space.defaults]
        self._images: dict[int, list[Image]] = {}
        """The latest capture of each setting."""
        self._whole: Image | None = None
        self._seconds = np.inf

    def _capture(self, setting: int, delay: Delay | None = None) -> Signature:
        samples, first = self._samples, self._samples[0]
        extra = [Sample(first.capture, None)] if not setting and (first.window or first.reduced) else []
        images = self._probe.images(self.settings[setting], [*samples, *extra], delay)
        self._images[setting] = images[: len(samples)]
        self._whole = self._whole if setting else images[-1]
        self._seconds = min(self._seconds, self._probe.seconds)
        return scored_signature(self._images[setting], samples)

    def _capture_another(self, delay: Delay | None) -> Signature | None:
        for params in () if shipped(self._run.job.isp) else other_settings(self._run.space):
            self.settings[1:] = [params]
            with suppress(TrialError):
                second = self._capture(1, delay)
                if not self._probe.blank:
                    return second
        del self.settings[1:]
        self._images.pop(1, None)
        return None

    def timing(self, known: Delay | None) -> Timing:
        """Measure the noise, and the delay unless it is `known`. A TrialError is the defaults' failure."""
        delay = known or Delay()
        start = [self._capture(0, delay) for _ in range(1 if self._run.driven else 2)]
        if (second := self._capture_another(delay)) is None:
            return Timing(delay, (start,))
        if self._run.driven:
            return measure_by_hand(self._capture, start[0], second)
        timing = measure_timing(lambda setting: self._capture(setting, delay), start, second)
        return replace(timing, delay=known or timing.delay)

    def capture_each(self, others: list[Params]) -> None:
        """The defaults and some `others`, once each."""
        self.settings[1:] = others
        for setting in range(len(self.settings)):
            self._capture(setting)

    def check_formats(self) -> None:
        job = self._run.job
        fault = None
        if job.data.check_alignment and not shipped(job.isp) and self._whole is not None:
            fault = misplaced(self._samples, self._whole, job.isp)
        formats = Formats(self._samples, list(self._images.values()))
        fault = fault or formats.fault(job.data.inputs, job.data.targets, job.isp)
        first = self._samples[0]
        takes_any_input = first.capture.image.size and job.isp.input_format != "original"
        if not (fault or job.isp.output.range or shipped(job.isp)) and takes_any_input:
            with suppress(TrialError):
                fault = formats.range_fault(
                    first, lambda card: self._probe.images(self.settings[0], [card])[0]
                )
        if fault:
            raise IsptuneError(fault)

    def is_local(self, noise: Distance, results: list[Params]) -> bool:
        """Each setting is compared on another frame. A person is asked for the last one only."""
        known = [(params, self._images[number]) for number, params in enumerate(self.settings)]
        settings: list[tuple[Params, list[Image]]] = [(params, []) for params in results]
        settings += known[-1 if self._run.driven else 0 :][::-1]
        comparisons = localities(self._run, self._probe, self.name)
        compared = not needs_comparing(self._run, self.name)
        for (params, images), locality in zip(settings, comparisons, strict=False):
            try:
                if not locality.holds(
                    params, noise, images if locality.call[0] == 0 else (), params in results
                ):
                    return False
                compared = True
            except TrialError as error:
                if params == self.settings[0]:
                    raise _fails_on_frames(error) from None
        return compared

    def estimate(self, trials: int, delay: Delay) -> Estimate:
        kept = [*map(scored_part, self._images[0][:16], self._samples)]
        return estimate(self._run, self._store, trials, kept, self._seconds, delay)


def formats_digest(run: Run, name: str) -> str:
    data = run.job.data
    targets = [entry.get("checksum") for entry in run.tuning_store(name).entries]
    return digest(targets, data.inputs, data.targets, data.check_alignment)


def check_formats_again(run: Run) -> None:
    """For new targets of an ISP that has been measured, whose trials they leave as they are."""
    findings, probe = run.findings, run.probe("formats", formats_digest(run, run.findings.store))
    measurement = Measurement(run, probe, findings.store)
    with _asking_again(probe), suppress(TrialError):
        measurement.capture_each([reference.params for reference in findings.references[1:]])
        measurement.check_formats()


def _notes(run: Run, name: str, refused: TrialError | None, delay: Delay) -> list[str]:
    notes = []
    if name.endswith(FRAMES) and run.has_store(FRAMES):
        why = "fails on crops" if refused else "renders a crop otherwise than its frame"
        notes.append(f"It was tuned on whole frames, because the ISP {why}.")
    if delay.frames:
        frames = "a frame was" if delay.frames == 1 else f"{delay.frames} frames were"
        wait = f", and {delay.seconds:.2g} s allowed," if delay.seconds else ""
        notes.append(f"The ISP applies a setting late, so {frames} discarded{wait} after each change.")
    return notes


@contextmanager
def _asking_again(probe: Probe) -> Iterator[None]:
    """After a refusal, a person's answers are asked for again: they may mend the fault on their side."""
    try:
        yield
    except IsptuneError:
        probe.forget()
        raise


def measure(
    run: Run, start: Findings, names: list[str], trials: int, results: list[Params]
) -> tuple[Findings, Estimate, bool]:
    """The findings on the first of the stores `names` that renders as frames do, or else on the last.

    Also what `trials` will cost, and whether that store does. `results` are further settings to compare at.
    """
    probe = run.probe("start", names)
    timing: Timing | None = None
    others: list[Params] = []
    refused = None
    with _asking_again(probe):
        for name in names:
            last = name == names[-1]
            if refused and not (last or name.endswith(IN_PLACE)):
                continue  # Only these are as large as a frame.
            measurement, earlier = Measurement(run, probe, name), timing
            writes = run.identity.stamps()
            try:
                # What is known of the rig makes it cheaper to rule a store out than to measure it.
                if earlier and not last:
                    measurement.capture_each(others)
                    if not measurement.is_local(earlier.noise, results):
                        continue
                timing = measurement.timing(earlier.delay if earlier else None)
            except TrialError as error:
                if last:
                    raise _failure(run, probe, name, error) from None
                refused = error
                continue
            run.identity.note_writes(writes)
            if run.rig:
                run.rig.delay = timing.delay
            if not earlier:
                measurement.check_formats()
            others = measurement.settings[1:]
            if local := bool(earlier and not last) or measurement.is_local(timing.noise, results):
                break
    assert timing
    delay = timing.delay
    cost = measurement.estimate(trials, delay)
    references = [] if shipped(run.job.isp) else list(map(Reference, measurement.settings, timing.captures))
    found = replace(
        start, store=name, inputs=run.tuning_store(name).inputs, delay=delay, references=references
    )
    notes = start.notes + _notes(run, name, refused, delay)
    return replace(found, notes=notes, formats=formats_digest(run, name)), cost, local
