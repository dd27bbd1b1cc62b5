"""Each optimiser on a spec. It runs until the race raises `Spent`."""

from contextlib import suppress
from functools import partial

import numpy as np
from scipy.optimize import NonlinearConstraint, minimize

from benchmarks.trials.optimisers import STEP, Optimiser, cma_es, distribution
from benchmarks.trials.recorder import Spent
from benchmarks.trials.specs.jobs import SpecJob, ratios
from isptune.config.parameter import Params
from isptune.objectives.objective import Outcome
from isptune.space import Vector
from isptune.tuner.optimizer import Optimizer

AIM = 0.02
"""How far inside each limit the peers aim. One that aims at the limit itself only ever approaches it."""


def violations(outcome: Outcome) -> Vector:
    return ratios(outcome) - 1 + AIM


class Race:
    """Counts trials until the recommended setting meets the spec. A noisy rig is judged on a new capture."""

    def __init__(self, job: SpecJob, budget: int) -> None:
        self.job, self.budget, self.trials = job, budget, 0
        self.best, self._least = job.space.defaults, np.inf
        self.recommend = lambda: self.best
        self._worst: dict[str, float] = {}
        self.worst = np.inf
        """The recommended setting's worst ratio of a loss to its limit."""

    def render(self, params: Params) -> Outcome:
        if self.trials:
            chosen = self.recommend()
            if repr(chosen) not in self._worst:
                self._worst[repr(chosen)] = self.job.score(chosen, self.job.stored).loss
            self.worst = self._worst[repr(chosen)]
        if self.worst <= 1 or self.trials == self.budget:
            raise Spent
        self.trials += 1
        outcome = self.job.trial(params)
        if not self.job.noise:
            self._worst[repr(params)] = outcome.loss
        if (total := np.maximum(violations(outcome), 0).sum()) < self._least:
            self.best, self._least = params, total
        return outcome

    def evaluate(self, params: Params) -> tuple[float, Outcome]:
        """One more than the sum of the violations."""
        outcome = self.render(params)
        return float(1 + np.maximum(violations(outcome), 0).sum()), outcome

    def at(self, point: Vector) -> Vector:
        return violations(self.render(self.job.space.decode(point)))


def isptune(race: Race, seed: int) -> None:
    optimizer, told = Optimizer(race.job.space, seed), []
    race.recommend = lambda: told[optimizer.best]
    while True:
        params = optimizer.ask()
        optimizer.tell(params, race.render(params))
        told.append(params)


def dfo_ls(race: Race, seed: int) -> None:
    import dfols

    np.random.seed(seed)  # DFO-LS draws from the global generator.
    while True:
        start = race.job.space.encode(race.best)
        dfols.solve(
            lambda point: np.maximum(race.at(point), 0),
            start,
            bounds=(np.zeros(len(start)), np.ones(len(start))),
            rhobeg=STEP,
            rhoend=0.002,
            objfun_has_noise=race.job.noise,
            user_params={"restarts.use_restarts": True},
            do_logging=False,
        )


def cobyqa(race: Race, seed: int) -> None:
    """Each line is a constraint, and the objective is their mean."""
    known: dict[bytes, Vector] = {}

    def lines(point: Vector) -> Vector:
        if point.tobytes() not in known:
            known[point.tobytes()] = np.maximum(race.at(point), -0.5)
        return known[point.tobytes()]

    while True:
        known.clear()
        start = race.job.space.encode(race.best)
        minimize(
            lambda point: lines(point).mean(),
            start,
            method="COBYQA",
            bounds=[(0, 1)] * len(start),
            constraints=NonlinearConstraint(lines, -np.inf, 0),
            options={"initial_tr_radius": STEP, "final_tr_radius": 0.002},
        )


def optuna_study(sampler: str, race: Race, seed: int) -> None:
    """Each line is a constraint, and the objective is the sum of the violations."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space, kind = race.job.space, getattr(optuna.samplers, f"{sampler}Sampler")
    study = optuna.create_study(sampler=kind(seed=seed))
    study.enqueue_trial(space.defaults)
    distributions = {name: distribution(parameter, sampler) for name, parameter in space.free.items()}
    while True:
        trial = study.ask(distributions)
        lines = race.at(space.encode(trial.params))
        for number, line in enumerate(lines.tolist()):
            trial.set_constraint(str(number), line)
        study.tell(trial, float(np.maximum(lines, 0).sum()))


OPTIMISERS = {
    "isptune": Optimiser(isptune, "isptune"),
    "CMA-ES": Optimiser(cma_es, "cmaes", 2100),
    "DFO-LS": Optimiser(dfo_ls, "DFO-LS"),
    "COBYQA": Optimiser(cobyqa, "scipy"),
    "TPE": Optimiser(partial(optuna_study, "TPE"), "optuna"),
    "GP": Optimiser(partial(optuna_study, "GP"), "optuna", 100),
}


def race(job: SpecJob, optimiser: Optimiser, seed: int) -> Race:
    counted = Race(job, optimiser.budget)
    with suppress(Spent):
        optimiser.run(counted, seed)
    return counted
