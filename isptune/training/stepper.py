"""One optimiser step: eager, compiled, shared among processes, or replayed from a CUDA graph."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from isptune.config.training import TrainingOptions
from isptune.training.devices import mixed_precision
from isptune.training.task import Batch, Task

EAGER_STEPS = 3
"""Calls before a graph is captured, in which libraries choose their kernels and Adam makes its state."""


def collate(examples: Sequence[Batch]) -> Batch:
    """Stack examples. Images come out channels-last, in which convolutions are fastest."""
    batch = {}
    for name, first in examples[0].items():
        if first.ndim == 3:
            batch[name] = torch.stack([e[name].permute(1, 2, 0) for e in examples]).permute(0, 3, 1, 2)
        else:
            batch[name] = torch.stack([example[name] for example in examples])
    return batch


class Graphed:
    """A function of same-shaped CUDA batches, replayed as one launch. A call overwrites the last result."""

    def __init__(self, function: Callable[[Batch], Tensor]) -> None:
        self._function, self._calls = function, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def __call__(self, batch: Batch) -> Tensor:
        self._calls += 1
        if self._calls <= EAGER_STEPS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                result = self._function(batch)
            torch.cuda.synchronize()
            return result
        if self._calls == EAGER_STEPS + 1:
            self._batch = {name: tensor.clone() for name, tensor in batch.items()}
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._result = self._function(self._batch)
        for name, tensor in batch.items():
            self._batch[name].copy_(tensor)
        self._graph.replay()
        return self._result


class Forward(nn.Module):
    """A task's forward pass in mixed precision, with float32 results."""

    def __init__(self, model: nn.Module, task: Task, device: torch.device, precision: str) -> None:
        super().__init__()
        self.model, self._forward, self._autocast = model, task.forward, mixed_precision(device, precision)

    def forward(self, batch: Batch) -> Any:
        with self._autocast:
            output = self._forward(self.model, batch)
        return output.float() if isinstance(output, Tensor) else tuple(part.float() for part in output)


class Stepper:
    """Owns Adam. Calling it with a batch and a rate updates the model and gives the loss before that."""

    def __init__(
        self, forward: Forward, task: Task, options: TrainingOptions, device: torch.device, processes: int
    ) -> None:
        cuda = device.type == "cuda"
        self._weights = [weight for weight in forward.parameters() if weight.requires_grad]
        self._rate = torch.tensor(options.rate, device=device)
        self.adam = torch.optim.Adam(self._weights, self._rate, fused=True, capturable=cuda)
        self._forward: Callable[[Batch], Any] = forward
        if processes > 1:
            shared = nn.SyncBatchNorm.convert_sync_batchnorm(forward) if cuda else forward
            self._forward = DistributedDataParallel(shared, find_unused_parameters=True)
        self._loss, self._clip = task.loss, options.clip
        if options.compile:
            self._forward, self._loss = torch.compile(self._forward), torch.compile(self._loss)
        graphed = options.graphs and cuda and task.capturable and processes == 1
        self._run = Graphed(self._step) if graphed else self._step

    def _step(self, batch: Batch) -> Tensor:
        self.adam.zero_grad()
        loss = self._loss(self._forward(batch), batch)
        loss.backward()
        if self._clip:
            nn.utils.clip_grad_norm_(self._weights, self._clip, foreach=True)
        self.adam.step()
        return loss.detach()

    def __call__(self, batch: Batch, rate: float) -> Tensor:
        self._rate.fill_(rate)
        return self._run(batch)

    def moments(self) -> dict[str, Tensor]:
        """Adam's state, named `<weight's index>.<name>`."""
        state = self.adam.state_dict()["state"]
        return {f"{index}.{name}": value for index, entry in state.items() for name, value in entry.items()}

    def restore(self, moments: dict[str, Tensor]) -> None:
        for key, value in moments.items():
            index, name = key.split(".")
            weight = self._weights[int(index)]
            # Fused Adam needs each moment in its weight's own memory layout.
            moved = value.to(weight.device) if name == "step" else torch.empty_like(weight).copy_(value)
            self.adam.state[weight][name] = moved
