"""The jobs for RawTherapee and darktable, and darktable's packed fields, against the programs themselves."""

import base64
import re
import struct
import subprocess
import zlib
from dataclasses import replace

import cv2
import numpy as np
import PIL.Image
import pytest
import yaml
from skimage.color import deltaE_ciede2000, rgb2lab

from isptune import IsptuneError
from isptune.bayer import mosaic
from isptune.capture import Capture, RawInfo
from isptune.cli import main
from isptune.color import srgb_to_linear
from isptune.config.base import parse
from isptune.datasets.camera_jpeg import CameraJpeg, survey
from isptune.datasets.samples import photos
from isptune.io.images import read_image
from isptune.io.rawfile import read_capture, write_capture
from isptune.isps.command import CommandIsp
from isptune.isps.config_file import write_tuned
from isptune.isps.options import IspOptions
from isptune.isps.parameters import build_space
from isptune.job import developers
from isptune.job.tuning import read_job
from isptune.tuning_files.document import Edit, read_document


def shoot(folder, name, grey=False, width=100, model="A", photo="coffee", light=0.5):
    scene = cv2.resize(photos()[photo](), (320, 240), interpolation=cv2.INTER_AREA)
    write_capture(
        folder / f"{name}.dng", Capture(mosaic(light * srgb_to_linear(scene), "RGGB"), RawInfo(white=4095))
    )
    picture, exif = (
        PIL.Image.fromarray(np.uint8(scene * 255)).resize((width, width * 3 // 4)),
        PIL.Image.Exif(),
    )
    exif[272] = model
    picture.convert("L" if grey else "RGB").save(folder / f"{name}.jpg", exif=exif)


def test_packed_fields_are_read_and_written_as_c_lays_them_out(tmp_path):
    def entry(operation, params):
        own = {"operation": operation, "enabled": 1, "modversion": 1, "params": params}
        return "<rdf:li " + " ".join(f'darktable:{key}="{value}"' for key, value in own.items()) + "/>"

    zipped = "gz02" + base64.b64encode(zlib.compress(struct.pack("<fi", 0.25, 7))).decode()
    history = [entry("sharpen", struct.pack("<3f", 2, amount, 0.5).hex()) for amount in (9, 0.1)]
    (tmp_path / "a.xmp").write_text(
        f"<darktable:history>{''.join(history)}{entry('x', zipped)}</darktable:history>"
    )
    document = read_document(tmp_path / "a.xmp")
    places = [document.place(path) for path in ("sharpen.amount", "x.floats[0]", "x.ints[1]")]
    assert [*map(document.value, places)] == [0.1, 0.25, 7]
    text = document.written(Edit("", *pair) for pair in zip(places, (1, 0.5, -3), strict=True))[0].decode()
    assert (
        history[0] in text
        and struct.pack("<3f", 2, 1, 0.5).hex() in text
        and struct.pack("<fi", 0.5, -3).hex() in text
    )
    with pytest.raises(IsptuneError, match=r"cannot hold 0\.5"):
        document.written([Edit("", places[2], 0.5)])


def test_a_mixed_folder_is_refused_with_its_groups(tmp_path):
    for name, keys in {"a": {}, "b": {}, "c": {"grey": True}, "d": {"model": "B"}}.items():
        shoot(tmp_path, name, **keys)
    with pytest.raises(
        IsptuneError, match=r"A, colour: 2, .*A, black and white: 1, such as c\.dng; B, colour"
    ):
        survey(tmp_path)
    assert [item.name for item in CameraJpeg(folder=tmp_path, files=2).items()] == ["a.dng", "c.dng"]
    assert [item.split for item in CameraJpeg(folder=tmp_path, files=2, test="c.dng").items()] == [
        None,
        "test",
    ]
    with pytest.raises(IsptuneError, match=r"camera_jpeg\.test: .*e\.dng"):
        CameraJpeg(folder=tmp_path, test="e.dng").items()


def test_a_missing_program_gets_one_line(tmp_path, monkeypatch):
    shoot(tmp_path, "a")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SystemExit, match="darktable-cli is not on the PATH"):
        main(["match", "darktable", str(tmp_path), "--out", str(tmp_path / "out")])


@pytest.mark.parametrize("name", developers.DEVELOPERS)
def test_full_size_jpegs_in_black_and_white_get_grey_sharpening_and_denoising(
    tmp_path, program, name, monkeypatch
):
    program(f"{name}-cli")
    shoot(tmp_path, "a", grey=True, width=320)
    monkeypatch.setattr(developers, "own_matrix", lambda *_: [1, 0, 0, 0, 1, 0, 0, 0, 1])
    main(["draft", name, "--data", str(tmp_path), "--out", str(tmp_path / "job.yaml")])
    options = read_job(tmp_path / "job.yaml").isp
    space, capture = build_space(options), read_capture(tmp_path / "a.dng")
    (amount,) = [own for own in space.tuned if own.lower().endswith(".amount")]
    smoothing = {"darktable": {"nlmeans.luma": 1}, "rawtherapee": {"Directional Pyramid Equalizer.Mult0": 0}}
    least, most = space.parameters[amount].range
    soft, sharp, smooth = (
        CommandIsp(options).render(capture, space.defaults | change)
        for change in (
            {amount: least},
            {amount: most},
            {amount: least} | smoothing[name],
        )
    )
    assert np.abs(np.diff(smooth, axis=0)).mean() < 0.97 * np.abs(np.diff(soft, axis=0)).mean()
    assert (
        np.ptp(soft, axis=2).max() < 0.01
        and np.abs(np.diff(sharp, axis=0)).mean() > 1.1 * np.abs(np.diff(soft, axis=0)).mean()
    )


@pytest.mark.parametrize("name", developers.DEVELOPERS)
def test_the_shipped_file_gives_the_reported_score_and_a_planted_look(tmp_path, program, name, capsys):
    """The JPEGs are far brighter than the start. Only tone is tuned, which takes few calls."""
    program(f"{name}-cli")
    for photo in ("coffee", "cat"):
        shoot(tmp_path, photo, photo=photo, width=160, light=0.25)
    job, run = tmp_path / "job.yaml", tmp_path / "run"
    main(["draft", name, "--data", str(tmp_path), "--out", str(job)])
    keys = yaml.safe_load(job.read_text())
    keys["isp"] |= {"parameters": dict([*keys["isp"]["parameters"].items()][:1]), "whole_frames": True}
    keys["data"] |= {"crops": 16, "align": "none"}
    job.write_text(yaml.safe_dump(keys | {"budget": {"darktable": 7, "rawtherapee": 13}[name]}))
    main(["tune", str(job), "--out", str(run)])
    (reported,) = re.findall(r"Delta E +(\S+) +(\S+)", capsys.readouterr().out)
    held = tmp_path / keys["data"]["camera_jpeg"]["test"]
    paths = {
        "config": run / "tuned" / developers.DEVELOPERS[name].file,
        "input": held,
        "output": run / "o.tif",
    }
    words = [word.format(**paths) for word in keys["isp"]["command"]]
    subprocess.run(words, cwd=tmp_path, check=True, capture_output=True)
    picture = cv2.resize(read_image(run / "o.tif"), (160, 120), interpolation=cv2.INTER_AREA)
    score = deltaE_ciede2000(rgb2lab(picture), rgb2lab(read_image(held.with_suffix(".jpg")))).mean()
    assert score == pytest.approx(float(reported[1]), rel=0.1) and score < 0.4 * float(reported[0])


def test_a_programs_own_matrix_for_a_camera_is_measured(tmp_path, program, monkeypatch):
    """The program reads one matrix from the file, and isptune is made to read another."""
    program("rawtherapee-cli")
    shoot(tmp_path, "a")
    own = read_capture(tmp_path / "a.dng")
    other = replace(own, raw=replace(own.raw, matrix=(0.9, 0.1, 0, 0.1, 0.9, 0, 0, 0, 1)))
    monkeypatch.setattr(developers, "read_capture", lambda _: other)
    found = yaml.safe_load(developers.developer_job("rawtherapee", tmp_path, "."))["data"]["camera_jpeg"][
        "raw"
    ]
    colours = np.array([[0.3, 0.1, 0.03], [0.4, 0.25, 0.15]]).T
    assert np.reshape(found["matrix"], (3, 3)) @ colours == pytest.approx(colours, abs=0.004)


def test_darktables_style_gives_the_sidecars_picture(tmp_path, program):
    shoot(tmp_path, "a")
    main(["draft", "darktable", "--out", str(tmp_path / "job.yaml")])
    options = parse(IspOptions, yaml.safe_load((tmp_path / "job.yaml").read_text())["isp"], "isp", tmp_path)
    (sidecar,) = write_tuned(options, tmp_path, build_space(options).sample(np.random.default_rng(0)))
    core = ["--core", "--configdir", "config", "--library", ":memory:", "--disable-opencl"]
    imports = ["--luacmd", 'require("darktable").styles.import("tuned/darktable.dtstyle")']
    for words in (
        [sidecar, "sidecar.png", *core, *imports],
        ["style.png", "--style", "darktable", "--style-overwrite", *core],
    ):
        subprocess.run(
            [program("darktable-cli"), "a.dng", *words], cwd=tmp_path, check=True, capture_output=True
        )
    assert np.abs(read_image(tmp_path / "style.png") - read_image(tmp_path / "sidecar.png")).max() < 0.005
