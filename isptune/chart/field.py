"""A flat field: a capture of an evenly lit, blank surface, read as a grid of cells over the whole frame."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.ndimage import binary_dilation, binary_erosion, binary_propagation

from isptune.alignment.geometry import Array
from isptune.capture import Capture, Mask
from isptune.chart.regions import Outline, Region, box, slices, surface
from isptune.chart.view import View
from isptune.color import linear_to_srgb, srgb_to_linear

BLOCKS, CELLS = 11, 33
"""Along each side: the blocks of ISO 17957, and the cells that resolve a table of 17x13 gains."""
SMALLEST = 48
INSET = 0.004
"""The outermost rows of a sensor are often not picture. This share of the shorter side is left out."""
UNLIT, RIM = 0.04, 0.3
"""A cell is outside the image circle below this share of the brightest, or past this fall in one cell."""
SPECK, BAND, WORST_FLAW = 0.03, 0.015, 0.7
"""In the logarithm of the light: the least that counts as dust and as flicker, and the most of either."""
DEGREE = 6
"""Of the polynomial that follows a lens's shading, but no flaw."""
AROUND = np.ones((3, 3), bool)
STEPS = {(14, 14): 0.25, (14, 15): 0.5}
"""The cells that `with_steps` darkens, as row and column, and what is left of their light."""
BESIDE_STEPS = ((14, 13), (14, 16))


def cell(field: Region, at: tuple[int, int], share: float = 1) -> Outline:
    """The middle of the cell in one row and column."""
    low, _, high, _ = np.array(field["outline"])
    size = (high + 1 - low) / CELLS
    centre = low - 0.5 + size * np.add(at[::-1], 0.5)
    return box(centre - (share * size - 1) / 2, centre + (share * size - 1) / 2)


def _image_circle(light: Array, view: View) -> Mask | None:
    """The cells that the lens lights, or None if the dark ones lie outside no circle."""
    dark = light < UNLIT * light.max()
    if not dark.any():
        return ~dark
    y, x = (np.indices(light.shape) + 0.5) * np.reshape([view.height, view.width], (2, 1, 1)) / CELLS
    (left, top), radius = cv2.minEnclosingCircle(np.column_stack([x[~dark], y[~dark]]).astype(np.float32))
    distance = np.hypot(x - left, y - top)
    if dark.mean() > 0.7 or dark[distance < 0.93 * radius].any():
        return None
    slope = np.hypot(*np.gradient(np.log(light.clip(UNLIT * light.max() / 2))))
    return distance < distance[(slope > RIM) & (distance > radius / 2)].min(initial=radius)


def _flaws(light: Array, lit: Mask) -> tuple[Array, list[str]] | None:
    """What dust and flicker multiply each cell by, and which were seen. None if the surface is not blank."""
    terms, values = surface(light.shape, DEGREE), np.log(light.clip(1e-6))
    clean = lit
    for _ in range(3):
        rest = (values - terms @ np.linalg.lstsq(terms[clean], values[clean], 1e-6)[0]) * lit
        bands = np.array([[np.median(row[on]) if on.any() else 0] for row, on in zip(rest, lit, strict=True)])
        noise = np.median(np.abs(np.diff(rest))[lit[:, 1:]])
        specks = lit & (np.abs(rest - bands) > SPECK + 4 * noise)
        clean = lit & ~binary_dilation(specks, AROUND)
    if noise > 0.04 or specks.sum() > 0.06 * lit.sum() or np.abs(rest).max() > WORST_FLAW:
        return None
    # What reaches the rim is the lens's own shading.
    rim = binary_propagation(specks & ~binary_erosion(lit), AROUND, specks)
    dust = specks & ~rim & (rest < bands)
    flicker = np.abs(bands).max() > BAND + noise
    seen = {"specks of dust": dust.any(), "bands of flicker": flicker}
    flaws = np.where(binary_dilation(dust, AROUND), rest, bands * flicker)
    return np.exp(flaws), [name for name in seen if seen[name]]


def find_field(view: View) -> tuple[Region, list[str]] | None:
    """The whole frame as a region of the kind `field`, and what is left out of its shading."""
    size = np.array([view.width, view.height])
    if size.min() < SMALLEST:
        return None
    inset = 2 * round(INSET * size.min() / 2)
    field: Region = {"outline": box((inset, inset), size - 1 - inset)}
    light = view.cells(slices(field["outline"]), CELLS).mean(2)
    if light.max() < 0.02 or (lit := _image_circle(light, view)) is None or not lit[13:20, 13:20].all():
        return None
    if not (found := _flaws(light, lit)):
        return None
    flaws, seen = found[0] * lit, found[1] + ["unlit corners"] * (not lit.all())
    return field | {"flaws": flaws.round(4).tolist()} if seen else field, seen


def with_steps(capture: Capture, field: Region) -> tuple[Capture, Region]:
    """Darken two cells of a flat field, which has no other greys to show the ISP's tone curve."""
    image, raw = capture.image.copy(), capture.raw
    for at, share in STEPS.items():
        part = image[slices(cell(field, at))]
        if raw:
            part -= (1 - share) * (part - raw.black / raw.white)
        else:
            part[:] = linear_to_srgb(share * srgb_to_linear(part))
    if capture.lossless_bits() == 8:
        image[:] = np.rint(image * 255) / 255
    return replace(capture, image=image, path=None), field | {"steps": True}
