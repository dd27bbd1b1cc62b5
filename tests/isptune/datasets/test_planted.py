import numpy as np
import pytest

from isptune.config.base import parse
from isptune.datasets.planted import Planted
from isptune.errors import IsptuneError
from isptune.isps.raw import develop


def planted(**options):
    return parse(Planted, {"builtin": "raw", "photos": "cat"} | options, "job")


def test_the_target_is_the_isps_output_at_the_setting():
    dataset = planted(setting={"exposure": -32})
    sample = dataset.items()[0].load()
    assert dataset.simulated
    assert np.mean(sample.target) / np.mean(develop(sample.capture)) == pytest.approx(0.72, abs=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"setting": {"exposur": 1}}, "did you mean 'exposure'"),
        ({"setting": {"exposure": 999}}, "outside the range"),
        ({"setting": {}, "builtin": "laplacian"}, "did you mean 'local-laplacian'"),
    ],
)
def test_a_mistake_is_named_before_any_image_is_made(options, message):
    with pytest.raises(IsptuneError, match=message):
        planted(**options).items()
