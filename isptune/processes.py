"""Telling whether a process lives, and ending it with all that it started."""

import os
import signal
import threading
import time
from contextlib import suppress
from typing import Any

import psutil


def alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_tree(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                process.kill()


def _end_with(parent: int) -> None:
    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)  # On Windows, os.getppid() outlives the parent.
            while alive(process):
                time.sleep(0.5)
        for child in psutil.Process().children():
            kill_tree(child.pid)
        os._exit(1)

    # Ctrl-C is for the parent to act on. A result that it cut short would leave the parent reading for ever.
    signal.signal(signal.SIGINT, lambda *_: None)
    threading.Thread(target=watch, daemon=True).start()


def worker_processes(count: int) -> Any:
    """An executor that takes closures. Its processes, and all they started, end if this one is killed."""
    import loky

    return loky.ProcessPoolExecutor(count, initializer=_end_with, initargs=(os.getpid(),))
