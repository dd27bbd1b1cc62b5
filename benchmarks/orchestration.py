"""What Prefect adds to `dvc repro`, how its stock worker compares, and how long recovery takes.

python benchmarks/orchestration.py stages [--remote]
python benchmarks/orchestration.py workers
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
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import pairwise
from pathlib import Path

import httpx
import numpy as np
import psutil
from isptune.flows.service.processes import alive
from isptune.flows.workspace.clone import POOLS

from isptune.config.yamlfile import yaml_text
from isptune.workspace import create

STAGES = 6
STOCK_FLOW = """
from prefect import flow
from isptune.flows import stage as ours
from isptune.flows.workspace import clone

@flow(name="stage")
def stage(order: ours.WorkOrder):
    clone.CURRENT.set(clone.Clone.here())
    return ours.stage.fn(order)
"""
"""isptune's stage flow, as an entry point that a stock worker can load."""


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
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = psutil.Popen(["isptune", *words], cwd=folder, env=os.environ | env, **output)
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


def access(home: Path) -> list[str]:
    return [(home / ".prefect" / name).read_text().strip() for name in ("address", "credential")]


def worker(home: Path, clone: Path, *pools: str):
    address, credential = access(home)
    return running(clone, "worker", *pools, "--server", address, PREFECT_API_AUTH_STRING=credential)


def copying(pools: Sequence[str]) -> dict[str, object]:
    """A chain of stages that only copy a file, so that all of a run's time is overhead."""
    files = ["params.yaml", *(f"{number}.txt" for number in range(STAGES))]
    return {
        f"copy{n}": {"cmd": f"cp {a} {b}", "deps": [a], "outs": [b], "meta": {"pool": pools[n % len(pools)]}}
        for n, (a, b) in enumerate(pairwise(files))
    }


def stages(root: Path, remote: bool) -> None:
    chain = copying(POOLS)
    plain = timed(workspace(root, "plain", chain), "dvc", "repro")
    home = workspace(root, "home", chain)
    with ExitStack() as stack:
        stack.enter_context(
            running(home, "serve", "--port", "0", *(("--share", "--pools") if remote else ()))
        )
        if remote:
            stack.enter_context(worker(home, workspace(root, "away", chain), *POOLS))
        served = timed(home, "isptune", "run")
    assert (home / f"{STAGES - 1}.txt").exists()
    show("dvc repro", plain)
    show("isptune run", served)
    show(f"added for each of {STAGES} stages, the run's own start included", (served - plain) / STAGES)


def api(home: Path) -> httpx.Client:
    address, credential = access(home)
    return httpx.Client(
        base_url=f"{address}/api",
        auth=tuple(credential.split(":")),
        timeout=60,
        trust_env=False,
        event_hooks={"response": [httpx.Response.raise_for_status]},
    )


@contextmanager
def our_worker(home: Path) -> Iterator[psutil.Process]:
    with running(home, "worker", "cpu") as supervisor:
        yield next(p for p in supervisor.children() if "worker cpu" in " ".join(p.cmdline()))


@contextmanager
def stock_worker(home: Path) -> Iterator[psutil.Process]:
    """`prefect worker start`, polling as often as ours and with cancellation on, takes the `cpu` stages."""
    address, credential = access(home)
    settings = {
        "HOME": str(home / ".prefect"),
        "API_URL": f"{address}/api",
        "API_AUTH_STRING": credential,
        "WORKER_QUERY_SECONDS": "1",
        "WORKER_HEARTBEAT_SECONDS": "5",
        "WORKER_ENABLE_CANCELLATION": "true",
        "CLIENT_CSRF_SUPPORT_ENABLED": "false",
        "CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
        "SERVER_ANALYTICS_ENABLED": "false",
    }
    env = os.environ | {f"PREFECT_{name}": value for name, value in settings.items()} | {"DO_NOT_TRACK": "1"}
    (home / "stock_flow.py").write_text(STOCK_FLOW)
    words = ["prefect", "worker", "start", "--type", "process", "--pool", "stock"]
    with (home.parent / "stock.log").open("a") as log:
        process = psutil.Popen(words, cwd=home, env=env, stdout=log, stderr=log)
    try:
        with api(home) as server:
            wait(lambda: "started!" in Path(log.name).read_text())
            change = {
                "work_pool_name": "stock",
                "entrypoint": "stock_flow.py:stage",
                "path": str(home),
                "job_variables": {"working_dir": str(home), "command": "python -m prefect.engine"},
            }
            server.patch(
                f"/deployments/{server.get('/deployments/name/stage/cpu').json()['id']}", json=change
            )
        yield process
    finally:
        process.poll() is None and process.terminate()
        process.wait()


