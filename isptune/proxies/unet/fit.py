"""Stage 1: fit the U-Net to an ISP's outputs at random settings."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import ceil, prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from isptune.capture import Image, Sample, Window
from isptune.config.parameter import Params
from isptune.config.unet import UnetOptions
from isptune.errors import IsptuneError
from isptune.lazy import Lazy
from isptune.proxies.ranges import Ranges
from isptune.proxies.unet.inputs import Conditions, channels_first, network_input, random_patch, tiles
from isptune.proxies.unet.model import save_proxy
from isptune.proxies.unet.network import Shape, Unet
from isptune.proxies.unet.trend import Trend, fit_trend, trend_key, with_trend
from isptune.space import Space
from isptune.training import Batch, Example, Task, is_leader, seeded, train

Renders = Sequence[tuple[Sample, Params, Image]]
"""The ISP's output for a sample's region at a setting. Read in order, and in runs of neighbours."""
LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"l1": functional.l1_loss, "mse": functional.mse_loss}
PROXY_FILE = "proxy.safetensors"
SURVEYED = 31
"""Examples from which the data's scale is taken."""


class _Setting(NamedTuple):
    params: Params
    conditions: Tensor
    renders: dict[str, int]
    """The position of its render of each crop, by `trend_key`."""


class _Part(NamedTuple):
    """A tile of a render."""

    position: int
    window: Window
    setting: int


@lru_cache(16)
def _planes(sample: Sample, part: Window, outputs: int, skip: bool) -> Tensor:
    """Kept, since setting after setting is rendered on the same crops."""
    return torch.from_numpy(network_input(sample, part, outputs, skip))


def _survey(renders: Renders, space: Space, ranges: Ranges) -> tuple[list[_Setting], list[_Part]]:
    conditions, settings, numbers, parts = Conditions(space, ranges), list[_Setting](), dict[str, int](), []
    kinds: dict[tuple[bool, int, int], str] = {}
    for position, (sample, params, image) in enumerate(renders):
        kinds[sample.capture.raw is not None, sample.capture.image.ndim, image.ndim] = sample.name
        if (number := numbers.setdefault(repr(params), len(settings))) == len(settings):
            settings.append(_Setting(params, conditions(torch.tensor(space.encode(params))), {}))
        settings[number].renders[trend_key(sample)] = position
        parts += [_Part(position, window, number) for window in tiles(sample)]
    if len(kinds) > 1:
        names = " and ".join(kinds.values())
        raise IsptuneError(f"method: one U-Net cannot take a mix of RAW, grey and RGB images, as in {names}")
    if len(settings) < 2:
        raise IsptuneError(f"renders: the U-Net needs at least 2 settings that rendered, not {len(settings)}")
    return settings, parts


