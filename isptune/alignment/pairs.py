"""Another camera's picture as the target of a capture."""

from dataclasses import replace

import cv2
import numpy as np

from isptune.alignment.aligner import AlignmentError, align
from isptune.alignment.geometry import grid, sample
from isptune.capture import Capture, Image, Sample
from isptune.config.alignment import AlignOptions


def rendering(capture: Capture) -> Image:
    """The capture as a picture on its own grid. A mosaic is rendered by the `raw` ISP at its defaults."""
    if not capture.raw:
        return capture.image
    from isptune.isps.raw import develop

    return develop(capture)


def align_sample(pair: Sample, options: AlignOptions | None = None) -> Sample:
    """`pair` with its target warped onto its capture, and masked. A mask that it has is the target's.

    Raises AlignmentError.
    """
    if pair.target is None or not pair.capture.image.size:
        raise AlignmentError("alignment needs both an input picture and a target")
    image, mask, flow = align(pair.cut(rendering(pair.capture)), pair.target, options)
    if pair.mask is not None:
        mask &= sample(pair.mask.astype(np.float32), grid(mask.shape) + flow, cv2.INTER_LINEAR) > 0.999
    return replace(pair, target=image, mask=mask)
