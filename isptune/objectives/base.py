"""What the tuner needs from a metric."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from isptune.capture import Image, Sample
from isptune.config.base import Section
from isptune.errors import IsptuneError

if TYPE_CHECKING:
    from torch import Tensor

Scores = NDArray[np.float64]
Band = NDArray[np.floating[Any]]
"""A flat part of a residual, sample after sample, of the same length for every trial."""
TorchLoss = Callable[["Tensor", "Tensor", "Tensor | None"], "Tensor"]
"""(prediction NCHW, target NCHW, mask N1HW or None) to a scalar."""


class NoOptions(Section):
    """A metric that takes none."""


class NoRegions(IsptuneError):
    """None of the samples shows what a metric measures."""


class Metric(ABC):
    """Scores an ISP's outputs for a fixed list of samples. Only `scores` has to be written."""

    Options: ClassVar[type[Section]] = NoOptions
    higher_is_better: ClassVar[bool] = False
    needs_target: ClassVar[bool] = True
    bounds: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    """The scores that are possible. A limit outside them is refused."""
    measurements: ClassVar[int] = 0
    """How many independent numbers the score rests on, if they are few. A parameter must beat chance."""
    power: ClassVar[float] = 1.0
    """The loss grows as the residual's squared length to this power: 1 for MSE, 1/2 for L1."""

    def __init__(self, samples: Sequence[Sample], options: Any) -> None:
        self.samples = samples
        self.options = options
        for index, sample in enumerate(samples):
            name = sample.name or f"sample {index}"
            if self.needs_target and sample.target is None:
                raise IsptuneError(f"{name} has no target image to be compared with")
            if sample.mask is not None and not sample.mask.any():
                raise IsptuneError(f"the mask of {name} leaves no pixel to score")

    def set_baseline(self, images: Sequence[Image]) -> None:  # noqa: B027 - most metrics need none.
        """Called once with the starting setting's images, before any is scored."""

    @abstractmethod
    def scores(self, images: Sequence[Image]) -> Scores:
        """One score per sample, in natural units; NaN where it has none. Images are cut to their windows."""

    def score(self, images: Sequence[Image]) -> float:
        """The score of the whole set."""
        return float(np.nanmean(self.scores(images)))

    def loss(self, score: float) -> float:
        """What is minimised: never negative, 0 at best, and strictly monotonic in the score."""
        return 1 - score if self.higher_is_better else score

    def measure(self, images: Sequence[Image]) -> tuple[float, list[Band]]:
        """`score`, and the residual that the kernel proxy interpolates between trials.

        A residual is smooth in the images, and its squared length roughly follows the loss (see `power`);
        the caller rescales it to follow it exactly. Each band gets its own length scales. With no band,
        the proxy has only the score to go on.
        """
        return self.score(images), []

    def figures(self, images: Sequence[Image]) -> Any:
        """JSON data from which the report draws how the score came about, or None."""
        return None

    @classmethod
    def differentiable(cls, options: Any) -> TorchLoss | None:
        """The loss in PyTorch, or None if it has no gradient."""
        return None

    def frame_loss(self, index: int, image: "Tensor") -> "Tensor":
        """In place of `differentiable`, for a loss that needs all of a sample's CxHxW image or its labels."""
        raise NotImplementedError
