"""Runs of a one-stage pipeline, through a real server and real workers."""

import json
import re
import signal
import stat
from pathlib import Path
from urllib.parse import urljoin

import httpx
import psutil
import pytest

pytestmark = pytest.mark.xdist_group("prefect")


def started(lab, count=1):
    """Wait until so many stages have started, and return what they noted."""
    return lab.until(
        lambda: len(s := [e for e in lab.events("shots") if e["event"] == "start"]) >= count and s
    )


@pytest.fixture(scope="module", autouse=True)
def unserved(server):
    """A run that waits for a gpu worker while the other tests go on."""
    return server.start(experiments=["network"], seed=1)


def test_the_server_is_private(server):
    listening = [
        c.laddr.ip for p in server.process.children(True) for c in p.net_connections() if c.status == "LISTEN"
    ]
    assert set(listening) == {"127.0.0.1"}
    assert stat.S_IMODE((server.folder / ".prefect" / "credential").stat().st_mode) == 0o600
    assert server.credential not in server.process.log.read_text()
    with httpx.Client(base_url=f"{server.address}/api", trust_env=False) as stranger:
        assert stranger.post("/flow_runs/filter").status_code == 401
        assert stranger.post("/flow_runs/filter", auth=("isptune", "guess")).status_code == 401
        for origin, status in (("https://example.com", 400), (server.address, 200)):
            asking = {"Origin": origin, "Access-Control-Request-Method": "POST"}
            assert stranger.options("/flow_runs/filter", headers=asking).status_code == status
    assert server.get("/admin/settings")["server"]["analytics_enabled"] is False


def test_the_nightly_schedule_is_off_and_forms_follow_params(lab, server):
    def nightly():
        return server.get("/deployments/name/pipeline/nightly")

    def choices():
        return nightly()["parameter_openapi_schema"]["properties"]["experiments"]["items"]["enum"]

    (schedule,) = nightly()["schedules"]
    assert (schedule["schedule"]["cron"], schedule["active"]) == ("0 2 * * *", False)
    assert choices() == ["camera", "network", "pair"]
    mine = {"schedule": {"cron": "0 3 29 2 *"}, "active": True}
    server.http.patch(
        f"/deployments/{nightly()['id']}/schedules/{schedule['id']}", json=mine
    ).raise_for_status()
    with (server.folder / "params.yaml").open("a") as params:
        params.write("  added: {pool: capture, tag: plain, budget: 1, seed: 0}\n")
    lab.until(lambda: "added" in choices())
    assert [(s["schedule"]["cron"], s["active"]) for s in nightly()["schedules"]] == [("0 3 29 2 *", True)]


def test_edits_succeed_while_workers_poll(server, bench):
    """Prefect's own SQLite settings answer about one in ten of these with 503."""
    deployment = server.get("/deployments/name/pipeline/run")["id"]
    later = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2099-01-01T00:00:00Z"}}
    for _ in range(30):
        run = server.post(f"/deployments/{deployment}/create_flow_run", state=later)
        assert server.http.delete(f"/flow_runs/{run['id']}").status_code == 204


def test_typed_text_reaches_no_command(server):
    with pytest.raises(httpx.HTTPStatusError):
        server.start(budget="many")
    values = {"$(touch made)": "is not a plain word", "other": "would change a command"}
    runs = {server.start(experiments=["camera"], overrides=[{"key": "tag", "value": v}]): v for v in values}
    for run, value in runs.items():
        assert values[value] in server.ended(run)["message"]
        assert not server.children(run)


