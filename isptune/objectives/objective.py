"""A weighted sum of metrics, with pass/fail limits."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from isptune.capture import Image, Sample
from isptune.config.base import Section, parse
from isptune.errors import IsptuneError, TrialError
from isptune.objectives import METRICS
from isptune.objectives.bands import sketch
from isptune.objectives.base import Band, Metric, NoRegions, TorchLoss
from isptune.objectives.function import own_metric
from isptune.objectives.least_change import ChangeTerm, change_term
from isptune.objectives.limits import Limit, Line, spec_lines
from isptune.objectives.patch_means import for_samples
from isptune.registry import lookup

if TYPE_CHECKING:
    from torch import Tensor

MetricOptions = Mapping[str, Any] | None
"""Each metric's options by its name: a mapping, or an instance of its `Options`."""
TINY = 1e-12
CHANGE = "unintended change"


@dataclass(frozen=True, eq=False)
class Term:
    """A metric of the objective, or a line of the spec. Its bands' squared length to `power` is `loss`."""

    loss: float
    weight: float
    power: float
    allowed: tuple[float, float]
    """The range of `loss` that meets the limits."""
    bands: list[Band]
    guard: bool = False
    """It only has to hold. A wider margin on it is worth nothing."""
    measurements: int = 0
    binding: bool = True
    """If not, it competes with the limits for margin, but no setting fails by it."""

    @property
    def excess(self) -> float:
        """How far it is outside its limits, relative to the nearer."""
        nearest = min(max(self.loss, self.allowed[0]), self.allowed[1])
        return abs(self.loss - nearest) / (abs(nearest) or 1)


@dataclass(frozen=True, eq=False)
class Outcome:
    """What is kept of one trial's images: at most 260 kB a metric, however large they are."""

    loss: float
    scores: dict[str, float]
    terms: list[Term]
    broken: tuple[str, ...] = ()
    """The lines of the spec that it fails."""
    excess: float = 0.0
    """How far it fails them, relative to each limit."""

    @property
    def rank(self) -> tuple[float, float]:
        """Lower is better. Any trial within the limits beats every trial outside them."""
        return self.excess, self.loss


def metric_class(name: str) -> type[Metric]:
    found = lookup(METRICS, name, "metric")
    return found if name in METRICS else own_metric(name, found)


def needs_frames(name: str) -> bool:
    """Whether a metric's gradient comes from its `frame_loss`."""
    return metric_class(name).frame_loss is not Metric.frame_loss


def _configured(name: str, options: Any) -> tuple[type[Metric], Section]:
    kind = metric_class(name)
    return kind, parse(kind.Options, options, f"metrics.{name}")


def metric(name: str, samples: Sequence[Sample], options: Any = None) -> Metric:
    kind, parsed = _configured(name, options)
    try:
        return for_samples(kind, samples)(samples, parsed)
    except IsptuneError as error:
        raise type(error)(f"{name}: {error}" if name in METRICS else str(error)) from None


def _used(weights: Mapping[str, float]) -> dict[str, float]:
    if not all(0 <= weight < math.inf for weight in weights.values()) or not any(weights.values()):
        raise IsptuneError(
            "objective: weights must be positive; each metric knows whether more is better or worse"
        )
    return {name: weight for name, weight in weights.items() if weight}


def allowed(scorer: Metric, limit: Limit) -> tuple[float, float]:
    """The range of a metric's loss that meets a limit."""
    scores = (limit.max, limit.min) if scorer.higher_is_better else (limit.min, limit.max)
    low, high = (None if score is None else scorer.loss(score) for score in scores)
    return -math.inf if low is None else low, math.inf if high is None else high


def limit_ratio(loss: float, allowed: tuple[float, float]) -> float:
    """How near a loss is to the ends of its range: below 1 inside it, and above 1 outside."""
    low, high = allowed
    return max((loss + TINY) / (max(high, 0) + TINY), max(low, 0) / (loss + TINY))


def worst_ratio(lines: Iterable[tuple[float, bool]]) -> float:
    """The loss of a spec, from each line's `limit_ratio` and whether it is a guard."""
    return max((ratio for ratio, guard in lines if ratio > 1 or not guard), default=1.0)


def _scaled(residual: Sequence[Band], energy: float) -> list[Band]:
    """A residual's sketches, with this squared length."""
    bands = [sketch(band) for band in residual] or [np.ones(1)]
    gain = math.sqrt(energy / (sum(float(np.square(band).sum()) for band in bands) or 1))
    return [gain * band for band in bands]


