"""One training loop for every network: validation, checkpoints, CUDA and several processes."""

from isptune.training.devices import choose_device, is_leader, mixed_precision, seeded
from isptune.training.loop import train
from isptune.training.task import Batch, Example, Task

__all__ = ["Batch", "Example", "Task", "choose_device", "is_leader", "mixed_precision", "seeded", "train"]
