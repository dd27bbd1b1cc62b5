"""Each optimiser, driven through its own library until the recorder raises `Spent`.

All are given the defaults as their start, which COBYQA moves where it is near a bound. Those that know
integers or choices are told of them; the others search the unit cube and are rounded. One that converges
early starts again from its best setting.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from benchmarks.trials.recorder import Recorder, Spent
from isptune.config.parameter import Parameter
from isptune.space import Space, Vector

STEP = 0.1
"""The first step of the local methods, as a share of each range."""
SIGMA = 0.05
"""CMA-ES's first. Each of the two was the best of 0.05, 0.1 and 0.2 on a seed that is not reported."""
REACH = 0.75
"""With a step for each parameter, the first goes at least this share of the way to the next value."""
STEPS = " with steps"
GP_LEVELS = 16
"""The GP rounds integers with more values than this. Declared, they cost it over 6 s a trial on `raw`."""
PIXELS = 8192
"""Residuals that DFO-LS sees."""


def _cube(recorder: Recorder) -> tuple[Vector, Vector]:
    """The best point so far, and the Nx2 bounds."""
    start = recorder.job.space.encode(recorder.best)
    return start, np.tile([0.0, 1.0], (len(start), 1))


def spacings(space: Space) -> Vector:
    """The distance between each parameter's values in the unit cube, or 0 if it is continuous."""
    return np.array([1 / (levels - 1) if levels else 0 for levels in space.levels])


def stretches(space: Space, step: float, reach: float) -> Vector:
    """The factor on each parameter's first step that takes it `reach` of the way to its next value."""
    return np.maximum(1, reach * spacings(space) / step)


def _stretched(recorder: Recorder, stretch: Vector) -> tuple[Vector, Vector]:
    """`_cube` on axes that are divided by `stretch`. Such an axis gets room for a step to either side."""
    start, bounds = _cube(recorder)
    bounds += np.outer((stretch > 1) * spacings(recorder.job.space), [-0.49, 0.49])
    return start / stretch, bounds / stretch[:, None]


def _loss(recorder: Recorder, point: Vector) -> float:
    """On a log scale, which suits the models of COBYQA and the Gaussian process."""
    return float(np.log(recorder.evaluate(recorder.job.space.decode(point))[0]))


def cma_es(recorder: Recorder, seed: int, sigma: float = SIGMA, steps: bool = False) -> None:
    from cmaes import CMAwM

    space = recorder.job.space
    cov = np.diag(stretches(space, sigma, 0.5 * steps) ** 2)
    recorder.evaluate(space.defaults)
    for restart in count():
        start, bounds = _cube(recorder)
        cma = CMAwM(start, sigma, bounds, spacings(space), seed=1000 * restart + seed, cov=cov.copy())
        if recorder.job.noise:  # Under noise the mean is a better answer than the luckiest trial.
            recorder.recommend = lambda cma=cma: space.decode(cma.mean)
        while not cma.should_stop():
            asked = [cma.ask() for _ in range(cma.population_size)]
            cma.tell([(raw, _loss(recorder, rounded)) for rounded, raw in asked])


def distribution(parameter: Parameter, sampler: str) -> Any:
    from optuna import distributions

    if parameter.choices:
        return distributions.CategoricalDistribution(parameter.choices)
    if parameter.type == "int" and (sampler != "GP" or parameter.levels <= GP_LEVELS):
        return distributions.IntDistribution(*map(int, parameter.range), log=parameter.log)
    return distributions.FloatDistribution(*parameter.range, log=parameter.log)


def optuna_study(sampler: str, recorder: Recorder, seed: int) -> None:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = recorder.job.space
    options = {"deterministic_objective": not recorder.job.noise} if sampler == "GP" else {}
    study = optuna.create_study(sampler=getattr(optuna.samplers, f"{sampler}Sampler")(seed=seed, **options))
    study.enqueue_trial(space.defaults)
    distributions = {name: distribution(parameter, sampler) for name, parameter in space.free.items()}
    while True:
        trial = study.ask(distributions)
        study.tell(trial, _loss(recorder, space.encode(trial.params)))


