"""`isptune measure` against planted answers."""

import io
import json

import cv2
import numpy as np
import pytest
from scipy.special import ndtr

from isptune.bayer import mosaic
from isptune.capture import Capture, RawInfo
from isptune.chart.cards import LAB, reference_colors
from isptune.chart.page import draw_page
from isptune.cli import main
from isptune.color import LINEAR_TO_XYZ, linear_to_srgb
from isptune.io.images import write_image
from isptune.io.rawfile import write_capture

F = np.linspace(0, 1, 2001)


@pytest.fixture
def measure(tmp_path, capsys):
    """Of a picture in linear light, of a capture, or of a file."""

    def run(light, *flags):
        path = light
        if isinstance(light, Capture):
            write_capture(path := tmp_path / "chart.dng", light)
        elif isinstance(light, np.ndarray):
            write_image(path := tmp_path / "chart.tif", linear_to_srgb(light.clip(0, 1)).astype(np.float32))
        capsys.readouterr()
        main(["measure", str(path), "--json", *map(str, flags)])
        [result] = json.loads(capsys.readouterr().out)
        return result

    return run


def square(sigma, slant=5, side=200, size=(300, 300), bend=0):
    """1 inside a slanted square, under an exact Gaussian blur."""
    y, x = np.indices(size) - np.reshape(size, (2, 1, 1)) / 2 + 0.3
    turned = (x + 1j * y) * np.exp(1j * np.radians(slant))
    u, v = turned.real, turned.imag
    return ndtr((side / 2 - abs(u) - bend * v**2) / sigma) * ndtr((side / 2 - abs(v) - bend * u**2) / sigma)


def noise(shape, sigma, seed=0):
    return np.random.default_rng(seed).normal(0, sigma, shape)


@pytest.mark.parametrize(("sigma", "slant"), [(0.5, 3), (0.5, 10), (1, -6), (2, 3)])
def test_mtf50_of_a_gaussian_blur(measure, sigma, slant):
    light = 0.6 - 0.45 * square(sigma, slant)
    clean, noisy = measure(light), measure(light + noise(light.shape, 0.6 * 10 ** (-30 / 20), abs(slant)))
    assert [edge["mtf50"] for edge in clean["edges"]] == pytest.approx([0.1874 / sigma] * 4, rel=0.01)
    assert clean["overshoot"] < 0.1
    assert noisy["mtf50"] == pytest.approx(0.1874 / sigma, rel=0.04)


def test_lens_distortion_and_uneven_light_do_not_blur_an_edge(measure):
    light = (0.6 - 0.45 * square(0.7, bend=2e-4)) * np.linspace(0.85, 1.1, 300)
    assert measure(light)["mtf50"] == pytest.approx(0.1874 / 0.7, rel=0.02)


def test_one_edge_across_a_small_picture(measure):
    y, x = np.indices((80, 80)) - 40
    result = measure(0.2 + 0.5 * ndtr((x * np.cos(0.1) + y * np.sin(0.1)) / 1.2))
    assert [edge["mtf50"] for edge in result["edges"]] == pytest.approx([0.1874 / 1.2], rel=0.02)


@pytest.mark.parametrize(("sigma", "amount", "radius"), [(0.6, 1, 1), (1, 2, 1), (1, 0.8, 3)])
def test_an_unsharp_mask(measure, sigma, amount, radius):
    wide, x = np.hypot(sigma, radius), np.linspace(0, 20, 2001)
    result = measure(0.6 - 0.4 * ((1 + amount) * square(sigma) - amount * square(wide)))
    mtf = (1 + amount) * np.exp(-2 * (np.pi * sigma * F) ** 2) - amount * np.exp(-2 * (np.pi * wide * F) ** 2)
    halo = ((1 + amount) * ndtr(x / sigma) - amount * ndtr(x / wide)).max() - 1
    assert result["mtf50"] == pytest.approx(F[np.argmax(mtf < 0.5)], rel=0.02)
    assert result["overshoot"] == pytest.approx(100 * halo, rel=0.05)


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_a_mosaic_is_measured_on_its_greens_and_placed_upright(measure, orientation):
    light = np.pad(0.6 - 0.45 * square(0.8), ((0, 0), (0, 100)), mode="edge")[..., None] * (0.5, 1, 0.7)
    raw = RawInfo(pattern="GRBG", white=4095, orientation=orientation)
    result = measure(Capture(mosaic(light.astype(np.float32), "GRBG"), raw))
    assert result["mtf50"] == pytest.approx(0.1874 / 0.8, rel=0.02)
    centre = np.mean([(edge["x"], edge["y"]) for edge in result["edges"]], 0)
    assert centre == pytest.approx({1: (150, 150), 3: (250, 150), 6: (150, 150)}[orientation], abs=3)


