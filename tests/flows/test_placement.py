import json

import pytest
from isptune.flows.placement import needs
from isptune.flows.workspace.checkout import Node

CAMERA = {"command": ["camera"], "parameters": {"gain": {"range": [0, 1]}}}
NOISE = {"add_noise": {"folder": "clean"}}


@pytest.mark.parametrize(
    ("stage", "pool", "entry", "wanted"),
    [
        ("align", "cpu", {"data": {"manifest": "pairs.csv"}, "isp": CAMERA}, ("cpu", [])),
        ("align", "cpu", {"data": NOISE, "isp": CAMERA | {"rigs": ["a", "b"]}}, ("capture", ["a", "b"])),
        ("align", "cpu", {"Data": {"Add-Noise": "clean"}, "ISP": CAMERA}, ("capture", ["default"])),
        ("align", "cpu", {"data": NOISE, "isp": {"builtin": "raw"}}, ("capture", [])),
        ("train", "gpu", {"data": NOISE, "isp": CAMERA}, ("gpu", [])),
        ("refine", "capture", {"data": NOISE, "isp": CAMERA | {"workers": 2}}, ("capture", [])),
        ("shoot", "capture", {}, ("capture", ["default"])),
    ],
)
def test_a_stage_that_calls_the_isp_gets_a_capture_worker_and_its_rigs(tmp_path, stage, pool, entry, wanted):
    (tmp_path / "params.yaml").write_text(json.dumps({"experiments": {"night": entry}}))
    assert needs(Node(f"{stage}@night", pool, frozenset(), (), ()), tmp_path) == wanted
