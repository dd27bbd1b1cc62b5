"""Stage 1: fit the U-Net to an ISP's outputs at random settings."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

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
from isptune.space import Space
from isptune.training import Batch, Example, Task, is_leader, seeded, train

Renders = Sequence[tuple[Sample, Params, Image]]
"""The ISP's output for a sample's region at a setting. Read in order, and in runs of neighbours."""
LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"l1": functional.l1_loss, "mse": functional.mse_loss}
PROXY_FILE = "proxy.safetensors"
SURVEYED = 61
"""Examples from which the data's scale is taken."""


@lru_cache(16)
def _planes(sample: Sample, part: Window, outputs: int, skip: bool) -> Image:
    """Kept, since setting after setting is rendered on the same crops."""
    return network_input(sample, part, outputs, skip)


def _examples(
    renders: Renders, parts: list[tuple[int, Window]], space: Space, ranges: Ranges, skip: bool
) -> Lazy[Example]:
    """Tiles of renders, made when they are asked for."""
    conditions = Conditions(space, ranges)

    def example(position: int) -> Example:
        index, part = parts[position]
        sample, params, image = renders[index]
        output = channels_first(image[part.slices])
        return {
            "image": _planes(sample, part, len(output), skip),
            "setting": conditions(torch.tensor(space.encode(params))),
            "output": output,
        }

    return Lazy(len(parts), example)


def _survey(renders: Renders) -> tuple[dict[str, list[tuple[int, Window]]], bool]:
    """The tiles of each setting, and whether the captures are mosaics."""
    parts: dict[str, list[tuple[int, Window]]] = {}
    kinds: dict[tuple[bool, int, int], str] = {}
    for index in range(len(renders)):
        sample, params, image = renders[index]
        if not sample.capture.image.size:
            raise IsptuneError(
                "method: the U-Net needs input images, and a live camera has none; use `kernel`"
            )
        kinds[sample.capture.raw is not None, sample.capture.image.ndim, image.ndim] = sample.name
        parts.setdefault(repr(params), []).extend((index, part) for part in tiles(sample))
    if len(kinds) > 1:
        names = " and ".join(kinds.values())
        raise IsptuneError(f"method: one U-Net cannot take a mix of RAW, grey and RGB images, as in {names}")
    if len(parts) < 2:
        raise IsptuneError(f"renders: the U-Net needs at least 2 settings that rendered, not {len(parts)}")
    return parts, next(iter(kinds))[0]


def _network(examples: Lazy[Example], packed: bool, options: UnetOptions) -> Unet:
    """A new network, scaled to the data so that its inputs and what it predicts are of unit size."""
    some = examples[:: len(examples) // SURVEYED + 1]
    outputs = len(some[0]["output"])
    mean = np.mean([example["image"].mean() for example in some])
    spread = np.mean([np.square(example["image"] - mean).mean() for example in some]) ** 0.5
    starts = (example["image"][:outputs] if options.skip else mean for example in some)
    change = np.mean([np.square(e["output"] - x).mean() for e, x in zip(some, starts, strict=True)]) ** 0.5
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
) -> tuple[Unet, Task]:
    """A new network, and the task that trains it."""
    by_setting, packed = _survey(renders)
    # Whole settings are held out, because stage 2 asks about new settings of the same crops. Never the
    # first, which is the ISP's default: what the proxy promises counts only in comparison with that.
    count = min(int(np.ceil(options.validation_share * len(by_setting))), len(by_setting) - 1)
    held = set(np.random.default_rng(seed).permutation(list(by_setting)[1:])[:count])
    trained = sorted(part for key, parts in by_setting.items() if key not in held for part in parts)
    checked = sorted(part for key in held for part in by_setting[key])
    examples, validation = (
        _examples(renders, parts, space, ranges, options.skip) for parts in (trained, checked)
    )
    side = min(options.patch, *(min(part[2:]) for _, part in trained))
    with seeded(seed):
        network = _network(examples, packed, options)
    return network, Task(
        examples,
        validation,
        forward=lambda model, batch: model(batch["image"], batch["setting"]),
        loss=lambda output, batch: LOSSES[options.loss](_saturated(output, batch["output"]), batch["output"]),
        augment=partial(random_patch, side=side),
        scores=_psnr,
        capturable=True,
    )


def fit_proxy(
    renders: Renders,
    space: Space,
    options: UnetOptions,
    folder: Path,
    seed: int,
    ranges: Ranges | None = None,
) -> dict[str, Any]:
    """Train a proxy for settings within `ranges`, or for all, and leave it in `folder`.

    Returns the history, whose PSNR is against the ISP's output.
    """
    ranges = ranges or Ranges.whole(space)
    network, task = prepare(renders, space, ranges, options, seed)
    history = train(network, task, options, folder, seed, "train U-Net")
    if is_leader():
        save_proxy(folder / PROXY_FILE, network, space, ranges)
    return history | {"weights": sum(weight.numel() for weight in network.parameters())}