def test_a_run_from_the_ui(lab, server, bench, program):
    from playwright.sync_api import sync_playwright

    params = (server.folder / "params.yaml").read_bytes()
    deployment = server.get("/deployments/name/pipeline/run")["id"]
    quiet = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    quiet += ["--disable-component-update", "--disable-sync"]
    elsewhere = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=quiet)
        page = browser.new_page(viewport={"width": 1280, "height": 1100}, reduced_motion="reduce")
        page.set_default_timeout(120_000)
        page.route(
            lambda url: not url.startswith(server.address),
            lambda r: (elsewhere.append(r.request.url), r.abort()),
        )
        page.goto(server.address)
        page.locator("input[type=password]").fill(server.credential)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Deployments").first.wait_for()
        page.goto(f"{server.address}/deployments/deployment/{deployment}/run")
        page.get_by_role("button", name="Select experiments").click()
        page.get_by_role("option", name="camera").click()
        page.keyboard.press("Escape")
        page.get_by_role("spinbutton", name="budget").fill("7")
        page.get_by_role("button", name="Add item").click()
        page.get_by_role("textbox", name="key").fill("seed")
        page.get_by_role("textbox", name="value").fill("41")
        page.screenshot(path=lab.root / "form.png")
        with page.expect_response("**/create_flow_run") as created:
            page.get_by_role("button", name="Submit").click()
        run = created.value.json()
        assert server.ended(run["id"])["type"] == "COMPLETED"
        page.goto(f"{server.address}/runs/flow-run/{run['id']}")
        page.get_by_text("camera: Better", exact=True).wait_for()
        assert "\\n" not in page.get_by_text("Finished in state Completed").inner_text()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("Verdict, report, file to ship").click()
        page.get_by_role("cell", name="27.041").wait_for()
        page.screenshot(path=lab.root / "summary.png")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download shipped.json").click()
        assert json.loads(download.value.path().read_text())["seed"] == 41
        page.get_by_role("link", name="Open the report").click()
        page.get_by_role("heading", name="Seed 41").wait_for()
        assert page.title() == "No password here"
        browser.close()
    assert not elsewhere
    assert (server.folder / "params.yaml").read_bytes() == params

    mine = lab.clone(server.folder, "mine")
    fetch = (*lab.portable, "fetch", run["name"], "--server", server.address)
    assert "params.yaml differs" in lab.run(mine, *fetch, ok=False, **server.env)
    said = lab.run(mine, *fetch, "--out", "result", **server.env)
    assert "camera: Better. PSNR" in said
    assert str(mine / "result/data/camera/report.html") in said
    assert json.loads((mine / "result/data/camera/metrics.json").read_text())["tuned"]["psnr"] == 27.041
    assert "up to date" in lab.run(mine / "result", "dvc", "status", "shoot@camera")


def linked(server, run, label):
    """What a link in a run's summary gives someone who has no password."""
    address = re.search(rf"\[{label}.*?\]\((.*?)\)", server.artifact(run, "summary")["data"])[1]
    return httpx.get(urljoin(server.address, address), trust_env=False).raise_for_status()


@pytest.fixture(scope="module")
def two_runs(server, bench):
    """They have the same form values, and params.yaml changes between them."""
    params = server.folder / "params.yaml"
    before, runs = params.read_text(), []
    for text in (before.replace("seed: 0}", "seed: 51}", 1), before):
        params.write_text(text)
        runs.append(server.start(experiments=["camera"], budget=5))
        assert server.ended(runs[-1])["type"] == "COMPLETED"
    return runs


def test_a_finished_run_keeps_its_own_results(server, two_runs):
    for run, seed in zip(two_runs, (51, 0), strict=True):
        assert linked(server, run, "Download").json()["seed"] == seed
        assert f"Seed {seed}" in linked(server, run, "Open the report").text
        report = Path(re.search(r"Report: (\S+)", server.ended(run)["message"])[1])
        assert f"Seed {seed}" in report.read_text()
        assert not report.with_name("journal").exists()


def test_results_are_found_only_by_their_links(server, two_runs):
    own = linked(server, two_runs[0], "Download").url.path.removesuffix("data/camera/shipped.json")
    for path in ("/results/", own, f"{own}%2e%2e/%2e%2e/credential"):
        assert httpx.get(server.address + path, trust_env=False).status_code == 404


