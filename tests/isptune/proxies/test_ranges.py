import numpy as np
import pytest

from isptune.isps.parameters import overridden
from isptune.proxies.ranges import PROBED_SHARE, WIDEST, Ranges, find_ranges
from isptune.space import Space

SPACE = Space({f"p{n}": {"range": [0, 1], "default": 0.5} for n in range(8)})
EFFECTS = np.linalg.qr(np.random.default_rng(0).normal(size=(500, 9)))[0].T
STRENGTHS = np.array([40, 10, 1, 1, 1, 1, 0.1, 0])


def linear_isp(best, noise=0.0, fails=lambda point: False):
    """Each parameter adds a picture of its own, and one more picture is an error that none removes."""
    calls, rng = [], np.random.default_rng(0)

    def residual(params):
        calls.append(point := SPACE.encode(params))
        found = (STRENGTHS * (point - best)) @ EFFECTS[:8] + EFFECTS[8] + rng.normal(0, noise, 500)
        return None if fails(point) else found

    return lambda settings: [residual(params) for params in settings], calls


@pytest.mark.parametrize("noise", [0, 0.02])
def test_strong_parameters_get_narrow_ranges_around_a_far_optimum(noise):
    best = np.array([0.95, 0.2, *[0.5] * 6])
    residuals, calls = linear_isp(best, noise)
    ranges = find_ranges(SPACE, residuals, 100)
    widths = np.subtract(ranges.high, ranges.low)
    assert ranges.holds(best)
    assert widths[0] < 0.06 < widths[1] < 0.2
    assert widths[-2:] == pytest.approx(2 * WIDEST, abs=0.1)
    assert len(calls) <= PROBED_SHARE * 100 + 1


def test_a_failing_probe_narrows_its_range_and_few_renders_are_not_overspent():
    ranges = find_ranges(SPACE, linear_isp(np.full(8, 0.5), fails=lambda point: point[7] > 0.58)[0], 100)
    assert ranges.high[7] < 0.58
    residuals, calls = linear_isp(np.full(8, 0.9))
    find_ranges(SPACE, residuals, 16)
    assert len(calls) <= 8


def test_declared_ranges_keep_to_their_choices():
    space = Space({"gain": {"range": [0, 4]}, "tint": {"choices": ["r", "g", "b"]}, "n": {"range": [0, 8]}})
    narrower = {"gain": {"range": [1, 2]}, "tint": {"choices": ["r", "b"]}, "n": 2}
    ranges = Ranges.declared(space, overridden(space.parameters, narrower, "test"))
    drawn = [ranges.sample(space, np.random.default_rng(seed)) for seed in range(30)]
    assert {(params["tint"], params["n"]) for params in drawn} == {("r", 2), ("b", 2)}
    assert all(1 <= params["gain"] <= 2 for params in drawn)
