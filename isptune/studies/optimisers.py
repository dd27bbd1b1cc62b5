"""Optimisers from their own libraries. Each takes a problem and a budget, and recommends one point."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import minimize

from isptune.api.arrays import tune
from isptune.capture import Image
from isptune.config.parameter import Params
from isptune.registry import resolve
from isptune.space import Vector
from isptune.studies.functions import Problem
from isptune.studies.proxy import descend_on_proxy


def _scipy(method: str, problem: Problem, evaluations: int) -> Vector:
    bounds, options = [(-1, 1)] * problem.dimensions, {"maxfev": evaluations}
    return minimize(problem, problem.start, method=method, bounds=bounds, options=options).x


def _optuna(sampler: str, problem: Problem, evaluations: int) -> Vector:
    optuna = resolve("optuna")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    names = [f"x{axis}" for axis in range(problem.dimensions)]
    study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=problem.seed))
    study.enqueue_trial(dict(zip(names, problem.start.tolist(), strict=True)))
    study.optimize(
        lambda trial: problem(np.array([trial.suggest_float(n, -1, 1) for n in names])), evaluations
    )
    return np.array([study.best_params[name] for name in names])


def _isptune(problem: Problem, evaluations: int) -> Vector:
    """The tuner sees one number, as the others do: the function's value is a flat image's squared error."""

    def point(params: Params) -> Vector:
        return np.array([params[name] for name in parameters], dtype=float)

    def render(image: Image, params: Params) -> Image:
        # Lifted, because noise takes values near the minimum below 0.
        return np.full_like(
            image, np.sqrt(np.clip(problem(point(params)) / problem.ceiling + 0.15, 0, 4) / 4)
        )

    parameters = {
        f"x{axis}": {"range": [-1, 1], "default": x} for axis, x in enumerate(problem.start.tolist())
    }
    black = [np.zeros((8, 8), np.float32)]
    return point(tune(render, parameters, black, black, budget=evaluations, seed=problem.seed).params)


OPTIMISERS: dict[str, Callable[[Problem, int], Vector]] = {
    "proxy": lambda problem, evaluations: descend_on_proxy(problem, evaluations, starts=3)[0],
    "powell": partial(_scipy, "Powell"),
    "nelder-mead": partial(_scipy, "Nelder-Mead"),
    "tpe": partial(_optuna, "TPESampler"),
    "bayesian": partial(_optuna, "GPSampler"),
    "isptune": _isptune,
}