@pytest.mark.parametrize(
    ("light", "cause"),
    [
        (0.6 - 0.45 * square(1, slant=0.5), "not slanted"),
        (1.3 - 1.1 * square(1), "clipped on the bright side"),
        (0.6 - 0.7 * square(1), "clipped on the dark side"),
        (cv2.resize(np.random.default_rng(0).random((12, 12)), (300, 300)), "no chart"),
    ],
    ids=["level", "bright", "dark", "none"],
)
def test_what_cannot_be_measured_is_explained(measure, light, cause):
    result = measure(light)
    assert result["edges"] == [] and "mtf50" not in result
    assert cause in result["notes"][0]


def checker(gains=1.0):
    cell = np.pad(np.ones((70, 70)), 7)[..., None]
    return (
        np.pad(
            np.kron(reference_colors("after-2014").reshape(4, 6, 3) * gains - 0.01, cell),
            ((20, 20), (30, 30), (0, 0)),
        )
        + 0.01
    )


@pytest.mark.parametrize("channels", [1, 3])
def test_snr_of_planted_noise(measure, channels):
    """The standard's weights give the same for grey noise and for independent noise in each colour."""
    light = checker()
    result = measure(light + noise((*light.shape[:2], channels), 0.004))
    assert result["snr"] == pytest.approx(20 * np.log10(0.18 / 0.004), abs=0.4)


def test_snr_leaves_out_uneven_light(measure):
    light = 0.18 * np.linspace(0.7, 1.3, 400)[:, None] + noise((400, 400), 0.0018)
    assert measure(light)["snr"] == pytest.approx(40, abs=1)


@pytest.mark.parametrize(("period", "gain"), [(8, 2.921), (2.5, 0.847)])
def test_visual_noise_of_a_grey_grating(measure, period, gain):
    """At 5 and 16 cycles a degree. The gain is the standard's sensitivity there."""
    light = np.tile(0.18 + 0.004 * np.sin(2 * np.pi * np.arange(960) / period), (960, 1))
    per_luminance = 116 / 3 * 0.18 ** (-2 / 3)
    assert measure(light)["visual_noise"] == pytest.approx(gain * per_luminance * 0.004 / 2**0.5, rel=0.05)


def test_fine_colour_noise_is_less_visible_than_blotches(measure):
    fine = noise((960, 960), 1)
    blotches = cv2.GaussianBlur(fine, (0, 0), 2)
    tint = np.linalg.inv(LINEAR_TO_XYZ) @ (0, 0, 0.004)
    results = [measure(0.18 + (each / each.std())[..., None] * tint) for each in (fine, blotches)]
    assert results[0]["snr"] == pytest.approx(results[1]["snr"], abs=2)
    assert results[0]["visual_noise"] < 0.5 * results[1]["visual_noise"]


def test_the_greys_chroma_and_the_patches_places(measure):
    from skimage.color import rgb2lab

    gains = np.array([1.08, 1, 0.9])
    result = measure(np.rot90(checker(gains)))
    lab = rgb2lab(linear_to_srgb(reference_colors("after-2014")[19:] * gains))
    assert result["grey_error"] == pytest.approx(np.hypot(*lab[:, 1:].T).mean(), abs=0.03)
    assert np.array(result["patches"])[[0, 23]] == pytest.approx(
        np.array([[61.5, 491.5], [313.5, 71.5]]), abs=2
    )


def test_shading_of_a_planted_fall_off(measure):
    y, x = np.indices((600, 800)) - np.array([299.5, 399.5])[:, None, None]
    light = 0.6 * np.cos(np.arctan(np.hypot(x - 30, y) / 900)) ** 4
    result = measure(light + noise(light.shape, 0.005))
    blocks = cv2.resize(light, (11, 11), interpolation=cv2.INTER_AREA)
    assert result["shading"] == pytest.approx(100 * (1 - blocks.min() / blocks.max()), abs=0.5)
    assert result["color_shading"] < 0.1 and not result["notes"]
    assert "shading" not in measure(checker())


@pytest.fixture(scope="module")
def page():
    return cv2.resize(draw_page(), (1000, 700), interpolation=cv2.INTER_AREA)


