from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms

from isptune.capture import Capture, RawInfo
from isptune.chart.cards import LAB, reference_colors
from isptune.chart.colorchecker import find_checker
from isptune.chart.flats import flat_patches
from isptune.chart.view import View
from isptune.cli import main
from isptune.color import linear_to_srgb, srgb_to_lab, srgb_to_linear
from isptune.config.yamlfile import read_yaml, yaml_text
from isptune.datasets.charts import ColorChecker
from isptune.errors import IsptuneError
from isptune.io.files import read_json
from isptune.io.images import write_image
from isptune.io.rawfile import read_capture
from isptune.isps.raw import RawIsp
from isptune.isps.raw.registers import REGISTERS
from isptune.objectives.objective import metric

INFINITE = {"pattern": "GRBG", "width": 2592, "height": 1536, "bits": 8, "black": 12.5}


def picture(path, turns=0, gain=1.0):
    patches = linear_to_srgb((gain * reference_colors("after-2014")).clip(0, 1)).reshape(4, 6, 3)
    image = np.rot90(patches.repeat(20, 0).repeat(20, 1), turns)
    write_image(path, np.pad(image, ((70, 50), (90, 40), (0, 0)), constant_values=0.3))
    right, bottom = 90 + image.shape[1], 70 + image.shape[0]
    return {"file": path, "corners": [[right, bottom], [90, 70], [90, bottom], [right, 70]]}


@pytest.mark.parametrize("edition", LAB)
def test_little_cms_turns_the_reference_back_into_the_published_lab(edition):
    colors = reference_colors(edition)
    codes = np.rint(255 * linear_to_srgb(colors.clip(0, 1))).astype(np.uint8)
    profiles = ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB", 5000)
    lab = ImageCms.profileToProfile(Image.fromarray(codes[None]), *profiles, outputMode="LAB")
    found = np.array([lab.getpixel((x, 0)) for x in range(24)]) * (100 / 255, 1, 1) - (0, 128, 128)
    in_gamut = colors.min(1) > 0
    assert in_gamut.sum() == 23
    assert np.abs(found - LAB[edition])[in_gamut].max() < 1.2


@pytest.mark.parametrize("turns", range(4))
def test_a_perfect_chart_scores_near_zero_any_way_up(tmp_path, turns):
    sample = ColorChecker(**picture(tmp_path / "chart.png", turns)).items()[0].load()
    assert len(sample.labels["patches"]) == 24
    assert metric("mse", [sample]).score([sample.capture.image]) < 1e-8
    # Only cyan, which sRGB cannot show, is left.
    assert 0 < metric("color_accuracy", [sample], {"norm": 1}).score([sample.capture.image]) < 0.2


def test_a_clipped_patch_is_left_out(tmp_path):
    sample = ColorChecker(**picture(tmp_path / "chart.png", gain=1.15)).items()[0].load()
    assert len(sample.labels["patches"]) == 23


@pytest.mark.parametrize(
    ("corners", "cause"),
    [
        ([[0, 0], [80, 0], [80, 60], [0, 60]], "no ColorChecker"),
        ([[70, 70], [190, 70], [190, 150], [70, 150]], "no ColorChecker"),
        ([[0, 0], [800, 0], [80, 60], [0, 60]], "250x200"),
        ([[0, 0], [9, 9], [50, 50], [90, 90]], "four-sided"),
    ],
)
def test_wrong_corners_are_refused(tmp_path, corners, cause):
    with pytest.raises(IsptuneError, match=rf"chart\.png: corners: .*{cause}"):
        ColorChecker(**picture(tmp_path / "chart.png") | {"corners": corners}).items()[0].load()


def test_corners_that_put_a_window_on_the_frame_are_refused(shared):
    file, out = shared / "colorchecker" / "whole" / "canon-eos5d-miii.jpg", 30
    right, wide = ([[x, y] for x in (266 - by, 758 + by) for y in (194 - by, 522 + by)] for by in (0, out))
    assert len(ColorChecker(file=file, corners=right).items()[0].load().labels["patches"]) == 24
    with pytest.raises(IsptuneError, match=r"corners: the window on the .* patch is not flat"):
        ColorChecker(file=file, corners=wide).items()[0].load()


