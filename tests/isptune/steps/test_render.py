"""Jobs with `method: unet`."""

import cloudpickle
import numpy as np

from isptune.job.tuning import read_job
from isptune.steps.run import Run
from isptune.steps.train import proxy_samples

QUICK = {"width": 4, "levels": 2, "patch": 8, "epochs": 1, "steps": 40, "starts": 1, "descent_steps": 15}
PAPER = {"method": "unet", "budget": 0, "renders": 40}
CURVE = """
import numpy as np
import toy

def render(image, params):
    return np.interp(toy.render(image, params), np.linspace(0, 1, 17), params["lut"])
"""


def with_curve(toy):
    (toy.folder / "curve.py").write_text(CURVE)
    lut = {"range": [0, 1], "shape": "rising", "default": np.linspace(0, 1, 17).tolist()}
    return {"python": "curve:render", "parameters": toy.parameters | {"lut": lut}}


def test_many_axes_get_their_ranges_found_within_the_renders(toy):
    scores = toy.tune(with_curve(toy), **PAPER, unet=QUICK)
    assert scores["tuned"]["psnr"] > scores["default"]["psnr"] + 12
    assert len(toy.read("renders/current.json")["rendered"]) == 40
    assert np.diff(toy.read("best.yaml")["lut"]).min() >= 0
    # Training in several processes sends them the samples.
    assert cloudpickle.dumps(proxy_samples(Run(read_job(toy.folder / "job.yaml"), toy.out, "job")))


def test_a_run_that_began_with_uniform_settings_keeps_its_renders(toy):
    toy.tune(with_curve(toy), **PAPER, unet=QUICK | {"sampling": "uniform", "steps": 1})
    before = toy.read("renders/current.json")
    toy.tune(with_curve(toy), **PAPER, unet=QUICK | {"steps": 1})
    assert toy.read("renders/current.json") == before


def test_stated_ranges_bound_the_descent_unless_it_may_extrapolate(toy):
    unet = QUICK | {"ranges": {"gain": {"range": [0.8, 1.1]}}, "steps": 150, "descent_steps": 30}
    toy.tune(**PAPER | {"renders": 12}, unet=unet)
    assert 1 < toy.read("best.yaml")["gain"] <= 1.1  # The targets want 1.4.
    toy.tune(**PAPER | {"renders": 12}, unet=unet | {"steps": 1, "extrapolate": True})
    assert toy.read("renders/current.json")["ranges"]["high"] == [1, 1]
