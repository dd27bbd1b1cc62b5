"""A stand-in for Raspberry Pi's VC4 ISP.

    python isp.py TUNING.json CT INPUT.dng OUTPUT.ppm [RED_GAIN BLUE_GAIN]

It reads a tuning file where libcamera does, and blends its tables linearly in the colour temperature.
Without gains, it finds the white balance after the shading correction, as libcamera does.
Its filters are simpler than the hardware's.
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np

from isptune.bayer import bilinear, mosaic
from isptune.io.images import write_image
from isptune.io.rawfile import read_capture


def blend(entries, key, ct):
    knots = [entry["ct"] for entry in entries]
    shares = [np.interp(ct, knots, row) for row in np.eye(len(knots))]
    return np.float32(np.dot(shares, [entry[key] for entry in entries]))


def shading_gains(alsc, ct, size):
    """HxWx3, from the 16x12 tables. The colour tables count only in their ratio to their least entry."""
    red, blue = (blend(alsc[f"calibrations_{key}"], "table", ct) for key in ("Cr", "Cb"))
    green = 1 + (np.float32(alsc["luminance_lut"]) - 1) * alsc["luminance_strength"]
    table = np.stack([green * red / red.min(), green, green * blue / blue.min()], -1)
    # Each entry is at the middle of its cell, and the slopes go on to the frame's edges.
    table = np.pad(table.reshape(12, 16, 3), ((1, 1), (1, 1), (0, 0)), "reflect", reflect_type="odd")
    y, x = size[0] // 12, size[1] // 16
    return cv2.resize(table, (size[1] + 2 * x, size[0] + 2 * y))[y:-y, x:-x]


def grey_world(light):
    """The gains that make the median of 16x12 zones neutral."""
    zones = cv2.resize(light, (16, 12), interpolation=cv2.INTER_AREA).clip(1e-4)
    return np.median(zones[..., 1:2] / zones, (0, 1))


def denoised(light, blocks, gain):
    """Smooth the differences that the sensor's noise, times `deviation`, would explain."""
    noise, sdn = blocks["rpi.noise"], {"deviation": 3.2, "strength": 0.75} | blocks["rpi.sdn"]
    smooth = cv2.GaussianBlur(light, (0, 0), 1.5)
    counts = noise["reference_constant"] + noise["reference_slope"] * np.sqrt(65536 * smooth.clip(1e-4))
    reach = sdn["deviation"] * gain**0.5 * counts / 65536
    return light + sdn["strength"] * (smooth - light) / (1 + np.square((smooth - light) / reach))


def sharpened(image, sharpen):
    sharpen = {"threshold": 1, "strength": 1, "limit": 1} | sharpen
    detail = image[..., 1] - cv2.GaussianBlur(image[..., 1], (0, 0), 1)
    detail -= detail.clip(-0.004 * sharpen["threshold"], 0.004 * sharpen["threshold"])
    return (
        image
        + (sharpen["strength"] * detail).clip(-0.1 * sharpen["limit"], 0.1 * sharpen["limit"])[..., None]
    )


def main(tuning, ct, source, output, red=None, blue=None):
    algorithms = json.loads(Path(tuning).read_text())["algorithms"]
    blocks = {name: block for entry in algorithms for name, block in entry.items()}
    capture = read_capture(Path(source))
    raw, black = capture.raw, blocks["rpi.black_level"]["black_level"] / 65536
    shading = mosaic(shading_gains(blocks["rpi.alsc"], float(ct), capture.image.shape), raw.pattern)
    light = bilinear((capture.image - black) / (1 - black) * shading, raw.pattern)
    light *= np.float32([red, 1, blue]) if red else grey_world(light)
    light = denoised(light.clip(max=1), blocks, raw.iso / 100)
    light = cv2.transform(light, blend(blocks["rpi.ccm"]["ccms"], "ccm", float(ct)).reshape(3, 3))
    x, y = np.reshape(blocks["rpi.contrast"]["gamma_curve"], (-1, 2)).T
    curve = np.float32(np.interp(range(65536), x, y) / 65535)
    image = curve[np.uint16(light.clip(0, 1) * 65535)]
    write_image(Path(output), sharpened(image, blocks["rpi.sharpen"]).clip(0, 1))


if __name__ == "__main__":
    main(*sys.argv[1:])
