"""A lab on loopback: an S3 server, a Prefect server, and clones that share nothing else."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest

from isptune.io.images import write_image
from isptune.workspace import create

HERE = Path(__file__).parent
PATIENCE = 300
WITHOUT_POSIX = """
import os, signal, sys
from isptune.cli import main

for name in "fork setsid killpg getpgid getpgrp pread symlink".split():
    delattr(os, name)
del signal.SIGHUP
sys.modules["setproctitle"] = sys.modules["isptune.flows.service.processes"] = None
main()
"""


class Lab:
    """Runs commands as a user would, and keeps track of what it starts."""

    portable = ("python", "-c", WITHOUT_POSIX)
    """The `isptune` command, without the calls that Windows lacks."""

    def __init__(self, root):
        self.root = root
        self.started = []
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "AWS_"))}
        self.env = inherited | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "LAB": str(root),
            "AWS_EC2_METADATA_DISABLED": "true",
            "DVC_SITE_CACHE_DIR": str(root / "site-cache"),
        }

    def _env(self, folder, more):
        # Each clone has rig locks of its own, as on a machine of its own.
        return self.env | {"ISPTUNE_LOCKS": str(self.root / "locks" / folder.name)} | more

    def run(self, folder, *words, ok=True, **env):
        done = subprocess.run(
            words,
            cwd=folder,
            env=self._env(folder, env),
            capture_output=True,
            text=True,
            timeout=3 * PATIENCE,
        )
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        return done.stdout + done.stderr

    def start(self, folder, *words, ready="Ctrl-C", **env):
        log = self.root / f"process-{len(self.started)}.log"
        with log.open("w") as file:
            process = psutil.Popen(words, cwd=folder, env=self._env(folder, env), stdout=file, stderr=file)
        process.log = log
        self.started.append(process)
        self.until(lambda: ready in log.read_text() or process.poll() is not None)
        assert ready in log.read_text(), log.read_text()
        return process

    def stop(self, process):
        if process.poll() is None:
            process.send_signal(signal.SIGINT)
        return process.wait(PATIENCE)

    def _logs(self):
        paths = [*self.root.glob("*.log"), *self.root.glob("*/.prefect/logs/*.log")]
        return "\n".join(f"--- {path}\n{path.read_text()[-600:]}" for path in sorted(paths))

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (found := condition()):
            assert time.monotonic() < deadline, f"timed out\n{self._logs()}"
            time.sleep(0.3)
        return found

    @staticmethod
    def child(process, title):
        return next(p for p in process.children(recursive=True) if " ".join(p.cmdline()).strip() == title)

    @staticmethod
    def gone(process):
        with suppress(psutil.NoSuchProcess):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        return True

    def workspace(self, name, kind):
        """A workspace from `isptune init`, with the files of the folder `kind` on top."""
        folder = self.root / name
        create(folder)
        shutil.copytree(HERE / kind, folder, dirs_exist_ok=True)
        self.run(folder, "git", "add", ".")
        return folder

    def clone(self, folder, name):
        self.run(folder, "git", "add", ".")
        author = ("-c", "user.name=test", "-c", "user.email=test@localhost")
        self.run(folder, "git", *author, "commit", "--allow-empty", "-m", "Share")
        self.run(self.root, "git", "clone", str(folder), name)
        return self.root / name

    def events(self, name):
        """The lines that a stage or an ISP has noted."""
        path = self.root / name
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


class Server:
    """The served workspace, and Prefect's REST API as its UI uses it."""

    def __init__(self, lab, folder, process):
        self.lab, self.folder, self.process = lab, folder, process
        self.address = (folder / ".prefect" / "address").read_text().strip()
        self.credential = (folder / ".prefect" / "credential").read_text().strip()
        self.env = {"PREFECT_API_AUTH_STRING": self.credential}
        auth = tuple(self.credential.split(":"))
        fresh = httpx.Limits(max_keepalive_connections=0)  # The server may have been replaced.
        self.http = httpx.Client(
            base_url=f"{self.address}/api", auth=auth, timeout=PATIENCE, limits=fresh, trust_env=False
        )

    def get(self, path):
        return self.http.get(path).raise_for_status().json()

    def post(self, path, **body):
        return self.http.post(path, json=body).raise_for_status().json()

    def start(self, deployment="pipeline/run", **parameters):
        known = self.get(f"/deployments/name/{deployment}")
        return self.post(f"/deployments/{known['id']}/create_flow_run", parameters=parameters)["id"]

    def ended(self, run):
        def state():
            now = self.get(f"/flow_runs/{run}")["state"]
            return now["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and now

        return self.lab.until(state)

    def children(self, run):
        return self.post(
            "/flow_runs/filter",
            flow_runs={"parent_flow_run_id": {"any_": [run]}},
            sort="EXPECTED_START_TIME_ASC",
        )

    def artifact(self, run, key):
        (found,) = self.post(
            "/artifacts/filter", artifacts={"flow_run_id": {"any_": [run]}, "key": {"any_": [key]}}
        )
        return found

    def worker(self, folder, *words):
        """Return once the server counts it as online."""
        process = self.lab.start(folder, "isptune", "worker", *words, "--server", self.address, **self.env)
        clone, pools = re.search(
            r"The clone (\S+) works for \S+ in (.+?)\.", process.log.read_text()
        ).groups()

        def online(pool):
            workers = self.post(f"/work_pools/{pool}/workers/filter")
            return any(w["name"].endswith(clone) and w["status"] == "ONLINE" for w in workers)

        self.lab.until(lambda: all(map(online, pools.split(", "))))
        return process


@pytest.fixture(scope="package")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"))
    yield lab
    for process in reversed(lab.started):
        lab.stop(process)


@pytest.fixture(scope="package")
def add_remote(lab):
    from moto.server import ThreadedMotoServer

    s3 = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    s3.start()
    address = f"http://127.0.0.1:{s3.get_host_and_port()[1]}"
    httpx.put(f"{address}/team", trust_env=False).raise_for_status()
    lab.env |= {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
    }

    def add(folder):
        with (folder / ".dvc" / "config").open("a") as config:
            config.write(
                f"    remote = team\n['remote \"team\"']\n    url = s3://team\n    endpointurl = {address}\n"
            )
        return folder

    yield add
    s3.stop()


@pytest.fixture(scope="package")
def server(lab, add_remote):
    """Serves the small pipeline, and has no workers for stages."""
    folder = add_remote(lab.workspace("served", "small"))
    process = lab.start(folder, "isptune", "serve", "--share", "--port", "0", "--patience", "20", "--pools")
    return Server(lab, folder, process)


@pytest.fixture(scope="package")
def bench(lab, server):
    """A capture worker in a clone of its own."""
    return server.worker(lab.clone(server.folder, "bench"), "capture")


@pytest.fixture
def hold(lab):
    """While this file exists, capture stages wait."""
    (lab.root / "shots").unlink(missing_ok=True)
    path = lab.root / "hold"
    path.touch()
    yield path
    path.unlink(missing_ok=True)


@pytest.fixture(scope="package")
def tuning(lab):
    """Make a workspace with the real pipeline and a small job, whose pictures DVC tracks."""
    first = lab.workspace("tuning", "tuning")
    rows = ["input,target,scene"]
    for number in range(2):
        target = np.random.default_rng(number).uniform(0.2, 0.8, (32, 32, 3)).astype(np.float32)
        write_image(first / "data" / "pairs" / f"in{number}.png", target / 1.6)
        write_image(first / "data" / "pairs" / f"out{number}.png", target)
        rows.append(f"in{number}.png,out{number}.png,{number}")
    (first / "data" / "pairs" / "pairs.csv").write_text("\n".join(rows))
    lab.run(first, "dvc", "add", "data/pairs")
    return lambda name: shutil.copytree(first, lab.root / name)
