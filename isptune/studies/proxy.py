"""The supplement's nine-layer proxy for a scalar function, and the descent on it."""

import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import nn

from isptune.config.training import TrainingOptions
from isptune.space import Vector
from isptune.studies.functions import Problem
from isptune.training import Task, seeded, train

WIDTHS = (32, 64, 128, 256, 256, 128, 64, 32, 1)
BATCH = 256
LEAST_STEPS = 100
"""In an epoch. Three passes over a few hundred samples would be three steps."""


def network(dimensions: int) -> nn.Module:
    layers = [nn.Linear(inputs, outputs) for inputs, outputs in pairwise((dimensions, *WIDTHS))]
    return nn.Sequential(*(part for layer in layers[:-1] for part in (layer, nn.ReLU())), layers[-1])


def descend_on_proxy(problem: Problem, samples: int, starts: int) -> Vector:
    """Fit the proxy to random samples. Returns where each descent ends, in the order of its promises."""
    rng = np.random.default_rng(problem.seed)
    points = rng.uniform(-1, 1, (samples, problem.dimensions))
    values = problem(points)
    rows = np.column_stack([points, (values - values.min()) / np.ptp(values)])
    task = Task(
        [{"row": row} for row in rows],
        [],
        forward=lambda model, batch: model(batch["row"][:, :-1]),
        loss=lambda output, batch: nn.functional.mse_loss(output, batch["row"][:, -1:]),
        capturable=True,
    )
    options = TrainingOptions(
        epochs=3,
        steps=max(LEAST_STEPS, samples // BATCH),
        batch=min(BATCH, samples),
        rate=0.005,
        schedule="step",
        decay=0.95,
        decay_every=1,
        precision="float32",
    )
    with seeded(problem.seed), tempfile.TemporaryDirectory() as folder:
        model = network(problem.dimensions)
        train(model, task, options, Path(folder), problem.seed, "train proxy")
    model.requires_grad_(False)
    ends = torch.tensor(
        rng.uniform(-1, 1, (starts, problem.dimensions)), dtype=torch.float32, requires_grad=True
    )
    adam = torch.optim.Adam([ends], lr=0.05)
    for _ in range(500):
        adam.zero_grad()
        model(ends).sum().backward()
        adam.step()
        ends.detach().clamp_(-1, 1)
    return ends.detach()[model(ends)[:, 0].argsort()].double().numpy()
