"""What a RAW capture of a chart, or of nothing, shows of its sensor: the black level and the noise."""

import numpy as np
from scipy.optimize import nnls

from isptune.bayer import pack
from isptune.chart.regions import Region, detrended, slices
from isptune.chart.view import CLIPPED, View

DARK, EVEN = 0.15, 0.02
"""A dark frame is below this share of white, and its colours and its parts agree within this of its level."""
PARTS = 12
"""Along its shorter side."""
UNSURE = 0.005
"""Real charts misplace black by up to this share of their white, over how much the colours' gains differ."""
FEWEST_GREYS, FEWEST_CELLS = 4, 64


def dark_levels(view: View) -> list[float] | None:
    """The counts of R, Gr, Gb and B, if this is a dark frame. A dim flat field has a colour and shading."""
    if not (raw := view.capture.raw) or not (cells := min(view.height, view.width) // (2 * PARTS)):
        return None
    parts = view.stored(2 * cells).reshape(-1, 4)
    levels = np.median(parts, 0)
    spread = np.ptp(np.percentile(parts, [5, 95]))
    if levels.mean() > DARK or spread > 2 * EVEN * levels.mean() + 0.001:
        return None
    return [round(float(level) * raw.white, 2) for level in levels]


def other_black(view: View, greys: list[Region]) -> float | None:
    """The black level in counts, if a card's greys contradict the stated one.

    Each colour is a line against reflectance. Flare lifts the lines in proportion to their slopes, and a
    wrong black level moves them all alike.
    """
    greys = [grey for grey in greys if "name" in grey]
    if not (raw := view.capture.raw) or len(greys) < FEWEST_GREYS:
        return None
    levels = np.array([grey["level"] for grey in greys])
    colors = np.array([view.color(grey["outline"]) for grey in greys])
    slopes, starts = np.polyfit(levels, colors, 1, w=1 / (levels + 0.05))
    # A RAW file that is white-balanced already can show only a black level that is too high.
    cast = np.ptp(slopes) / slopes.max()
    flare = np.polyfit(slopes, starts, 1)[0] if cast > 0.2 else starts.sum() / slopes.sum()
    error = float(np.mean(starts - max(flare, 0) * slopes))
    if abs(error) < UNSURE * slopes.max() / max(cast, 0.3):
        return None
    return max(round(raw.black + error * (raw.white - raw.black), 1), 0)


def noise_profile(view: View, flat: list[Region]) -> list[float] | None:
    """Shot and read noise, as in `RawInfo.noise`, from each colour of each flat window of a mosaic."""
    raw, readings = view.capture.raw, []
    assert raw
    black = raw.black / raw.white
    for rows, columns in (slices(region["outline"]) for region in flat):
        whole_cells = tuple(
            slice(side.start + side.start % 2, side.stop // 2 * 2) for side in (rows, columns)
        )
        planes = pack(view.capture.image[whole_cells], raw.pattern)
        if planes[..., 0].size >= FEWEST_CELLS:
            light = (planes.astype(float) - black) / (1 - black)
            clear = (planes.min((0, 1)) > 0) & (planes.max((0, 1)) < CLIPPED)
            readings += np.array([light.mean((0, 1)), detrended(light).var((0, 1), ddof=6)]).T[clear].tolist()
    means, variances = np.reshape(readings, (-1, 2)).T
    if not len(means) or variances.min() <= 0 or means.max() < 3 * means.min():
        return None
    terms, expected = np.column_stack([means, np.ones_like(means)]), variances
    for _ in range(3):
        noise = nnls(terms / expected[:, None], variances / expected)[0]
        expected = np.maximum(terms @ noise, variances.min() / 2)
    return [float(f"{value:.4g}") for value in noise]
