"""The printable page: four slanted squares, eight greys, and dead leaves between four markers.

Pages that users have printed must go on being recognised, so its markers and its leaves never change.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from isptune.alignment.geometry import Array, grid, project, resize, sample
from isptune.capture import Image
from isptune.chart.regions import (
    MID_GREY,
    Outline,
    Region,
    around,
    box,
    inscribed,
    slices,
    surface,
    surface_factors,
)
from isptune.chart.view import View
from isptune.color import linear_to_srgb
from isptune.io.files import replacing

WIDTH, HEIGHT, DPI = 3000, 2100, 300
"""254 x 178 mm, which fits both A4 and Letter."""
PAPER, INK = 0.7, 0.03
SQUARE, SLANT = 400, 5
GREY, GREYS = 280, MID_GREY * 2.0 ** np.array([-2.5, -1.75, -1, -0.5, 0, 0.5, 1, 1.5])
GREYS_AT = np.array([(170 + 340 * number, 1600) for number in range(len(GREYS))])
LEAVES, LEAVES_AT = 1000, np.array([1000, 300])
MARKER, FIRST_MARKER = 204, 40
MARKERS_AT = np.array([[740, 300], [2056, 300], [2056, 1096], [740, 1096]])
SMALLEST_LEAVES, WIDEST_LEAVES = 64, 320
"""The side of the part of the dead leaves that is measured, in a capture's pixels."""
CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
CUBIC = 10
"""The terms of a cubic in x and y."""


def _markers() -> "cv2.aruco.Dictionary":
    return cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)


@cache
def _leaves() -> Image:
    """Discs whose number falls as the cube of their radius, which looks the same at any distance."""
    x, y, size, shade = np.random.default_rng(19567).random((4, 80_000))
    smallest, largest = 4, 200
    radii = (smallest**-2 - size * (smallest**-2 - largest**-2)) ** -0.5
    fine = np.full((2 * LEAVES, 2 * LEAVES), MID_GREY, np.float32)
    discs = np.transpose([x * len(fine), y * len(fine), radii]).astype(int).tolist()
    for (left, top, radius), level in zip(discs, (0.09 + 0.27 * shade).tolist(), strict=True):
        cv2.circle(fine, (left, top), radius, level, cv2.FILLED)
    return np.asarray(cv2.resize(fine, (LEAVES, LEAVES), interpolation=cv2.INTER_AREA))


def draw_page() -> Image:
    """HEIGHT x WIDTH, in linear light."""
    page = np.full((HEIGHT, WIDTH), PAPER, np.float32)

    def put(part: Array, left: int, top: int) -> None:
        page[top : top + part.shape[0], left : left + part.shape[1]] = part

    y, x = np.mgrid[-250:250, -250:250]
    for (left, sign), top in product(((120, 1), (2380, -1)), (200, 900)):
        turned = (x + 1j * y) * np.exp(1j * np.radians(sign * SLANT))
        cover = np.clip(SQUARE / 2 + 0.5 - np.maximum(np.abs(turned.real), np.abs(turned.imag)), 0, 1)
        put(PAPER - 0.75 * PAPER * cover, left, top)
    for level, at in zip(GREYS, GREYS_AT, strict=True):
        put(np.full((GREY, GREY), level), *at)
    put(_leaves(), *LEAVES_AT)
    for number, at in enumerate(MARKERS_AT):
        marker = cv2.aruco.generateImageMarker(_markers(), FIRST_MARKER + number, MARKER)
        put(np.where(marker, PAPER, INK), *at)
    return page


def write_page(path: Path) -> None:
    """An sRGB PNG that states its size on paper."""
    path.parent.mkdir(parents=True, exist_ok=True)
    codes = np.rint(255 * linear_to_srgb(draw_page())).astype(np.uint8)
    with replacing(path) as partial:
        PIL.Image.fromarray(codes).save(partial, "PNG", dpi=(DPI, DPI))


def leaves_seen(mapping: Array, shape: tuple[int, ...]) -> Image:
    """What an ideal camera would give for a window, each pixel being the mean of the print that it covers.

    `mapping` is 10x2: the cubic that takes a place in the window to one in the leaves.
    """

    def mapped(size: tuple[int, ...]) -> list[Array]:
        rows, columns = surface_factors(size, 3)
        return [(rows * weights @ columns.T).astype(np.float32) for weights in mapping.T]

    step = max(map(np.ptp, mapped(shape))) / max(shape)
    places = cv2.merge(mapped(tuple(int(np.clip(np.ceil(step), 1, 6)) * side for side in shape)))
    return resize(sample(_leaves(), places, cv2.INTER_CUBIC, cv2.BORDER_REFLECT), shape)


def _smooth(plane: Array, sigma: float) -> Array:
    """Blurred, passing over NaN."""
    known = np.isfinite(plane)
    total, weight = (
        cv2.GaussianBlur(a.astype(np.float32), (0, 0), sigma) for a in (np.nan_to_num(plane), known)
    )
    return total / weight


