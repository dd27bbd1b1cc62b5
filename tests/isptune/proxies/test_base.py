"""The table of proxies, and a user's own."""

import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator

import isptune
from isptune.errors import IsptuneError
from isptune.proxies import PROXIES
from isptune.proxies.base import Proxy
from isptune.proxies.kernel.proxy import KernelProxy
from isptune.testing import check_proxy


class Radial(Proxy):
    """The least that a proxy has to do."""

    def __init__(self, space):
        super().__init__(space)
        self.known = {}

    def add(self, trial, point, outcome, best, noisy):
        self.known[tuple(point)] = [term.loss for term in outcome.terms]
        self.fit = RBFInterpolator([*self.known], [*self.known.values()], None, 1e-9, "gaussian", 1, 0)

    def losses(self, points, caution):
        return np.maximum(self.fit(points), 1e-9)


class WrongSlope(KernelProxy):
    def gradients(self, point, caution):
        losses, slopes = super().gradients(point, caution)
        return losses, slopes / 2


class Forgetful(KernelProxy):
    def state(self):
        return {name: array * ("momentum" not in name) for name, array in super().state().items()}


@pytest.mark.parametrize("part", [*PROXIES, Radial])
def test_a_proxy_keeps_its_obligations(part):
    check_proxy(part)


@pytest.mark.parametrize(("part", "message"), [(WrongSlope, "finite differences"), (Forgetful, "restored")])
def test_a_broken_proxy_is_caught(part, message):
    with pytest.raises(AssertionError, match=message):
        check_proxy(part)


def test_a_users_proxy_tunes():
    image = np.full((8, 8), 0.4, np.float32)
    tuner = isptune.Tuner({"gain": {"range": [0.5, 2], "default": 1}}, [1.5 * image], budget=20, proxy=Radial)
    while params := tuner.ask():
        tuner.tell(params, [params["gain"] * image])
    assert tuner.best["gain"] == pytest.approx(1.5, abs=0.03)
    assert tuner.optimizer.influence() == {"gain": 1}
    assert tuner.state() is None
    with pytest.raises(IsptuneError, match="no subclass"):
        isptune.Tuner({"gain": {"range": [0.5, 2]}}, [image], proxy="json:JSONDecoder")
