"""The closed loop on a rig: ask, enter in the log, render, tell."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import dataclass
from functools import partial

from isptune.config.parameter import Params
from isptune.digest import digest
from isptune.errors import IsptuneError, TrialError
from isptune.progress import progress
from isptune.renders.cache import setting_key
from isptune.renders.log import Entry, TrialLog
from isptune.renders.renderer import STREAK, Fatal, Renders, Request, Started, failed_at_start, last_failures
from isptune.rig.rig import Rendered
from isptune.search.checkpoint import Checkpoint
from isptune.tuner.tuner import Tuner

SAVE_AFTER = 10
"""Seconds of scoring between two checkpoints."""


def _tell(tuner: Tuner, params: Params, rendered: Rendered) -> None:
    trial = tuner.record(params, rendered.images, rendered.cause, rendered.seconds)
    if trial.error and len(tuner.trials) == 1:
        raise failed_at_start(TrialError(trial.error))


def inherit(tuner: Tuner, renders: Renders, trials: Iterable[Entry], positions: Sequence[int]) -> None:
    """Tell a tuner another search's trials, on the samples at these `positions`."""
    for entry in trials:
        _tell(tuner, entry.params, renders.get(Request(entry.params, positions, entry.take)))
    tuner.inherited = len(tuner.trials)


@dataclass(frozen=True, eq=False)
class _Flight:
    entry: Entry
    parts: list[Started]
    fatal: Fatal | None

    @property
    def done(self) -> bool:
        return all(part.future.done() for part in self.parts)


