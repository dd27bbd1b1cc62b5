"""Every way of reaching an ISP must behave alike."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from isptune.capture import Capture, RawInfo, Sample, Window
from isptune.cli import main
from isptune.config.base import parse
from isptune.io.images import write_image
from isptune.isps.build import build_isp
from isptune.isps.options import IspOptions
from isptune.rig.rig import Rig

# Uses libraries other than isptune's own readers, as a user's ISP would.
ISP = """
import json, os, sys, time
import numpy as np

def render(image, params):
    trouble = params["trouble"]
    if trouble == "raise":
        raise RuntimeError("register overflow")
    if trouble == "hang":
        time.sleep(600)
    if trouble == "abort":
        os._exit(3)
    image *= params["gain"]
    return {"nan": image * np.nan, "size": image[2:]}.get(trouble, image)

def read(path):
    if path.endswith(".npy"):
        return np.load(path)
    if path.endswith(".raw"):
        return np.fromfile(path, "<u2").reshape(-1, 48) / 4095
    if path.endswith(".dng"):
        import rawpy
        return rawpy.imread(path).raw_image / 4095
    import cv2
    return cv2.imread(path, cv2.IMREAD_UNCHANGED) / 4095

if __name__ == "__main__":
    if sys.argv[3].endswith(".json"):
        params = json.load(open(sys.argv[3]))
    else:
        params = {"gain": float(sys.argv[3]), "trouble": sys.argv[4]}
    np.save(sys.argv[2], render(read(sys.argv[1]), params))
