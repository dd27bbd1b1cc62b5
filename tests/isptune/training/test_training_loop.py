import json
import subprocess
import sys
import weakref
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from isptune.config.training import TrainingOptions
from isptune.errors import IsptuneError
from isptune.io.weights import load_weights, save_weights
from isptune.training import Task, is_leader, seeded, train
from isptune.training.checkpoint import Checkpoint
from isptune.training.pool import Pool

FIXTURE = Path(__file__).parents[2] / "fixtures" / "checkpoint-v1.safetensors"
OPTIONS = TrainingOptions(epochs=4, batch=8, rate=0.03, precision="float32", checkpoint_seconds=0)


def pairs(count, seed=0, gain=0.5):
    images = np.random.default_rng(seed).random((count, 2, 6, 6), dtype=np.float32)
    return [{"x": image, "y": gain * image[::-1] + 0.1} for image in images]


def network(dropout=0.0):
    with seeded(0):
        return nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), nn.Dropout(dropout), nn.Conv2d(4, 2, 1))


def planted_task():
    def augment(example, rng):
        return {name: x.flip(-1) for name, x in example.items()} if rng.random() < 0.5 else example

    return Task(
        pairs(40),
        pairs(5, seed=1),
        forward=lambda model, batch: model(batch["x"]),
        loss=lambda output, batch: (output - batch["y"]).square().mean(),
        augment=augment,
    )


def counted(task, stop_at=None):
    """The task, and a list that grows with each training step. Step `stop_at` is interrupted."""
    steps = []

    def forward(model, batch):
        if model.training:
            if len(steps) == stop_at:
                raise KeyboardInterrupt
            steps.append(1)
        return task.forward(model, batch)

    return replace(task, forward=forward), steps


def interrupt(folder, options=OPTIONS, dropout=0.0):
    with pytest.raises(KeyboardInterrupt):
        train(network(dropout), counted(planted_task(), stop_at=7)[0], options, folder)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_learns_a_planted_map(tmp_path, precision):
    model = network()
    train(
        model, planted_task(), TrainingOptions(epochs=40, batch=8, rate=0.05, precision=precision), tmp_path
    )
    (unseen,) = pairs(1, seed=9)
    assert np.abs(model(torch.tensor(unseen["x"])).detach().numpy() - unseen["y"]).mean() < 0.01


@pytest.mark.parametrize("pool_mb", [1, 0.01])
def test_resumes_in_mid_epoch_to_the_same_bits(tmp_path, pool_mb):
    options = OPTIONS.model_copy(update={"pool_mb": pool_mb})
    whole, resumed = network(0.2), network(0.2)
    history = train(whole, planted_task(), options, tmp_path / "whole")
    interrupt(tmp_path, options, 0.2)
    task, steps = counted(planted_task())
    assert train(resumed, task, options, tmp_path) == history
    assert len(steps) == 20 - 7
    assert all(map(torch.equal, whole.parameters(), resumed.parameters()))
    assert not list(tmp_path.glob("*.safetensors"))


@pytest.mark.parametrize("change", ["pixel", "validation", "rate", "seed", "identity", "weights"])
def test_any_change_starts_afresh(tmp_path, change):
    interrupt(tmp_path)
    task, model = planted_task(), network()
    if change in ("pixel", "validation"):
        (task.examples if change == "pixel" else task.validation)[-1]["y"][0, 0, 0] += 0.01
    if change == "weights":
        nn.init.zeros_(model[0].bias)
    task, steps = counted(replace(task, identity="new") if change == "identity" else task)
    options = OPTIONS.model_copy(update={"rate": 0.02} if change == "rate" else {})
    train(model, task, options, tmp_path, seed=int(change == "seed"))
    assert len(steps) == 20


def test_keeps_the_best_epoch_not_the_last(tmp_path):
    # The one weight passes 0.5, which validation wants, on its way from 0 to 1.
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    task = replace(planted_task(), examples=[{"x": [1.0], "y": [1.0]}], validation=[{"x": [1.0], "y": [0.5]}])
    history = train(model, task, TrainingOptions(epochs=60, batch=1, rate=0.05), tmp_path)
    assert model.weight.item() == pytest.approx(0.5, abs=0.03)
    assert history["epochs"][-1]["loss"] < 0.02
    assert history["best"]["epoch"] < 20


