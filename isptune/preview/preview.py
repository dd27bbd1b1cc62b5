"""A run's stored renders, and the pictures that they predict."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isptune.capture import Image, Window
from isptune.config.parameter import Params
from isptune.errors import IsptuneError
from isptune.preview import bands
from isptune.preview.bands import Stack
from isptune.preview.kriging import Kriging
from isptune.preview.probe import Probe
from isptune.space import Space

MOST_RENDERS = 128
HELD_BYTES = 420_000_000
"""For renders that are kept in memory: a quarter of a megapixel of each of MOST_RENDERS."""
PASSING_BYTES = 100_000_000
"""For those that are read, added to a blend and dropped."""
VISIBLE = 0.5 / 255
DOUBT = 0.3
"""A prediction is unsure if its expected error is VISIBLE, and over this share of the change it shows."""


@dataclass(frozen=True)
class Render:
    params: Params
    images: Callable[[], list[Image]]
    """Reads its picture of each tuning input."""


class Region(NamedTuple):
    sample: int
    window: Window


class Prediction(list[Image]):
    """A picture for each tuning input. `change` and `error` are RMS values, where white is 1."""

    params: Params
    """The whole setting."""
    rendered: bool
    """Whether the ISP has rendered this very setting, so that these are its own pictures."""
    change: float
    """How far the pictures lie from those of the best setting."""
    error: float
    """How far they are expected to lie from the ISP's own. Infinite where the trials cannot tell."""

    @property
    def sure(self) -> bool:
        return self.error <= max(VISIBLE, DOUBT * self.change)


def _thinned(renders: Sequence[Render], best: Params) -> list[Render]:
    """The last render of each setting, with the best first. Of too many, an even spread and the newest."""
    distinct = list({repr(sorted(render.params.items())): render for render in renders}.values())
    first = next((render for render in distinct if render.params == best), None)
    if first is None or len(distinct) < 3:
        raise IsptuneError("a preview needs at least three trials that worked, the best setting among them")
    rest = [render for render in distinct if render is not first]
    newest = MOST_RENDERS // 4
    if len(rest) >= MOST_RENDERS:
        older = np.linspace(0, len(rest) - newest - 1, MOST_RENDERS - newest - 1, dtype=int)
        rest = [rest[n] for n in older] + rest[-newest:]
    return [first, *rest]


class Preview:
    """Predicts the picture at a setting as the best render, plus a blend of how the others differ from it."""

    def __init__(self, space: Space, renders: Sequence[Render], best: Params) -> None:
        self.space, self.best = space, best
        self._all = renders
        self.renders = _thinned(renders, best)
        self.best_images = self.renders[0].images()
        self.whole = [Region(n, Window(0, 0, *image.shape[:2])) for n, image in enumerate(self.best_images)]
        self.probe = Probe(self.best_images)
        self.best_probe = self.probe(self.best_images)
        self.probes = np.empty((3, len(self.renders), *self.best_probe.shape[:2]), np.float32)
        """How each render's probe differs from the best one's, as a `Stack`."""
        for number, render in enumerate(self.renders):
            self.probes[:, number] = bands.planes(self.probe(render.images()) - self.best_probe)
        self.points = np.array([space.encode(render.params) for render in self.renders])
        self.kriging = Kriging(space, self.points, bands.gram(self.probes))
        self._held: dict[Region, Stack] = {}

    def _bytes(self, region: Region) -> int:
        """Of one render."""
        return self.best_images[region.sample][region.window.slices].size * 4

    def _read(self, regions: Sequence[Region], renders: Sequence[Render]) -> dict[Region, Stack]:
        """The stacks share one block, which goes back to the system at once when they are dropped."""
        ends = np.cumsum([self._bytes(region) // 4 * len(renders) for region in regions])
        blocks = np.split(np.empty(ends[-1], np.float32), ends[:-1])
        stacks = {
            region: block.reshape(-1, len(renders), *region.window[2:])
            for region, block in zip(regions, blocks, strict=True)
        }
        for number, render in enumerate(renders):
            images = render.images()
            for region, stack in stacks.items():
                stack[:, number] = bands.planes(images[region.sample][region.window.slices])
        return stacks

    def hold(self, regions: Sequence[Region]) -> None:
        """Keep in memory the renders of as many of these regions as fit, and of no others."""
        sizes = np.cumsum([self._bytes(region) for region in regions]) * len(self.renders)
        wanted = list(regions[: int((sizes <= HELD_BYTES).sum())])
        if wanted != list(self._held):
            self._held = {}
            self._held = self._read(wanted, self.renders) if wanted else {}

    def _blend(self, regions: Sequence[Region], weights: NDArray[np.float64]) -> list[Image]:
        held = self._held
        sums = {region: bands.blended(held[region], weights) for region in regions if region in held}
        if rest := [region for region in regions if region not in held]:
            step = max(PASSING_BYTES // sum(map(self._bytes, rest)), 1)
            for start in range(0, len(self.renders), step):
                for region, stack in self._read(rest, self.renders[start : start + step]).items():
                    sums[region] = sums.get(region, 0) + bands.blended(
                        stack, weights[:, start : start + step]
                    )
        pictures = []
        for region in regions:
            best = self.best_images[region.sample][region.window.slices]
            limits = min(best.min(), 0), max(best.max(), 1)
            pictures.append(np.clip(best + bands.picture(sums[region]), *limits))
        return pictures

    def setting(self, changes: Mapping[str, Any], source: str = "predict") -> Params:
        """The best setting with some values changed."""
        params = self.space.check(self.best | dict(changes), source)
        for name in changes:
            if name not in self.space.tuned and params[name] != self.best[name]:
                raise IsptuneError(f"{source}: {name} was frozen, so no trial shows what it does")
        return params

    def _off_knots(self, params: Params) -> bool:
        """Whether an array has a shape between its knots that no trial could have had."""
        space = self.space
        arrays = [name for name in space.tuned if space.parameters[name].array]
        searched = space.decode(space.encode(params)) if arrays else {}
        return any(
            params[name] != space.defaults[name]
            and np.abs(np.subtract(params[name], searched[name])).max() > 0.01 * np.ptp(span)
            for name in arrays
            if (span := space.parameters[name].range)
        )

    def stored(self, params: Params) -> Render | None:
        return next((render for render in reversed(self._all) if render.params == params), None)

    def predict(self, params: Params, regions: Sequence[Region] | None = None) -> Prediction:
        """The pictures at a full setting: of some regions, or of every input whole."""
        regions = self.whole if regions is None else regions
        move = self.kriging.move(self.points[0], self.space.encode(params)[None])
        if render := self.stored(params):
            images = render.images()
            prediction = Prediction(images[region.sample][region.window.slices] for region in regions)
        else:
            prediction = Prediction(self._blend(regions, move.weights[:, 0]))
        prediction.params, prediction.rendered = params, bool(render)
        prediction.change = math.sqrt(move.change[0])
        prediction.error = (
            0.0 if render else math.inf if self._off_knots(params) else math.sqrt(move.error.sum())
        )
        return prediction
