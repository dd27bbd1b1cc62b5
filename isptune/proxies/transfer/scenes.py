"""A picture as an ISP rendered it, and its input's noise and detail, whichever sensor made them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np

from isptune.bayer import mosaic, pack, shifted
from isptune.capture import Image, Pattern, Sample, Window, shrunk
from isptune.proxies.transfer.features import MARGIN, Planes, as_rgb, blurred, features

GAMMA = 2.2
"""Roughly how a picture codes its mosaic's light. What is off is so for every sensor, and is learned."""
LOCAL = 4.0
"""The blur, in pixels, within which a source lends its detail."""
DARK = 0.05
"""Added to a coded value before dividing by it."""
SMALL = 96**2
"""A picture of so few pixels costs little more to describe whole than in part."""


@dataclass(frozen=True, eq=False)
class Scene:
    picture: Image
    source: Image | None = None
    """The ISP's input, on the picture's own pixels."""
    pattern: Pattern | None = None
    """Of a source that is a mosaic, which also has a level for `black`."""
    black: float = 0.0

    @property
    def whole(self) -> Window:
        return Window(0, 0, *self.picture.shape[:2])

    def _unfiltered(self, picture: Image, source: Image, window: Window) -> Image:
        """A window of the picture, with the source's local ratios in place of its own."""
        if self.pattern is None:
            light, gamma = as_rgb(source), 1.0
        else:
            pattern, units = shifted(self.pattern, window.top, window.left), np.eye(3, dtype=np.float32)
            sites = np.dstack([mosaic(np.broadcast_to(unit, picture.shape), pattern) for unit in units])
            light = blurred(sites * (source[..., None] - self.black), 0.6) / (blurred(sites, 0.6) + 1e-6)
            gamma = GAMMA
        ratios = (light.clip(0) + DARK**gamma) / (blurred(light, LOCAL).clip(0) + DARK**gamma)
        return (blurred((picture.clip(0) + DARK) ** gamma, LOCAL) * ratios) ** (1 / gamma) - DARK

    def _features(self, window: Window) -> Planes:
        picture = as_rgb(self.picture[window.slices])
        if self.source is None:
            return features(picture)
        return features(picture, self._unfiltered(picture, self.source[window.slices], window))

    @cached_property
    def _all_features(self) -> Planes:
        return self._features(self.whole)

    def features(self, window: Window) -> Planes:
        if self.whole.height * self.whole.width <= SMALL:
            return self._all_features[:, *window.slices]
        top, left = min(window.top, MARGIN), min(window.left, MARGIN)
        around = Window(
            window.top - top, window.left - left, top + window.height + MARGIN, left + window.width + MARGIN
        )
        return self._features(around)[:, *window._replace(top=top, left=left).slices]


def _layout(mosaics: Sequence[Image], pictures: Sequence[Image]) -> tuple[Pattern, float]:
    """The pattern and black level of mosaics that came without metadata, from their pictures."""
    fits = {}
    light = np.vstack([shrunk(picture, (8, 8)).reshape(-1, 3) for picture in pictures]).clip(0) ** GAMMA
    for pattern in get_args(Pattern):
        planes = np.vstack([shrunk(pack(image, pattern), (8, 8)).reshape(-1, 4) for image in mosaics])
        # Each plane is one black level, plus its own channel's light and a share of the green's.
        terms = np.zeros((len(light), 4, 6))
        terms[..., 0], terms[:, 1:3, 1] = 1, light[:, [1]]
        terms[:, 0, 2:4], terms[:, 3, 4:] = light[:, :2], light[:, 1:]
        weights = np.linalg.lstsq(terms.reshape(-1, 6), planes.ravel())[0]
        fits[pattern] = np.square(terms @ weights - planes).sum(), max(min(weights[0], planes.min()), 0)
    pattern = min(fits, key=lambda one: fits[one][0])
    return pattern, float(fits[pattern][1])


def scenes_of(samples: Sequence[Sample], pictures: Sequence[Image]) -> list[Scene]:
    """The samples' pictures. They have their sources only if all of those lie on the pictures' pixels."""
    sources = [sample.capture.image[sample.window.slices if sample.window else ...] for sample in samples]
    pairs = list(zip(sources, pictures, strict=True))
    if any(source.shape not in (image.shape[:2], (*image.shape[:2], 3)) for source, image in pairs):
        return [Scene(picture) for picture in pictures]
    bare = [
        n
        for n, (source, image) in enumerate(pairs)
        if source.ndim < image.ndim and not samples[n].capture.raw
    ]
    layout = _layout([sources[n] for n in bare], [pictures[n] for n in bare]) if bare else (None, 0.0)
    scenes = []
    for number, (sample, (source, picture)) in enumerate(zip(samples, pairs, strict=True)):
        if (raw := sample.capture.raw) and source.ndim == 2:
            pattern = shifted(raw.pattern, *(sample.window or (0, 0))[:2])
            scenes.append(Scene(picture, source, pattern, raw.black / raw.white))
        else:
            scenes.append(Scene(picture, source, *layout) if number in bare else Scene(picture, source))
    return scenes
