"""Child processes that start at once and never outlive their parent.

Importing Prefect and DVC takes longer than many stages do, so it is done once and every process is a fork.
Only processes without threads fork. docs/benchmarks/orchestration.md compares this with Prefect's own worker.
"""

# mypy: disable-error-code="attr-defined"
# Windows lacks these calls, and never imports this file.

import gc
import multiprocessing
import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import psutil
from setproctitle import getproctitle, setproctitle

from isptune.processes import alive

getproctitle()  # It finds the command line through the environment, so it has to look before that changes.

STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
GRACE = 2
"""Seconds between SIGTERM and SIGKILL."""
GUARD = ["sh", "-c", f"trap '' TERM; read -r _; kill -s TERM 0; sleep {GRACE}; kill -s KILL 0"]
"""Ends its own process group when its input closes, which also happens if the parent is killed."""
FORK = multiprocessing.get_context("fork")


class ProcessGroups:
    """Starts children that end, with all that they have started, when this process does."""

    def __init__(self) -> None:
        self._theirs, self._ours = os.pipe()

    def close_in_fork(self) -> None:
        """Call this in a fork, whose copy of the pipe would keep the guards waiting."""
        if self._ours >= 0:
            os.close(self._ours)
        self._ours = -1

    def start(self, title: str, work: Callable[[], object], log: Path | None = None) -> BaseProcess:
        """Run `work` in a process group of its own, under a `title` for `ps`."""

        def child() -> None:
            os.setsid()
            self.close_in_fork()
            setproctitle(title)
            for number in STOPS:
                signal.signal(number, signal.SIG_DFL)
            quiet = subprocess.DEVNULL
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            subprocess.Popen(GUARD, stdin=self._theirs, stdout=quiet, stderr=quiet)
            if log:
                with log.open("ab") as file:
                    os.dup2(file.fileno(), 1)
                    os.dup2(file.fileno(), 2)
            work()

        gc.freeze()  # A collection in the fork would visit, and so copy, all that has been imported.
        process = FORK.Process(target=child)
        process.start()
        return process


def end(*leaders: int) -> None:
    """End the process groups of `leaders` and of their descendants, and return once they have gone."""
    groups, members = set(leaders), []
    for leader in leaders:
        with suppress(psutil.NoSuchProcess):
            members += [psutil.Process(leader), *psutil.Process(leader).children(recursive=True)]
    for member in members[:]:
        try:
            groups.add(os.getpgid(member.pid))
            if member.cmdline() == GUARD:
                members.remove(member)
        except (ProcessLookupError, psutil.NoSuchProcess):
            members.remove(member)
    groups.discard(os.getpgrp())  # A child is in ours for its first instant.
    for number in (signal.SIGTERM, signal.SIGKILL):
        for group in groups:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)
        for _ in range(GRACE * 50):
            if not any(map(alive, members)):
                break
            time.sleep(0.02)


class ForkServer:
    """A copy of this process from before it had threads, which forks once for each piece of work."""

    def __init__(self, work: Callable[[Any], object]) -> None:
        self._groups = ProcessGroups()
        self._requests, theirs = FORK.Pipe()
        FORK.Process(target=self._serve, args=(theirs, work)).start()
        theirs.close()

    def _serve(self, requests: Connection, work: Callable[[Any], object]) -> None:
        self._groups.close_in_fork()
        self._requests.close()
        setproctitle("isptune fork server")
        with suppress(EOFError):
            while True:
                while not requests.poll(0.2):
                    multiprocessing.active_children()  # Reaps: to DVC, a zombie still holds its locks.
                title, argument = requests.recv()
                requests.send(self._groups.start(title, partial(work, argument)).pid)

    def start(self, title: str, argument: Any) -> int:
        """Return the id of a process that leads its own group."""
        try:
            self._requests.send((title, argument))
            return self._requests.recv()
        except (EOFError, OSError):
            os._exit(1)  # The fork server was killed. The supervisor starts this worker again.
