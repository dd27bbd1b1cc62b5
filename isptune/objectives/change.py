"""Unintended change: how far a setting's pictures are from those that the job intends.

A size of 1 is about what shows side by side. The search and the verdict both use this measure.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from isptune.alignment.geometry import Array
from isptune.capture import Image, Sample
from isptune.color import delta_e76, linear_to_lab, srgb_to_lab, srgb_to_linear
from isptune.objectives.blocks import Blocks, grid, means, places
from isptune.objectives.intent import SOME, Intent

# What is just visible.
COLOR, GROSS = 3.0, 20.0
"""In CIELAB: on a flat grey, and anywhere."""
STOPS, TEXTURE, BLEED, HALOS, NOISE, LOST = 1 / 3, 0.2, 0.25, 0.3, 0.25, 0.01
"""Of exposure; then shares of contrast, of noise, and of the picture's area."""
FAINT = np.array([0.25, 0.25, 0.8, 0.8])
"""For each band of `Blocks.detail`, a deviation that does not show."""

NEUTRAL, TOE = 8.0, 0.15
"""The chroma up to which a colour is a grey, and how near black or white a curve may look like sharpening."""
TONES, MERGING = 32, (0.25, 0.4)
"""So many tones are told apart. Between these slopes of the tone curve they begin to run together."""
COVERED = 0.1
"""The share of a tone that must have a target for that to speak for the rest."""
TWO_SIDED = ("exposure", "tone", "hue", "unevenness")


def pooled(values: Array) -> float:
    """The Minkowski mean of order 4, as the eye goes to the worst place."""
    return float(np.mean(np.square(np.square(values))) ** 0.25)


@dataclass(frozen=True)
class Change:
    """One kind of change in one picture."""

    kind: str
    steps: Array
    """NxK, in multiples of what is just `visible`. Unless the kind is `TWO_SIDED`, harm is positive."""
    visible: Array | float
    excused: float = 0.0
    """The size that the default picture has too."""
    fair: float = 1.0
    cost_of: str | None = None
    """The metric that it is a price of, up to the size `fair`."""

    @cached_property
    def harm(self) -> Array:
        """Each block's."""
        return np.linalg.norm(self.steps, axis=1) if self.kind in TWO_SIDED else self.steps.max(1).clip(0)

    @property
    def size(self) -> float:
        return max(pooled(self.harm) - self.excused, 0)


def _change(kind: str, amounts: Array, visible: Array | float) -> Change:
    return Change(kind, amounts / visible, visible)


def _by_area(kind: str, shares: Array) -> Change:
    """A change whose size is the area that it covers, however that is spread."""
    shares = shares.clip(0) * max(shares.mean(), 0) / (pooled(shares.clip(0)) + 1e-12)
    return _change(kind, shares[:, None], LOST)


def _colors(wanted: Blocks, seen: Blocks) -> Iterator[Change]:
    before, after = srgb_to_lab(wanted.color), srgb_to_lab(seen.color)
    chroma, grown = (np.hypot(*lab[:, 1:].T)[:, None] for lab in (before, after))
    # Edges and texture hide a small change of the mean, and as in CIEDE2000 so does chroma.
    busy = np.maximum(wanted.detail, seen.detail)[:, [1, 3]]
    busy /= 1 + (delta_e76(before, after)[:, None] / GROSS) ** 4
    visible = np.sqrt(COLOR**2 + 2 * busy.cumsum(1))
    yield _change("tone", (after - before)[:, :1], visible[:, :1])
    yield _change("hue", (after - before)[:, 1:], visible[:, 1:] * (1 + 0.045 * chroma))
    yield _change("cast", (grown - chroma).clip(0), visible[:, 1:] * (1 + (chroma / NEUTRAL) ** 2))


def _details(wanted: Blocks, seen: Blocks, default: Blocks) -> Iterator[Change]:
    before, after = wanted.noise(default), seen.noise(default)
    hidden = before + FAINT**2 / 2 + 4 * wanted.beside + 10 * seen.lost_around * wanted.detail
    kept = np.sqrt(((seen.detail - after).clip(0) + hidden) / ((wanted.detail - before).clip(0) + hidden))
    yield _change("texture", 1 - kept[:, :2], TEXTURE)
    yield _change("bleed", 1 - kept[:, 3:], BLEED)
    yield _change("halos", (kept[:, 1:2] - 1) * (abs(default.level - 0.5) < 0.5 - TOE)[:, None], HALOS)
    yield _change("noise", np.sqrt((after + FAINT**2 * 4) / (before + FAINT**2 * 4)) - 1, NOISE)