def _registered(plane: Array, mapping: Array) -> Array | None:
    """Bend the markers' map until the leaves fit, from coarse to fine. None if other leaves are there."""
    terms = surface(plane.shape, 3)
    for sigma in (6, 4, 3, 2, 1.5, 1.2, 1.2):
        seen, wanted = _smooth(plane, sigma), _smooth(leaves_seen(mapping, plane.shape), sigma)
        dy, dx = np.gradient(wanted)
        parts = [dx[..., None] * terms, dy[..., None] * terms, wanted[..., None], terms]
        parts.append(cv2.Laplacian(wanted, -1)[..., None])  # The lens's blur.
        inner = (slice(3, -3, 2),) * 2
        design = np.concatenate([part[inner] for part in parts], 2).reshape(seen[inner].size, -1)
        fit = np.linalg.lstsq(design.T @ design, design.T @ seen[inner].ravel())[0]
        shift = fit[: 2 * CUBIC].reshape(2, -1).T / max(fit[2 * CUBIC], 1e-6)
        per_pixel = np.mean(np.gradient(terms @ mapping, axis=(1, 0)), axis=(1, 2))
        mapping = mapping + shift.clip(-2 * sigma, 2 * sigma) @ per_pixel
    return mapping if np.corrcoef(seen.ravel(), wanted.ravel())[0, 1] > 0.6 else None


@dataclass(frozen=True)
class Page:
    extent: Outline
    """The rectangle around the markers and the leaves."""
    leaves: list[Region]
    """The left and the right half of the dead leaves. None if they are too small or too blurred."""
    to_page: Array

    def paper(self) -> Outline:
        """A window on the blank paper between the leaves and the greys."""
        centre, beside = project(np.linalg.inv(self.to_page), np.array([[1500.0, 1450], [1570, 1450]]))
        half = min(np.hypot(*(beside - centre)), 24)
        return box(centre - half, centre + half)

    def printed(self, shape: Outline) -> float | None:
        """The reflectance of the grey step or the paper that a window lies on."""
        at = project(self.to_page, np.mean(shape, 0, keepdims=True))
        near = np.abs(GREYS_AT + GREY / 2 - at).max(1) < GREY / 2
        return float(GREYS[near][0]) if near.any() else PAPER if shape == self.paper() else None


def _to_page(view: View) -> Array | None:
    """The homography from the capture to the page, from at least two of its markers."""
    detector = cv2.aruco.ArucoDetector(_markers())
    for factor, mirrored in product(view.reductions((1200,)), (False, True)):
        codes = view.codes(factor)[:, :: -1 if mirrored else 1]
        corners, numbers, _ = detector.detectMarkers(np.ascontiguousarray(codes))
        seen = dict(zip(np.ravel(numbers).tolist(), corners, strict=True)) if corners else {}
        if len(found := [n for n in range(len(MARKERS_AT)) if FIRST_MARKER + n in seen]) >= 2:
            points = np.concatenate([seen[FIRST_MARKER + n].reshape(4, 2) for n in found])
            points[:, 0] = codes.shape[1] - 1 - points[:, 0] if mirrored else points[:, 0]
            printed = np.concatenate([MARKERS_AT[n] + MARKER * CORNERS - 0.5 for n in found])
            return cv2.findHomography((points + 0.5) * factor - 0.5, printed)[0]
    return None


def find_page(view: View) -> Page | None:
    if (to_page := _to_page(view)) is None:
        return None
    back = np.linalg.inv(to_page)
    extent = around(project(back, (MARKERS_AT + MARKER * CORNERS).astype(float)), 4)
    inside = np.zeros((view.height, view.width), np.uint8)
    cv2.fillPoly(inside, [project(back, LEAVES_AT + LEAVES * (0.05 + 0.9 * CORNERS)).astype(np.int32)], 1)
    left, top, *sides = (inscribed(inside > 0) if inside.any() else None) or (0, 0, 0, 0)
    if min(sides) < SMALLEST_LEAVES:
        return Page(extent, [], to_page)
    centre, half = np.add((left, top), np.divide(sides, 2)), np.minimum(sides, WIDEST_LEAVES) // 2
    leaves = []
    for low in (centre - half, centre - half * (0, 1)):
        shape = box(low, low + half * (1, 2) - 1)
        plane = view.plane(slices(shape))
        pixels = grid(plane.shape).astype(float) + shape[0]
        places = project(to_page, pixels).reshape(-1, 2) - LEAVES_AT
        start = np.linalg.lstsq(surface(plane.shape, 3).reshape(len(places), -1), places)[0]
        if (mapping := _registered(plane, start)) is not None:
            leaves.append({"outline": shape, "map": mapping.round(3).tolist()})
    return Page(extent, leaves, to_page)