def test_a_cancel_after_the_end_leaves_the_run_completed(server, two_runs):
    before = server.ended(two_runs[0])
    late = server.post(f"/flow_runs/{two_runs[0]}/set_state", state={"type": "CANCELLING"}, force=True)
    assert late["state"]["type"] == "CANCELLING"
    after = server.ended(two_runs[0])
    assert (after["name"], after["message"]) == ("Completed", before["message"])


def test_a_sweep_keeps_its_runs_apart_and_takes_turns_on_the_rig(lab, server, bench, hold):
    params = (server.folder / "params.yaml").read_bytes()
    second = server.worker(lab.clone(server.folder, "second"), "capture", "--rig", "right")
    sweep = server.start("sweep/run", experiments=["camera"], axes=[{"key": "seed", "values": ["21", "22"]}])
    started(lab)

    def one_waits():
        logs = server.post(
            "/logs/filter", logs={"flow_run_id": {"any_": [r["id"] for r in server.children(sweep)]}}
        )
        return any("waits for rig default" in log["message"] for log in logs)

    lab.until(one_waits)
    # Meanwhile, an experiment with two other rigs gets both, in the clone to which one of them is attached.
    pair = server.start(experiments=["pair"], seed=23)
    assert json.loads(started(lab, 2)[1]["rigs"]) == ["left", "right"]
    assert "/second/" in started(lab, 2)[1]["folder"]

    hold.unlink()
    assert [server.ended(run)["type"] for run in (sweep, pair)] == ["COMPLETED"] * 2
    shots = [shot for shot in lab.events("shots") if shot["seed"] != 23]
    assert [shot["event"] for shot in shots] == ["start", "end", "start", "end"]
    assert shots[0]["folder"] != shots[2]["folder"]
    assert not any(shot["credential"] for shot in shots)
    table = server.artifact(sweep, "sweep")["data"]
    assert "| 21 | camera | psnr | 20 | 21.021 | Better |" in table
    assert "| 22 | camera | psnr | 20 | 21.022 |" in table
    assert (server.folder / "params.yaml").read_bytes() == params
    assert not (server.folder / "data" / "camera").exists()
    assert lab.stop(second) == 0


def test_a_stage_resumes_after_it_and_the_server_are_killed(lab, server, bench, hold):
    run = server.start(experiments=["camera"], seed=31)
    (first,) = started(lab)
    helper = psutil.Process(first["pids"][1])
    old = lab.child(server.process, "isptune server")
    old.kill()
    lab.until(lambda: lab.gone(old))
    psutil.Process(first["pids"][0]).kill()
    second = started(lab, 2)[1]
    hold.unlink()
    assert (second["folder"], second["earlier"]) == (first["folder"], 2)
    assert lab.gone(helper)
    assert server.ended(run)["type"] == "COMPLETED"
    assert [child["state_type"] for child in server.children(run)] == ["CRASHED", "COMPLETED"]


def test_a_failing_stage_is_not_retried_and_its_log_is_in_the_ui(lab, server, bench):
    run = server.start(experiments=["camera"], budget=13)
    assert server.ended(run)["message"] == "shoot@camera: error: the lens cap is on"
    (child,) = server.children(run)
    where = {"flow_run_id": {"any_": [child["id"]]}}
    lab.until(lambda: "shooting camera" in str(server.post("/logs/filter", logs=where)))


def test_a_missed_limit_fails_the_run_with_the_reports_words(lab, server, bench):
    said = lab.run(server.folder, "isptune", "run", "--experiment", "camera", "--set", "budget=0", ok=False)
    (run,) = server.post(
        "/flow_runs/filter", flow_runs={"name": {"any_": [re.search(r"Run (\S+)", said)[1]]}}
    )
    assert run["state_type"] == "FAILED"
    for text in (said, run["state"]["message"]):
        assert "camera: Fails a limit. PSNR *20* to 21 dB.\nReport: " in text
    assert run["tags"] == ["camera: Fails a limit"]
    page = server.artifact(run["id"], "summary")["data"]
    assert page.startswith("## camera: Fails a limit\n\nPSNR \\*20\\* to 21 dB.")
    assert "Open the report" in page and "Download" not in page


