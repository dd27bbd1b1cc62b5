"""Stage 2: descend on the frozen U-Net, with no call to the ISP."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from isptune.capture import Sample, Window
from isptune.config.parameter import Params
from isptune.config.unet import UnetOptions
from isptune.errors import IsptuneError
from isptune.lazy import Lazy
from isptune.objectives.objective import MetricOptions, Objective, differentiable, metric, needs_frames
from isptune.progress import progress
from isptune.proxies.unet.inputs import channels_first, phase, random_patch, region, tiles, whole
from isptune.proxies.unet.model import Proxy
from isptune.space import Space, Vector
from isptune.training import Batch, mixed_precision, seeded
from isptune.training.pool import Pool

LEAST_SIDE = 64
"""A descent looks at patches of the training size, but LPIPS needs this many pixels."""
SCORED = 64
"""The descents' results are ranked, and promised a loss, on so many of the samples."""
RANKED_PATCHES = 32
NOTED = 20
"""The steps of a descent that are kept for its curve and its timelapse."""
STARTS, SCREENED = 4, 16
"""The usual number of descents, and the random settings that are scored for each."""
COARSE = 16
"""An axis with no more values than this is too coarse to be treated as continuous to the end."""
ROUNDS = 8
"""The most moves along coarse axes after the descents."""
PULL, PULL_WITH_TREND = 0.5, 0.15
"""The share of the loss that a corner of found ranges has to gain over their centre. A prediction lacks what
the proxy cannot foresee, and so looks better than the real picture, the more so the further out it lies."""
STEP_PIXELS = {"cpu": 2**16, "cuda": 2**21}
"""Settings share a forward pass up to this many pixels: what fits a CPU's cache, or fills a GPU."""


def _wanted(sample: Sample, part: Window) -> Batch:
    if sample.target is None:
        raise IsptuneError(f"{sample.name} has no target image for the U-Net's output to be compared with")
    mask = np.ones(part[2:], bool) if sample.mask is None else sample.mask[part.slices]
    return {
        "target": torch.tensor(channels_first(sample.target[part.slices])),
        "mask": torch.tensor(mask[None], dtype=torch.float32),
    }


@dataclass(frozen=True)
class Goal:
    """What the proxy's pictures are judged on, and by which metrics."""

    samples: Sequence[Sample]
    weights: Mapping[str, float]
    metric_options: MetricOptions

    @property
    def scored(self) -> list[int]:
        return np.unique(np.linspace(0, len(self.samples) - 1, SCORED, dtype=int)).tolist()

    def promises(self, proxy: Proxy, settings: Sequence[Params]) -> Iterator[dict[str, float]]:
        """The `loss` of the proxy's images at each setting, and their `psnr` where there are targets."""
        samples = [self.samples[index] for index in self.scored]
        objective = Objective(self.weights, samples, self.metric_options)
        for params in settings:
            images = [proxy.render(sample, params) for sample in samples]
            psnr = {} if samples[0].target is None else {"psnr": metric("psnr", samples).score(images)}
            yield {"loss": objective(images).loss} | psnr