@dataclass
class _Part:
    """How one term is measured."""

    scorer: Metric
    samples: Sequence[int]
    weight: float = 0.0
    allowed: tuple[float, float] = (-math.inf, math.inf)


class Objective:
    """Turns one trial's images into an Outcome. `limits` maps a metric to one `Limit` or a list of them.

    With no `weights`, the loss is the worst `limit_ratio`. Where the metrics leave part of the picture
    unjudged, a last term holds its unintended change down; see `isptune.objectives.least_change`.
    Unless every limit must be `measurable`, those that these samples cannot show are left out.
    """

    def __init__(
        self,
        weights: Mapping[str, float],
        samples: Sequence[Sample],
        options: MetricOptions = None,
        limits: Mapping[str, Any] | None = None,
        measurable: bool = True,
    ) -> None:
        self.samples, self._options = samples, options or {}
        self.weights = _used(weights) if weights or not limits else {}
        self.metrics = {name: metric(name, samples, self._options.get(name)) for name in self.weights}
        self._parts = {
            name: _Part(self.metrics[name], range(len(samples)), weight)
            for name, weight in self.weights.items()
        }
        self.lines: list[Line] = []
        self.baseline_scores: dict[str, float] | None = None
        """Those of the starting setting, if there are limits. None until it is known."""
        self._change: ChangeTerm | None = None
        for name, stated in (limits or {}).items():
            for limit in stated if isinstance(stated, list) else [stated]:
                if (cause := self._add_limit(name, parse(Limit, limit, f"limits.{name}"))) and measurable:
                    raise IsptuneError(cause)
        if not self._parts:
            raise IsptuneError(f"limits: none can be measured in {samples[0].name}")

    def _add_limit(self, name: str, limit: Limit) -> str | None:
        """Add a line for each capture in which the metric can be measured. If none, return why."""
        cause, known = f"limits.{name}: no tuning capture has {limit.where}", len(self.lines)
        for line in spec_lines({name: [limit]}, [(sample.columns, sample.labels) for sample in self.samples]):
            if line.name not in self._parts:
                try:
                    scorer = metric(name, [self.samples[i] for i in line.samples], self._options.get(name))
                except NoRegions as error:
                    cause = str(error)
                    continue
                self._parts[line.name] = _Part(scorer, line.samples)
            part = self._parts[line.name]
            low, high = allowed(part.scorer, limit)
            part.allowed = max(low, part.allowed[0]), min(high, part.allowed[1])
            self.metrics.setdefault(name, part.scorer)
            self.lines.append(line)
        return cause if len(self.lines) == known else None

    def set_baseline(self, images: Sequence[Image]) -> None:
        """Give the starting setting's images. Otherwise they are taken to be the first that are scored."""
        for part in self._parts.values():
            part.scorer.set_baseline([images[i] for i in part.samples])
        self.baseline_scores, self._change = {}, None
        self.baseline_scores = scores = self(images).scores if self.lines else {}
        missed = {line.metric for line in self.lines if not line.limit.met(scores[line.name])}
        met = self.metrics.keys() - missed
        self._change = change_term(images, self.samples, self.metrics, bool(self.weights), met)

    def __call__(self, images: Sequence[Image]) -> Outcome:
        if self.baseline_scores is None:
            self.set_baseline(images)
        scores, terms = {}, {}
        for name, part in self._parts.items():
            scorer = part.scorer
            scores[name], residual = scorer.measure([images[i] for i in part.samples])
            if not math.isfinite(scores[name]):
                raise TrialError(f"{name} is not finite for the ISP's output")
            loss = max(scorer.loss(scores[name]), 0.0)
            bands = _scaled(residual, loss ** (1 / scorer.power))
            terms[name] = Term(
                loss, part.weight, scorer.power, part.allowed, bands, False, scorer.measurements
            )
        if change := self._change:
            energy, residual = change.measure(images)
            loss, bands = energy**change.power, _scaled(residual, energy)
            terms[CHANGE] = Term(loss, 0, change.power, (-math.inf, 1), bands, change.guard, 0, change.guard)
        binding = {name: term for name, term in terms.items() if term.binding}
        excess = {name: term.excess for name, term in binding.items() if term.excess}
        if self.weights:
            total = sum(term.weight * term.loss for term in terms.values())
        else:
            total = worst_ratio((limit_ratio(t.loss, t.allowed), t.guard) for t in binding.values())
        return Outcome(total, scores, [*terms.values()], tuple(excess), sum(excess.values()))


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
