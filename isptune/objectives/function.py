"""A user's own metric: a plain function, or a class whose faults become one line."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from inspect import signature
from typing import Any, ClassVar

import numpy as np

from isptune.capture import Image, Sample
from isptune.errors import IsptuneError, described
from isptune.objectives.bands import opponent, split
from isptune.objectives.base import Band, Metric, Scores


class FunctionMetric(Metric):
    """`function(image, target)` gives a loss of 0 or more, or an array whose mean square is the loss."""

    function: ClassVar[Callable[[Image, Image | None], Any]]
    needs_target = False
    bounds = (0, np.inf)

    def _residual(self, image: Image, sample: Sample) -> Band:
        """An array whose squared length is the sample's loss. The function gets copies."""
        value = type(self).function(image.copy(), None if sample.target is None else sample.target.copy())
        found = np.asarray(value.detach() if hasattr(value, "detach") else value)
        if found.dtype.kind not in "biuf" or not found.size:
            raise IsptuneError(f"it returned {value!r:.40}, not a number or an array of numbers")
        if not np.isfinite(found).all():
            raise IsptuneError(f"it returned NaN or an infinite value for {sample.name}")
        if not found.ndim:
            if found < 0:
                raise IsptuneError(f"it returned {float(found):.4g} for {sample.name}; a loss is 0 or more")
            return np.sqrt(found.astype(float)).reshape(1)
        if sample.mask is not None and found.shape[:2] == sample.mask.shape:
            return (found.T * sample.mask.T).T / np.sqrt(found.size * sample.mask.mean())
        return found / np.sqrt(found.size)

    def scores(self, images: Sequence[Image]) -> Scores:
        residuals = map(self._residual, images, self.samples)
        return np.array([np.square(residual).sum() for residual in residuals], dtype=float)

    def measure(self, images: Sequence[Image]) -> tuple[float, list[Band]]:
        residuals = list(map(self._residual, images, self.samples))
        score = float(np.mean([np.square(residual).sum() for residual in residuals]))
        shapes = [residual.shape for residual in residuals]
        if shapes != self.__dict__.setdefault("_shapes", shapes):
            raise IsptuneError("the shape of the array that it returns must be the same in every trial")
        if all(
            residual.shape in (i.shape, i.shape[:2]) for residual, i in zip(residuals, images, strict=True)
        ):
            return score, split(opponent(residual.astype(np.float32)) for residual in residuals)
        return score, [np.concatenate([residual.ravel() for residual in residuals])]


@contextmanager
def _reported(name: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, IsptuneError) else f"it raised {described(error)}"
        raise IsptuneError(f"metric {name}: {cause.removeprefix(f'metric {name}: ')}") from error


def own_metric(name: str, part: Any) -> type[Metric]:
    """The class for a user's `Metric` or function. A fault in it ends the run, as it is not the ISP's."""
    if not isinstance(part, type):
        try:
            signature(part).bind("image", "target")
        except TypeError:
            raise IsptuneError(f"{name}: a metric takes two arguments, (image, target)") from None
        part = type("Function", (FunctionMetric,), {"function": staticmethod(part)})
    if not issubclass(part, Metric):
        raise IsptuneError(f"{name}: it is neither a function nor a subclass of isptune.Metric")

    def measure(self: Metric, images: Sequence[Image]) -> tuple[float, list[Band]]:
        score, bands = part.measure(self, images)
        if not np.isfinite(score) or not all(np.isfinite(band).all() for band in bands):
            raise IsptuneError("it returned NaN or an infinite value")
        if (loss := self.loss(score)) < 0:
            raise IsptuneError(
                f"its loss is {loss:.4g} for a score of {score:.4g}; define a `loss` of 0 or more"
            )
        return score, [np.ravel(band) for band in bands]

    methods = {
        "__init__": part.__init__,
        "set_baseline": part.set_baseline,
        "scores": part.scores,
        "measure": measure,
    }
    return type(part.__name__, (part,), {key: _reported(name)(method) for key, method in methods.items()})
