"""One rig serves one run at a time, across runs and after crashes."""

import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from isptune.digest import digest
from isptune.errors import IsptuneError
from isptune.processes import alive

ORPHAN_WAIT = 600
BOOKED = "ISPTUNE_BOOKED_RIGS"
"""A JSON list of the rigs that a scheduler gave this stage. Others may be in use on other machines."""


def _folder() -> Path:
    """One that all of this machine's users share, as their temporary folders on Windows and macOS are not."""
    common = os.environ.get("PROGRAMDATA", "C:/ProgramData") if sys.platform == "win32" else "/tmp"
    return Path(os.environ.get("ISPTUNE_LOCKS") or Path(common, "isptune-rigs"))


class RigLock:
    """An OS file lock, which ends with its holder, and a note of a command that may outlive it."""

    def __init__(self, rig: str) -> None:
        self.rig = rig
        folder = _folder()
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            folder.chmod(0o777)  # Everyone on this machine shares its rigs.
        self._note = folder / f"{digest(rig)}.process"
        self._lock = FileLock(folder / f"{digest(rig)}.lock", mode=0o666, thread_local=False)

    def try_acquire(self) -> bool:
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            return False
        with suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
            pid, born = self._note.read_text().split()
            self._outwait(psutil.Process(int(pid)), float(born))
        return True

    def _outwait(self, orphan: psutil.Process, born: float) -> None:
        deadline = time.monotonic() + ORPHAN_WAIT
        while abs(orphan.create_time() - born) < 2 and alive(orphan):
            if time.monotonic() > deadline:
                self.release()
                raise IsptuneError(f"rig {self.rig!r}: process {orphan.pid} of a killed run still drives it")
            time.sleep(0.1)

    def started(self, pid: int) -> None:
        with suppress(psutil.NoSuchProcess, PermissionError):  # Windows keeps another user's note from us.
            self._note.unlink(missing_ok=True)
            with self._note.open("x") as note:
                note.write(f"{pid} {psutil.Process(pid).create_time()}")

    def release(self) -> None:
        self._lock.release()


def acquire(rigs: list[str]) -> list[RigLock]:
    """Take every one of `rigs` that is free, waiting until at least one is."""
    booked = json.loads(os.environ.get(BOOKED, "null"))
    locks = [RigLock(rig) for rig in rigs if booked is None or rig in booked]
    if not locks:
        raise IsptuneError(f"isp.rigs: none of them is among the booked rigs, {', '.join(booked)}")
    waiting = False
    while not (held := [lock for lock in locks if lock.try_acquire()]):
        if not waiting:
            print(f"Waiting for rig {' or '.join(rigs)}, which another run is using.", file=sys.stderr)
        waiting = True
        time.sleep(0.25)
    return held
