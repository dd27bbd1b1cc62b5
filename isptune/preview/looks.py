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
}
HELD = {
    "colour noise": Look("Less colour noise", "More colour noise", 0.4),
    "tint": Look("More magenta", "More green", 2.0),
}
"""These have no slider. Colour noise follows the noise slider, and the tint is held still."""
MEASURES = LOOKS | HELD
SHARPNESS, NOISE = map(list(MEASURES).index, ("sharpness", "smoothness"))
READING_BANDS = (3, 6, 3, 6, 0, 0, 4, 7)
"""For each of the MEASURES, the band whose weights interpolate it."""
EDGES, FLATS, GREYS = 0.15, 0.4, 0.4
"""The shares of the pixels on which sharpness, noise and a colour cast are read."""
NOISE_IN_DOUBT = "This ISP may not do that without more noise. Only a real render can tell."
NOISE_FLOOR = 0.1
SIDE_EFFECTS, FOLLOWED = 1 / 3, 0.5
"""A look is followed if it goes this share of the way, and the others move by less than that share of it."""
HARDLY = 0.1
"""A change that goes less of the way than this is not made."""
NUDGE, ROUNDS = 0.02, 3
FEWEST_LEVELS = 6
"""A parameter with fewer values is too coarse to steer by."""
SIDE_EFFECT_COSTS = np.array([3, 3, 3, 3, 1, 1, 1, 3])
TRAVEL_COST, CHANGE_COST = 0.2, 0.005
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
        """The MEASURES, in steps."""
        lab = srgb_to_lab(image).astype(np.float32)
        smooth = blurred(lab, 1.2)
        lightness, a, b = smooth[self._inside].T.astype(float)
        _, tint, warmth = smooth[self._greys].mean(axis=0, dtype=float)
        variances = np.square((lab - smooth)[self._flats]).mean(axis=0, dtype=float)
        noises = np.sqrt(np.array([variances[0], variances[1:].sum()]) + NOISE_FLOOR**2)
        fine, coarse = (
            np.hypot(*np.gradient(one[..., 0]))[self._edges].mean() + 0.01 for one in (lab, smooth)
        )
        tones = [lightness.mean(), warmth, lightness.std(), np.hypot(a, b).mean()]
        measures = np.array([*tones, np.log(fine / coarse), *-np.log(noises), tint])
        return measures / [look.step for look in MEASURES.values()]


class Steered(NamedTuple):
    params: Params
    unmet: dict[str, str]


