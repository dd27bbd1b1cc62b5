import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from isptune.alignment.geometry import grid, project
from isptune.chart.calibration import calibrate
from isptune.chart.display import read_displays
from isptune.chart.patterns import Patterns
from isptune.chart.rainbow import draw_chart
from isptune.chart.rig import Rig
from isptune.chart.session import new_session, read_session, simulated_source
from isptune.cli import main
from isptune.color import LINEAR_TO_XYZ, delta_e2000, linear_to_lab
from isptune.datasets.monitor import ChartCaptures
from isptune.errors import IsptuneError
from isptune.io.files import read_json
from isptune.io.images import read_image, write_image
from isptune.io.rawfile import read_capture, write_capture
from isptune.io.tables import read_table, write_table
from isptune.isps.raw import develop

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture(scope="module")
def chart(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chart")
    main(["chart", "--out", str(folder), "--size", "640x360", "--simulate", "150"])
    return folder


@pytest.fixture
def captures(chart, tmp_path):
    return Path(shutil.copytree(chart / "captures", tmp_path / "captures"))


@pytest.mark.parametrize(("lens", "screens"), [(50, 1), (150, 1), (180, 1), (180, 2)])
def test_the_map_is_within_a_fraction_of_a_sensor_pixel(lens, screens):
    rig = Rig(lens, screens, blur=0.9)
    for screen, found in enumerate(
        new_session([rig.display] * screens, 0).decode(simulated_source(rig, 400))
    ):
        truth = rig.positions(screen)
        slopes = np.stack(np.gradient(truth, axis=(1, 0)), -1)[found.valid]
        errors = np.linalg.solve(slopes, (found.positions - truth)[found.valid][..., None])
        assert np.sqrt(np.square(errors).sum((1, 2)).mean()) < 0.1
        assert found.valid.sum() > 0.85 * (truth[..., 0] > -0.5).sum()


@pytest.mark.parametrize(
    "zoom", [0.55, 1.3], ids=["whole screen in a lit room", "screen overfills the frame"]
)
def test_jpegs_from_an_independent_camera_calibrate_in_the_order_they_were_taken(chart, tmp_path, zoom):
    to_sensor = np.array([[zoom, 0.03, 215 - 320 * zoom], [-0.02, zoom, 165 - 180 * zoom], [5e-5, 0, 1]])
    room = np.zeros((301, 421, 3), np.float32)
    room[:15, :40] = 1

    def shoot(name, to):
        shown = cv2.GaussianBlur(
            np.atleast_3d(read_image(chart / f"{name}.png")) ** 2.2 * np.ones(3, np.float32), (0, 0), 1
        )
        seen = cv2.warpPerspective(
            shown, to_sensor, (421, 301), room.copy(), borderMode=cv2.BORDER_TRANSPARENT
        )
        toned = (0.8 * seen) ** 0.45
        write_image(tmp_path / "in" / to, 0.5 * toned + 0.5 * toned**2 * (3 - 2 * toned))

    for number, name in enumerate(Patterns((640, 360)).names, 95):
        shoot(name, f"IMG_{number}.JPG")
    shoot("chart-train", "Chart-Train.JPG")
    calibrate(chart, tmp_path / "in", tmp_path / "out")
    stored = np.load(tmp_path / "out" / "map.npz")
    valid = stored["screen"] == 1
    errors = (project(to_sensor, np.nan_to_num(stored["positions"])) - grid(valid.shape))[valid]
    assert np.sqrt(np.square(errors).sum(1).mean()) < 0.2
    assert valid.mean() > 0.45


def test_a_calibrated_folder_is_a_dataset_whose_target_fits_a_clean_capture(chart, captures, tmp_path):
    rig = Rig(150, sensor=(320, 212), display=(640, 360))
    clean = rig.capture([read_session(chart).charts["train"][0].picture], 100, np.random.default_rng(0))
    black = clean.raw.black / clean.raw.white
    write_capture(captures / "chart-train-dim.dng", replace(clean, image=black + (clean.image - black) / 2))
    main(["calibrate", str(chart), str(captures), "--out", str(tmp_path / "out"), "--keep-shading"])
    items = {item.name: item for item in ChartCaptures(folders=tmp_path / "out").items()}
    assert {name: (item.split, item.columns["iso"]) for name, item in items.items()} == {
        "chart-test": ("test", 6400),
        "chart-train": ("train", 6400),
        "chart-train-dim": ("train", 100),
    }
    sample = items["chart-train-dim"].load()
    assert len(sample.labels["patches"]) == 41 and len(sample.labels["wedges"]) == 4
    assert np.abs(develop(sample.capture) - sample.target)[sample.mask].mean() < 0.025
    assert not ChartCaptures(folders=tmp_path / "out", regions=False).items()[0].load().labels


def test_a_filled_in_form_survives_a_new_chart(tmp_path):
    write_table(
        tmp_path / "colors.csv", [{"red": 240, "green": 240, "blue": 240, "X": 95, "Y": 100, "Z": 108}]
    )
    main(["chart", "--out", str(tmp_path), "--size", "640x360"])
    assert [row.number("y") for row in read_table(tmp_path / "colors.csv")] == [100]


def test_two_screens_share_one_target(tmp_path):
    main(["chart", "--out", str(tmp_path / "chart"), *["--size", "768x432"] * 2, "--simulate", "180"])
    index = calibrate(tmp_path / "chart", tmp_path / "chart" / "captures", tmp_path / "out")
    assert [len(shot["labels"]["wedges"]) for shot in index["shots"]] == [8, 8]
    assert np.unique(np.load(tmp_path / "out" / "map.npz")["screen"]).tolist() == [0, 1, 2]


def soften(image):
    for y, x in np.ndindex(2, 2):
        image[y::2, x::2] = cv2.GaussianBlur(image[y::2, x::2], (0, 0), 1.5)
    return image


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        *((name, soften, "blurred") for name in ("gray-x0", "gray-y5", "wave-x2", "white", "chart-train")),
        *(
            (name, lambda x: np.minimum(x * 3, 1), "clipped")
            for name in ("white", "gray-x3", "wave-y0", "chart-test")
        ),
        ("wave-y1", lambda x: x * 0.75, "exposed unlike"),
        ("wave-x4", lambda x: np.roll(x, 2, 1), "moved"),
        ("gray-y2", lambda x: x[:-2], "is 320x210"),
        ("chart-train", lambda x: np.roll(x, 4, 1), "camera moved"),
    ],
)
def test_a_spoilt_capture_is_named(chart, captures, tmp_path, name, spoil, cause):
    capture = read_capture(captures / f"{name}.dng")
    write_capture(captures / f"{name}.dng", replace(capture, image=spoil(capture.image)))
    with pytest.raises(IsptuneError, match=rf"^[^ ]*{name}\.dng: .*{cause}"):
        calibrate(chart, captures, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("moves", "cause"),
    [
        ({"gray-x4": None}, "gray-x4 is missing"),
        ({"chart-train": None}, "chart-train is missing"),
        ({"gray-x4": "gray-x3"}, r"gray-x4\.dng: shows the same pattern as .*gray-x3"),
        ({"gray-x4": "black"}, r"gray-x4\.dng: shows no stripes"),
        ({"gray-x2": "gray-x3", "gray-x3": "gray-x2"}, "mixed-up names"),
        ({"black": "white", "white": "black"}, r"black\.dng: no darker"),
        ({"chart-test": "chart-train"}, r"chart-test\.dng: .*wrong chart"),
    ],
)
def test_a_missing_or_mixed_up_capture_is_named(chart, captures, tmp_path, moves, cause):
    for name, source in moves.items():
        (captures / f"{name}.dng").unlink()
        if source:
            shutil.copy(chart / "captures" / f"{source}.dng", captures / f"{name}.dng")
    with pytest.raises(IsptuneError, match=cause):
        calibrate(chart, captures, tmp_path / "out")


