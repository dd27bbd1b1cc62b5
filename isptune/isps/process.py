"""Running one command of an ISP, and ending it with all that it started."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from isptune.config.base import typed_path
from isptune.errors import IsptuneError, TrialError
from isptune.processes import kill_tree

LOG_TAIL = 4000
LOG_CAP = 8 << 20
LOG_CHECKS = 0.05
"""Seconds between two looks at the log's size."""


class Terminated(SystemExit):
    """A signal has asked isptune to end. An ISP's own `sys.exit` is only a failed trial."""


class _Signals(threading.local):
    held: list[int] | None = None
    """Those that came while a command was starting, and so could not have been ended yet."""


_signals = _Signals()


def _terminate(number: int, _: object = None) -> None:
    if _signals.held is None:
        raise Terminated(128 + number)
    _signals.held.append(number)


@contextmanager
def _holding_signals() -> Iterator[None]:
    held: list[int] = []
    _signals.held = held
    try:
        yield
    finally:
        _signals.held = None
        for number in held:
            _terminate(number)


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise SystemExit, so that commands are ended and their files removed.

    A signal that the program handles or ignores, as under nohup, is left alone.
    """
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    main = threading.current_thread() is threading.main_thread()
    taken = [number for number in numbers if main and signal.getsignal(number) == signal.SIG_DFL]

    for number in taken:
        signal.signal(number, _terminate)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def program(word: str, folder: Path) -> str:
    """The file that a command's first word means, the same on every system.

    Windows would look for `./isp.exe` from our own folder and for `python` beside our own program, and
    macOS has no `python`.
    """
    if "/" in word or "\\" in word:
        path = str(folder / typed_path(word))
        return shutil.which(path) or path
    if found := shutil.which(word) or shutil.which(word, path=folder):
        return os.path.abspath(found)  # noqa: PTH100 - resolving a link would leave a virtual environment.
    return sys.executable if word in ("python", "python3") else word


def _tail(log: IO[bytes]) -> bytes:
    log.seek(max(0, log.seek(0, os.SEEK_END) - LOG_TAIL))
    return log.read(LOG_TAIL)


def _wait(process: subprocess.Popen[bytes], timeout: float | None, log: IO[bytes]) -> bytes:
    """Wait for the process or the time-out, and return the end of the log, which is kept short."""
    # Popen's own time-out polls, which adds up to 50 ms a call.
    waiter = threading.Thread(target=process.wait, daemon=True)
    waiter.start()
    deadline, dropped = time.monotonic() + (timeout or float("inf")), b""
    while waiter.is_alive() and time.monotonic() < deadline:
        waiter.join(LOG_CHECKS)
        if os.fstat(log.fileno()).st_size > LOG_CAP:
            dropped = _tail(log)
            log.truncate(0)
    return (dropped + _tail(log))[-LOG_TAIL:]


def _start(words: list[str], folder: Path, log: IO[bytes]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            [program(words[0], folder), *words[1:]],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    except OSError as error:
        raise IsptuneError(f"isp.command: cannot run {words[0]!r}: {error.strerror}") from None


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        kill_tree(process.pid)
        process.wait()


def run_command(
    words: list[str], folder: Path, log_path: Path, timeout: float | None, started: Callable[[int], None]
) -> str:
    """Run a command in `folder` with no shell. The result is what it printed last, to end a message with."""
    # A file, not a pipe: a daemon that the command starts, such as adb's, would hold a pipe open.
    with log_path.open("a+b", buffering=0) as log, ExitStack() as running:
        log.truncate(0)
        with _holding_signals():
            process = _start(words, folder, log)
            running.callback(_end, process)
        started(process.pid)
        printed = _wait(process, timeout, log).decode(errors="replace").strip()
        status = process.returncode
    printed = printed and f"; it printed:\n{printed}"
    if status is None:
        raise TrialError(f"the command timed out after {timeout:g} s{printed}")
    if status:
        ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        raise TrialError(f"the command {ending}{printed}")
    return printed