WATCH = """
import sys
from isptune.flows.service.settings import join
from isptune.flows.workspace.clone import Clone

join(clone := Clone.here(), None)
from isptune.flows.service.watchdog import Watchdog
from isptune.flows.states import connect

with connect() as client:
    watchdog = Watchdog(client, clone, patience=1000)
    for now in (0, 39, 41):
        watchdog.check(now)
        print(*(client.read_flow_run(run).state_name for run in sys.argv[1:]))
"""


def test_a_dead_machines_stages_count_as_crashed(lab, server):
    deployment = server.get("/deployments/name/stage/cpu")["id"]
    order = {"name": "lost", "origin": "dead", "key": "0" * 16, "in_place": True}
    run = {"parameters": {"order": order}, "labels": {"prefect.worker.name": "cpu@dead"}}
    runs = [
        server.post(f"/deployments/{deployment}/create_flow_run", state={"type": state}, **run)["id"]
        for state in ("PENDING", "RUNNING", "CANCELLING")
    ]
    states = lab.run(server.folder, "python", "-c", WATCH, *runs).splitlines()
    assert states == ["Pending Running Cancelling"] * 2 + ["Crashed Crashed Cancelled"]


def test_cancelling_leaves_no_orphan(lab, server, bench, hold):
    run = server.start(experiments=["camera"], overrides=[{"key": "own_session", "value": "true"}])
    processes = [psutil.Process(pid) for pid in started(lab)[0]["pids"]]
    server.post(f"/flow_runs/{run}/set_state", state={"type": "CANCELLING"})
    assert server.ended(run)["type"] == "CANCELLED"
    assert server.ended(server.children(run)[0]["id"])["type"] == "CANCELLED"
    assert all(map(lab.gone, processes))


def test_a_pause_cancels_the_run_and_says_why(lab, server, bench, hold):
    run = server.start(experiments=["camera"], seed=61)
    processes = [psutil.Process(pid) for pid in started(lab)[0]["pids"]]
    server.post(f"/flow_runs/{run}/set_state", state={"type": "PAUSED"})
    state = server.ended(run)
    assert state["type"] == "CANCELLED"
    assert "paused" in state["message"] and "Start it again" in state["message"]
    lab.until(lambda: all(map(lab.gone, processes)))


def test_joining_a_server_and_leaving_it_with_ctrl_c(lab, server, hold):
    folder = lab.clone(server.folder, "joiner")
    words = ("isptune", "serve", "--server", server.address, "--pools", "capture", "gpu")
    assert "refuses the credential" in lab.run(folder, *words, ok=False)
    joined = lab.start(folder, *words, "--prefix", "mine", "--port", "0", **server.env)
    hold.unlink()
    first = server.start("pipeline/mine-run", experiments=["network"])
    assert server.ended(first)["type"] == "COMPLETED"
    assert [child["work_pool_name"] for child in server.children(first)] == ["mine-gpu"]
    assert not str(linked(server, first, "Open the report").url).startswith(server.address)
    hold.touch()
    run = server.start("pipeline/mine-run", experiments=["camera"])
    assert started(lab, 2)[1]["folder"] == str(folder)
    processes = joined.children(recursive=True)
    joined.send_signal(signal.SIGINT)
    assert joined.wait(600) == 0
    assert all(map(lab.gone, processes))
    assert [server.ended(r)["type"] for r in (run, server.children(run)[0]["id"])] == ["CANCELLED"] * 2
    assert "Traceback" not in joined.log.read_text()


def test_a_pool_without_a_worker_is_named(server, unserved):
    state = server.ended(unserved)
    assert state["type"] == "FAILED"
    assert "pool gpu has had no worker" in state["message"]
