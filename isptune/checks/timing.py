"""Measuring how noisy a rig's captures are, and how late a new setting or a new scene shows in them."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from isptune.checks.signature import (
    CELLS,
    PLAINLY,
    ROUNDING,
    WANDER,
    Distance,
    Signature,
    Source,
    apart,
    differ,
    distance,
    spread,
)
from isptune.errors import IsptuneError, TrialError
from isptune.rig.worker import Delay

Capture = Callable[[int], Signature]
"""Captures setting 0 or setting 1."""

TAIL = 3
HOLD = 8
PAUSES = (0.3, 0.7, 2.0)
"""A setting that does not show in HOLD frames is given these seconds more."""
MOST_FRAMES = 60
SETTLED = 0.02
"""A frame is sound once less than this share of a change is still to come."""
SAFETY = 1.25


@dataclass(frozen=True)
class Timing:
    delay: Delay
    captures: tuple[list[Signature], ...]
    """Sound captures of each setting."""

    @property
    def noise(self) -> Distance:
        return spread(*self.captures)


class _Frame(NamedTuple):
    signature: Signature
    seconds: float
    """From the start of its setting's first call to the start of its own."""


def _trails(first: Signature, later: Signature, earlier: Signature) -> bool:
    """Whether a setting's first capture leans towards the setting before it, as under a temporal filter."""
    lean, way = first - later, earlier - later
    along = lean @ way
    return bool(along > SETTLED * (way @ way) and along**2 > 0.5 * (lean @ lean) * (way @ way))


def _moving(tail: list[Signature]) -> bool:
    """Whether three captures go one way. Noise goes back and forth."""
    first, second = np.diff([signature[CELLS] for signature in tail], axis=0)
    lengths = first @ first, second @ second
    return bool(lengths[1] > ROUNDING and first @ second > 0.5 * np.sqrt(np.prod(lengths)))


def _hold(capture: Capture, setting: int, before: list[Signature]) -> list[_Frame]:
    """Capture one setting until its picture is at rest, and has left any `before` or will not."""
    frames: list[_Frame] = []
    pauses, began = list(PAUSES), time.monotonic()
    while len(frames) < MOST_FRAMES:
        seconds = time.monotonic() - began
        frames.append(_Frame(capture(setting), seconds))
        tail = [frame.signature for frame in frames[-TAIL:]]
        if len(tail) < TAIL or _moving(tail):
            continue
        if not before or apart(before, tail, spread(before, tail)):
            return frames
        if len(frames) >= HOLD and not apart(before, tail[-1:], spread(before)):
            if not pauses:
                return frames
            time.sleep(pauses.pop(0))
    raise IsptuneError(
        f"the ISP's picture still drifts after {MOST_FRAMES} captures of one setting; let the rig "
        "warm up, fix its exposure and white balance, or give it time with isp.settle"
    )


def _lateness(frames: list[_Frame], before: list[Signature]) -> Delay:
    tail = [frame.signature for frame in frames[-TAIL:]]
    noise, slack = spread(before, tail), SETTLED**2 * distance(before[-1], tail[-1])
    late = [n for n, frame in enumerate(frames, 1) if apart([frame.signature], tail, noise, slack)]
    return Delay(late[-1], frames[late[-1]].seconds) if late else Delay()


def _measure_delay(capture: Capture) -> Timing:
    """Switch between the settings until one switch shows at once, or two show late. Setting 0 came last."""
    tails = [[frame.signature for frame in _hold(capture, 0, [])[-TAIL:]], []]
    delays: list[Delay] = []
    for setting in (1, 0, 1):
        before = tails[1 - setting]
        frames = _hold(capture, setting, before)
        tails[setting] = tail = [frame.signature for frame in frames[-TAIL:]]
        if apart(before, tail, spread(before, tail)):
            delays.append(_lateness(frames, before))
        elif not any(apart([one], tail, spread(tail)) for one in before):
            delays.append(Delay())  # The settings look alike, so a late one would go unseen.
        if delays and not delays[-1].frames:
            return Timing(Delay(), tuple(tails))
        if len(delays) == 2:
            break
    if not delays:
        return Timing(Delay(), tuple(tails))
    count, seconds = max(delay.frames for delay in delays), SAFETY * max(delay.seconds for delay in delays)
    if count > 1:  # Is it frames that have to pass, or only time?
        other, began = 1 - setting, time.monotonic()
        capture(other)
        time.sleep(max(0, began + seconds - time.monotonic()))
        if apart([capture(other)], tails[other], spread(*tails)):
            return Timing(Delay(count), tuple(tails))
    return Timing(Delay(1, seconds), tuple(tails))


def _memory(capture: Capture, elsewhere: Source) -> int:
    """How many frames it takes to forget another scene, as with automatic exposure or temporal denoising."""
    with suppress(TrialError):
        before = [frame.signature for frame in _hold(lambda _: elsewhere(), 0, [])[-TAIL:]]
        return _lateness(_hold(capture, 0, before), before).frames
    return 0


def measure_timing(
    capture: Capture, start: list[Signature], second: Signature, elsewhere: Source | None = None
) -> Timing:
    """`start` are two captures of setting 0, and `second` is the one of setting 1 that followed them.

    A sound rig takes two more: no delay fits the order 0, 1, 1, 0 with equal pictures for equal settings.
    Before the last, it is shown another scene `elsewhere`, if it has one.
    """
    ones = [second, capture(1)]
    if elsewhere:
        with suppress(TrialError):
            elsewhere()
    zeros = [start[-1], capture(0)]
    noise = spread(ones, zeros)
    trailing = _trails(ones[0], ones[1], zeros[0]) and _trails(zeros[1], zeros[0], ones[1])
    came_back = not apart(start, zeros[1:], spread(start, ones), 0 if elsewhere else PLAINLY)
    if came_back and not trailing and apart(zeros, ones, noise):
        if noise[1] > max(noise[0] / 8, WANDER / 10):  # Flicker is one number a frame, so two say little.
            zeros.append(capture(0))
            ones.append(capture(1))
        return Timing(Delay(), (zeros, ones))
    timing = _measure_delay(capture)
    if elsewhere and (frames := _memory(capture, elsewhere)) > timing.delay.frames:
        timing = replace(timing, delay=timing.delay._replace(frames=frames))
    if not timing.delay.frames and differ(start, partial(capture, 0), timing.noise, PLAINLY):
        raise IsptuneError(
            "the ISP's picture of the defaults changed after another setting was tried: it keeps some state, "
            "or drifts. Restart it, and have isp.apply or the command reset it, or freeze that parameter"
        )
    return timing


def measure_by_hand(capture: Capture, first: Signature, second: Signature) -> Timing:
    """The same with one more capture, for a person, who can be told to wait."""
    ones = [second, capture(1)]
    if apart([first, second], ones[1:], np.asarray(distance(first, second))):
        raise IsptuneError(
            "the first image of a new setting still showed the setting before it; wait for the ISP or "
            "discard frames, then run `isptune ask` again"
        )
    return Timing(Delay(), ([first], ones))
