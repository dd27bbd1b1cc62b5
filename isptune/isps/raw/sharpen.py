"""Unsharp masking in two bands, with coring and a limit on halos."""

import numpy as np

from isptune.isps.raw.planes import Plane, blur, extremes, view
from isptune.isps.raw.registers import Values


def sharpen(luma: Plane, width: int, values: Values) -> Plane:
    """Reaches 2 pixels."""
    soft = blur(luma, width)
    softer = blur(soft, width)
    low, high = extremes(luma, width)
    luma, soft, low, high = (view(plane, len(softer), 0) for plane in (luma, soft, low, high))
    detail = values["sharpen_fine"] * (luma - soft) + values["sharpen_coarse"] * (soft - softer)
    core, overshoot = values["sharpen_threshold"], values["sharpen_overshoot"]
    detail -= np.minimum(np.maximum(detail, -core), core)
    return np.minimum(np.maximum(luma + detail, low - overshoot), high + overshoot)
