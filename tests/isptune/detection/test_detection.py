import io
import json
import runpy
import shutil
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from isptune.capture import Capture, RawInfo, Sample
from isptune.cli import main
from isptune.config.detection import DetectorOptions
from isptune.config.yamlfile import read_yaml
from isptune.datasets.mot import Mot
from isptune.datasets.yolo import Yolo
from isptune.detection.average_precision import Truth, mean_average_precision, soft_precisions
from isptune.detection.boxes import Detections, as_boxes
from isptune.detection.detector import detector
from isptune.errors import IsptuneError
from isptune.isps.raw import develop
from isptune.job.tuning import read_job
from isptune.objectives.objective import Objective, metric

ROOT = Path(__file__).parents[3]
FRAME = {"size": "frame"}
EXACT = FRAME | {"precision": "float32"}
TWO = Truth(as_boxes([[0, 0, 10, 10], [50, 0, 10, 10]]), np.array([1, 1]), np.array([False, False]))


def found(*rows):
    table = np.reshape(rows, (-1, 6))
    return Detections(table[:, :4], table[:, 4].astype(int), table[:, 5])


def test_planted_precisions():
    first, second, ghost = [0, 0, 10, 10, 1, 0.9], [50, 0, 10, 10, 1, 0.7], [90, 0, 10, 10, 1, 0.8]
    assert mean_average_precision([TWO], [found(first, second)]) == pytest.approx(1)
    assert mean_average_precision([TWO], [found()]) == 0
    assert mean_average_precision([TWO], [found(first, ghost, second)]) == pytest.approx(
        (51 + 50 * 2 / 3) / 101
    )
    # An IoU of 0.72 passes five of the ten thresholds.
    assert mean_average_precision(
        [TWO], [found([0, 0, 10, 7.2, 1, 1], [50, 0, 10, 7.2, 1, 1])]
    ) == pytest.approx(0.5)
    crowded = TWO._replace(ignored=np.array([False, True]))
    assert mean_average_precision([crowded], [found(first)]) == pytest.approx(1)


def test_planted_soft_precisions():
    def soft(*rows, truth=TWO):
        return pytest.approx(soft_precisions([truth], [found(*rows)]).tolist(), abs=0.01)

    first, second = [0, 0, 10, 10, 1, 0.99], [50, 0, 10, 10, 1, 0.01]
    assert soft() == [0, 0]
    assert soft(first, second) == [1, 1]
    assert soft([0, 0, 10, 6, 1, 0.8], [50, 0, 10, 10, 2, 1]) == [0.5, 0]  # A loose box, and a wrong class.
    assert soft(first, second, [90, 0, 10, 10, 1, 0.5]) == [1, 2 / 3]
    assert soft(first, [90, 0, 10, 10, 1, 0.99]) == [2 / 3, 0]  # A tied false box is half ahead.
    assert soft(first, second, [90, 0, 10, 10, 2, 0.5]) == [1, 1]
    crowded = TWO._replace(ignored=np.array([False, True]))
    assert soft(first, [52, 2, 3, 3, 1, 0.999], truth=crowded) == [1]


def test_soft_precisions_follow_pycocotools_as_a_detector_gets_worse():
    rng = np.random.default_rng(0)
    truths = [
        Truth(rng.uniform(20, 150, (6, 4)), rng.integers(3, size=6), np.zeros(6, bool)) for _ in range(20)
    ]
    truths.append(Truth(as_boxes([]), np.zeros(0, int), np.zeros(0, bool)))
    scores = []
    for error, ghosts in rng.uniform(0, 12, (12, 2)).astype(int):
        guesses = [
            Detections(
                np.vstack([t.boxes + rng.normal(0, error, t.boxes.shape), rng.uniform(20, 150, (ghosts, 4))]),
                np.r_[t.classes, rng.integers(3, size=ghosts)],
                rng.random(len(t.boxes) + ghosts),
            )
            for t in truths
        ]
        scores.append([mean_average_precision(truths, guesses), soft_precisions(truths, guesses).mean()])
    assert np.corrcoef(np.transpose(scores))[0, 1] > 0.9


