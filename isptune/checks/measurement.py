"""One call of the tuning samples, captured at the defaults and at another setting, and what that shows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from isptune.capture import Image, Sample
from isptune.checks.formats import Formats
from isptune.checks.probe import Probe, scored_signature
from isptune.checks.profile import Reference
from isptune.checks.signature import Signature
from isptune.checks.timing import Timing, measure_by_hand, measure_timing
from isptune.config.parameter import Params
from isptune.errors import IsptuneError, TrialError
from isptune.job.run import Run
from isptune.rig.shots import first_call
from isptune.rig.worker import NO_DELAY
from isptune.space import Space


def other_settings(space: Space) -> Iterator[Params]:
    """Settings that turn on what the defaults leave off: a bold one, then milder ones in case it fails."""
    start = space.origin
    level = np.where(space.levels > 1, 1 / np.maximum(space.levels - 1, 1), 0)
    for step in (np.maximum(0.35, level), np.maximum(0.1, level), 0.05 * ~space.unordered):
        params = space.decode(np.clip(start + np.where(start <= 0.5, step, -step), 0, 1))
        if params != space.defaults:
            yield params


def _another_scene(call: list[Sample]) -> list[Sample]:
    """The same call with its picture moved by half its size, and a stop darker."""
    capture = call[0].capture
    black = capture.raw.black / capture.raw.white if capture.raw else 0
    moved = np.roll(capture.image, [side // 4 * 2 for side in capture.image.shape[:2]], (0, 1))
    other = replace(capture, image=(moved + np.float32(black)) / 2, path=None)
    return [replace(sample, capture=other) for sample in call]


class Measurement:
    def __init__(self, run: Run, probe: Probe, samples: Sequence[Sample]) -> None:
        self._run, self._probe, self.samples = run, probe, samples
        self.call = first_call(samples)
        self.settings = [run.space.defaults]
        self.images: dict[int, list[Image]] = {}
        """The latest capture of each setting."""
        self.seconds = np.inf
        """What the quickest call took."""
        self.whole: Image | None = None
        """All of the call's picture at the defaults."""

    def _capture(self, setting: int) -> Signature:
        first = self.call[0]
        extra = [Sample(first.capture, None)] if not setting and (first.window or first.reduced) else []
        images = self._probe.images(self.settings[setting], [*self.call, *extra])
        self.images[setting] = images[: len(self.call)]
        self.whole = self.whole if setting else images[-1]
        self.seconds = min(self.seconds, self._probe.seconds)
        return scored_signature(self.images[setting], self.call)

    def _capture_another(self) -> Signature | None:
        for params in () if self._run.traits.trusted else other_settings(self._run.space):
            self.settings[1:] = [params]
            with suppress(TrialError):
                second = self._capture(1)
                if not self._probe.blank:
                    return second
        del self.settings[1:]
        self.images.pop(1, None)
        return None

    def _capture_elsewhere(self) -> Signature:
        """Another scene, to learn whether the ISP remembers it."""
        made = self._run.traits.takes_any_input
        scene = _another_scene(self.call) if made else first_call(self.samples[len(self.call) :])
        return self._probe.signature(self.settings[-1], scene)

    def timing(self) -> Timing:
        """Measure the noise and the delay. A TrialError is the defaults' failure."""
        run = self._run
        start = [self._capture(0) for _ in range(1 if run.driven else 2)]
        if (second := self._capture_another()) is None:
            return Timing(NO_DELAY, (start,))
        if run.driven:
            return measure_by_hand(self._capture, start[0], second)
        has_another = run.traits.takes_any_input or len(self.samples) > len(self.call)
        return measure_timing(self._capture, start, second, self._capture_elsewhere if has_another else None)

    def references(self, settings: list[Params], takes: int = 1) -> list[Reference]:
        """Captures of the `settings`, of which the first is taken for the defaults."""
        self.settings = settings
        numbered = enumerate(settings)
        return [Reference(params, [self._capture(n) for _ in range(takes)]) for n, params in numbered]

    def check_formats(self) -> None:
        job, traits = self._run.job, self._run.traits
        formats = Formats(self.call, list(self.images.values()))
        fault = formats.fault(job.data.inputs, job.data.targets, job.isp)
        if not (fault or job.isp.output.range or traits.trusted) and traits.takes_any_input:
            with suppress(TrialError):
                fault = formats.range_fault(
                    self.call[0], lambda card: self._probe.images(self.settings[0], [card])[0]
                )
        if fault:
            raise IsptuneError(fault)
