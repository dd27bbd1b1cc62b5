"""What tuning found."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.errors import IsptuneError
from isptune.preview.preview import Prediction, Preview, proxy_of, scene_of
from isptune.proxies.transfer.effects import Effects
from isptune.proxies.transfer.proxy import TransferProxy
from isptune.proxies.transfer.scenes import scenes_of
from isptune.renders.cache import Render
from isptune.space import Space

if TYPE_CHECKING:
    import pandas as pd

Stored = Callable[[], tuple[Sequence[Sample], Sequence[Render]]]
"""Reads the tuning crops and their renders."""


@dataclass(frozen=True)
class Result:
    params: Params
    """The best setting that was really rendered. For a gain table, the single setting."""
    scores: dict[str, float]
    """Its scores on the images that it was tuned on."""
    influence: dict[str, float] = field(repr=False)
    """Each parameter's share in how the image changes around `params`."""
    _table: Callable[[], "pd.DataFrame"] = field(repr=False, compare=False)
    _space: Callable[[], Space] = field(repr=False, compare=False)
    _learn: Callable[[], Effects | None] = field(repr=False, compare=False)
    _stored: Stored | None = field(repr=False, compare=False)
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
    def effects(self) -> Effects | None:
        """What the run learned about its ISP. None if too few trials worked."""
        return self._learn()

    @cached_property
    def _proxy(self) -> TransferProxy:
        return proxy_of(self.effects)

    @cached_property
    def _crops(self) -> Preview:
        samples, renders = self._stored() if self._stored else ([], [])
        if not (best := [render for render in renders if render.params == self.params]):
            advice = "" if self._stored else "; give `isptune.tune` a `journal`"
            raise IsptuneError(f"predict: it needs the pictures of the best trial{advice}")
        scenes = scenes_of(samples, best[-1].images())
        return Preview(self._proxy, self._space(), self.params, scenes, renders)

    def save(self, path: str | Path) -> None:
        """Write `params` and what the run learned to a small file, for a later run's `start`."""
        self._proxy.effects.save(Path(path))

    def predict(self, changes: Mapping[str, Any] | None = None) -> Prediction:
        """The proxy's picture of each tuning input, at `params` with these changes. No ISP is called.

        The list's `sure`, `error`, `change` and `rendered` say how far to trust it.
        """
        return self._crops.predict(self._crops.setting(changes or {}))

    def frame(self, rendered: Any, source: Any = None) -> Preview:
        """For many previews of one picture or of its parts, each with how far to trust it. See `preview`."""
        return Preview(self._proxy, self._space(), self.params, [scene_of(rendered, source)])

    def preview(self, rendered: Any, changes: Mapping[str, Any], source: Any = None) -> Image:
        """The ISP's picture of any scene at `params`, as it would be with these changes. No ISP is called.

        `source` is the ISP's input for that scene, as an array or a file. It shows what denoising removed.
        """
        frame = self.frame(rendered, source)
        frame.view.room = 0  # For one picture, no features need be held.
        return frame.predict(frame.setting(changes, "preview"))[0]
