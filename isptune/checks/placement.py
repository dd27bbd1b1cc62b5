"""Whether an ISP's picture lies on its input's pixels. A shift is measured, and then undone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from isptune.alignment.check import Misfit, misfit
from isptune.capture import Capture, Sample, Window
from isptune.checks.measurement import Measurement
from isptune.checks.probe import Probe
from isptune.checks.profile import Profile
from isptune.errors import IsptuneError
from isptune.job.run import Run

LEAST_SHIFT = 0.9
"""Pixels. A demosaic that works on 2x2 cells moves a picture by 0.7."""
CHART_SLACK = 6
"""A printed chart's windows lie well inside their patches, and its edges are fitted anew in each render."""


def _target_frame(samples: Sequence[Sample]) -> Sample | None:
    """What a call should give, as far as the regions' targets show it."""
    size = samples[0].capture.image.shape[:2]
    if samples[0].target is None or samples[0].reduced:
        return None
    frame = np.full((*size, *samples[0].target.shape[2:]), samples[0].target.mean())
    known = np.zeros(size, bool)
    for sample in samples:
        area = (sample.window or Window(0, 0, *size)).slices
        frame[area], known[area] = sample.target, True if sample.mask is None else sample.mask
    return Sample(Capture(frame), None, known)


def _misfit(seen: Measurement, least: float) -> Misfit | None:
    """Against the input, or a live camera's target. A shift that the targets share is none."""
    capture, target = seen.call[0].capture, _target_frame(seen.call)
    if seen.whole is None or not capture.has_pixels:
        if seen.whole is None or not target:
            return None
        return misfit(target.capture.image, seen.whole, target.mask, False, least)
    found = misfit(capture.image, seen.whole, None, bool(capture.raw), least)
    if found and found.shift is not None and target:
        own = misfit(capture.image, target.capture.image, target.mask, bool(capture.raw), least)
        if own and own.shift is not None and np.hypot(*(own.shift - found.shift)) < least:
            return None
    return found


def _refusal(run: Run, found: Misfit, said: str) -> IsptuneError:
    stated, advice = run.job.isp.output, "if that is meant, set"
    if found.shift is not None:
        x, y = np.rint(found.shift).astype(int) + stated.offset
        advice = f"set isp.output: {{offset: [{x}, {y}]}}, or"
        if run.traits.live:
            said += ", so the camera or the chart has moved. Put it back, or take new captures"
    elif found.orientation and stated.orientation == 1:
        advice = f"set isp.output: {{orientation: {found.orientation}}}, or"
    return IsptuneError(f"{said}; {advice} data.check_alignment: false")


def placed(run: Run, profile: Profile, seen: Measurement, probe: Probe) -> Profile:
    """The profile with any offset that was `seen`. Raises IsptuneError for a misfit that cannot be undone."""
    if run.traits.trusted or not run.job.data.check_alignment:
        return profile
    size = profile.delay.found.get("size") or run.job.isp.output.size
    least = LEAST_SHIFT * (seen.call[0].capture.image.shape[1] / size[0] if size else 1)
    found = _misfit(seen, least)
    if found and found.shift is not None and not (run.traits.live or run.driven):
        x, y = (
            np.rint(found.shift).astype(int) + profile.delay.found.get("offset", run.job.isp.output.offset)
        ).tolist()
        note = (
            f"The ISP shifts its picture, so it was read with the measured isp.output.offset of [{x}, {y}]."
        )
        profile = profile.finding(note, offset=(x, y))
        probe.delay = profile.delay
        profile = replace(profile, references=seen.references(seen.settings, 1 + profile.varies))
        found = _misfit(seen, least)
    if not found:
        return profile
    said = found.said("output", "input" if seen.call[0].capture.has_pixels else "target")
    if "shot" not in seen.call[0].labels or _misfit(seen, CHART_SLACK):
        raise _refusal(run, found, said)
    return profile.finding("The ISP moves the charts by a few pixels, which their regions have room for.")
