"""The obligations of a proxy for the closed loop."""

import io
from typing import Any

import numpy as np

from isptune.capture import Capture, Sample
from isptune.objectives.objective import Objective, Outcome
from isptune.proxies import PROXIES
from isptune.proxies.base import Proxy
from isptune.registry import lookup
from isptune.space import Space, Vector
from isptune.testing.isp import photo

PARAMETERS = {"gain": {"range": [0.5, 2]}, "gamma": {"range": [0.5, 2]}, "lift": {"choices": [0, 0.05]}}
TRIALS = 20


def _check_answers(proxy: Proxy, points: Vector) -> None:
    centre, worth = points[0], np.array([1.0, 0.2])
    losses, gradients = proxy.gradients(centre, 0.3)
    assert np.allclose(losses, proxy.losses(points, 0.3)[0]), "`gradients` and `losses` must agree"
    numeric = Proxy.gradients(proxy, centre, 0.3)[1]
    close = np.abs(gradients - numeric) <= 0.05 * np.abs(numeric).max(axis=1, keepdims=True)
    assert close.all(), "`gradients` must match finite differences of `losses`"
    assert (proxy.losses(points, 1) >= proxy.losses(points, 0) - 1e-12).all(), "caution lowered a loss"
    reach = proxy.reach(centre, worth)
    assert reach.shape == centre.shape, "`reach` must give one number an axis"
    assert (reach > 0).all(), "`reach` must be positive"
    answers = (
        proxy.lessons(centre, worth, points, points[:3], points[:1]),
        *proxy.changes(centre, worth, points),
    )
    assert all(each.shape == (len(points),) for each in answers), "`lessons` and `changes` go by point"
    assert all((each >= 0).all() for each in answers), "`lessons` and `changes` must not be negative"


def check_proxy(part: Any) -> None:
    """`part` is a class or a name. It learns a smooth ISP of three parameters, under two metrics."""
    kind = lookup(PROXIES, part, "proxy", base=Proxy)
    space, image, rng = Space(PARAMETERS), photo(32), np.random.default_rng(0)
    objective = Objective({"mse": 1, "l1": 1}, [Sample(Capture(image), image)])

    def outcome(point: Vector) -> Outcome:
        params = space.decode(point)
        return objective([params["gain"] * image ** params["gamma"] + params["lift"]])

    points = np.array([space.encode(space.sample(rng)) for _ in range(TRIALS + 10)])
    outcomes, unseen = [outcome(point) for point in points], points[TRIALS:]
    proxy, twin = kind(space), kind(space)
    for trial in range(TRIALS):
        for each in (proxy, twin):
            each.add(trial, points[trial], outcomes[trial], points[0], False)
        losses = proxy.losses(unseen, 0.3)
        assert losses.shape == (len(unseen), 2), "`losses` must give points x terms"
        assert (np.isfinite(losses) & (losses >= 0)).all(), "a loss must be finite and not negative"
    _check_answers(proxy, unseen)
    predicted = proxy.losses(points, 0)
    assert np.array_equal(predicted, twin.losses(points, 0)), "the same trials must give the same answers"
    true = np.array([[term.loss for term in each.terms] for each in outcomes])
    errors = np.abs(predicted - true)[TRIALS:].mean(axis=0)
    assert (errors < true.std(axis=0)).all(), "it predicts new settings no better than a constant"
    if (state := proxy.state()) is not None:
        np.savez(file := io.BytesIO(), allow_pickle=False, **state)
        twin = kind(space)
        twin.restore(dict(np.load(io.BytesIO(file.getvalue()))))
    for trial, noisy in ((TRIALS, False), (0, True)):
        for each in (proxy, twin):
            each.add(TRIALS + noisy, points[trial], outcomes[TRIALS + noisy], points[0], noisy)
        same = np.array_equal(proxy.losses(unseen, 0.3), twin.losses(unseen, 0.3))
        assert same, "a restored proxy must go on exactly as the one that gave the state"