def test_divergence_is_an_error(tmp_path):
    task = replace(planted_task(), loss=lambda output, batch: (output - 9).sqrt().mean())
    with pytest.raises(IsptuneError, match="not finite in epoch 1"):
        train(network(), task, OPTIONS, tmp_path)


def test_the_papers_schedules():
    proxy = TrainingOptions(epochs=30, rate=5e-4, schedule="step", decay=0.1, decay_every=7)
    assert [proxy.rate_at(step, 10) for step in (0, 69, 70, 140)] == pytest.approx([5e-4, 5e-4, 5e-5, 5e-6])
    meta = TrainingOptions(epochs=100, rate=1e-4, schedule="linear")
    assert [meta.rate_at(step, 1) for step in (0, 50, 75, 99)] == pytest.approx([1e-4, 1e-4, 5e-5, 2e-6])


class Store(Sequence):
    """Examples of 1 kB that remember the order in which they were read."""

    def __init__(self, count):
        self.count, self.reads = count, []

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.reads.append(index)
        return {"x": np.full(256, index, np.float32)}


@pytest.mark.parametrize("count", [300, 3000])
def test_a_large_dataset_passes_through_a_bounded_pool(count):
    store, alive, most, drawn = Store(count), weakref.WeakValueDictionary(), 0, []
    stream = Pool(store, 128 * 1024, torch.device("cpu")).shuffled(seed=0, reuse=4, skip=0)
    store.reads.clear()
    for _ in range(4 * count):
        tensor = next(stream)["x"]
        drawn.append(int(tensor[0]))
        alive[id(tensor)] = tensor
        most = max(most, len(alive))
    assert most <= 128
    assert sorted(drawn) == sorted(4 * list(range(count)))
    assert len(store.reads) == count
    assert np.count_nonzero(np.diff(store.reads) != 1) <= count / 16 + 1
    assert np.mean(np.diff(drawn) == 1) < 0.05


def assert_matches_one_process(history, folder):
    alone = train(network(), planted_task(), OPTIONS, folder)
    for shared, single in zip(history["epochs"], alone["epochs"], strict=True):
        assert shared == pytest.approx(single, rel=1e-4)


def test_two_torchrun_processes_match_one(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    subprocess.run([*torchrun, "--nproc-per-node=2", __file__, tmp_path], check=True, timeout=600)
    assert_matches_one_process(json.loads((tmp_path / "history.json").read_text()), tmp_path)


def test_two_launched_processes_resume_the_run_of_one(tmp_path):
    interrupt(tmp_path)
    model, alone = network(), network()
    train(model, planted_task(), OPTIONS.model_copy(update={"processes": 2}), tmp_path)
    train(alone, planted_task(), OPTIONS, tmp_path)
    torch.testing.assert_close(model.state_dict(), alone.state_dict(), atol=1e-4, rtol=0)


def test_opens_a_version_1_checkpoint():
    state = Checkpoint.resume(FIXTURE, load_weights(FIXTURE, "training checkpoint", 1)[1]["fingerprint"])
    assert (state.step, len(state.history)) == (7, 1)
    network().load_state_dict(state.weights)
    assert state.moments["0.step"] == 7


def test_refuses_newer_foreign_and_damaged_files(tmp_path):
    path = tmp_path / "file.safetensors"
    save_weights(path, "proxy", 2, {"a": torch.ones(9)}, {})
    with pytest.raises(IsptuneError, match="version 2 needs a newer"):
        load_weights(path, "proxy", 1)
    with pytest.raises(IsptuneError, match="holds a proxy, not a model"):
        load_weights(path, "model", 2)
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(IsptuneError, match="damaged"):
        load_weights(path, "proxy", 2)


if __name__ == "__main__":
    result = train(network(), planted_task(), OPTIONS, Path(sys.argv[1]))
    if is_leader():
        (Path(sys.argv[1]) / "history.json").write_text(json.dumps(result))
