"""The kernel proxy against the equations of docs/methods.md."""

import numpy as np
import pytest
from scipy.linalg import null_space

from isptune.capture import Capture, Sample
from isptune.objectives.objective import Objective
from isptune.proxies.base import Proxy
from isptune.proxies.kernel.prior import OUTPUTS, SPREADS, Embedding, Prior, invert, matern
from isptune.proxies.kernel.proxy import KernelProxy
from isptune.space import Space

IMAGE = np.random.default_rng(0).random((16, 16, 3), dtype=np.float32)
UNIT = {"range": [0, 1]}


def slope(function, x, step=1e-5):
    """Central differences, with the last dimension for x."""
    moves = step * np.eye(x.size).reshape(-1, *x.shape)
    return np.stack([function(x + move) - function(x - move) for move in moves], axis=-1) / (2 * step)


def test_the_weights_solve_the_ordinary_kriging_equations():
    x = np.random.default_rng(1).random(8)
    kernel = matern(9 * (x[:, None] - x) ** 2)[0]
    among, to_new = kernel[1:, 1:], kernel[0, 1:]
    system = np.block([[among, np.ones((7, 1))], [np.ones((1, 7)), 0]])
    precision, mean, _ = invert(among[None])
    expected = np.linalg.solve(system, np.r_[to_new, 1])[:-1]
    np.testing.assert_allclose(to_new @ precision[0] + mean[0], expected, atol=1e-7)


def test_a_kernel_spoilt_by_rounding_is_repaired():
    x = np.array([0, 0, 0.5, 1])
    kernel = matern((x[:, None] - x) ** 2)[0] - 1e-12 * np.eye(4)
    precision, mean, _ = invert(kernel[None])
    np.testing.assert_allclose(kernel[0] @ precision[0] + mean[0], [0.5, 0.5, 0, 0], atol=1e-4)


@pytest.mark.parametrize("entry", [0.5, np.nan])
def test_a_matrix_that_is_no_kernel_is_refused(entry):
    with pytest.raises(np.linalg.LinAlgError):
        invert(np.array([[[0, entry], [entry, 0]]]))


def test_the_slopes_of_the_kernel_and_the_columns_match_finite_differences():
    squared = np.array([0.01, 0.3, 4])
    np.testing.assert_allclose(matern(squared)[1], np.diag(slope(lambda s: matern(s)[0], squared)), rtol=1e-5)
    embedding, point = Embedding(np.array([0, 3, 2, 4]), np.arange(4) == 3), np.array([0.3, 0.5, 1, 1 / 3])
    np.testing.assert_allclose(embedding.slope(embedding(point)), slope(embedding, point).sum(1), atol=1e-7)


@pytest.mark.parametrize("part", SPREADS)
def test_the_likelihoods_gradient_matches_finite_differences(part):
    rng = np.random.default_rng(3)
    embedding, points = Embedding(np.array([0, 0, 3]), np.arange(3) == 2), rng.random((9, 3))
    columns = embedding(points)
    residuals = np.sin(points @ rng.normal(0, 2, (2, 3, 40))) + rng.normal(0, 0.05, (2, 9, 40))
    gram = residuals @ residuals.transpose(0, 2, 1)
    prior = Prior(embedding, [40, 40], noise=np.array([1e-2, 1e-3]))
    for value in prior._parts.values():
        value += rng.normal(0, 0.3, value.shape)
    contrasts = null_space(np.ones((1, 9)))

    def likelihood(value):
        """Written as the likelihood of the differences between trials, which has no unknown mean."""
        prior._parts[part] = value
        kernels = contrasts.T @ prior.kernel(columns, prior.nuggets(gram))[0] @ contrasts
        misfits = np.einsum("bii->b", np.linalg.solve(kernels, contrasts.T @ gram @ contrasts))
        return OUTPUTS / 2 * (np.linalg.slogdet(kernels)[1] + 8 * np.log(misfits)).sum()

    analytic = prior._gradients(columns, gram)[part].ravel()
    np.testing.assert_allclose(analytic, slope(likelihood, prior._parts[part]), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("noise", [0, 0.05])
def test_the_predictions_gradient_matches_finite_differences(noise):
    rng = np.random.default_rng(2)
    objective = Objective({"mse": 1, "l1": 2}, [Sample(Capture(IMAGE), IMAGE)])

    def outcome(u):
        grain = noise * u[2] * rng.normal(size=IMAGE.shape)
        return objective([(IMAGE + grain).clip(0) ** (0.5 + u[0]) * u[1]])

    points = rng.uniform(0.2, 1, (15, 3))
    proxy = KernelProxy(Space(dict.fromkeys("abc", UNIT)))
    for trial, point in enumerate([*points, *points[: int(noise > 0)]]):
        proxy.add(trial, point, outcome(point), points[0], noisy=noise > 0)
    point = np.array([0.4, 0.55, 0.7])
    losses, gradients = proxy.gradients(point, 0.3)
    np.testing.assert_allclose(losses, proxy.losses(point[None], 0.3)[0], rtol=1e-6)
    np.testing.assert_allclose(gradients, Proxy.gradients(proxy, point, 0.3)[1], rtol=0.01, atol=1e-3)
