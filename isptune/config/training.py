"""How a network is trained."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from isptune.config.base import Section


class TrainingOptions(Section):
    """Adam with a schedule. A subclass gives one network's defaults."""

    epochs: int = Field(10, ge=1, le=100_000)
    """Each ends with a validation."""
    steps: int | None = Field(None, ge=1)
    """Batches in an epoch. By default, as many as hold every example once."""
    batch: int = Field(16, ge=1, le=65_536)
    """Examples in a step, summed over all processes."""
    rate: float = Field(1e-3, gt=0, le=1)
    schedule: Literal["cosine", "step", "linear", "constant"] = "cosine"
    """`step` is the proxy paper's. `linear` is MetaISP's: constant for half of the run, then down to 0."""
    decay: float = Field(0.1, gt=0, le=1)
    decay_every: int = Field(7, ge=1)
    """`step` multiplies the rate by `decay` after this many epochs."""
    warmup: float = Field(0, ge=0, lt=1)
    """The share of the run over which the rate rises from 0."""
    clip: float | None = Field(None, gt=0)
    """The largest norm of a step's gradient."""
    pool_mb: float = Field(1024, gt=0)
    """Memory for examples. A larger dataset passes through it a part at a time."""
    reuse: int = Field(4, ge=1)
    """How often each example of such a part is drawn, at least, before the next part is read."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """`auto` is bfloat16 where the processor has instructions for it."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    compile: bool = False
    """Use `torch.compile`, which takes about a minute to start."""
    graphs: bool = False
    """Replay each step as a CUDA graph, where one process has a GPU."""
    processes: int = Field(1, ge=1, le=64)
    """Processes to start on this machine, one for each GPU. Under `torchrun`, it starts them."""
    checkpoint_seconds: float = Field(30, ge=0)

    @model_validator(mode="after")
    def _divisible(self) -> Self:
        if self.batch % self.processes:
            raise ValueError(f"a batch of {self.batch} does not divide among {self.processes} processes")
        return self

    def rate_at(self, step: int, steps: int) -> float:
        """The learning rate of a step, counted from 0, with `steps` in an epoch."""
        total = steps * self.epochs
        factor = {
            "cosine": (1 + math.cos(math.pi * step / total)) / 2,
            "step": self.decay ** (step // steps // self.decay_every),
            "linear": min(1, 2 * (1 - step / total)),
            "constant": 1,
        }[self.schedule]
        return self.rate * factor * min(1, (step + 1) / max(self.warmup * total, 1))
