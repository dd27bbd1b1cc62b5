"""Jobs around a user's own program or function."""

import json
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from isptune.cli import main
from isptune.io.images import write_image

SMALL_CROPS = {"manifest": "pairs.csv", "crop": 8, "test_crop": 8, "crops": 2}

COMMAND = [sys.executable, "toy.py", "{input}", "{output}", "{params}"]


def change(toy, kind, function):
    for path in toy.folder.glob(f"{kind}?.npy"):
        np.save(path, function(np.load(path)))


def test_a_target_may_lack_the_border_that_the_isp_trims(toy):
    change(toy, "target", lambda target: target[2:-2, 2:-2])
    (toy.folder / "trims.py").write_text("import toy\nrender = lambda x, p: toy.render(x, p)[2:-2, 2:-2]")
    assert "isp.border: 2" in toy.error({"python": "trims:render"})
    assert toy.tune({"python": "trims:render", "border": 2})["tuned"]["psnr"] > 45


def test_an_isp_that_measures_its_input_gets_frames_unless_the_job_says_crops(toy):
    (toy.folder / "auto.py").write_text("render = lambda x, p: p['gain'] * x + p['lift'] + x.mean() - 0.3")
    change(toy, "in", lambda image: image - image.mean() + 0.3)
    for scene in range(4):
        np.save(toy.folder / f"target{scene}.npy", np.load(toy.folder / f"in{scene}.npy"))
    isp = {"python": "auto:render", "margin": 0}
    assert toy.tune(isp, data=SMALL_CROPS, budget=1)["default"]["psnr"] > 80
    assert float(toy.trials()[0]["loss"]) < 1e-8
    assert "whole frames" in toy.read("evaluation.json")["notes"][0]
    assert toy.tune(isp | {"whole_frames": False}, data=SMALL_CROPS, budget=1)["default"]["psnr"] < 50


def test_an_isp_that_fails_only_on_frames_is_told_of_crops(toy):
    (toy.folder / "small.py").write_text("render = lambda x, p: x[:24]")
    assert "isp.whole_frames: false" in toy.error({"python": "small:render"}, data=SMALL_CROPS, budget=1)


def test_grey_targets_saved_again_as_rgb_are_rendered_again(toy):
    for kind in ("in", "target"):
        change(toy, kind, lambda image: image[..., 0])
    grey = toy.tune(budget=2)
    change(toy, "target", lambda target: np.dstack([target] * 3))
    assert toy.tune(budget=2)["tuned"]["psnr"] == pytest.approx(grey["tuned"]["psnr"], abs=0.01)


@pytest.mark.parametrize(("last", "size"), [(8, 1), (16, 2)])
def test_every_call_of_a_job_has_one_bit_depth(toy, last, size):
    for scene, bits in enumerate((8, 8, 8, last)):
        write_image(toy.folder / f"in{scene}.png", np.load(toy.folder / f"in{scene}.npy"), bits)
    manifest = toy.folder / "pairs.csv"
    manifest.write_text(re.sub(r"(in\d)\.npy", r"\1.png", manifest.read_text()))
    script = 'echo $(($(wc -c < "$0") / $2 / $3 / 3)) >> sizes; cp "$0" "$1"'
    command = ["sh", "-c", script, "{input}", "{output}", "{width}", "{height}", "{params}"]
    toy.tune({"command": command, "input_format": "raw", "output_format": "raw"}, data=SMALL_CROPS, budget=1)
    assert set((toy.folder / "sizes").read_text().split()) == {str(size)}


@pytest.mark.parametrize("kind", ["png", "tif", "raw"])
def test_hdr_input_is_refused_before_any_call_rather_than_clipped(toy, kind):
    np.save(toy.folder / "in3.npy", 4 * np.load(toy.folder / "in3.npy"))
    assert re.search("in3.*isp.input_format.*HDR.*npy", toy.error({"command": COMMAND, "input_format": kind}))


def test_errors_name_the_fix(toy):
    writes_tiff = ["sh", "-c", 'touch "${0%png}tif"', "{output}", "{params}", "{input}"]
    assert re.search("output.tif.*isp.output_format: tif", toy.error({"command": writes_tiff}))

    fails = {"command": ["false", "{input}", "{output}", "{params}"]}
    assert "input_format" not in toy.error(fails)
    mosaics = {"samples": {"photos": ["coffee"]}}
    assert re.search("mosaic.*isp.input_format", toy.error(fails, data=mosaics))

    (toy.folder / "t.ini").write_text("a={gain}\nb={lifft}\n")
    error = toy.error({"command": ["true", "{output}", "{config}"], "template": "t.ini"})
    assert re.search(r"isp.parameters.lift: .*\{lifft\} in t.ini", error)


SCALE = "import sys, numpy as np\nnp.save(sys.argv[2], (np.load(sys.argv[1]) * FACTOR).astype('f4'))"


