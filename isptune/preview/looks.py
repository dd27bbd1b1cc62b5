"""Changes of the picture in an engineer's words, and the smallest change of a setting that gives them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from isptune.capture import Image, Mask
from isptune.color import srgb_to_lab
from isptune.config.parameter import Params
from isptune.preview import bands
from isptune.preview.bands import blurred
from isptune.preview.preview import Preview
from isptune.proxies.kernel.prior import Array


class Look(NamedTuple):
    more: str
    less: str
    step: float
    """The change of its measure that counts as one step: small, but plain to see side by side."""


LOOKS = {
    "brightness": Look("Brighter", "Darker", 2.0),
    "warmth": Look("Warmer", "Cooler", 2.0),
    "contrast": Look("More contrast", "Less contrast", 1.5),
    "saturation": Look("More saturation", "Less saturation", 2.0),
    "sharpness": Look("Sharper", "Softer", 0.05),
    "smoothness": Look("Less noise", "More noise", 0.2),
    "tint": Look("More magenta", "More green", 2.0),
}
"""In the order of `Meter.steps`. The tint has no slider, and is only held still."""
READING_BANDS = (3, 6, 3, 6, 0, 0, 4, 7)
"""For each of `Meter.read`'s values, the band whose weights interpolate it."""
EDGES, FLATS, GREYS = 0.15, 0.4, 0.4
"""The shares of the pixels on which sharpness, noise and a colour cast are read."""
SIDE_EFFECTS, FOLLOWED = 1 / 3, 0.5
"""A look is followed if it goes this share of the way, and the others move by less than that share of it."""
NUDGE, ROUNDS = 0.02, 3
FEWEST_LEVELS = 6
"""A parameter with fewer values is too coarse to steer by."""
SIDE_EFFECT_COSTS = np.array([3, 3, 3, 3, 1, 1, 3])
TRAVEL_COST, CHANGE_COST = 0.5, 0.005
ERROR_COSTS = np.array([0.8, 0.8, 0.15, 0.15, 0.4, 0.15, 0.15, 0.15])
"""Against a squared step that is missed: one that was not asked for, the squared move in the cube, and in
8-bit codes the squared change and each band's expected error. Errors in the fine bands spoil the noise."""


class Meter:
    """Reads the looks of a picture in CIELAB, on the edges, flat parts and greys of a reference picture."""

    def __init__(self, reference: Image, inside: Mask) -> None:
        lab = blurred(srgb_to_lab(reference).astype(np.float32), 1.5)
        gradient, chroma = (
            blurred(np.hypot(*np.gradient(lab[..., 0])), 1.0),
            np.hypot(lab[..., 1], lab[..., 2]),
        )
        self._inside = inside
        self._edges = inside & (gradient >= np.quantile(gradient[inside], 1 - EDGES))
        self._flats = inside & (gradient <= np.quantile(gradient[inside], FLATS))
        self._greys = inside & (chroma <= np.quantile(chroma[inside], GREYS))

    def read(self, image: Image) -> Array:
        lab = srgb_to_lab(image).astype(np.float32)
        smooth = blurred(lab, 1.2)
        lightness, a, b = smooth[self._inside].T
        _, tint, warmth = smooth[self._greys].mean(axis=0, dtype=float)
        noise = np.sqrt(np.square((lab - smooth)[self._flats]).mean(axis=0))
        fine, coarse = (
            np.hypot(*np.gradient(one[..., 0]))[self._edges].mean() + 0.01 for one in (lab, smooth)
        )
        chroma = np.hypot(a, b).mean(dtype=float)
        colour_noise = np.hypot(*noise[1:])
        readings = [
            lightness.mean(dtype=float),
            warmth,
            lightness.std(dtype=float),
            chroma,
            np.log(fine / coarse),
            noise[0],
        ]
        return np.array([*readings, colour_noise, tint], float)

    @staticmethod
    def steps(readings: Array) -> Array:
        """... x readings to ... x LOOKS. Colour noise is half as visible as that in lightness."""
        noise = np.sqrt(readings[..., 5] ** 2 + (readings[..., 6] / 2) ** 2 + 0.01)
        measures = np.concatenate([readings[..., :5], -np.log(noise)[..., None], readings[..., 7:]], axis=-1)
        return measures / [look.step for look in LOOKS.values()]


class Steered(NamedTuple):
    params: Params
    steps: dict[str, float]
    """How far each look is predicted to move."""
    unmet: dict[str, str]
    """For each look that was asked for and is not followed, why not."""