def survivors(home: Path, fault: Callable[[dict], object]) -> str:
    """What becomes of a stage's command and its child, and of its run, in the 20 s after a `fault`."""
    note = home / "pids"
    note.write_text("")
    hang = {"hang": {"cmd": f"sleep 3600 & echo $$ $! > {note}; wait"}}
    (home / "dvc.yaml").write_text(yaml_text({"stages": hang}))
    with api(home) as server, running(home, "run"):
        wait(lambda: note.read_text().endswith("\n"))
        processes = [psutil.Process(int(pid)) for pid in note.read_text().split()]
        flow_process = processes[0].parent()
        run = server.post("/flow_runs/filter", json={"sort": "EXPECTED_START_TIME_DESC", "limit": 1}).json()[
            0
        ]
        fault(run)
        time.sleep(20)
        left = [process for process in processes if alive(process)]
        state = server.get(f"/flow_runs/{run['id']}").json()["state_name"]
        for process in filter(alive, [flow_process, *left]):
            process.kill()
        server.post(f"/flow_runs/{run['id']}/set_state", json={"state": {"type": "CANCELLED"}, "force": True})
    return f"{len(left)} of its 2 processes still run, and the stage is {state}"


def workers(root: Path) -> None:
    """isptune's worker and Prefect's stock process worker, on one server and with the same stage flow."""
    home = workspace(root, "home", {})
    with running(home, "serve", "--port", "0", "--pools"), api(home) as server:

        def cancel(run: dict) -> None:
            server.post(f"/flow_runs/{run['id']}/set_state", json={"state": {"type": "CANCELLING"}})

        for name, start in (("isptune", our_worker), ("stock", stock_worker)):
            (home / "dvc.yaml").write_text(yaml_text({"stages": copying(["cpu"])}))
            (home / "params.yaml").write_text(f"worker: {name}")
            with start(home) as process:
                time.sleep(5)
                with running(home, "run") as run:
                    began = clocks()
                    assert not run.wait()
                    cpu = (clocks() - began)[1] / STAGES
                ends = [(home / f"{number}.txt").stat().st_mtime for number in range(STAGES)]
                show(f"{name}: a stage", np.array([np.median(np.diff(ends)), cpu]))
                print(f"{name}: cancelled: {survivors(home, cancel)}", flush=True)
                print(f"{name}: worker killed: {survivors(home, lambda _: process.kill())}", flush=True)


def fresh(folder: Path) -> None:
    """`folder` is up to date."""
    show("dvc repro", timed(folder, "dvc", "repro"))
    # Stages are not among the processes that it reaps, so its CPU time lacks theirs.
    show("isptune serve --once", timed(folder, "isptune", "serve", "--once"))
    with running(folder, "serve"):
        show("isptune run, with the server up", timed(folder, "isptune", "run"))


def faults(root: Path) -> None:
    """The time from a SIGKILL until the stage's command runs again, and from a lost server until it stops."""
    log = root / "starts"
    log.touch()
    os.environ["ISPTUNE_LOCKS"] = str(root / "locks")
    stage = {"hang": {"cmd": f"pwd >> {log} && sleep 3600", "meta": {"pool": "capture"}}}
    home, first, second = (workspace(root, name, stage) for name in ("home", "first", "second"))

    def started(count: int) -> float:
        return wait(lambda: len(log.read_text().splitlines()) >= count)

    with (
        running(home, "serve", "--port", "0", "--share", "--pools") as serve,
        worker(home, first, "capture") as machine,
    ):
        timed(home, "isptune", "run", "--detach")
        started(1)
        next(p for p in machine.children() if "worker capture" in " ".join(p.cmdline())).kill()
        print(f"worker killed, and started again in its clone: {started(2):.0f} s", flush=True)
        with worker(home, second, "capture") as spare:
            for process in [machine, *machine.children()]:
                process.kill()
            print(f"its machine gone, and another clone takes over: {started(3):.0f} s")
            time.sleep(1)
            (command,) = (p for p in spare.children(recursive=True) if p.name() == "sleep")
            server = next(p for p in serve.children() if "isptune server" in " ".join(p.cmdline()))
            server.suspend()
            print(f"server out of reach, until the stage stops: {wait(lambda: not alive(command)):.0f} s")
            server.resume()
    clones = [Path(line).relative_to(root).parts[0] for line in log.read_text().splitlines()]
    assert clones[:3] == ["first", "first", "second"], clones


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["stages", "workers", "fresh", "faults"])
    parser.add_argument("workspace", nargs="?", type=Path, default=Path())
    parser.add_argument("--remote", action="store_true", help="run the stages in another clone")
    args = parser.parse_args()
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as name:
        if args.what == "fresh":
            fresh(args.workspace)
        elif args.what == "stages":
            stages(Path(name), args.remote)
        elif args.what == "workers":
            workers(Path(name).resolve())
        else:
            faults(Path(name).resolve())


if __name__ == "__main__":
    main()
