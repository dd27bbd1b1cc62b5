"""Random ISPs and specs: a result that ships has no harm that its verdict leaves out."""

import sys
from pathlib import Path

import numpy as np
import pytest

sys.path.append(str(Path(__file__).parents[2]))

from benchmarks import harm
from benchmarks.random_isp import render


@pytest.mark.parametrize(
    ("setting", "found"),
    [
        ({"contrast": 0.6}, ["tone", "texture"]),
        ({"saturation": 0.2}, ["colour"]),
        ({"black": 0.15}, ["tone", "clipping"]),
        ({"smear": 1}, ["texture"]),
        ({"sharpen": 1.5}, ["noise"]),
        ({"denoise": 0.3, "matrix": 0.8, "red": 1.15, "chroma": 1}, []),
    ],
)
def test_the_independent_check_finds_planted_harm(setting, found):
    unseen = harm.shot(harm.unseen_light(), 0.01, np.random.default_rng(0))
    seen = harm.findings(unseen, render(unseen, setting))
    assert set(found) <= set(seen) and bool(found) == bool(seen)


@pytest.mark.parametrize("seed", [3, 7])
def test_a_random_job(seed, tmp_path):
    outcome = harm.trial(seed, tmp_path)
    assert not outcome.unsaid and outcome.ships >= outcome.feasible, outcome.story
