"""What a job's metrics ask of a picture, and the picture that they intend."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from isptune.alignment.geometry import Array
from isptune.color import RGB_TO_YCBCR, linear_to_srgb, srgb_to_linear
from isptune.objectives.blocks import WHITE, Blocks

ANY, SOME = math.inf, 3.0
"""How much of a change is a fair price, in multiples of what is just visible."""
DETAIL = dict.fromkeys(("texture", "bleed", "noise", "halos"), ANY)
LEVELS = dict.fromkeys(("exposure", "clipping", "crushing"), ANY)
COLORS = ("tone", "hue", "cast", "unevenness")


@dataclass(frozen=True)
class Request:
    """What one metric asks for."""

    aims: Collection[str] = ()
    """The global changes that it needs, and the kinds of change whose opposite it wants."""
    prices: dict[str, float] = field(default_factory=dict)
    """The kinds of change that it may cost."""


QUIET = Request(["noise"], {"texture": ANY, "bleed": ANY})
SHARP = Request(["texture", "halos"], {"noise": ANY, "halos": ANY, "clipping": SOME, "crushing": SOME})
BALANCED = {"noise": ANY} | dict.fromkeys(("bleed", "clipping", "exposure"), SOME)
LOOK = ("balance", "matrix", "curve", "shading", "tint", *DETAIL)
MATCH = Request(LOOK, DETAIL | LEVELS | dict.fromkeys(COLORS, SOME))
"""Of a metric that compares pictures with their targets."""
UNKNOWN = Request(LOOK, DETAIL | LEVELS | dict.fromkeys(COLORS, ANY))
"""Of a detector's metric, or the user's own: it may want any picture."""
REQUESTS = {
    "snr": QUIET,
    "visual_noise": QUIET,
    **dict.fromkeys(("mtf50", "mtf50_centre", "mtf50_corners", "texture"), SHARP),
    **dict.fromkeys(
        ("overshoot", "overshoot_centre", "overshoot_corners"), Request(["halos"], {"texture": ANY})
    ),
    "tone_error": Request(["curve"], dict.fromkeys(("noise", "hue", "texture", "halos", "clipping"), SOME)),
    "color_accuracy": Request(
        ["balance", "matrix", "bleed"], BALANCED | dict.fromkeys(("tone", "hue", "texture", "halos"), SOME)
    ),
    "grey_error": Request(["balance", "tint"], BALANCED),
    "color_shading": Request(["tint"], BALANCED),
    "shading": Request(["shading", "tint"], {"noise": ANY, "clipping": ANY, "exposure": SOME}),
    **dict.fromkeys(("mse", "psnr", "l1", "ssim", "lpips", "delta_e", "detail", "zipper", "moire"), MATCH),
}
NUDGE, RIDGE = 0.02, 1e-5
LEAST_SLOPE = 0.5
"""Contrast that a flatter curve takes away is a loss of texture."""


@dataclass(frozen=True)
class Intent:
    aims: frozenset[str]
    prices: dict[str, tuple[float, str]]
    """For each kind of change, the most that is fair and the metric that it is the price of."""

    @classmethod
    def of(cls, asked: Collection[str]) -> Self:
        requests = {name: REQUESTS.get(name, UNKNOWN) for name in asked}
        prices: dict[str, tuple[float, str]] = {}
        for name, request in requests.items():
            for kind, most in request.prices.items():
                if kind not in prices or most > prices[kind][0]:
                    prices[kind] = most, name
        return cls(frozenset(aim for each in requests.values() for aim in each.aims), prices)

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

        The exposure is the factor by which they brighten mid grey at the frame's centre.
        """
        changes = self._changes(default.color, places)
        # Errors count as they would in sRGB, and not where a channel may have been clipped.
        weights = (np.maximum(default.color, tuned.color) < WHITE) / (
            default.color + tuned.color + 0.2
        ) ** 1.2
        terms = (changes * weights[..., None]).reshape(weights.size, -1)
        moves = ((srgb_to_linear(tuned.color) - changes[..., 0]) * weights).ravel()
        gram = terms.T @ terms
        ridge = np.diag(RIDGE * gram[0, 0] * (np.arange(len(gram)) > 0) + 1e-9)
        amounts = np.linalg.solve(gram + ridge, terms.T @ moves) + np.eye(len(gram))[0]
        color, brighter = (
            linear_to_srgb(each @ amounts) for each in (changes, self._changes(default.color + NUDGE, places))
        )
        slopes = np.maximum((brighter - color) @ RGB_TO_YCBCR[:1].T / NUDGE, LEAST_SLOPE)
        grey = self._changes(linear_to_srgb(np.full((1, 3), 0.18)), np.zeros((1, 2)))[0, 1] @ amounts
        detail, beside = default.detail * slopes**2, default.beside * slopes**2
        return replace(default, color=color.clip(0, 1), detail=detail, beside=beside), max(grey / 0.18, 0.01)
