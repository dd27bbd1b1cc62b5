"""Rendering settings on samples: on one executor or many, with time-outs and retries."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from queue import Queue
from threading import Event, Lock
from typing import Self

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.errors import IsptuneError, TrialError
from isptune.io.images import wrong_scale
from isptune.isps.base import Isp
from isptune.isps.command import CommandIsp
from isptune.isps.options import IspOptions
from isptune.isps.parameters import build_space
from isptune.registry import resolve
from isptune.rig import lock as riglock
from isptune.rig.executors import DaskExecutor, Executor, ProcessExecutor, Shot, shots
from isptune.rig.journal import Record

FIRST_TIMEOUT = 3600.0
LEAST_TIMEOUT = 60.0
PATIENCE = 30
"""With no stated time-out, a call is given this many times the slowest call so far."""


@dataclass(frozen=True)
class Rendered:
    """One setting on some samples: an image for each, or the reason why not."""

    images: list[Image]
    seconds: float
    error: TrialError | None = None

    def record(self, params: Params, samples: list[int] | None = None) -> Record:
        return Record(params, self.seconds, str(self.error) if self.error else None, samples)


class Rig:
    """Starts its executors, and takes its rigs, at the first call: a run that renders nothing needs none."""

    def __init__(
        self,
        isp: Isp | None,
        options: IspOptions,
        in_process: bool = False,
        after_call: Callable[[], None] = lambda: None,
    ) -> None:
        """`isp` is None for a command. `in_process` holds unless `options` ask for workers or a time-out."""
        self._after_call = after_call
        self.isp = isp
        self.options = options
        self._in_process = in_process and not options.workers and not options.timeout
        self._executors: list[Executor] = []
        self._locks: list[riglock.RigLock] = []
        self._free: Queue[Executor] = Queue()
        self._closed = Event()
        self._noting = Lock()
        self._slowest: tuple[float, int] | None = None

    def _make_executors(self) -> list[Executor]:
        options, border = self.options, self.options.border
        if options.dask:
            try:
                client = resolve("distributed:Client")(options.dask, timeout=10, set_as_default=False)
                client.wait_for_workers(options.workers or 1, timeout=60)
            except (OSError, ValueError) as error:
                raise IsptuneError(f"isp.dask: {str(error).splitlines()[0]}") from None
            isp = self.isp or CommandIsp(options)
            return [DaskExecutor(isp, border, client) for _ in range(sum(client.nthreads().values()))]
        if options.rigs:
            self._locks = riglock.acquire(options.rigs)
            return [Executor(CommandIsp(options, lock.rig, lock.started), border) for lock in self._locks]
        if self.isp is None:
            return [Executor(CommandIsp(options), border) for _ in range(options.workers or 1)]
        if self._in_process and not self.isp.slow:
            return [Executor(self.isp, border)]
        count = options.workers or ((os.cpu_count() or 1) if self.isp.slow else 1)
        return [ProcessExecutor(self.isp, border) for _ in range(count)]

    @property
    def width(self) -> int:
        """How many calls run at once."""
        if not self._executors:
            self._executors = self._make_executors()
            for executor in self._executors:
                self._free.put(executor)
            self._calls = ThreadPoolExecutor(len(self._executors))
            self._trials = ThreadPoolExecutor(len(self._executors) + 1)
        return len(self._executors)

    def in_flight(self, samples: Sequence[Sample]) -> int:
        """How many closed-loop trials to run at once. One, unless the job asks for workers."""
        if not (self.options.workers or self.options.rigs or self.options.dask) or self.width == 1:
            return 1
        return max(2, -(-self.width // len(shots(samples))))

    def _timeout(self, pixels: int) -> float:
        if self.options.timeout or self._slowest is None:
            return self.options.timeout or FIRST_TIMEOUT
        seconds, then = self._slowest
        return round(max(LEAST_TIMEOUT, PATIENCE * seconds * max(1, pixels / then)))

    def _check_scale(self, images: list[Image], shot: Shot, params: Params) -> None:
        """Only the starting values are judged, since a wild setting may overshoot by any amount."""
        for image in images:
            cause = wrong_scale(image, hdr=False)
            if cause and (shot.capture.image <= 1).all() and params == build_space(self.options).defaults:
                raise TrialError(f"its output {cause}")

    def _explained(self, error: TrialError, shot: Shot) -> TrialError:
        """Add the likely cause where a command has never worked on a mosaic in the default format."""
        options = self.options
        unstated = options.command and "input_format" not in options.model_fields_set
        if unstated and shot.capture.raw and self._slowest is None:
            advice = "for a RAW file, set isp.input_format: dng or original"
            return TrialError(f"given a Bayer mosaic as a PNG ({advice}), {error}")
        return error

    def _call(self, shot: Shot, params: Params, failed: Event) -> Rendered:
        pixels = shot.size[0] * shot.size[1]
        executor = self._free.get()
        began = time.perf_counter()
        error = None
        try:
            for _ in range(1 + self.options.retries):
                if failed.is_set() or self._closed.is_set():
                    break
                try:
                    images = executor.render(shot, params, self._timeout(pixels))
                    self._check_scale(images, shot, params)
                except TrialError as caught:
                    error = self._explained(caught, shot)
                else:
                    seconds = time.perf_counter() - began
                    self._slowest = max(self._slowest or (0, 0), (seconds, pixels))
                    return Rendered(images, seconds)
            failed.set()  # The trial's other calls would be wasted.
            return Rendered([], time.perf_counter() - began, error)
        finally:
            self._free.put(executor)
            with self._noting:
                self._after_call()

    def render(self, params: Params, samples: Sequence[Sample]) -> Rendered:
        failed = Event()
        each = self._calls.map if self.width > 1 else map
        parts = list(each(lambda shot: self._call(shot, params, failed), shots(samples)))
        error = next((part.error for part in parts if part.error), None)
        images = [] if error else [image for part in parts for image in part.images]
        return Rendered(images, sum(part.seconds for part in parts), error)

    def submit(self, params: Params, samples: Sequence[Sample]) -> Future[Rendered]:
        """Start a trial. With one executor it runs here and now, on the caller's own thread."""
        if self.width > 1:
            return self._trials.submit(self.render, params, samples)
        future: Future[Rendered] = Future()
        future.set_result(self.render(params, samples))
        return future

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        for executor in self._executors:
            executor.stop()
        if self._executors:
            self._trials.shutdown(cancel_futures=True)
            self._calls.shutdown()
        for lock in self._locks:
            lock.release()
