import sys
import time

import numpy as np
import psutil
import pytest

from isptune.capture import Capture, Sample
from isptune.config.base import parse
from isptune.isps.build import build_isp
from isptune.isps.options import IspOptions
from isptune.isps.parameters import build_space
from isptune.rig.rig import Rig

pytestmark = pytest.mark.xdist_group("prefect")
IMAGES = np.random.default_rng(0).uniform(0.2, 0.8, (4, 24, 24, 3)).astype(np.float32)
SAMPLES = [
    Sample(name=str(n), scene=str(n), capture=Capture(image), target=image) for n, image in enumerate(IMAGES)
]


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster


def rig(**keys):
    options = parse(IspOptions, keys, "isp")
    return Rig(build_isp(options), options), build_space(options).defaults


def test_two_dask_workers_render_what_one_process_does(cluster):
    pytest.importorskip("bm3d")
    local, defaults = rig(builtin="bm3d", workers=1)
    spread, _ = rig(builtin="bm3d", dask=cluster.scheduler_address)
    with local, spread:
        expected, rendered = local.render(defaults, SAMPLES), spread.render(defaults, SAMPLES)
        assert spread.width == 2
    assert not np.array_equal(expected.images, IMAGES)
    assert np.array_equal(rendered.images, expected.images)


def test_a_command_that_hangs_on_a_worker_is_ended_there(lab, cluster):
    command = [sys.executable, "-c", "import time; time.sleep(3607)", "{params}", "{output}"]
    hanging, defaults = rig(
        command=command, parameters={"a": {"range": [0, 1]}}, timeout=3, dask=cluster.scheduler_address
    )
    with hanging:
        assert "timed out after 3 s" in str(hanging.render(defaults, SAMPLES[:1]).error)
    lab.until(
        lambda: not any(command[2] in (p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"]))
    )


def test_time_in_the_queue_is_not_the_calls(cluster):
    command = ["sh", "-c", 'cp "$0" "$1"', "{input}", "{output}", "{params}"]
    queued, defaults = rig(
        command=command, parameters={"a": {"range": [0, 1]}}, timeout=1, dask=cluster.scheduler_address
    )
    with queued, cluster.get_client() as client:
        assert queued.width == 2
        client.run(exec, "import isptune.rig.executors, imagecodecs", {})
        others = [client.submit(time.sleep, 2.5, pure=False, priority=9) for _ in range(2)]
        time.sleep(0.2)
        rendered = queued.render(defaults, SAMPLES[:1])
        assert any(future.done() for future in others)
    assert rendered.error is None
    assert rendered.seconds < 2