def blurred(light, sigma):
    """Exactly, which a sampled kernel would not be."""
    f = np.hypot(np.fft.fftfreq(len(light))[:, None], np.fft.rfftfreq(light.shape[1]))
    return np.fft.irfft2(np.fft.rfft2(light) * np.exp(-2 * (np.pi * sigma * f) ** 2))


def acutance(sigma):
    f = F[:1001]
    return np.average(np.exp(-2 * (np.pi * sigma * f) ** 2), weights=(40 * f) ** 0.8 * np.exp(-0.2 * 40 * f))


def test_the_page_that_users_have_printed_never_changes(tmp_path, measure):
    main(["chart", "--out", str(tmp_path), "--size", "640x360"])
    codes = cv2.imread(str(tmp_path / "print" / "page.png"), cv2.IMREAD_UNCHANGED)
    printed = [48, 90, 136, 118, 126, 48, 218, 129, 122, 151, 87, 218, 218, 159, 148, 135, 107, 48]
    assert codes[400:1300:400, 800:2260:280].ravel().tolist() == pytest.approx(printed, abs=1)
    result = measure(tmp_path / "print" / "page.png")
    assert len(result["edges"]) == 16 and result["texture"] > 0.98 and result["grey_error"] < 0.01


@pytest.mark.parametrize("sigma", [0.6, 1.5])
def test_texture_counts_neither_noise_nor_halos(measure, page, sigma):
    soft = blurred(page, sigma)
    assert measure(0.8 * soft + 0.02)["texture"] == pytest.approx(acutance(sigma), abs=0.015)
    assert measure(soft + noise(soft.shape, 0.04))["texture"] == pytest.approx(acutance(sigma), abs=0.03)
    assert 0.97 < measure(page + 0.4 * (page - soft))["texture"] <= 1


def test_texture_through_a_wide_lens_in_a_mirror(measure, page):
    y, x = np.indices(page.shape, np.float32) - np.float32([420, 560])[:, None, None]
    stretch = 1 + 3e-7 * (x * x + y * y)
    large = cv2.GaussianBlur(draw_page(), (0, 0), 0.8)
    seen = cv2.remap(
        large,
        3 * (x * stretch + 560) + 1,
        3 * (y * stretch + 420) + 1,
        cv2.INTER_CUBIC,
        borderMode=cv2.BORDER_REPLICATE,
    )
    assert measure(blurred(seen, 1)[:, ::-1])["texture"] == pytest.approx(acutance(1), abs=0.03)


def test_the_five_squares_of_a_real_lab_chart(measure, shared, tmp_path):
    (layout := tmp_path / "raw.yaml").write_text("{pattern: RGGB, width: 1920, height: 1080, bits: 10}")
    result = measure(shared / "raw" / "lab" / "edges_1920x1080.raw", "--layout", layout)
    squares = np.array([[330, 232], [1493, 202], [920, 553], [349, 910], [1510, 877]])
    distances = np.array([np.hypot(*(squares - (edge["x"], edge["y"])).T) for edge in result["edges"]])
    assert set(distances.argmin(1)[distances.min(1) < 100]) == set(range(5))
    assert distances.min(1).max() < 220  # Four more squares are cut by the chart's border.
    assert result["patches"] is None and 25 < result["snr"] < 40


@pytest.mark.parametrize("name", ["000000000139", "000000001268", "000000002592"])
def test_an_ordinary_scene_with_straight_edges_is_no_chart(measure, shared, name):
    assert measure(shared / "detection" / "images" / f"{name}.jpg").keys() == {
        "file",
        "patches",
        "edges",
        "notes",
    }


def test_the_text_for_a_folder_and_a_pattern(tmp_path, capsys):
    for name in ("a", "b"):
        write_image(tmp_path / f"{name}.png", linear_to_srgb(0.6 - 0.45 * square(1)).astype(np.float32))
    main(["measure", str(tmp_path), str(tmp_path / "b*.png")])
    said = capsys.readouterr().out
    assert said.count("4 slanted edges") == 3 and "mtf50          0.187 cycles/pixel" in said


def test_a_bad_file_does_not_lose_the_rest(tmp_path, capsys):
    picture = linear_to_srgb(0.6 - 0.45 * square(1)).astype(np.float32)
    (tmp_path / "a.png").touch()
    write_image(tmp_path / "b.png", picture / 16)
    write_image(tmp_path / "c.png", picture)
    with pytest.raises(SystemExit, match=r"(?s)a\.png.*b\.png: .*12 bits"):
        main(["measure", str(tmp_path), "--json"])
    assert [("error" in each, len(each["edges"])) for each in json.loads(capsys.readouterr().out)] == [
        (True, 0),
        (True, 0),
        (False, 4),
    ]


