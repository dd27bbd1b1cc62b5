"""The training loop."""

import math
import os
import time
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn

from isptune.config.training import TrainingOptions
from isptune.errors import IsptuneError
from isptune.progress import progress
from isptune.training.checkpoint import Checkpoint, fingerprint
from isptune.training.devices import choose_device, join_processes, launch, seeded
from isptune.training.pool import Pool
from isptune.training.stepper import Forward, Stepper, collate
from isptune.training.task import Batch, Task

CHECKPOINT = "checkpoint.safetensors"


def train(
    model: nn.Module, task: Task, options: TrainingOptions, folder: Path, seed: int = 0, label: str = "train"
) -> dict[str, Any]:
    """Train `model`, and leave it on the CPU in eval mode with the weights of its best epoch.

    An interrupted run resumes from `folder`, if the data, options, seed and initial weights are the same.
    Returns `epochs`, a row of losses for each, and `best`, the row of the weights that were kept.
    """
    if not len(task.examples):
        raise IsptuneError(f"{label}: there are no examples to train on")

    def work(address: str) -> tuple[dict[str, Tensor], list[dict[str, float]]]:
        with seeded(seed):
            return _Run(model, task, options, folder / CHECKPOINT, seed, address).finish(label)

    if options.processes > 1 and "WORLD_SIZE" not in os.environ:
        weights, history = launch(work, options.processes)
    else:
        weights, history = work("env://")
    model.to("cpu").eval().load_state_dict(weights)
    return {"epochs": history, "best": _best(history)}


def _best(history: list[dict[str, float]]) -> dict[str, float]:
    return min(reversed(history), key=lambda row: row.get("validation_loss", 0))


def _copied(model: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.to("cpu", copy=True) for name, tensor in model.state_dict().items()}


class _Run:
    """One process's part in a run. All draw the same global batch, and each takes a slice of it."""

    def __init__(
        self, model: nn.Module, task: Task, options: TrainingOptions, path: Path, seed: int, address: str
    ) -> None:
        self.model, self.task, self.options, self.path, self.seed = model, task, options, path, seed
        self.device = choose_device(options.device)
        self.rank, self.size = join_processes(self.device, address)
        if options.batch % self.size:
            raise IsptuneError(f"batch: {options.batch} does not divide among {self.size} processes")
        self.steps = options.steps or math.ceil(len(task.examples) / options.batch)
        self.pool = Pool(task.examples, 0.8 * options.pool_mb * 2**20, self.device)
        self.validation = Pool(task.validation, 0.2 * options.pool_mb * 2**20, self.device)
        digest = fingerprint(model, options, seed, task.identity, self.pool.digest, self.validation.digest)
        # Machines share no disk, so the first process hands its checkpoint to the others.
        self.state: Checkpoint = self._gathered(None if self.rank else Checkpoint.resume(path, digest))[0]
        if self.state.step:
            model.load_state_dict(self.state.weights)
        for module in (model, task.loss):
            if isinstance(module, nn.Module):
                module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.forward = Forward(model, task, self.device, options.precision)
        self.stepper = Stepper(self.forward, task, options, self.device, self.size)
        self.stepper.restore(self.state.moments)

    def _gathered(self, value: Any) -> list[Any]:
        """Every process's `value`."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def _batches(self) -> Iterator[Batch]:
        batch, augment = self.options.batch, self.task.augment
        passes = math.ceil(self.steps * self.options.epochs * batch / len(self.task.examples))
        reuse = max(self.options.reuse, min(self.task.views, passes))
        stream = self.pool.shuffled(self.seed, reuse, self.state.step * batch)
        cuda = self.device.type == "cuda"
        generator = torch.cuda.default_generators[self.device.index] if cuda else torch.default_generator
        for step in range(self.state.step, self.steps * self.options.epochs):
            drawn = list(enumerate(islice(stream, batch)))[self.rank :: self.size]
            generator.manual_seed(hash((self.seed, step, self.rank)))  # For dropout and the like.
            yield collate(
                [
                    augment(example, np.random.default_rng([self.seed, step, slot])) if augment else example
                    for slot, example in drawn
                ]
            )

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        self.model.eval()
        sums: Counter[str] = Counter()
        examples = self.validation.in_order(self.rank, self.size)
        for _, alike in groupby(examples, lambda example: [tensor.shape for tensor in example.values()]):
            while group := list(islice(alike, self.options.batch // self.size)):
                batch = collate(group)
                output = self.forward(batch)
                scores = {"loss": self.task.loss(output, batch)}
                scores |= self.task.scores(output, batch) if self.task.scores else {}
                sums.update({name: float(value) * len(group) for name, value in scores.items()})
        self.model.train()
        parts, count = self._gathered(sums), len(self.task.validation)
        return {f"validation_{name}": sum(part[name] for part in parts) / count for name in parts[-1]}

    def _end_epoch(self, loss_sum: float, rate: float) -> dict[str, float]:
        loss = sum(self._gathered(loss_sum)) / self.size / self.steps
        row = {"epoch": len(self.state.history) + 1, "rate": rate, "loss": loss} | self._validate()
        if not all(map(math.isfinite, row.values())):
            raise IsptuneError(f"rate: the loss is not finite in epoch {row['epoch']}; try a lower rate")
        self.state.history.append(row)
        if _best(self.state.history) is row:
            self.state.best = _copied(self.model)
        return row

    def finish(self, label: str) -> tuple[dict[str, Tensor], list[dict[str, float]]]:
        """The best weights and the history."""
        state, saved = self.state, time.monotonic()
        # Kept on the device, so that the host never waits for a step.
        loss_sum = torch.tensor(state.loss_sum, dtype=torch.float64, device=self.device)
        self.model.train()
        with progress(label, self.steps * self.options.epochs, "step", state.step) as bar:
            bar.disable |= self.rank > 0
            for batch in self._batches():
                rate = self.options.rate_at(state.step, self.steps)
                loss_sum += self.stepper(batch, rate)
                state.step += 1
                if state.step % self.steps == 0:
                    row = self._end_epoch(float(loss_sum), rate)
                    bar.set_postfix(loss=f"{row.get('validation_loss', row['loss']):.4g}", refresh=False)
                    loss_sum.zero_()
                if self.rank == 0 and time.monotonic() - saved >= self.options.checkpoint_seconds:
                    state.loss_sum, state.weights = float(loss_sum), self.model.state_dict()
                    state.moments = self.stepper.moments()
                    state.save(self.path)
                    saved = time.monotonic()
                bar.update()
        if self.rank == 0:
            # A finished run is never resumed: whoever asks again has a reason, such as changed code.
            self.path.unlink(missing_ok=True)
        return state.best, state.history