def _merging(default: Blocks, tuned: Blocks, trusted: Array) -> Change:
    """A target may ask for any tone curve, but only for the tones that it covers."""
    tones = np.unique((TONES * default.spots).astype(int).ravel(), return_inverse=True)[1]
    weights = np.repeat(1 / (1 + default.detail[:, 0]), 4)  # Edges mix tones.
    before, after, covered = (
        np.bincount(tones, weights * values.ravel()) / np.bincount(tones, weights)
        for values in (default.spots, tuned.spots, trusted.repeat(4) > 0.9)
    )
    merged = np.interp((np.diff(after) + 0.003) / (np.diff(before) + 0.003), MERGING, (1, 0))
    merged = np.append(merged * (covered[1:] < COVERED), 0)
    return _by_area("merging", merged[np.searchsorted(before[1:], default.spots)].mean(1))


def _tints(flat: Blocks) -> Change:
    light = srgb_to_linear(flat.color).clip(1e-4)
    tints = linear_to_lab(0.18 * light / light[:, 1:2])[:, 1:]
    return _change("unevenness", tints - np.median(tints, 0), COLOR)


def _differences(wanted: Blocks, seen: Blocks, default: Blocks, counted: Array) -> list[Change]:
    lost = (seen.lost - wanted.lost) * (abs(wanted.level - 0.5) < 0.47)[:, None]
    areas = _by_area("crushing", lost[:, 0]), _by_area("clipping", lost[:, 1])
    found = *_colors(wanted, seen), *_details(wanted, seen, default), *areas
    return [replace(change, steps=change.steps * counted[:, None]) for change in found]


def _completed(default: Image, sample: Sample) -> tuple[Image, Array]:
    """A target with the default's pixels where it cannot be trusted, and its mask as bytes."""
    assert sample.target is not None
    if sample.mask is None:
        return sample.target, np.full(default.shape[:2], 255, np.uint8)
    filled = np.where(sample.mask[..., None], *map(np.atleast_3d, (sample.target, default)))
    return filled, sample.mask * np.uint8(255)


class Comparison:
    """Measures settings against the default's picture: one frame, or crops that the ISP treats alike."""

    def __init__(self, default: Sequence[Image], samples: Sequence[Sample], intent: Intent) -> None:
        self.intent, self.default = intent, Blocks.of(default)
        self.places = np.vstack([*map(places, default, samples)])
        self._is_flat_field = all("field" in sample.labels for sample in samples)
        self._trusted, self._start = np.zeros(len(self.places)), list[Change]()
        """The share of each block that has a target, and how the default differs from that."""
        # Release ae502bf painted a ColorChecker's colours as a target, and labelled it `means_only`.
        if all(sample.target is not None and "means_only" not in sample.labels for sample in samples):
            targets, masks = zip(*map(_completed, default, samples), strict=True)
            self._target = Blocks.of(targets)
            self._trusted = np.concatenate([means(mask, grid(mask)).ravel() / 255 for mask in masks])
            self._start = _differences(self._target, self.default, self.default, self._trusted == 1)

    def __call__(self, images: Sequence[Image]) -> Iterator[Change]:
        default, tuned = self.default, Blocks.of(images)
        wanted, exposure = self.intent.picture(default, tuned, self.places)
        found = _differences(wanted, tuned, default, self._trusted < 1)
        if "curve" not in self.intent.aims:
            found.append(_change("exposure", np.full((len(self.places), 1), exposure), STOPS))
        if self._is_flat_field:
            found.append(replace(_tints(tuned), excused=_tints(default).size))
        if self._start:
            # Detail that the default lost to black or white counts against neither of the two.
            alike = replace(tuned, lost_around=np.maximum(tuned.lost_around, default.lost_around))
            changes = _differences(self._target, alike, default, self._trusted == 1)
            found += [replace(now, excused=then.size) for now, then in zip(changes, self._start, strict=True)]
            found.append(_merging(default, tuned, self._trusted))
        # Where the global changes that were asked for reach white, clipping comes with them.
        inherent = np.mean((wanted.color.max(1) > 0.95) * (1 - default.lost[:, 1])) / LOST
        for change in found:
            fair, metric = self.intent.prices.get(change.kind, (1, None))
            fair += inherent * bool(metric and change.kind == "clipping") * SOME
            yield replace(change, fair=fair, cost_of=metric)
