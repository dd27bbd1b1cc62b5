"""Which pixels of a flow can be trusted."""

import cv2
import numpy as np

from isptune.alignment.canvas import View
from isptune.alignment.correlation import correlation
from isptune.alignment.geometry import Array, blur, grid, grow, length, sample
from isptune.alignment.photometry import structure
from isptune.capture import Mask
from isptune.isps.raw.planes import kernel

ROUND_TRIP = 0.6
"""Pixels of the canvas by which the way there and back may miss its start."""


def landed(ours: View, theirs: View, flow: Array) -> Array:
    """HxW: 1 where a pixel and the end of its flow both lie in their frames."""
    return ours.valid * sample(theirs.valid, grid(flow.shape) + flow, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)


def round_trip(flow: Array, back: Array) -> Array:
    """HxW: how far from its start a pixel ends after going there and back."""
    return length(flow + sample(back, grid(flow.shape) + flow))


@kernel
def coverage(back: Array, valid: Array) -> Array:
    """HxW: how many of the other view's pixels land on each pixel. About 1, and 0 where it is hidden."""
    height, width = valid.shape
    count = np.zeros((height + 2, width + 2), np.float32)
    for y in range(height):
        for x in range(width):
            u, v = x + 1 + back[y, x, 0], y + 1 + back[y, x, 1]
            if valid[y, x] > 0 and 0 <= u < width + 1 and 0 <= v < height + 1:
                i, j = int(u), int(v)
                fx, fy = u - i, v - j
                count[j, i] += (1 - fx) * (1 - fy)
                count[j, i + 1] += fx * (1 - fy)
                count[j + 1, i] += (1 - fx) * fy
                count[j + 1, i + 1] += fx * fy
    return count[1:-1, 1:-1]


def _spread(field: Array, radius: int) -> Array:
    """Each channel's range within `radius` of a pixel."""
    return cv2.morphologyEx(field, cv2.MORPH_GRADIENT, np.ones((2 * radius + 1,) * 2, np.uint8))


def consistent(views: tuple[View, View], flow: Array, back: Array) -> Mask:
    """Pixels that both cameras see, by the flows alone: they return, are landed on, and lie on no tear."""
    seen = landed(*views, flow) > 0
    covered = blur(coverage(back, views[1].valid), 0.7)
    doubtful = seen & ((round_trip(flow, back) > ROUND_TRIP) | (covered < 0.6))
    return seen & ~(grow(doubtful, 1) | grow(seen & (covered < 0.25), 2) | (length(_spread(flow, 1)) > 1))


def alike(views: tuple[View, View], flow: Array, candidates: Mask) -> Mask:
    """Pixels whose colours agree about as well as most `candidates`' do. The views are in one look."""
    ours, seen = views[0].colors, sample(views[1].colors, grid(flow.shape) + flow)
    total = np.ones((1, 3), np.float32)
    error = cv2.transform(cv2.absdiff(ours, seen), total)
    typical = float(np.median(error[candidates][::7])) if candidates.any() else 0.0
    # Sharpening and resolution differ between cameras, and show at edges.
    excess = blur(error, 0.7) / (typical + 0.005 + 0.05 * blur(cv2.transform(_spread(ours, 1), total), 1))
    # A change of colour alone may be the look's doing, which is what a target is there to teach.
    shapes = [cv2.extractChannel(colors, 0) for colors in (ours, seen)]
    first, second = (plane - blur(plane, 3) for plane in shapes)
    unlike = blur((first - second) ** 2, 3) > 0.5 * blur(first**2 + second**2, 3) + (typical + 0.005) ** 2
    beside_boundary = length(_spread(flow, 4)) > 2
    return excess < np.where(beside_boundary | unlike, 2, 20)


def agreement(views: tuple[View, View], flow: Array, mask: Mask) -> float:
    """The correlation of the views' fine structure over `mask`: near 0 for unrelated pictures."""
    ours, theirs = (cv2.extractChannel(view.colors, 0) for view in views)
    seen = sample(theirs, grid(flow.shape) + flow)
    return correlation(structure(ours, 1) * mask, structure(seen, 1) * mask)
