"""How well a frozen detector does on an ISP's output. These metrics need labels, and no target."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from isptune.bayer import orient
from isptune.capture import Image, Sample
from isptune.config.base import Section
from isptune.config.detection import DetectorOptions
from isptune.detection.boxes import Detections, as_boxes
from isptune.detection.precision import Truth, mean_average_precision, soft_precisions
from isptune.errors import IsptuneError, unknown
from isptune.objectives.base import Metric, Scores

SYNONYMS = {
    "aeroplane": "airplane",
    "motorbike": "motorcycle",
    "pedestrian": "person",
    "sofa": "couch",
    "tvmonitor": "tv",
}
"""Pascal VOC's and Darknet's names for COCO's classes."""


def _plain(name: str) -> str:
    letters = re.sub(r"[\s_-]", "", name).casefold()
    return SYNONYMS.get(letters, letters)


class DetectorMetric(Metric):
    """Holds the detector, and the samples' labels in its class numbers."""

    Options: ClassVar[type[Section]] = DetectorOptions
    higher_is_better: ClassVar[bool] = True
    needs_target = False
    bounds: ClassVar[tuple[float, float]] = (0, 1)

    def __init__(self, samples: Sequence[Sample], options: Any) -> None:
        super().__init__(samples, options)
        for sample in samples:
            if "objects" not in sample.labels:
                raise IsptuneError(f"{sample.name} has no boxes; use a `coco`, `yolo` or `mot` dataset")
        from isptune.detection.detector import detector

        self.detector = detector(options)
        numbers = {_plain(name): number for number, name in self.detector.names.items()}
        self.objects = [
            [item for item in sample.labels["objects"] if options.classes.get(item["class"], True)]
            for sample in samples
        ]
        self.classes: dict[str, int] = {}
        for name in sorted({item["class"] for objects in self.objects for item in objects}):
            if _plain(wanted := options.classes.get(name, name)) not in numbers:
                cause = unknown("class", wanted, self.detector.names.values())
                raise IsptuneError(f"classes: give the detector's name for {name!r}, or null: {cause:.300}")
            self.classes[name] = numbers[_plain(wanted)]
        self.truths = [
            Truth(
                as_boxes([item["box"] for item in objects]),
                np.array([self.classes[item["class"]] for item in objects], dtype=np.intp),
                np.array([item.get("ignored", False) for item in objects], dtype=bool),
            )
            for objects in self.objects
        ]
        if all(truth.ignored.all() for truth in self.truths):
            raise IsptuneError(f"none of these {len(samples)} images holds a labelled object")

    def detect(self, images: Sequence[Image]) -> list[Detections]:
        # A mosaic is stored as the sensor lay, and both the labels and the detector want it upright.
        return [
            self.detector(orient(image, sample.capture.raw.orientation if sample.capture.raw else 1))
            for image, sample in zip(images, self.samples, strict=True)
        ]


class Precision(DetectorMetric):
    def loss(self, score: float) -> float:
        """The odds against. The search weighs relative gains, and 1 - score would hide 0.05 doubling."""
        return (1 - score) / (score + 0.01)


class MeanAveragePrecision(Precision):
    """COCO's mAP, from 0 to 1. It ranks a set's detections together, so is no mean of the images' scores."""

    def scores(self, images: Sequence[Image]) -> Scores:
        pairs = zip(self.truths, self.detect(images), strict=True)
        return np.array([mean_average_precision([truth], [found]) for truth, found in pairs])

    def score(self, images: Sequence[Image]) -> float:
        return mean_average_precision(self.truths, self.detect(images))


class SoftMap(Precision):
    """mAP with its steps made into slopes, and less weight on rare classes. It jitters far less."""

    def scores(self, images: Sequence[Image]) -> Scores:
        ends = np.cumsum([(~truth.ignored).sum() for truth in self.truths])
        parts = np.split(soft_precisions(self.truths, self.detect(images)), ends[:-1])
        return np.array([part.mean() if len(part) else np.nan for part in parts])

    def score(self, images: Sequence[Image]) -> float:
        classes = np.concatenate([truth.classes[~truth.ignored] for truth in self.truths])
        weights = np.bincount(classes)[classes] ** -0.5  # A class weighs as the root of its count.
        return float(np.average(soft_precisions(self.truths, self.detect(images)), weights=weights))
