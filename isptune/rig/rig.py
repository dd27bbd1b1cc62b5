"""Rendering settings on samples: on one executor or many, with time-outs and retries."""

import os
import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from math import prod
from queue import Queue
from threading import Event
from typing import Self

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.errors import IsptuneError, TrialError
from isptune.io.images import wrong_scale
from isptune.isps.base import Isp
from isptune.isps.command import CommandIsp
from isptune.isps.options import IspOptions
from isptune.isps.parameters import build_space
from isptune.isps.process import unwinding_on_signals
from isptune.rig import lock as riglock
from isptune.rig.executors import DaskExecutor, Executor, ProcessExecutor, dask_client
from isptune.rig.shots import Shot, Smaller, shots
from isptune.rig.worker import NO_DELAY, Delay, Worker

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

    @property
    def cause(self) -> str | None:
        return str(self.error) if self.error else None

    @classmethod
    def joined(cls, calls: Iterable[Self]) -> Self:
        parts = list(calls)
        error = next((part.error for part in parts if part.error), None)
        images = [] if error else [image for part in parts for image in part.images]
        return cls(images, sum(part.seconds for part in parts), error)


class Rig:
    """Starts its executors, and takes its rigs, at the first call: a run that renders nothing needs none."""

    def __init__(
        self, isp: Isp | None, options: IspOptions, in_process: bool = False, start: Params | None = None
    ) -> None:
        """`isp` is None for a command. `in_process` holds unless `options` ask for workers or a time-out.

        A camera that keeps its setting is left at `start`.
        """
        self.isp = isp
        self.options = options
        self._start = start
        self.calls = 0
        """Frames that were asked for, without those that were discarded or retaken."""
        self._in_process = in_process and not options.workers and not options.timeout
        self._workers: list[Worker] = []
        self._free: Queue[Worker] = Queue()
        self._held = ExitStack()
        self._closed = Event()
        self._slowest: tuple[float, int] | None = None
        self._last_shot: Shot | None = None

    def _make_executors(self) -> list[Executor]:
        options = self.options
        if options.dask:
            isp, client = self.isp or CommandIsp(options), dask_client(options, options.workers or 1)
            threads = Counter(client.nthreads()).elements()
            return [DaskExecutor(isp, options, client, worker) for worker in threads]
        if options.rigs:
            locks = riglock.acquire(options.rigs)
            for lock in locks:
                self._held.callback(lock.release)
            return [Executor(CommandIsp(options, lock.rig, lock.started), options) for lock in locks]
        if self.isp is None:
            return [Executor(CommandIsp(options), options) for _ in range(options.workers or 1)]
        if self._in_process and not self.isp.slow:
            return [Executor(self.isp, options)]
        count = options.workers or ((os.cpu_count() or 1) if self.isp.slow else 1)
        return [ProcessExecutor(self.isp, options) for _ in range(count)]

    @property
    def width(self) -> int:
        """How many calls run at once."""
        if not self._workers:
            self._workers = [Worker(executor) for executor in self._make_executors()]
            self._held.callback(self._put_back)  # After the last call has ended, and while the rigs are held.
            self._calls = self._held.enter_context(ThreadPoolExecutor(len(self._workers)))
            self._trials = ThreadPoolExecutor(len(self._workers) + 1)
            self._held.callback(self._trials.shutdown, cancel_futures=True)
            for worker in self._workers:
                self._free.put(worker)
                self._held.callback(worker.executor.stop)
        return len(self._workers)

    def _put_back(self) -> None:
        shot = self._last_shot
        if not (self.options.apply and self._start and shot):
            return
        for worker in self._workers:
            try:
                worker.executor.leave_at(shot, self._start, self._timeout(shot))
            except IsptuneError as error:
                print(f"Note: The camera could not be set back to its start: {error}", file=sys.stderr)

    def in_flight(self, samples: Sequence[Sample]) -> int:
        """How many closed-loop trials to run at once. One, unless the job asks for workers."""
        if not (self.options.workers or self.options.rigs or self.options.dask) or self.width == 1:
            return 1
        return max(2, -(-self.width // len(shots(samples))))

    def _timeout(self, shot: Shot) -> float:
        if self.options.timeout or self._slowest is None:
            return self.options.timeout or FIRST_TIMEOUT
        seconds, then = self._slowest
        return round(max(LEAST_TIMEOUT, PATIENCE * seconds * max(1, prod(shot.size) / then)))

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
        if unstated and shot.capture.raw and self._slowest is None and not isinstance(error, Smaller):
            advice = "for a RAW file, set isp.input_format: dng or original"
            return TrialError(f"given a Bayer mosaic as a PNG ({advice}), {error}")
        return error

    def _call(
        self, worker: Worker, shot: Shot, params: Params, failed: Event, delay: Delay, retake: bool
    ) -> Rendered:
        self._last_shot = shot
        take = worker.take_sound if retake else worker.take
        error = None
        with worker.lock:
            began = time.perf_counter()
            for _ in range(1 + self.options.retries):
                if failed.is_set() or self._closed.is_set():
                    break
                self.calls += 1
                try:
                    images = take(shot, params, self._timeout(shot), delay)
                    self._check_scale(images, shot, params)
                except TrialError as caught:
                    error = self._explained(caught, shot)
                else:
                    seconds = time.perf_counter() - began - worker.executor.waited
                    self._slowest = max(self._slowest or (0, 0), (seconds, prod(shot.size)))
                    return Rendered(images, seconds)
        failed.set()  # The trial's other calls would be wasted.
        return Rendered([], time.perf_counter() - began, error)

    def render(
        self, params: Params, samples: Sequence[Sample], delay: Delay = NO_DELAY, retake: bool = False
    ) -> Rendered:
        """With `retake`, a frame that is blank, or is the last one again, is taken once more."""
        failed = Event()

        def on_any(shot: Shot) -> Rendered:
            worker = self._free.get()
            try:
                return self._call(worker, shot, params, failed, delay, retake)
            finally:
                self._free.put(worker)

        each = self._calls.map if self.width > 1 else map
        return Rendered.joined(each(on_any, shots(samples, self.options)))

    def submit(
        self, params: Params, samples: Sequence[Sample], delay: Delay = NO_DELAY, retake: bool = False
    ) -> Future[Rendered]:
        """Start `render`. With one executor it runs here and now, on the caller's own thread."""
        if self.width > 1:
            return self._trials.submit(self.render, params, samples, delay, retake)
        future: Future[Rendered] = Future()
        future.set_result(self.render(params, samples, delay, retake))
        return future

    def probe(self, params: Params, samples: Sequence[Sample], delay: Delay) -> Rendered:
        """Render for a check: always on the first executor, since rigs differ, and with no retake."""
        assert self.width
        failed, worker = Event(), self._workers[0]
        calls = shots(samples, self.options)
        return Rendered.joined(self._call(worker, shot, params, failed, delay, False) for shot in calls)

    def doubtful(self) -> bool:
        """Whether a frame has stayed blank or unchanged since this was last asked."""
        doubts = [worker.doubtful for worker in self._workers]
        for worker in self._workers:
            worker.doubtful = False
        return any(doubts)

    def __enter__(self) -> Self:
        self._held.enter_context(unwinding_on_signals())
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._held.close()
