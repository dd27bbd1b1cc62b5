"""A sensor's noise: measured in ordinary captures, carried to another ISO, and added to a clean capture."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isptune.bayer import linear
from isptune.capture import Capture

Noise = tuple[float, ...]
"""(shot, read), as in `RawInfo.noise`."""
SIDE = 16
MOST_BLOCKS = 20_000
FEWEST_BLOCKS = 100
DARK = 0.005
AMPLIFIED_ELECTRONS = 2.0
"""The read noise that a current sensor has before its amplifier."""


def block_statistics(capture: Capture) -> NDArray[np.float64]:
    """Nx4, for unclipped blocks: the factors of shot and of read noise, and two estimates of their sum.

    With each colour divided by its mean, a block's detail lies at low frequencies and, where it is coloured,
    beside the mosaic's own. The first estimate is the power there, and the second the power elsewhere.
    """
    from scipy.fft import dctn

    rows, columns = (side // SIDE for side in capture.image.shape)
    cells = capture.image[: rows * SIDE, : columns * SIDE].reshape(rows, SIDE, columns, SIDE)
    chosen = np.random.default_rng(0).permutation(rows * columns)[:MOST_BLOCKS]
    blocks = cells[chosen // columns, :, chosen % columns]
    blocks = blocks[(blocks.min((1, 2)) > 0) & (blocks.max((1, 2)) < 0.95)]
    blocks = linear(Capture(blocks, capture.raw)).astype(float).reshape(-1, SIDE // 2, 2, SIDE // 2, 2)
    means = blocks.mean((1, 3), keepdims=True)
    levels = np.maximum(means, 0)
    weights = 1 / (levels + DARK)
    power = np.square(dctn(((blocks - means) * weights).reshape(-1, SIDE, SIDE), axes=(1, 2), norm="ortho"))
    y, x = np.indices((SIDE, SIDE)) / (2 * SIDE)
    luma = np.hypot(y, x)
    chroma = np.min([np.hypot(y - v, x - u) for v, u in ((0, 0.48), (0.48, 0), (0.48, 0.48))], axis=0)
    detail = (np.minimum(luma, chroma) > 0.08) & ((luma < 0.3) | (chroma < 0.13))
    clear = (luma > 0.42) & (chroma > 0.15)
    factors = [(weights**2 * each).mean((1, 2, 3, 4)) for each in (levels, 1)]
    return np.column_stack([*factors, power[:, detail].mean(1), power[:, clear].mean(1)])


def _fitted(terms: NDArray[Any], variances: NDArray[Any], expected: NDArray[Any]) -> NDArray[Any]:
    """The weights of `terms`, none below zero, with the least error relative to what is `expected`."""
    from scipy.optimize import nnls

    return nnls(terms / expected[:, None], variances / expected)[0]


def measure_noise(statistics: NDArray[np.float64]) -> Noise | None:
    """Fit the blocks that show the least detail, as Ponomarenko's method does. None if too few are flat.

    Choosing them by one estimate and fitting the other avoids a bias towards the luckiest blocks.
    """
    statistics = statistics[statistics[:, 3] > 1e-14]
    if len(statistics) < FEWEST_BLOCKS:
        return None
    terms, detail, clear = statistics[:, :2], statistics[:, 2], statistics[:, 3]
    share = max(FEWEST_BLOCKS / len(statistics), 0.03)
    expected = terms @ [1, 0.01]
    flat = detail / expected <= np.quantile(detail / expected, share)
    for _ in range(8):
        noise = _fitted(terms[flat], clear[flat], expected[flat])
        expected = np.maximum(terms @ noise, 1e-14)
        excess = max(np.quantile(detail / expected, share), 1)
        flat = (detail <= excess * expected) & (clear < 2 * expected)
        if not flat.any():
            return None
    return tuple(noise.tolist()) if excess < 2 else None


def noise_at(iso: float, known: Mapping[float, Sequence[float]]) -> Noise:
    """The noise at one ISO, from that at others.

    Shot noise grows as the gain. Of the read noise, the part before the amplifier grows as its square, and
    the rest stays. One ISO cannot tell the two apart, and the first is then taken to be the usual one.
    """
    if iso in known:
        return tuple(known[iso])
    isos, (shots, reads) = np.array([*known]), np.transpose([*known.values()])
    shot = float(np.mean(shots / isos))
    if isos.max() >= 4 * isos.min():
        before, after = _fitted(np.column_stack([isos**2, isos**0]), reads, reads + 1e-12)
    else:
        before = min((AMPLIFIED_ELECTRONS * shot) ** 2, np.mean(reads / isos**2))
        after = max(np.mean(reads - before * isos**2), 0)
    return shot * iso, float(before * iso**2 + after)


def with_noise(capture: Capture, own: Noise, wanted: Noise, iso: float, rng: np.random.Generator) -> Capture:
    """The same scene at a higher ISO and a shorter exposure. Only the noise that it lacks is added."""
    info = capture.raw
    assert info and info.iso
    shot, read = (np.float32(max(more - less, 0)) for more, less in zip(wanted, own, strict=True))
    signal = linear(capture)
    light = np.maximum(signal, 0)
    added = np.sqrt(read) * rng.standard_normal(signal.shape, np.float32)
    if shot:
        added += rng.poisson(light / shot).astype(np.float32) * shot - light
    added[capture.image >= 1] = 0  # Light far above white clips at any ISO.
    counts = capture.image * np.float32(info.white) + added * np.float32(info.white - info.black)
    image = np.clip((np.rint(counts) if info.white >= 255 else counts) / np.float32(info.white), 0, 1)
    exposure = info.exposure and info.exposure * info.iso / iso
    return replace(
        capture, image=image, raw=replace(info, iso=iso, exposure=exposure, noise=wanted), path=None
    )
