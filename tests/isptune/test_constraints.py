import pytest

from isptune.config.parameter import Parameter
from isptune.constraints import parse_constraint


@pytest.mark.parametrize(
    ("text", "a", "b", "met"),
    [
        ("a + b <= 0.3", 0.1, 0.2, True),
        ("a + b >= 0.8", 0.1, 0.7, True),
        ("a + b < 0.8", 0.1, 0.7, False),
        ("a <= b", 0.300000001, 0.3, False),
        ("a < b", 1e-15, 2e-15, True),
        ("a < b", 0, 0, False),
    ],
)
def test_rounding_does_not_decide_a_comparison(text, a, b, met):
    (constraint,) = parse_constraint(text, dict.fromkeys("ab", Parameter(range=(0, 1))))
    assert constraint.holds({"a": a, "b": b}) == met
