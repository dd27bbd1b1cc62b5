"""Keeping the server and the workers alive, and stopping them all."""

import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path

from isptune.errors import IsptuneError

from .processes import GRACE, ProcessGroups, end

MIN_UPTIME = 10
MAX_QUICK_EXITS = 5
"""A process that ends this often in a row, each time within MIN_UPTIME seconds, is not started again."""
MAX_LOG = 20_000_000
STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass
class Service:
    work: Callable[[], object]
    process: BaseProcess
    started: float
    quick_exits: int = 0


class Supervisor:
    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self.groups = ProcessGroups()
        self.services: dict[str, Service] = {}
        for number in STOPS:
            signal.signal(number, signal.default_int_handler)

    def log(self, name: str) -> Path:
        return self.logs / f"{name.replace(' ', '-')}.log"

    def start(self, name: str, work: Callable[[], object], quick_exits: int = 0) -> None:
        log = self.log(name)
        if log.exists() and log.stat().st_size > MAX_LOG:
            log.replace(log.with_suffix(".old"))
        process = self.groups.start(f"isptune {name}", work, log)
        self.services[name] = Service(work, process, time.monotonic(), quick_exits)

    def supervise(self, seconds: float | None, other: BaseProcess | None = None) -> None:
        """Wait `seconds`, or until a service or the `other` process ends. Start ended services again."""
        processes = [service.process for service in self.services.values()] + ([other] if other else [])
        deadline = None if seconds is None else time.monotonic() + seconds
        while all(process.is_alive() for process in processes):
            if deadline and time.monotonic() > deadline:
                return
            time.sleep(0.1)
        for name, service in list(self.services.items()):
            if service.process.is_alive():
                continue
            quick_exits = service.quick_exits + 1 if time.monotonic() - service.started < MIN_UPTIME else 0
            if quick_exits >= MAX_QUICK_EXITS:
                raise IsptuneError(f"the {name} keeps stopping; see {self.log(name)}")
            print(f"The {name} stopped, and starts again.", file=sys.stderr)
            self.stop(name)
            time.sleep(GRACE + 0.5)  # By then, all that it had started has gone too.
            self.start(name, service.work, quick_exits)

    def stop(self, *names: str) -> None:
        end(*(pid for name in names if (pid := self.services.pop(name).process.pid)))

    def restore_signals(self) -> None:
        """A second Ctrl-C ends this process at once, and the guards end the rest."""
        for number in STOPS:
            signal.signal(number, signal.SIG_DFL)
