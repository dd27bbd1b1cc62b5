"""Training steps of the paper-size MetaISP on 448x448 patches, on a GPU, without the VGG term."""

import time
from typing import Any

import torch

from isptune.config.training import TrainingOptions
from isptune.metaisp.network import MetaIsp
from isptune.metaisp.options import LossOptions, NetworkOptions
from isptune.metaisp.task import make_task
from isptune.training import seeded
from isptune.training.stepper import Forward, Stepper, collate


def main() -> None:
    device, options = torch.device("cuda"), NetworkOptions(size="paper", illuminant=True, guide=False)
    shapes = {
        "mosaic": (1, 448, 448),
        "thumbnail": (4, 448, 448),
        "target": (3, 448, 448),
        "mask": (1, 448, 448),
    }
    shapes |= {
        "gains": (4,),
        "wanted_gains": (4,),
        "matrix": (3, 3),
        "settings": (2,),
        "look": (3,),
        "box": (4,),
    }
    batch = collate([{k: torch.rand(s, device=device) + 0.01 for k, s in shapes.items()} for _ in range(8)])
    task = make_task([], [], LossOptions(), illuminant=True)

    def timed(label: str, step: Any) -> None:
        torch.cuda.reset_peak_memory_stats()
        for count in (6, 30):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(count):
                loss = step()
            torch.cuda.synchronize()
        rate, memory = 8 * count / (time.perf_counter() - start), torch.cuda.max_memory_allocated() / 1e9
        print(f"| {label} | {rate:.0f} patches/s | {memory:.1f} GB | loss {float(loss):.3f} |", flush=True)

    plain, contiguous = MetaIsp(options, 3).to(device), {k: v.contiguous() for k, v in batch.items()}
    adam = torch.optim.Adam(plain.parameters(), 1e-4)

    def plain_step() -> Any:
        adam.zero_grad()
        loss = task.loss(task.forward(plain, contiguous), contiguous)
        loss.backward()
        adam.step()
        return loss.detach()

    timed("plain PyTorch", plain_step)
    for compiled in (False, True):
        with seeded(0):
            network = MetaIsp(options, 3).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            stepper = Stepper(
                Forward(network, task, device, "auto"),
                task,
                TrainingOptions(compile=compiled, graphs=True),
                device,
                1,
            )
            timed(f"isptune, compile: {compiled}", lambda stepper=stepper: stepper(batch, 1e-4))


if __name__ == "__main__":
    main()
