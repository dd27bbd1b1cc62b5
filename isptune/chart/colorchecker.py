"""The 24-patch ColorChecker Classic as a target."""

from typing import Literal

import cv2
import numpy as np
from skimage.color import lab2xyz

from isptune.alignment.geometry import Array, project
from isptune.alignment.pairs import rendering
from isptune.capture import Capture, Sample
from isptune.chart.display import adapt
from isptune.chart.regions import Outline, filled, pixels
from isptune.color import Colors, linear_to_srgb
from isptune.errors import IsptuneError

Edition = Literal["after-2014", "before-2014"]

# X-Rite's published CIE L*a*b* values (D50, 2 degree observer) for charts made after and before
# November 2014, row by row from dark skin to black.
LAB: dict[Edition, list[tuple[float, float, float]]] = {
    "after-2014": [
        (37.54, 14.37, 14.92), (64.66, 19.27, 17.5), (49.32, -3.82, -22.54), (43.46, -12.74, 22.72),
        (54.94, 9.61, -24.79), (70.48, -32.26, -0.37), (62.73, 35.83, 56.5), (39.43, 10.75, -45.17),
        (50.57, 48.64, 16.67), (30.1, 22.54, -20.87), (71.77, -24.13, 58.19), (71.51, 18.24, 67.37),
        (28.37, 15.42, -49.8), (54.38, -39.72, 32.27), (42.43, 51.05, 28.62), (81.8, 2.67, 80.41),
        (50.63, 51.28, -14.12), (49.57, -29.71, -28.32), (95.19, -1.03, 2.93), (81.29, -0.57, 0.44),
        (66.89, -0.75, -0.06), (50.76, -0.13, 0.14), (35.63, -0.46, -0.48), (20.64, 0.07, -0.46),
    ],
    "before-2014": [
        (37.986, 13.555, 14.059), (65.711, 18.13, 17.81), (49.927, -4.88, -21.905),
        (43.139, -13.095, 21.905), (55.112, 8.844, -25.399), (70.719, -33.397, -0.199),
        (62.661, 36.067, 57.096), (40.02, 10.41, -45.964), (51.124, 48.239, 16.248),
        (30.325, 22.976, -21.587), (72.532, -23.709, 57.255), (71.941, 19.363, 67.857),
        (28.778, 14.179, -50.297), (55.261, -38.342, 31.37), (42.101, 53.378, 28.19),
        (81.733, 4.039, 79.819), (51.935, 49.986, -14.574), (51.038, -28.631, -28.638),
        (96.539, -0.425, 1.186), (81.257, -0.638, -0.335), (66.766, -0.734, -0.504),
        (50.867, -0.153, -0.27), (35.656, -0.421, -1.231), (20.461, -0.079, -0.973),
    ],
}  # fmt: skip
COLUMNS, ROWS = 6, 4
MIDDLE = 0.2
"""Half the side of the part of a patch that is read, as a share of the patches' spacing."""
CONTEXT = 32


def reference_colors(edition: Edition) -> Colors:
    """24x3 linear sRGB, adapted from D50. Cyan lies just outside the gamut, and is left there."""
    xyz = lab2xyz(np.array([*LAB[edition], (100, 0, 0)]), illuminant="D50")
    return adapt(xyz[:-1], xyz[-1])


def _outlines(corners: Array) -> list[Outline]:
    """Each patch's middle, given the corners at dark skin, bluish green, black and white."""
    frame = np.array([[0, 0], [COLUMNS, 0], [COLUMNS, ROWS], [0, ROWS]], np.float32)
    mapping = cv2.getPerspectiveTransform(frame, corners.astype(np.float32))
    square = 0.5 + MIDDLE * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    cells = [square + np.array([column, row]) for row in range(ROWS) for column in range(COLUMNS)]
    outlines: list[Outline] = np.rint(project(mapping, np.array(cells))).astype(int).tolist()
    return outlines


def _likeness(picture: Array, outlines: list[Outline], wanted: Colors) -> float:
    """How well the patches follow the reference in their worst channel, whatever the white balance."""
    seen = np.array([pixels(picture, shape).mean(0) for shape in outlines])
    return min(
        float(np.corrcoef(a, b)[0, 1]) if a.std() > 0 else 0 for a, b in zip(seen.T, wanted.T, strict=True)
    )


def checker_sample(capture: Capture, label: str, corners: Array, edition: Edition, crop: bool) -> Sample:
    """`corners` is 4x2 (x, y), in any order: the chart's way up is found from its colours."""
    height, width = capture.image.shape[:2]
    if corners.min() < 0 or (corners.max(0) > (width, height)).any():
        raise IsptuneError(f"{label}: corners: give [x, y] within the picture's {width}x{height} pixels")
    ring = cv2.convexHull(corners.astype(np.float32))[:, 0]
    if len(ring) < 4 or cv2.contourArea(ring) < COLUMNS * ROWS * 8**2:
        raise IsptuneError(f"{label}: corners: they must span a four-sided chart of at least 48x32 pixels")
    if not capture.raw and capture.image.ndim == 2:
        raise IsptuneError(f"{label}: is grey; if it is a mosaic, state its `raw: {{pattern}}`")
    if crop:  # At even offsets, which keeps the Bayer pattern.
        left, top = (np.maximum(ring.min(0) - CONTEXT, 0).astype(int) // 2 * 2).tolist()
        right, bottom = ((ring.max(0) + CONTEXT).astype(int) // 2 * 2).tolist()
        capture, ring = Capture(capture.image[top:bottom, left:right].copy(), capture.raw), ring - (left, top)

    colors, picture = reference_colors(edition), rendering(capture)
    encoded = linear_to_srgb(colors.clip(0, 1))
    placements = [_outlines(np.roll(ring[::way], turn, 0)) for way in (1, -1) for turn in range(4)]
    likeness, outlines = max((_likeness(picture, each, encoded), each) for each in placements)
    if likeness < 0.7:
        raise IsptuneError(
            f"{label}: corners: no ColorChecker lies between them; give the patch grid's outer corners"
        )

    target, mask = np.zeros_like(picture), np.zeros(picture.shape[:2], bool)
    patches = []
    for shape, color, shown in zip(outlines, colors, encoded, strict=True):
        if (pixels(capture.image, shape) >= 0.995).mean() > 0.1:
            continue  # A clipped patch says nothing of its colour.
        area, inside = filled(shape)
        target[area][inside], mask[area][inside] = shown, True
        patches.append({"outline": shape, "color": color.tolist()})
    if len(patches) < 18:
        raise IsptuneError(
            f"{label}: {len(outlines) - len(patches)} patches are clipped; shorten the exposure"
        )
    return Sample(capture, target, mask, labels={"patches": patches})
