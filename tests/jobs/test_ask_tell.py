"""Jobs whose ISP a person or another program drives."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import isptune
from isptune.cli import main

FORMATS = {"input_format": "npy", "output_format": "npy"}


@pytest.fixture
def drive(toy, capsys):
    def command(name, *words):
        main([name, str(toy.folder / "job.yaml"), "--out", str(toy.out), *words])
        return json.loads(capsys.readouterr().out or "null")

    toy.job(FORMATS)
    return command


def answer(request):
    for source, target in zip(request["inputs"], request["outputs"], strict=True):
        np.save(target, request["params"]["gain"] * np.load(source) + request["params"]["lift"])
    return request


def answered(drive, count):
    """The next requests, each answered by a sound ISP."""
    requests = []
    while len(requests) < count and not (request := drive("ask"))["done"]:
        requests.append(answer(request))
        drive("tell")
    return requests


def test_ask_repeats_its_request_until_it_is_told(drive):
    (first,) = answered(drive, 1)
    with pytest.raises(SystemExit, match="no setting is waiting"):
        drive("tell", "--failed")
    second = drive("ask")
    assert second == drive("ask")
    assert second.keys() == first.keys() == {"done", "id", "params", "scenes", "inputs", "outputs"}
    assert not any(Path(name).exists() for name in second["outputs"])


@pytest.mark.parametrize("change", ["job", "input"])
def test_the_request_that_tell_wrote_gives_way_to_a_change(toy, drive, change):
    toy.job(FORMATS | {"noisy": False})
    (first,) = answered(drive, 1)
    if change == "job":
        toy.parameters = toy.parameters | {"gain": {"range": [3, 4], "default": 3.5}}
        toy.job(FORMATS | {"noisy": False})
        assert drive("ask")["params"]["gain"] >= 3
    else:
        np.save(toy.folder / "in0.npy", 0.9 * np.load(toy.folder / "in0.npy"))
        assert drive("ask")["params"] == first["params"]
    assert answered(drive, 1)


def test_images_with_the_requested_names_are_taken_in_the_requested_order(toy, drive):
    toy.job(FORMATS | {"whole_frames": True}, budget=2)
    most = 0
    while not (request := drive("ask"))["done"]:
        drive("tell", "--images", *answer(request)["outputs"][::-1])
        most = max(most, len(request["outputs"]))
    errors = [(0.4 * np.load(toy.folder / f"in{n}.npy") + 0.05) ** 2 for n in (0, 1)]
    assert most > 1 and float(toy.trials()[0]["loss"]) == pytest.approx(np.mean(errors), rel=1e-3)


def test_a_driven_rig_that_goes_down_during_renders_gets_them_back(toy, drive):
    toy.job(FORMATS, renders=20)
    answered(drive, 5)
    lost = drive("ask")
    with pytest.raises(SystemExit, match="has stopped working"):
        for _ in range(20):
            drive("ask")
            drive("tell", "--failed")
    assert drive("ask") == lost


def test_a_person_is_asked_for_a_few_checks_and_then_for_one_image_a_trial(toy, drive):
    toy.job(FORMATS, budget=8)
    requests = answered(drive, 4 + 8 + 2 + 4)
    assert drive("ask")["done"]
    assert [len(request["inputs"]) for request in requests[4:10]] == [1] * 6
    assert isptune.load(toy.out).metrics["tuned"]["psnr"] > 35


def test_a_person_who_hands_in_the_last_settings_image_is_told_and_asked_again(drive):
    (first,) = answered(drive, 1)
    answer(drive("ask") | {"params": first["params"]})
    drive("tell")
    answer(drive("ask"))
    with pytest.raises(SystemExit, match="still showed the setting before"):
        drive("tell")
    assert drive("ask") == first


def test_a_lost_request_is_the_same_when_it_is_made_again(toy, drive):
    answered(drive, 8)
    expected = drive("ask")
    for checkpoint in toy.out.glob(".checkpoints/*"):
        checkpoint.write_bytes(b"")
    shutil.rmtree(toy.out / "pending")
    assert drive("ask") == expected