def drawn(shapes, sigma, paper=0.6):
    """Polygons, each as points, a centre, a turn in degrees and a reflectance, under a Gaussian blur."""
    fine = np.full((1200, 1600), paper, np.float32)
    for points, centre, degrees, level in shapes:
        at = (np.array(points) @ (1, 1j)) * np.exp(1j * np.radians(degrees)) + complex(*centre)
        cv2.fillPoly(fine, [np.rint(64 * np.c_[at.real, at.imag]).astype(np.int32)], level, shift=4)
    return cv2.GaussianBlur(fine, (0, 0), 4 * sigma)[2::4, 2::4]


def bar(width, height):
    return np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (width / 2, height / 2)


@pytest.mark.parametrize(
    "shapes",
    [
        [([(0, 0), (110, 0), (110, 110)], (200, 150), 5 + 90 * n, 0.15) for n in range(4)],
        [(bar(60, 220), (100, 150), 5, 0.15), (bar(110, 110), (290, 150), 45, 0.15)],
    ],
    ids=["star", "bar and diamond"],
)
def test_edges_of_any_shape(measure, shapes):
    result = measure(drawn(shapes, 1))
    assert len(result["edges"]) >= 4 and result["mtf50"] == pytest.approx(0.1874, rel=0.03)


def test_a_thin_bar_has_edges_and_a_tilted_grey_scale_has_none(measure):
    assert measure(drawn([(bar(26, 220), (200, 150), 5, 0.15)], 1))["mtf50"] == pytest.approx(
        0.1874, rel=0.03
    )
    steps = [(np.add(bar(52, 52), (60 * n - 150, 0)), (200, 150), 4, 0.03 * 1.7**n) for n in range(6)]
    assert "snr" in (result := measure(drawn(steps, 1))) and not result["edges"]


def test_edges_are_reported_by_place(measure):
    centre = drawn([(bar(44, 90), (200, 150), 5, 0.1)], 0.8)
    corners = drawn([(bar(56, 56), (x, y), -5, 0.15) for x in (55, 345) for y in (55, 245)], 1.4)
    result = measure(np.minimum(centre, corners))
    assert [edge["place"] for edge in result["edges"]].count("centre") == 4
    assert result["mtf50_centre"] == pytest.approx(0.1874 / 0.8, rel=0.04)
    assert result["mtf50_corners"] == pytest.approx(0.1874 / 1.4, rel=0.04)


@pytest.mark.parametrize("form", ["csv", "cgats"])
def test_another_card_is_named_or_read_from_its_values(measure, tmp_path, form):
    order = np.random.default_rng(0).permutation([*range(17), *range(18, 24)])[:20]
    colors = reference_colors("after-2014")[order].reshape(4, 5, 3)
    cells = np.kron(colors - 0.01, np.pad(np.ones((56, 56)), 6)[..., None])
    light = np.pad(cells, ((30, 30), (30, 30), (0, 0))).astype(np.float32) + 0.01
    turn = cv2.getRotationMatrix2D((200, 166), 4, 1)
    light = cv2.warpAffine(light, turn, (400, 332), borderMode=cv2.BORDER_REPLICATE)
    unknown = measure(light)
    assert "`card`" in unknown["notes"][0] and not unknown["edges"] and "color_accuracy" not in unknown
    lab = np.array(LAB["after-2014"])[order.reshape(4, 5).T.ravel()]  # Column by column.
    rows = "".join(f"P{n};{row[0]};{row[1]};{row[2]}\n" for n, row in enumerate(lab))
    cgats = "BEGIN_DATA_FORMAT\nSAMPLE_ID LAB_L LAB_A LAB_B\nEND_DATA_FORMAT\nBEGIN_DATA\n{}END_DATA\n"
    text = f"Patch;L*;a*;b*\n{rows}" if form == "csv" else cgats.format(rows.replace(";", "\t"))
    (card := tmp_path / "card.txt").write_text(text)
    result = measure(0.7 * light, "--card", card)
    assert len(result["patches"]) == 20 and result["color_accuracy"] < 0.1 and not result["edges"]
    card.write_text(text.replace(str(lab[3, 0]), "dark"))
    with pytest.raises(SystemExit, match=r"card\.txt: .*number"):
        measure(light, "--card", card)


