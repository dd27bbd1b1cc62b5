"""Starting the server and the workers again when they die, and stopping them all."""

import math
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path

from isptune.errors import IsptuneError

from .processes import GRACE, STOPS, ProcessGroups, end

MIN_UPTIME = 10
MAX_QUICK_EXITS = 5
"""A process that ends this often in a row, each time within MIN_UPTIME seconds, is not started again."""
MAX_LOG = 20_000_000


@dataclass
class Service:
    work: Callable[[], object]
    process: BaseProcess
    started: float
    quick_exits: int


def _interrupt(*_: object) -> None:
    """A second signal ends this process at once, and its children then end themselves."""
    for number in STOPS:
        signal.signal(number, signal.SIG_DFL)
    raise KeyboardInterrupt


class Supervisor:
    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self.groups = ProcessGroups()
        self.services: dict[str, Service] = {}
        for number in STOPS:
            signal.signal(number, _interrupt)

    def log(self, name: str) -> Path:
        return self.logs / f"{name.replace(' ', '-')}.log"

    def start(self, name: str, work: Callable[[], object], quick_exits: int = 0) -> None:
        log = self.log(name)
        if log.exists() and log.stat().st_size > MAX_LOG:
            log.replace(log.with_suffix(".old"))
        process = self.groups.start(f"isptune {name}", work, log)
        self.services[name] = Service(work, process, time.monotonic(), quick_exits)

    def supervise(self, done: Callable[[], object], timeout: float = math.inf) -> bool:
        """Start ended services again until `done`. Return whether that was within the `timeout`."""
        deadline = time.monotonic() + timeout
        while not done():
            for name, service in list(self.services.items()):
                if not service.process.is_alive():
                    self._restart(name, service)
            if time.monotonic() > deadline:
                return False
            time.sleep(0.1)
        return True

    def _restart(self, name: str, service: Service) -> None:
        quick_exits = service.quick_exits + 1 if time.monotonic() - service.started < MIN_UPTIME else 0
        if quick_exits >= MAX_QUICK_EXITS:
            raise IsptuneError(f"the {name} keeps stopping; see {self.log(name)}")
        print(f"The {name} stopped, and starts again.", file=sys.stderr)
        self.stop(name)
        time.sleep(GRACE + 0.5)  # By then, all that it had started has gone too.
        self.start(name, service.work, quick_exits)

    def run(self, name: str, work: Callable[[], object], timeout: float = math.inf) -> bool:
        """Do `work` once, in a process of its own. Return whether it succeeded."""
        process = self.groups.start(f"isptune {name}", work)
        assert process.pid
        try:
            self.supervise(lambda: not process.is_alive(), timeout)
        finally:
            end(process.pid)
        return process.exitcode == 0

    def until_interrupted(self) -> None:
        with suppress(KeyboardInterrupt):
            self.supervise(lambda: False)
        print("Stopping.", flush=True)

    def stop(self, *names: str) -> None:
        end(*(pid for name in names if (pid := self.services.pop(name).process.pid)))
