"""Texture acutance on dead leaves, by the cross-spectrum of ISO/TS 19567-2 and the weights of IEEE 1858.

Only what follows the printed pattern counts as detail, so noise adds nothing. Neither does sharpening, at
any frequency, beyond the contrast that was printed.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from isptune.alignment.geometry import Array
from isptune.capture import Sample
from isptune.chart.page import leaves_seen
from isptune.objectives.noise import Viewing
from isptune.objectives.regions import Reading, RegionMetric, Seen, curve

RINGS = 25
FREQUENCIES = (np.arange(RINGS) + 0.5) / (2 * RINGS)
COARSE = 0.05
"""Frequencies below this scale the response to 1 at 0, so that the print's contrast does not matter."""
LEAST = 0.01


def _spectrum(plane: Array, known: Array) -> Array:
    taper = np.outer(*(np.minimum(2 * np.hanning(side), 1) for side in plane.shape))
    return np.fft.rfft2(np.where(known, plane - plane[known].mean(), 0) * taper)


def response(plane: Array, printed: Array) -> Array:
    """How much of `printed` is in `plane`, at each of `FREQUENCIES`. Pixels that hold NaN are passed over."""
    seen, wanted = (_spectrum(each, np.isfinite(plane)) for each in (plane, printed))
    cross, power = (seen * wanted.conj()).ravel(), np.abs(wanted).ravel() ** 2
    both = np.stack(np.meshgrid(np.fft.rfftfreq(plane.shape[1]), np.fft.fftfreq(len(plane))), -1).reshape(
        -1, 2
    )
    f = np.hypot(*both.T)
    for limit in (0.05, 0.2):  # An ISP may shift its picture, which is no loss of detail.
        weight = np.abs(cross) ** 0.5 * (f < limit)
        cross = cross * np.exp(
            -1j * both @ np.linalg.lstsq(both * weight[:, None], np.angle(cross) * weight)[0]
        )
    weight = power**0.5 * (f < COARSE)
    terms = np.column_stack([weight, weight * f**2])
    gain = np.linalg.lstsq(terms, weight * cross.real / (power + 1e-20))[0][0]
    rings = (f * 2 * RINGS).astype(int)
    kept, total = (np.bincount(rings, each, RINGS)[:RINGS] for each in (cross.real, power))
    return kept / total / gain if gain > 1e-3 else np.zeros(RINGS)


class Texture(RegionMetric):
    """1 keeps all the detail that the pixels can hold. The lens's blur counts too."""

    key = "leaves"
    linearised = True
    lack = "has no dead leaves; capture the page that `isptune chart` writes"
    Options = Viewing
    higher_is_better = True
    bounds = (0, 1)

    def __init__(self, samples: Sequence[Sample], options: Any) -> None:
        super().__init__(samples, options)
        self._printed: dict[int, Array] = {}

    def _response(self, seen: Seen) -> Array:
        plane, key = seen.luminance, id(seen.region)
        if key not in self._printed:
            self._printed[key] = leaves_seen(np.array(seen.region["map"]), plane.shape)
        return response(plane, self._printed[key])

    def read(self, seen: list[Seen]) -> Reading:
        mtf = np.mean([*map(self._response, seen)], 0)
        f = FREQUENCIES * self.options.pixels_per_degree
        weights = f**0.8 * np.exp(-0.2 * f)
        kept = mtf.clip(LEAST, 1)
        return Reading(
            np.average(kept, weights=weights), [(2 - kept) * weights**0.5], curve(FREQUENCIES, mtf)
        )

    def loss(self, score: float) -> float:
        return 1 / max(score, 1e-6)
