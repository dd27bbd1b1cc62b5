"""Stage 2: descend on the frozen U-Net, with no call to the ISP."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice
from math import prod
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
from isptune.proxies.unet.inputs import channels_first, phase, random_patch, region, tiles
from isptune.proxies.unet.model import Proxy
from isptune.space import Space
from isptune.training import Batch, choose_device, mixed_precision, seeded
from isptune.training.stepper import collate

SIDES = 64, 256
"""A descent looks at patches of the training size, within these bounds. LPIPS needs the lower one."""
GROUP_SAMPLES, GROUP_PIXELS = 64, 2**24
"""What is held in memory at once. The descents see one such group, drawn at random."""
STARTS, SCREENED = 4, 16
"""The usual number of descents, and the random settings that are scored for each."""
COARSE = 16
"""An axis with no more values than this is too coarse to be treated as continuous to the end."""
ROUNDS = 8
"""The most moves along coarse axes after the descents."""
PULL = 0.5
"""The share of the loss that a corner of found ranges has to gain over their centre. With dozens of axes no
render lies near a corner, and a free descent runs there on the network's errors."""
STEP_PIXELS = {"cpu": 2**16, "cuda": 2**21}
"""Settings share a forward pass up to this many pixels: what fits a CPU's cache, or fills a GPU."""


def _groups(samples: Iterable[Sample]) -> Iterator[list[Sample]]:
    group: list[Sample] = []
    for sample in samples:
        group.append(sample)
        if len(group) == GROUP_SAMPLES or sum(prod(region(s)[2:]) for s in group) >= GROUP_PIXELS:
            yield group
            group = []
    if group:
        yield group


def _wanted(sample: Sample, part: Window) -> Batch:
    if sample.target is None:
        raise IsptuneError(f"{sample.name} has no target image for the U-Net's output to be compared with")
    mask = np.ones(part[2:], bool) if sample.mask is None else sample.mask[part.slices]
    return {
        "target": torch.tensor(channels_first(sample.target[part.slices])),
        "mask": torch.tensor(mask[None], dtype=torch.float32),
    }


@dataclass(frozen=True)
class _Goal:
    """What the proxy's pictures are judged on, and by which metrics."""

    samples: Sequence[Sample]
    weights: Mapping[str, float]
    metric_options: MetricOptions

    @property
    def needs_frames(self) -> bool:
        return any(map(needs_frames, self.weights))


def _promises(proxy: Proxy, goal: _Goal, settings: Sequence[Params]) -> list[dict[str, float]]:
    """The `loss` of the proxy's images at each setting, and their `psnr` where there are targets."""
    samples = goal.samples
    names = ["loss"] if samples[0].target is None else ["loss", "psnr"]
    sums = np.zeros((len(settings), len(names)))
    for group in [samples] if goal.needs_frames else _groups(samples):
        objective = Objective(goal.weights, group, goal.metric_options)
        others = [metric(n, group) for n in names[1:]]
        for row, params in zip(sums, settings, strict=True):
            images = [proxy.render(sample, params) for sample in group]
            row += np.multiply(
                [objective(images).loss, *(other.score(images) for other in others)], len(group)
            )
    return [dict(zip(names, row, strict=True)) for row in (sums / len(samples)).tolist()]


