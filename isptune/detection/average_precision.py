"""Average precision by pycocotools, and a smooth form of it to tune on."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from isptune.detection.boxes import Boxes, Detections, Indices, assign, intersections, overlaps
from isptune.registry import resolve

LOOSE, TIGHT = 0.25, 0.95
"""The IoUs between which a box's fit rises from 0 to 1."""
LEVELS = np.linspace(-8, 8, 321)
SOFTNESS = 0.5
"""Confidences, as log odds, and the difference between two at which their order begins to count."""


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


def coco_evaluation(truths: Sequence[Truth], found: Sequence[Detections]) -> Any:
    """pycocotools' matches and precisions for the labelled classes."""
    classes = sorted({number for truth in truths for number in truth.classes[~truth.ignored].tolist()})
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
    return evaluation


def mean_average_precision(truths: Sequence[Truth], found: Sequence[Detections]) -> float:
    """COCO's mAP over IoUs of 0.5 to 0.95 and the labelled classes. NaN where nothing is labelled."""
    if all(truth.ignored.all() for truth in truths):
        return float("nan")
    return float(coco_evaluation(truths, found).eval["precision"].mean())


def _paired(truth: Truth, found: Detections) -> tuple[NDArray[np.float64], Indices, NDArray[np.bool_]]:
    """Each counted object's fit and detection, and which detections count: all but those on a crowd."""
    alike = truth.classes[:, None] == found.classes
    counted = ~truth.ignored
    fits = ((overlaps(truth.boxes, found.boxes) - LOOSE) / (TIGHT - LOOSE)).clip(0, 1) * alike
    rows, columns = assign((fits * found.confidences)[counted])
    fit, partner = np.zeros(counted.sum()), np.zeros(counted.sum(), np.intp)
    fit[rows], partner[rows] = fits[counted][rows, columns], columns
    inside = alike & (2 * intersections(truth.boxes, found.boxes) > found.boxes[:, 2:].prod(axis=1))
    counts = ~inside[truth.ignored].any(axis=0)
    counts[columns] = True
    return fit, partner, counts


def soft_precisions(truths: Sequence[Truth], found: Sequence[Detections]) -> NDArray[np.float64]:
    """For each counted object in turn, how well its detection fits times the precision at that detection.

    Their mean over a class is its average precision, with the steps in IoU and in rank made into slopes.
    """
    fits, partners, counts = zip(*map(_paired, truths, found), strict=True)
    starts = np.cumsum([0, *map(len, counts)])
    fit, counted = np.concatenate(fits), np.concatenate(counts)
    hits = np.concatenate([partner + start for partner, start in zip(partners, starts, strict=False)])[
        fit > 0
    ]
    classes, confidences = (np.concatenate(column) for column in list(zip(*found, strict=True))[1:])
    # Ranks come from a histogram for each class, so that the work grows with the boxes and not their pairs.
    levels = np.searchsorted(LEVELS, logit(confidences)).clip(max=len(LEVELS) - 1)
    ahead = expit((LEVELS[:, None] - LEVELS) / SOFTNESS)

    def ranks(among: NDArray[Any]) -> NDArray[np.float64]:
        histogram = np.zeros((classes.max(initial=0) + 1, len(LEVELS)))
        np.add.at(histogram, (classes[among], levels[among]), 1)
        return (histogram @ ahead)[classes[hits], levels[hits]] + 0.5  # A box is half ahead of itself.

    fit[fit > 0] *= ranks(hits) / ranks(counted)
    return fit