class Steering:
    """Searches with each reading taken as linear in the pixels, and corrects that by reading blends."""

    def __init__(self, preview: Preview) -> None:
        self._preview = preview
        best = preview.probes[0]
        self.meter = Meter(best, preview.probe.inside)
        self._at_best = self.meter.read(best)
        nudged = np.array([self.meter.read(best + NUDGE * (probe - best)) for probe in preview.probes])
        self._slopes = (nudged - self._at_best) / NUDGE
        self._stack = np.stack([bands.planes(probe) for probe in preview.probes], axis=1)

    def _read(self, point: Array) -> Array:
        """The looks of the predicted picture, in steps."""
        preview = self._preview
        weights = preview.kriging.move(preview.points[0], point[None]).weights[:, 0]
        picture = preview.probes[0] + bands.picture(bands.blended(self._stack, weights))
        return self.meter.steps(self.meter.read(picture.clip(0, 1)))

    def _model(self, start: Array, points: Array) -> tuple[Array, Array]:
        """For each point: the looks' steps from `start`, and what the move costs besides."""
        move = self._preview.kriging.move(start, points)
        readings = np.einsum("rpn,nr->pr", move.weights[list(READING_BANDS)], self._slopes)
        steps = self.meter.steps(self._at_best + readings) - self.meter.steps(self._at_best)
        costs = 255**2 * (CHANGE_COST * move.change + ERROR_COSTS @ move.error)
        return steps, costs + TRAVEL_COST * np.square(points - start).sum(axis=1)

    def _search(
        self, start: Array, guess: Array, axes: NDArray[np.intp], goal: Array, weights: Array
    ) -> Array:
        nudges = np.vstack([np.zeros(len(start)), 1e-4 * np.eye(len(start))[axes]])
        point = start.copy()

        def cost(values: Array) -> tuple[float, Array]:
            point[axes] = values
            steps, costs = self._model(start, point + nudges)
            costs += np.square(steps - goal) @ weights
            return costs[0], (costs[1:] - costs[0]) / 1e-4

        limits = {"bounds": [(0, 1)] * len(axes), "options": {"maxiter": 30}}
        point[axes] = minimize(cost, guess[axes], jac=True, method="L-BFGS-B", **limits).x
        return point

    def steer(self, start: Params, wanted: Mapping[str, float]) -> Steered:
        """The setting nearest to `start` at which each look has moved by its `wanted` steps, and no other."""
        space = self._preview.space
        origin, goal = space.encode(start), np.array([wanted.get(name, 0.0) for name in LOOKS])
        idle = np.isin(space.owners, list(space.inactive(start)))
        fine = (space.levels == 0) | (space.levels >= FEWEST_LEVELS)
        axes = np.flatnonzero(fine & ~space.unordered & ~idle & (origin >= 0) & (origin <= 1))
        before, point, bias = self._read(origin), origin, np.zeros(len(goal))
        found, weights = [(start, bias)], np.where(goal == 0, SIDE_EFFECT_COSTS, 1)
        for _ in range(ROUNDS if goal.any() and len(axes) else 0):
            params = space.decode(self._search(origin, point, axes, goal - bias, weights))
            point = space.encode(params)
            found.append((params, self._read(point) - before))
            bias = found[-1][1] - self._model(origin, point[None])[0][0]
        params, steps = min(found, key=lambda one: np.square(one[1] - goal) @ weights)
        return Steered(params, dict(zip(LOOKS, steps.tolist(), strict=True)), _unmet(goal, steps))


def _unmet(goal: Array, steps: Array) -> dict[str, str]:
    looks, reasons = list(LOOKS.values()), {}
    others = np.where(goal == 0, np.abs(steps), 0)
    for number in np.flatnonzero(goal):
        name, share = list(LOOKS)[number], steps[number] / goal[number]
        if share < FOLLOWED:
            reach = f"it goes {share:.0%} of the way" if share >= 0.1 else "no parameter was seen to do it"
            reasons[name] = f"This ISP cannot follow: {reach}."
        elif others.max() > SIDE_EFFECTS * np.abs(steps[goal != 0]).max():
            other = looks[others.argmax()]
            effect = other.more if steps[others.argmax()] > 0 else other.less
            reasons[name] = f"This ISP cannot do that alone. Side effect: {effect.lower()}."
    return reasons
