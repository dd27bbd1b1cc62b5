"""What the training loop needs to know about a network's job."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

Example = Mapping[str, Any]
"""Arrays, tensors or numbers, with no batch axis. Images are CxHxW."""
Batch = dict[str, Tensor]


@dataclass(frozen=True)
class Task:
    """Data and losses. With `processes` above 1 it is copied to them, so it holds no open files."""

    examples: Sequence[Example]
    """May be lazy. Neighbours are read together, so a store should keep its last chunk."""
    validation: Sequence[Example]
    """Chooses the best epoch. If empty, the last one is kept."""
    forward: Callable[[Any, Batch], Any]
    """(model, batch) to a tensor, or a tuple of them. Runs in mixed precision."""
    loss: Callable[[Any, Batch], Tensor]
    """(output, batch) to the mean over the batch, in float32. A Module is moved to the device."""
    augment: Callable[[Batch, np.random.Generator], Batch] | None = None
    """Crops or flips one training example, not in place. All results must have the same shapes."""
    scores: Callable[[Any, Batch], Mapping[str, Tensor]] | None = None
    """Further means over a validation batch, for the history."""
    identity: Any = None
    """JSON for what else shapes the result, such as loss weights. A change discards the checkpoint."""
    views: int = 1
    """How many different crops `augment` finds in an example, and so how often one read of it may serve."""
    capturable: bool = False
    """Whether `forward` and `loss` never wait for the GPU or copy to it, as a CUDA graph needs."""
