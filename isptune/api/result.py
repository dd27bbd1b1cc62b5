"""What tuning found."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from isptune.capture import Image
from isptune.config.parameter import Params

if TYPE_CHECKING:
    import pandas as pd

    from isptune.api.previews import Previews
    from isptune.preview.preview import Prediction, Preview
    from isptune.proxies.transfer.effects import Effects


@dataclass(frozen=True)
class Result:
    params: Params
    """The best setting that was really rendered. For a gain table, the single setting."""
    scores: dict[str, float]
    """Its scores on the images that it was tuned on."""
    influence: dict[str, float] = field(repr=False)
    """Each parameter's share in how the image changes around `params`."""
    _table: Callable[[], "pd.DataFrame"] = field(repr=False, compare=False)
    _learn: Callable[[], "Previews"] = field(repr=False, compare=False)
    metrics: dict[str, Any] | None = field(default=None, repr=False)
    """A job's metrics.json: the held-out scores of the `default` and the `tuned` setting."""
    verdict: str | None = None
    setting: Path | None = None
    """The file to ship, if there is one."""
    notes: list[str] = field(default_factory=list, repr=False)

    @cached_property
    def trials(self) -> "pd.DataFrame":
        """One row a trial."""
        return self._table()

    @cached_property
    def _previews(self) -> "Previews":
        return self._learn()

    @property
    def effects(self) -> "Effects | None":
        """What the run learned about its ISP. None if too few trials worked."""
        return self._previews.effects

    def save(self, path: str | Path) -> None:
        """Write `params` and what the run learned to a small file, for a later run's `start`."""
        self._previews.proxy.effects.save(Path(path))

    def predict(self, changes: Mapping[str, Any] | None = None) -> "Prediction":
        """The proxy's picture of each tuning input, at `params` with these changes. No ISP is called.

        The list's `sure`, `error`, `change` and `rendered` say how far to trust it.
        """
        crops = self._previews.crops
        return crops.predict(crops.setting(changes or {}))

    def frame(self, rendered: Any, source: Any = None) -> "Preview":
        """For many previews of one picture or of its parts, each with how far to trust it. See `preview`."""
        return self._previews.frame(rendered, source)

    def preview(self, rendered: Any, changes: Mapping[str, Any], source: Any = None) -> Image:
        """The ISP's picture of any scene at `params`, as it would be with these changes. No ISP is called.

        `source` is the ISP's input for that scene, as an array or a file. It shows what denoising removed.
        """
        frame = self.frame(rendered, source)
        frame.view.room = 0  # For one picture, no features need be held.
        return frame.predict(frame.setting(changes, "preview"))[0]
