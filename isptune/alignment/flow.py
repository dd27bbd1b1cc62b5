"""Dense flow in both directions, coarse to fine. Each level fits the looks to each other afresh."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from isptune.alignment.canvas import View
from isptune.alignment.geometry import Array, Shape, blur, grid, length, resize_flow, sample, scaled
from isptune.alignment.photometry import recolor, relight
from isptune.alignment.propagation import sweep
from isptune.alignment.trust import coverage, landed, round_trip
from isptune.alignment.variational import gradients, median, refine
from isptune.capture import Mask

COARSEST = 20


class Level(NamedTuple):
    """The two views at one size, in one look and with their noise tamed."""

    views: tuple[View, View]
    noise: float


def comparable(views: tuple[View, View], flow: Array, trust: Array) -> Level:
    """Bring two views to one look, judging by the pixels that `flow` pairs and `trust` (HxW) weighs."""
    first, second = views
    positions = grid(flow.shape) + flow
    # Fitted on sharp pixels, the map would lose contrast to every small error of the flow.
    seen, wanted = (blur(colors, 1) for colors in (sample(second.colors, positions), first.colors))
    colors = recolor(second.colors, seen, wanted, trust)
    seen = sample(colors, positions, cv2.INTER_CUBIC)
    relit = relight(first.colors, seen, trust)
    difference = cv2.extractChannel(relit - seen, 0)
    sigma = min(0.5 + 7.5 * _spread(difference, trust), 1.3)
    pair = View(blur(relit, sigma), first.valid), View(blur(colors, sigma), second.valid)
    return Level(pair, _spread(blur(difference, sigma), trust))


def _spread(difference: Array, trust: Array) -> float:
    """The typical fine-grained difference between two views: noise, and what else no flow can explain."""
    fine = np.abs(difference - blur(difference, 2))[::3, ::3][trust[::3, ::3] > 0.5]
    return float(np.median(fine)) if len(fine) else 0.0


def _trust(views: tuple[View, View], flow: Array, back: Array) -> Array:
    return landed(*views, flow) / (1 + (round_trip(flow, back) / 0.7) ** 4)


def _descriptors(view: View, noise: float) -> Array:
    """HxWx6 for `sweep`, scaled so that a difference of 1 rules a match out."""
    scale = 1 / (1 + 50 * noise)
    plane = cv2.extractChannel(view.colors, 0) * np.float32(50 * scale)
    return cv2.merge([view.colors * np.float32(10 * scale), *gradients(plane), view.valid])


def _supported(matches: Array) -> Array:
    """The matches that move as at least two of their eight nearest neighbours do."""
    if len(matches) < 9:
        return matches[:0]
    starts, motions = matches[:, 0].astype(np.float32), matches[:, 1] - matches[:, 0]
    distances = length(starts[:, None] - starts)
    nearest = np.argpartition(distances, 8, axis=1)[:, :9]
    slack = 2 + 0.1 * np.take_along_axis(distances, nearest, 1)
    return matches[(length(motions[nearest] - motions[:, None]) < slack).sum(1) > 2]


def _seeds(starts: Array, ends: Array, shape: Shape) -> Array:
    """For each pixel, the motion of the nearest matched feature. Positions are shares of the canvas."""
    height, width = shape
    within = ((starts >= 0) & (starts < 1)).all(1)
    if not within.any():
        return np.zeros((height, width, 2), np.float32)
    x, y = (starts[within] * (width, height)).astype(int).T
    empty = np.ones((height, width), np.uint8)
    empty[y, x] = 0
    labels: Array = cv2.distanceTransformWithLabels(empty, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1]
    motions = np.zeros((len(x) + 1, 2), np.float32)
    motions[labels[y, x]] = (ends - starts)[within] * (width, height)
    return motions.take(labels, axis=0)


def _sizes(shape: Shape) -> list[tuple[int, int]]:
    sizes = [(shape[0], shape[1])]
    while min(smaller := scaled(sizes[-1], 0.5)) >= COARSEST:
        sizes.append(smaller)
    return sizes


def _same_range(views: tuple[View, View]) -> tuple[View, View]:
    """Match each channel's mean and deviation, which needs no correspondence."""
    both = (views[0].valid * views[1].valid).astype(np.uint8)
    (goal, spread), (mean, deviation) = (cv2.meanStdDev(view.colors, mask=both) for view in views)
    gain = ((spread + 0.003) / (deviation + 0.003)).ravel()
    colors = ((views[1].colors - mean.ravel()) * gain + goal.ravel()).astype(np.float32)
    return views[0], View(colors, views[1].valid)


