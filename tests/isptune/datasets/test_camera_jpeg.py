import cv2
import numpy as np
import PIL.Image
import pytest

from isptune.alignment.pairs import align_sample
from isptune.bayer import mosaic, orient
from isptune.capture import Capture, RawInfo
from isptune.cli import main
from isptune.color import srgb_to_linear
from isptune.config.yamlfile import read_yaml, yaml_text
from isptune.datasets.camera_jpeg import CameraJpeg
from isptune.datasets.samples import photos
from isptune.errors import IsptuneError
from isptune.io.rawfile import write_capture

ISP = """
import cv2, numpy as np
from isptune.color import linear_to_srgb

def render(image, p):
    rgb = cv2.cvtColor(np.uint16(image * 65535), cv2.COLOR_BayerRGGB2RGB) / np.float32(65535)
    return np.clip(p["gain"] * linear_to_srgb(rgb), 0, 1)
"""


def shoot(folder, name, orientation=1, barrel=0.0, gain=1.0):
    """A DNG, and beside it an upright JPEG of a third of its size, less a rim and corrected for the lens."""
    scene = cv2.resize(photos()[name](), (600, 450), interpolation=cv2.INTER_AREA)
    info = RawInfo(white=4095, orientation=orientation)
    write_capture(folder / f"{name}.dng", Capture(mosaic(srgb_to_linear(scene), "RGGB"), info))
    lens = np.array([[400, 0, 299.5], [0, 400, 224.5], [0, 0, 1]])
    seen = cv2.undistort(scene, lens, np.array([-barrel, 0, 0, 0]))[9:-9, 12:-12]
    small = orient(gain * cv2.resize(seen, (192, 144), interpolation=cv2.INTER_AREA), orientation)
    PIL.Image.fromarray(np.uint8(small * 255 + 0.5)).save(
        folder / f"{name.upper()}.JPG", quality=98, subsampling=0
    )
    return scene


@pytest.mark.parametrize(("orientation", "barrel"), [(1, 0), (6, 0.08), (3, 0.03)])
def test_the_jpeg_lies_on_the_mosaics_frame_at_its_own_size(tmp_path, orientation, barrel):
    scene = shoot(tmp_path, "astronaut", orientation, barrel)
    [item] = CameraJpeg(folder=tmp_path).items()
    pair = align_sample(item.load(), keep_small=True)
    assert pair.scale == pytest.approx(1 / 3, rel=0.06) and pair.mask.mean() > 0.75
    assert np.abs(pair.cut(scene) - pair.target)[pair.mask].mean() < 0.015


def test_a_planted_gain_is_found_and_missing_detail_is_no_error(tmp_path):
    for name in list(photos())[:3]:
        shoot(tmp_path, name, gain=0.8)
    write_capture(tmp_path / "lone.dng", Capture(np.zeros((64, 64), np.float32), RawInfo()))
    (tmp_path / "box.py").write_text(ISP)
    isp = {"python": "box:render", "parameters": {"gain": {"range": [0.5, 1.5], "default": 1}}}
    (tmp_path / "job.yaml").write_text(yaml_text({"data": {"camera_jpeg": "."}, "isp": isp, "budget": 8}))
    main(["tune", str(tmp_path / "job.yaml"), "--out", str(tmp_path / "run")])
    assert read_yaml(tmp_path / "run" / "best.yaml")["gain"] == pytest.approx(0.8, abs=0.01)
    assert read_yaml(tmp_path / "run" / "metrics.json")["tuned"]["psnr"] > 38
    assert [file["name"] for file in read_yaml(tmp_path / "run/aligned/left_out.json")] == ["lone.dng"]


def test_a_real_embedded_jpeg(shared):
    pair = align_sample(CameraJpeg(folder=shared / "camera-jpeg").items()[3].load(), keep_small=True)
    assert pair.scale == pytest.approx(640 / 2272, rel=0.005) and pair.mask.mean() > 0.95


def test_a_missing_half_is_named(tmp_path):
    with pytest.raises(IsptuneError, match="holds no RAW files"):
        CameraJpeg(folder=tmp_path).items()
    write_capture(tmp_path / "a.dng", Capture(np.zeros((64, 64), np.float32), RawInfo()))
    with pytest.raises(IsptuneError, match=r"a\.dng: holds no JPEG, and there is no a\.jpg"):
        CameraJpeg(folder=tmp_path).items()[0].load()


def test_files_that_share_their_metadata_develop_as_before(tmp_path):
    scene = np.linspace(0, 0.4, 32 * 32 * 3, dtype="f").reshape(32, 32, 3)
    for name, info in {
        "a": RawInfo(black=64, white=1023, gains=(2, 1, 1.5)),
        "b": RawInfo(gains=(1.2, 1, 2.4), iso=800),
    }.items():
        black = info.black / info.white
        write_capture(
            tmp_path / f"{name}.dng",
            Capture(mosaic(scene / np.float32(info.gains), "RGGB") * (1 - black) + black, info),
        )
        PIL.Image.new("RGB", (32, 32)).save(tmp_path / f"{name}.jpg")
    a, b = (item.load().capture for item in CameraJpeg(folder=tmp_path, one_shot=True).items())
    assert a.raw == b.raw and b.image == pytest.approx(a.image, abs=0.001)
