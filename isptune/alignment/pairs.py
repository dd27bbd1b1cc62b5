"""Another camera's picture as the target of a capture."""

from dataclasses import replace

import cv2
import numpy as np

from isptune.alignment.aligner import AlignmentError, align
from isptune.alignment.geometry import grid, sample
from isptune.capture import Sample
from isptune.config.alignment import AlignOptions


def align_sample(pair: Sample, options: AlignOptions | None = None) -> Sample:
    """`pair` with its target warped onto its capture, and masked. A mask that it has is the target's.

    A mosaic is rendered by the `raw` ISP for the search. Raises AlignmentError.
    """
    if pair.target is None or not pair.capture.image.size:
        raise AlignmentError("alignment needs both an input picture and a target")
    reference = pair.capture.image
    if pair.capture.raw:
        from isptune.isps.raw import develop

        reference = develop(pair.capture)
    image, mask, flow = align(pair.cut(reference), pair.target, options)
    if pair.mask is not None:
        mask &= sample(pair.mask.astype(np.float32), grid(mask.shape) + flow, cv2.INTER_LINEAR) > 0.999
    return replace(pair, target=image, mask=mask)
