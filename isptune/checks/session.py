"""The checks of one stage: finding the state that the ISP is in, or measuring a new one."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import cycle
from typing import Any, TypeVar

from isptune.capture import Image, Sample
from isptune.checks import own_targets
from isptune.checks.estimate import Estimate, estimate
from isptune.checks.locality import localities
from isptune.checks.measurement import Measurement
from isptune.checks.probe import Probe, scored_signature
from isptune.checks.profile import Profile, Reference
from isptune.checks.setup import Setup
from isptune.checks.states import JOURNAL, RENDERS, States, cache_of, tuning_samples
from isptune.checks.watch import Changed, Watch, has_changed
from isptune.config.parameter import Params
from isptune.digest import digest
from isptune.errors import IsptuneError, TrialError
from isptune.objectives.objective import Objective
from isptune.regions.cut import FRAMES, Cut, cuts_to_try, regions_for, unpacked, wants_small
from isptune.regions.frames import Frames
from isptune.regions.unet import unet_crops
from isptune.renders.cache import Cache
from isptune.renders.journal import Journal
from isptune.renders.renderer import Renderer, Request, failed_at_start
from isptune.rig.rig import Rendered
from isptune.rig.shots import first_call
from isptune.rig.worker import NO_DELAY, Delay

T = TypeVar("T")
LONG = 60
"""Seconds. A run that will be longer says so before it starts."""


def _fails_on_frames(error: TrialError) -> IsptuneError:
    return IsptuneError(
        f"the ISP renders crops, but fails on a whole frame (isp.whole_frames: false keeps to crops): {error}"
    )


def _delay_notes(delay: Delay) -> list[str]:
    frames = "a frame was" if delay.frames == 1 else f"{delay.frames} frames were"
    wait = f", and {delay.seconds:.2g} s allowed," if delay.seconds else ""
    said = f"The ISP is late or remembers earlier frames, so {frames} discarded{wait} after each change."
    return [said] if delay.frames else []


@contextmanager
def _asking_again(probe: Probe) -> Iterator[Probe]:
    """After a refusal, a person's answers are asked for again: they may mend the fault on their side."""
    try:
        yield probe
    except IsptuneError:
        probe.forget()
        raise