class Steering:
    """Searches with each reading taken as linear in the pixels, and corrects that by reading blends."""

    def __init__(self, preview: Preview) -> None:
        self._preview = preview
        best, changes = preview.best_probe, map(bands.picture, preview.probes.swapaxes(0, 1))
        self.meter = Meter(best, preview.probe.inside)
        nudged = np.array([self.meter.read(best + NUDGE * change) for change in changes])
        at_best = self.meter.read(best)
        self._slopes = (nudged - at_best) / NUDGE
        self._noise = np.exp(-at_best[NOISE] * LOOKS["smoothness"].step)

    def _read(self, point: Array) -> Array:
        """The looks of the predicted picture, in steps."""
        preview = self._preview
        weights = preview.kriging.move(preview.points[0], point[None]).weights[:, 0]
        picture = preview.best_probe + bands.picture(bands.blended(preview.probes, weights))
        return self.meter.read(picture.clip(0, 1))

    def _unseen(self, steps: Array, errors: Array) -> Array:
        """Points x MEASURES: what a blend misses of a sharper picture.

        Sharpening parameters multiply, and a blend only adds. What it misses is gain on the finest band,
        noise included, so that band's expected error counts as noise.
        """
        unseen = np.zeros_like(steps)
        sharper = np.tanh(np.maximum(steps[:, SHARPNESS], 0) / 0.2)
        unseen[:, NOISE] = -sharper * np.log1p(100 * np.sqrt(errors) / self._noise) / LOOKS["smoothness"].step
        return unseen

    def _model(self, start: Array, points: Array) -> tuple[Array, Array, Array]:
        """For each point: the looks' steps from `start`, those `_unseen`, and what the move costs besides."""
        move = self._preview.kriging.move(start, points)
        steps = np.einsum("rpn,nr->pr", move.weights[list(READING_BANDS)], self._slopes)
        costs = 255**2 * (CHANGE_COST * move.change + ERROR_COSTS @ move.error)
        # Summing before squaring favours a few parameters, whose joint effect the trials know better.
        travel = (np.hypot(points - start, 0.01) - 0.01).sum(axis=1)
        return steps, self._unseen(steps, move.error[0]), costs + TRAVEL_COST * travel**2

    def _search(
        self, start: Array, guess: Array, axes: NDArray[np.intp], goal: Array, weights: Array
    ) -> Array:
        nudges = np.vstack([np.zeros(len(start)), 1e-4 * np.eye(len(start))[axes]])
        point = start.copy()

        def cost(values: Array) -> tuple[float, Array]:
            point[axes] = values
            steps, unseen, costs = self._model(start, point + nudges)
            costs += np.square(steps + unseen - goal) @ weights
            return costs[0], (costs[1:] - costs[0]) / 1e-4

        limits = {"bounds": [(0, 1)] * len(axes), "options": {"maxiter": 30}}
        point[axes] = minimize(cost, guess[axes], jac=True, method="L-BFGS-B", **limits).x
        return point

    def steer(self, start: Params, wanted: Mapping[str, float]) -> Steered:
        """The setting nearest to `start` at which each look has moved by its `wanted` steps, and no other."""
        space = self._preview.space
        origin, goal = space.encode(start), _goal(wanted)
        idle = np.isin(space.owners, list(space.inactive(start)))
        fine = (space.levels == 0) | (space.levels >= FEWEST_LEVELS)
        axes = np.flatnonzero(fine & ~space.unordered & ~idle & (origin >= 0) & (origin <= 1))
        before, point, aim = self._read(origin), origin, goal
        found, weights = [(start, 0 * goal)], np.where(goal == 0, SIDE_EFFECT_COSTS, 1)
        for _ in range(ROUNDS if goal.any() and len(axes) else 0):
            params = space.decode(self._search(origin, point, axes, aim, weights))
            point = space.encode(params)
            read, (modelled, unseen, _) = self._read(point) - before, self._model(origin, point[None])
            found.append((params, read + unseen[0]))
            # The costs hold a search short of its goal, so the next one aims beyond it.
            further = np.clip(aim + goal - read, *np.sort([goal / 2, 2 * goal], axis=0))
            aim = np.where(goal == 0, modelled[0] - read, further)
        params, steps = min(found, key=lambda one: np.square(one[1] - goal) @ weights)
        if not (steps * goal > HARDLY * goal**2).any():
            params = start
        doubt = -self._model(origin, space.encode(params)[None])[1][0, NOISE]
        unsure = goal[SHARPNESS] > 0 and not goal[NOISE] and doubt > SIDE_EFFECTS * steps[SHARPNESS]
        return Steered(params, ({"sharpness": NOISE_IN_DOUBT} if unsure else {}) | unmet(wanted, steps))


def _goal(wanted: Mapping[str, float]) -> Array:
    steps = {"colour noise": wanted.get("smoothness", 0) / 2, **wanted}
    return np.array([steps.get(name, 0) for name in MEASURES], float)


def unmet(wanted: Mapping[str, float], steps: Array) -> dict[str, str]:
    """For each `wanted` look that these steps of the MEASURES do not follow, why not."""
    goal, reasons = _goal(wanted), {}
    others = np.where(goal == 0, np.abs(steps), 0)
    other = list(MEASURES.values())[others.argmax()]
    for number, name in enumerate(LOOKS):
        if not goal[number]:
            continue
        if (share := steps[number] / goal[number]) < FOLLOWED:
            reach = f"it goes {share:.0%} of the way" if share > HARDLY else "no parameter was seen to do it"
            reasons[name] = f"This ISP cannot follow: {reach}."
        elif others.max() > SIDE_EFFECTS * np.abs(steps[goal != 0]).max():
            effect = other.more if steps[others.argmax()] > 0 else other.less
            reasons[name] = f"This ISP cannot do that alone. Side effect: {effect.lower()}."
    return reasons
