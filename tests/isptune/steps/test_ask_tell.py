import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from isptune.cli import main
from isptune.rig.journal import Journal
from isptune.steps.record import StoredRun
from isptune.tuner.tuner import Tuner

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
        np.save(target, request["params"]["gain"] * np.load(source) / 2)
    return request


def test_ask_replays_nothing_after_tell(drive, monkeypatch):
    first = answer(drive("ask"))
    drive("tell")
    with pytest.raises(SystemExit, match="no setting is waiting"):
        drive("tell", "--failed")
    monkeypatch.delattr(Journal, "images")
    second = drive("ask")
    assert second == drive("ask")
    assert second.keys() == first.keys() == {"done", "id", "params", "scenes", "inputs", "outputs"}
    assert not any(Path(name).exists() for name in second["outputs"])


@pytest.mark.parametrize("change", ["job", "input", "journal"])
def test_the_request_that_tell_wrote_gives_way_to_a_change(toy, drive, change):
    toy.job(FORMATS | {"noisy": False})
    first = answer(drive("ask"))
    drive("tell")
    if change == "job":
        toy.job(FORMATS | {"noisy": False}, seed=1)
    elif change == "input":
        np.save(toy.folder / "in0.npy", 0.9 * np.load(toy.folder / "in0.npy"))
    else:
        next(toy.out.glob("journal/*")).unlink()
    assert drive("ask")["params"] == first["params"]
    answer(drive("ask"))
    drive("tell")


def test_images_with_the_requested_names_are_taken_in_the_requested_order(toy, drive):
    toy.job(FORMATS | {"whole_frames": True})
    while len((request := answer(drive("ask")))["outputs"]) == 1:  # The checks take one frame.
        drive("tell")
    expected = [np.load(name).mean() for name in request["outputs"]]
    drive("tell", "--images", *request["outputs"][::-1])
    images = StoredRun(toy.out).journal.images(0)
    assert [image.mean() for image in images] == pytest.approx(expected, abs=1e-5)


def until_the_checks_are_done(toy, drive, kind="journal"):
    """Answer with a sound ISP, and return how many requests it took."""
    for count in itertools.count():
        request = drive("ask")
        if any(path.name != "run.json" for path in toy.out.glob(f"{kind}/*.json")):
            return count
        answer(request)
        drive("tell")


def test_a_driven_rig_that_goes_down_during_renders_gets_them_back(toy, drive):
    toy.job(FORMATS, renders=20)
    until_the_checks_are_done(toy, drive, "renders")
    first = answer(drive("ask"))
    drive("tell")
    second = drive("ask")
    while drive("ask") != first:
        drive("tell", "--failed")
    with pytest.raises(SystemExit, match="has stopped working"):
        drive("tell", "--failed")
    assert drive("ask") == second


def test_a_person_is_asked_for_four_checks_and_then_for_one_image_a_trial(toy, drive):
    assert until_the_checks_are_done(toy, drive) == 4
    assert len(drive("ask")["inputs"]) == 1


def test_a_person_who_hands_in_the_last_settings_image_is_told_and_asked_again(drive):
    first = answer(drive("ask"))
    drive("tell")
    answer(drive("ask") | {"params": first["params"]})
    drive("tell")
    answer(drive("ask"))
    with pytest.raises(SystemExit, match="still showed the setting before"):
        drive("tell")
    assert drive("ask") == first


def test_tell_takes_up_the_tuner_where_it_was_left(toy, drive, monkeypatch):
    until_the_checks_are_done(toy, drive)
    told, record = [], Tuner.record
    monkeypatch.setattr(Tuner, "record", lambda *args: told.append(1) or record(*args))
    for _ in range(4):
        answer(drive("ask"))
        drive("tell")
    assert len(told) == 2 * 4
    expected = drive("ask")
    next(toy.out.glob(".checkpoints/*")).write_bytes(b"")
    shutil.rmtree(toy.out / "pending")
    assert drive("ask") == expected


def test_an_interrupted_tune_does_not_score_its_trials_again(toy, monkeypatch):
    told, record = [], Tuner.record

    def counted(*args):
        told.append(1)
        if len(told) == 10:
            raise KeyboardInterrupt
        return record(*args)

    monkeypatch.setattr("isptune.rig.loop.SAVE_AFTER", 0)
    monkeypatch.setattr(Tuner, "record", counted)
    with pytest.raises((KeyboardInterrupt, SystemExit)):
        toy.tune()
    toy.tune()
    assert len(told) == 15 + 1 and not (toy.out / ".checkpoints").exists()
    resumed, toy.out = toy.trials(), toy.folder / "unbroken"
    toy.tune()
    assert [row["loss"] for row in toy.trials()] == [row["loss"] for row in resumed]
