"""The pictures that hardware and C models write: RGB or YUV numbers with no header."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from isptune.capture import Image, as_floats
from isptune.errors import IsptuneError
from isptune.isps.options import IspOptions, Output

Codes = NDArray[Any]
LUMA_WEIGHTS = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}
"""Of red and of blue, in the ITU-R recommendation of that number."""


def _planes(layout: str, height: int, width: int) -> list[tuple[int, int, int]]:
    """Each plane's rows, its numbers in a row, and how many times the stride is longer than its own."""
    rows, columns = (height + 1) // 2, (width + 1) // 2
    luma = (height, width, 1)
    return {
        "grey": [luma],
        "raw": [(height, 3 * width, 1)],
        "i420": [luma, *[(rows, columns, 2)] * 2],
        "yuv422p": [luma, *[(height, columns, 2)] * 2],
        **{name: [luma] * 3 for name in ("planar", "yuv444p")},
        **{name: [luma, (rows, 2 * columns, 1)] for name in ("nv12", "nv21", "p010")},
        **{name: [(height, 4 * columns, 1)] for name in ("yuyv", "uyvy")},
    }[layout]


def _read_planes(path: Path, layout: str, size: tuple[int, int], stated: Output) -> list[Codes]:
    """The file's length tells 8-bit numbers from 16-bit ones, and grey from RGB."""
    data = np.fromfile(path, np.uint8)[stated.header :]
    depths = [2] if layout == "p010" or (stated.bits or 8) > 8 else [1, 2]
    expected = []
    for name in [layout, "grey"] if layout == "raw" else [layout]:
        for depth in depths:
            planes = [
                (rows, depth * count, max((stated.stride or 0) // share, depth * count))
                for rows, count, share in _planes(name, *size)
            ]
            ends = np.cumsum([rows * stride for rows, _, stride in planes])
            expected.append(ends[-1])
            if ends[-1] == data.size and (not stated.stride or planes[0][2] == stated.stride):
                dtype = f"{'<' if stated.byte_order == 'little' else '>'}u{depth}"
                return [
                    part.reshape(rows, stride)[:, :used].copy().view(dtype).astype(f"u{depth}")
                    for part, (rows, used, stride) in zip(np.split(data, ends[:-1]), planes, strict=True)
                ]
    raise IsptuneError(
        f"{path}: holds {data.size:,} bytes, but {size[1]}x{size[0]} pixels of {layout} take "
        f"{expected[0]:,}; check isp.output_format, isp.border, and `size`, `bits`, `stride` and "
        "`header` in isp.output"
    )


def _yuv(planes: list[Codes], layout: str, width: int) -> list[Codes]:
    if len(planes) == 3:
        return planes
    if len(planes) == 2:
        luma, chroma = planes
    else:
        first = int(layout == "uyvy")
        luma, chroma = planes[0][:, first::2][:, :width], planes[0][:, 1 - first :: 2]
    first = int(layout == "nv21")
    return [luma, chroma[:, first::2], chroma[:, 1 - first :: 2]]


def _enlarged(chroma: Image, height: int, width: int) -> Image:
    """In 4:2:2 a sample lies on the first of its two pixels, and in 4:2:0 at the centre of its four."""
    across, down = -(-width // chroma.shape[1]), -(-height // len(chroma))
    to_chroma = np.array([[1, 0, (1 - down) / 2], [0, 1, (1 - down) / 2]]) / [[across], [down]]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(chroma, to_chroma, (width, height), None, flags, cv2.BORDER_REPLICATE))


def _rgb(yuv: list[Codes], bits: int, stated: Output) -> Image:
    assert stated.matrix
    luma, *chroma = (plane.astype(np.float32) for plane in yuv)
    step, limited = 2.0 ** (bits - 8), stated.range == "limited"
    y = (luma - 16 * step) / (219 * step) if limited else luma / (2**bits - 1)
    span = 224 * step if limited else 2**bits - 1
    u, v = (_enlarged((plane - 128 * step) / span, *luma.shape) for plane in chroma)
    of_red, of_blue = LUMA_WEIGHTS[stated.matrix]
    red, blue = y + 2 * (1 - of_red) * v, y + 2 * (1 - of_blue) * u
    green = (y - of_red * red - of_blue * blue) / (1 - of_red - of_blue)
    # In 16 bits, as a journal stores those in half the room.
    return np.rint(np.dstack([red, green, blue]).clip(0, 1) * 65535) / np.float32(65535)


def read_headerless(path: Path, size: tuple[int, int], options: IspOptions) -> Image:
    """The picture of this height and width. YUV comes back as RGB in full range."""
    layout, stated = options.output_format, options.output
    planes = _read_planes(path, layout, size, stated)
    if not options.writes_yuv:
        return as_floats(np.dstack(planes).reshape(*size, -1))
    bits = 8 * planes[0].itemsize
    if layout == "p010":  # Its ten bits are the high ones.
        planes, bits = [plane >> 6 for plane in planes], 10
    elif bits == 16 and not (bits := stated.bits or 0):
        raise IsptuneError(f"{path}: holds 16-bit words; state how many bits are used in isp.output.bits")
    return _rgb(_yuv(planes, layout, size[1]), bits, stated)
