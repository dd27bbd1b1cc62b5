import cv2
import numpy as np
import pytest

from isptune.alignment.check import misalignment
from isptune.bayer import mosaic, pack
from isptune.capture import Capture, RawInfo
from isptune.config.base import parse
from isptune.datasets.looks import Looks
from isptune.datasets.phones import PHONES, finish
from isptune.errors import IsptuneError
from isptune.io.rawfile import write_capture
from isptune.metaisp.options import MetaIspOptions
from isptune.testing import check_source


def source(folder, **data):
    return parse(MetaIspOptions, {"data": data}, "params.yaml", folder).source


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), values[..., ::-1] if values.ndim == 3 else values)


@pytest.fixture
def published(tmp_path):
    """A training scene in patches and a validation scene as a whole frame."""
    rng = np.random.default_rng(0)
    counts, rgb = rng.integers(528, 4096, (24, 24), np.uint16), rng.integers(0, 256, (24, 24, 3), np.uint8)
    root = tmp_path / "real"
    for device, kind, frame in (
        ("iphone", "raw", counts),
        ("iphone", "rgb", rgb),
        ("pixel", "rgb", 255 - rgb),
    ):
        for k in range(36):
            y, x = k // 6 * 4, k % 6 * 4
            save(root / device / kind / "train" / f"IMG_7_{k}.png", frame[y : y + 4, x : x + 4])
        save(root / device / "full" / kind / "val" / "IMG_8.png", frame)
    for device, gains in (("iphone", "2,1,1.5"), ("pixel", "4.4,2,3.6")):
        (root / "meta" / device).mkdir(parents=True)
        patches = "".join(f"IMG_7_{k}.png,{gains},0.02,125\n" for k in range(36))
        (root / "meta" / device / "meta_train_patch.csv").write_text(f"name,r,g,b,time,iso\n{patches}")
        (root / "meta" / device / "meta_val.csv").write_text(
            f"name,r,g,b,time,iso\nIMG_8.png,{gains},0.02,125\n"
        )
    return counts, rgb


def test_the_metaisp_layout(tmp_path, published):
    counts, rgb = published
    check_source(source(tmp_path, metaisp="."))
    shots = source(tmp_path, metaisp=".").shots()
    assert [shot.part for shot in shots] == ["train", "test"]
    for views in (shot.load() for shot in shots):
        info = views.capture.raw
        assert (info.pattern, info.black, info.white, info.iso, info.exposure) == (
            "RGGB",
            528,
            4095,
            125,
            0.02,
        )
        assert (info.gains, views.gains["pixel"], views.own) == ((2, 1, 1.5), (2.2, 1, 1.8), "iphone")
        np.testing.assert_allclose(views.capture.image * 4095, counts, atol=0.01)
        np.testing.assert_allclose(views.pictures["pixel"] * 255, 255 - rgb, atol=0.01)
    (tmp_path / "real/pixel/rgb/train/IMG_7_20.png").unlink()
    with pytest.raises(IsptuneError, match=r"IMG_7_20\.png is missing"):
        source(tmp_path, metaisp=".").shots()


def test_the_zurich_layout(tmp_path):
    for name in ("train/10", "train/2", "train/3", "test/0"):
        part, stem = name.split("/")
        save(tmp_path / part / "huawei_raw" / f"{stem}.png", np.full((8, 8), 510, np.uint16))
        save(tmp_path / part / "canon" / f"{stem}.jpg", np.full((8, 8, 3), 51, np.uint8))
    check_source(source(tmp_path, zurich="."))
    shots = source(tmp_path, zurich=".").shots()
    assert [shot.name for shot in shots] == ["train/2", "train/3", "train/10", "test/0"]
    assert len(source(tmp_path, zurich={"folder": ".", "limit": 2}).shots()) == 3
    views = shots[0].load()
    assert (views.capture.raw.black, views.capture.image[0, 0]) == (63, 0.5)
    assert views.pictures["canon"].mean() == pytest.approx(0.2)
    (tmp_path / "train/canon/3.jpg").unlink()
    with pytest.raises(IsptuneError, match=r"3\.png: unpaired"):
        source(tmp_path, zurich=".").shots()


def listed(folder, text):
    for level, name in enumerate("abc"):
        save(folder / f"{name}.png", np.full((8, 12), level, np.uint16))
        for number in (1, 2):
            save(folder / f"{name}{number}.jpg", np.full((30, 20, 3), 60 * level + 20 * number, np.uint8))
    (folder / "shots.csv").write_text(text)
    return source(folder, manifest={"file": "shots.csv", "raw": {"pattern": "RGGB", "orientation": 6}})


