"""What all the closed loops of a job share: how a tuner is made, and where its log lies."""

from collections.abc import Collection, Sequence
from pathlib import Path

from isptune.checks.setup import Setup
from isptune.checks.states import JOURNAL
from isptune.config.parameter import Params
from isptune.digest import digest
from isptune.job.run import Run
from isptune.objectives.objective import Objective
from isptune.search.effects import earlier_proxy
from isptune.space import Space
from isptune.tuner.least_squares import LeastSquares
from isptune.tuner.optimizer import Optimizer
from isptune.tuner.tuner import Tuner


def log_path(run: Run, state: str, *which: object) -> Path:
    """`which` tells a job's loops apart. Ranges, limits and the objective may change within one log."""
    name = digest(sorted(run.space.parameters), run.job.seed, run.job.method, *which)
    return run.folder / JOURNAL / f"{state}.{name}.trials"


def new_tuner(
    run: Run,
    setup: Setup,
    objective: Objective,
    space: Space | None = None,
    hints: Sequence[Params] = (),
    fixed: Collection[str] = (),
) -> Tuner:
    """Its budget is yet to be set."""
    job, profile = run.job, setup.profile
    measured = profile.varies if profile.references else None
    noisy = False if run.traits.trusted else measured if job.isp.noisy is None else job.isp.noisy
    return Tuner(
        space or run.space,
        objective=objective,
        seed=job.seed,
        noisy=noisy,
        hints=hints,
        proxy=job.proxy,
        fixed=fixed,
        earlier=earlier_proxy(run),
        optimizer=LeastSquares if job.method == "least_squares" else Optimizer,
    )