def scaling(toy, factor, *words, **keys):
    """A command that multiplies its input."""
    (toy.folder / "scale.py").write_text(SCALE.replace("FACTOR", factor))
    command = [sys.executable, "scale.py", "{input}", "{output}", "{gain}", *words]
    parameters = {"gain": {"range": [0.5, 3], "default": 1}}
    return {
        "command": command,
        "parameters": parameters,
        "input_format": "npy",
        "output_format": "npy",
    } | keys


def test_a_file_that_is_edited_during_a_run_starts_the_search_again(toy):
    change(toy, "target", lambda target: target - 0.05)
    (toy.folder / "base.cfg").write_text("1")
    (toy.folder / "edited.sh").write_text(
        'echo >> calls; "$@"; if [ $(wc -l < calls) = 8 ]; then echo 0.7 > base.cfg; fi'
    )
    isp = scaling(toy, "float(sys.argv[3]) * float(open('base.cfg').read())", "base.cfg")
    isp["command"][:0] = ["sh", "edited.sh"]
    toy.tune(isp, budget=5)
    assert toy.read("best.yaml")["gain"] == pytest.approx(2, abs=0.1)
    assert "changed during the run" in toy.read("evaluation.json")["notes"][0]


@pytest.mark.parametrize("copied", ["", "1"])
def test_a_moved_run_finds_its_own_input_files(toy, monkeypatch, copied):
    monkeypatch.setenv("ISPTUNE_COPY_FRAMES", copied)
    command = ["sh", "-c", 'cksum < "$0" >> inputs; cp "$0" "$1"', "{input}", "{output}", "{params}"]
    isp = {"command": command, "input_format": "original", "output_format": "npy"}
    toy.tune(isp, budget=1)
    other = toy.folder.with_name("other")
    other.mkdir()
    np.save(other / "in0.npy", np.zeros((32, 32, 3)))
    toy.out = toy.out.rename(other / "out")
    toy.tune(isp, budget=2)
    assert len(set((toy.folder / "inputs").read_text().splitlines())) == 4


def test_a_command_is_told_each_shots_values_and_its_trials_depend_on_them(toy):
    def told(lux):
        rows = [f"in{n}.npy,target{n}.npy,{'test' if n > 1 else 'train'},{lux + n}" for n in range(4)]
        (toy.folder / "pairs.csv").write_text("\n".join(["input,target,split,lux", *rows]))
        (toy.folder / "told").write_text("")
        toy.tune(isp, budget=2)
        calls = [line.split() for line in (toy.folder / "told").read_text().splitlines()]
        return {int(lux) for gain, lux in calls if float(gain) == float(toy.trials()[1]["gain"])}

    isp = scaling(toy, "1")
    isp["command"] = [
        "sh",
        "-c",
        'echo $2 $3 >> told; cp "$0" "$1"',
        "{input}",
        "{output}",
        "{gain}",
        "{shot.lux}",
    ]
    assert told(5) >= {5, 6} and told(17) >= {17, 18}
    assert re.search(r"in0.*\{shot.lix\}.*did you mean 'lux'", toy.error(scaling(toy, "1", "{shot.lix}")))


def test_an_isp_class_under_python_brings_its_own_parameters(toy):
    (toy.folder / "mine.py").write_text(
        "from isptune.isps.base import Isp\n"
        "class Mine(Isp):\n"
        f"    parameters = {toy.parameters}\n"
        "    def render(self, capture, p): return p['gain'] * capture.image + p['lift']\n"
    )
    assert toy.tune({"python": "mine:Mine", "parameters": {}}, budget=10)["tuned"]["psnr"] > 40


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_camera_that_keeps_its_setting_is_left_at_the_start(toy, interrupted):
    capture = [sys.executable, "toy.py", "{input}", "{output}", "camera.json"]
    isp = {"apply": ["cp", "{params}", "camera.json"], "command": capture, "input_format": "npy"}
    job = toy.job(isp | {"output_format": "npy"}, budget=400 if interrupted else 3)
    process = subprocess.Popen(["isptune", "tune", job, "--out", toy.out])
    while interrupted and process.poll() is None and len({call["gain"] for call in toy.calls()}) < 3:
        time.sleep(0.01)
    if interrupted:
        process.send_signal(signal.SIGINT)
    assert process.wait() == 130 * interrupted and len({call["gain"] for call in toy.calls()}) > 2
    assert json.loads((toy.folder / "camera.json").read_text()) == {"gain": 1, "lift": 0}


def test_a_run_starts_from_the_users_tuning(toy):
    (toy.folder / "now.yaml").write_text("gain: 1.2\n")
    toy.tune({"python": "toy:render", "start": "now.yaml"}, budget=2)
    assert toy.calls()[0] == {"gain": 1.2, "lift": 0}


def test_the_estimate_counts_the_wait_for_each_setting(toy, capsys):
    command = [sys.executable, "-S", "-c", "import shutil, sys; shutil.copy(*sys.argv[1:3])"]
    isp = {"command": [*command, "{input}", "{output}", "{params}"], "settle": 0.2}
    main(["check", str(toy.job(isp, budget=3000))])
    assert int(re.search(r"(\d+) min of the ISP's time", capsys.readouterr().out)[1]) >= 10
