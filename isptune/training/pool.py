"""Shuffled examples in bounded memory. The order depends on the seed alone, so any step can be resumed."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import count, islice

import numpy as np
import torch

from isptune.training.task import Batch, Example

RUN = 16
"""Neighbours that are read together."""


def _tensors(example: Example) -> Batch:
    arrays = {name: np.asarray(value) for name, value in example.items()}
    # Copied, so that a small view does not keep its store's whole chunk alive.
    return {
        name: torch.from_numpy(array.astype(np.float32 if array.dtype == np.float64 else array.dtype, "K"))
        for name, array in arrays.items()
    }


class Pool:
    """Reads a dataset once for its digest, and keeps it on the device if it fits into `capacity` bytes."""

    def __init__(self, examples: Sequence[Example], capacity: float, device: torch.device) -> None:
        self._examples, self._capacity, self._device = examples, capacity, device
        self._held: dict[int, Batch] = {}
        self._sizes: list[int] = []
        digest, total = hashlib.sha256(), 0
        for index in range(len(examples)):
            example = _tensors(examples[index])
            for name, tensor in example.items():
                digest.update(f"{name}{tensor.dtype}{list(tensor.shape)}".encode())
                digest.update(tensor.numpy().tobytes())
            self._sizes.append(sum(tensor.nbytes for tensor in example.values()))
            total += self._sizes[-1]
            if total <= capacity:
                self._held[index] = self._moved(example)
        self._fits = total <= capacity
        self.digest = digest.hexdigest()

    def _moved(self, example: Batch) -> Batch:
        return {name: tensor.to(self._device) for name, tensor in example.items()}

    def _read(self, index: int) -> Batch:
        return self._held[index] if index in self._held else self._moved(_tensors(self._examples[index]))

    def in_order(self, rank: int, size: int) -> Iterator[Batch]:
        """One process's share of the examples."""
        total = len(self._sizes)
        return map(self._read, range(total * rank // size, total * (rank + 1) // size))

    def _parts(self, rng: np.random.Generator) -> Iterator[list[int]]:
        """Every example once, in parts of random runs that each fit."""
        # Shorter runs for large examples, so that a part still mixes several places of the dataset.
        run = int(np.clip(self._capacity / max(self._sizes) / 8, 1, RUN))
        part: list[int] = []
        used = 0
        for start in rng.permutation(range(0, len(self._sizes), run)).tolist():
            sizes = self._sizes[start : start + run]
            if part and used + sum(sizes) > self._capacity:
                yield part
                part, used = [], 0
            part += range(start, start + len(sizes))
            used += sum(sizes)
        yield part

    def _draws(self, seed: int, reuse: int) -> Iterator[tuple[list[int], int]]:
        for sweep in count():
            rng = np.random.default_rng([seed, sweep])
            for part in self._parts(rng):
                for _ in range(1 if self._fits else reuse):
                    yield from ((part, index) for index in rng.permutation(part).tolist())

    def shuffled(self, seed: int, reuse: int, skip: int) -> Iterator[Batch]:
        """An endless stream of examples, less the first `skip`."""
        current = None
        for part, index in islice(self._draws(seed, reuse), skip, None):
            if part is not current and not self._fits:
                current = part
                self._held.clear()
                self._held = {member: self._read(member) for member in sorted(part)}
            yield self._held[index]
