from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from isptune.config.training import TrainingOptions
from isptune.training import Task, seeded, train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
IMAGES = np.random.default_rng(0).random((24, 2, 8, 8), dtype=np.float32)
PAIRS = [{"x": image, "y": 0.5 * image[::-1]} for image in IMAGES]
TASK = Task(
    PAIRS[4:],
    PAIRS[:4],
    forward=lambda model, batch: model(batch["x"]),
    loss=lambda output, batch: (output - batch["y"]).square().mean(),
    capturable=True,
)


def trained(task, folder, **options):
    with seeded(0):
        model = nn.Sequential(nn.Conv2d(2, 8, 3, padding=1), nn.Tanh(), nn.Conv2d(8, 2, 1))
    options = TrainingOptions(
        epochs=6, batch=4, rate=0.01, clip=0.1, checkpoint_seconds=0, graphs=True, **options
    )
    train(model, task, options, folder)
    return model.state_dict()


def test_a_graph_gives_the_weights_of_eager_steps_and_of_the_cpu(tmp_path):
    graphed = trained(TASK, tmp_path, precision="float32")
    eager = trained(replace(TASK, capturable=False), tmp_path, precision="float32")
    torch.testing.assert_close(graphed, eager, atol=0, rtol=0)
    cpu = trained(TASK, tmp_path, precision="float32", device="cpu")
    torch.testing.assert_close(graphed, cpu, atol=3e-3, rtol=0)


def test_resumes_to_the_same_bits(tmp_path):
    calls = []

    def augment(example, rng):
        calls.append(1)
        if len(calls) == 50:
            raise KeyboardInterrupt
        return example

    with pytest.raises(KeyboardInterrupt):
        trained(replace(TASK, augment=augment), tmp_path)
    resumed = trained(replace(TASK, augment=augment), tmp_path)
    assert len(calls) == 6 * 20 + 2
    torch.testing.assert_close(resumed, trained(TASK, tmp_path), atol=0, rtol=0)
