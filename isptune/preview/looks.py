"""Changes of the picture in an engineer's words, and the smallest change of a setting that gives them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import lsq_linear

from isptune.capture import Image, Mask
from isptune.color import srgb_to_lab
from isptune.config.parameter import Params
from isptune.preview.preview import Preview
from isptune.proxies.kernel.prior import Array
from isptune.proxies.transfer.features import blurred
from isptune.proxies.transfer.probe import Probe
from isptune.proxies.transfer.view import Mixing, changed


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
EDGES, FLATS, GREYS = 0.15, 0.4, 0.4
"""The shares of the pixels on which sharpness, noise and a colour cast are read."""
NOISE_FLOOR = 0.1
SIDE_EFFECTS, FOLLOWED = 1 / 3, 0.5
"""A look is followed if it goes this share of the way, and the others move by less than that share of it."""
HARDLY = 0.1
"""A change that goes less of the way than this is not made."""
WORTH = 0.03
"""A parameter is moved only if that saves this share of the cost of doing nothing."""
NUDGE, ROUNDS = 0.25, 3
FEWEST_LEVELS = 6
"""A parameter with fewer values is too coarse to steer by."""
SIDE_EFFECT_COSTS = np.array([3, 3, 3, 3, 1, 1, 1, 3])
TRAVEL_COST, CHANGE_COST, ERROR_COST = 0.2, 0.005, 0.1
"""Against a squared step that is missed: one that was not asked for, the squared move in the cube, and in
8-bit codes the squared change and its expected error."""


class Meter:
    """Reads the looks of a picture in CIELAB, on the edges, flat parts and greys of a reference picture."""

    def __init__(self, reference: Image, inside: Mask) -> None:
        lab = blurred(srgb_to_lab(reference).astype(np.float32), 1.5)
        gradient = blurred(np.hypot(*np.gradient(lab[..., 0])), 1.0)
        chroma = np.hypot(lab[..., 1], lab[..., 2])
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
        fine, coarse = (np.hypot(*np.gradient(x[..., 0]))[self._edges].mean() + 0.01 for x in (lab, smooth))
        tones = [lightness.mean(), warmth, lightness.std(), np.hypot(a, b).mean()]
        measures = np.array([*tones, np.log(fine / coarse), *-np.log(noises), tint])
        return measures / [look.step for look in MEASURES.values()]


class Steered(NamedTuple):
    params: Params
    unmet: dict[str, str]


class Steering:
    """Searches with each reading taken as linear in the parameters, and corrects that by reading previews."""

    def __init__(self, preview: Preview) -> None:
        self._preview, self._probe = preview, Probe(preview.best_images)
        self._picture, self._features = self._probe(preview.best_images), self._probe.features(preview.scenes)
        self.meter = Meter(self._picture, self._probe.inside)
        starts, ends, moves = preview.proxy.slopes(preview.space, preview.best)
        to_moves = np.linalg.pinv(ends - starts)
        nudged = np.array([self._reading(preview.proxy.mixing(NUDGE * one)) for one in moves.weights])
        self._slopes = to_moves @ (nudged - self.meter.read(self._picture.clip(0, 1))) / NUDGE
        """Axes x MEASURES."""
        costs = CHANGE_COST * moves.change.sum(axis=0) + ERROR_COST * moves.error
        costs = 255**2 * to_moves @ costs @ to_moves.T + TRAVEL_COST * np.eye(len(to_moves))
        self._costs = np.linalg.cholesky(costs).T
        """Times a move, its squared length is what the move costs."""

    def _reading(self, mixing: Mixing) -> Array:
        return self.meter.read(changed(self._picture, self._features, mixing).clip(0, 1))

    def read(self, params: Params) -> Array:
        """The looks of a setting, in steps: in the ISP's own picture if there is one, else as predicted."""
        if render := self._preview.stored(params):
            return self.meter.read(self._probe(render.images()).clip(0, 1))
        return self._reading(self._preview.mixing(params))

    def _search(self, start: Array, axes: NDArray[np.intp], goal: Array, weights: Array) -> Array:
        """By forward selection: the axis that helps most joins the others, for as long as one is worth it."""
        rows = np.vstack([(self._slopes * np.sqrt(weights)).T, self._costs])
        wanted = np.r_[goal * np.sqrt(weights), 0 * start]

        def fit(own: list[int]) -> tuple[float, list[int], Array]:
            solution = lsq_linear(rows[:, own], wanted, (-start[own], 1 - start[own]), "bvls")
            return 2 * solution.cost / (wanted @ wanted), own, solution.x

        missed, chosen, move = 1.0, list[int](), np.zeros(0)
        while len(chosen) < len(axes):
            best = min((fit([*chosen, axis]) for axis in axes if axis not in chosen), key=lambda one: one[0])
            if missed - best[0] < WORTH:
                break
            missed, chosen, move = best
        point = start.copy()
        point[chosen] += move
        return point

    def steer(self, start: Params, wanted: Mapping[str, float]) -> Steered:
        """`start` with the fewest changes that move each look by its `wanted` steps, and no other."""
        space = self._preview.space
        origin, goal = space.encode(start), _goal(wanted)
        idle = np.isin(space.owners, list(space.inactive(start)))
        fine = (space.levels == 0) | (space.levels >= FEWEST_LEVELS)
        axes = np.flatnonzero(fine & ~space.unordered & ~idle & (origin >= 0) & (origin <= 1))
        before, aim = self.read(start), goal
        found, weights = [(start, 0 * goal)], np.where(goal == 0, SIDE_EFFECT_COSTS, 1)
        for _ in range(ROUNDS if goal.any() and len(axes) else 0):
            params = space.moved(start, self._search(origin, axes, aim, weights))
            read, modelled = self.read(params) - before, (space.encode(params) - origin) @ self._slopes
            found.append((params, read))
            # The costs hold a search short of its goal, so the next one aims beyond it.
            further = np.clip(aim + goal - read, *np.sort([goal / 2, 2 * goal], axis=0))
            aim = np.where(goal == 0, modelled - read, further)
        params, steps = min(found, key=lambda one: np.square(one[1] - goal) @ weights)
        return Steered(params if (steps * goal > HARDLY * goal**2).any() else start, unmet(wanted, steps))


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
