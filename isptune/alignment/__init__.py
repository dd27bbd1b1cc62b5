"""Warping one camera's picture onto another's: a homography, dense flow, one resampling and a mask."""

from isptune.alignment.aligner import Aligned, AlignmentError, align

__all__ = ["Aligned", "AlignmentError", "align"]