"""
CALL = [sys.executable, "isp.py", "{input}", "{output}"]
WAYS = {
    "python": {"python": "isp:render"},
    "words": {"command": [*CALL, "{gain}", "{trouble}"], "input_format": "npy"},
    "template": {"command": [*CALL, "{config}"], "template": "template.json", "input_format": "npy"},
    **{kind: {"command": [*CALL, "{params}"], "input_format": kind} for kind in ("png", "tif", "dng", "raw")},
}
MOSAIC = (np.random.default_rng(0).integers(64, 4096, (40, 48)) / 4095).astype(np.float32)


def rig_for(folder, way, **more):
    (folder / "isp.py").write_text(ISP)
    (folder / "template.json").write_text('{"gain": {gain}, "trouble": "{trouble}", "other": {"a": 1}}')
    options = parse(IspOptions, {"parameters": {"gain": 1}, "output_format": "npy"} | way | more, "", folder)
    return Rig(build_isp(options), options)


def samples():
    capture = Capture(MOSAIC.copy(), RawInfo("GRBG", 64, 4095))
    return [Sample(capture, MOSAIC[w.slices], window=w) for w in (Window(0, 0, 8, 8), Window(10, 20, 16, 12))]


@pytest.mark.parametrize("way", WAYS)
def test_regions_come_back_exactly_and_the_input_is_untouched(tmp_path, way):
    wanted = samples()
    with rig_for(tmp_path, WAYS[way]) as rig:
        for gain in (0.5, 0.25):
            rendered = rig.render({"gain": gain, "trouble": "none"}, wanted)
            assert rendered.error is None
            for image, sample in zip(rendered.images, wanted, strict=True):
                assert image.dtype == np.float32
                np.testing.assert_allclose(image, gain * sample.target, atol=1e-6)
    assert np.array_equal(wanted[0].capture.image, MOSAIC)


@pytest.mark.parametrize("way", ["python", "words"])
def test_each_kind_of_failure_is_named_and_survived(tmp_path, way):
    causes = {"raise": "register overflow", "abort": "crashed|status 3", "nan": "NaN", "size": "shape"}
    with rig_for(tmp_path, WAYS[way]) as rig:
        for trouble, cause in causes.items():
            error = rig.render({"gain": 1, "trouble": trouble}, samples()).error
            assert any(word in str(error) for word in cause.split("|"))
        assert rig.render({"gain": 1, "trouble": "none"}, samples()).error is None
    with rig_for(tmp_path, WAYS[way], timeout=1) as rig:
        assert "timed out after 1 s" in str(rig.render({"gain": 1, "trouble": "hang"}, samples()).error)


def test_odd_values_and_paths_arrive_as_one_unchanged_argument(tmp_path, monkeypatch):
    folder = tmp_path / "a 'b' {gain}; \"c\""
    folder.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    code = "import sys, shutil, json; json.dump(sys.argv[3:], open('seen', 'w')); shutil.copy(*sys.argv[1:3])"
    value = "two words; 'single' \"double\" {output} {gain} $(id) `id` \\"
    way = {
        "command": [sys.executable, "-c", code, "{input}", "{output}", "{v}", "--v={v}"],
        "input_format": "npy",
    }
    with rig_for(folder, way) as rig:
        assert rig.render({"gain": 1, "v": value}, samples()).error is None
    assert json.loads((folder / "seen").read_text()) == [value, f"--v={value}"]


def test_retries_settling_and_a_border(tmp_path):
    np.save(tmp_path / "trimmed.npy", MOSAIC[2:-2, 2:-2])
    script = 'echo capture >> log; test -e warm || { touch warm; exit 1; }; cp trimmed.npy "$0"'
    way = {"command": ["sh", "-c", script, "{output}"], "apply": ["sh", "-c", "echo set {gain} >> log"]}
    wanted = samples()[1:]
    with rig_for(tmp_path, way, retries=1, settle=0.01, border=2) as rig:
        images = [rig.render({"gain": gain}, wanted).images[0] for gain in (1, 1, 2)]
    assert all(np.array_equal(image, wanted[0].target) for image in images)
    assert (tmp_path / "log").read_text().split("\n") == [
        *("set 1", "capture", "set 1", "capture", "capture", "set 2", "capture", ""),
    ]


def test_ask_and_tell_reach_the_same_result_as_a_function(toy, capsys):
    expected = toy.tune(budget=7), toy.read("best.yaml")
    shutil.rmtree(toy.out)
    words = [str(toy.job({"input_format": "npy", "output_format": "npy"}, budget=7)), "--out", str(toy.out)]

    def ask():
        capsys.readouterr()
        main(["ask", *words])
        return json.loads(capsys.readouterr().out)

    assert ask() == ask()
    with pytest.raises(SystemExit, match=r"output-0\.npy"):
        main(["tell", *words])
    while not (request := ask())["done"]:
        params = request["params"]
        for source, target in zip(request["inputs"], request["outputs"], strict=True):
            np.save(target, np.clip(params["gain"] * np.load(source) + params["lift"], 0, 1))
        main(["tell", *words])
        with pytest.raises(SystemExit, match="no setting is waiting"):
            main(["tell", *words])
    assert (toy.read("metrics.json"), toy.read("best.yaml")) == expected


def test_a_live_camera_is_captured_once_a_trial_and_scored_in_regions(toy):
    scene = np.kron(np.random.default_rng(0).uniform(0.1, 0.5, (12, 16, 3)), np.ones((8, 8, 1)))
    np.save(toy.folder / "scene.npy", scene)
    write_image(toy.folder / "chart.png", (1.4 * scene + 0.05).astype(np.float32))
    (toy.folder / "live.csv").write_text("target\nchart.png\n")
    command = [sys.executable, "toy.py", "scene.npy", "{output}", "{params}"]
    metrics = toy.tune(
        {"command": command, "output_format": "npy"}, data={"manifest": "live.csv", "crop": 32}
    )
    assert 15 + 2 < len(toy.calls()) <= 15 + 2 + 9  # The trials, the held-out regions and the checks.
    assert metrics["held_out"] == "regions"
    assert metrics["tuned"]["psnr"] > 40 > metrics["default"]["psnr"]


def test_the_rawtherapee_example_improves_on_its_defaults(tmp_path, program):
    program("rawtherapee-cli")
    shutil.copytree(Path(__file__).parents[3] / "examples", tmp_path, dirs_exist_ok=True)
    job = tmp_path / "rawtherapee.yaml"
    job.write_text(
        job.read_text()
        .replace("budget: 100", "budget: 12")
        .replace("data:", "data:\n  frames: 1\n  test_crops: 2")
    )
    main(["tune", str(job), "--out", str(tmp_path / "out")])
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert metrics["tuned"]["psnr"] > metrics["default"]["psnr"] + 0.3
