"""How well SORT follows objects through an ISP's output, on top of a frozen detector."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np

from isptune.capture import Image, Sample
from isptune.config.detection import TrackerOptions
from isptune.detection.boxes import Detections
from isptune.detection.sort import Tracked, sort
from isptune.detection.tracking_scores import count_errors, idf1, mota, without_ignored
from isptune.errors import IsptuneError
from isptune.objectives.base import Scores
from isptune.objectives.detection import DetectorMetric


class TrackingMetric(DetectorMetric):
    """Each scene is one sequence. A frame has its sequence's score, or none where there is only one."""

    Options = TrackerOptions
    rate: ClassVar["staticmethod[[Counter[str]], float]"]
    """The score of a tally from `count_errors`."""

    def __init__(self, samples: Sequence[Sample], options: Any) -> None:
        if not all("frame" in sample.labels for sample in samples):
            raise IsptuneError("tracking needs the frames of a `mot` dataset")
        self.sequences: dict[str, list[int]] = {}
        for index in sorted(range(len(samples)), key=lambda index: samples[index].labels["frame"]):
            self.sequences.setdefault(samples[index].scene, []).append(index)
        for scene, indices in self.sequences.items():
            if np.any(np.diff([samples[index].labels["frame"] for index in indices]) != 1):
                raise IsptuneError(f"frames of {scene} were left out, which breaks its tracks")
        super().__init__(samples, options)

    def _tally(self, indices: list[int], found: list[Detections]) -> Counter[str]:
        wanted = list(self.classes.values())
        confident = (
            boxes[np.isin(classes, wanted) & (confidences >= self.options.confidence)]
            for boxes, classes, confidences in (found[index] for index in indices)
        )
        frames = []
        for index, tracked in zip(indices, sort(confident, self.options), strict=True):
            boxes, _, ignored = self.truths[index]
            identities = np.array([item["track"] for item in self.objects[index]], dtype=np.intp)
            truth = Tracked(boxes[~ignored], identities[~ignored])
            frames.append((truth, without_ignored(tracked, truth.boxes, boxes[ignored])))
        return count_errors(frames)

    def _tallies(self, images: Sequence[Image]) -> dict[str, Counter[str]]:
        found = self.detect(images)
        return {scene: self._tally(indices, found) for scene, indices in self.sequences.items()}

    def scores(self, images: Sequence[Image]) -> Scores:
        if len(self.sequences) == 1:  # One figure, repeated, would give an interval of no width.
            return np.full(len(images), np.nan)
        tallies = self._tallies(images)
        return np.array([self.rate(tallies[sample.scene]) for sample in self.samples], float)

    def score(self, images: Sequence[Image]) -> float:
        return float(self.rate(sum(self._tallies(images).values(), Counter())))


class Mota(TrackingMetric):
    """1 less the misses, false boxes and identity switches per labelled box. It can be negative."""

    bounds = (-np.inf, 1)
    rate = staticmethod(mota)


class Idf1(TrackingMetric):
    """The F1 score of boxes that carry the right identity."""

    rate = staticmethod(idf1)


class IdentitySwitches(TrackingMetric):
    """How often an object's identity changes. No objective on its own: finding nothing scores 0."""

    higher_is_better = False
    bounds = (0, np.inf)
    rate = staticmethod(itemgetter("switches"))