class _Patches:
    """What a descent looks at where the loss compares pixels: patches of every sample in turn."""

    def __init__(self, proxy: Proxy, goal: Goal, options: UnetOptions, seed: int) -> None:
        self.rng, self.size = np.random.default_rng(seed), options.descent_batch
        self.compare = differentiable(goal.weights, goal.metric_options)
        parts = [(index, part) for index, sample in enumerate(goal.samples) for part in tiles(sample)]

        def tile(number: int) -> Batch:
            sample, part = goal.samples[parts[number][0]], parts[number][1]
            return {"image": proxy.planes(sample, part), **_wanted(sample, part)}

        self.stream = Pool(Lazy(len(parts), tile), options.pool_mb * 2**20, proxy.device).shuffled(seed, 1, 0)
        self.side = min(max(options.patch, LEAST_SIDE), *(min(part[2:]) for _, part in parts))
        self.fixed = [batch for _ in range(0, RANKED_PATCHES, self.size) for batch in self.draw()]
        self.starts = STARTS if proxy.ranges.centre is None else 1
        self.steps = max(200, -(-len(parts) // self.size))

    def draw(self) -> Iterator[Batch]:
        """The batches of one step."""
        patches = [random_patch(tile, self.rng, self.side) for tile in islice(self.stream, self.size)]
        yield {name: torch.stack([patch[name] for patch in patches]) for name in patches[0]}

    def loss(self, output: Tensor, batch: Batch) -> Tensor:
        return self.compare(output, batch["target"], batch["mask"])


class _Frames:
    """What a descent looks at where the loss is a detector's: whole frames, one at a time."""

    starts, steps = 1, 60

    def __init__(self, proxy: Proxy, goal: Goal, options: UnetOptions, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.proxy, self.samples, self.size = proxy, goal.samples, options.descent_batch
        others = {name: weight for name, weight in goal.weights.items() if not needs_frames(name)}
        self.compare = differentiable(others, goal.metric_options) if others else None
        own = {name: weight for name, weight in goal.weights.items() if name not in others}
        self.objective = Objective(own, self.samples, goal.metric_options)
        self.fixed = Lazy(len(goal.scored), lambda number: self._batch(goal.scored[number]))
        self.order = (index for _ in count() for index in rng.permutation(len(self.samples)).tolist())

    def _batch(self, index: int) -> Batch:
        sample = self.samples[index]
        batch = {"image": self.proxy.planes(sample, whole(sample)), "at": torch.tensor(index)}
        batch |= _wanted(sample, Window(0, 0, *region(sample)[2:])) if self.compare else {}
        return {name: x[None].to(self.proxy.device) for name, x in batch.items()}

    def draw(self) -> Iterator[Batch]:
        return map(self._batch, islice(self.order, self.size))

    def loss(self, output: Tensor, batch: Batch) -> Tensor:
        index, metrics = int(batch["at"]), self.objective.metrics
        dy, dx = phase(self.samples[index])
        output = output[..., dy:, dx:]
        loss = self.compare(output, batch["target"], batch["mask"]) if self.compare else output.new_zeros(())
        for name, weight in self.objective.weights.items():
            loss = loss + weight * metrics[name].frame_loss(index, output[0]).to(loss.device)
        return loss


class _Search:
    def __init__(self, proxy: Proxy, goal: Goal, options: UnetOptions, seed: int) -> None:
        self.proxy, self.space, self.ranges, self.options = proxy, proxy.space, proxy.ranges, options
        self.coarse = self.space.unordered | ((self.space.levels > 0) & (self.space.levels <= COARSE))
        self.rng, self.pull = np.random.default_rng(seed), PULL_WITH_TREND if proxy.trend else PULL
        kind = _Frames if any(map(needs_frames, goal.weights)) else _Patches
        self.views = kind(proxy, goal, options, seed)

    def _losses(self, points: Tensor, batch: Batch) -> Iterator[Tensor]:
        """The objective at each point, a few points at a time."""
        for some in points.split(max(1, STEP_PIXELS[points.device.type] // batch["image"][:, 0].numel())):
            with mixed_precision(points.device, self.options.precision):
                outputs = self.proxy.predict(batch["image"], some)
            losses = [self.views.loss(output, batch) for output in outputs]
            yield torch.stack(losses) * (1 + self.pull * self._distances(some))

    def _distances(self, points: Tensor) -> Tensor:
        """Each point's mean squared distance from the centre, if there is one, in halves of the ranges.

        On a coarse axis, no value counts as further than 1.
        """
        if self.ranges.centre is None:
            return points.new_zeros(len(points))
        low, high, centre = points.new_tensor([self.ranges.low, self.ranges.high, self.ranges.centre])
        halves = 2 * (points - centre) / (high - low).clamp(min=1e-6)
        coarse = torch.tensor(self.coarse, device=points.device)
        return torch.where(coarse, halves.square().clamp(max=1), halves.square()).mean(dim=1)

    def _scores(self, settings: Sequence[Params], batches: int | None = None) -> list[float]:
        """The objective at each setting, all on the same patches."""
        points, fixed = self.proxy.points(settings), self.views.fixed[:batches]
        return torch.stack([torch.cat([*self._losses(points, batch)]) for batch in fixed]).mean(0).tolist()

    def ranked(self, settings: Sequence[Params], batches: int | None = None) -> list[Params]:
        """The distinct settings, best first."""
        settings = list({repr(params): params for params in settings}.values())
        scores = self._scores(settings, batches) if len(settings) > 1 else [0]
        return [settings[index] for index in np.argsort(scores, kind="stable")]

    def descend(self, starts: Sequence[Params], steps: int, held: bool) -> dict[int, list[Params]]:
        """Adam from each start. Returns where all are, snapped, after some numbers of steps and after all.

        With `held`, only the fine axes move.
        """
        points, path = self.proxy.points(starts).requires_grad_(), {0: [*starts]}
        noted = {*np.ceil(steps * np.linspace(0, 1, NOTED) ** 2)}
        low, high = points.new_tensor([self.ranges.low, self.ranges.high])
        adam = torch.optim.Adam([points], betas=(0.8, 0.99), eps=1e-12)
        moving = torch.tensor(~(self.coarse & held), device=points.device)
        with progress("descend on U-Net", steps, "step") as bar:
            for step in range(steps if moving.any() else 0):
                adam.zero_grad()
                for batch in self.views.draw():
                    for losses in self._losses(points, batch):
                        losses.sum().backward()
                assert points.grad is not None
                points.grad.nan_to_num_(0, 0, 0).mul_(moving)
                adam.param_groups[0]["lr"] = self.options.descent_rate * (1 - step / steps)
                before = points.detach().clone()
                adam.step()
                # Adam's steps are alike on all axes, so each is scaled to its range.
                points.detach().copy_(before.lerp(points.detach(), high - low).clamp(low, high))
                if self.space.constraints:
                    self._project(points.detach())
                if step + 1 in noted:
                    path[step + 1] = [*map(self._snapped, points.detach().cpu().numpy())]
                bar.update()
        return path

    def _snapped(self, point: Vector) -> Params:
        return self.space.decode(self.ranges.nearest(point))

    def _project(self, points: Tensor) -> None:
        """Move the axes that break a constraint to where they meet it, and leave the others between steps."""
        free = self.space.free.values()
        rounded = [[p.encode(p.decode(x)) for p, x in zip(free, row, strict=True)] for row in points.tolist()]
        repaired = self.proxy.points([self.space.decode(point) for point in points.cpu().numpy()])
        points.copy_(torch.where(repaired != points.new_tensor(rounded), repaired, points))

    def _neighbours(self, params: Params) -> Iterator[Params]:
        """One step along each coarse axis, and every other choice where choices have no order."""
        point = self.space.encode(params)
        for axis in np.flatnonzero(self.coarse).tolist():
            parameter = [*self.space.free.values()][axis]
            places = np.linspace(0, 1, parameter.levels)
            if parameter.range:
                values = parameter.range[0] + parameter.spacing * np.arange(parameter.levels)
                places = np.array([parameter.encode(value) for value in values])
            distance = np.abs(np.arange(len(places)) - np.abs(places - point[axis]).argmin())
            for place in places[distance > 0 if parameter.unordered else distance == 1]:
                yield self._snapped(np.where(np.arange(len(point)) == axis, place, point))

    def run(self) -> tuple[list[Params], list[dict[str, Any]]]:
        """The results of the descents, best first; and the `step`, `loss` and `params` along the best."""
        starts = self.options.starts or self.views.starts
        steps = self.options.descent_steps or self.views.steps
        screened = SCREENED * starts if self.options.starts or starts > 1 else 0
        drawn = [self.ranges.sample(self.space, self.rng) for _ in range(screened)]
        usual = self._snapped(np.array(self.ranges.centre or self.space.origin))
        paths = self.descend(self.ranked([usual, *drawn], batches=2)[:starts], steps, held=False)
        ends = self.ranked(paths[steps])
        path = [settings[paths[steps].index(ends[0])] for settings in paths.values()]
        rows = zip(paths, self._scores(path, batches=4), path, strict=True)
        descent = [{"step": step, "loss": loss, "params": params} for step, loss, params in rows]
        # Snapping loses what lay between two steps, and a gradient cannot cross from one choice to another.
        for _ in range(ROUNDS if self.coarse.any() else 0):
            before = ends[0]
            near = self.ranked([before, *self._neighbours(before)])[: starts + 1]
            *_, moved = self.descend(near, steps // 4, held=True).values()
            ends = self.ranked([*ends, *near, *moved])[:starts]
            if (self.space.encode(ends[0]) == self.space.encode(before))[self.coarse].all():
                break
        return ends, descent


def optimize_proxy(
    proxy_file: Path,
    samples: Sequence[Sample],
    space: Space,
    weights: Mapping[str, float],
    metric_options: MetricOptions,
    options: UnetOptions,
    seed: int,
) -> dict[str, Any]:
    """The best valid setting by the proxy, as `params`, and the `descent` that led there.

    It is `promised` a `loss` and a `psnr` on the `samples` at the positions given under that key.
    """
    proxy = Proxy(proxy_file, space, options.device)
    goal = Goal(samples, weights, metric_options)
    with seeded(seed):
        ends, descent = _Search(proxy, goal, options, seed).run()
    params, promised = min(zip(ends, goal.promises(proxy, ends), strict=True), key=lambda end: end[1]["loss"])
    return {"params": params, "promised": promised, "samples": goal.scored, "descent": descent}
