import numpy as np
import pytest
from scipy import stats

from isptune.objectives.interval import paired_gain


def test_the_interval_is_students_t_over_scenes():
    before, after = np.random.default_rng(0).normal([[30], [31]], 1, (2, 7))
    changes, scenes = np.repeat(after - before, 3), [str(n // 3) for n in range(21)]
    found = paired_gain(changes.mean(), changes, scenes, list(map(str, range(21))))
    assert (found["low"], found["high"]) == pytest.approx(
        stats.ttest_rel(after, before).confidence_interval()
    )
