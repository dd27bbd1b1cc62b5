"""Visual noise on mid grey (ISO 15739:2013, Annex B): what the eye's own filtering leaves of it."""

import numpy as np
from pydantic import Field
from skimage.color import xyz2luv

from isptune.alignment.geometry import Array
from isptune.chart.display import adapt
from isptune.color import LINEAR_TO_XYZ
from isptune.config.base import Section
from isptune.objectives.snr import NoiseMetric

TO_OPPONENT = np.array([[0, 1, 0], [1, -1, 0], [0, 0.4, -0.4]]) @ np.linalg.inv(
    adapt(np.eye(3), np.ones(3)).T
)
"""Linear sRGB to brightness, red-green and yellow-blue, by way of XYZ under the equal-energy white."""
WEIGHTS = np.array([1, 0.852, 0.323])
"""Of the deviations in L*, u* and v*."""


class Viewing(Section):
    shorthand = "pixels_per_degree"

    pixels_per_degree: float = Field(40, ge=5, le=500)
    """The default is a 96 ppi monitor at 100%, seen from 60 cm."""


def sensitivities(f: Array) -> Array:
    """The eye's response in the three opponent channels, at `f` cycles per degree. Each is 1 at 0."""
    brightness = (46 + 75 * f**0.9) * np.exp(-0.2 * f) / 46
    red_green = (109.1413 * np.exp(-0.0004 * f**3.4244) + 93.5971 * np.exp(-0.0037 * f**2.1677)) / 202.7384
    return np.stack([brightness, red_green, np.exp(-0.1039 * f**1.6487)], -1)


class VisualNoise(NoiseMetric):
    Options = Viewing
    lost = 100.0

    def noise(self, mean: Array, deviations: Array) -> tuple[float, Array]:
        rows, columns = deviations.shape[:2]
        f = np.hypot(np.fft.fftfreq(rows)[:, None], np.fft.rfftfreq(columns)) * self.options.pixels_per_degree
        spectrum = np.fft.rfft2(deviations @ TO_OPPONENT.T, axes=(0, 1)) * sensitivities(f)
        seen = mean + np.fft.irfft2(spectrum, (rows, columns), (0, 1)) @ np.linalg.inv(TO_OPPONENT).T
        luv = xyz2luv(np.maximum(seen @ LINEAR_TO_XYZ.T, 1e-9))
        weighted = (luv - luv.mean((0, 1))) * WEIGHTS
        return float(weighted.std((0, 1)).sum()), weighted