@pytest.mark.parametrize("flaw", ["dust", "flicker", "unlit"])
def test_a_flat_fields_flaw_is_named_and_left_out(measure, flaw):
    y, x = np.indices((240, 320)) - np.array([119.5, 159.5])[:, None, None]
    light = 0.4 * (1 - 0.4 * (x * x + y * y) / 200**2)
    flaws = {
        "dust": 1 - 0.25 * np.exp(-((x - 90) ** 2 + (y - 50) ** 2) / 72),
        "flicker": 1 + 0.06 * np.sin(y / 24 * np.pi),
        "unlit": ndtr((150 - np.hypot(x, y)) / 2),
    }
    result = measure(light * flaws[flaw] + noise(light.shape, 0.002))
    right = (20, 3) if flaw == "unlit" else (33, 2)
    assert flaw in result["notes"][0] and result["shading"] == pytest.approx(right[0], abs=right[1])


def test_corners_that_fall_off_steeply_are_no_dust(measure):
    y, x = np.indices((240, 320)) - np.array([119.5, 159.5])[:, None, None]
    light = 0.4 * (1 - 0.85 * ((x * x + y * y) / 200**2) ** 3)
    result, blocks = measure(light), cv2.resize(light, (11, 11), interpolation=cv2.INTER_AREA)
    assert result["shading"] == pytest.approx(100 * (1 - blocks.min() / 0.4), abs=0.5) and not result["notes"]


def sensor(light, black=64, stated=64):
    signal = mosaic((light.clip(0) * (0.4, 0.8, 0.5)).astype(np.float32), "RGGB")
    counts = black + (1023 - black) * (signal + noise(signal.shape, 1) * np.sqrt(4e-4 * signal + 4e-6))
    return Capture((np.rint(counts) / 1023).astype(np.float32), RawInfo(black=stated, white=1023))


def test_a_raw_chart_calibrates_its_sensor(measure):
    result = measure(sensor(checker() + 0.02))  # Flare is no black level.
    assert result["gains"] == pytest.approx([2, 1.6], rel=0.02)
    assert result["noise_profile"] == [pytest.approx(4e-4, rel=0.05), pytest.approx(4e-6, abs=1.5e-6)]
    levels, outputs = np.transpose(result["tone"])
    assert len(levels) == 6 and outputs == pytest.approx(0.8 * (levels + 0.02), abs=0.005)
    assert "black_level" not in result and not any("black" in note for note in result["notes"])


@pytest.mark.parametrize("stated", [0, 50, 78])
def test_a_wrong_black_level_is_named_and_replaced(measure, stated):
    result = measure(sensor(checker(), stated=stated))
    assert result["black_level"] == pytest.approx([64] * 4, abs=3)
    assert any("black level" in note for note in result["notes"]) and result["grey_error"] < 2


def test_a_dark_frame_gives_the_black_level_and_a_dim_flat_does_not(measure):
    dark = sensor(np.zeros((150, 260, 3)), 60.4, stated=0)
    assert measure(dark)["black_level"] == pytest.approx([60.4] * 4, abs=0.1)
    assert "black_level" not in measure(sensor(np.full((200, 200, 3), 0.05)))


@pytest.mark.parametrize(
    ("before", "flags", "after"),
    [
        ('{"rpi.black_level": {"black_level": 4096}}', "", '{"rpi.black_level": {"black_level": 3840}}'),
        ("[blc]\nlevels = 1, 1, 1, 1", "--at levels --bits 12", "[blc]\nlevels = 240, 240, 240, 240"),
        ("r: 1\ngr: 1\ngb: 1\nb: 1.5", "--at r gr gb b", "r: 60\ngr: 60\ngb: 60\nb: 60.0"),
    ],
)
def test_a_black_level_goes_into_a_tuning_file_in_its_own_bits(measure, tmp_path, before, flags, after):
    (path := tmp_path / "sensor.cfg").write_text(before)
    dark = Capture(np.full((48, 64), 60 / 1023, np.float32), RawInfo(black=64, white=1023))
    measure(dark, "--into", path, *flags.split())
    assert path.read_text() == after
    with pytest.raises(SystemExit, match="none of the files is a RAW dark frame"):
        measure(sensor(np.full((48, 64, 3), 0.3)), "--into", path)


def test_a_console_that_lacks_the_letters_of_a_name(tmp_path, monkeypatch):
    write_image(path := tmp_path / "\u56fe.png", np.full((8, 8), 0.5, np.float32))
    monkeypatch.setattr("sys.stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    main(["measure", str(path)])
    assert b"\\u56fe.png" in console.buffer.getvalue()
