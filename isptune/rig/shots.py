"""From samples to the ISP calls that they need, and from each call's output back to their regions."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isptune.capture import LARGEST_SCALE, Capture, Image, Sample, Window, as_floats, shrunk
from isptune.errors import TrialError
from isptune.isps.options import IspOptions

Found = dict[str, tuple[int, int]]
"""The keys of `isp.output` that the checks have measured: `offset` and `size`."""


class Smaller(TrialError):
    """The output is its input scaled down. The arguments are the message, and its width and height."""

    def __str__(self) -> str:
        return str(self.args[0])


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
    found: Found = {}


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


def _check_size(shape: tuple[int, ...], size: tuple[int, ...], scales: bool) -> None:
    """`shape` has to be of this height and width, or in proportion if the ISP is known to scale."""
    is_picture = len(shape) > 1 and shape[2:] in ((), (1,), (3,))
    if is_picture and shape[:2] == size:
        return
    cause = f"the ISP returned an image of shape {shape}, not {size[0]} rows by {size[1]} columns"
    if is_picture and 0 < (scale := shape[0] / size[0]) < 1 and abs(scale * size[1] - shape[1]) <= 2:
        if scales:
            return
        if scale <= LARGEST_SCALE or size[0] - shape[0] != size[1] - shape[1]:
            raise Smaller(f"{cause}; if it scales the picture, state isp.output.size", shape[1::-1])
    if shape[:2] == size[::-1] != size:
        raise TrialError(f"{cause}; if it turns the picture, state isp.output.orientation, to turn it back")
    raise TrialError(f"{cause}; if it trims the edges, state by how much in isp.border")


def _region(
    image: Image, window: Window, size: tuple[int, ...] | None, lines: list[NDArray[np.int_]]
) -> Image:
    """`lines` are the image's row and column for each of the input's. A smaller target needs each once."""
    rows, columns = (own[part] for own, part in zip(lines, window.slices, strict=True))
    if size and rows[-1] - rows[0] < len(rows) - 1:
        rows, columns = np.unique(rows), np.unique(columns)
    return shrunk(image[np.ix_(rows, columns)], size)


def regions_of(output: Any, shot: Shot, options: IspOptions) -> list[Image]:
    """The scored regions of an ISP's output, as float32, or a TrialError that says what is wrong with it.

    They lie on the input's pixels. Those of a smaller output are repeated, which loses and adds nothing.
    """
    image, stated, border = as_floats(output), options.output.model_copy(update=shot.found), options.border
    if image.dtype.kind != "f":
        raise TrialError(f"the ISP returned {type(output).__name__} ({image.dtype}), not an image of floats")
    image = stated.turned(image)
    size = tuple(side - 2 * border for side in shot.size)
    at_targets_size = shot.regions == [(None, image.shape[:2])]
    _check_size(image.shape, size, at_targets_size or bool(stated.size))
    image = np.atleast_3d(image.astype(np.float32, copy=False))
    if not np.isfinite(image).all():
        raise TrialError("the ISP returned NaN or infinite pixels")
    if not options.writes_yuv:
        image = stated.decode(image)
    # Programs save a colourless picture as grey or as RGB as they please.
    if shot.channels == 1 and np.any(image != image[..., :1]):
        raise TrialError("the ISP returned a colour image, but the target is grey")
    image = image[..., 0] if shot.channels == 1 else np.broadcast_to(image, (*image.shape[:2], 3))
    regions = [(window or Window(0, 0, *shot.size), reduced) for window, reduced in shot.regions]
    if image.shape[:2] == shot.size and not any(stated.offset):
        return [shrunk(image[window.slices], reduced).copy() for window, reduced in regions]
    lines = [
        ((np.arange(side + 2 * border) - border + shift + 0.5) * own / side).astype(int).clip(0, own - 1)
        for side, own, shift in zip(size, image.shape, stated.offset[::-1], strict=False)
    ]
    return [_region(image, window, reduced, lines) for window, reduced in regions]
