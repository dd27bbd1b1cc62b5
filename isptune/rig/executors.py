"""Places where one ISP call runs at a time: this process, a worker process, a command, a Dask cluster."""

import os
import threading
import time
import traceback
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from isptune.capture import Capture, Image, Sample, Window, as_floats, padded
from isptune.config.parameter import Params
from isptune.errors import IsptuneError, TrialError
from isptune.isps.base import Isp
from isptune.isps.command import CommandIsp, kill_tree


class Shot(NamedTuple):
    """One ISP call."""

    capture: Capture
    windows: list[Window | None]
    size: tuple[int, ...]
    """The height and width that the output must have."""
    channels: int | None
    """The target's: 1 or 3."""


def shots(samples: Sequence[Sample]) -> list[Shot]:
    """The ISP calls that `samples` need."""
    found = []
    for capture, group in groupby(samples, lambda sample: sample.capture):
        first, *others = group
        frame = capture.image if first.window or first.target is None else first.target
        channels = None if first.target is None else 1 if first.target.ndim == 2 else 3
        found.append(Shot(capture, [sample.window for sample in (first, *others)], frame.shape[:2], channels))
    return found


def regions_of(output: Any, shot: Shot, border: int) -> list[Image]:
    """The scored regions of an ISP's output, as float32, or a TrialError that says what is wrong with it."""
    image = as_floats(output)
    if image.dtype.kind != "f":
        raise TrialError(f"the ISP returned {type(output).__name__} ({image.dtype}), not an image of floats")
    height, width = (side - 2 * border for side in shot.size)
    if image.shape not in ((height, width), (height, width, 1), (height, width, 3)):
        raise TrialError(
            f"the ISP returned an image of shape {image.shape}, not {height} rows by {width} columns; "
            "if it trims the edges, state by how much in isp.border"
        )
    image = image.astype(np.float32, copy=False).reshape(height, width, -1)
    if not np.isfinite(image).all():
        raise TrialError("the ISP returned NaN or infinite pixels")
    # Programs save a colourless picture as grey or as RGB as they please.
    if shot.channels == 1 and np.any(image != image[..., :1]):
        raise TrialError("the ISP returned a colour image, but the target is grey")
    image = image[..., 0] if shot.channels == 1 else np.broadcast_to(image, (height, width, 3))
    if border:
        image = padded(image, border)
    return [(image[window.slices] if window else image).copy() for window in shot.windows]


def call(isp: Isp, shot: Shot, params: Params, border: int) -> list[Image]:
    """Render one capture, and keep only the regions that are scored."""
    try:
        output = isp.render(shot.capture, params)
    except IsptuneError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(isp, CommandIsp):
            raise  # The command is a process of its own, so this is our trouble: a full disk, say.
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise TrialError(
            f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})"
        ) from error
    return regions_of(output, shot, border)


class Executor:
    """Calls the ISP in this process. Only a command can be timed out or stopped here."""

    def __init__(self, isp: Isp, border: int) -> None:
        self.isp = isp
        self.border = border

    def render(self, shot: Shot, params: Params, timeout: float) -> list[Image]:
        if isinstance(self.isp, CommandIsp):
            self.isp.timeout = timeout
        return call(self.isp, shot, params, self.border)

    def stop(self) -> None:
        if isinstance(self.isp, CommandIsp) and (pid := self.isp.pid):
            kill_tree(pid)


def _end_with(parent: int) -> None:
    """Make a worker process end when its parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class ProcessExecutor(Executor):
    """Calls the ISP in a process of its own, which is replaced after a crash or a hang."""

    _pool: Any = None

    def render(self, shot: Shot, params: Params, timeout: float) -> list[Image]:
        import loky

        if self._pool is None:
            self._pool = loky.ProcessPoolExecutor(1, initializer=_end_with, initargs=(os.getpid(),))
            self._pool.submit(type, self.isp).result()  # Starting up does not count against the time-out.
        try:
            return self._pool.submit(call, self.isp, shot, params, self.border).result(timeout)
        except (TimeoutError, loky.BrokenProcessPool) as error:
            self.stop()
            cause = (
                f"timed out after {timeout:g} s" if isinstance(error, TimeoutError) else "crashed its process"
            )
            raise TrialError(f"the ISP {cause}") from None

    def stop(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.shutdown(kill_workers=True)


class DaskExecutor(Executor):
    """Calls the ISP on any worker of a Dask cluster."""

    def __init__(self, isp: Isp, border: int, client: Any) -> None:
        super().__init__(isp, border)
        self.client = client

    def render(self, shot: Shot, params: Params, timeout: float) -> list[Image]:
        from distributed import CancelledError, KilledWorker

        # A worker ends a command itself, so the command's own time-out has to come first.
        patience = 2 * timeout if isinstance(self.isp, CommandIsp) else timeout
        future = self.client.submit(Executor(self.isp, self.border).render, shot, params, timeout, pure=False)
        try:
            return future.result(patience)
        except CancelledError:
            raise IsptuneError("isp.dask: the scheduler has gone; run the same command to resume") from None
        except (TimeoutError, KilledWorker) as error:
            future.cancel()
            if not self.client.nthreads():
                raise IsptuneError("isp.dask: no worker is left; run the same command to resume") from None
            cause = (
                f"timed out after {timeout:g} s" if isinstance(error, TimeoutError) else "crashed its worker"
            )
            raise TrialError(f"the ISP {cause}") from None

    def stop(self) -> None:
        self.client.close()
