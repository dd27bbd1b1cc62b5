"""Train the U-Net with isptune's loop and with plain PyTorch, on the same renders.

    python benchmarks/unet.py [--isp bm3d|raw] [--paper] [--patch N] [--batch N] [--steps N] [--compile]

The plain version concatenates one plane per parameter, and keeps PyTorch's defaults: float32 (TF32 on a
GPU), NCHW and eager Adam. Both read their examples from the device's memory.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from isptune.capture import Capture, Sample
from isptune.config.unet import UnetOptions
from isptune.datasets.samples import Samples
from isptune.isps import BUILTIN
from isptune.proxies.ranges import Ranges
from isptune.proxies.unet.fit import prepare
from isptune.registry import lookup
from isptune.space import Space
from isptune.training import choose_device, train

UNTIMED = 10
"""Steps in which kernels are chosen or compiled."""


class PlainUnet(nn.Module):
    """The paper's network as one would first write it. It starts as the same function as `fast`."""

    def __init__(self, fast):
        super().__init__()
        self.shape, self.scales = fast.shape, (fast.mean.item(), fast.spread.item(), fast.change.item())
        self.down, self.up = (nn.ModuleList(map(self._level, levels)) for levels in (fast.down, fast.up))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(g.in_channels, g.out_channels, 2, 2) for g in fast.grow)
        self.last = nn.Conv2d(fast.last.in_channels, fast.last.out_channels, 1)
        self.grow.load_state_dict(fast.grow.state_dict())
        self.last.load_state_dict(fast.last.state_dict())

    @staticmethod
    def _level(fast):
        weight = fast.first.weight
        if fast.shift:
            weight = torch.cat([weight, fast.shift.weight[..., None, None].expand(-1, -1, 3, 3) / 9], dim=1)
        outputs, inputs = weight.shape[:2]
        first, second = nn.Conv2d(inputs, outputs, 3, padding=1), nn.Conv2d(outputs, outputs, 3, padding=1)
        first.load_state_dict({"weight": weight, "bias": fast.first.bias})
        second.load_state_dict(fast.second.state_dict())
        return nn.Sequential(first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True))

    def forward(self, image, setting):
        mean, spread, change = self.scales
        x = (image - mean) / spread
        if self.shape.packed:
            x = functional.pixel_unshuffle(x, 2)
        kept = []
        for level in self.down:
            x = functional.max_pool2d(x, 2) if kept else x
            x = level(torch.cat([x, setting[..., None, None].expand(-1, -1, *x.shape[2:])], dim=1))
            kept.append(x)
        for grow, level, across in zip(self.grow, self.up, kept[-2::-1], strict=True):
            x = level(torch.cat([grow(x), across], dim=1))
        x = functional.pixel_shuffle(self.last(x), 2) if self.shape.packed else self.last(x)
        return x * change + (image[:, : self.shape.outputs] if self.shape.skip else mean)


class Stopwatch:
    """Wraps a task's augmentation, and reads the clock as the first and the last timed step begin."""

    def __init__(self, augment, options, device):
        self.augment, self.calls, self.times, self.cuda = augment, 0, [], device.type == "cuda"
        self.marks = UNTIMED * options.batch, (options.steps - 1) * options.batch

    def __call__(self, example, rng):
        if self.calls in self.marks:
            if self.cuda:
                torch.cuda.synchronize()
            # One CPU thread is timed by its own clock, which other programs do not disturb.
            alone = not self.cuda and torch.get_num_threads() == 1
            self.times.append(time.process_time() if alone else time.perf_counter())
        self.calls += 1
        return self.augment(example, rng)

    @property
    def rate(self):
        return (self.marks[1] - self.marks[0]) / (self.times[1] - self.times[0])


def train_plainly(model, task, options, device):
    """Returns the validation loss."""
    model.to(device)
    examples, validation = (
        [{name: torch.as_tensor(x).to(device) for name, x in part[i].items()} for i in range(len(part))]
        for part in (task.examples, task.validation)
    )
    adam, rng = torch.optim.Adam(model.parameters()), np.random.default_rng(0)
    for step in range(options.steps):
        drawn = [task.augment(examples[i], rng) for i in rng.integers(len(examples), size=options.batch)]
        batch = torch.utils.data.default_collate(drawn)
        adam.param_groups[0]["lr"] = options.rate_at(step, options.steps)
        adam.zero_grad()
        task.loss(task.forward(model, batch), batch).backward()
        nn.utils.clip_grad_norm_(model.parameters(), options.clip)
        adam.step()
    with torch.no_grad():
        batches = torch.utils.data.DataLoader(validation)
        return np.mean([task.loss(task.forward(model, batch), batch).item() for batch in batches])


def make_renders(name, side, count):
    """`count` random settings, each on a part of one simulated capture, mirrored out to `side`."""
    isp = lookup(BUILTIN, name, "ISP")()
    space, rng, samples = Space(isp.parameters), np.random.default_rng(0), []
    for item in Samples(kind="raw" if name == "raw" else "srgb", iso=3200).items():
        capture = item.load().capture
        image = capture.image[128:, 128:]
        image = np.pad(image, [(0, side), (0, side)] + [(0, 0)] * (image.ndim - 2), "reflect")[:side, :side]
        samples.append(Sample(Capture(image.copy(), capture.raw), None))
    pairs = [(samples[index % len(samples)], space.sample(rng)) for index in range(count)]
    return space, [(sample, params, isp.render(sample.capture, params)) for sample, params in pairs]


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--isp", default="bm3d", choices=["bm3d", "raw"])
    parser.add_argument("--paper", action="store_true", help="five levels of 32 to 512 channels")
    parser.add_argument("--compile", action="store_true")
    for name, default in {"patch": 32, "batch": 16, "steps": 300, "renders": 100, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args(argv)
    given = {name: vars(args)[name] for name in ("patch", "batch", "steps", "compile")}
    given |= {"epochs": 1, "loss": "l1", "pool_mb": 8192, "graphs": True}
    size = {"width": 32, "levels": 5, "rate": 5e-4} if args.paper else {"rate": 3e-3}
    same = UnetOptions(pack=False, modulate=False, **size, **given)
    contenders = {"the same network": same}
    if not args.paper:
        contenders["the default network"] = UnetOptions(**given)
        contenders["the default network, twice the steps"] = UnetOptions(**given | {"steps": 2 * args.steps})
    device = choose_device()
    space, renders = make_renders(args.isp, max(args.patch, 64), args.renders)
    print(f"{vars(args)} on {torch.cuda.get_device_name() if device.type == 'cuda' else 'the CPU'}")

    network, task, *_ = prepare(renders, space, Ranges.whole(space), same, args.seed)
    plain = Stopwatch(task.augment, same, device)
    loss = train_plainly(PlainUnet(network), replace(task, augment=plain), same, device)
    print(f"plain PyTorch: {plain.rate:.1f} samples/s, validation L1 {loss:.4f}")
    for name, options in contenders.items():
        network, task, *_ = prepare(renders, space, Ranges.whole(space), options, args.seed)
        watch = Stopwatch(task.augment, options, device)
        with tempfile.TemporaryDirectory() as folder:
            history = train(network, replace(task, augment=watch), options, Path(folder), args.seed)
        print(
            f"isptune, {name}: {watch.rate:.1f} samples/s ({watch.rate / plain.rate:.2f}x), "
            f"validation L1 {history['best']['validation_loss']:.4f}"
        )


if __name__ == "__main__":
    main()
