"""All that needs a GPU, in under 8 minutes: the CUDA tests, SSIM under TF32, and both networks' training.

    python -m benchmarks.gpu            the papers' sizes, on a GPU
    python -m benchmarks.gpu --tiny     proves the script itself, also on a CPU

Every version of a network starts as the same function and sees the same batches, so their losses compare.
Each runs in a process of its own, the cheapest first, and one that fails or runs late costs only its row.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
SECONDS = 460
VERSIONS = ("plain", "eager", "graphs", "compile", "compile+graphs")
UNTIMED, RATE = 6, 2e-4


def pictures(count, side):
    import torch

    return torch.nn.functional.interpolate(torch.rand(count, 3, 8, 8), side, mode="bilinear")


def unet(tiny):
    """(the network, the plain one, the task, a function that makes examples), as examples/paper-raw.yaml."""
    import torch

    from benchmarks.unet import PlainUnet
    from isptune.proxies.unet.network import Shape, Unet
    from isptune.training import Task

    count, side, width = (2, 64, 4) if tiny else (12, 1024, 32)
    network = Unet(Shape(1, 3, 39, packed=True, width=width, levels=5, skip=False, modulate=False), 0.5)
    task = Task(
        [],
        [],
        forward=lambda model, batch: model(batch["image"], batch["setting"]),
        loss=lambda output, batch: (output - batch["output"]).square().mean(),
        capturable=True,
    )

    def examples():
        for picture, setting in zip(pictures(count, side), 2 * torch.rand(count, 39) - 1, strict=True):
            output = picture[:1] * (0.7 + 0.3 * setting[:3, None, None])
            yield {"image": picture[:1], "setting": setting, "output": output}

    return network, PlainUnet(network), task, examples


def metaisp(tiny):
    """The same for examples/paper-metaisp.yaml, without the VGG term."""
    import torch

    from isptune.metaisp.fit import Loss, augment, forward
    from isptune.metaisp.network import MetaIsp
    from isptune.metaisp.options import LossOptions, NetworkOptions
    from isptune.training import Task

    count, side, size = (2, 32, "small") if tiny else (8, 448, "paper")
    network = MetaIsp(NetworkOptions(size=size, illuminant=True, guide=False), 3)
    fixed = {"gains": [2, 1, 1, 1.6], "wanted_gains": [1.8, 1, 1, 1.7], "settings": [100, 0.01]}
    fixed |= {"matrix": [[1, 0, 0], [0, 1, 0], [0, 0, 1]], "look": [1, 0, 0], "box": [0, 0, 1, 1]}

    def examples():
        for picture in pictures(count, side):
            grey = picture[:1]
            yield {name: torch.tensor(value, dtype=torch.float32) for name, value in fixed.items()} | {
                "mosaic": grey**2.2,
                "thumbnail": grey.repeat(4, 1, 1) ** 2.2,
                "target": grey.repeat(3, 1, 1),
                "mask": torch.ones_like(grey),
            }

    task = Task([], [], forward, Loss(LossOptions(), illuminant=True), augment, capturable=True)
    return network, network, task, examples


def train(name, version, tiny):
    """Print examples a second, the peak memory and the mean loss of the last steps."""
    from contextlib import nullcontext

    import torch

    from isptune.config.training import TrainingOptions
    from isptune.training import choose_device, seeded
    from isptune.training.stepper import Forward, Stepper, collate

    device = choose_device()
    with seeded(0):
        network, plain, task, examples = {"unet": unet, "metaisp": metaisp}[name](tiny)
        batches = [{key: x.to(device) for key, x in collate([*examples()]).items()} for _ in range(4)]
    if version == "plain":  # PyTorch's defaults: float32 with TF32 convolutions, NCHW, eager Adam.
        adam = torch.optim.Adam(plain.to(device).parameters(), RATE)
        batches = [{key: x.contiguous() for key, x in batch.items()} for batch in batches]

        def step(batch, _):
            adam.zero_grad()
            loss = task.loss(task.forward(plain, batch), batch)
            loss.backward()
            adam.step()
            return loss.detach()
    else:
        options = TrainingOptions(compile="compile" in version, graphs="graphs" in version)
        network.to(device, memory_format=torch.channels_last)
        step = Stepper(Forward(network, task, device, "auto"), task, options, device, 1)
    with nullcontext() if version == "plain" else seeded(0):
        for count in (UNTIMED, 4 if tiny else 40):
            start = time.perf_counter()
            losses = [step(batches[number % len(batches)], RATE).clone() for number in range(count)]
            loss = torch.stack(losses[-len(batches) :]).mean().item()  # This waits for the GPU.
    rate = count * len(next(iter(batches[0].values()))) / (time.perf_counter() - start)
    print(rate, torch.cuda.max_memory_allocated() / 1e9 if device.type == "cuda" else 0, loss)


def ssim():
    """TF32 keeps 10 bits, and SSIM subtracts nearly equal squares: bright, smooth pictures are its worst."""
    import torch

    from isptune.objectives.objective import differentiable
    from isptune.training import choose_device, seeded

    device, loss = choose_device(), differentiable({"ssim": 1})
    with seeded(0):
        target = 0.8 + 0.2 * pictures(8, 128)
        pair = target + 0.005 * torch.randn_like(target), target
    print(f"On {torch.cuda.get_device_name() if device.type == 'cuda' else 'the CPU'}")
    print(f"1 - SSIM in float64: {loss(*(x.double() for x in pair), None):.6f}")
    for allowed in (False, True):
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=allowed):
            found = loss(*(x.to(device, memory_format=torch.channels_last) for x in pair), None)
        print(f"1 - SSIM in float32, TF32 {'on' if allowed else 'off'}: {found:.6f}")


def main(args):
    deadline = time.monotonic() + SECONDS

    def run(*words):
        """A process's output, and whether it succeeded."""
        try:
            done = subprocess.run(
                [sys.executable, "-m", *words],
                cwd=ROOT,
                capture_output=True,
                text=True,
                timeout=min(deadline - time.monotonic(), SECONDS / 3),
            )
        except subprocess.TimeoutExpired:
            return "out of time", False
        return (done.stdout + done.stderr * bool(done.returncode)).strip(), not done.returncode

    print(run("benchmarks.gpu", "--part", "ssim")[0])
    print(run("pytest", "-q", "--noconftest", "tests/isptune/training/test_training_cuda.py")[0])
    print("| Network | Version | Examples a second | Ratio | Peak GB | Loss |\n|---|---|---|---|---|---|")
    plain = {}
    for version in args.versions:
        for name in ("unet", "metaisp"):
            output, sound = run(
                "benchmarks.gpu", "--part", name, "--versions", version, *["--tiny"] * args.tiny
            )
            cells = output.rpartition("\n")[2]
            if sound:
                rate, memory, loss = map(float, cells.split())
                plain |= {name: rate} if version == "plain" else {}
                cells = f"{rate:.1f} | {rate / plain.get(name, float('nan')):.2f} | {memory:.1f} | {loss:.5f}"
            print(f"| {name} | {version} | {cells} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--versions", nargs="+", choices=VERSIONS, default=VERSIONS)
    parser.add_argument("--part", choices=["ssim", "unet", "metaisp"], help="run only this, in this process")
    arguments = parser.parse_args()
    if arguments.part == "ssim":
        ssim()
    elif arguments.part:
        train(arguments.part, arguments.versions[0], arguments.tiny)
    else:
        main(arguments)
