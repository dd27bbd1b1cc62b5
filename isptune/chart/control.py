"""White balance and exposure from a chart's greys, as a camera's automatic control would set them.

A tuning file has to serve every light, so it should not learn one shot's cast or darkness.
"""

from dataclasses import replace

import numpy as np

from isptune.capture import Capture
from isptune.chart.survey import Found
from isptune.chart.view import View

LEAST_GAIN = 1.02
"""A shot is only ever brightened: less gain would leave its clipped highlights below white, and pink."""


def controlled(capture: Capture, found: Found, balance: bool = True) -> Capture:
    """A finished picture has had its control, and is left alone."""
    capture = found.with_black(capture)
    white = found.white(View(capture)) if capture.raw else None
    if not (raw := capture.raw) or white is None or white.min() <= 0:
        return capture
    if balance:
        raw = replace(raw, gains=tuple((white[1] / white).round(4).tolist()))
    if (gain := round(float(1 / white[1]), 4)) < LEAST_GAIN:
        return replace(capture, raw=raw)
    black = np.float32(raw.black / raw.white)
    image = np.clip((capture.image - black) * np.float32(gain) + black, 0, 1)
    noise = raw.noise and (raw.noise[0] * gain, raw.noise[1] * gain**2)
    return replace(capture, image=image, raw=replace(raw, digital_gain=gain, noise=noise))
