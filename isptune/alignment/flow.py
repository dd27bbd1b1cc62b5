"""Dense flow in both directions, coarse to fine. Each level fits the looks to each other afresh."""

from typing import NamedTuple

import cv2
import numpy as np

from isptune.alignment.canvas import View
from isptune.alignment.geometry import Array, Shape, blur, grid, length, resize_flow, sample, scaled
from isptune.alignment.photometry import noise_level, recolour, relight
from isptune.alignment.propagation import sweep
from isptune.alignment.trust import coverage, landed, round_trip
from isptune.alignment.tune import T
from isptune.alignment.variational import gradients, refine

COARSEST = 20


class Level(NamedTuple):
    """The two views at one size, in one look and with their noise tamed."""

    views: tuple[View, View]
    noise: float


def _denoised(view: View, sigma: float) -> View:
    return View(blur(view.colours, sigma), view.valid)


def comparable(views: tuple[View, View], flow: Array, trust: Array) -> Level:
    """Bring two views to one look, judging by the pixels that `flow` pairs and `trust` (HxW) weighs."""
    noise = max(noise_level(cv2.extractChannel(view.colours, 0)) for view in views)
    sigma = min(T.pre + T.pren * noise, 1.6)
    first, second = (_denoised(view, sigma) for view in views)
    positions = grid(flow.shape) + flow
    colours = recolour(second.colours, sample(second.colours, positions), first.colours, trust)
    relit = relight(first.colours, sample(colours, positions), trust)
    return Level((View(relit, first.valid), View(colours, second.valid)), noise / (1 + 2.5 * sigma**2))


def _trust(views: tuple[View, View], flow: Array, back: Array) -> Array:
    return landed(*views, flow) / (1 + (round_trip(flow, back) / 0.7) ** 4)


def _descriptors(view: View) -> Array:
    plane = cv2.extractChannel(view.colours, 0)
    return cv2.merge([view.colours, *gradients(plane), view.valid])


def _supported(matches: Array) -> Array:
    """The matches that move as at least two of their eight nearest neighbours do."""
    if len(matches) < 9:
        return matches[:0]
    starts, motions = matches[:, 0].astype(np.float32), matches[:, 1] - matches[:, 0]
    distances = length(starts[:, None] - starts)
    nearest = np.argpartition(distances, 8, axis=1)[:, :9]
    slack = 2 + 0.1 * np.take_along_axis(distances, nearest, 1)
    return matches[(length(motions[nearest] - motions[:, None]) < slack).sum(1) > 2]


def _seeds(starts: Array, ends: Array, flow: Array) -> Array:
    """For each pixel, the motion of the nearest matched feature. Positions are shares of the canvas."""
    height, width = flow.shape[:2]
    within = ((starts >= 0) & (starts < 1)).all(1)
    if not within.any():
        return flow.copy()
    x, y = (starts[within] * (width, height)).astype(int).T
    empty = np.ones((height, width), np.uint8)
    empty[y, x] = 0
    _, labels = cv2.distanceTransformWithLabels(empty, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    motions = np.zeros((len(x) + 1, 2), np.float32)
    motions[labels[y, x]] = (ends - starts)[within] * (width, height)
    return motions.take(labels, axis=0)


def _sizes(shape: Shape) -> list[tuple[int, int]]:
    sizes = [(shape[0], shape[1])]
    while min(smaller := scaled(sizes[-1], T.ratio)) >= COARSEST:
        sizes.append(smaller)
    return sizes


def _same_range(views: tuple[View, View]) -> tuple[View, View]:
    """Match each channel's mean and deviation, which needs no correspondence."""
    both = (views[0].valid * views[1].valid).astype(np.uint8)
    (goal, spread), (mean, deviation) = (cv2.meanStdDev(view.colours, mask=both) for view in views)
    gain = ((spread + 0.003) / (deviation + 0.003)).ravel()
    colours = ((views[1].colours - mean.ravel()) * gain + goal.ravel()).astype(np.float32)
    return views[0], View(colours, views[1].valid)


def dense_flow(views: tuple[View, View], matches: Array) -> tuple[Array, Array]:
    """The HxWx2 flows from the first view to the second and back. `matches` is Nx2x2, on the canvas."""
    shape = views[0].valid.shape
    matches = (_supported(matches) + 0.5) / (shape[1], shape[0])
    pyramid = [views]
    for size in _sizes(shape)[1:]:
        pyramid.append((pyramid[-1][0].resized(size), pyramid[-1][1].resized(size)))
    flows = [np.zeros((*pyramid[-1][0].valid.shape, 2), np.float32) for _ in range(2)]
    for pair in reversed(pyramid):
        flows = [resize_flow(flow, pair[0].valid.shape) for flow in flows]
        if pair is pyramid[-1]:
            level = Level(_same_range(pair), 0.0)
        else:
            level = comparable(pair, flows[0], _trust(pair, *flows))
        descriptors = [_descriptors(view) for view in level.views]
        damp = 1 / (1 + T.dn * level.noise * 5)
        P = np.array(
            [T.a0, T.a1, T.like * damp, T.vote, T.vtr, T.cs * damp, T.gs * damp, T.out, T.ctr], np.float32
        )
        for _ in range(int(T.passes) if pair is views else 2):
            for ours, theirs in (0, 1), (1, 0):
                here, there = level.views[ours], level.views[theirs]
                flow, back = flows[ours], flows[theirs]
                seeds = _seeds(matches[:, ours], matches[:, theirs], flow)
                trust = _trust((here, there), flow, back) + np.float32(0.05)
                visible = np.clip(coverage(back, there.valid), T.vis, 1)
                for direction in 1, -1:
                    sweep(descriptors[ours], descriptors[theirs], visible, trust, seeds, flow, direction, P)
            for ours, theirs in (0, 1), (1, 0):
                here, there = level.views[ours], level.views[theirs]
                weight = (
                    landed(here, there, flows[ours])
                    * np.minimum(coverage(flows[theirs], there.valid), 1) ** 2
                )
                warps = int(T.fwarps if pair is views else T.warps)
                flows[ours] = refine(here.colours, there.colours, weight, flows[ours], level.noise, warps)
    return flows[0], flows[1]


def polish(views: tuple[View, View], flow: Array, trust: Array) -> Array:
    """Refine a flow that was found at a smaller size. `trust` has the views' size."""
    flow = resize_flow(flow, trust.shape)
    (first, second), noise = comparable(views, flow, trust)
    return refine(first.colours, second.colours, trust, flow, noise, 1)
