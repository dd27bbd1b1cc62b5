import numpy as np
import pytest

from isptune import IsptuneError
from isptune.capture import Capture, Sample
from isptune.errors import TrialError
from isptune.isps.function import FunctionIsp
from isptune.isps.options import IspOptions
from isptune.rig.journal import Journal
from isptune.rig.renders import Renders, Request
from isptune.rig.rig import Rig

IMAGE = np.zeros((8, 8, 3), np.float32)
REQUESTS = [Request({"n": n}, [0]) for n in range(30)]


def ensure(path, works):
    """The settings that were tried, and those that have an image."""
    calls = []

    def render(image, params):
        calls.append(params["n"])
        if not works(calls):
            raise TrialError("no signal")
        return image

    renders = Renders(Journal(path), [Sample(Capture(IMAGE), IMAGE)])
    with Rig(FunctionIsp(render), IspOptions(parameters={"n": {}}), in_process=True) as rig:
        renders.ensure(rig, REQUESTS, "render", start=REQUESTS[0])
    return calls, [n for n, request in enumerate(REQUESTS) if renders.images(request)]


@pytest.mark.parametrize("lasts", [5, 28])
def test_a_rig_that_goes_down_stops_the_step_and_costs_no_render(tmp_path, lasts):
    with pytest.raises(IsptuneError, match=r"has stopped working.*no signal"):
        ensure(tmp_path / "journal", lambda calls: len(calls) <= lasts)
    assert ensure(tmp_path / "journal", lambda _: True) == ([*range(lasts, 30)], [*range(30)])


def test_settings_that_fail_on_a_sound_rig_are_tried_once(tmp_path):
    calls, rendered = ensure(tmp_path / "journal", lambda calls: calls[-1] < 20)
    assert calls == [*range(28), 0, 28, 29, 0]
    assert ensure(tmp_path / "journal", lambda _: True) == ([], rendered)
