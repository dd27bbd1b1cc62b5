"""The grid on which the two pictures meet once the homography is undone."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from isptune.alignment.geometry import (
    Array,
    Shape,
    grid,
    inside,
    jacobian,
    project,
    resize,
    sample,
    scaled,
    scaling,
    translation,
)
from isptune.alignment.photometry import normalise, opponent
from isptune.capture import Mask, Window

PARALLAX = 0.08
"""The room left around the overlap for parallax, as a share of its size."""


class View(NamedTuple):
    colors: Array
    """HxWx3 opponent colours."""
    valid: Array
    """HxW: 1 where the camera saw this pixel, and 0 beyond its frame."""

    def resized(self, shape: Shape) -> "View":
        return View(resize(self.colors, shape), (resize(self.valid, shape) > 0.99).astype(np.float32))


@dataclass(frozen=True)
class Canvas:
    homography: Array
    """From the reference's pixels to the image's."""
    window: Window
    """The canvas in the reference's pixels. It may reach beyond the frame."""
    zoom: float
    """The image's pixels per reference pixel, along a line."""

    def shape(self, pixels: float) -> tuple[int, int]:
        """The canvas's size within a budget, and no finer than the coarser camera."""
        factor = min(self.zoom, (pixels / (self.window.height * self.window.width)) ** 0.5)
        return scaled(self.window[2:], 1 if factor > 0.8 else factor)

    def to_reference(self, shape: Shape) -> Array:
        return translation(self.window.left, self.window.top) @ scaling(shape, self.window[2:])

    def views(self, pictures: tuple[Array, Array], shape: Shape) -> tuple[View, View]:
        """The reference and the image on a canvas of `shape`."""
        reference, image = pictures
        step, mapping = self.window.width / shape[1], self.to_reference(shape)
        return (
            _view(reference, mapping, step, shape),
            _view(image, self.homography @ mapping, step * self.zoom, shape),
        )

    def spread(self, plane: Array, shape: Shape, border: int) -> Array:
        """A plane of the canvas on the reference's grid, which has `shape`."""
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        mapping = np.linalg.inv(self.to_reference(plane.shape))[:2]
        return cv2.warpAffine(plane, mapping, (shape[1], shape[0]), flags=flags, borderMode=border)

    def positions(self, flow: Array, shape: Shape) -> Array:
        """HxWx2: where each reference pixel lies in the image, given the flow on the canvas."""
        to_reference = self.to_reference(flow.shape)
        moves = cv2.transform(flow, to_reference[:2, :2])
        planes = [self.spread(plane, shape, cv2.BORDER_REPLICATE) for plane in cv2.split(moves)]
        return project(self.homography, cv2.merge(planes) + grid(shape))

    def mask(self, trusted: Mask, shape: Shape) -> Mask:
        return self.spread(trusted.view(np.uint8) * np.uint8(255), shape, cv2.BORDER_REPLICATE) > 127


def _view(picture: Array, mapping: Array, step: float, shape: Shape) -> View:
    small = resize(picture, scaled(picture.shape, 1 / step)) if step > 1.3 else picture
    positions = project(scaling(picture.shape, small.shape) @ mapping, grid(shape))
    colors = opponent(normalise(sample(small, positions, cv2.INTER_CUBIC)))
    return View(colors, inside(positions, small.shape).astype(np.float32))


def lay_out(homography: Array, reference: Shape, image: Shape) -> Canvas | None:
    """The canvas around what both frames show, or None if that is next to nothing."""
    coarse = scaled(reference, min(256 / max(reference[:2]), 1))
    points = project(scaling(coarse, reference), grid(coarse))
    shared = points[inside(project(homography, points), image)]
    if len(shared) < 0.005 * coarse[0] * coarse[1] or np.ptp(shared, axis=0).min() < 8:
        return None
    low, high = shared.min(0), shared.max(0)
    room = PARALLAX * (high - low).max() + reference[1] / coarse[1]
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], np.float64) * (image[1] - 1, image[0] - 1)
    either = np.vstack(
        [project(np.linalg.inv(homography), corners), [0, 0], [reference[1] - 1, reference[0] - 1]]
    )
    left, top = np.round(np.maximum(low - room, either.min(0))).astype(int).tolist()
    right, bottom = np.round(np.minimum(high + room, either.max(0))).astype(int).tolist()
    zoom = abs(np.linalg.det(jacobian(homography, (low + high) / 2))) ** 0.5
    return Canvas(homography, Window(top, left, bottom - top + 1, right - left + 1), float(zoom))
