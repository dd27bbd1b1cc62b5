"""The real pipeline, first on one machine and then on several."""

import re
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from isptune.flows.workspace.checkout import Checkout

from isptune.config.yamlfile import read_yaml

pytestmark = pytest.mark.xdist_group("prefect")


def settings(calls):
    return [tuple(call["setting"]) for call in calls]


def assert_verdict(output, folder):
    evaluation = read_yaml(folder / "data" / "gain" / "evaluation.json")
    assert evaluation["status"] in output
    assert evaluation["verdict"] in output
    report = Path(re.search(r"Report: +(\S+)", output)[1])
    assert report.is_relative_to(folder)
    assert report.read_bytes() == (folder / "data" / "gain" / "report.html").read_bytes()
    assert f"Ship {report.parent / evaluation['ship']}" in output
    assert (report.parent / evaluation["ship"]).is_file()
    assert "gain/report.html" in (report.parent.parent / "index.html").read_text()


def reproduced(lab, folder):
    """The stages that `dvc repro` finds stale."""
    return re.findall(r"Running stage '(.*)'|Stage '(.*)' is cached", lab.run(folder, "dvc", "repro"))


@pytest.fixture(scope="module")
def local(lab, tuning):
    folder = tuning("local")
    output = lab.run(folder, "isptune", "serve", "--once", "--port", "0")
    calls = lab.events("calls")
    (lab.root / "calls").unlink()
    return folder, output, calls


def test_serve_once_runs_each_stage_in_its_pool(lab, local):
    folder, output, _ = local
    with closing(sqlite3.connect(folder / ".prefect" / "prefect.db")) as database:
        pools = database.execute(
            "select r.name, p.name from flow_run r join work_queue q on q.id = r.work_queue_id "
            "join work_pool p on p.id = q.work_pool_id "
            "where r.state_type = 'COMPLETED' and p.name != 'pipeline'"
        ).fetchall()
    declared = read_yaml(folder / "dvc.yaml")["stages"]
    idle = [f"{stage}@gain" for stage in ("align", "render", "train", "optimize")]  # They need no worker.
    assert sorted([*(name for name, _ in pools), *idle]) == sorted(read_yaml(folder / "dvc.lock")["stages"])
    for name, pool in pools:
        stage = declared[name.partition("@")[0]]
        assert pool == stage.get("do", stage)["meta"]["pool"]
    assert {pool for _, pool in pools} == {"cpu", "capture"}
    assert "gain: psnr: default" in output
    assert_verdict(output, folder)
    assert not [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(folder)]
    assert reproduced(lab, folder) == [("plan", "")]


def test_two_clones_and_a_killed_worker_give_the_local_result(
    lab, local, tuning, add_remote, server, bench, hold, monkeypatch
):
    folder, _, local_calls = local
    starter = add_remote(tuning("starter"))
    desk = server.worker(lab.clone(server.folder, "desk"), "cpu")
    run = lab.start(
        starter, *lab.portable, "run", "--server", server.address, ready="has started", **server.env
    )
    lab.until(lambda: len(set(settings(lab.events("calls")))) == 7 or run.poll() is not None)
    assert run.poll() is None, run.log.read_text()
    before = lab.events("calls")
    interrupted = psutil.Process(before[-1]["pid"])
    lab.child(bench, "isptune worker capture").kill()
    lab.until(lambda: lab.gone(interrupted))
    assert run.wait(1800) == 0, run.log.read_text()
    assert "refine@gain crashed" in run.log.read_text()
    assert_verdict(run.log.read_text(), starter)
    assert lab.stop(desk) == 0

    made, wanted = settings(lab.events("calls")), settings(local_calls)
    assert list(dict.fromkeys(made)) == list(dict.fromkeys(wanted))
    # The call that was cut short is made again. The defaults and the last trial are a check of the ISP.
    assert Counter(made) - Counter(wanted) <= Counter(settings([before[0], *before[-2:]]))
    best = (folder / "data" / "gain" / "best.yaml").read_text()
    assert (starter / "data" / "gain" / "best.yaml").read_text() == best

    third = lab.clone(starter, "third")
    lab.run(third, "dvc", "pull")
    assert (third / "data" / "gain" / "best.yaml").read_text() == best
    assert reproduced(lab, third) == [("plan", "")]

    # A run of one experiment does not reach the `index` stage, and its result still gets onto that page.
    index = starter / "data" / "index.html"
    page = index.read_text()
    index.unlink()
    index.write_text("an old verdict")
    name = re.search(r"Run (\S+) has started", run.log.read_text())[1]
    monkeypatch.chdir(starter)
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", lab.env["DVC_SITE_CACHE_DIR"])
    Checkout(starter).refresh_index()
    assert index.read_text() == page
    index.write_text("rewritten by a report")
    lab.run(starter, "isptune", "fetch", name, "--server", server.address, **server.env)
    assert index.read_text() == page
