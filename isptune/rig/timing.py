"""Measuring how noisy a rig's captures are, and how late a new setting shows in them."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from isptune.errors import IsptuneError
from isptune.rig.findings import Delay
from isptune.rig.signature import NO_NOISE, WANDER, Distance, Signature, apart, distance, spread

Capture = Callable[[int], Signature]
"""Captures setting 0 or setting 1."""

TAIL = 3
HOLD = 8
PAUSES = (0.3, 0.7, 2.0)
"""A setting that does not show in HOLD frames is given these seconds more."""
MOST_FRAMES = 30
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


def _settled(before: list[Signature], tail: list[Signature]) -> bool:
    moved = apart(before, tail, spread(before, tail))
    return moved and not apart(
        tail[:1], tail[-1:], spread(before), SETTLED**2 * distance(before[-1], tail[-1])
    )


def _hold(capture: Capture, setting: int, before: list[Signature]) -> list[_Frame]:
    """Capture one setting until its picture has left `before` and come to rest, or will not."""
    frames: list[_Frame] = []
    pauses, began = list(PAUSES), time.monotonic()
    while len(frames) < TAIL or not _settled(before, [frame.signature for frame in frames[-TAIL:]]):
        if len(frames) >= HOLD and not apart(before, [frames[-1].signature], spread(before)):
            if not pauses:
                break
            time.sleep(pauses.pop(0))
        if len(frames) == MOST_FRAMES:
            raise IsptuneError(
                f"the ISP's picture still drifts after {MOST_FRAMES} captures of one setting; let the rig "
                "warm up, fix its exposure and white balance, or give it time with isp.settle"
            )
        seconds = time.monotonic() - began
        frames.append(_Frame(capture(setting), seconds))
    return frames


def _lateness(frames: list[_Frame], before: Signature, noise: Distance) -> Delay:
    tail = [frame.signature for frame in frames[-TAIL:]]
    noise, slack = np.maximum(noise, spread(tail)), SETTLED**2 * distance(before, tail[-1])
    late = [n for n, frame in enumerate(frames, 1) if apart([frame.signature], tail, noise, slack)]
    return Delay(late[-1], frames[late[-1]].seconds) if late else Delay()


def _measure_delay(capture: Capture, seen: list[Signature]) -> Timing:
    """Switch between the settings until one switch shows at once, or two show late. Setting 0 came last."""
    tails = [[*seen[-1:], *(capture(0) for _ in range(TAIL))][-TAIL:], []]
    delays: list[Delay] = []
    for setting in (1, 0, 1):
        before = tails[1 - setting]
        frames = _hold(capture, setting, before)
        tails[setting] = tail = [frame.signature for frame in frames[-TAIL:]]
        if _settled(before, tail):
            if (delay := _lateness(frames, before[-1], spread(before))).frames:
                # What is left of a gradual change looks like noise, until it has had longer to die away.
                tails[setting] = [capture(setting) for _ in range(TAIL)]
                frames += [_Frame(signature, frames[-1].seconds) for signature in tails[setting]]
                delay = max(delay, _lateness(frames, before[-1], NO_NOISE))
            delays.append(delay)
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


def measure_timing(capture: Capture, first: Signature, second: Signature) -> Timing:
    """`first` and `second` are the captures of settings 0 and 1 that were just taken.

    A sound rig takes two more: no delay fits the order 0, 1, 1, 0 with equal pictures for equal settings.
    """
    ones, zeros = [second, capture(1)], [first, capture(0)]
    noise = spread(ones, zeros)
    trailing = _trails(ones[0], ones[1], zeros[0]) and _trails(zeros[1], zeros[0], ones[1])
    if trailing or not apart(zeros, ones, noise):
        return _measure_delay(capture, zeros)
    if noise[1] > max(noise[0] / 8, WANDER / 10):  # Flicker is one number a frame, so two frames say little.
        zeros.append(capture(0))
        ones.append(capture(1))
    return Timing(Delay(), (zeros, ones))


def measure_by_hand(capture: Capture, first: Signature, second: Signature) -> Timing:
    """The same with one more capture, for a person, who can be told to wait."""
    ones = [second, capture(1)]
    if apart([first, second], ones[1:], np.asarray(distance(first, second))):
        raise IsptuneError(
            "the first image of a new setting still showed the setting before it; wait for the ISP or "
            "discard frames, then run `isptune ask` again"
        )
    return Timing(Delay(), ([first], ones))
