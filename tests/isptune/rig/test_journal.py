import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import skimage.data

from isptune import IsptuneError
from isptune.rig.journal import Journal, Record
from isptune.steps.run import exclusive

FIXTURES = Path(__file__).parents[2] / "fixtures"
RAMP = np.arange(6, dtype=np.float32).reshape(2, 3)
IMAGES = [RAMP / np.float32(255), RAMP / np.float32(65535), RAMP * np.float32(np.pi)]


def written(path):
    journal = Journal(path)
    journal.append(Record({"gain": 1.5, "mode": "soft"}, 0.25), IMAGES)
    journal.append(Record({"gain": 2.0, "mode": "hard"}, 0.5, "it crashed"))
    journal.append(Record({"gain": 0.5, "mode": "soft"}, 0.75, samples=[2]), IMAGES[2:])
    return path


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_opens_whole_and_is_appended_to(tmp_path, version):
    path = Path(shutil.copy(FIXTURES / f"v{version}.journal", tmp_path))
    Journal(path).append(Record({"gain": 9}), IMAGES)
    journal = Journal(path)
    assert all(map(np.array_equal, journal.images(3), IMAGES))
    assert [(r.params["gain"], r.error, r.samples) for r in journal.records] == [
        (1.5, None, None),
        (2.0, "it crashed", None),
        (0.5, None, [2]),
        (9, None, None),
    ]
    assert all(map(np.array_equal, journal.images(0), IMAGES))
    assert [image[0] for image in journal.records[0].images] == ["|u1", "<u2", "<f4"]


def test_any_image_comes_back_to_the_bit_and_a_photo_takes_less_room(tmp_path):
    rng, journal = np.random.default_rng(0), Journal(tmp_path / "journal")
    shapes = [(1, 1), (7, 1, 3), (5, 9), (6, 4, 3)]
    images = [
        rng.integers(0, white + 1, shape) / np.float32(white) for white in (255, 65535) for shape in shapes
    ]
    images = [image.astype("f4") for image in [*images, *(rng.normal(0, 1e3, shape) for shape in shapes)]]
    images += [images[3][::-1, ::2], images[-1].swapaxes(0, 1)]
    originals = [image.copy() for image in images]
    journal.append(Record({}), images)
    for group in (images, journal.images(0)):
        assert all(map(np.array_equal, group, originals))
    photo = skimage.data.astronaut()
    Journal(tmp_path / "photo").append(Record({}), [photo / np.float32(255)])
    assert (tmp_path / "photo").stat().st_size < 0.55 * photo.size


def test_a_write_torn_at_any_byte_loses_only_that_record(tmp_path):
    whole = written(tmp_path / "whole").read_bytes()
    counts = []
    for length in range(len(whole) + 1):
        (tmp_path / "torn").write_bytes(whole[:length])
        counts.append(len(Journal(tmp_path / "torn").records))
    assert counts == sorted(counts)
    assert counts[-2:] == [2, 3]
    for torn, kept in ((whole[:5], 0), (whole[:-7], 2), (whole + bytes(100), 3), (whole + b"junk", 3)):
        (tmp_path / "torn").write_bytes(torn)
        Journal(tmp_path / "torn").append(Record({"gain": 9}), IMAGES)
        reopened = Journal(tmp_path / "torn")
        assert len(reopened.records) == kept + 1
        assert np.array_equal(reopened.image(kept, 2), IMAGES[2])


@pytest.mark.parametrize("place", [20, 60])
def test_damage_before_good_records_is_reported_and_not_cut_away(tmp_path, place):
    data = bytearray(written(tmp_path / "journal").read_bytes())
    data[place] ^= 0xFF
    (tmp_path / "journal").write_bytes(data)
    with pytest.raises(IsptuneError, match="trial 1 is damaged"):
        Journal(tmp_path / "journal")


def test_a_newer_version_is_refused(tmp_path):
    (tmp_path / "journal").write_bytes(b"isptune-journal 3\n")
    with pytest.raises(IsptuneError, match="newer isptune"):
        Journal(tmp_path / "journal")


def settings(toy):
    return [(row["gain"], row["lift"], row["loss"]) for row in toy.trials()]


