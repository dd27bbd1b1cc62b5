"""The obligations of an `Isp`."""

from dataclasses import replace

import cloudpickle
import numpy as np
from skimage import data

from isptune.capture import Capture, Image, as_floats
from isptune.isps.base import Isp
from isptune.space import Space


def photo(side: int) -> Image:
    """A square of a real photo, with skin, cloth and edges in it."""
    return np.ascontiguousarray(as_floats(data.astronaut())[100 : 100 + side, 150 : 150 + side])


def check_isp(kind: type[Isp], capture: Capture | None = None) -> None:
    """`capture` is an input of the kind that the ISP takes; by default, an RGB photo."""
    space = Space(kind.parameters, kind.constraints)
    capture = capture or Capture(photo(2 * kind.margin + 32))
    isp, original = cloudpickle.loads(cloudpickle.dumps(kind())), capture.image.copy()
    settings = [space.defaults, space.sample(np.random.default_rng(0))]
    images = [as_floats(isp.render(capture, dict(params))) for params in [*settings, space.defaults]]
    assert np.array_equal(capture.image, original), "render changed its capture"
    for image in images:
        assert image.shape[:2] == original.shape[:2], "the output must have the capture's height and width"
        assert image.dtype.kind == "f" and np.isfinite(image).all(), "the output must be finite floats"
    assert np.allclose(images[0], images[2], atol=1e-4), "an earlier call changed what a setting renders"
    assert not np.array_equal(images[0], images[1]), "another setting rendered the same image"
    if not kind.whole_frames and not kind.slow:
        cut, inside = 8, slice(kind.margin, -kind.margin or None)
        part = isp.render(replace(capture, image=original[cut:, cut:].copy()), dict(settings[1]))
        same = np.allclose(as_floats(part)[inside, inside], images[1][cut:, cut:][inside, inside], atol=2e-3)
        assert same, "a crop renders otherwise than in its frame: raise `margin`, or set `whole_frames`"
