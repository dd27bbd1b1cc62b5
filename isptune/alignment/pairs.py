"""Another camera's picture as the target of a capture."""

from dataclasses import replace

import cv2
import numpy as np

from isptune.alignment.aligner import AlignmentError, align, relative_size
from isptune.alignment.geometry import grid, resize, sample, scaled
from isptune.capture import LARGEST_SCALE, Capture, Image, Sample
from isptune.config.alignment import AlignOptions


def rendering(capture: Capture) -> Image:
    """The capture as a picture on its own grid. A mosaic is rendered by the `raw` ISP at its defaults."""
    if not capture.raw:
        return capture.image
    from isptune.isps.raw import develop

    return develop(capture)


def align_sample(pair: Sample, options: AlignOptions | None = None, keep_small: bool = False) -> Sample:
    """`pair` with its target warped onto its capture, and masked. A mask that it has is the target's.

    With `keep_small`, a target of clearly lower resolution is not enlarged: it covers the capture's frame
    with pixels of its own size. Raises AlignmentError.
    """
    if pair.target is None or not pair.capture.image.size:
        raise AlignmentError("alignment needs both an input picture and a target")
    reference = rendering(pair.capture)
    reference = reference[pair.window.slices] if pair.window else reference
    if keep_small:
        size = scaled(reference.shape, relative_size(reference, pair.target))
        reference = resize(reference, size) if size[0] <= LARGEST_SCALE * len(reference) else reference
    image, mask, flow = align(reference, pair.target, options)
    if pair.mask is not None:
        mask &= sample(pair.mask.astype(np.float32), grid(mask.shape) + flow, cv2.INTER_LINEAR) > 0.999
    return replace(pair, target=image, mask=mask)
