"""A weighted sum of metrics, with pass/fail limits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from isptune.capture import Image, Sample
from isptune.config.base import Section, parse
from isptune.errors import IsptuneError, TrialError
from isptune.objectives import METRICS
from isptune.objectives.bands import sketch
from isptune.objectives.base import Band, Metric, TorchLoss
from isptune.registry import lookup

if TYPE_CHECKING:
    from torch import Tensor

MetricOptions = Mapping[str, Any] | None
"""Each metric's options by its name: a mapping, or an instance of its `Options`."""


@dataclass(frozen=True, eq=False)
class Term:
    """One metric's part in an outcome. The bands' total squared length, raised to `power`, is `loss`."""

    loss: float
    weight: float
    power: float
    allowed: tuple[float, float]
    """The range of `loss` that meets the limits."""
    bands: list[Band]


@dataclass(frozen=True, eq=False)
class Outcome:
    """What is kept of one trial's images: at most 260 kB a metric, however large they are."""

    loss: float
    scores: dict[str, float]
    terms: list[Term]
    broken: tuple[str, ...] = ()
    """The metrics whose limit it fails."""
    excess: float = 0.0
    """How far it fails them, relative to each limit."""

    @property
    def rank(self) -> tuple[float, float]:
        """Lower is better. Any trial within the limits beats every trial outside them."""
        return self.excess, self.loss


def _configured(name: str, options: Any) -> tuple[type[Metric], Section]:
    kind = lookup(METRICS, name, "metric")
    return kind, parse(kind.Options, options, f"metrics.{name}")


def metric(name: str, samples: Sequence[Sample], options: Any = None) -> Metric:
    kind, parsed = _configured(name, options)
    try:
        return kind(samples, parsed)
    except IsptuneError as error:
        raise IsptuneError(f"{name}: {error}") from None


def _used(weights: Mapping[str, float]) -> dict[str, float]:
    if not all(0 <= weight < math.inf for weight in weights.values()) or not any(weights.values()):
        raise IsptuneError(
            "objective: weights must be positive; each metric knows whether more is better or worse"
        )
    return {name: weight for name, weight in weights.items() if weight}


class Objective:
    """Turns one trial's images into an Outcome. `limits` maps a metric to {"min": score, "max": score}."""

    def __init__(
        self,
        weights: Mapping[str, float],
        samples: Sequence[Sample],
        options: MetricOptions = None,
        limits: Mapping[str, Any] | None = None,
    ) -> None:
        self.samples = samples
        self.weights = _used(weights)
        self.limits = {name: dict(limit) for name, limit in (limits or {}).items()}
        self.metrics = {
            name: metric(name, samples, (options or {}).get(name)) for name in self.weights | self.limits
        }

    def _allowed(self, name: str) -> tuple[float, float]:
        scorer, limit = self.metrics[name], self.limits.get(name, {})
        scores = [limit.get(key) for key in (("max", "min") if scorer.higher_is_better else ("min", "max"))]
        low, high = (None if score is None else scorer.loss(score) for score in scores)
        return -math.inf if low is None else low, math.inf if high is None else high

    def __call__(self, images: Sequence[Image]) -> Outcome:
        scores, terms, excess = {}, [], {}
        for name, scorer in self.metrics.items():
            scores[name], residual = scorer.measure(images)
            if not math.isfinite(scores[name]):
                raise TrialError(f"{name} is not finite for the ISP's output")
            loss = max(scorer.loss(scores[name]), 0.0)
            bands = [sketch(band) for band in residual] or [np.ones(1)]
            energy = sum(float(np.square(band).sum()) for band in bands)
            gain = math.sqrt(loss ** (1 / scorer.power) / (energy or 1))
            low, high = self._allowed(name)
            bands = [gain * band for band in bands]
            terms.append(Term(loss, self.weights.get(name, 0), scorer.power, (low, high), bands))
            if (nearest := min(max(loss, low), high)) != loss:
                excess[name] = abs(loss - nearest) / (abs(nearest) or 1)
        total = sum(term.weight * term.loss for term in terms)
        return Outcome(total, scores, terms, tuple(excess), sum(excess.values()))


def differentiable(weights: Mapping[str, float], options: MetricOptions = None) -> TorchLoss:
    """The objective's loss in PyTorch: (prediction NCHW, target NCHW, mask N1HW or None) to a scalar."""
    parts = []
    for name, weight in _used(weights).items():
        kind, parsed = _configured(name, (options or {}).get(name))
        if (part := kind.differentiable(parsed)) is None:
            raise IsptuneError(f"objective: {name} has no gradient, so it needs `method: kernel`")
        parts.append((weight, part))

    def loss(image: "Tensor", target: "Tensor", mask: "Tensor | None" = None) -> "Tensor":
        return sum((weight * part(image, target, mask) for weight, part in parts), image.new_zeros(()))

    return loss
