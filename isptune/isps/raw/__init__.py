"""A software stand-in for a hardware ISP, from a Bayer mosaic to sRGB."""

from collections.abc import Mapping
from typing import Any, ClassVar

from isptune.capture import Capture, Image
from isptune.config.parameter import Params
from isptune.errors import IsptuneError
from isptune.isps.base import Isp
from isptune.isps.raw.registers import REGISTERS


class RawIsp(Isp):
    """Takes black level, gains and matrix from the capture's metadata; its registers trim them."""

    parameters: ClassVar[Mapping[str, Any]] = {
        name: {"range": [register.low, register.high], "type": "int", "default": register.default}
        for name, register in REGISTERS.items()
    }
    revision = "37d697740234a416"
    margin = 16
    """The reach of all blocks together. It is even, so every tile has the frame's pattern."""

    def render(self, capture: Capture, params: Params) -> Image:
        if capture.raw is None or capture.image.ndim != 2 or not capture.image.size:
            raise IsptuneError(
                f"{capture.path or 'the input'}: the raw ISP needs a Bayer mosaic with a known pattern, "
                f"not an image of shape {capture.image.shape}; give it a DNG, camera or headerless RAW file"
            )
        from isptune.isps.raw.pipeline import render_frame  # Checking a job need not wait for Numba.

        return render_frame(capture, capture.raw, params)


def develop(capture: Capture) -> Image:
    """HxWx3 sRGB at the default setting, on the mosaic's own grid: the orientation is not applied."""
    return RawIsp().render(capture, {name: register.default for name, register in REGISTERS.items()})
