"""What Prefect adds to `dvc repro`, and how long recovery takes. Everything runs on loopback.

python benchmarks/orchestration.py stages [--remote]
python benchmarks/orchestration.py fresh WORKSPACE
python benchmarks/orchestration.py faults
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import psutil
from isptune.flows.workspace.clone import POOLS

from isptune.config.yamlfile import yaml_text
from isptune.workspace import create

STAGES = 6


def clocks() -> np.ndarray:
    """Wall time, and the CPU time of all processes below this one, living or reaped."""
    cpu = sum(psutil.Process().cpu_times()[2:4])
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            cpu += sum(process.cpu_times()[:4])
    return np.array([time.perf_counter(), cpu])


def timed(folder: Path, *words: str) -> np.ndarray:
    began = clocks()
    subprocess.run(words, cwd=folder, check=True, capture_output=True)
    return clocks() - began


def show(label: str, seconds: np.ndarray) -> None:
    print(f"{label}: {seconds[0]:.1f} s, CPU {seconds[1]:.1f} s, load {os.getloadavg()[0]:.1f}", flush=True)


def wait(condition: Callable[[], bool]) -> float:
    began = time.perf_counter()
    while not condition():
        if time.perf_counter() - began > 600:
            sys.exit("timed out")
        time.sleep(0.1)
    return time.perf_counter() - began


@contextmanager
def running(folder: Path, *words: str, **env: str) -> Iterator[psutil.Popen]:
    process = psutil.Popen(["isptune", *words], cwd=folder, stdout=subprocess.PIPE, env=os.environ | env)
    try:
        next(line for line in process.stdout if b"Ctrl-C" in line)
        yield process
    finally:
        if process.poll() is None:
            process.send_signal(signal.SIGINT)
        process.wait()


def workspace(root: Path, name: str, stages: dict[str, object]) -> Path:
    create(root / name)
    (root / name / "dvc.yaml").write_text(yaml_text({"stages": stages}))
    with (root / name / ".dvc" / "config").open("a") as config:
        config.write(f"    remote = team\n['remote \"team\"']\n    url = {root / 'remote'}\n")
    return root / name


def worker(home: Path, clone: Path, *pools: str):
    address, credential = (
        (home / ".prefect" / name).read_text().strip() for name in ("address", "credential")
    )
    return running(clone, "worker", *pools, "--server", address, PREFECT_API_AUTH_STRING=credential)


def stages(root: Path, remote: bool) -> None:
    """A chain of stages that only copy a file, so that all of a run's time is overhead."""
    files = ["params.yaml", *(f"{number}.txt" for number in range(STAGES))]
    chain = {
        f"copy{n}": {"cmd": f"cp {a} {b}", "deps": [a], "outs": [b], "meta": {"pool": POOLS[n % 3]}}
        for n, (a, b) in enumerate(pairwise(files))
    }
    plain = timed(workspace(root, "plain", chain), "dvc", "repro")
    home = workspace(root, "home", chain)
    with ExitStack() as stack:
        stack.enter_context(
            running(home, "serve", "--port", "0", *(("--share", "--pools") if remote else ()))
        )
        if remote:
            stack.enter_context(worker(home, workspace(root, "away", chain), *POOLS))
        served = timed(home, "isptune", "run")
    assert (home / files[-1]).exists()
    show("dvc repro", plain)
    show("isptune run", served)
    show(f"added for each of {STAGES} stages, the run's own start included", (served - plain) / STAGES)


def fresh(folder: Path) -> None:
    """`folder` is up to date."""
    show("dvc repro", timed(folder, "dvc", "repro"))
    # Stages are not among the processes that it reaps, so its CPU time lacks theirs.
    show("isptune serve --once", timed(folder, "isptune", "serve", "--once"))
    with running(folder, "serve"):
        show("isptune run, with the server up", timed(folder, "isptune", "run"))


def faults(root: Path) -> None:
    """The time from a SIGKILL until the stage's command runs again."""
    log = root / "starts"
    log.touch()
    os.environ["ISPTUNE_LOCKS"] = str(root / "locks")
    stage = {"hang": {"cmd": f"pwd >> {log} && sleep 3600", "meta": {"pool": "capture"}}}
    home, first, second = (workspace(root, name, stage) for name in ("home", "first", "second"))

    def started(count: int) -> float:
        return wait(lambda: len(log.read_text().splitlines()) >= count)

    with (
        running(home, "serve", "--port", "0", "--share", "--pools"),
        worker(home, first, "capture") as machine,
    ):
        timed(home, "isptune", "run", "--detach")
        started(1)
        next(p for p in machine.children() if "worker capture" in " ".join(p.cmdline())).kill()
        print(f"worker killed, and started again in its clone: {started(2):.0f} s", flush=True)
        with worker(home, second, "capture"):
            for process in [machine, *machine.children()]:
                process.kill()
            print(f"its machine gone, and another clone takes over: {started(3):.0f} s")
    clones = [Path(line).relative_to(root).parts[0] for line in log.read_text().splitlines()]
    assert clones == ["first", "first", "second"], clones


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["stages", "fresh", "faults"])
    parser.add_argument("workspace", nargs="?", type=Path, default=Path())
    parser.add_argument("--remote", action="store_true", help="run the stages in another clone")
    args = parser.parse_args()
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as name:
        if args.what == "fresh":
            fresh(args.workspace)
        elif args.what == "stages":
            stages(Path(name), args.remote)
        else:
            faults(Path(name).resolve())


if __name__ == "__main__":
    main()
