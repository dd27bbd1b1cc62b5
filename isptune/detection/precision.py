"""Average precision by pycocotools, and a smooth measure of how well each object was found."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isptune.detection.boxes import Boxes, Detections, Indices, assign, overlaps
from isptune.registry import resolve


class Truth(NamedTuple):
    """One image's labels, in the detector's class numbers."""

    boxes: Boxes
    classes: Indices
    ignored: NDArray[np.bool_]
    """Crowds and the like, which count neither as found nor as missed."""


def _coco(rows: list[dict[str, Any]], images: int, classes: list[int]) -> Any:
    # Built directly, because COCO.loadRes raises on an empty list.
    coco = resolve("pycocotools.coco:COCO")()
    coco.dataset = {
        "images": [{"id": image} for image in range(images)],
        "categories": [{"id": number} for number in classes],
        "annotations": [
            row | {"id": number, "area": row["bbox"][2] * row["bbox"][3]}
            for number, row in enumerate(rows, 1)
        ],
    }
    coco.createIndex()
    return coco


def mean_average_precision(truths: Sequence[Truth], found: Sequence[Detections]) -> float:
    """COCO's mAP over IoUs of 0.5 to 0.95 and the labelled classes. NaN where nothing is labelled."""
    classes = sorted({number for truth in truths for number in truth.classes[~truth.ignored].tolist()})
    if not classes:
        return float("nan")
    labelled, detected = (
        [
            {"image_id": image, "bbox": box, "category_id": number, last: value}
            for image, columns in enumerate(frames)
            for box, number, value in zip(*(column.tolist() for column in columns), strict=True)
        ]
        for frames, last in ((truths, "iscrowd"), (found, "score"))
    )
    with redirect_stdout(io.StringIO()):
        pair = (_coco(rows, len(truths), classes) for rows in (labelled, detected))
        evaluation = resolve("pycocotools.cocoeval:COCOeval")(*pair, "bbox")
        # Only the headline figure: all sizes of object, and 100 detections an image.
        params = evaluation.params
        params.areaRng, params.areaRngLbl, params.maxDets = params.areaRng[:1], ["all"], [100]
        evaluation.evaluate()
        evaluation.accumulate()
    return float(evaluation.eval["precision"].mean())


def qualities(truth: Truth, found: Detections) -> NDArray[np.float64]:
    """For each labelled object, its detection's confidence times a fit that rises from IoU 0.25 to 0.95."""
    boxes, classes = truth.boxes[~truth.ignored], truth.classes[~truth.ignored]
    fit = ((overlaps(boxes, found.boxes) - 0.25) / 0.7).clip(0, 1)
    worth = fit * found.confidences * (classes[:, None] == found.classes)
    rows, columns = assign(worth)
    result = np.zeros(len(boxes))
    result[rows] = worth[rows, columns]
    return result
