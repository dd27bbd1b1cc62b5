"""Which pixels of a flow can be trusted."""

import cv2
import numpy as np
from numba import njit

from isptune.alignment.canvas import View
from isptune.alignment.geometry import Array, blur, grid, grow, length, sample
from isptune.alignment.photometry import structure
from isptune.alignment.tune import T
from isptune.capture import Mask


def landed(ours: View, theirs: View, flow: Array) -> Array:
    """HxW: 1 where a pixel and the end of its flow both lie in their frames."""
    return ours.valid * sample(theirs.valid, grid(flow.shape) + flow, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)


def round_trip(flow: Array, back: Array) -> Array:
    """HxW: how far from its start a pixel ends after going there and back."""
    return length(flow + sample(back, grid(flow.shape) + flow))


@njit(cache=True, nogil=True, fastmath=True)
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


def consistent(views: tuple[View, View], flow: Array, back: Array) -> Mask:
    """Pixels that both cameras see, by the flows alone."""
    hidden = (round_trip(flow, back) > T.fb) | (blur(coverage(back, views[1].valid), 0.7) < T.cov)
    torn = length(cv2.morphologyEx(flow, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))) > T.jump * 2
    return (landed(*views, flow) > 0) & ~grow(hidden & (landed(*views, flow) > 0), int(T.g)) & ~torn


def alike(views: tuple[View, View], flow: Array, candidates: Mask) -> Mask:
    """Pixels whose colours agree about as well as most `candidates`' do. The views are in one look."""
    ours, seen = views[0].colours, sample(views[1].colours, grid(flow.shape) + flow)
    total = np.ones((1, 3), np.float32)
    error = blur(cv2.transform(cv2.absdiff(ours, seen), total), 1)
    # Sharpening and resolution differ between cameras, and show at edges.
    edges = blur(
        cv2.transform(cv2.morphologyEx(ours, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)), total), 1
    )
    typical = float(np.median(error[candidates][::7])) if candidates.any() else 0.0
    return error < T.photo * typical + 0.02 + 0.2 * edges


def agreement(views: tuple[View, View], flow: Array, mask: Mask) -> float:
    """The correlation of the views' fine structure over `mask`: near 0 for unrelated pictures."""
    ours, theirs = (cv2.extractChannel(view.colours, 0) for view in views)
    first, second = (structure(plane, 1)[mask] for plane in (ours, sample(theirs, grid(flow.shape) + flow)))
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-3 * len(first) + 1e-9))
