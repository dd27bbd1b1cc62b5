"""The align stage: each device's picture on the RAW's grid, cropped, cut into patches and stored."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, product
from pathlib import Path
from typing import get_args

import cv2
import numpy as np

from isptune.alignment import AlignmentError
from isptune.alignment.pairs import align_sample
from isptune.bayer import sites
from isptune.capture import Capture, Mask, RawInfo, Sample, Window
from isptune.datasets.store import write_store
from isptune.errors import IsptuneError, unknown
from isptune.io.files import replacing, write_json
from isptune.metaisp import ALIGNED
from isptune.metaisp.aligned import SUMMARY, VERSION
from isptune.metaisp.frames import Camera, raw_info, upright
from isptune.metaisp.options import MetaIspOptions
from isptune.metaisp.sources.base import Part, Shot
from isptune.progress import progress

MIN_KEPT = 0.25
"""A patch with a smaller share of trusted pixels is not trained on."""


def centre_crop(capture: Capture, crop: int | None, patch: int) -> Window | None:
    """The centred grid of whole patches, starting on a red pixel. None if not even one patch fits."""
    starts, sides = [], []
    for length, red in zip(capture.image.shape, sites(raw_info(capture).pattern)[0], strict=True):
        sides.append(min(crop or length, length - red) // patch * patch)
        starts.append(red + (length - red - sides[-1]) // 4 * 2)
    return Window(*starts, *sides) if all(sides) else None


def patch_grid(mask: Mask, patch: int) -> list[list[int]]:
    """The top and left of each patch that holds enough trusted pixels, row by row."""
    corners = product(*(range(0, side, patch) for side in mask.shape))
    return [[y, x] for y, x in corners if mask[y : y + patch, x : x + patch].mean() >= MIN_KEPT]


def _stretched(pair: Sample) -> Sample:
    """`pair` with its target merely scaled to the capture's size."""
    assert pair.target is not None
    mask = np.ones(pair.target.shape[:2], bool) if pair.mask is None else pair.mask
    planes = cv2.resize(
        np.dstack([pair.target, mask]), pair.capture.image.shape[1::-1], interpolation=cv2.INTER_AREA
    )
    return replace(pair, target=planes[..., :3].astype(np.float32), mask=planes[..., 3] > 0.999)


def _pairs(shot: Shot, devices: Sequence[str], options: MetaIspOptions) -> list[Sample | dict[str, str]]:
    """For each device that took the shot, its sample, or why there is none."""
    views = shot.load()
    capture = upright(views.capture)
    window = centre_crop(capture, options.crop, options.patch)
    if window is None:
        height, width = capture.image.shape
        raise IsptuneError(
            f"{shot.name}: a patch of {options.patch} does not fit into {width}x{height} pixels"
        )
    aligning = options.align is not None or shot.part == "test"
    reference = Capture(views.pictures[views.own]) if views.own else capture
    results: list[Sample | dict[str, str]] = []
    for device in (device for device in devices if device in views.pictures):
        picture = views.pictures[device]
        pair = Sample(
            reference, np.dstack([picture] * 3) if picture.ndim == 2 else picture, views.masks.get(device)
        )
        try:
            pair = align_sample(pair, options.align) if aligning and device != views.own else _stretched(pair)
            assert pair.target is not None and pair.mask is not None
            mask = pair.mask[window.slices]
            if not (patches := patch_grid(mask, options.patch)):
                raise AlignmentError("too little of the centre crop is seen by both cameras")
        except AlignmentError as error:
            results.append({"name": shot.name, "device": device, "part": shot.part, "cause": str(error)})
            continue
        # Half precision is finer than an 8-bit picture, and halves the store once compressed.
        target = pair.target[window.slices].astype(np.float16).astype(np.float32)
        labels = {"device": device, "gains": views.gains.get(device), "patches": patches}
        results.append(Sample(capture, target, mask, window, shot.name, shot.scene, labels=labels))
    return results


def _results(
    shots: list[Shot], devices: list[str], options: MetaIspOptions
) -> Iterator[Sample | dict[str, str]]:
    """Align on threads, with no more shots in memory than there are workers."""
    with ThreadPoolExecutor(options.workers) as pool, progress("align", len(shots), "shot") as bar:
        for start in range(0, len(shots), options.workers):
            some = shots[start : start + options.workers]
            yield from chain.from_iterable(pool.map(lambda shot: _pairs(shot, devices, options), some))
            bar.update(len(some))


def align(options: MetaIspOptions, folder: Path) -> None:
    """Write one store for each part of the data, and a summary."""
    known = options.source.devices()
    devices = options.devices or known
    if strange := [name for name in devices if name not in known]:
        raise IsptuneError(f"devices: {unknown('device', strange[0], known)}")
    listed = options.source.shots()
    shots = {part: [shot for shot in listed if shot.part == part] for part in get_args(Part)}
    if missing := [part for part in ("train", "test") if not shots[part]]:
        raise IsptuneError(f"data: there is no {missing[0]} shot")
    left_out, infos = list[dict[str, str]](), list[RawInfo]()
    trusted: dict[tuple[str, str], list[float]] = defaultdict(list)

    def samples(part: Part) -> Iterator[Sample]:
        for result in _results(shots[part], devices, options):
            if isinstance(result, dict):
                left_out.append(result)
                continue
            trusted[part, result.labels["device"]].append(float(np.mean(np.asarray(result.mask))))
            if part != "test":
                infos.append(raw_info(result.capture))
            yield result

    with replacing(folder / ALIGNED) as partial:
        for part in shots:
            write_store(partial / f"{part}.zarr", samples(part))
        for part, device in product(("train", "test"), devices):
            if (part, device) not in trusted:
                lost = [pair for pair in left_out if (pair["part"], pair["device"]) == (part, device)]
                cause = f"could be aligned ({lost[0]['name']}: {lost[0]['cause']})" if lost else "is listed"
                raise IsptuneError(f"data: no {part} picture of {device} {cause}")
        pairs = [
            {"part": part, "device": device, "count": len(kept), "kept": float(np.mean(kept))}
            for (part, device), kept in trusted.items()
        ]
        summary = {"version": VERSION, "devices": devices, "simulated": options.source.simulated}
        summary |= {"camera": Camera.of(infos).model_dump(), "pairs": pairs, "left_out": left_out}
        write_json(partial / SUMMARY, summary)
    print(f"Stored {sum(map(len, trusted.values()))} pairs.", file=sys.stderr)
    if left_out:
        print(f"Left out {len(left_out)}; {folder / ALIGNED / SUMMARY} says why.", file=sys.stderr)
