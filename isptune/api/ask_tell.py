"""`isptune.Tuner`: ask and tell that can start from an earlier run, and that learns for a later one."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from isptune.api.result import Result, Stored
from isptune.capture import Image
from isptune.config.parameter import Params, declared
from isptune.errors import IsptuneError, about
from isptune.isps.start import read_start
from isptune.proxies.transfer.effects import Effects, Learner, read_effects
from isptune.proxies.transfer.proxy import TransferProxy
from isptune.registry import resolve
from isptune.search.effects import effects_of, stored_effects
from isptune.space import Space
from isptune.tuner import tuner
from isptune.tuner.guide import CHANGED
from isptune.tuner.trials import Trial, trial_rows

Start = Result | str | Path | None


def _earlier(start: Result | Path, space: Space) -> tuple[Params, Effects | None]:
    """The values to start from, and what was learned with them."""
    if isinstance(start, Result):
        return start.params, start.effects
    if not start.exists():
        raise IsptuneError(f"{start}: not found")
    if start.suffix == ".npz" or is_zipfile(start) or not (start.is_file() or (start / "best.yaml").exists()):
        if not (effects := read_effects(start) if start.is_file() else stored_effects(start)):
            raise IsptuneError(f"{start}: holds no finished run, with a best.yaml or from `isptune.tune`")
        return effects.best, effects
    values = read_start(start, {name: declared(one) for name, one in space.parameters.items()}, None).values
    return values, effects_of(start) if start.is_dir() else None


def _started(space: Space, start: Start) -> tuple[Space, Effects | None]:
    if not isinstance(start, Result | str | Path):
        raise IsptuneError(f"expected a Result or a path, not {start!r:.40}")
    values, effects = _earlier(start if isinstance(start, Result) else Path(start), space)
    parameters = dict(space.parameters)
    if not (shared := [name for name in space.tuned if name in values]):
        raise IsptuneError(f"it has none of the parameters that are tuned, but {', '.join(values):.80}")
    for name in shared:
        try:
            parameters[name] = parameters[name].starting_at(values[name])
        except ValueError as error:
            raise IsptuneError(f"{name}: {error}") from None
    return Space(parameters, dict.fromkeys(rule.text for rule in space.constraints)), effects


class Tuner(tuner.Tuner):
    """Proposes settings of an ISP, and learns from the images that they give.

    The arguments are those of `isptune.tune`, and `hints`, `proxy` and `fixed`. `start` is an earlier run:
    its `Result`, its folder, or a file from `Result.save`. A file of settings gives only values.
    """

    def __init__(
        self,
        parameters: Mapping[str, Any] | Space,
        targets: Sequence[Any] = (),
        objective: Any = None,
        budget: int = 100,
        seed: int = 0,
        *,
        start: Start = None,
        constraints: Iterable[str] = (),
        **options: Any,
    ) -> None:
        space = parameters if isinstance(parameters, Space) else Space(parameters, constraints)
        with about("start"):
            space, effects = (space, None) if start is None else _started(space, start)
        earlier = TransferProxy(effects) if effects else None
        super().__init__(space, targets, objective, budget, seed, earlier=earlier, **options)
        self.notes: list[str] = []
        """What the user should know. Each is also logged as a warning."""
        self._learner = Learner(space, self.objective.samples)

    def record(
        self, params: Params, images: Sequence[Image], error: str | None = None, seconds: float = 0.0
    ) -> Trial:
        trial = super().record(params, images, error, seconds)
        if not trial.error and self.space.spans(trial.params):
            self._learner.add(trial.params, images, trial is self.best_trial)
        if self.guide and self.guide.misled and not self.notes:
            self.notes.append(CHANGED)
            logging.getLogger("isptune").warning(CHANGED)
        return trial

    def result(self, stored: Stored | None = None) -> Result:
        """What has been found so far. `stored` reads the trials' pictures, for `Result.predict`."""
        space, trials = self.space, list(self.trials)
        return Result(
            self.best,
            self.best_trial.scores,
            self.optimizer.influence(),
            lambda: resolve("pandas:DataFrame")(trial_rows(trials)),
            lambda: space,
            partial(self._learner.effects, self.best, self.earlier),
            stored,
            notes=list(self.notes),
        )
