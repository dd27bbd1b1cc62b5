"""Reading what the align stage wrote, as training examples. `folder` is the model's own."""

from pathlib import Path
from typing import Any

import numpy as np

from isptune.bayer import linear
from isptune.capture import Capture, Sample, Window
from isptune.datasets.store import Store
from isptune.io.files import read_versioned
from isptune.lazy import Lazy
from isptune.metaisp import ALIGNED
from isptune.metaisp.frames import Camera, box
from isptune.metaisp.sources.base import Part

VERSION = 1
SUMMARY = "alignment.json"


def read_summary(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / ALIGNED / SUMMARY, VERSION, "run or pull the align_model stage")


def open_part(folder: Path, part: Part) -> Store:
    return Store(folder / ALIGNED / f"{part}.zarr")


class Patches(Lazy[dict[str, Any]]):
    """One example for each patch and device, so that a shuffled batch mixes the devices."""

    def __init__(self, store: Store, devices: list[str], camera: Camera, patch: int, thumbnail: int) -> None:
        self._store, self._devices, self._camera = store, devices, camera
        self._patch, self._thumbnail = patch, thumbnail
        self._places = [
            (number, y, x)
            for number, entry in enumerate(store.entries)
            if entry["labels"]["device"] in devices
            for y, x in entry["labels"]["patches"]
        ]
        self.devices = np.array([store.entries[number]["labels"]["device"] for number, _, _ in self._places])
        """Each example's."""
        self._last: dict[int, tuple[Sample, dict[str, Any]]] = {}
        super().__init__(len(self._places), self._example)

    def _read(self, number: int) -> tuple[Sample, dict[str, Any]]:
        sample = self._store[number]
        return sample, self._camera.describe(sample.capture, self._thumbnail) | {
            "look": np.array([name == sample.labels["device"] for name in self._devices], np.float32),
            "wanted_gains": np.array(sample.labels["gains"] or (0, 0, 0), np.float32)[[0, 1, 1, 2]],
        }

    def _example(self, position: int) -> dict[str, Any]:
        number, y, x = self._places[position]
        self._last = {number: self._last.get(number) or self._read(number)}
        sample, frame = self._last[number]
        assert sample.window and sample.target is not None and sample.mask is not None
        inside = Window(y, x, self._patch, self._patch)
        window = inside._replace(top=sample.window.top + y, left=sample.window.left + x)
        mosaic = linear(Capture(sample.capture.image[window.slices], sample.capture.raw))
        return frame | {
            "mosaic": mosaic[None].astype(np.float16),
            "target": sample.target[inside.slices].transpose(2, 0, 1).astype(np.float16),
            "mask": sample.mask[inside.slices][None],
            "box": box(window, sample.capture.image.shape),
        }
