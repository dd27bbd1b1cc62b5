"""The search changes the picture no more than its job asks."""

from functools import cache

import cv2
import numpy as np
from skimage import data

from isptune import Tuner
from isptune.capture import Capture, Sample
from isptune.chart.studio import scene
from isptune.chart.survey import survey
from isptune.chart.view import View
from isptune.chart.windows import chart_windows, context
from isptune.color import linear_to_srgb
from isptune.objectives.objective import Objective


@cache
def checker():
    """A noisy ColorChecker, as the windows that a trial renders."""
    light = scene()[:460, 880:]
    image = linear_to_srgb(light.clip(0)) + np.random.default_rng(0).normal(0, 0.02, light.shape)
    capture = Capture(image.clip(0, 1).astype(np.float32))
    labels = survey(View(capture)).regions | {"shot": "chart", "context": context(capture, 8)}
    return list(chart_windows(Sample(capture, None, labels=labels)))


def tuned(render, objective, budget, **parameters):
    spans = {
        name: {"range": span[:2], "default": span[2], "type": "float"} for name, span in parameters.items()
    }
    tuner = Tuner(spans, objective=objective, budget=budget, noisy=False)
    while params := tuner.ask():
        frames = {id(sample.capture): sample.capture.image for sample in objective.samples}
        frames = {key: np.float32(render(image, **params)).clip(0, 1) for key, image in frames.items()}
        tuner.tell(params, [sample.cut(frames[id(sample.capture)]) for sample in objective.samples])
    return tuner.best_trial


def chroma_blur(image, sigma):
    ycc = cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb)
    ycc[..., 1:] = cv2.GaussianBlur(ycc, (0, 0), sigma + 1e-3)[..., 1:]
    return cv2.cvtColor(ycc, cv2.COLOR_YCrCb2RGB)


def test_a_limit_gets_no_margin_that_costs_needless_colour_bleed():
    score = Objective({"snr": 1}, checker()).metrics["snr"].score
    limit = score([sample.cut(chroma_blur(sample.capture.image, 0.9)) for sample in checker()])
    best = tuned(chroma_blur, Objective({}, checker(), limits={"snr": {"min": limit}}), 9, sigma=(0, 6, 0.3))
    assert best.scores["snr (chart)"] > limit and best.params["sigma"] < 2.5


def test_an_objective_is_not_followed_into_harm():
    def render(image, saturation):
        return image.mean(2, keepdims=True) * (1 - saturation) + image * saturation

    best = tuned(render, Objective({"snr": 1}, checker()), 8, saturation=(0, 1, 1))
    assert 0.6 < best.params["saturation"] < 1


def test_shadows_outside_the_mask_keep_their_slope():
    image = cv2.resize(data.astronaut(), (128, 128), interpolation=cv2.INTER_AREA) / np.float32(255)
    sample = Sample(Capture(image), (1.25 * image - 0.25).clip(0), image.min(2) > 0.25)

    def render(image, knee):
        return np.interp(image, [0, 0.15, 0.25, 1], [0, knee, knee + 0.06, 1])

    assert (
        0.04 < tuned(render, Objective({"mse": 1}, [sample]), 12, knee=(0, 0.3, 0.15)).params["knee"] < 0.08
    )


def test_a_limit_that_is_already_met_makes_no_change_free():
    def change(limit):
        objective = Objective({}, checker(), limits={"snr": {"min": 40}, "color_accuracy": {"max": limit}})
        plain = [sample.cut(sample.capture.image) for sample in checker()]
        objective.set_baseline(plain)
        return objective([image * np.float32([0.94, 1, 1]) for image in plain]).terms[-1].loss

    assert change(50) > change(0.01)
