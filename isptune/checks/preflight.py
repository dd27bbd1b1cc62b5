"""The checks that come before the first trial, and the cheapest cut of the regions that passes them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import cycle

from isptune.capture import Sample
from isptune.checks.locality import localities
from isptune.checks.measurement import Measurement
from isptune.checks.placement import placed
from isptune.checks.probe import Probe
from isptune.checks.profile import Profile, Reference
from isptune.errors import IsptuneError, TrialError
from isptune.job.run import Run
from isptune.objectives.base import NoRegions
from isptune.objectives.objective import Objective
from isptune.regions.cut import FRAMES, Cut, regions_for, unpacked
from isptune.regions.frames import CROPS, Frames
from isptune.renders.renderer import failed_at_start
from isptune.rig.shots import Smaller
from isptune.rig.worker import Delay

Measured = tuple[Profile, Measurement]
ON_FRAMES = "It was tuned on whole frames, because the ISP {}."


def _fails_on_frames(error: TrialError) -> IsptuneError:
    return IsptuneError(
        f"the ISP renders crops, but fails on a whole frame (isp.whole_frames: false keeps to crops): {error}"
    )


def _check_goal(run: Run, samples: Sequence[Sample]) -> None:
    """Refuse a limit or an objective that the captures have no regions for, before any call."""
    job, of_charts = run.job, "shot" in samples[0].labels
    if job.limits or of_charts:
        Objective(job.objective, samples, job.metrics, job.limits)
    if job.objective and of_charts and (run.folder / CROPS / "test.zarr").is_dir():  # A worker may lack it.
        held_out = Frames(run, "test")
        try:
            Objective(job.objective, list(held_out.samples(held_out.listing.regions)), job.metrics)
        except NoRegions as error:
            raise IsptuneError(f"objective: it cannot be scored on the held-out captures: {error}") from None


def _delay_notes(delay: Delay) -> list[str]:
    frames = "a frame was" if delay.frames == 1 else f"{delay.frames} frames were"
    wait = f", and {delay.seconds:.2g} s allowed," if delay.seconds else ""
    said = f"The ISP is late or remembers earlier frames, so {frames} discarded{wait} after each change."
    return [said] if delay.frames else []


@dataclass(frozen=True)
class Preflight:
    frames: Frames
    cuts: list[Cut]
    """Those to try, the cheapest first."""
    small: bool
    """Whether to take the small crops."""
    samples: Callable[[Frames, Profile], Sequence[Sample]]

    def with_cut(self, profile: Profile, cut: Cut) -> Profile:
        regions = regions_for(self.frames.listing, cut, self.small)
        return replace(profile, cut=cut, regions=regions, given="", kept=None, matched=[])

    def _each(self, profiles: Iterable[Profile], probe: Probe) -> Iterator[Measured]:
        """Those whose regions can be cut that way, each ready to be measured."""
        for profile in profiles:
            if samples := self.samples(self.frames, profile):
                yield profile, Measurement(self.frames.run, probe, samples)

    def _failure(self, probe: Probe, error: TrialError) -> IsptuneError:
        """What to say when the defaults fail on every cut."""
        run = self.frames.run
        if run.may_need_frames and not run.traits.whole_frames:
            crop = self.frames.samples(self.frames.listing.regions[:1], unpacked(run).margin)
            with suppress(TrialError):
                probe.images(run.space.defaults, list(crop))
                return _fails_on_frames(error)
        return failed_at_start(error)

    def _timed(self, start: Profile, probe: Probe) -> Measured:
        """The noise and the delay, on the first cut that the ISP takes."""
        run, refusal = self.frames.run, None
        profiles = [start] if start.regions or start.given else [self.with_cut(start, c) for c in self.cuts]
        for profile, seen in self._each(profiles, probe):
            if refusal and profile.cut.packing == "sheet":
                continue  # Only the other cuts are as large as a frame.
            _check_goal(run, seen.samples)
            try:
                timing = seen.timing()
            except TrialError as error:
                if isinstance(refusal := error, Smaller) and profile.cut == FRAMES and not probe.delay.found:
                    return self._scaled(profile, probe, error.args[1])
                continue
            notes = [*dict.fromkeys([*profile.notes, *_delay_notes(timing.delay)])]
            notes += [ON_FRAMES.format("fails on crops")] if refusal and profile.cut == FRAMES else []
            references = [] if run.traits.trusted else [*map(Reference, seen.settings, timing.captures)]
            delay = timing.delay._replace(found=probe.delay.found)
            return replace(profile, delay=delay, references=references, notes=notes), seen
        assert refusal
        raise self._failure(probe, refusal)

    def _scaled(self, profile: Profile, probe: Probe, size: tuple[int, int]) -> Measured:
        note = f"The ISP scales its picture to {size[0]}x{size[1]}, so it was tuned on whole frames."
        profile = profile.finding(note, size=size)
        probe.delay = profile.delay
        return self._timed(profile, probe)

    def _is_local(self, profile: Profile, seen: Measurement, probe: Probe) -> bool:
        """Each setting is compared on another frame. A person is asked for the last one only."""
        each = cycle(localities(self.frames, seen.samples, profile.cut, self.cuts[-1]))
        numbers = range(len(seen.settings))[-1 if probe.by_hand else 0 :][::-1]
        for number, locality in zip(numbers, each, strict=False):
            params, images = seen.settings[number], () if locality.call[0] else seen.images[number]
            try:
                if not locality.holds(probe, params, profile.noise, images, params in profile.leads):
                    return False
            except TrialError as error:
                if not number:
                    raise _fails_on_frames(error) from None
        return True

    def wider(self, profile: Profile, probe: Probe) -> Measured:
        """The next cut that renders as frames do, at the defaults and at the profile's other setting."""
        others = profile.leads or [reference.params for reference in profile.references[1:]]
        settings, later = [self.frames.run.space.defaults, *others], self.cuts[1:]
        later = later[later.index(profile.cut) + 1 :] if profile.cut in later else later
        for wider, seen in self._each((self.with_cut(profile, cut) for cut in later), probe):
            try:
                wider = replace(wider, references=seen.references(settings, 1 + profile.varies))
            except TrialError as error:
                if wider.cut == self.cuts[-1]:
                    raise _fails_on_frames(error) from None
            else:
                if self._is_local(wider, seen, probe):
                    break
        notes = [ON_FRAMES.format("renders a crop otherwise than its frame")] * (wider.cut == FRAMES)
        return replace(wider, notes=[*wider.notes, *notes]), seen

    def measure(self, start: Profile, probe: Probe) -> Measured:
        profile, seen = self._timed(start, probe)
        probe.delay = profile.delay
        profile = placed(self.frames.run, profile, seen, probe)
        seen.check_formats()
        if self._is_local(profile, seen, probe):
            return profile, seen
        profile, seen = self.wider(profile, probe)
        return placed(self.frames.run, profile, seen, probe), seen
