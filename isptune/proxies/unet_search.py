"""Stage 2: descend on the frozen U-Net, with no call to the ISP."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from isptune.capture import Sample, Window
from isptune.config.parameter import Params
from isptune.config.unet import UnetOptions
from isptune.objectives.objective import MetricOptions, Objective, differentiable, metric
from isptune.progress import progress
from isptune.proxies.unet_inputs import channels_first, random_patch, tiles
from isptune.proxies.unet_model import Proxy
from isptune.space import Space
from isptune.training import Batch, choose_device, mixed_precision, seeded
from isptune.training.stepper import collate

SIDE = 256
"""The largest patch that a descent looks at."""
MAX_TILES = 64
"""Tuning crops beyond this many are sampled."""
SCREENED = 16
"""Random settings that are scored for each start."""
STEP_PIXELS = {"cpu": 2**16, "cuda": 2**21}
"""Settings share a forward pass up to this many pixels: what fits a CPU's cache, or fills a GPU."""


class _Search:
    def __init__(
        self,
        proxy: Proxy,
        samples: Sequence[Sample],
        weights: Mapping[str, float],
        metric_options: MetricOptions,
        options: UnetOptions,
        seed: int,
    ) -> None:
        self.proxy, self.space, self.options = proxy, proxy.space, options
        self.rng = np.random.default_rng(seed)
        self.loss = differentiable(weights, metric_options)
        parts = [(sample, part) for sample in samples for part in tiles(sample)]
        chosen = [parts[index] for index in self.rng.permutation(len(parts))[:MAX_TILES]]
        self.tiles = [self._tile(sample, part) for sample, part in chosen]
        self.masked = any(sample.mask is not None for sample in samples)
        self.side = min(SIDE, *(min(part[2:]) for _, part in chosen))
        size = options.descent_batch
        self.fixed = [self._batch(self.tiles[at : at + size]) for at in range(0, len(self.tiles), size)]

    def _tile(self, sample: Sample, part: Window) -> Batch:
        assert sample.target is not None
        mask = np.ones(part[2:], bool) if sample.mask is None else sample.mask[part.slices]
        return {
            "image": self.proxy.planes(sample, part),
            "target": torch.tensor(channels_first(sample.target[part.slices])),
            "mask": torch.tensor(mask[None], dtype=torch.float32),
        }

    def _batch(self, examples: Sequence[Batch]) -> Batch:
        batch = collate([random_patch(example, self.rng, self.side) for example in examples])
        return {name: tensor.to(self.proxy.device) for name, tensor in batch.items()}

    def _losses(self, points: Tensor, batch: Batch) -> Iterator[Tensor]:
        """The objective at each point, a few points at a time."""
        image, mask = batch["image"], batch["mask"] if self.masked else None
        for some in points.split(max(1, STEP_PIXELS[points.device.type] // image[:, 0].numel())):
            settings = self.proxy.conditions(some).repeat_interleave(len(image), dim=0)
            with mixed_precision(points.device, self.options.precision):
                outputs = self.proxy.network(image.repeat(len(some), 1, 1, 1), settings).clamp(0, 1)
            yield torch.stack(
                [self.loss(output, batch["target"], mask) for output in outputs.split(len(image))]
            )

    def _points(self, settings: Sequence[Params]) -> Tensor:
        return torch.tensor(np.array([self.space.encode(params) for params in settings])).to(
            self.proxy.device
        )

    def ranked(self, settings: Sequence[Params], batches: int | None = None) -> list[Params]:
        """The distinct settings, best first, all judged on the same patches."""
        settings = list({repr(params): params for params in settings}.values())
        points = self._points(settings)
        total = sum(len(b["image"]) * torch.cat([*self._losses(points, b)]) for b in self.fixed[:batches])
        return [settings[index] for index in torch.as_tensor(total).argsort(stable=True).tolist()]

    def descend(self, starts: Sequence[Params], bar: Any) -> list[Params]:
        """Adam from each start. Coarse axes are snapped after two thirds, and the others then adapt to them."""
        points, steps = self._points(starts).requires_grad_(), self.options.descent_steps
        adam = torch.optim.Adam([points], betas=(0.8, 0.99), eps=1e-12)
        coarse = torch.tensor((self.space.levels > 0) & (self.space.levels <= 16), device=points.device)
        snapped = points.detach()
        for step in range(steps):
            picks = self.rng.permutation(len(self.tiles))[: self.options.descent_batch]
            adam.zero_grad()
            for losses in self._losses(points, self._batch([self.tiles[index] for index in picks])):
                losses.sum().backward()
            adam.param_groups[0]["lr"] = self.options.descent_rate * (1 - step / steps)
            adam.step()
            with torch.no_grad():
                points.nan_to_num_(0.5).clamp_(0, 1)
                if step == steps * 2 // 3:
                    snapped = self._points(self._decoded(points))
                if step >= steps * 2 // 3:
                    points.copy_(torch.where(coarse, snapped, points))
                if self.space.constraints:
                    self._project(points)
            bar.update()
        return self._decoded(points)

    def _decoded(self, points: Tensor) -> list[Params]:
        return [self.space.decode(point) for point in points.detach().cpu().numpy()]

    def _project(self, points: Tensor) -> None:
        """Move the axes that break a constraint to where they meet it, and leave the others between steps."""
        free = self.space.free.values()
        rounded = [[p.encode(p.decode(x)) for p, x in zip(free, row, strict=True)] for row in points.tolist()]
        repaired = self._points(self._decoded(points))
        points.copy_(torch.where(repaired != points.new_tensor(rounded), repaired, points))

    def polish(self, params: Params) -> Params:
        """Try each discrete parameter's neighbours, or all its choices where a gradient says nothing of them."""
        for axis, levels in enumerate(self.space.levels.tolist()):
            if 0 < levels <= 16 or self.space.unordered[axis]:
                point, places = self.space.encode(params), np.linspace(0, 1, levels)
                if not self.space.unordered[axis]:
                    places = places[np.abs(places - point[axis]) < 1.5 / (levels - 1)]
                moves = [self.space.decode(np.where(np.arange(len(point)) == axis, x, point)) for x in places]
                params = self.ranked([params, *moves])[0]
        return params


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
    objective, psnr = Objective(weights, samples, metric_options), metric("psnr", samples)
    proxy = Proxy(proxy_file, space, choose_device(options.device))
    with seeded(seed), progress("descend on U-Net", options.descent_steps, "step") as bar:
        search = _Search(proxy, samples, weights, metric_options, options, seed)
        drawn = [space.sample(search.rng) for _ in range(SCREENED * options.starts)]
        starts = search.ranked([space.defaults, *drawn], batches=2)[: options.starts]
        ends = search.ranked(search.descend(starts, bar))
        ends[0] = search.polish(ends[0])
    results = []
    for params in {repr(params): params for params in ends}.values():
        images = [proxy.render(sample, params) for sample in samples]
        promised = {"loss": objective(images).loss, "psnr": psnr.score(images)}
        results.append({"params": params, "promised": promised})
    best, *others = sorted(results, key=lambda result: result["promised"]["loss"])
    return best | {"candidates": others}


def predict_losses(
    proxy_file: Path,
    samples: Sequence[Sample],
    space: Space,
    weights: Mapping[str, float],
    metric_options: MetricOptions,
    settings: Sequence[Params],
) -> list[float]:
    """The objective that the proxy expects of each setting."""
    objective, proxy = Objective(weights, samples, metric_options), Proxy(proxy_file, space, choose_device())
    return [objective([proxy.render(sample, params) for sample in samples]).loss for params in settings]