class Checks:
    """For so many `trials` of the closed loop, whose files lie in journal/."""

    FOLDER = JOURNAL

    def __init__(self, frames: Frames, trials: int) -> None:
        self.frames, self.run, self._trials = frames, frames.run, trials
        self.folder = self.run.folder / self.FOLDER
        self.cuts, self._small = self._choices()
        self.estimate: Estimate | None = None
        self._identify()

    def _choices(self) -> tuple[list[Cut], bool]:
        """The cuts to try, and whether to take the small crops."""
        return cuts_to_try(self.run), wants_small(self.run)

    def samples(self, profile: Profile) -> Sequence[Sample]:
        return tuning_samples(self.frames, profile)

    def _identify(self) -> None:
        listing, self.identity = self.frames.listing, self.run.identity()
        regions = [regions_for(listing, cut, self._small) for cut in self.cuts]
        key = digest(self.identity.digest, [frame.input for frame in listing.frames], listing.bits, regions)
        self.states = States(self.folder, digest(key, self.cuts, self.FOLDER))

    def _probe(self, profile: Profile, *purpose: Any) -> Probe:
        """A person's answers are kept for each `purpose`."""
        answers = self.folder / f"{digest(profile.state, *purpose)}.answers"
        return Probe(self.run.rig or Journal(answers), profile.delay)

    def _with_cut(self, profile: Profile, cut: Cut) -> Profile:
        regions = regions_for(self.frames.listing, cut, self._small)
        return replace(profile, cut=cut, regions=regions, given="", kept=None, matched=[])

    def set_up(self, profile: Profile, samples: Sequence[Sample] = (), cache: Cache | None = None) -> Setup:
        samples, watch = samples or self.samples(profile), None
        cache = cache_of(self.run.folder, profile.state, self.folder) if cache is None else cache
        if profile.references:
            probe = self._probe(profile, "watch", len(cache))
            watch = Watch(probe, profile, lambda: first_call(samples), self.identity, cache)
        renderer = Renderer(self.run.rig, cache, self.run.told, profile.delay, watch)
        return Setup(profile, samples, renderer, watch)

    def revised(self, setup: Setup, **changes: Any) -> Setup:
        """The setup with these changes to its profile, which are saved."""
        self.states.save(profile := replace(setup.profile, **changes))
        return replace(setup, profile=profile)

    @property
    def formats(self) -> str:
        """A `Profile`'s, for the job as it stands."""
        data, targets = self.run.job.data, [frame.target for frame in self.frames.listing.frames]
        return digest(targets, data.inputs, data.targets, data.check_alignment)

    def _check_goal(self, samples: Sequence[Sample]) -> None:
        """Refuse a limit or an objective that the captures have no regions for, before any call."""
        job = self.run.job
        if job.limits or (job.budget and "shot" in samples[0].labels):
            Objective(job.objective, samples, job.metrics, job.limits)

    def _time(self, start: Profile, probe: Probe) -> tuple[Profile, Sequence[Sample], Measurement]:
        """Measure the noise and the delay, on the first cut that the ISP takes."""
        refusal = None
        for profile in (
            [start] if start.regions or start.given else (self._with_cut(start, c) for c in self.cuts)
        ):
            if (refusal and profile.cut.packing == "sheet") or not (samples := self.samples(profile)):
                continue
            self._check_goal(samples)
            measurement, writes = Measurement(self.run, probe, samples), self.identity.stamps()
            try:
                timing = measurement.timing()
            except TrialError as error:
                refusal = error
                continue
            self.identity.note_writes(writes)
            notes = [*start.notes, *_delay_notes(timing.delay)]
            if refusal and profile.cut == FRAMES:
                notes.append("It was tuned on whole frames, because the ISP fails on crops.")
            known = (
                [] if self.run.traits.trusted else [*map(Reference, measurement.settings, timing.captures)]
            )
            return replace(profile, delay=timing.delay, references=known, notes=notes), samples, measurement
        assert refusal
        if self.run.may_need_frames and not self.run.traits.whole_frames:
            crop = self.frames.samples(self.frames.listing.regions[:1], unpacked(self.run).margin)
            with suppress(TrialError):
                probe.images(self.run.space.defaults, list(crop))
                raise _fails_on_frames(refusal)
        raise failed_at_start(refusal)

    def _is_local(self, profile: Profile, samples: Sequence[Sample], probe: Probe, seen: Measurement) -> bool:
        """Each setting is compared on another frame. A person is asked for the last one only."""
        each = cycle(localities(self.frames, samples, profile.cut, self.cuts[-1]))
        numbers = range(len(seen.settings))[-1 if self.run.driven else 0 :][::-1]
        for number, locality in zip(numbers, each, strict=False):
            params, images = seen.settings[number], () if locality.call[0] else seen.images[number]
            try:
                if not locality.holds(probe, params, profile.noise, images, params in profile.leads):
                    return False
            except TrialError as error:
                if not number:
                    raise _fails_on_frames(error) from None
        return True

    def _wider(self, profile: Profile, probe: Probe) -> tuple[Profile, Sequence[Sample], Measurement]:
        """The next cut that renders as frames do, at the defaults and at the profile's other setting."""
        settings = [self.run.space.defaults, *(profile.leads or [r.params for r in profile.references[1:]])]
        later = self.cuts[self.cuts.index(profile.cut) + 1 :] if profile.cut in self.cuts else self.cuts[1:]
        for wider in (self._with_cut(profile, cut) for cut in later):
            if not (samples := self.samples(wider)):
                continue
            measurement = Measurement(self.run, probe, samples)
            try:
                wider = replace(wider, references=measurement.references(settings, 1 + profile.varies))
            except TrialError as error:
                if wider.cut == self.cuts[-1]:
                    raise _fails_on_frames(error) from None
                continue
            if wider.cut == FRAMES:
                note = (
                    "It was tuned on whole frames, because the ISP renders a crop otherwise than its frame."
                )
                wider = replace(wider, notes=[*wider.notes, note])
            if self._is_local(wider, samples, probe, measurement):
                break
        return wider, samples, measurement

    def _adopt(self, profile: Profile, samples: Sequence[Sample], measurement: Measurement) -> Setup:
        """Save a profile. What its measurement rendered is not rendered again, if it is sure to repeat."""
        self.states.save(profile)
        setup = self.set_up(profile, samples)
        is_sure = not (profile.varies or profile.delay.frames or profile.kept)
        for number, images in measurement.images.items() if is_sure else ():
            if setup.renders.lacks(request := Request(measurement.settings[number], range(len(images)))):
                setup.renders.keep(request, Rendered(images, 0 if self.run.driven else measurement.seconds))
        return setup

    def measure(self, start: Profile, announce: bool = True) -> Setup:
        """The checks that come before the first trial."""
        for note in self.frames.listing.notes if announce else ():
            print(f"Note: {note}", file=sys.stderr)
        with _asking_again(self._probe(start, "start")) as probe:
            profile, samples, measurement = self._time(replace(start, isp=self.identity.digest), probe)
            probe.delay = profile.delay
            measurement.check_formats()
            if not self._is_local(profile, samples, probe, measurement):
                profile, samples, measurement = self._wider(profile, probe)
        self.estimate = estimate(self.run, samples, self._trials, measurement, profile.delay)
        if announce and self.estimate.seconds > LONG:
            print(f"The run takes {self.estimate}.", file=sys.stderr)
        return self._adopt(replace(profile, formats=self.formats), samples, measurement)

    def _is_as_it_was(self, setup: Setup) -> bool:
        """Repeat the last trial and the defaults on one call each; on a noisy rig, the references."""
        renders, cache, profile = setup.renders, setup.renderer.cache, setup.profile
        assert cache is not None
        samples, writes = first_call(renders.samples), self.identity.stamps()
        allowed = (
            one for one in cache.renders(renders.views[: len(samples)]) if self.run.space.allows(one.params)
        )
        last = [] if profile.varies else [*allowed][-1:]
        for params, images in last:
            known = Reference(params, [scored_signature(images(), samples)])
            with suppress(TrialError):  # With the rig away, a finished run can still be read.
                if has_changed(self._probe(profile), known, samples, profile.noise):
                    return False
                self.identity.note_writes(writes)
        return not setup.watch or setup.watch.agrees([0] if last else None)

    def _with_formats_checked(self, setup: Setup) -> Setup:
        """New targets leave the trials as they are, but may be in another format."""
        profile = setup.profile
        if profile.formats == self.formats:
            return setup
        with _asking_again(self._probe(profile, self.formats)) as probe, suppress(TrialError):
            measurement = Measurement(self.run, probe, setup.samples)
            measurement.references([self.run.space.defaults, *(r.params for r in profile.references[1:])])
            measurement.check_formats()
        return self.revised(setup, formats=self.formats)

    def current(self, unlike: Setup | None = None) -> Setup:
        """The state that the ISP is in: one that it was in before, or a new one."""
        run, known = self.run, self.states.known()
        for profile in (profile for profile in known if not unlike or profile.state != unlike.profile.state):
            setup = self.set_up(profile if profile.isp else self._with_cut(profile, self.cuts[0]))
            needless = run.traits.trusted or run.driven or len(setup.renderer.cache or ()) >= self._trials
            measured = profile.references or (profile.isp and needless)
            if run.driven or self._is_as_it_was(setup):
                return self._with_formats_checked(setup) if measured else self._measured_late(setup)
        if (known or unlike) and run.job.data.dataset.rendered and own_targets.are_outdated(run):
            raise IsptuneError(
                "the ISP has changed, and the targets were its own pictures; run the job again "
                "(under DVC, change isp.version first)"
            )
        when = "during the run" if unlike else "since the last run"
        notes = [f"The ISP changed {when}, so the trials from before were set aside."] * bool(known or unlike)
        return self.measure(Profile(self.states.new, "", notes=notes))

    def _measured_late(self, unmeasured: Setup) -> Setup:
        """Trials that were made without checks, or whose profile is lost, stay if the ISP passes those."""
        before, setup = unmeasured.profile, self.measure(replace(unmeasured.profile, delay=NO_DELAY))
        if not before.isp or (setup.profile.cut == before.cut and not setup.profile.delay.frames):
            return setup
        note = "The earlier trials were made without checks that the ISP fails, and were set aside."
        self.states.save(
            fresh := replace(setup.profile, state=self.states.new, notes=[*setup.profile.notes, note])
        )
        return self.set_up(fresh, setup.samples)

    def holds_on_frames(self, setup: Setup, params: Params) -> bool:
        """Whether crops render a result as frames do: an effect may have been off when they were compared."""
        profile, renders = setup.profile, setup.renders
        each = localities(self.frames, renders.samples, profile.cut, self.cuts[-1])
        if not each or not profile.references or profile.given:
            return True
        locality = each[(2 + len(profile.matched)) % len(each)]
        request = Request(params, locality.call)
        images: Sequence[Image] = () if renders.lacks(request) else renders.images(request)
        with suppress(TrialError):  # The held-out frames will show that failure.
            return locality.holds(self._probe(profile, params), params, profile.noise, images, result=True)
        return True

    def widened(self, setup: Setup, lead: Params) -> Setup:
        """A setup whose crops render as frames do at `lead` too."""
        note = "The first crops proved misleading, so the search went on with more of each frame."
        start = replace(setup.profile, leads=[lead], notes=[*setup.profile.notes, note])
        if setup.watch:
            setup.watch.repeat([0])
        return self._adopt(*self._wider(start, self._probe(start, "wider", lead)))

    def steady(self, work: Callable[[Setup], T]) -> T:
        """Do `work` on one state of the ISP. If that changes on the way, it is done again, once."""
        setup = self.current()
        with suppress(Changed):
            return work(setup)
        self._identify()
        try:
            return work(self.current(unlike=setup))
        except Changed:
            raise IsptuneError(
                "the ISP drifts: its picture of a known setting changed twice in this run. Let the rig "
                "and its lights warm up, fix exposure and white balance, keep it still, and run it again"
            ) from None


class UnetChecks(Checks):
    """For the renders that a U-Net learns from. Its crops are fixed, and are not packed."""

    FOLDER = RENDERS

    def _choices(self) -> tuple[list[Cut], bool]:
        return [*dict.fromkeys([unpacked(self.run), cuts_to_try(self.run)[-1]])], False

    def samples(self, profile: Profile) -> Sequence[Sample]:
        if profile.cut != self.cuts[0]:
            raise IsptuneError(
                "the ISP does not render a crop as it does its frame, so a U-Net would learn the wrong "
                "pictures; set isp.whole_frames: true, or raise isp.margin if its filters are only wide"
            )
        return unet_crops(self.frames)
