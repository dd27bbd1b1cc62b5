"""The two documented jobs for live cameras, on simulated ones."""

import json
import runpy
from http.server import HTTPServer
from itertools import pairwise
from pathlib import Path
from threading import Thread

import cv2
import numpy as np
import pytest

from isptune.cli import main
from isptune.color import linear_to_srgb
from isptune.io.images import read_image
from isptune.job.checks import check_job
from isptune.job.run import Run
from isptune.job.tuning import read_job

EXAMPLE = Path(__file__).parents[3] / "examples" / "live"


def encoded(light, suffix):
    return cv2.imencode(suffix, np.uint8(linear_to_srgb(light.clip(0, 1))[..., ::-1] * 255 + 0.5))[
        1
    ].tobytes()


def test_a_raspberry_pi_draft_is_complete_and_takes_each_still_once(tmp_path, monkeypatch):
    gains = []

    def rpicam_still(words, *_):
        option = dict(pairwise(words))
        blocks = json.loads(Path(option["--tuning-file"]).read_text())["algorithms"]
        assert blocks == [{"rpi.sharpen": {"limit": 1, "strength": 1, "threshold": 1}}]
        gains.append(int(option["--gain"]))
        Path(option["-o"]).write_bytes(encoded(np.full((48, 64, 3), gains[-1] / 10), ".png"))
        return ""

    monkeypatch.setattr("isptune.isps.command.run_command", rpicam_still)
    monkeypatch.setenv("ISPTUNE_LOCKS", str(tmp_path))
    (tmp_path / "imx.json").write_text('{"algorithms": [{"rpi.sharpen": {}}]}')
    main(["draft", str(tmp_path / "imx.json"), "--out", str(tmp_path / "job.yaml")])
    for _ in range(2):
        check_job(run := Run(read_job(tmp_path / "job.yaml"), tmp_path / "run", "job"))
    assert gains == [1, 4, 8] and {item.columns["iso"] for item in run.items} == {100, 400, 800}
    assert read_image(tmp_path / "stills/gain4_iso400.png").mean() == pytest.approx(0.665, abs=0.003)


def test_the_manuals_job_for_a_camera_behind_http(tmp_path, monkeypatch, program, capsys):
    program("curl")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    camera = runpy.run_path(str(EXAMPLE / "camera.py"))
    with HTTPServer(("127.0.0.1", 0), camera["Camera"]) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        text = (EXAMPLE / "job.yaml").read_text().replace("8090", str(server.server_port))
        (tmp_path / "job.yaml").write_text(
            text.replace("settle: 1", "settle: 0").replace("budget: 30", "budget: 8")
        )
        try:
            main(["tune", str(tmp_path / "job.yaml"), "--out", str(tmp_path / "run")])
        finally:
            server.shutdown()
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert metrics["ship"] == "best.yaml" and metrics["default"]["snr"] < 32 < metrics["tuned"]["snr"]
    assert camera["settings"] == {"image.sharpness": 10, "image.denoise": 10}
    assert "leaves the camera at the job's starting values" in capsys.readouterr().out