def test_a_manifest_joins_the_rows_of_one_raw_file(tmp_path):
    own = listed(
        tmp_path,
        "Input;Target;Device;Split;Set;target_gain_r;target_gain_b\n"
        "a.png;a1.jpg;Pixel;;;2,5;1,5\nb.png;b1.jpg;pixel;test;;;\na.png;a2.jpg;Leica;;;;\n"
        "b.png;b2.jpg;leica;;;;\nc.png;c1.jpg;pixel;;Monitor;;\n",
    )
    check_source(own)
    shots = own.shots()
    assert own.devices() == ["pixel", "leica"]
    assert [(shot.name, shot.part) for shot in shots] == [("a", "train"), ("b", "test"), ("c", "monitor")]
    views = shots[0].load()
    assert {name: picture.shape for name, picture in views.pictures.items()} == dict.fromkeys(
        own.devices(), (30, 20, 3)
    )
    assert views.gains == {"pixel": (2.5, 1, 1.5)}


def test_a_monitor_shot_of_a_held_out_scene_is_not_used(tmp_path):
    rows = (
        "input,target,scene,split,set\na.png,a1.jpg,a,,\nb.png,b1.jpg,b,test,\nc.png,c1.jpg,{},test,monitor"
    )
    for scene, parts in (("b", []), ("c", ["monitor-validation"])):
        shots = listed(tmp_path, rows.format(scene)).shots()
        assert [shot.part for shot in shots] == ["train", "test", *parts]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("input,target\na.png,a1.jpg\na.png,a2.jpg\n", "add a `device` column"),
        ("input,target,devise\na.png,a1.jpg,x\n", "did you mean 'device'"),
        ("input,target,device\na.png,a1.jpg,x=1\n", "line 2: device"),
        ("input,target,device\na.png,a1.jpg,x\na.png,a2.jpg,y\n", "another to hold out"),
        ("input,target,set\na.png,a1.jpg,screen\n", "unknown set"),
    ],
)
def test_bad_manifests(tmp_path, text, message):
    with pytest.raises(IsptuneError, match=message):
        listed(tmp_path, text).shots()


def test_held_out_photos_are_never_trained_on(tmp_path):
    shots = source(tmp_path, simulated={}).shots()
    held = {shot.scene for shot in shots if shot.part == "test"}
    assert len(held) == 3
    assert not held & {shot.scene for shot in shots if shot.part != "test"}


@pytest.mark.parametrize("phone", PHONES.values())
def test_a_phone_renders_one_colour_differently_by_scene_and_by_neighbourhood(phone):
    scene = np.full((64, 128, 3), 0.03, np.float32)
    scene[:, 64:] = 0.5
    scene[31:34, [15, 16, 17, 111, 112, 113]] = 0.1
    picture, alone = finish(scene, phone), finish(scene[:, :64], phone)
    assert alone[32, 16, 1] > picture[32, 16, 1] + 0.05
    assert picture[32, 16, 1] > picture[32, 112, 1] + 0.03


def test_the_looks_dataset_is_repeatable_and_misaligned():
    item = Looks().items()[0]
    np.testing.assert_array_equal(item.load().target, item.load().target)
    assert item.load().capture.raw
    assert misalignment(item.load())


def test_raw_files_with_small_jpegs_are_shrunk_to_them(tmp_path):
    for number, name in enumerate("abc", 1):
        light = np.tile(np.float32([0.1, 0.2, 0.3]) * number, (96, 128, 1))
        write_capture(tmp_path / f"{name}.dng", Capture(mosaic(light, "GBRG"), RawInfo("GBRG")))
        save(tmp_path / f"{name}.JPG", np.full((24 * number, 32 * number, 3), 60 * number, np.uint8))
    shots = source(tmp_path, **{"Camera-JPEG": {"folder": ".", "test": "B"}}).shots()
    assert [shot.part for shot in shots] == ["train", "test", "train"]
    check_source(source(tmp_path, camera_jpeg="."))
    views = [shot.load() for shot in shots]
    assert [view.capture.image.shape for view in views] == [(24, 32), (48, 64), (96, 128)]
    assert pack(views[0].capture.image, "GBRG").mean((0, 1)) == pytest.approx([0.1, 0.2, 0.2, 0.3], abs=1e-3)
    with pytest.raises(IsptuneError, match=r"test: unknown file 'd\.dng'"):
        source(tmp_path, camera_jpeg={"folder": ".", "test": "d.dng"}).shots()


def test_a_source_of_ones_own(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from isptune.metaisp.sources.simulated import Simulated\nclass Shots(Simulated):\n    extra: int = 0"
    )
    assert source(tmp_path, **{"mine:Shots": {"extra": 3}}).extra == 3
