"""Reading what programs and hardware write."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import skimage.data

from isptune import IsptuneError
from isptune.bayer import orient
from isptune.capture import Capture, RawInfo, as_floats
from isptune.config.base import parse
from isptune.isps.command import read_output
from isptune.isps.options import IspOptions
from isptune.placeholders import fill

PHOTO = cv2.GaussianBlur(skimage.data.astronaut()[100:164, 150:246], (0, 0), 2)
WANTED = PHOTO / np.float32(255)
CAPTURE = Capture(WANTED)
BT601 = {"range": "limited", "matrix": "bt601"}


def read(path, kind, **output):
    options = parse(IspOptions, {"parameters": {"a": 1}, "output_format": kind, "output": output}, "isp")
    image = np.atleast_3d(as_floats(read_output(path, CAPTURE, options)))
    return image if options.writes_yuv else options.output.decode(image)


def opencv_yuv(kind):
    if kind in ("yuyv", "uyvy"):
        return cv2.cvtColor(PHOTO, cv2.COLOR_RGB2YUV_YUYV if kind == "yuyv" else cv2.COLOR_RGB2YUV_UYVY)
    planar = cv2.cvtColor(PHOTO, cv2.COLOR_RGB2YUV_I420)
    chroma = planar[64:].reshape(2, -1)[:: -1 if kind == "nv21" else 1]
    return planar if kind == "i420" else np.vstack([planar[:64], chroma.T.reshape(32, 96)])


@pytest.mark.parametrize("kind", ["i420", "nv12", "nv21", "yuyv", "uyvy"])
def test_yuv_that_opencv_wrote(tmp_path, kind):
    opencv_yuv(kind).tofile(tmp_path / "out")
    assert np.abs(read(tmp_path / "out", kind, **BT601) - WANTED).mean() < 1.5 / 255


def test_a_headerless_picture_that_was_scaled_down(tmp_path):
    PHOTO[::2, ::2].tofile(tmp_path / "out")
    assert np.array_equal(read(tmp_path / "out", "raw", size=[48, 32]), WANTED[::2, ::2])


def test_padded_rows_a_header_and_ten_bits(tmp_path):
    nv12, path = opencv_yuv("nv12"), tmp_path / "out"
    nv12.tofile(path)
    plain = read(path, "nv12", **BT601)
    path.write_bytes(b"head" + np.pad(nv12, ((0, 0), (0, 32))).tobytes())
    assert np.array_equal(read(path, "nv12", **BT601, header=4, stride=128), plain)
    with pytest.raises(IsptuneError, match=r"12,292 bytes.*96x64.*9,216.*`stride`"):
        read(path, "nv12", **BT601)
    (nv12.astype("<u2") << 8).tofile(path)
    assert np.allclose(read(path, "p010", **BT601), plain, atol=1e-4)
    (nv12.astype("u2") << 2).astype(">u2").tofile(path)
    assert np.allclose(read(path, "nv12", **BT601, bits=10, byte_order="big"), plain, atol=1e-4)
    with pytest.raises(IsptuneError, match=r"isp\.output\.bits"):
        read(path, "nv12", **BT601)


@pytest.mark.parametrize(
    ("matrix", "span", "red", "blue"),
    [
        ("bt601", "limited", (81, 90, 240), (41, 240, 110)),
        ("bt709", "limited", (63, 102, 240), (32, 240, 118)),
        ("bt2020", "limited", (74, 97, 240), (29, 240, 119)),
        ("bt601", "full", (76, 85, 255), (29, 255, 107)),
    ],
)
def test_the_published_codes_of_the_colour_bars(tmp_path, matrix, span, red, blue):
    np.uint8([red, blue]).T.repeat(32 * 96, axis=1).tofile(tmp_path / "out")
    picture = read(tmp_path / "out", "yuv444p", matrix=matrix, range=span)
    assert picture[[0, -1], 0] == pytest.approx(np.array([[1, 0, 0], [0, 0, 1]]), abs=0.006)


def test_headerless_rgb_is_told_apart_by_its_length(tmp_path):
    path = tmp_path / "out"
    for kind, values, stated in (
        ("raw", PHOTO, {}),
        ("raw", PHOTO[..., ::-1].astype("<u2") * 257, {"order": "bgr"}),
        ("planar", np.rint(WANTED.transpose(2, 0, 1) * 4095).astype("<u2"), {"bits": 12}),
    ):
        values.tofile(path)
        assert np.allclose(read(path, kind, **stated), WANTED, atol=2e-4)
    PHOTO[..., 1].tofile(path)
    assert np.array_equal(read(path, "raw")[..., 0], WANTED[..., 1])


def test_yuv_must_state_what_it_means():
    with pytest.raises(IsptuneError, match=r"nv12.*range: limited, matrix"):
        read(None, "NV12", range="full")


@pytest.mark.parametrize("orientation", [3, 6])
@pytest.mark.parametrize("turns", [False, True])
def test_a_sensor_that_is_mounted_turned_whether_or_not_the_isp_turns_it(tmp_path, orientation, turns):
    mosaic = Capture(WANTED[..., 1], RawInfo(orientation=orientation), tmp_path / "in.raw")
    np.save(tmp_path / "out.npy", orient(WANTED, orientation if turns else 1))
    options = IspOptions(parameters={"a": 1}, input_format="original")
    for capture in (mosaic, replace(mosaic, path=tmp_path / "in.nef")):
        assert np.array_equal(read_output(tmp_path / "out.npy", capture, options), WANTED)


def test_numbers_are_written_as_a_shell_and_any_parser_read_them():
    values = {"a": 1e-05, "b": 2.5e16, "c": [0.5, -3e-07, 4], "d": True, "e": 1.0}
    assert (
        fill("{a} {b} {c} {d} {e} {f}", values)
        == "0.00001 25000000000000000.0 [0.5, -0.0000003, 4] true 1.0 {f}"
    )


@pytest.mark.parametrize(("bits", "ends"), [(10, (64, 940)), (12, (256, 3760)), (16, (4096, 60160))])
def test_limited_range_has_its_published_ends_at_every_depth(tmp_path, bits, ends):
    np.linspace(*ends, 3).astype("<u2").repeat(32 * 64).tofile(tmp_path / "out")
    picture = read(tmp_path / "out", "raw", range="limited", bits=bits)
    assert np.unique(picture) == pytest.approx([0, 0.5, 1], abs=1e-6)


def test_chroma_of_4_2_2_lies_on_the_first_of_its_two_pixels(tmp_path):
    luma, ramp = np.full((64, 96), 128, np.uint8), np.tile(np.arange(80, 176, dtype=np.uint8), (64, 1))
    np.stack([luma, ramp, ramp]).tofile(tmp_path / "full")
    np.concatenate([luma, ramp[:, ::2], ramp[:, ::2]], None).tofile(tmp_path / "half")
    full, half = read(tmp_path / "full", "yuv444p", **BT601), read(tmp_path / "half", "yuv422p", **BT601)
    assert half[:, :-1] == pytest.approx(full[:, :-1], abs=1e-4)


def test_a_ppm_is_scaled_by_its_own_maximum(tmp_path):
    (tmp_path / "out.ppm").write_bytes(b"P6 96 64 1023\n" + np.rint(WANTED * 1023).astype(">u2").tobytes())
    assert np.allclose(read(tmp_path / "out.ppm", "ppm"), WANTED, atol=1e-3)