def test_map_is_the_first_line_of_pycocotools_own_summary():
    rng = np.random.default_rng(0)
    truths = [
        Truth(rng.uniform(10, 150, (6, 4)), rng.integers(3, size=6), rng.random(6) < 0.1) for _ in range(5)
    ]
    guesses = [
        Detections(t.boxes + rng.uniform(-6, 6, (6, 4)), rng.permutation(t.classes), rng.random(6))
        for t in truths
    ]
    notes = [
        {"id": 1 + 6 * i + j, "image_id": i, "category_id": int(t.classes[j]), "bbox": t.boxes[j].tolist()}
        | {"area": 1000, "iscrowd": int(t.ignored[j])}
        for i, t in enumerate(truths)
        for j in range(6)
    ]
    coco = COCO()
    ids = [{"id": number} for number in range(5)]
    coco.dataset = {"info": {}, "images": ids, "categories": ids, "annotations": notes}
    table = np.vstack(
        [np.column_stack([[i] * 6, g.boxes, g.confidences, g.classes]) for i, g in enumerate(guesses)]
    )
    with redirect_stdout(io.StringIO()):
        coco.createIndex()
        evaluation = COCOeval(coco, coco.loadRes(table), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    assert 0.02 < mean_average_precision(truths, guesses) == pytest.approx(evaluation.stats[0])


def test_a_resampled_map_is_that_of_the_photos_drawn():
    resampled = runpy.run_path(str(ROOT / "benchmarks/detection/bootstrap.py"))["resampled_maps"]
    rng = np.random.default_rng(0)
    truths = [
        Truth(rng.uniform(10, 150, (3, 4)), rng.integers(5, size=3), rng.random(3) < 0.1) for _ in range(6)
    ]
    guesses = [
        Detections(t.boxes + rng.uniform(-6, 6, (3, 4)), np.sort(t.classes), rng.random(3)) for t in truths
    ]
    counts = np.array([[1] * 6, [0, 3, 0, 1, 2, 0], [2, 0, 2, 0, 0, 2]])
    drawn = [np.repeat(range(6), row) for row in counts]
    expected = [mean_average_precision([truths[i] for i in row], [guesses[i] for i in row]) for row in drawn]
    assert min(expected) > 0 and resampled(truths, guesses, counts) == pytest.approx(expected)


@pytest.fixture(scope="module")
def photos(shared):
    dataset = Yolo(
        folder=shared / "detection", simulate={"iso": 100, "light": 1, "max_side": 384}, clean=True
    )
    samples = [item.load() for item in dataset.items()[:4]]
    return samples, [develop(sample.capture) for sample in samples]


def test_detr_finds_the_labelled_objects_and_loses_them_in_noise(photos):
    samples, images = photos
    objective = Objective({"map": 1, "soft_map": 1}, samples, {"map": FRAME, "soft_map": FRAME})
    rng = np.random.default_rng(0)
    clean, noisy = objective(images), objective([x + rng.normal(0, 0.5, x.shape) for x in images])
    assert clean.scores["map"] > 0.2
    assert all(noisy.scores[name] < 0.5 * clean.scores[name] for name in ("map", "soft_map"))
    assert noisy.loss > clean.loss


def test_a_sideways_mosaic_is_detected_upright(photos):
    samples, images = photos
    sideways = [
        replace(s, capture=Capture(np.rot90(s.capture.image), RawInfo(orientation=6))) for s in samples
    ]
    turned = metric("map", sideways, FRAME).score([np.rot90(image) for image in images])
    assert turned == metric("map", samples, FRAME).score(images)


def test_class_names_are_matched_mapped_or_refused():
    def sample(*names):
        objects = [{"class": name, "box": [0, 0, 5, 5]} for name in names]
        return [Sample(Capture(np.zeros((8, 8), np.float32)), None, labels={"objects": objects})]

    options = FRAME | {"classes": {"van": "truck", "cone": None}}
    classes = metric("map", sample("Traffic_Light", "motorbike", "van", "cone"), options).classes
    assert classes == {"Traffic_Light": 10, "motorbike": 4, "van": 8}  # COCO's numbers.
    with pytest.raises(IsptuneError, match=r"name for 'persons'.*did you mean 'person'"):
        metric("map", sample("persons"), FRAME)
    with pytest.raises(IsptuneError, match="holds a labelled object"):
        metric("map", sample(), FRAME)


def test_a_folder_without_a_detector_is_one_line(photos, tmp_path):
    with pytest.raises(IsptuneError, match=r"\Amap: model: cannot load [^\n]*\Z"):
        metric("map", photos[0], {"folder": tmp_path})


def test_tracks_pedestrians(shared):
    dataset = Mot(folder=shared / "tracking", limit=5, simulate={"iso": 100, "light": 1, "max_side": 384})
    samples = [item.load() for item in dataset.items()]
    images = [develop(sample.capture) for sample in samples]
    assert metric("idf1", samples, FRAME).score(images) > 0.6
    assert metric("mota", samples[::-1], FRAME).score(images[::-1]) == metric("mota", samples, FRAME).score(
        images
    )
    assert metric("id_switches", samples, FRAME).score(images) <= 2
    with pytest.raises(IsptuneError, match="breaks its tracks"):
        metric("mota", samples[::2], FRAME)


def test_bfloat16_does_not_round_the_boxes(photos):
    image = photos[1][0]
    boxes = detector(DetectorOptions(size="frame", precision="bfloat16"))(image).boxes
    widths = torch.tensor(boxes[:, 2] / image.shape[1])
    assert ((widths.bfloat16() - widths).abs() < 1e-6).float().mean() < 0.2


def test_the_loss_is_that_of_the_untouched_model_on_its_own_form_of_labels(photos):
    sample, image = photos[0][0], photos[1][0]
    scorer = metric("detector_loss", [sample], EXACT)
    notes = [
        {"bbox": box.tolist(), "category_id": int(number), "area": 1}
        for box, number, _ in zip(*scorer.truths[0], strict=True)
    ]
    source, pixels = DetectorOptions().model, np.rint(image * 255).astype(np.uint8)
    inputs = AutoImageProcessor.from_pretrained(source)(
        pixels, annotations={"image_id": 0, "annotations": notes}, do_resize=False, return_tensors="pt"
    )
    with torch.no_grad():
        expected = AutoModelForObjectDetection.from_pretrained(source).eval()(**inputs).loss
    assert scorer.score([image]) == pytest.approx(float(expected), rel=1e-3)

    sideways = replace(sample, capture=Capture(np.rot90(sample.capture.image), RawInfo(orientation=6)))
    turned = torch.tensor(np.rot90(pixels / np.float32(255)).copy()).permute(2, 0, 1).requires_grad_()
    scorer = metric("detector_loss", [sideways], EXACT)
    (loss := scorer.frame_loss(0, turned)).backward()
    assert loss.item() == pytest.approx(float(expected), rel=1e-3)
    moved = turned.detach() - 2e-4 * turned.grad / turned.grad.square().sum()
    assert loss.item() - scorer.frame_loss(0, moved).item() == pytest.approx(2e-4, rel=0.3)


def test_the_feature_distance_minds_noise_more_than_darkness(photos):
    sample = photos[0][0]
    scorer, rng = metric("detector_features", [sample], FRAME), np.random.default_rng(0)
    noisy = (sample.target + rng.normal(0, 0.1, sample.target.shape)).astype(np.float32)
    same, dark, spoilt = (scorer.score([image]) for image in (sample.target, sample.target / 2, noisy))
    assert same == 0 < dark < spoilt / 2
    with pytest.raises(IsptuneError, match="name their folder in `clean`"):
        metric("detector_features", [replace(sample, target=None)], FRAME)


@pytest.mark.parametrize(
    "keys",
    [
        {"budget": 4},
        {"method": "unet", "renders": 16, "budget": 0, "unet": {"epochs": 1, "steps": 4, "descent_steps": 2}},
    ],
)
def test_both_routes_run_to_a_verdict_in_map(shared, tmp_path, keys):
    shutil.copy(shared / "detection/classes.txt", tmp_path)
    for picture in sorted((shared / "detection/images").iterdir())[:3]:
        shutil.copy(picture, tmp_path)
        shutil.copy(shared / "detection/labels" / f"{picture.stem}.txt", tmp_path)
    data = {"yolo": {"folder": ".", "simulate": {"iso": 400, "max_side": 96, "pattern": "GBRG"}}}
    job = {"data": data, "isp": {"builtin": "raw"}, "metrics": {"map": FRAME}, **keys}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    main(["tune", str(tmp_path / "job.yaml"), "--out", str(tmp_path / ".run")])
    evaluation = json.loads((tmp_path / ".run/evaluation.json").read_text())
    assert evaluation["headline"] == "map"
    assert list(evaluation["objective"]) == ["detector_loss" if "unet" in keys else "detector_features"]
    assert ("unet" in evaluation["scores"]) == ("unet" in keys)


def test_the_tracking_protocol_runs_and_a_job_that_names_no_tracking_score_is_judged_by_them(
    shared, tmp_path
):
    job = read_yaml(ROOT / "examples/tracking.yaml") | {"budget": 2}
    job["data"]["mot"] |= {"folder": str(shared / "tracking"), "limit": 9, "simulate": {"max_side": 64}}
    job["data"]["test_crops"], job["metrics"] = 2, {"id_switches": FRAME | {"confidence": 0.5}}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    protocol = runpy.run_path(str(ROOT / "benchmarks/detection/tracking.py"))["main"]
    protocol(["--job", str(tmp_path / "job.yaml"), "--seeds", "0", "--out", str(tmp_path)])
    evaluation = json.loads((tmp_path / "0/evaluation.json").read_text())
    assert (evaluation["headline"], evaluation["gains"]["idf1"]["low"]) == ("mota", None)
    assert (evaluation["data"]["crops"], len(evaluation["samples"])) == (1, 2)
    assert read_job(tmp_path / "job.yaml").metrics["idf1"]["confidence"] == 0.5
