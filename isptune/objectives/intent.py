"""What a job's metrics ask of a picture, and the picture that they intend."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from isptune.alignment.geometry import Array
from isptune.color import RGB_TO_YCBCR, linear_to_srgb, srgb_to_linear
from isptune.objectives.blocks import WHITE, Blocks

SOME = 3.0
"""The most of a limited price that is fair, in multiples of what is just visible."""
DETAIL, LEVELS = ("texture", "bleed", "noise", "halos"), ("exposure", "clipping", "crushing")
COLORS, LOOK = ("tone", "hue", "cast", "unevenness"), ("balance", "matrix", "curve", "shading", "tint")
BALANCING = "bleed", "clipping"
TARGETED = "mse psnr l1 ssim lpips delta_e detail zipper moire reference"
REQUESTS: dict[str, tuple[Collection[str], Collection[str], Collection[str]]] = {
    "snr visual_noise": (["noise"], ["texture", "bleed"], []),
    "mtf50 mtf50_centre mtf50_corners texture": (["texture", "halos"], ["noise", "halos"], LEVELS[1:]),
    "overshoot overshoot_centre overshoot_corners": (["halos"], ["texture"], []),
    "color_accuracy": (["balance", "matrix", "bleed"], ["noise"], [*DETAIL, *BALANCING, "tone", "hue"]),
    "grey_error": (["balance", "tint"], ["noise"], BALANCING),
    "color_shading": (["tint"], ["noise"], BALANCING),
    "shading": (["shading", "tint"], ["noise"], ["clipping", "exposure"]),
    TARGETED: (LOOK, DETAIL + LEVELS, COLORS),
}
"""Metrics' aims, and their unlimited and limited prices. An aim is a global change, or less of a kind."""
UNKNOWN = LOOK, DETAIL + LEVELS + COLORS, ()
"""A detector's metric, or the user's own, may want any picture."""
NUDGE, RIDGE, LEAST_SLOPE = 0.02, 1e-5, 0.5
"""Contrast that a curve flatter than LEAST_SLOPE takes away is a loss of texture."""


class Intent:
    def __init__(self, asked: Collection[str], nearer: bool = True) -> None:
        """A target is worth an unlimited price only in a picture whose structure came `nearer` to it."""
        stated = REQUESTS | ({} if nearer else {TARGETED: (LOOK, (), DETAIL + LEVELS + COLORS)})
        known = {name: request for names, request in stated.items() for name in names.split()}
        requests = {name: known.get(name, UNKNOWN) for name in reversed([*asked])}
        self.aims = {aim for aims, _, _ in requests.values() for aim in aims}
        self.prices = {kind: (SOME, name) for name, (_, _, kinds) in requests.items() for kind in kinds}
        """For each kind of change, the most that is fair and the metric that it is the price of."""
        self.prices |= {kind: (math.inf, name) for name, (_, kinds, _) in requests.items() for kind in kinds}

    def _changes(self, color: Array, places: Array) -> Array:
        """Nx3xK: how each global change that is asked for moves the blocks' light. Exposure is the first."""
        light, channels, (x, y) = srgb_to_linear(color), np.eye(3), places.T[..., None]
        tints = [light * channels[0], light * channels[2]]
        surface = [x**i * y**j for i in range(5) for j in range(5 - i) if i + j]
        makers = {
            "balance": lambda: tints,
            "matrix": lambda: [(np.roll(light, n, 1) - light) * one for n in (1, 2) for one in channels],
            "curve": lambda: [light.clip(0) ** power for power in (0, 0.3, 0.6, 1.5, 2)],
            "shading": lambda: [light * term for term in surface],
            "tint": lambda: [tint * term for tint in tints for term in surface],
        }
        return np.dstack([light, *(each for aim in makers if aim in self.aims for each in makers[aim]())])

    def picture(self, default: Blocks, tuned: Blocks, places: Array) -> tuple[Blocks, float]:
        """The default picture under those global changes that bring it nearest to `tuned`; and the exposure.

        That is the stops by which they brighten mid grey at the frame's centre, apart from its white balance.
        """
        changes = self._changes(default.color, places)
        # Errors count as they would in sRGB, and not where a channel may have been clipped.
        unclipped = np.maximum(default.color, tuned.color) < WHITE
        weights = unclipped / (default.color + tuned.color + 0.2) ** 1.2
        terms = (changes * weights[..., None]).reshape(weights.size, -1)
        moves = ((srgb_to_linear(tuned.color) - changes[..., 0]) * weights).ravel()
        gram = terms.T @ terms
        ridge = np.diag(RIDGE * gram[0, 0] * (np.arange(len(gram)) > 0) + 1e-9)
        amounts = np.linalg.solve(gram + ridge, terms.T @ moves) + np.eye(len(gram))[0]
        color, brighter = (
            linear_to_srgb(each @ amounts) for each in (changes, self._changes(default.color + NUDGE, places))
        )
        slopes = np.maximum((brighter - color) @ RGB_TO_YCBCR[:1].T / NUDGE, LEAST_SLOPE)
        grey = self._changes(linear_to_srgb(np.full((1, 3), 0.18)), np.zeros((1, 2)))[0] @ amounts
        stops = np.log2(grey.clip(1e-3) / 0.18)
        detail, beside = default.detail * slopes**2, default.beside * slopes**2
        return replace(default, color=color.clip(0, 1), detail=detail, beside=beside), min(stops, key=abs)