class _Solver:
    """One level's steps. Each improves one direction from the last state of both, so two run at once."""

    def __init__(self, level: Level, matches: Array) -> None:
        self.views, self.noise = level
        self.descriptors = [_descriptors(view, self.noise) for view in self.views]
        self.seeds = [
            _seeds(matches[:, side], matches[:, 1 - side], self.views[0].valid.shape) for side in (0, 1)
        ]

    def propagate(self, directions: tuple[int, ...], flows: list[Array], side: int) -> Array:
        ours, theirs = self.views[side], self.views[1 - side]
        flow, back = flows[side].copy(), flows[1 - side]
        trust = _trust((ours, theirs), flow, back) + np.float32(0.05)
        visible = np.clip(coverage(back, theirs.valid), 0.1, 1)
        descriptors, others = self.descriptors[side], self.descriptors[1 - side]
        for direction in directions:
            sweep(descriptors, others, visible, trust, self.seeds[side], flow, direction)
        return flow

    def refine(self, warps: int, flows: list[Array], side: int) -> Array:
        ours, theirs = self.views[side], self.views[1 - side]
        weight = (
            landed(ours, theirs, flows[side]) * np.minimum(coverage(flows[1 - side], theirs.valid), 1) ** 2
        )
        return refine(ours.colors, theirs.colors, weight, flows[side].copy(), self.noise, warps)


def dense_flow(views: tuple[View, View], matches: Array) -> tuple[Array, Array]:
    """The HxWx2 flows from the first view to the second and back. `matches` is Nx2x2, on the canvas."""
    shape = views[0].valid.shape
    matches = (_supported(matches) + 0.5) / (shape[1], shape[0])
    pyramid = [views]
    for size in _sizes(shape)[1:]:
        pyramid.append((pyramid[-1][0].resized(size), pyramid[-1][1].resized(size)))
    flows: list[Array] = [np.zeros((*pyramid[-1][0].valid.shape, 2), np.float32)] * 2
    with ThreadPoolExecutor(2) as pool:
        for pair in reversed(pyramid):
            flows = [resize_flow(flow, pair[0].valid.shape) for flow in flows]
            if pair is pyramid[-1]:
                solver = _Solver(Level(_same_range(pair), 0.0), matches)
            else:
                solver = _Solver(comparable(pair, flows[0], _trust(pair, flows[0], flows[1])), matches)
            search = partial(solver.propagate, (1, -1))
            if pair is views:  # Ending on a sweep keeps the boundaries sharp that the refinement softens.
                steps = [search, partial(solver.refine, 4), partial(solver.propagate, (1,))]
            else:
                steps = [search, partial(solver.refine, 3)] * 2
            for step in steps:
                flows = list(pool.map(step, (flows, flows), (0, 1)))
    return median(flows[0], 3), median(flows[1], 3)


def fill_gaps(flow: Array, trusted: Mask) -> Array:
    """Give wide areas that have no match the motion of their surroundings, in place of guesses."""
    weight = trusted.astype(np.float32)
    gaps = ~trusted & (blur(weight, 8) < 0.15)
    known, total = np.zeros_like(flow), np.full(weight.shape, 1e-12, np.float32)
    for sigma in 6, 24, 96:  # Each wider average counts only where the narrower has nothing.
        share = np.float32(sigma**-4)
        known += blur(flow * weight[..., None], sigma) * share
        total += blur(weight, sigma) * share
    return np.where(gaps[..., None], known / total[..., None], flow)


def polish(views: tuple[View, View], flow: Array, trust: Array) -> Array:
    """Refine a flow that was found at a smaller size. `trust` has the views' size."""
    flow = resize_flow(flow, trust.shape)
    (first, second), noise = comparable(views, flow, trust)
    return refine(first.colors, second.colors, trust, flow, noise, 1)
