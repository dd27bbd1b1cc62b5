"""Aligning two files, and the picture that shows how well it went."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from isptune.alignment.aligner import Aligned, align
from isptune.alignment.geometry import fit_within, resize
from isptune.alignment.pairs import rendering
from isptune.bayer import orient
from isptune.capture import Image
from isptune.config.alignment import AlignOptions
from isptune.errors import about
from isptune.io.files import write_bytes
from isptune.io.images import encode_values, write_image
from isptune.io.rawfile import read_capture

PANEL_PIXELS = 1e6
SQUARES = 16


def _upright(path: Path) -> Image:
    capture = read_capture(path)
    return orient(rendering(capture), capture.raw.orientation if capture.raw else 1)


def fit_picture(reference: Image, aligned: Aligned) -> Image:
    """Two panels: squares of both pictures in turn, whose lines should run on, and the mask in red."""
    first, second = (np.atleast_3d(fit_within(each, PANEL_PIXELS)) for each in (reference, aligned.image))
    kept = resize(aligned.mask.view(np.uint8), first.shape)[..., None] > 0
    rows, columns = np.indices(first.shape[:2]) // max(max(first.shape) // SQUARES, 1)
    squares = np.where(((rows + columns) % 2 == 1)[..., None] & kept, second, first) * np.ones(3, np.float32)
    return np.hstack([squares, np.where(kept, second, 0.5 * first + np.array([0.5, 0, 0], np.float32))])


def align_files(reference: Path, image: Path, outputs: Sequence[Path], options: AlignOptions) -> float:
    """Write the warped image, its mask, the picture of the fit and the flow. Give the share that is kept."""
    png, exr, mask, fit, flow = outputs
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(_upright, (reference, image))
        with about(f"{reference} and {image}"):
            aligned = align(first, second, options)
        # A PNG would clip a high dynamic range.
        path, stale = (png, exr) if second.max() <= 1 else (exr, png)
        largest = pool.submit(write_image, path, aligned.image)
        write_image(mask, aligned.mask, bits=8)
        write_image(fit, fit_picture(first, aligned))
        write_bytes(flow, encode_values(aligned.flow, ".npy"))
        largest.result()
    stale.unlink(missing_ok=True)
    return float(aligned.mask.mean())
