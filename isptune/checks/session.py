"""The checks of one stage: finding the state that the ISP is in, or measuring a new one."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from isptune.capture import Image, Sample
from isptune.checks import own_targets
from isptune.checks.estimate import Estimate, estimate
from isptune.checks.locality import localities
from isptune.checks.measurement import Measurement
from isptune.checks.placement import placed
from isptune.checks.preflight import Preflight
from isptune.checks.probe import Probe, scored_signature
from isptune.checks.profile import Profile, Reference
from isptune.checks.setup import Setup
from isptune.checks.states import JOURNAL, RENDERS, States, cache_of, tuning_samples
from isptune.checks.watch import Changed, Watch, has_changed
from isptune.config.parameter import Params
from isptune.digest import digest
from isptune.errors import IsptuneError, TrialError
from isptune.regions.cut import cuts_to_try, regions_for, unpacked, wants_small
from isptune.regions.frames import Frames
from isptune.regions.unet import unet_crops
from isptune.renders.cache import Cache
from isptune.renders.journal import Journal
from isptune.renders.renderer import Renderer, Request
from isptune.rig.rig import Rendered
from isptune.rig.shots import first_call
from isptune.rig.worker import Delay

T = TypeVar("T")
LONG = 60
"""Seconds. A run that will be longer says so before it starts."""


def _unet_samples(frames: Frames, profile: Profile) -> Sequence[Sample]:
    if profile.cut != unpacked(frames.run):
        raise IsptuneError(
            "the ISP does not render a crop as it does its frame, so a U-Net would learn the wrong "
            "pictures; set isp.whole_frames: true, or raise isp.margin if its filters are only wide"
        )
    return unet_crops(frames)


class Checks:
    """For so many `trials` of the closed loop, or of the random settings that a `unet` learns from."""

    def __init__(self, frames: Frames, trials: int, unet: bool = False) -> None:
        self.frames, self.run, self._trials = frames, frames.run, trials
        self.folder, cuts = self.run.folder / (RENDERS if unet else JOURNAL), cuts_to_try(self.run)
        if unet:
            self.preflight = Preflight(
                frames, [*dict.fromkeys([unpacked(self.run), cuts[-1]])], False, _unet_samples
            )
        else:
            self.preflight = Preflight(frames, cuts, wants_small(self.run), tuning_samples)
        self._identify()

    def _identify(self) -> None:
        listing, cuts, self.identity = self.frames.listing, self.preflight.cuts, self.run.identity()
        regions = [regions_for(listing, cut, self.preflight.small) for cut in cuts]
        key = digest(self.identity.digest, [frame.input for frame in listing.frames], listing.bits, regions)
        self.states = States(
            self.folder, digest(key, cuts, sorted(self.run.space.parameters), self.folder.name)
        )

    def _probe(self, profile: Profile, *purpose: Any) -> Probe:
        """A person's answers are kept for each `purpose`."""
        answers = self.folder / f"{digest(profile.state, *purpose)}.answers"
        return Probe(self.run.rig or Journal(answers), profile.delay)

    def set_up(self, profile: Profile, samples: Sequence[Sample] = (), cache: Cache | None = None) -> Setup:
        samples, watch = samples or self.preflight.samples(self.frames, profile), None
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

    def _adopt(self, profile: Profile, seen: Measurement) -> Setup:
        """Save a profile. What its measurement rendered is not rendered again, if it is sure to repeat."""
        self.states.save(profile)
        setup = self.set_up(profile, seen.samples)
        is_sure = not (profile.varies or profile.delay.frames or profile.kept)
        for number, images in seen.images.items() if is_sure else ():
            if setup.renders.lacks(request := Request(seen.settings[number], range(len(images)))):
                setup.renders.keep(request, Rendered(images, seen.seconds))
        return setup

    def measure(self, start: Profile) -> tuple[Setup, Estimate]:
        """Measure the ISP as it is now, and what the run will cost."""
        with self._probe(start, "start") as probe:
            writes = self.identity.stamps()
            profile, seen = self.preflight.measure(replace(start, isp=self.identity.digest), probe)
            self.identity.note_writes(writes)
        cost = estimate(self.run, self._trials, seen, profile)
        return self._adopt(replace(profile, formats=self.formats), seen), cost

    def _measured_anew(self, notes: list[str]) -> Setup:
        for note in self.frames.listing.notes:
            print(f"Note: {note}", file=sys.stderr)
        setup, cost = self.measure(Profile(self.states.new, "", notes=notes))
        if cost.seconds > LONG:
            print(f"The run takes {cost}.", file=sys.stderr)
        return setup

    def _is_as_it_was(self, setup: Setup) -> bool:
        """Repeat the last trial and the defaults on one call each; on a noisy rig, the references."""
        renders, cache, profile = setup.renders, setup.renderer.cache, setup.profile
        assert cache is not None
        samples, writes = first_call(renders.samples), self.identity.stamps()
        stored = [] if profile.varies else cache.renders(renders.views[: len(samples)])
        last = [render for render in stored if self.run.space.allows(render.params)][-1:]
        for params, images in last:
            known = Reference(params, [scored_signature(images(), samples)])
            with suppress(TrialError):  # With the rig away, a finished run can still be read.
                if has_changed(self._probe(profile), known, samples, profile.noise):
                    return False
                self.identity.note_writes(writes)
        return not setup.watch or setup.watch.agrees([0] if last or not self._is_measured(setup) else None)

    def _with_formats_checked(self, setup: Setup) -> Setup:
        """New targets leave the trials as they are, but may be in another format."""
        profile = setup.profile
        if profile.formats == self.formats:
            return setup
        with self._probe(profile, self.formats) as probe, suppress(TrialError):
            measurement = Measurement(self.run, probe, setup.samples)
            measurement.references([self.run.space.defaults, *(r.params for r in profile.references[1:])])
            if placed(self.run, profile, measurement, probe).delay != profile.delay:
                return self._measured_anew(["The earlier trials did not allow for the ISP's offset."])
            measurement.check_formats()
        return self.revised(setup, formats=self.formats)

    def _is_measured(self, setup: Setup) -> bool:
        """Whether it has references that the job still allows, or needs none."""
        profile, run = setup.profile, self.run
        if profile.references:
            return all(run.space.allows(reference.params) for reference in profile.references[1:])
        finished = len(setup.renderer.cache or ()) >= self._trials
        return bool(profile.isp) and (run.traits.trusted or run.driven or finished)

    def current(self, unlike: Setup | None = None) -> Setup:
        """The state that the ISP is in: one that it was in before, or a new one."""
        run, known = self.run, self.states.known()
        for profile in (profile for profile in known if not unlike or profile.state != unlike.profile.state):
            setup = self.set_up(
                profile if profile.isp else self.preflight.with_cut(profile, self.preflight.cuts[0])
            )
            if run.driven or self._is_as_it_was(setup):
                if self._is_measured(setup):
                    return self._with_formats_checked(setup)
                return self._measured_late(setup)
        if (known or unlike) and run.job.data.dataset.rendered and own_targets.are_outdated(run):
            raise IsptuneError(
                "the ISP has changed, and the targets were its own pictures; run the job again "
                "(under DVC, change isp.version first)"
            )
        when = "during the run" if unlike else "since the last run"
        note = f"The ISP changed {when}, so the trials from before were set aside."
        return self._measured_anew([note] if known or unlike else [])

    def _measured_late(self, unmeasured: Setup) -> Setup:
        """Measure the ISP of trials that are there already. They stay, unless it needs more than they had."""
        before = unmeasured.profile
        setup, _ = self.measure(replace(before, delay=Delay(found=before.delay.found), leads=[]))
        if not before.isp or (
            setup.profile.cut == before.cut and setup.profile.delay.frames <= before.delay.frames
        ):
            return setup
        return self._measured_anew(["The earlier trials were made without checks that the ISP fails."])

    def holds_on_frames(self, setup: Setup, params: Params) -> bool:
        """Whether crops render a result as frames do: an effect may have been off when they were compared."""
        profile, renders = setup.profile, setup.renders
        each = localities(self.frames, renders.samples, profile.cut, self.preflight.cuts[-1])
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
        return self._adopt(*self.preflight.wider(start, self._probe(start, "wider", lead)))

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