def _network(examples: Lazy[Example], packed: bool, options: UnetOptions) -> Unet:
    """A new network, scaled to the data so that its inputs and what it predicts are of unit size."""
    some = examples[:: len(examples) // SURVEYED + 1]
    outputs = len(some[0]["output"])
    mean = float(np.mean([example["image"].mean() for example in some]))
    spread = np.mean([(example["image"] - mean).square().mean() for example in some]) ** 0.5
    starts = (example["image"][:outputs] if options.skip else mean for example in some)
    change = np.mean([(e["output"] - x).square().mean() for e, x in zip(some, starts, strict=True)]) ** 0.5
    shape = Shape(
        inputs=len(some[0]["image"]),
        outputs=outputs,
        conditions=len(some[0]["setting"]),
        packed=packed or options.pack,
        **options.model_dump(include={"width", "levels", "skip", "modulate"}),
    )
    return Unet(shape, mean, max(spread, 1e-3), max(change, 1e-3))


def _saturated(output: Tensor, wanted: Tensor) -> Tensor:
    """Clip where the ISP clipped, so that the network need not learn to; elsewhere keep the gradient."""
    return torch.where(
        wanted >= 1, output.clamp(max=1), torch.where(wanted <= 0, output.clamp(min=0), output)
    )


def _psnr(output: Tensor, batch: Batch) -> dict[str, Tensor]:
    error = (output.clamp(0, 1) - batch["output"]).square().mean(dim=(1, 2, 3))
    return {"psnr": -10 * error.clamp(min=1e-10).log10().mean()}


def prepare(
    renders: Renders, space: Space, ranges: Ranges, options: UnetOptions, seed: int
) -> tuple[Unet, Task, Trend | None, list[Params]]:
    """A new network, the task that trains it, any trend, and the settings that are held out."""
    settings, parts = _survey(renders, space, ranges)
    # Whole settings are held out, because stage 2 asks about new settings of the same crops. Never the
    # first, which is the ISP's default: what the proxy promises counts only in comparison with that.
    count = min(ceil(options.validation_share * len(settings)), len(settings) - 1)
    held = np.random.default_rng(seed).permutation(range(1, len(settings)))[:count].tolist()
    trained = sorted({*range(len(settings))} - {*held})
    trend, leverages, crops = None, {}, settings[0].renders.keys()
    # Only ranges that were found are narrow enough for a polynomial.
    if (
        ranges.centre
        and options.skip
        and len(trained) > 1
        and all(s.renders.keys() == crops for s in settings)
    ):
        trend, weights = fit_trend(
            torch.stack([settings[number].conditions for number in trained]),
            lambda row, key: torch.tensor(channels_first(renders[settings[trained[row]].renders[key]][2])),
            [*crops],
            options.pool_mb * 2**20,
        )
        leverages = dict(zip(trained, weights, strict=True))

    def example(own: list[_Part], index: int) -> Example:
        position, window, number = own[index]
        sample, _, image = renders[position]
        output, conditions = torch.tensor(channels_first(image[window.slices])), settings[number].conditions
        planes = _planes(sample, window, len(output), options.skip)
        if trend:
            images = trend.images[trend_key(sample)][..., *window.slices]
            fitted = torch.tensordot(trend.values(conditions), images, 1)
            # The trend as it would be without this render, since it has none of a new setting either.
            planes = with_trend(planes, output + (fitted - output) / (1 - leverages.get(number, 0)))
        return {"image": planes, "setting": conditions, "output": output}

    sides = ([part for part in parts if part.setting in numbers] for numbers in ({*trained}, {*held}))
    examples, validation = (Lazy(len(own), partial(example, own)) for own in sides)
    side = min(options.patch, *(min(part.window[2:]) for part in parts))
    with seeded(seed):
        network = _network(examples, renders[0][0].capture.raw is not None, options)
    if trend:
        network.silence()
    task = Task(
        examples,
        validation,
        forward=lambda model, batch: model(batch["image"], batch["setting"]),
        loss=lambda output, batch: LOSSES[options.loss](_saturated(output, batch["output"]), batch["output"]),
        augment=partial(random_patch, side=side),
        scores=_psnr,
        capturable=True,
        views=prod(parts[0].window[2:]) // side**2,
    )
    return network, task, trend, [settings[number].params for number in held]


def fit_proxy(
    renders: Renders,
    space: Space,
    options: UnetOptions,
    folder: Path,
    seed: int,
    ranges: Ranges | None = None,
) -> dict[str, Any]:
    """Train a proxy for settings within `ranges`, or for all, and leave it in `folder`.

    Returns the history, whose PSNR is against the ISP's output, and two settings that are `unseen` by it.
    """
    ranges = ranges or Ranges.whole(space)
    network, task, trend, held = prepare(renders, space, ranges, options, seed)
    history = train(network, task, options, folder, seed, "train U-Net")
    if is_leader():
        save_proxy(folder / PROXY_FILE, network, space, ranges, trend)
    return history | {"weights": sum(weight.numel() for weight in network.parameters()), "unseen": held[:2]}
