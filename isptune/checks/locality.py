"""Measuring whether crops render as they do in their frames."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from isptune.capture import Image, ItemKey, Placed, Sample
from isptune.checks.probe import Probe, scored_signature
from isptune.checks.signature import Distance, Signature, differ
from isptune.config.parameter import Params
from isptune.regions.cut import Cut, margin_for
from isptune.regions.frames import Frames, Region
from isptune.rig.shots import calls_of

TOLERANCE = 4e-6
"""A mean squared difference of 54 dB, which is about what rounding to 8 bits does twice over."""
SHARE_OF_LOSS = 0.02
"""At a result, a difference may also be this share of its squared error: under 0.1 dB."""
MOST_CROPS = 512


@dataclass(frozen=True)
class Locality:
    """Compares some crops, rendered in their usual call, with the same regions of their frame."""

    frames: Frames
    call: list[int]
    """The positions of that call's samples."""
    samples: list[Placed]
    compared: list[int]
    """Those of the `samples` that come from the frame."""
    margin: int | None
    """How much of the frame the ISP gets around them. None for all."""

    def _in_frame(self) -> list[Sample]:
        crops = [self.samples[i] for i in self.compared]
        again = self.frames.samples([Region(crop.item, crop.origin) for crop in crops], self.margin)
        return [replace(c, capture=o.capture, window=o.window) for c, o in zip(crops, again, strict=True)]

    def _squared_error(self, images: Sequence[Image]) -> float:
        pairs = [(images[i], self.samples[i]) for i in self.compared]
        errors = [
            np.square(image - sample.target)[... if sample.mask is None else sample.mask].mean()
            for image, sample in pairs
            if sample.target is not None and not sample.labels
        ]
        return float(np.mean(errors or [0]))

    def holds(
        self,
        probe: Probe,
        params: Params,
        noise: Distance,
        images: Sequence[Image] = (),
        result: bool = False,
    ) -> bool:
        """`images` are those of the crops' call at `params`, if they are at hand."""
        in_frame = self._in_frame()
        self.frames.forget()

        def of_crops(images: Sequence[Image] = ()) -> Signature:
            images = images or probe.images(params, self.samples)
            return scored_signature([images[i] for i in self.compared], in_frame)

        images = images or probe.images(params, self.samples)
        slack = max(TOLERANCE, result * SHARE_OF_LOSS * self._squared_error(images))
        return not differ(
            [of_crops(images)], partial(probe.signature, params, in_frame), noise, slack, of_crops
        )


def _clearance(crop: Placed) -> int:
    """How far a region lies from the nearest edge of its frame."""
    corner, size = np.reshape(crop.origin or (0, 0, *crop.frame), (2, 2))
    return int(min(*corner, *(crop.frame - corner - size)))


def localities(frames: Frames, samples: Sequence[Sample], cut: Cut, reference: Cut) -> list[Locality]:
    """One for each frame in each call of samples with this `cut`, unless they are cut as the `reference` is.

    Those of the first call come first, and among them the frames that automatic exposure would treat most
    unlike that call. A crop whose wide margin was partly mirrored is left out where there are others, since
    the ISP may fill the space beyond a frame's edge in its own way.
    """
    crops = [] if cut == reference else [one for one in samples[:MOST_CROPS] if isinstance(one, Placed)]
    clear = (cut.margin or 0) if cut.packing == "sheet" and cut.margin != margin_for(frames.run) else 0
    inner = any(_clearance(crop) >= clear for crop in crops)
    ranked = []
    for call in calls_of(crops):
        own, mean = [crops[position] for position in call], crops[call[0]].capture.image[::3, ::3].mean()
        by_frame: dict[ItemKey, list[int]] = defaultdict(list)
        for number, crop in enumerate(own):
            if crop.window and "photos" not in crop.labels and (_clearance(crop) >= clear or not inner):
                by_frame[crop.item].append(number)
        for item, compared in by_frame.items():
            unlike = abs(mean - frames.by_item[item].mean) if item in frames.by_item else 0
            compared = compared if reference.margin is None else compared[:1]
            locality = Locality(frames, call, own, compared, reference.margin)
            ranked.append(((call[0], len(compared) == 1, -unlike), locality))
    return [locality for _, locality in sorted(ranked, key=lambda pair: pair[0])]