class _Patches:
    """What a descent looks at where the loss compares pixels: patches of one group of samples."""

    starts = STARTS

    def __init__(self, proxy: Proxy, goal: _Goal, options: UnetOptions, rng: np.random.Generator) -> None:
        self.proxy, self.rng, self.size = proxy, rng, options.descent_batch
        self.compare = differentiable(goal.weights, goal.metric_options)
        chosen = next(_groups(goal.samples[index] for index in rng.permutation(len(goal.samples)).tolist()))
        parts = [(sample, part) for sample in chosen for part in tiles(sample)]
        self.tiles = [self._tile(*parts[index]) for index in rng.permutation(len(parts))]
        self.masked = any(sample.mask is not None for sample in chosen)
        self.side = min(int(np.clip(options.patch, *SIDES)), *(min(part[2:]) for _, part in parts))
        self.fixed = [self._batch(self.tiles[at : at + self.size]) for at in range(0, len(parts), self.size)]

    def _tile(self, sample: Sample, part: Window) -> Batch:
        return {"image": self.proxy.planes(sample, part), **_wanted(sample, part)}

    def _batch(self, examples: Sequence[Batch]) -> Batch:
        batch = collate([random_patch(example, self.rng, self.side) for example in examples])
        return {name: tensor.to(self.proxy.device) for name, tensor in batch.items()}

    def draw(self) -> Iterator[Batch]:
        """The batches of one step."""
        yield self._batch([self.tiles[index] for index in self.rng.permutation(len(self.tiles))[: self.size]])

    def loss(self, output: Tensor, batch: Batch) -> Tensor:
        return self.compare(output, batch["target"], batch["mask"] if self.masked else None)