def test_other_files_are_never_replaced(chart, captures, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("mine")
    for out in tmp_path / "mine", captures, tmp_path:
        with pytest.raises(IsptuneError, match="holds"):
            calibrate(chart, captures, out)
    assert (tmp_path / "mine" / "notes.txt").exists()


def test_a_second_calibration_replaces_only_its_own_files(chart, captures, tmp_path):
    out = tmp_path / "out"
    shutil.copy(captures / "chart-train.dng", captures / "chart-train-old.dng")
    calibrate(chart, captures, out)
    (captures / "chart-train-old.dng").unlink()
    (out / "runs").mkdir()
    mine = [out / name for name in ("job.yaml", "runs/best.yaml", "chart-train/notes.txt")]
    for path in mine:
        path.write_text("mine")
    calibrate(chart, captures, out)
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert not (out / "chart-train-old").exists()
    assert [item.name for item in ChartCaptures(folders=out).items()] == ["chart-test", "chart-train"]


def test_a_new_chart_spares_captures_and_readings_in_any_column(tmp_path):
    (tmp_path / "captures").mkdir()
    (tmp_path / "captures" / "white.dng").write_text("mine")
    write_table(tmp_path / "colors.csv", [{"red": 240, "green": 240, "blue": 240, "nits": 95}])
    command = ["chart", "--out", str(tmp_path), "--size", "640x360"]
    with pytest.raises(SystemExit, match="captures: holds files"):
        main([*command, "--simulate", "50"])
    main(command)
    assert (tmp_path / "captures" / "white.dng").read_text() == "mine"
    assert [row["nits"] for row in read_table(tmp_path / "colors.csv")] == ["95"]


def test_measured_colours_become_the_target(chart, captures, tmp_path):
    """A monitor with a gamma of 2.0 and weak primaries, measured in cd/m2 on the tuning chart alone."""
    mixing = 0.8 * np.eye(3) + 0.2 / 3

    def light(codes):
        return (np.array(codes) / 240) ** 2.0 @ mixing.T

    form = [{name: row[name] for name in row.header} for row in read_table(chart / "colors.csv")]
    for row in form[:40]:
        xyz = 200 * LINEAR_TO_XYZ @ light([int(row[name]) for name in ("red", "green", "blue")])
        row |= dict(zip("xyz", xyz.tolist(), strict=True))
    write_table(tmp_path / "colors.csv", form)
    index = calibrate(chart, captures, tmp_path / "out", colors=tmp_path / "colors.csv")
    for shot in index["shots"]:
        found = np.array([patch["color"] for patch in shot["labels"]["patches"][:40]])
        wanted = light(read_session(chart).charts[shot["split"]][0].regions.colors)
        assert delta_e2000(linear_to_lab(found / found[24:].max()), linear_to_lab(wanted)).max() < 0.5

    write_table(tmp_path / "few.csv", form[:5])
    form[3]["y"] *= 3
    write_table(tmp_path / "typo.csv", form)
    for name, cause in ("few", "12 or more patches"), ("typo", "line 5: far from"):
        with pytest.raises(IsptuneError, match=cause):
            read_displays(tmp_path / f"{name}.csv", 1)


def test_a_seed_fixes_the_chart_and_another_changes_every_region():
    first, again, other = (draw_chart((640, 360), seed) for seed in (0, 0, 1))
    assert np.array_equal(first.picture, again.picture)
    assert len(first.regions.patches) == len(first.regions.colors) == 40
    for left, top, right, bottom in (
        first.regions.ellipses,
        *first.regions.wedges,
        *first.regions.patches[:24],
    ):
        assert (first.picture != other.picture)[top:bottom, left:right].any()


def test_the_first_stored_formats_still_open_and_a_newer_one_is_refused(tmp_path):
    assert read_session(FIXTURES / "chart-v1").charts["test"][0].picture.shape == (108, 192, 3)
    sample = ChartCaptures(folders=FIXTURES / "calibration-v1").items()[0].load()
    assert np.abs(develop(sample.capture) - sample.target)[sample.mask].mean() < 0.06
    newer = read_json(FIXTURES / "calibration-v1" / "calibration.json") | {"version": 2}
    (tmp_path / "calibration.json").write_text(json.dumps(newer))
    with pytest.raises(IsptuneError, match="newer isptune"):
        ChartCaptures(folders=tmp_path).items()
