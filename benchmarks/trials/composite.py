"""BoTorch's composite Bayesian optimisation, in a trust region around the best trial.

Gaussian processes model the principal components of the pixel errors, and the loss is computed from their
samples. One more models the part of the loss that the components leave out.
"""

import numpy as np
import torch
from botorch.acquisition import GenericMCObjective, qLogExpectedImprovement
from botorch.models import SingleTaskGP
from botorch.optim import gen_batch_initial_conditions, optimize_acqf
from botorch.optim.fit import fit_gpytorch_mll_scipy
from botorch.sampling import SobolQMCNormalSampler
from gpytorch.mlls import ExactMarginalLogLikelihood

from benchmarks.trials.recorder import Recorder

COMPONENTS = 24
OPENING = 10
"""Trials before the first model."""
REFIT = 5
"""Trials between fits of the components and the kernels. In between, the processes take in new trials."""
RADIUS = 0.2
"""The trust region's first half-width. Three gains in a row double it, and five misses halve it."""


def _basis(errors: np.ndarray) -> np.ndarray:
    """The leading principal directions of the rows, as orthonormal rows."""
    centred = errors - errors.mean(axis=0)
    values, vectors = np.linalg.eigh(centred @ centred.T)
    kept = np.flatnonzero(values > 1e-9 * values[-1])[-COMPONENTS:]
    return (vectors[:, kept] / np.sqrt(values[kept])).T @ centred


def _model(points: list[np.ndarray], errors: np.ndarray, basis: np.ndarray) -> SingleTaskGP:
    scores = errors @ basis.T
    outputs = np.c_[scores, (errors**2).sum(axis=1) - (scores**2).sum(axis=1)]
    return SingleTaskGP(torch.tensor(np.array(points)), torch.tensor(outputs))


def _gain(samples: torch.Tensor, X: torch.Tensor | None = None) -> torch.Tensor:
    return -(samples[..., :-1].square().sum(-1) + samples[..., -1])


def _propose(model: SingleTaskGP, lowest: float, bounds: np.ndarray, radius: float) -> np.ndarray:
    sampler = SobolQMCNormalSampler(torch.Size([64]))
    acquisition = qLogExpectedImprovement(model.eval(), -lowest, sampler, GenericMCObjective(_gain))
    options = {"maxiter": 25, "sample_around_best": True, "sample_around_best_sigma": radius / 4}
    box = torch.tensor(bounds)
    # A start near a good trial can lie outside the trust region.
    starts = gen_batch_initial_conditions(acquisition, box, 1, 2, 32, options=options).clamp(*box)
    found, _ = optimize_acqf(
        acquisition,
        box,
        1,
        2,
        options=options,
        batch_initial_conditions=starts,
        retry_on_optimization_warning=False,
    )
    return found[0].numpy()


def optimise(recorder: Recorder, seed: int, least: np.ndarray) -> None:
    """`least` is each parameter's smallest half-width: enough to reach its next value."""
    job, rng = recorder.job, np.random.default_rng(seed)
    torch.manual_seed(seed)
    targets = np.ravel([sample.target for sample in job.tuning])
    points, losses, errors = [], [], np.empty((recorder.budget, len(targets)))
    point, radius, streak = job.space.encode(job.space.defaults), RADIUS, 0
    while True:
        params = job.space.decode(point)
        loss, images = recorder.evaluate(params)
        # Its square is the loss as a share of the first, whatever the metric.
        error = np.ravel(images) - targets
        errors[len(points)] = error * np.sqrt(loss / (losses or [loss])[0]) / np.linalg.norm(error)
        if len(points) >= OPENING:
            streak = max(streak, 0) + 1 if loss < min(losses) else min(streak, 0) - 1
            if streak in (3, -5):
                radius, streak = np.clip(radius * 2.0 ** np.sign(streak), 0.01, 0.8), 0
        points.append(job.space.encode(params))
        losses.append(loss)
        count, centre = len(points), points[np.argmin(losses)]
        bounds = np.clip(centre + np.outer([-1, 1], np.maximum(radius, least)), 0, 1)
        point = rng.uniform(*bounds)
        if count < OPENING:
            continue
        if refit := (count - OPENING) % REFIT == 0:
            basis, fitted = _basis(errors[:count]), {}
        model = _model(points, errors[:count], basis)
        model.load_state_dict(fitted, strict=False)
        if refit:
            likelihood = ExactMarginalLogLikelihood(model.likelihood, model).train()
            fit_gpytorch_mll_scipy(likelihood, options={"maxiter": 50})
            fitted = dict(model.named_parameters())
        found = _propose(model, min(losses) / losses[0], bounds, radius)
        if not any(np.allclose(job.space.encode(job.space.decode(found)), tried) for tried in points):
            point = found
