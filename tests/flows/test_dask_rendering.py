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


def local_cluster(workers):
    return pytest.importorskip("distributed").LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2) as cluster:
        yield cluster


def rig(**keys):
    options = parse(IspOptions, keys, "isp")
    defaults = build_space(options).defaults
    return Rig(build_isp(options), options, start=defaults), defaults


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


def test_each_workers_camera_is_left_at_its_starting_values(cluster, tmp_path):
    cameras, _ = rig(
        apply=["sh", "-c", 'echo "$0" >> "$1/camera-$PPID"', "{gain}", str(tmp_path)],
        command=["sh", "-c", 'sleep 0.3; cp "$0" "$1"', "{input}", "{output}"],
        parameters={"gain": {"range": [0, 9], "default": 2, "type": "int"}},
        dask=cluster.scheduler_address,
    )
    with cameras:
        assert cameras.render({"gain": 7}, SAMPLES).error is None
    sent = [file.read_text().split() for file in tmp_path.glob("camera-*")]
    assert [each[-1] for each in sent] == ["2", "2"]
    assert sum(each.count("7") for each in sent) == len(SAMPLES)


def test_a_camera_whose_worker_has_gone_is_named_at_once(capsys):
    with local_cluster(1) as own:
        camera, _ = rig(
            apply=["true", "{gain}"],
            command=["cp", "{input}", "{output}"],
            parameters={"gain": {"range": [0, 9]}},
            dask=own.scheduler_address,
        )
        with camera:
            assert camera.render({"gain": 7}, SAMPLES[:1]).error is None
            own.sync(own.workers[0].close)
    assert "could not be set back to its start: isp.dask: the worker tcp://" in capsys.readouterr().err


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