class Loop:
    """Spends a tuner's budget: first on the trials in the log, then on new ones.

    A trial renders the samples at `positions`, by default all. `setting_at` may give each its own setting.
    """

    def __init__(
        self,
        tuner: Tuner,
        renders: Renders,
        log: TrialLog | None,
        positions: Sequence[int] | None = None,
        setting_at: Callable[[Params, int], Params] | None = None,
        checkpoint: Checkpoint | None = None,
        aim: str = "",
    ) -> None:
        self.tuner, self._renders, self._log, self._checkpoint = tuner, renders, log, checkpoint
        self._positions, self._setting_at, self.aim = positions or renders.all, setting_at, aim
        self._samples = digest([renders.views[position] for position in self._positions])
        self.told: list[Entry] = []
        self.spent: list[Entry] = []
        """Trials that were made on samples which proved misleading. They teach nothing, but they count."""
        self._waiting = deque(self._take_up(log.entries if log else []))
        self.logged = len(self._waiting)
        """How many trials the log had that can be told."""
        self._unsaved = 0.0

    def _take_up(self, entries: list[Entry]) -> list[Entry]:
        """Those to tell, with the starting point first. Those that the job now rules out are left."""
        space = self.tuner.space
        entries = [entry for entry in entries if entry.params == space.defaults or space.allows(entry.params)]
        own = {(setting_key(e.params), e.take) for e in entries if e.samples == self._samples}
        start = Entry(space.defaults, "", self._samples)
        waiting = {} if self.tuner.trials or not entries else {(setting_key(start.params), ""): start}
        for entry in entries:
            key = setting_key(entry.params), entry.take
            if entry.samples != self._samples and (key in own or self._missing(entry)):
                self.spent.append(entry)
            else:
                waiting.setdefault(key, entry)
        return list(waiting.values())

    def _requests(self, entry: Entry) -> list[Request]:
        if not self._setting_at:
            return [Request(entry.params, self._positions, entry.take)]
        requests: list[Request] = []
        for position in self._positions:
            params = self._setting_at(entry.params, position)
            before = requests.pop().positions if requests and requests[-1].params == params else []
            requests.append(Request(params, [*before, position], entry.take))
        return requests

    def _missing(self, entry: Entry) -> list[Request]:
        return [request for request in self._requests(entry) if self._renders.lacks(request)]

    def _stored(self, entry: Entry) -> Rendered:
        return Rendered.joined(map(self._renders.get, self._requests(entry)))

    def _new(self, params: Params, flying: list[_Flight]) -> Entry:
        """A setting that is tried again has to be captured again."""
        tried = [trial.params for trial in self.tuner.trials] + [flight.entry.params for flight in flying]
        entry = Entry(params, str(tried.count(params) or ""), self._samples, self.aim)
        if self._log:
            self._log.add(entry)
        return entry

    def _next(self, flying: list[_Flight], until: float) -> Entry | None:
        """The next trial to start, or None to wait."""
        tuner, trials, rig = self.tuner, self.tuner.trials, self._renders.renderer.rig
        if len(trials) + len(flying) >= min(tuner.budget, until):
            return None
        if rig and flying and (not trials or len(flying) >= rig.in_flight(tuner.objective.samples)):
            return None
        if self._waiting:
            return self._waiting.popleft()
        if last_failures(trials) >= STREAK:
            return None if flying else self._new(trials[0].params, flying)
        params = tuner.ask([flight.entry.params for flight in flying])
        return self._new(params, flying) if params else None

    def _rig_is_down(self, error: TrialError) -> IsptuneError:
        failures = last_failures(self.tuner.trials[self.tuner.inherited :])
        if self._log:
            self._log.void(failures + 1)
        return self._renders.renderer.rig_is_down(failures, error)

    def _start(self, entry: Entry) -> _Flight:
        trials, fatal = self.tuner.trials, None
        if not trials or (last_failures(trials) >= STREAK and entry.params == trials[0].params):
            fatal = self._rig_is_down if trials else failed_at_start
        return _Flight(entry, [*map(partial(self._renders.start, fatal=fatal), self._missing(entry))], fatal)

    def _finish(self, flight: _Flight) -> None:
        kept = [self._renders.keep(part.request, part.future.result(), flight.fatal) for part in flight.parts]
        all_new = sum(len(part.request.positions) for part in flight.parts) == len(self._positions)
        began = time.monotonic()
        _tell(
            self.tuner, flight.entry.params, Rendered.joined(kept) if all_new else self._stored(flight.entry)
        )
        self.told.append(flight.entry)
        self._unsaved += time.monotonic() - began
        caught_up = not (self._renders.renderer.rig or self._waiting)  # A person's next request ends the run.
        if self._checkpoint and (self._unsaved >= SAVE_AFTER or caught_up):
            self._checkpoint.save(self.tuner, self.told)
            self._unsaved = 0

    def _restore(self, until: float) -> None:
        if self._checkpoint and self._waiting and not self.tuner.trials:
            first, usable = self._waiting[0], list(self._waiting)[: int(min(self.tuner.budget, until))]
            if not any(map(self._missing, usable[:-1])) and not self._missing(first):
                self._checkpoint.restore(self.tuner, usable, lambda: self._stored(first).images)
                self.told = [self._waiting.popleft() for _ in self.tuner.trials]

    def run(self, label: str = "tune", until: float = math.inf) -> None:
        """Go on until the tuner has been told so many trials, or its budget is spent."""
        tuner, flying = self.tuner, list[_Flight]()
        self._restore(until)
        done = len(tuner.trials) - tuner.inherited
        with progress(label, tuner.budget - tuner.inherited, "trial", done) as bar:
            while True:
                while not any(flight.done for flight in flying) and (entry := self._next(flying, until)):
                    flying.append(self._start(entry))
                if not flying:
                    return
                if not any(flight.done for flight in flying):
                    futures = [part.future for flight in flying for part in flight.parts]
                    wait([future for future in futures if not future.done()], return_when=FIRST_COMPLETED)
                for flight in [flight for flight in flying if flight.done]:
                    flying.remove(flight)
                    self._finish(flight)
                    bar.set_postfix_str(f"best loss {tuner.best_trial.loss:.4g}", refresh=False)
                    bar.update()
