"""Checking the arrays that a caller hands in."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from isptune.capture import Capture, Image, Sample, as_floats
from isptune.errors import IsptuneError, TrialError
from isptune.io.images import wrong_scale


def _floats(array: Any, name: str) -> Image:
    image = as_floats(array)
    if image.dtype.kind != "f" or image.ndim not in (2, 3) or not image.size:
        raise IsptuneError(
            f"{name}: expected an HxW or HxWx3 array of floats, not {image.dtype} {image.shape}"
        )
    return image.astype(np.float32, copy=False)


def checked_image(array: Any, name: str) -> Image:
    image = _floats(array, name)
    if not np.isfinite(image).all():
        raise IsptuneError(f"{name}: it holds NaN or infinite pixels")
    return image


def target_samples(targets: Sequence[Any], masks: Sequence[Any] | None, hdr: bool = True) -> list[Sample]:
    """A sample with no input for each target, which may be None where the objective needs none."""
    masks = [None] * len(targets) if masks is None else masks
    if len(targets) != len(masks) or not len(targets):
        raise IsptuneError(
            f"there are {len(targets)} targets and {len(masks)} masks; give lists of one length"
        )
    samples = []
    for number, (wanted, trusted) in enumerate(zip(targets, masks, strict=True)):
        name = f"targets[{number}]"
        mask = None if trusted is None else np.asarray(trusted, bool)
        target = None if wanted is None else checked_image(wanted, name)
        if target is not None:
            if target.shape[2:] not in ((), (1,), (3,)):
                raise IsptuneError(f"{name}: expected HxW or HxWx3, not {target.shape}")
            if mask is not None and mask.shape != target.shape[:2]:
                raise IsptuneError(f"masks[{number}]: its shape is {mask.shape}, its target's {target.shape}")
            if cause := wrong_scale(target, hdr=hdr):
                raise IsptuneError(f"{name}: it {cause}")
            target = target[..., 0] if target.shape[2:] == (1,) else target
        size = (0, 0) if target is None else target.shape[:2]
        samples.append(Sample(Capture(np.empty((*size, 0), np.float32)), target, mask, name=name))
    return samples


def checked_outputs(images: Sequence[Any], samples: Sequence[Sample], first: bool) -> list[Image]:
    """An ISP's images in their targets' shapes. Only the `first` setting's are held to a scale of 1."""
    if len(images) != len(samples):
        raise IsptuneError(
            f"images: expected a list of {len(samples)}, one for each target, not {len(images)}"
        )
    outputs = []
    for number, (array, sample) in enumerate(zip(images, samples, strict=True)):
        image = _floats(array, name := f"images[{number}]")
        if not np.isfinite(image).all():
            raise TrialError("the ISP returned NaN or infinite pixels")
        if (target := sample.target) is not None:
            if image.shape == (*target.shape, 1):
                image = image[..., 0]
            if image.shape != target.shape:
                raise IsptuneError(f"{name}: its shape is {image.shape}, its target's {target.shape}")
            if first and (cause := wrong_scale(image, hdr=False)) and not wrong_scale(target, hdr=False):
                raise IsptuneError(f"{name}: it {cause}")
        outputs.append(image)
    return outputs


def blank(images: Sequence[Image], samples: Sequence[Sample]) -> bool:
    """Whether every image is of one colour, though some target is not."""

    def flat(image: Image) -> bool:
        return bool((image[-1] == image[0, 0]).all() and (image == image[0, 0]).all())

    return all(map(flat, images)) and any(s.target is not None and not flat(s.target) for s in samples)
