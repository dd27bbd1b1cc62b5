import csv
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from isptune.cli import main
from isptune.config.yamlfile import read_yaml

os.environ.setdefault("DVC_NO_ANALYTICS", "1")
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
# A shell's background job ignores Ctrl-C, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
ROOT = Path(__file__).parent.parent


def pytest_xdist_auto_num_workers():
    """One more than there are cores, since the tests of servers and rigs mostly wait."""
    return len(psutil.Process().cpu_affinity()) + 1 if sys.platform == "linux" else None


def _absent(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")


@pytest.fixture(scope="session")
def shared():
    """The folder of real images."""
    folder = Path(os.environ.get("ISPTUNE_TEST_DATA", ROOT.parent / "shared" / "data"))
    return folder if folder.is_dir() else _absent(folder)


@pytest.fixture(scope="session")
def program():
    """Find a third-party program by name."""
    return lambda name: shutil.which(name) or _absent(name)


TOY_ISP = """
import json, os, sys, time
import numpy as np

def render(image, params):
    with open(os.path.join(os.path.dirname(__file__), "calls.log"), "a") as log:
        log.write(json.dumps(params) + "\\n")
    return np.clip(params["gain"] * image + params["lift"], 0, 1)

if __name__ == "__main__":
    np.save(sys.argv[2], render(np.load(sys.argv[1]), json.load(open(sys.argv[3]))))
"""


class Toy:
    """A folder with four scenes whose targets are 1.4 x input + 0.05, and an ISP that can do just that."""

    parameters = {"gain": {"range": [0.5, 2], "default": 1}, "lift": {"range": [0, 0.2], "default": 0}}

    def __init__(self, folder):
        self.folder = folder
        self.out = folder / "out"
        rng = np.random.default_rng(0)
        for scene in range(4):
            image = np.kron(rng.uniform(0.05, 0.55, (8, 8, 3)), np.ones((4, 4, 1))).astype(np.float32)
            np.save(folder / f"in{scene}.npy", image)
            np.save(folder / f"target{scene}.npy", 1.4 * image + 0.05)
        rows = [f"in{n}.npy,target{n}.npy,s{n},{'test' if n > 1 else 'train'}" for n in range(4)]
        (folder / "pairs.csv").write_text("\n".join(["input,target,scene,split", *rows]))
        (folder / "toy.py").write_text(TOY_ISP)

    def job(self, isp=None, **keys):
        isp = {"parameters": self.parameters} | ({"python": "toy:render"} if isp is None else isp)
        path = self.folder / "job.yaml"
        path.write_text(json.dumps({"data": {"manifest": "pairs.csv"}, "isp": isp, "budget": 15} | keys))
        return path

    def tune(self, isp=None, **keys):
        main(["tune", str(self.job(isp, **keys)), "--out", str(self.out)])
        return self.read("metrics.json")

    def error(self, isp=None, **keys):
        with pytest.raises(SystemExit) as stop:
            self.tune(isp, **keys)
        return str(stop.value)

    def read(self, name):
        return read_yaml(self.out / name)

    def trials(self):
        with (self.out / "trials.csv").open(newline="") as file:
            return list(csv.DictReader(file))

    def calls(self):
        log = self.folder / "calls.log"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


@pytest.fixture
def toy(tmp_path):
    folder = tmp_path / "a job's {folder}; here"
    folder.mkdir()
    return Toy(folder)
