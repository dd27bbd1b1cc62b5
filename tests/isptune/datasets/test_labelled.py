import json

import numpy as np
import pytest

from isptune.config.base import parse
from isptune.datasets.coco import Coco
from isptune.datasets.mot import Mot
from isptune.datasets.yolo import Yolo
from isptune.errors import IsptuneError
from isptune.io.images import write_image
from isptune.job.tuning import Job

BOX = [20, 10, 40, 20]


def put(path, text=None):
    """A text file, or a 100x50 picture that is white in BOX."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if text is not None:
        path.write_bytes(text.encode())
        return
    image = np.zeros((50, 100, 3), np.float32)
    image[10:30, 20:60] = 1
    write_image(path, image, 8)


def boxes(item):
    return [(found["class"], pytest.approx(found["box"])) for found in item.load().labels["objects"]]


@pytest.mark.parametrize(
    "line",
    [
        "1 0.4 0.4 0.4 0.4\n",
        "\ufeff1\t0.4  0.4 0.4 4e-1 \r\n\r\n",
        "1.0 .4 .4 .4 .4 0.93",
        "1 0.2 0.2 0.6 0.3 0.3 0.6",
    ],
)
@pytest.mark.parametrize(
    ("picture", "labels", "names", "text"),
    [
        ("images/a.b.png", "labels/a.b.txt", "classes.txt", "cat\r\ntraffic light\r\n"),
        ("a.PNG", "a.txt", "obj.names", "cat\ntraffic light"),
        ("train/images/a.png", "train/labels/a.txt", "data.yaml", "names: [cat, traffic light]"),
        ("images/train/a.png", "labels/train/a.txt", "data.yaml", "names: {1: traffic light, 0: cat}"),
    ],
)
def test_yolo_as_tools_save_it(tmp_path, line, picture, labels, names, text):
    put(tmp_path / picture)
    put((tmp_path / picture).with_name("._a.png"), "resource fork")
    put(tmp_path / labels, line)
    put(tmp_path / names, text)
    (item,) = Yolo(folder=tmp_path).items()
    assert boxes(item) == [("traffic light", BOX)]
    assert item.load().target is None


def test_yolo_splits_and_backgrounds(tmp_path):
    for name in ("images/train2017/a.png", "images/val2017/b.png", "preview.png"):
        put(tmp_path / name)
    put(tmp_path / "classes.txt", "cat")
    with pytest.raises(IsptuneError, match="a label file for none"):
        Yolo(folder=tmp_path).items()
    put(tmp_path / "labels/train2017/a.txt", "0 .4 .4 .4 .4")
    items = Yolo(folder=tmp_path).items()
    assert [(item.split, boxes(item)) for item in items] == [("train", [("cat", BOX)]), ("test", [])]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 40 20 40 20", "shares of the picture"),
        ("1 .4 .4 .4 .4", "class 1 is not among the 1"),
        ("0 0,4 0,4 0,4 0,4", "decimal points"),
        ("0 nan .4 .4 .4", "expected numbers"),
        ("0 .4 .4", "expected a class"),
    ],
)
def test_yolo_names_a_bad_line(tmp_path, line, cause):
    put(tmp_path / "a.png")
    put(tmp_path / "classes.txt", "cat")
    put(tmp_path / "a.txt", f"\n{line}")
    with pytest.raises(IsptuneError, match=f"a.txt: line 2: .*{cause}"):
        Yolo(folder=tmp_path).items()


def coco(folder, picture=(), note=(), **options):
    put(folder / "day" / "a.png")
    labels = {
        "images": [{"id": 7, "file_name": "day\\a.png", "width": 100, "height": 50} | dict(picture)],
        "categories": [{"id": 3, "name": "car"}],
        "annotations": [{"image_id": "7", "category_id": 3, "bbox": BOX, "iscrowd": 0} | dict(note)],
    }
    put(folder / "labels.json", "\ufeff" + json.dumps(labels))
    return Coco(annotations=folder / "labels.json", **options)


def test_coco(tmp_path):
    assert boxes(coco(tmp_path).items()[0]) == [("car", BOX)]
    assert coco(tmp_path, note={"iscrowd": 1}).items()[0].load().labels["objects"][0]["ignored"]


@pytest.mark.parametrize(
    ("picture", "note", "cause"),
    [
        ({"width": 50, "height": 100}, {}, "labelled at 50x100"),
        ({"file_name": "b.png"}, {}, "b.png: no such file"),
        ({}, {"category_id": 4}, "annotations.0.category_id: 4 is not listed"),
        ({}, {"bbox": [1, 2, -3, 4]}, "annotations.0.bbox"),
    ],
)
def test_coco_names_what_is_wrong(tmp_path, picture, note, cause):
    with pytest.raises(IsptuneError, match=cause):
        coco(tmp_path, picture, note).items()[0].load()


def test_boxes_follow_a_picture_into_simulated_raw(tmp_path):
    dataset = coco(tmp_path, simulate={"iso": 100, "max_side": 60, "pattern": "GRBG"})
    sample = dataset.items()[0].load()
    rows, columns = np.nonzero(sample.capture.image > 0.1)
    lit = [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
    assert sample.labels["objects"][0]["box"] == pytest.approx(lit)
    assert (sample.capture.image.shape, sample.capture.raw.pattern, dataset.simulated) == (
        (30, 60),
        "GRBG",
        True,
    )
    assert np.array_equal(sample.capture.image, dataset.items()[0].load().capture.image)


def sequence(folder, text):
    for number in (1, 2, 10, *range(3, 10)):
        put(folder / "img1" / f"{number}.png")
    put(folder / "gt" / "gt.txt", text)


@pytest.mark.parametrize("rest", ["", ",-1", ",1,-1,-1,-1", ",1,7,2,0", ",1,1,0.8"])
def test_mot_editions(tmp_path, rest):
    sequence(tmp_path, f"2,5,21,11,40,20{rest}\r\n")
    items = Mot(folder=tmp_path).items()
    assert [item.load().labels["frame"] for item in items] == list(range(1, 11))
    assert [item.split for item in items] == 3 * ["train"] + 7 * ["test"]
    assert items[1].load().labels["objects"] == [
        {"class": "person", "box": BOX, "track": 5, "ignored": False}
    ]


def test_mot17s_copies_cars_and_reflections(tmp_path):
    for name in ("MOT17-02-DPM", "MOT17-02-SDP", "MOT17-04-DPM"):
        sequence(tmp_path / name, "1,1,1,1,5,5,0,3,1\n1,2,1,1,5,5,0,12,1\n")
    items = Mot(folder=tmp_path, limit=2).items()
    assert [item.scene for item in items] == 2 * ["MOT17-02"] + 2 * ["MOT17-04"]
    assert [(found["track"], found["ignored"]) for found in items[0].load().labels["objects"]] == [(2, True)]
    (tmp_path / "MOT17-04-DPM" / "img1" / "4.png").unlink()
    with pytest.raises(IsptuneError, match="frame 4 is missing"):
        Mot(folder=tmp_path).items()


@pytest.mark.parametrize(("name", "ignored"), [("MOT20-01", [True]), ("MOT17-02-SDP", [])])
def test_a_pram_is_a_distractor_in_mot20_alone(tmp_path, name, ignored):
    sequence(tmp_path / name, "1,1,1,1,5,5,0,6,1\n")
    objects = Mot(folder=tmp_path).items()[0].load().labels["objects"]
    assert [found["ignored"] for found in objects] == ignored


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_labels_as_windows_saves_them(tmp_path, encoding):
    for name in ("a.png", "b.png"):
        put(tmp_path / name)
    for name, text in {"classes.txt": "Fußgänger\r\n", "a.txt": "0 .4 .4 .4 .4\r\n", "b.txt": ""}.items():
        (tmp_path / name).write_bytes(text.encode(encoding))
    assert [boxes(item) for item in Yolo(folder=tmp_path).items()] == [[("Fußgänger", BOX)], []]


def two_shots(folder):
    for side, level in (("train", 0.2), ("val", 0.6)):
        put(folder / "dark" / side / "shot.png")
        put(folder / "dark" / side / "shot.txt", "0 0.4 0.4 0.4 0.4")
        (folder / "long" / side).mkdir(parents=True)
        write_image(folder / "long" / side / "SHOT.tif", np.full((50, 100, 3), level, np.float32), 8)
    put(folder / "dark" / "classes.txt", "car")


def test_clean_pictures_are_found_by_name_and_folder(tmp_path):
    two_shots(tmp_path)
    options = {"folder": tmp_path / "dark", "clean": (tmp_path / "long").rename(tmp_path / "dark" / "long")}
    assert [item.load().target.mean() for item in Yolo(**options).items()] == pytest.approx([0.2, 0.6])
    put(tmp_path / "dark" / "val" / "other.png")
    with pytest.raises(IsptuneError, match=r"other\.png needs one clean picture of its name, not 0"):
        Yolo(**options).items()


@pytest.mark.parametrize(
    ("data", "keys", "objective", "target"),
    [
        ({}, {}, "soft_map", False),
        ({"clean": "long"}, {}, "detector_features", True),
        ({"simulate": True}, {}, "detector_features", True),
        ({"simulate": True}, {"method": "unet"}, "detector_loss", False),
        # A target would change the name of the journal in which release 0.1 kept this job's trials.
        ({"simulate": True}, {"objective": "soft_map"}, "soft_map", False),
    ],
)
def test_the_data_chooses_the_objective(tmp_path, data, keys, objective, target):
    two_shots(tmp_path)
    stated = {"data": {"yolo": {"folder": "dark", **data}}, "isp": {"builtin": "raw"}, **keys}
    job = parse(Job, stated | {"metrics": {"map": {"size": 99}}}, "job.yaml", tmp_path)
    assert (job.objective, job.metrics[objective]["size"]) == ({objective: 1}, 99)
    assert (job.data.dataset.items()[0].load().target is not None) == target
    assert parse(Job, stated, "job.yaml", tmp_path).scored == [objective, "map"]
