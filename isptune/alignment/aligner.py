"""The steps of an alignment, in order."""

from typing import NamedTuple

import cv2
import numpy as np

from isptune.alignment.canvas import Canvas, View, lay_out
from isptune.alignment.geometry import Array, blur, grid, inside, project, resize, sample
from isptune.alignment.homography import Coarse, find_homography
from isptune.alignment.photometry import grey
from isptune.capture import Image, Mask, as_floats
from isptune.config.alignment import AlignOptions
from isptune.errors import IsptuneError

SHORTEST_SIDE, LONGEST_SIDE = 16, 32_000


class AlignmentError(IsptuneError):
    """The two pictures cannot be brought onto one grid."""


class Aligned(NamedTuple):
    image: Image
    """The image on the reference's pixel grid, its colours untouched."""
    mask: Mask
    """HxW: True where the pixel can be trusted."""
    flow: Array
    """HxWx2 (dx, dy): reference pixel + flow = its place in the image, homography included."""


def _checked(picture: Array, name: str) -> Image:
    picture = as_floats(picture)
    if picture.ndim != 2 and picture.shape[2:] != (3,):
        raise IsptuneError(f"the {name} has shape {picture.shape}; expected HxW or HxWx3")
    if not SHORTEST_SIDE <= min(picture.shape[:2]) <= max(picture.shape[:2]) <= LONGEST_SIDE:
        size = f"{picture.shape[1]}x{picture.shape[0]}"
        raise AlignmentError(f"the {name} is {size}; a side takes {SHORTEST_SIDE} to {LONGEST_SIDE} pixels")
    if picture.dtype.kind != "f":
        raise IsptuneError(f"the {name} holds {picture.dtype}; expected floats, uint8 or uint16")
    if not np.isfinite(picture).all():
        raise IsptuneError(f"the {name} holds NaN or infinite values")
    return np.ascontiguousarray(picture, np.float32)


def _flows(
    views: tuple[View, View], canvas: Canvas, coarse: Coarse, options: AlignOptions
) -> tuple[Array, Array]:
    from isptune.alignment.flow import dense_flow

    shape = views[0].valid.shape
    if options.flow == "none":
        return np.zeros((*shape, 2), np.float32), np.zeros((*shape, 2), np.float32)
    if options.flow == "raft":
        from isptune.alignment.raft import raft_flow

        return raft_flow(views, options.weights)
    matches = coarse.matches.copy()
    if len(matches):
        matches[:, 1] = project(np.linalg.inv(coarse.homography), matches[:, 1])
        matches = project(np.linalg.inv(canvas.to_reference(shape)), matches)
    return dense_flow(views, matches)


def resample(image: Image, positions: Array, zoom: float) -> Image:
    """`image` at `positions`, which lie `zoom` pixels apart, without aliasing and within its range."""
    source = blur(image, 0.4 * (zoom**2 - 1) ** 0.5) if zoom > 1.2 else image
    warped = sample(source, positions, cv2.INTER_CUBIC)
    return np.clip(warped, image.min(), image.max(), out=warped)


def relative_size(reference: Image, image: Image) -> float:
    """The image's pixels for each of the reference's, along a line. 1 where the two do not overlap."""
    pictures = _checked(reference, "reference"), _checked(image, "image")
    canvas = lay_out(find_homography(*pictures).homography, reference.shape, image.shape)
    return canvas.zoom if canvas else 1.0


def align(reference: Image, image: Image, options: AlignOptions | None = None) -> Aligned:
    """Warp `image` onto `reference`. Each is HxW or HxWx3, of any size and look.

    Raises AlignmentError where they do not show the same scene, or show too little to tell.
    """
    # numba takes half a second to import, which the misalignment check in this package should not pay.
    from isptune.alignment.flow import comparable, fill_gaps, polish
    from isptune.alignment.trust import agreement, alike, consistent, landed

    options = options or AlignOptions()
    reference, image = _checked(reference, "reference"), _checked(image, "image")
    pictures = (reference, image) if reference.ndim == image.ndim else (grey(reference), grey(image))
    coarse = find_homography(*pictures)
    canvas = lay_out(coarse.homography, reference.shape, image.shape)
    if canvas is None:
        raise AlignmentError("the pictures barely overlap")

    views = canvas.views(pictures, canvas.shape(options.megapixels * 1e6))
    flow, back = _flows(views, canvas, coarse, options)
    trusted = consistent(views, flow, back)
    trusted &= alike(comparable(views, flow, trusted.astype(np.float32)).views, flow, trusted)
    kept = trusted.sum() / max(landed(*views, np.zeros_like(flow)).sum(), 1)
    # A dense flow finds some likeness in any two pictures, so without other evidence it must find much.
    if coarse.evidence < 1 and (kept < 0.5 or agreement(views, flow, trusted) < 0.6):
        raise AlignmentError("the pictures do not show the same scene, or show too little detail to tell")
    if kept < max(options.min_kept, 1e-6):
        raise AlignmentError(
            f"only {kept:.0%} of the overlap matches, and `min_kept` is {options.min_kept:g}"
        )

    flow = fill_gaps(flow, trusted)
    finer = canvas.shape(4 * options.megapixels * 1e6)
    if options.flow != "none" and finer[0] > 1.2 * flow.shape[0]:
        flow = polish(canvas.views(pictures, finer), flow, resize(trusted.astype(np.float32), finer))
    positions = canvas.positions(flow, reference.shape)
    mask = canvas.mask(trusted, reference.shape) & inside(positions, image.shape)
    warped = resample(image, positions, canvas.zoom)
    positions -= grid(reference.shape)
    return Aligned(warped, mask, positions)
