"""How well a frozen detector does on an ISP's output. These metrics need labels."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from isptune.bayer import orient
from isptune.capture import Image, Sample
from isptune.config.base import Section
from isptune.config.detection import DetectorOptions, GuideOptions
from isptune.detection.average_precision import Truth, mean_average_precision, soft_precisions
from isptune.detection.boxes import Detections, as_boxes
from isptune.errors import IsptuneError, unknown
from isptune.objectives.bands import opponent, split
from isptune.objectives.base import Band, Metric, Scores

if TYPE_CHECKING:
    from torch import Tensor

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
    needs_target: ClassVar[bool] = False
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

    def upright(self, index: int, image: Any) -> Any:
        """A mosaic is stored as the sensor lay, and both the labels and the detector want it upright.

        `image` is an array, or a CxHxW tensor.
        """
        raw = self.samples[index].capture.raw
        if not raw or raw.orientation == 1:
            return image
        if isinstance(image, np.ndarray):
            return orient(image, raw.orientation)
        places = np.arange(image[0].numel()).reshape(image.shape[1:])
        return image.flatten(1)[:, orient(places, raw.orientation)]

    def detect(self, images: Sequence[Image]) -> list[Detections]:
        return [self.detector(self.upright(*pair)) for pair in enumerate(images)]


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


class DetectorLoss(DetectorMetric):
    """The loss that the detector was trained on, as Tseng and others (2019) tune for."""

    Options = GuideOptions
    higher_is_better = False
    bounds = (0, np.inf)

    def frame_loss(self, index: int, image: "Image | Tensor") -> "Tensor":
        boxes, classes, ignored = self.truths[index]
        return self.detector.loss(self.upright(index, image), boxes[~ignored], classes[~ignored])

    def scores(self, images: Sequence[Image]) -> Scores:
        return np.array([float(self.frame_loss(*pair)) for pair in enumerate(images)])


def _standard(image: Image) -> Image:
    """A detector takes little notice of a picture's brightness and contrast."""
    return (image - image.mean()) / (image.std() + 1e-4)


class DetectorFeatures(DetectorMetric):
    """How far the detector's features, and the pixels, are from those of the clean picture."""

    Options = GuideOptions
    higher_is_better = False
    needs_target = True
    bounds = (0, np.inf)

    def __init__(self, samples: Sequence[Sample], options: Any) -> None:
        if any(sample.target is None and "objects" in sample.labels for sample in samples):
            raise IsptuneError("it needs a clean picture of each capture; name their folder in `clean`")
        super().__init__(samples, options)
        self._targets = [sample.target for sample in samples if sample.target is not None]
        self._clean = [self.detector.features(self.upright(*pair)) for pair in enumerate(self._targets)]

    def _residuals(self, index: int, image: Image) -> tuple[list[Band], Image]:
        """Each layer's differences as their mean and deviation over the positions, and those of the pixels.

        The two keep the squared length. The differences themselves vary so erratically with the setting that
        any blend of two trials would seem better than both.
        """
        from torch.nn.functional import normalize

        layers, bands = self.detector.features(self.upright(index, image)), []
        for found, clean in zip(layers, self._clean[index], strict=True):
            centre = clean.mean(dim=0)
            difference = (normalize(found - centre) - normalize(clean - centre)).cpu().numpy()
            bands += [part / len(layers) ** 0.5 for part in (difference.mean(axis=0), difference.std(axis=0))]
        return bands, (_standard(image) - _standard(self._targets[index])) / image.size**0.5

    def scores(self, images: Sequence[Image]) -> Scores:
        parts = (self._residuals(*pair) for pair in enumerate(images))
        return np.array([sum(np.square(x).sum() for x in (*bands, pixels)) for bands, pixels in parts], float)

    def measure(self, images: Sequence[Image]) -> tuple[float, list[Band]]:
        features, pixels = zip(*(self._residuals(*pair) for pair in enumerate(images)), strict=True)
        bands = [*map(np.concatenate, zip(*features, strict=True)), *split(map(opponent, pixels))]
        return sum(float(np.square(band).sum()) for band in bands) / len(images), bands
