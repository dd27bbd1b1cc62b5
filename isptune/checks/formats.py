"""Mistakes of format that would be tuned into the result: unused bits, limited range, BGR.

Each test speaks only on positive evidence, and never about a key that the job states.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isptune import bayer
from isptune.capture import Capture, Image, Sample, Window, shrunk
from isptune.io.encoding import Encoding, used_bits
from isptune.isps.options import IspOptions

Cells = NDArray[np.float32]
"""Nx3: the means of small squares, which hold less noise than pixels."""
CELL, MOST_CELLS = 4, 256
FAR_DARKER = 2.5


def _cells(image: NDArray[Any], like: Image) -> Cells:
    size = tuple(min(max(side // CELL, 1), MOST_CELLS) for side in like.shape[:2])
    small = np.atleast_3d(shrunk(image.astype(np.float32, copy=False), size))
    return np.broadcast_to(small, (*size, 3)).reshape(-1, 3)


def _input_picture(sample: Sample) -> Image:
    capture, window = sample.capture, sample.window or Window(0, 0, *sample.capture.image.shape[:2])
    image = capture.image[window.slices]
    if not capture.raw or min(image.shape) < 2:
        return image
    planes = bayer.pack(
        bayer.linear(Capture(image, capture.raw)), bayer.shifted(capture.raw.pattern, *window[:2])
    )
    return np.sqrt(planes[..., [0, 1, 3]].clip(0))


@dataclass(frozen=True)
class _Pictures:
    """The inputs, the targets or the outputs of some regions."""

    images: Sequence[Image]
    outputs: Sequence[Image]
    trusted: NDArray[np.bool_]

    @cached_property
    def cells(self) -> Cells:
        return np.concatenate(list(map(_cells, self.images, self.outputs)))[self.trusted]

    @cached_property
    def peak(self) -> float:
        return max(float(image.max()) for image in self.images)

    @cached_property
    def bits(self) -> int | None:
        return used_bits(self.images)

    @property
    def clipped(self) -> bool:
        """Whether they reach the top of their fewer `bits`."""
        return round(self.peak * 65535) + 1 == 2 ** (self.bits or 0)

    @cached_property
    def levels(self) -> NDArray[Any]:
        """In 8-bit codes: the darkest 0.1% and 1%, then the brightest 1% and 0.1%."""
        return np.quantile(self.cells, [0.001, 0.01, 0.99, 0.999]) * 255

    def limited(self, beside: "_Pictures") -> bool:
        """Whether they stay within 16 to 235, and pile up at an end where `beside` reach black or white."""
        lowest, low, high, highest = self.levels
        black = low < min(17.5, lowest + 1.2) and beside.levels[1] < 4
        white = high > 233.5 and beside.levels[2] > 251
        return bool(lowest > 14 and highest < 237 and (black or white))

    @cached_property
    def chroma(self) -> NDArray[np.float64]:
        """What green does not explain of red and of blue, which white balance and tone hardly move."""
        cells = self.cells.astype(float)
        terms = np.vander(cells[:, 1], 3)
        rest = cells[:, ::2] - terms @ np.linalg.lstsq(terms, cells[:, ::2])[0]
        return rest / (rest.std(0) + 1e-3)

    def swapped(self, beside: "_Pictures") -> bool:
        """Whether their red is the blue of `beside`, and their blue its red."""
        fits = self.chroma.T @ beside.chroma / len(self.chroma)
        crossed = fits[0, 1] + fits[1, 0]
        return len(self.chroma) >= 48 and bool(crossed > max(1.2, np.trace(fits) + 0.6))


def _limited(what: str, key: str) -> str:
    return (
        f"{what} look like video's limited range, with black at 16 and white at 235; "
        f"set {key}: {{range: limited}}, or `full` if that is their look"
    )


class Formats:
    """Compares regions' outputs, at the defaults and at another setting, with their inputs and targets."""

    def __init__(self, samples: Sequence[Sample], outputs: Sequence[Sequence[Image]]) -> None:
        first, like = samples[0], outputs[0]
        masks = [
            np.ones(i.shape[:2]) if s.mask is None else s.mask for s, i in zip(samples, like, strict=True)
        ]
        trusted = np.concatenate(list(map(_cells, masks, like)))[:, 0] > 0.99
        trusted |= not trusted.any()
        targets = [sample.target for sample in samples if sample.target is not None]
        self.outputs = [_Pictures(images, like, trusted) for images in outputs]
        self.target = _Pictures(targets, like, trusted) if targets else None
        live = not first.capture.has_pixels
        self.scene = None if live else _Pictures([*map(_input_picture, samples)], like, trusted)
        self.input = None if first.capture.raw else self.scene
        self.mosaic = first.capture.raw is not None

    def _bits(self, inputs: Encoding, targets: Encoding, output: Encoding) -> str | None:
        def advice(what: str, bits: int, key: str) -> str:
            return (
                f"{what} look like {bits}-bit values in 16-bit words; set {key}: {{bits: {bits}}}, "
                "or 16 if they are really that dark"
            )

        target, brightest = self.target, max(self.outputs, key=lambda pictures: pictures.peak)
        if target and target.bits and not targets.bits:
            darker = self.outputs[0].peak > FAR_DARKER * target.peak
            if target.bits < 12 or target.clipped or darker:
                return advice("the targets", target.bits, "data.targets")
        if output.bits or (target.peak if target else 1) < FAR_DARKER * brightest.peak:
            return None
        if self.input and self.input.bits:
            return None if inputs.bits else advice("the inputs", self.input.bits, "data.inputs")
        # A dark capture, or a linear picture of one, may well stay within a quarter of the range.
        explained = brightest.bits == 14 and not brightest.clipped and (self.mosaic or not target)
        return (
            advice("the ISP's pictures", brightest.bits, "isp.output")
            if brightest.bits and not explained
            else None
        )

    @property
    def _within_limits(self) -> bool:
        return all(other.levels[0] > 14 and other.levels[3] < 237 for other in self.outputs)

    def range_fault(self, first: Sample, render: Callable[[Sample], Image]) -> str | None:
        """Scenes with no black and no white cannot show a limited range, but a card with both does."""
        if not self._within_limits or (self.target and self.target.limited(self.scene or self.target)):
            return None
        raw = first.capture.raw
        card = np.ones_like(first.capture.image)
        card[:, : card.shape[1] // 2] = raw.black / raw.white if raw else 0
        output = render(Sample(replace(first.capture, image=card, path=None), None, columns=first.columns))
        black, white = (255 * np.median(half) for half in np.array_split(output, 2, axis=1))
        return (
            _limited("the ISP's pictures", "isp.output") if abs(black - 16) < 0.6 and white < 235.6 else None
        )

    def _range(self, inputs: Encoding, targets: Encoding, output: Encoding) -> str | None:
        default, wanted = self.outputs[0], self.target or self.input
        if self.target and not targets.range and self.target.limited(default):
            return _limited("the targets", "data.targets")
        if self.target and self.input and self.input.limited(self.target):
            passed_on = default.levels[1] > 8 and not inputs.range
            return _limited("the inputs", "data.inputs") if passed_on else None
        if wanted and not output.range and self._within_limits and default.limited(wanted):
            return _limited("the ISP's pictures", "isp.output")
        return None

    def _order(self, inputs: Encoding, targets: Encoding, options: IspOptions) -> str | None:
        wanted = self.target or self.scene
        coloured = next((pictures for pictures in self.outputs if pictures.chroma.std() > 0.5), None)
        if not (wanted and coloured and coloured.swapped(wanted)):
            return None
        if inputs.order or targets.order or options.output.order:
            return None
        if options.writes_yuv:
            return (
                "the ISP's reds and blues are swapped, as if U and V were; check isp.output_format (nv12 or "
                "nv21), or set data.targets: {order: bgr} if the targets are BGR, or `rgb` if it is meant"
            )
        keys = "isp.output"
        if self.target and not (self.scene and coloured.swapped(self.scene)):
            keys = f"data.targets or {'data.inputs' if self.input else 'isp.output'}, whichever is BGR,"
        other = "targets" if self.target else "inputs"
        pattern = ". A wrong Bayer pattern looks the same" if self.mosaic else ""
        return (
            f"red and blue are swapped between the ISP's pictures and the {other}, "
            f"as if one were BGR; under {keys} set {{order: bgr}}, or `rgb` if that is meant{pattern}"
        )

    def fault(self, inputs: Encoding, targets: Encoding, options: IspOptions) -> str | None:
        levels = self._bits(inputs, targets, options.output) or self._range(inputs, targets, options.output)
        return levels or self._order(inputs, targets, options)
