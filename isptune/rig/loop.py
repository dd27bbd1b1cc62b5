"""The closed loop: ask, render, write to the journal, tell."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from typing import Any

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.errors import TrialError
from isptune.objectives.objective import Objective
from isptune.progress import progress
from isptune.rig.journal import Journal, Record
from isptune.rig.outage import STREAK, give_back, last_failures
from isptune.rig.renders import failed_at_start
from isptune.rig.rig import Rendered, Rig
from isptune.space import Space
from isptune.tuner.optimizer import Optimizer


@dataclass(frozen=True)
class Trial:
    params: Params
    seconds: float
    error: str | None = None
    loss: float | None = None
    scores: dict[str, float] = field(default_factory=dict)
    excess: float = 0.0
    """How far it is outside the limits."""
    promised: float | None = None
    """The loss that the proxy expected, from the trials before this one."""

    @property
    def rank(self) -> tuple[float, float | None]:
        return self.excess, self.loss


def trial_rows(trials: Sequence[Trial], before: int = 0) -> list[dict[str, Any]]:
    """A table row for each trial. A parameter named like one of the other columns becomes `param.<name>`."""
    metrics = list(dict.fromkeys(name for trial in trials for name in trial.scores))
    rows: list[dict[str, Any]] = []
    best: Trial | None = None
    for number, trial in enumerate(trials, before + 1):
        if not trial.error and (best is None or trial.rank < best.rank):
            best = trial
        row = {"trial": number, "loss": trial.loss, "best": best and best.loss, "promised": trial.promised}
        row |= {name: trial.scores.get(name) for name in metrics}
        tail = {"seconds": round(trial.seconds, 4), "error": trial.error and trial.error[:500]}
        taken = {*row, *tail, "knot"}
        rows.append(row | {f"param.{k}" if k in taken else k: v for k, v in trial.params.items()} | tail)
    return rows


def stored(
    journal: Journal, count: int, only: Sequence[int] | None = None
) -> Iterator[tuple[Record, list[Image]]]:
    """A journal's first records with their images, or with `only` some of them."""
    for number, record in enumerate(journal.records[:count]):
        which = range(len(record.images)) if only is None or record.error else only
        yield record, [journal.image(number, i) for i in which]


class Loop:
    """An optimiser with the trials that it has been told."""

    def __init__(
        self,
        space: Space,
        samples: Sequence[Sample],
        objective: Objective,
        seed: int,
        noisy: bool | None,
        hints: Sequence[Params] = (),
    ) -> None:
        self.space = space
        self.samples = samples
        self.objective = objective
        self.optimizer = Optimizer(space, seed, hints, noisy)
        self.trials: list[Trial] = []

    @property
    def best(self) -> Trial:
        return self.trials[self.optimizer.best]

    def tell(self, record: Record, images: list[Image]) -> None:
        params = {name: record.params[name] for name in self.space.parameters}
        promised = self.optimizer.predict(params)
        try:
            if record.error:
                raise TrialError(record.error)
            outcome = self.objective(images)
        except TrialError as error:
            if not self.trials:
                raise failed_at_start(error) from None
            self.optimizer.tell(params, None)
            self.trials.append(Trial(params, record.seconds, str(error)))
        else:
            self.optimizer.tell(params, outcome)
            self.trials.append(
                Trial(params, record.seconds, None, outcome.loss, outcome.scores, outcome.excess, promised)
            )

    def replay(self, records: Iterable[tuple[Record, list[Image]]]) -> None:
        for record, images in records:
            self.tell(record, images)

    def run(self, rig: Rig, journal: Journal | None, count: int, label: str = "tune") -> None:
        """Add `count` trials: first those in `journal`, then new ones, which go into it."""
        earlier = len(self.trials)
        with progress(label, count, "trial") as bar:
            for record, images in stored(journal, count) if journal else ():
                self.tell(record, images)
                bar.update()
            flying: dict[Future[Rendered], Params] = {}
            while True:
                while len(self.trials) + len(flying) < earlier + count and (
                    params := self._next(rig, flying)
                ):
                    flying[rig.submit(params, self.samples)] = params
                    if any(future.done() for future in flying):
                        break
                if not flying:
                    return
                done = wait(flying, return_when=FIRST_COMPLETED).done
                for future in [future for future in flying if future in done]:
                    self._finish(flying.pop(future), future.result(), journal, earlier)
                    bar.set_postfix_str(f"best loss {self.best.loss:.4g}", refresh=False)
                    bar.update()

    def _next(self, rig: Rig, flying: dict[Future[Rendered], Params]) -> Params | None:
        """The next setting to start, or None to wait."""
        if last_failures(self.trials) >= STREAK:
            return None if flying else self.trials[0].params
        if flying and (not self.trials or len(flying) >= rig.in_flight(self.samples)):
            return None
        return self.optimizer.ask(list(flying.values()))

    def _finish(self, params: Params, rendered: Rendered, journal: Journal | None, earlier: int) -> None:
        if rendered.error and not self.trials:
            raise failed_at_start(rendered.error) from rendered.error
        if rendered.error and params == self.trials[0].params and last_failures(self.trials) >= STREAK:
            raise give_back(journal, rendered.error, last_failures(self.trials[earlier:]))
        record = rendered.record(params)
        if journal:
            journal.append(record, rendered.images)
        self.tell(record, rendered.images)
