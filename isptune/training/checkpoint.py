"""The state of an unfinished run."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from isptune.config.training import TrainingOptions
from isptune.io.weights import load_weights, save_weights

KIND, VERSION = "training checkpoint", 1
GROUPS = ("weights", "moments", "best")
PLACEMENT = {"device", "compile", "graphs", "processes", "checkpoint_seconds"}
"""Options that may change in mid-run."""


def fingerprint(model: nn.Module, options: TrainingOptions, *others: Any) -> str:
    """A digest of the initial weights, the options and other JSON values."""
    digest = hashlib.sha256(
        json.dumps([options.model_dump(mode="json", exclude=PLACEMENT), *others]).encode()
    )
    for name, tensor in model.state_dict().items():
        digest.update(f"{name}{list(tensor.shape)}".encode())
        digest.update(tensor.cpu().flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()


@dataclass
class Checkpoint:
    fingerprint: str
    step: int = 0
    """Steps done."""
    loss_sum: float = 0.0
    """The first process's, over the steps of the current epoch. It serves the history alone."""
    history: list[dict[str, float]] = field(default_factory=list)
    weights: dict[str, Tensor] = field(default_factory=dict)
    moments: dict[str, Tensor] = field(default_factory=dict)
    best: dict[str, Tensor] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        tensors = {f"{group}/{name}": t for group in GROUPS for name, t in getattr(self, group).items()}
        about = {name: value for name, value in vars(self).items() if name not in GROUPS}
        save_weights(path, KIND, VERSION, tensors, about)

    @classmethod
    def resume(cls, path: Path, fingerprint: str) -> "Checkpoint":
        """The saved state if it belongs to this run, and a fresh one if not."""
        if not path.exists():
            return cls(fingerprint)
        tensors, about = load_weights(path, KIND, VERSION)
        if about["fingerprint"] != fingerprint:
            return cls(fingerprint)
        state = cls(**about)
        for key, tensor in tensors.items():
            group, _, name = key.partition("/")
            getattr(state, group)[name] = tensor
        return state
