"""From samples to the ISP calls that they need, and from each call's output back to their regions."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from isptune.capture import Capture, Image, Sample, Window, as_floats, padded, shrunk
from isptune.errors import TrialError
from isptune.isps.options import IspOptions


class Shot(NamedTuple):
    """One ISP call."""

    capture: Capture
    regions: list[tuple[Window | None, tuple[int, ...] | None]]
    """Each region's window, and the size that it is averaged down to where its target is smaller."""
    size: tuple[int, ...]
    """The height and width that the output must have."""
    channels: int | None
    """The target's: 1 or 3."""
    values: dict[str, float]


def shot_values(sample: Sample, options: IspOptions | None) -> dict[str, float]:
    """What an ISP can be told about a shot: its white balance, its exposure and its columns."""
    values: dict[str, float | None] = {}
    if raw := sample.capture.raw:
        values = {"gain_r": raw.gains[0], "gain_b": raw.gains[2], "iso": raw.iso, "exposure": raw.exposure}
        # Any file that isptune writes has this gain in its pixels already.
        original = options and options.input_format == "original"
        values["exposure_gain"] = raw.digital_gain if original else 1
    known = {name: float(value) for name, value in (values | sample.columns).items() if value is not None}
    return {name: int(value) if value.is_integer() else value for name, value in known.items()}


def shots(samples: Sequence[Sample], options: IspOptions | None = None) -> list[Shot]:
    """The ISP calls that `samples` need."""
    found = []
    for capture, group in groupby(samples, lambda sample: sample.capture):
        first, *others = group
        frame = capture.image if first.window or first.reduced or first.target is None else first.target
        channels = None if first.target is None else 1 if first.target.ndim == 2 else 3
        regions = [(sample.window, sample.reduced) for sample in (first, *others)]
        found.append(Shot(capture, regions, frame.shape[:2], channels, shot_values(first, options)))
    return found


def calls_of(samples: Iterable[Sample]) -> list[list[int]]:
    """The positions of the samples that share each call."""
    groups = groupby(enumerate(samples), lambda numbered: numbered[1].capture)
    return [[position for position, _ in group] for _, group in groups]


def first_call(samples: Iterable[Sample]) -> list[Sample]:
    return list(next(groupby(samples, lambda sample: sample.capture))[1])


def _size_advice(found: tuple[int, ...], size: tuple[int, int]) -> str:
    if found[:2] == size[::-1] != size:
        return "if it turns the picture, state the orientation that turns it back in isp.output.orientation"
    return "if it trims the edges, state by how much in isp.border"


def regions_of(output: Any, shot: Shot, options: IspOptions) -> list[Image]:
    """The scored regions of an ISP's output, as float32, or a TrialError that says what is wrong with it."""
    image, stated = as_floats(output), options.output
    if image.dtype.kind != "f":
        raise TrialError(f"the ISP returned {type(output).__name__} ({image.dtype}), not an image of floats")
    image = stated.turned(image)
    if shot.regions == [(None, image.shape[:2])]:  # The ISP has scaled it down to its target's size itself.
        shot = shot._replace(size=image.shape[:2])
    height, width = (side - 2 * options.border for side in shot.size)
    if image.shape not in ((height, width), (height, width, 1), (height, width, 3)):
        raise TrialError(
            f"the ISP returned an image of shape {image.shape}, not {height} rows by {width} columns; "
            + _size_advice(image.shape, (height, width))
        )
    image = image.astype(np.float32, copy=False).reshape(height, width, -1)
    if not np.isfinite(image).all():
        raise TrialError("the ISP returned NaN or infinite pixels")
    if not options.writes_yuv:
        image = stated.decode(image)
    # Programs save a colourless picture as grey or as RGB as they please.
    if shot.channels == 1 and np.any(image != image[..., :1]):
        raise TrialError("the ISP returned a colour image, but the target is grey")
    image = image[..., 0] if shot.channels == 1 else np.broadcast_to(image, (height, width, 3))
    if options.edge:
        left, top = (options.edge - options.border + shift for shift in stated.offset)
        image = padded(image, options.edge)[Window(top, left, *shot.size).slices]
    return [shrunk(image[window.slices] if window else image, size).copy() for window, size in shot.regions]
