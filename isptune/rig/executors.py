"""Places where one ISP call runs at a time: this process, a worker process, a command, a Dask cluster."""

import time
import uuid
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from isptune.capture import Image
from isptune.config.parameter import Params
from isptune.errors import IsptuneError, TrialError, described
from isptune.isps.base import Isp
from isptune.isps.command import CommandIsp
from isptune.isps.options import IspOptions
from isptune.isps.process import Terminated
from isptune.processes import worker_processes
from isptune.registry import resolve
from isptune.rig.shots import Shot, regions_of


def call(isp: Isp, shot: Shot, params: Params, options: IspOptions) -> list[Image]:
    """Render one capture, and keep only the regions that are scored."""
    try:
        output = isp.render(shot.capture, params)
    except (IsptuneError, Terminated):
        raise
    except (Exception, SystemExit) as error:
        if isinstance(isp, CommandIsp):
            raise  # The command is a process of its own, so this is our trouble: a full disk, say.
        raise TrialError(described(error)) from error
    return regions_of(output, shot, options)


class Executor:
    """Calls the ISP in this process. Only a command can be timed out or stopped here."""

    waited = 0.0
    """Seconds that the last call spent before the ISP started on it."""

    def __init__(self, isp: Isp, options: IspOptions) -> None:
        self.isp = isp
        self.options = options

    def render(self, shot: Shot, params: Params, timeout: float) -> list[Image]:
        if isinstance(self.isp, CommandIsp):
            self.isp.timeout, self.isp.shot = timeout, shot.values
        return call(self.isp, shot, params, self.options)

    def leave_at(self, shot: Shot, params: Params, timeout: float) -> None:
        """Give a camera the setting that it keeps. This comes after `stop`."""
        if isinstance(self.isp, CommandIsp):
            self.isp.timeout, self.isp.shot = timeout, shot.values
            self.isp.leave_at(shot.capture, params)

    def stop(self) -> None:
        if isinstance(self.isp, CommandIsp):
            self.isp.stop()


class ProcessExecutor(Executor):
    """Calls the ISP in a process of its own, which is replaced after a crash or a hang."""

    _pool: Any = None

    def render(self, shot: Shot, params: Params, timeout: float) -> list[Image]:
        began = time.perf_counter()
        if self._pool is None:
            self._pool = worker_processes(1)
            self._pool.submit(type, self.isp).result()
        self.waited = time.perf_counter() - began
        try:
            return self._pool.submit(call, self.isp, shot, params, self.options).result(timeout)
        except (TimeoutError, BrokenExecutor) as error:
            self.stop()
            cause = (
                f"timed out after {timeout:g} s" if isinstance(error, TimeoutError) else "crashed its process"
            )
            raise TrialError(f"the ISP {cause}") from None

    def stop(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.shutdown(kill_workers=True)


def dask_client(options: IspOptions, workers: int = 0) -> Any:
    """A new connection to the job's cluster, once that has so many workers."""
    try:
        client = resolve("distributed:Client")(options.dask, timeout=10, set_as_default=False)
        if workers:
            client.wait_for_workers(workers, timeout=60)
    except (OSError, ValueError) as error:
        raise IsptuneError(f"isp.dask: {str(error).splitlines()[0]}") from None
    return client


def _announced(event: str, executor: Executor, shot: Shot, params: Params, timeout: float) -> list[Image]:
    from distributed import Event

    Event(event).set()
    return executor.render(shot, params, timeout)


class DaskExecutor(Executor):
    """Calls the ISP on any worker of a Dask cluster. Time in the cluster's queue is not the call's."""

    def __init__(self, isp: Isp, options: IspOptions, client: Any, worker: str) -> None:
        """`worker` is the address of the one whose camera this executor sets back."""
        super().__init__(isp, options)
        self.client = client
        self.worker = worker

    def _check_workers(self) -> None:
        if not self.client.nthreads():
            raise IsptuneError("isp.dask: no worker is left; run the same command to resume") from None

    def render(self, shot: Shot, params: Params, timeout: float) -> list[Image]:
        from distributed import CancelledError, Event, KilledWorker

        began, started = time.perf_counter(), Event(uuid.uuid4().hex, self.client)
        local = Executor(self.isp, self.options)
        future = self.client.submit(_announced, started.name, local, shot, params, timeout, pure=False)
        try:
            while not started.wait(1) and not future.done():
                self._check_workers()
            started.clear()
            self.waited = time.perf_counter() - began
            # A worker ends a command itself, so the command's own time-out has to come first.
            return future.result(2 * timeout if isinstance(self.isp, CommandIsp) else timeout)
        except (TimeoutError, KilledWorker) as error:
            future.cancel()
            self._check_workers()
            cause = (
                f"timed out after {timeout:g} s" if isinstance(error, TimeoutError) else "crashed its worker"
            )
            raise TrialError(f"the ISP {cause}") from None
        except (CancelledError, OSError):
            if self.client.status == "running" and future.status == "error":
                raise
            raise IsptuneError("isp.dask: the scheduler has gone; run the same command to resume") from None

    def leave_at(self, shot: Shot, params: Params, timeout: float) -> None:
        from distributed import CancelledError, KilledWorker

        task = partial(Executor(self.isp, self.options).leave_at, shot, params, timeout)
        with dask_client(self.options) as client, suppress(CancelledError, KilledWorker, OSError):
            if self.worker in client.nthreads():
                return client.submit(task, workers=self.worker, pure=False).result(2 * timeout)
        raise IsptuneError(f"isp.dask: the worker {self.worker} does not answer")

    def stop(self) -> None:
        self.client.close()
