"""What tuning found."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from isptune.config.parameter import Params
from isptune.errors import IsptuneError

if TYPE_CHECKING:
    import pandas as pd

    from isptune.preview.preview import Prediction

Predict = Callable[[Mapping[str, Any]], "Prediction"]


@dataclass(frozen=True)
class Result:
    params: Params
    """The best setting that was really rendered. For a gain table, the single setting."""
    scores: dict[str, float]
    """Its scores on the images that it was tuned on."""
    influence: dict[str, float] = field(repr=False)
    """Each parameter's share in how the image changes around `params`."""
    _table: Callable[[], "pd.DataFrame"] = field(repr=False, compare=False)
    metrics: dict[str, Any] | None = field(default=None, repr=False)
    """A job's metrics.json: the held-out scores of the `default` and the `tuned` setting."""
    verdict: str | None = None
    setting: Path | None = None
    """The file that earned the verdict, if there was a gain."""
    _predictor: Callable[[], Predict] | None = field(default=None, repr=False, compare=False)

    @cached_property
    def trials(self) -> "pd.DataFrame":
        """One row a trial."""
        return self._table()

    @cached_property
    def _predict(self) -> Predict:
        if self._predictor is None:
            raise IsptuneError("predict: it needs the trials' pictures; give `isptune.tune` a `journal`")
        return self._predictor()

    def predict(self, changes: Mapping[str, Any] | None = None) -> "Prediction":
        """The proxy's picture of each tuning input, at `params` with these changes. No ISP is called.

        The list's `sure`, `error`, `change` and `rendered` say how far to trust it.
        """
        return self._predict(changes or {})
