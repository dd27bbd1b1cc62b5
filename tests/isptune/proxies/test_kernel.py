import numpy as np
import pytest
from scipy.optimize import approx_fprime

from isptune.capture import Capture, Sample
from isptune.objectives.objective import Objective
from isptune.proxies.kernel.prior import Embedding, invert, matern
from isptune.proxies.kernel.proxy import KernelProxy

IMAGE = np.random.default_rng(0).random((16, 16, 3), dtype=np.float32)


def test_the_weights_solve_the_ordinary_kriging_equations():
    x = np.random.default_rng(1).random(8)
    kernel = matern(9 * (x[:, None] - x) ** 2)[0]
    among, to_new = kernel[1:, 1:], kernel[0, 1:]
    system = np.block([[among, np.ones((7, 1))], [np.ones((1, 7)), 0]])
    precision, mean, _ = invert(among[None])
    expected = np.linalg.solve(system, np.r_[to_new, 1])[:-1]
    np.testing.assert_allclose(to_new @ precision[0] + mean[0], expected, atol=1e-7)


@pytest.mark.parametrize("noise", [0, 0.05])
def test_gradients_match_finite_differences(noise):
    rng = np.random.default_rng(2)
    objective = Objective({"mse": 1, "l1": 2}, [Sample(Capture(IMAGE), IMAGE)])

    def outcome(u):
        return objective(
            [(IMAGE + noise * u[2] * rng.normal(size=IMAGE.shape)).clip(0) ** (0.5 + u[0]) * u[1]]
        )

    points = rng.uniform(0.2, 1, (15, 3))
    proxy = KernelProxy(Embedding(np.zeros(3, dtype=int), np.zeros(3, dtype=bool)), outcome(points[0]))
    for trial, point in enumerate([*points, *points[: int(noise > 0)]]):
        proxy.add(trial, point, outcome(point), 0)
    point = np.array([0.4, 0.55, 0.7])
    losses, gradients = proxy.gradients(point, 0.3)
    np.testing.assert_allclose(losses, proxy.losses(point[None], 0.3)[0], rtol=1e-6)
    numeric = approx_fprime(point, lambda u: proxy.losses(u[None], 0.3)[0], 1e-4)
    np.testing.assert_allclose(gradients, numeric, rtol=0.01, atol=1e-3)