@pytest.mark.parametrize("name", ["mse", "ssim", "delta_e"])
def test_a_metric_of_pixels_sees_only_the_patches_means(tmp_path, name):
    sample = ColorChecker(**picture(tmp_path / "chart.png")).items()[0].load()
    light = 0.8 * srgb_to_linear(sample.capture.image)
    stripes = 1 + 0.1 * (-1) ** np.indices(light.shape[:2]).sum(0)[..., None]
    smooth, rough = (
        metric(name, [sample]).score([linear_to_srgb(each)]) for each in (light, light * stripes)
    )
    assert rough == pytest.approx(smooth, rel=0.02) and smooth != metric(name, [sample]).score(
        [sample.capture.image]
    )


def test_the_chart_is_found_in_real_photos_only_where_it_is_whole(shared):
    for path in sorted((shared / "colorchecker").glob("*/*.jpg")):
        view = View(read_capture(path))
        found = find_checker(view, flat_patches(view))
        assert (found is not None and not found.uneven) == (path.parent.name == "whole"), path


@pytest.mark.parametrize(
    ("name", "layout", "dark_skin"),
    [
        ("raw/infinite-isp/Indoor1_2592x1536_8bit_GRBG.raw", INFINITE, (628, 1182)),
        ("raw/infinite-isp/Outdoor1_2592x1536_8bit_GRBG.raw", INFINITE, (1644, 679)),
        ("raw/infinite-isp/Outdoor2_2592x1536_8bit_GRBG.raw", INFINITE, (910, 670)),
        (
            "raw/lab/booth_1920x1080.raw",
            {"pattern": "BGGR", "width": 1920, "height": 1080, "bits": 12},
            (572, 438),
        ),
        ("raw/colorchart.dng", None, (715, 622)),
        ("camera-jpeg/CRW_0101.CRW", None, (352, 330)),
    ],
)
def test_the_chart_is_found_in_real_raw_files(shared, name, layout, dark_skin):
    sample = ColorChecker(file=shared / name, raw=layout).items()[0].load()
    first = np.mean(sample.labels["patches"][0]["outline"], 0)
    assert len(sample.labels["patches"]) == 24 and first == pytest.approx(dark_skin, abs=20)


def test_a_picture_in_bgr_is_named(tmp_path):
    shot = picture(tmp_path / "chart.png")
    write_image(shot["file"], read_capture(shot["file"]).image[..., ::-1])
    with pytest.raises(IsptuneError, match="red and blue are swapped"):
        ColorChecker(**shot).items()[0].load()


def test_the_example_corrects_a_real_capture(shared, tmp_path):
    job = read_yaml(Path(__file__).parents[3] / "examples" / "colorchecker.yaml")
    shot = job["data"]["colorchecker"]
    shot["file"] = str(shared.resolve() / shot["file"].partition("shared/data/")[2])
    (tmp_path / "job.yaml").write_text(yaml_text(job))
    main(["tune", str(tmp_path / "job.yaml"), "--out", str(tmp_path / "out")])
    scores = read_json(tmp_path / "out" / "metrics.json")
    assert scores["default"]["color_accuracy"] > 10
    assert scores["tuned"]["color_accuracy"] < 3
    best = read_yaml(tmp_path / "out" / "best.yaml")
    detail = [name for name in best if "sharpen" in name or "_nr_" in name]
    assert [best[name] for name in detail] == [REGISTERS[name].default for name in detail]
    # The capture's black is half a code below the stated 12.5, as when 12 bits are cut to 8. The chart's
    # greys show it: their red and their blue meet their green at 11.8 and 12.1.
    raw = RawInfo("GRBG", 12.5, 255, (1.769, 1, 1.641))
    black = RawIsp().render(Capture(np.full((32, 32), 12 / 255, np.float32), raw), best)
    assert np.hypot(*srgb_to_lab(black[16, 16])[1:]) < 3