class _Frames:
    """What a descent looks at where the loss is a detector's: whole frames, one at a time."""

    starts = 1

    def __init__(self, proxy: Proxy, goal: _Goal, options: UnetOptions, rng: np.random.Generator) -> None:
        self.proxy, self.samples, self.size = proxy, goal.samples, options.descent_batch
        others = {name: weight for name, weight in goal.weights.items() if not needs_frames(name)}
        self.compare = differentiable(others, goal.metric_options) if others else None
        own = {name: weight for name, weight in goal.weights.items() if name not in others}
        self.objective = Objective(own, self.samples, goal.metric_options)
        self.fixed = Lazy(len(self.samples), self._batch)
        self.order = (index for _ in count() for index in rng.permutation(len(self.samples)).tolist())

    def _batch(self, index: int) -> Batch:
        sample = self.samples[index]
        (dy, dx), (_, _, height, width) = phase(sample), region(sample)
        batch = {"image": self.proxy.planes(sample, Window(-dy, -dx, height + dy, width + dx))}
        batch |= _wanted(sample, Window(0, 0, height, width)) if self.compare else {}
        return {name: x[None].to(self.proxy.device) for name, x in batch.items()} | {
            "at": torch.tensor(index)
        }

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
    def __init__(self, proxy: Proxy, goal: _Goal, options: UnetOptions, seed: int, bar: Any) -> None:
        self.proxy, self.space, self.options, self.bar = proxy, proxy.space, options, bar
        self.ranges = proxy.ranges
        self.coarse = self.space.unordered | ((self.space.levels > 0) & (self.space.levels <= COARSE))
        self.rng = np.random.default_rng(seed)
        self.views = (_Frames if goal.needs_frames else _Patches)(proxy, goal, options, self.rng)

    def _losses(self, points: Tensor, batch: Batch) -> Iterator[Tensor]:
        """The objective at each point, a few points at a time."""
        image = batch["image"]
        for some in points.split(max(1, STEP_PIXELS[points.device.type] // image[:, 0].numel())):
            settings = self.proxy.conditions(some).repeat_interleave(len(image), dim=0)
            with mixed_precision(points.device, self.options.precision):
                outputs = self.proxy.network(image.repeat(len(some), 1, 1, 1), settings).clamp(0, 1)
            losses = [self.views.loss(output, batch) for output in outputs.split(len(image))]
            yield torch.stack(losses) * (1 + PULL * self._distances(some))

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

    def _points(self, settings: Sequence[Params]) -> Tensor:
        return torch.tensor(np.array([self.space.encode(params) for params in settings])).to(
            self.proxy.device
        )

    def ranked(self, settings: Sequence[Params], batches: int | None = None) -> list[Params]:
        """The distinct settings, best first, all judged on the same patches."""
        settings = list({repr(params): params for params in settings}.values())
        if len(settings) == 1:
            return settings
        points, fixed = self._points(settings), self.views.fixed[:batches]
        total = sum(len(batch["image"]) * torch.cat([*self._losses(points, batch)]) for batch in fixed)
        return [settings[index] for index in torch.as_tensor(total).argsort(stable=True).tolist()]

    def descend(self, starts: Sequence[Params], steps: int, held: bool) -> list[Params]:
        """Adam from each start, then snapped. With `held`, only the fine axes move."""
        points = self._points(starts).requires_grad_()
        low, high = points.new_tensor([self.ranges.low, self.ranges.high])
        adam = torch.optim.Adam([points], betas=(0.8, 0.99), eps=1e-12)
        moving = torch.tensor(~(self.coarse & held), device=points.device)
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
            self.bar.update()
        return self._decoded(points)

    def _decoded(self, points: Tensor) -> list[Params]:
        return [self.space.decode(self.ranges.nearest(point)) for point in points.detach().cpu().numpy()]

    def _project(self, points: Tensor) -> None:
        """Move the axes that break a constraint to where they meet it, and leave the others between steps."""
        free = self.space.free.values()
        rounded = [[p.encode(p.decode(x)) for p, x in zip(free, row, strict=True)] for row in points.tolist()]
        repaired = self._points([self.space.decode(point) for point in points.cpu().numpy()])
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
                yield self.space.decode(
                    self.ranges.nearest(np.where(np.arange(len(point)) == axis, place, point))
                )

    def run(self) -> list[Params]:
        """The results of the descents, best first."""
        starts, steps = self.options.starts or self.views.starts, self.options.descent_steps
        screened = SCREENED * starts if self.options.starts or starts > 1 else 0
        drawn = [self.ranges.sample(self.space, self.rng) for _ in range(screened)]
        usual = self.space.decode(self.ranges.nearest(np.array(self.ranges.centre or self.space.origin)))
        ends = self.descend(self.ranked([usual, *drawn], batches=2)[:starts], steps, held=False)
        ends = self.ranked(ends)
        # Snapping loses what lay between two steps, and a gradient cannot cross from one choice to another.
        for _ in range(ROUNDS if self.coarse.any() else 0):
            before = ends[0]
            near = self.ranked([before, *self._neighbours(before)])[: starts + 1]
            ends = self.ranked([*ends, *near, *self.descend(near, steps // 3, held=True)])[:starts]
            if (self.space.encode(ends[0]) == self.space.encode(before))[self.coarse].all():
                break
        return ends


def optimize_proxy(
    proxy_file: Path,
    samples: Sequence[Sample],
    space: Space,
    weights: Mapping[str, float],
    metric_options: MetricOptions,
    options: UnetOptions,
    seed: int,
) -> dict[str, Any]:
    """The best valid setting by the proxy, as `params`; the `loss` and `psnr` that it `promised` for them on
    `samples`; and the other descents' results, as `candidates` with the same two keys."""
    proxy = Proxy(proxy_file, space, choose_device(options.device))
    goal = _Goal(samples, weights, metric_options)
    with seeded(seed), progress("descend on U-Net", options.descent_steps * (3 + ROUNDS) // 3, "step") as bar:
        ends = _Search(proxy, goal, options, seed, bar).run()
    promises = _promises(proxy, goal, ends)
    order = np.argsort([promise["loss"] for promise in promises], kind="stable")
    best, *others = ({"params": ends[index], "promised": promises[index]} for index in order)
    return best | {"candidates": others}


def predict_losses(
    proxy_file: Path,
    samples: Sequence[Sample],
    space: Space,
    weights: Mapping[str, float],
    metric_options: MetricOptions,
    settings: Sequence[Params],
    device: str = "auto",
) -> list[float | None]:
    """The objective that the proxy expects of each setting, or None outside its ranges."""
    proxy = Proxy(proxy_file, space, choose_device(device))
    promises = _promises(proxy, _Goal(samples, weights, metric_options), settings)
    known = (proxy.ranges.holds(space.encode(params)) for params in settings)
    return [promise["loss"] if inside else None for promise, inside in zip(promises, known, strict=True)]