def scipy_method(method: str, recorder: Recorder, seed: int, steps: bool = False) -> None:
    stretch = stretches(recorder.job.space, STEP, REACH * steps)
    edges = np.maximum(STEP, spacings(recorder.job.space))
    while True:
        start, bounds = _stretched(recorder, stretch)
        moves = np.diag(np.where(start + edges <= 1, edges, -edges))
        options = {
            "COBYQA": {"initial_tr_radius": STEP, "final_tr_radius": 0.002},
            "Powell": {"xtol": 0.03},
            "Nelder-Mead": {"initial_simplex": np.vstack([start, start + moves]), "adaptive": True},
        }
        minimize(
            lambda x: _loss(recorder, x * stretch),
            start,
            method=method,
            bounds=bounds,
            options=options[method],
        )


def dfo_ls(recorder: Recorder, seed: int, steps: bool = False) -> None:
    import dfols

    job = recorder.job
    stretch = stretches(job.space, STEP, REACH * steps)
    targets = np.ravel([sample.target for sample in job.tuning])
    chosen = np.random.default_rng(seed).choice(len(targets), PIXELS, replace=False)
    np.random.seed(seed)  # DFO-LS draws from the global generator.

    def residuals(point: Vector) -> Vector:
        images = recorder.evaluate(job.space.decode(point * stretch))[1]
        return (np.ravel(images)[chosen] - targets[chosen]).astype(np.float64)

    while True:
        start, bounds = _stretched(recorder, stretch)
        dfols.solve(
            residuals,
            start,
            bounds=tuple(bounds.T),
            rhobeg=STEP,
            rhoend=0.002,
            maxfun=10 * recorder.budget,
            objfun_has_noise=bool(job.noise),
            user_params={"restarts.use_restarts": True},
            do_logging=False,
        )


def botorch(recorder: Recorder, seed: int) -> None:
    from benchmarks.trials.composite import optimise

    optimise(recorder, seed, REACH * spacings(recorder.job.space))


def unet(recorder: Recorder, seed: int) -> None:
    """The paper's method, at isptune's default size. It answers once, after all its random renders."""
    from isptune.config.unet import UnetOptions
    from isptune.proxies.unet import PROXY_FILE, fit_proxy, optimize_proxy

    job, options, rng = recorder.job, UnetOptions(), np.random.default_rng(seed)
    settings = [job.space.defaults] + [job.space.sample(rng) for _ in range(recorder.budget - 1)]
    renders = [
        (sample, params, image)
        for params in settings
        for sample, image in zip(job.tuning, job.trial(params), strict=True)
    ]
    recorder.trials = len(settings)
    with tempfile.TemporaryDirectory() as name:
        fit_proxy(renders, job.space, options, Path(name), seed)
        proxy = Path(name) / PROXY_FILE
        result = optimize_proxy(proxy, job.tuning, job.space, job.weights, job.options, options, seed)
    recorder.mark(result["params"])
    raise Spent


def isptune(recorder: Recorder, seed: int) -> None:
    """At its defaults for every job: it is not told which one is noisy."""
    from isptune.tuner.optimizer import Optimizer

    optimizer, told = Optimizer(recorder.job.space, seed), []
    recorder.recommend = lambda: told[optimizer.best]
    while True:
        params = optimizer.ask(budget=recorder.budget)
        optimizer.tell(params, recorder.job.objective(recorder.render(params)))
        told.append(params)


class Optimiser(NamedTuple):
    run: Callable[[Recorder, int], None]
    package: str
    budget: int = 200


OPTIMISERS = {
    "isptune": Optimiser(isptune, "isptune"),
    "CMA-ES": Optimiser(cma_es, "cmaes", 3000),
    f"CMA-ES{STEPS}": Optimiser(partial(cma_es, steps=True), "cmaes", 3000),
    "DFO-LS": Optimiser(dfo_ls, "DFO-LS"),
    f"DFO-LS{STEPS}": Optimiser(partial(dfo_ls, steps=True), "DFO-LS"),
    "COBYQA": Optimiser(partial(scipy_method, "COBYQA"), "scipy"),
    f"COBYQA{STEPS}": Optimiser(partial(scipy_method, "COBYQA", steps=True), "scipy"),
    "BoTorch": Optimiser(botorch, "botorch", 100),
    "Powell": Optimiser(partial(scipy_method, "Powell"), "scipy"),
    "Nelder-Mead": Optimiser(partial(scipy_method, "Nelder-Mead"), "scipy"),
    "TPE": Optimiser(partial(optuna_study, "TPE"), "optuna"),
    "GP": Optimiser(partial(optuna_study, "GP"), "optuna"),
    "U-Net": Optimiser(unet, "isptune"),
}
