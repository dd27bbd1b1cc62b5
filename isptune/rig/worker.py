"""Getting a sound frame from one executor: waiting for a late setting, and replacing a dropped frame."""

import time
import zlib
from contextlib import suppress
from threading import Lock
from typing import NamedTuple
from weakref import ref

import numpy as np

from isptune.capture import Image
from isptune.config.parameter import Params
from isptune.errors import TrialError
from isptune.rig.executors import Executor
from isptune.rig.shots import Found, Shot

BLACK = 2 / 255
RETAKES = 2
"""Frames that repeat the one before are taken again until this many have proved to be right."""


class Delay(NamedTuple):
    """How long a new setting, or a new input, takes to show, and where the picture then lies."""

    frames: int = 0
    seconds: float = 0.0
    found: Found = {}
    """The keys of `isp.output` that the checks have measured."""


NO_DELAY = Delay()


def _featureless(images: list[Image]) -> bool:
    colour = images[0][0, 0]
    if all((image[-1, -1] == colour).all() and (image == colour).all() for image in images):
        return True
    return all(image[::8, ::8].max() < BLACK and image.max() < BLACK for image in images)


def blank(images: list[Image], shot: Shot) -> bool:
    """Whether a call's regions are black or of one colour, as a dropped frame is, though its input is not."""
    scene = shot.capture.image
    inputs = [scene[window.slices] if window else scene for window, _ in shot.regions]
    return _featureless(images) and not (shot.capture.has_pixels and _featureless(inputs))


def _checksum(images: list[Image]) -> list[int]:
    return [zlib.crc32(np.ascontiguousarray(image).data) for image in images]


class Worker:
    """An executor, with what it rendered last. Hold `lock` to use it."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        self.lock = Lock()
        self.doubtful = False
        """Whether a frame stayed blank or unchanged, which may be the setting's doing or the rig's."""
        self._asked: tuple[object, ...] = ()
        self._shown = 0
        """How many frames in a row have been of that request."""
        self._given: list[int] = []
        self._retakes = RETAKES
        self._unchanged = 0

    def take(self, shot: Shot, params: Params, timeout: float, delay: Delay) -> list[Image]:
        """One frame, after those that still show an earlier request."""
        asked, self._asked, shot = self._asked, (), shot._replace(found=delay.found)
        shown = self._shown if asked == (ref(shot.capture), params) else 0
        ready = time.monotonic() + delay.seconds
        for _ in range(delay.frames - shown):
            with suppress(TrialError):  # It may be the last call's picture, and have that one's size.
                self.executor.render(shot, params, timeout)
        if shown <= delay.frames and delay.seconds:
            time.sleep(max(0, ready - time.monotonic()))
        images = self.executor.render(shot, params, timeout)
        self._asked = ref(shot.capture), params  # Weakly, since a frame is large.
        self._shown = max(shown, delay.frames) + 1
        self._given = _checksum(images)
        return images

    def take_sound(self, shot: Shot, params: Params, timeout: float, delay: Delay) -> list[Image]:
        """`take`, and again if the frame is blank, or is the last request's to the bit."""
        new, before = self._asked != (ref(shot.capture), params), self._given
        images = self.take(shot, params, timeout, delay)
        before = before[: len(images)]  # A check may have kept more of its frame.
        stale = new and self._given == before
        if blank(images, shot) or (stale and self._retakes > 0):
            first, images = self._given, self.take(shot, params, timeout, delay)
            self._retakes += stale * (RETAKES if self._given != first else -1)
            self.doubtful |= blank(images, shot)
        # An idle parameter gives the same picture twice, but a frozen rig does so for ever.
        self._unchanged = self._unchanged + new if self._given == before else 0
        self.doubtful |= new and self._unchanged == 2 * RETAKES
        return images