def test_ten_kills_lose_no_trial_and_change_no_answer(toy):
    toy.tune(budget=40)
    unbroken, needed = settings(toy), len(toy.calls())
    shutil.rmtree(toy.out)
    (toy.folder / "calls.log").unlink()
    rng = np.random.default_rng(0)
    for kill in range(10):
        before = len(toy.calls())
        command = ["isptune", "tune", toy.folder / "job.yaml", "--out", toy.out]
        process = subprocess.Popen(command, start_new_session=True, stderr=subprocess.PIPE, text=True)
        more = rng.integers(2, 7)
        while process.poll() is None and len(toy.calls()) < before + more:
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.004))
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT if kill % 5 == 4 else signal.SIGKILL)
        printed = process.communicate()[1]
        assert process.returncode in (0, 130, -signal.SIGKILL), printed
        assert "Traceback" not in printed
    toy.tune(budget=40)
    assert settings(toy) == unbroken
    assert (
        needed <= len(toy.calls()) <= needed + 10 * 6
    )  # Resuming takes two, and a kill may lose some checks.


def test_a_full_disk_stops_plainly_and_resumes(toy):
    toy.tune(budget=3)
    size = next(toy.out.glob("journal/*.journal")).stat().st_size
    full = subprocess.run(
        [sys.executable, "-m", "isptune", "tune", toy.job(), "--out", toy.out],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (int(2.1 * size),) * 2),
        capture_output=True,
        text=True,
    )
    assert "Earlier trials are safe" in full.stderr
    assert "Traceback" not in full.stderr
    toy.tune()
    resumed = settings(toy)
    shutil.rmtree(toy.out)
    toy.tune()
    assert resumed == settings(toy)


def new_trials(toy, *args, **keys):
    """A trial's seconds tell it from another of the same setting."""

    def recorded():
        return {r.seconds for path in toy.out.glob("journal/*.journal") for r in Journal(path).records}

    before = recorded()
    toy.tune(*args, **keys)
    return len(recorded() - before)


def test_what_is_reused_and_what_is_kept_apart(toy):
    assert new_trials(toy, budget=6) == 6
    assert new_trials(toy, budget=8) == 2
    assert new_trials(toy, budget=8, objective="l1") == 0
    for scene in range(4):
        np.save(toy.folder / f"target{scene}.npy", np.load(toy.folder / f"in{scene}.npy"))
    assert new_trials(toy, budget=8) == 0
    assert toy.read("best.yaml") == {"gain": 1, "lift": 0}

    source = (toy.folder / "toy.py").read_text()
    (toy.folder / "toy.py").write_text(source.replace('params["gain"] *', '0.8 * params["gain"] *'))
    assert new_trials(toy, budget=2) == 2
    (toy.folder / "toy.py").write_text(source)
    narrower = {"python": "toy:render", "parameters": toy.parameters | {"lift": {"range": [0, 0.1]}}}
    assert new_trials(toy, narrower, budget=2) == 2
    original = np.load(toy.folder / "in0.npy")
    np.save(toy.folder / "in0.npy", original * 0.9)
    assert new_trials(toy, budget=2) == 2
    np.save(toy.folder / "in0.npy", original)
    assert new_trials(toy, budget=8) == 0


def test_a_named_file_is_part_of_the_isp_unless_the_isp_writes_it(toy, monkeypatch):
    monkeypatch.setattr("isptune.rig.timing.PAUSES", ())
    (toy.folder / "calls.log").touch()
    (toy.folder / "lut.txt").write_text("one")
    command = ["sh", "-c", 'echo >> calls.log; cp "$1" "$2"', "{params}", "{input}", "{output}"]
    isp = {"command": [*command, "calls.log", "--lut=lut.txt"], "input_format": "npy", "output_format": "npy"}
    assert [new_trials(toy, isp, budget=2) for _ in range(2)] == [2, 0]
    (toy.folder / "lut.txt").write_text("two")
    assert new_trials(toy, isp, budget=2) == 2


def test_a_second_writer_is_refused(toy):
    with exclusive(toy.out):
        second = subprocess.run(
            ["isptune", "tune", toy.job(), "--out", toy.out], capture_output=True, text=True
        )
    assert "another isptune process" in second.stderr
    assert not toy.calls()


def test_an_isp_that_fails_at_its_defaults_shows_its_own_words(toy):
    error = toy.error({"command": ["sh", "-c", "echo no sensor found >&2; exit 7", "{output}", "{params}"]})
    assert "fails at its starting values" in error
    assert "status 7" in error
    assert "no sensor found" in error


def test_a_rig_that_goes_down_costs_no_budget(toy):
    source = (toy.folder / "toy.py").read_text()
    cable = (
        "    here = os.path.dirname(__file__)\n    assert not os.path.exists(here + '/unplugged')\n    with"
    )
    (toy.folder / "toy.py").write_text(source.replace("    with", cable, 1))
    toy.tune(budget=4)
    (toy.folder / "unplugged").touch()
    assert "has stopped working" in toy.error(budget=20)
    (toy.folder / "unplugged").unlink()
    toy.tune(budget=20)
    assert [row["error"] for row in toy.trials()] == [""] * 20
