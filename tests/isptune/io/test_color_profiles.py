"""Files in other colour spaces, made with published matrices and read back as sRGB."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageCms
import pytest
import tifffile

from isptune.capture import Capture
from isptune.color import linear_to_srgb, srgb_to_linear
from isptune.datasets.manifest import Manifest
from isptune.errors import IsptuneError
from isptune.io.color_profiles import PRIMARIES, SRGB, make_profile
from isptune.io.images import image_size, read_image, write_image
from isptune.io.rawfile import RawLayout, read_capture, read_rendered

PHOTO = np.random.default_rng(0).uniform(0.25, 0.9, (16, 24, 3))
LINEAR = srgb_to_linear(PHOTO)
IN_P3 = linear_to_srgb(
    LINEAR @ np.array([[0.822462, 0.177538, 0], [0.033194, 0.966806, 0], [0.017083, 0.072397, 0.91052]]).T
)
IN_ADOBE = (LINEAR @ np.array([[0.715126, 0.284874, 0], [0, 1, 0], [0, 0.041162, 0.958838]]).T) ** (256 / 563)
P3, LINEAR_PROFILE = make_profile(PRIMARIES[12], None), make_profile(SRGB, 1.0)


def deep(image):
    return np.uint16(np.rint(image * 65535))


def png(path, image, *chunks):
    data = bytes(imagecodecs.png_encode(deep(image)))
    framed = [struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks]
    path.write_bytes(b"".join([data[:33], *framed, data[33:]]))
    return path


def iccp(profile):
    return b"iCCPa\0\0" + zlib.compress(profile)


@pytest.mark.parametrize(
    ("stored", "chunks"),
    [
        (IN_P3, [iccp(P3)]),
        (IN_P3, [b"cICP\x0c\x0d\0\1", iccp(LINEAR_PROFILE)]),
        (IN_P3, [b"cHRM" + struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)]),
        (IN_ADOBE, [iccp(imagecodecs.cms_profile("adobergb"))]),
        (LINEAR, [b"gAMA" + struct.pack(">I", 100_000)]),
        (PHOTO, [b"sRGB\0", b"gAMA" + struct.pack(">I", 100_000)]),
    ],
    ids=["iCCP", "cICP", "cHRM", "Adobe RGB", "gAMA", "sRGB"],
)
def test_a_png_keeps_16_bits_through_its_conversion(tmp_path, stored, chunks):
    np.testing.assert_allclose(read_image(png(tmp_path / "a.png", stored, *chunks)), PHOTO, atol=5e-4)


@pytest.mark.parametrize("stored", [deep(IN_P3), np.float32(IN_P3)], ids=["16 bits", "float"])
def test_tiff(tmp_path, stored):
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", iccprofile=P3)
    np.testing.assert_allclose(read_image(tmp_path / "a.tif"), PHOTO, atol=5e-4)


@pytest.mark.parametrize("name", ["a.jpg", "a.webp", "a.png"])
def test_eight_bits_stay_eight_bits(tmp_path, name):
    picture = PIL.Image.fromarray(np.uint8(np.rint(IN_P3 * 255)))
    picture.save(tmp_path / name, icc_profile=P3, quality=100, subsampling=0, lossless=True)
    capture = read_capture(tmp_path / name)
    assert np.abs(capture.image - PHOTO).mean() < 0.004 and capture.lossless_bits() == 8
    assert "converted to sRGB" in capture.notes[0]


def test_a_camera_set_to_adobe_rgb_says_so_in_exif_alone(tmp_path):
    exif = PIL.Image.Exif()
    exif[34665] = {40961: 0xFFFF, 40965: {1: "R03"}}
    picture = PIL.Image.fromarray(np.uint8(np.rint(IN_ADOBE * 255)))
    picture.save(tmp_path / "a.jpg", exif=exif, quality=100, subsampling=0)
    assert np.abs(read_image(tmp_path / "a.jpg") - PHOTO).mean() < 0.004


@pytest.mark.parametrize(
    "profile", [imagecodecs.cms_profile("gray", gamma=1.8), make_profile(SRGB, 1.8)], ids=["grey", "RGB"]
)
def test_a_grey_picture_stays_grey(tmp_path, profile):
    tifffile.imwrite(tmp_path / "a.tif", deep(LINEAR[..., 0] ** (1 / 1.8)), iccprofile=profile)
    np.testing.assert_allclose(read_image(tmp_path / "a.tif"), PHOTO[..., 0], atol=5e-4)


def test_srgb_files_and_mosaics_keep_their_values_exactly(tmp_path):
    srgb = PIL.ImageCms.ImageCmsProfile(PIL.ImageCms.createProfile("sRGB")).tobytes()
    plain = read_image(png(tmp_path / "a.png", PHOTO))
    np.testing.assert_array_equal(read_image(png(tmp_path / "b.png", PHOTO, iccp(srgb))), plain)
    tagged = png(tmp_path / "c.png", PHOTO[..., 0], b"gAMA" + struct.pack(">I", 100_000))
    np.testing.assert_array_equal(read_capture(tagged, RawLayout(pattern="RGGB")).image, plain[..., 0])


def test_an_isp_gets_linear_light_as_it_is_and_so_does_a_linear_target(tmp_path):
    png(tmp_path / "linear.png", LINEAR, iccp(LINEAR_PROFILE))
    png(tmp_path / "p3.png", IN_P3, iccp(P3))
    (tmp_path / "a.csv").write_text(
        "input,target\nlinear.png,linear.png\nlinear.png,p3.png\np3.png,linear.png"
    )
    found = [
        (s.capture.image, s.target) for s in (i.load() for i in Manifest(file=tmp_path / "a.csv").items())
    ]
    np.testing.assert_allclose(found, [(LINEAR, LINEAR), (LINEAR, PHOTO), (PHOTO, PHOTO)], atol=5e-4)


def test_an_untagged_output_is_in_the_space_of_the_original_that_it_was_made_from(tmp_path):
    capture = Capture(np.float32(PHOTO), path=png(tmp_path / "in.png", IN_P3, iccp(P3)))
    write_image(tmp_path / "passed.png", IN_P3)
    for output in tmp_path / "passed.png", png(tmp_path / "managed.png", PHOTO, b"sRGB\0"):
        np.testing.assert_allclose(read_rendered(output, capture, 0), PHOTO, atol=5e-4)


@pytest.mark.parametrize(
    ("chunk", "cause"),
    [(iccp(P3[:140]), "profile is damaged"), (b"cICP\x09\x10\0\1", "HDR in PQ")],
    ids=["damaged", "hdr"],  # A profile holds the time, and every worker must see the same names.
)
def test_colours_that_cannot_be_read_are_refused(tmp_path, chunk, cause):
    with pytest.raises(IsptuneError, match=rf"a\.png: .*{cause}"):
        read_image(png(tmp_path / "a.png", PHOTO, chunk))


def test_a_phones_heic_and_jpeg_agree(shared):
    heic, jpeg = (shared / "phone" / f"iphone-xr.{suffix}" for suffix in ("heic", "jpg"))
    with PIL.Image.open(jpeg) as picture:
        small = picture.reduce(8)
        profile = PIL.ImageCms.ImageCmsProfile(io.BytesIO(picture.info["icc_profile"]))
    managed = np.asarray(PIL.ImageCms.profileToProfile(small, profile, PIL.ImageCms.createProfile("sRGB")))
    image = read_image(heic)
    assert image.shape[:2] == image_size(heic) == image_size(jpeg)
    np.testing.assert_allclose(image[::8, ::8].mean((0, 1)), managed.mean((0, 1)) / 255, atol=0.03)
