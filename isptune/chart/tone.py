"""A camera's tone curve as a chart's greys show it (the OECF of ISO 14524), and its inverse."""

from collections.abc import Callable, Sequence

import numpy as np

from isptune.alignment.geometry import Array
from isptune.chart.regions import Region, pixels
from isptune.color import LINEAR_TO_XYZ, srgb_to_linear

CODES = np.linspace(0, 1, 2049)
BLACK, WHITE = 5e-4, 0.99
"""A grey that is shown beyond these has been clipped."""
STEP = 0.2
"""Greys whose levels' logarithms are nearer than this are averaged, as their slope would be mostly error."""
FLAT = 0.05
"""Where the curve keeps less than this of a small step's contrast, nothing can be recovered."""


class Tone:
    """From the levels that greys have in the scene, and the luminance that a picture gives them as sRGB.

    With fewer than two levels, the picture is taken to be sRGB.
    """

    def __init__(self, levels: Sequence[float] | Array = (), shown: Sequence[float] | Array = ()) -> None:
        steps: list[list[Array]] = []
        for pair in np.log(np.array(sorted(zip(levels, shown, strict=True))).reshape(-1, 2).clip(1e-9)):
            if not steps or pair[0] > steps[-1][0][0] + STEP:
                steps.append([])
            steps[-1].append(pair)
        self._scene, self._shown = np.reshape([np.mean(step, 0) for step in steps], (-1, 2)).T
        self._inverse: Callable[[Array], Array] | None = None
        clear = (self._shown > np.log(BLACK)) & (self._shown < np.log(WHITE))
        if clear.sum() > 1:
            from scipy.interpolate import PchipInterpolator  # It would cost every stage 0.4 s.

            scene = self._scene[clear]
            # Each step rises, if only a little, so that the curve has an inverse.
            rises = np.maximum(np.diff(self._shown[clear]), 0.1 * FLAT * np.diff(scene))
            shown = self._shown[clear][0] + np.r_[0, rises.cumsum()]
            # Beyond the greys, it goes on as a power law.
            ends = np.array([-20, 20])
            beyond = ends * (np.diff(scene) / rises)[[0, -1]].clip(0.5, 2)
            self._inverse = PchipInterpolator(
                np.insert(shown, [0, len(shown)], shown[[0, -1]] + ends),
                np.insert(scene, [0, len(scene)], scene[[0, -1]] + beyond),
            )
        self._table = self.level(srgb_to_linear(CODES))

    def level(self, shown: Array) -> Array:
        """The scene's light, from what sRGB's curve makes of a picture's values."""
        return shown if self._inverse is None else np.exp(self._inverse(np.log(np.maximum(shown, 1e-7))))

    def linear(self, image: Array) -> Array:
        """The scene's light, from a picture's values."""
        if self._inverse is None:
            return srgb_to_linear(image)
        places = image.clip(0, 1) * (len(CODES) - 1)  # `np.interp` would search the even table for each.
        below = np.fmin(places, len(CODES) - 2).astype(np.intp)
        return self._table.take(below) + (places - below) * np.diff(self._table).take(below)

    def flat_at(self, level: float) -> bool:
        """Whether greys around this level are all shown alike."""
        if len(self._scene) < 2:
            return False
        low, high = np.interp(np.log(level) + np.array([-STEP, STEP]), self._scene, self._shown)
        return bool(self._scene[0] <= np.log(level) <= self._scene[-1] and high - low < FLAT * STEP)


def scale_of(labels: dict[str, list[Region]]) -> list[Region]:
    """The greys among some regions, with a ColorChecker's white."""
    whites = [patch for patch in labels.get("patches", []) if patch.get("name") == "white"]
    return labels.get("greys", []) + [w | {"level": float(w["color"] @ LINEAR_TO_XYZ[1])} for w in whites]


def tone_of(greys: Sequence[tuple[Region, Array]]) -> Tone:
    """From greys, each with the HxWx3 picture that it lies in."""
    shown = [srgb_to_linear(pixels(image, grey["outline"]).mean(0, float)) for grey, image in greys]
    return Tone([grey["level"] for grey, _ in greys], np.reshape(shown, (-1, 3)) @ LINEAR_TO_XYZ[1])
