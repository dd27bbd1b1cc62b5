"""Ask and tell in Python, and metrics, datasets and ISPs of the user's own."""

import re
from pathlib import Path

import numpy as np
import pytest

import isptune
from isptune.errors import plain_errors

INPUTS = list(np.random.default_rng(0).uniform(0.1, 0.6, (2, 24, 24, 3)).astype(np.float32))
TARGETS = [1.2 * image**0.8 for image in INPUTS]
PARAMETERS = {"gain": {"range": [0.5, 2], "default": 1}, "gamma": {"range": [0.5, 2], "default": 1}}


def render(image, params):
    return params["gain"] * image ** params["gamma"]


def test_a_tuner_gives_the_answer_of_tune():
    tuner = isptune.Tuner(PARAMETERS, TARGETS, budget=20, seed=3)
    while params := tuner.ask():
        tuner.tell(params, [render(image, params) for image in INPUTS])
    assert len(tuner.trials) == 20
    assert tuner.best == isptune.tune(render, PARAMETERS, INPUTS, TARGETS, budget=20, seed=3).params
    assert tuner.best == pytest.approx({"gain": 1.2, "gamma": 0.8}, abs=0.02)


def test_tell_takes_any_valid_setting_and_refuses_what_is_not():
    tuner = isptune.Tuner(PARAMETERS, TARGETS)
    tuner.tell({"gain": 2}, None)
    for params, images, cause in [
        ({"gain": 3}, TARGETS, "outside the range"),
        ({"gain": 1}, TARGETS[:1], "one for each target"),
        ({"gain": 1}, [target[1:] for target in TARGETS], r"images\[0\]: its shape"),
    ]:
        with pytest.raises(isptune.IsptuneError, match=cause):
            tuner.tell(params, images)
    tuner.tell({"gain": 1.2, "gamma": 0.8}, TARGETS)
    assert (len(tuner.trials), tuner.best) == (2, {"gain": 1.2, "gamma": 0.8})


class Brightness(isptune.Metric):
    needs_target = False

    def scores(self, images):
        return np.array([(image.mean() - 0.5) ** 2 for image in images])


@pytest.mark.parametrize(
    "objective",
    [Brightness, lambda image, _: abs(image.mean() - 0.5), lambda image, _: image.mean((0, 1)) - 0.5],
)
def test_a_metric_in_python_needs_no_target(objective):
    gain = PARAMETERS | {"gamma": 1}
    result = isptune.tune(render, gain, INPUTS, None, objective, budget=20)
    assert result.params["gain"] == pytest.approx(0.5 / np.mean(INPUTS), abs=0.03)


def test_two_lambdas_are_two_metrics():
    bright, dark = (lambda image, _: (image.mean() - 0.6) ** 2), (lambda image, _: image.mean())
    result = isptune.tune(render, PARAMETERS, INPUTS, None, bright, budget=25, limits={dark: {"max": 0.45}})
    assert np.mean([render(image, result.params) for image in INPUTS]) == pytest.approx(0.44, abs=0.011)


@pytest.fixture
def untargeted(toy):
    rows = [f"in{n}.npy,{'test' if n > 1 else 'train'}" for n in range(4)]
    (toy.folder / "pairs.csv").write_text("\n".join(["input,split", *rows]))
    toy.parameters = toy.parameters | {"lift": 0}
    return toy


def test_a_function_beside_the_job_is_the_objective_and_an_edit_to_it_counts(untargeted):
    toy = untargeted
    (toy.folder / "mine.py").write_text(
        "from level import LEVEL\n\ndef off(x, target):\n    return x.mean() - LEVEL + 0 * x\n"
    )
    mean = np.mean([np.load(toy.folder / f"in{n}.npy") for n in (0, 1)])
    for level in (0.4, 0.5):
        (toy.folder / "level.py").write_text(f"LEVEL = {level}")
        result = isptune.run(toy.job(objective="mine:off", budget=int(level * 100) - 25), toy.out)
        assert result.params["gain"] == pytest.approx(level / mean, abs=0.03)
        assert result.metrics["tuned"]["mine:off"] < 0.1 * result.metrics["default"]["mine:off"]
    assert result.setting == toy.out / "best.yaml"
    assert list(isptune.load(toy.out).trials["mine:off"]) == list(result.trials["loss"])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def off(x, t):\n    return 1 / 0", r"mine:off: it raised ZeroDivisionError.*mine.py, line 2"),
        ("def off(x, t):\n    return float('nan')", "mine:off: it returned NaN"),
        ("def off(x, t):\n    return -1", "a loss is 0 or more"),
        ("def off(x, t):\n    pass", "it returned None"),
        ("def of(x, t):\n    pass", "did you mean 'of'"),
        ("def off(x):\n    return 1", "takes two arguments"),
        ("def off(:", "SyntaxError"),
        ("import isptune\nclass off(isptune.Metric):\n    pass", "it lacks scores"),
    ],
)
def test_a_faulty_metric_gets_one_line(untargeted, source, cause):
    (untargeted.folder / "mine.py").write_text(source)
    message = untargeted.error(objective="mine:off")
    assert re.search(cause, message) and "\n" not in message


PARTS = """
import numpy as np
import isptune
from isptune.capture import Capture, Sample
from isptune.datasets.base import Dataset, Item

class Ramps(Dataset):
    gain: float

    def items(self):
        def load(n):
            image = np.random.default_rng(n).uniform(0.1, 0.5, (16, 16, 3)).astype(np.float32)
            return Sample(Capture(image), image * np.float32(self.gain))

        return [Item(str(n), str(n), lambda n=n: load(n)) for n in range(4)]

class Amplifier(isptune.Isp):
    parameters = {"gain": {"range": [0.5, 4], "default": 1}}

    def render(self, capture, params):
        return capture.image * params["gain"] * FACTOR

FACTOR = %s
"""


def test_a_dataset_and_an_isp_of_the_users_own(tmp_path):
    job = tmp_path / "job.yaml"
    job.write_text("data: {'parts:Ramps': {gain: 1.5}}\nisp: {builtin: 'parts:Amplifier'}\nbudget: 15")
    for factor in (1.0, 0.5):
        (tmp_path / "parts.py").write_text(PARTS % factor)
        assert isptune.run(job, tmp_path / "run").params["gain"] == pytest.approx(1.5 / factor, rel=0.02)


def test_running_out_of_memory_gets_one_line():
    import torch

    for allocate in (np.empty, torch.empty):
        with pytest.raises(SystemExit, match="out of memory"), plain_errors():
            allocate(2**50)


def test_the_manuals_tuner_script_runs(capsys):
    manual = (Path(__file__).parents[3] / "docs" / "python.md").read_text("utf-8")
    script = next(code for code in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "Tuner(" in code)
    names = {}
    exec(script, names)
    assert len(script.splitlines()) <= 15
    assert names["tuner"].best == pytest.approx({"gain": 0.8, "gamma": 1.5}, abs=0.03)
