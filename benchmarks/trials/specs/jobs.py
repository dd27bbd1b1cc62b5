"""Specs on a simulated capture of the printable page and a ColorChecker. A trial is one call on a sheet."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.trials import rawtherapee
from isptune.capture import Capture, Image, Sample, cropped
from isptune.chart.studio import EXPOSURE, scene
from isptune.chart.windows import chart_windows
from isptune.config.parameter import Params
from isptune.datasets.charts import Charts
from isptune.isps.raw import RawIsp
from isptune.objectives.objective import Objective, Outcome, limit_ratio
from isptune.regions.sheets import sheet
from isptune.sensor import expose
from isptune.space import Space, Vector

ISO, MARGIN = 800, 8
GAINS = (1.06, 1, 0.95)
MATRIX = (1.45, -0.3, -0.15, -0.2, 1.4, -0.2, 0, -0.45, 1.45)
"""The metadata's error in white balance, and its colour matrix, which is not the sensor's."""
LINES = {
    "mtf50": "min",
    "overshoot": "max",
    "texture": "min",
    "snr": "min",
    "visual_noise": "max",
    "color_accuracy": "max",
    "grey_error": "max",
}


@cache
def _regions() -> list[Sample]:
    """Two edges, the greys, the dead leaves and the patches, as windows of one sheet of linear light."""
    frame = Charts(simulate={"iso": ISO}).items()[0].load()
    lit = Capture(scene() * np.float32(EXPOSURE))
    windows = [cropped(replace(sample, capture=lit), MARGIN) for sample in chart_windows(frame)]
    edges = [sample for sample in windows if "edges" in sample.labels][:2]
    windows = [*edges, *(sample for sample in windows if sample.labels.keys() & {"patches", "leaves"})]
    return sheet(windows, MARGIN, 256)


class SpecJob:
    def __init__(
        self,
        parameters: dict,
        develop: Callable[[Capture, Params], Image],
        limits: tuple[float, ...],
        seed: int,
        noisy: bool = False,
    ) -> None:
        self.space, self._develop = Space(parameters), develop
        spec = {name: {side: limit} for (name, side), limit in zip(LINES.items(), limits, strict=True)}
        self.objective = Objective({}, _regions(), limits=spec)
        self._rng = np.random.default_rng([4, seed])
        self.noise = noisy
        self.stored = self.shoot(np.random.default_rng([3, 10]))
        """The same for every seed: the spec is known to be within reach on this capture."""

    def shoot(self, rng: np.random.Generator) -> Capture:
        capture = expose(_regions()[0].capture.image, ISO, rng)
        gains = tuple(np.multiply(capture.raw.gains, GAINS).tolist())
        return Capture(capture.image, replace(capture.raw, gains=gains, matrix=MATRIX))

    def score(self, params: Params, capture: Capture) -> Outcome:
        image = self._develop(capture, params)
        return self.objective([image[sample.window.slices] for sample in _regions()])

    def trial(self, params: Params) -> Outcome:
        return self.score(params, self.shoot(self._rng) if self.noise else self.stored)


def ratios(outcome: Outcome) -> Vector:
    """Each line's loss over its limit."""
    return np.array([limit_ratio(term.loss, term.allowed) for term in outcome.terms[: len(LINES)]])


RAW = (0.45, 12, 0.69, 36.5, 1.4, 2.15, 0.9)
NOISY = (0.45, 12, 0.69, 36, 1.5, 2.5, 1.5)
"""Looser where one capture's reading scatters: by 5% for noise, 9% for colour and 26% for the greys."""
RAWTHERAPEE = (0.3, 12, 0.7, 38, 0.75, 1.8, 0.9)
JOBS = {
    "raw": lambda seed: SpecJob(RawIsp.parameters, RawIsp().render, RAW, seed),
    "raw-noisy": lambda seed: SpecJob(RawIsp.parameters, RawIsp().render, NOISY, seed, noisy=True),
    "rawtherapee": lambda seed: SpecJob(rawtherapee.PARAMETERS, rawtherapee.develop, RAWTHERAPEE, seed),
}
