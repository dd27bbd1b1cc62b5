"""Reading a job's examples, with the targets that the `align` stage has computed for them."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from isptune.capture import Capture, Image, Sample, padded
from isptune.datasets.base import Item
from isptune.errors import IsptuneError
from isptune.io.encoding import Encoding
from isptune.io.files import read_json
from isptune.job.run import Run
from isptune.renders.journal import Journal

ALIGNED = "aligned"


def left_out(run: Run) -> list[dict[str, str]]:
    """The name of each pair that could not be aligned, and the cause."""
    data = run.job.data
    return read_json(run.folder / ALIGNED / "left_out.json") if data.align or data.look else []


def label(item: Item) -> str:
    files = [*filter(None, (item.input, item.target))] or item.files[:2]
    return " and ".join(map(str, files)) or item.name


def trimmed(sample: Sample) -> int:
    """How many pixels of the input the target lacks on each side, if that is the same on all four."""
    if sample.target is None:
        return 0
    rows, columns = np.subtract(sample.capture.image.shape[:2], sample.target.shape[:2]).tolist()
    return rows // 2 if rows == columns > 0 and rows % 2 == 0 else 0


def chart_regions(frame: Sample) -> list[Sample]:
    """The regions that were found in a shot of printed charts. A flat field is measured whole."""
    if "shot" not in frame.labels or "field" in frame.labels:
        return []
    from isptune.chart.windows import chart_windows

    return list(chart_windows(frame))


def _decoded(image: Image, stated: Encoding, item: Item, key: str) -> Image:
    if stated.bits and image.max(initial=0) * 65535 >= 2**stated.bits:
        raise IsptuneError(f"{label(item)}: data.{key}.bits: it holds values that need over {stated.bits}")
    return stated.decode(stated.turned(image))


class Examples:
    def __init__(self, run: Run) -> None:
        self._run, self._data = run, run.job.data

    @cached_property
    def items(self) -> list[Item]:
        missing = {pair["name"] for pair in left_out(self._run)}
        return [item for item in self._run.items if item.name not in missing]

    @cached_property
    def _aligned(self) -> Any:
        from isptune.datasets.store import Store

        return Store(self._run.folder / ALIGNED / "pairs.zarr")

    def _with_computed_target(self, item: Item, sample: Sample) -> Sample:
        folder = self._run.folder / ALIGNED
        if self._data.align or self._data.look:
            made = self._aligned[self.items.index(item)]
            return replace(sample, target=made.target, mask=made.mask)
        if self._data.dataset.rendered:
            (target,) = Journal(folder / read_json(folder / "targets.json")[item.name]).images(0)
            return replace(sample, target=target, mask=None)
        return sample

    def load(self, item: Item) -> Sample:
        """One of the `items`."""
        return self.decoded(item, self._with_computed_target(item, item.load()))

    def decoded(self, item: Item, sample: Sample) -> Sample:
        """An item's sample with its name, and with its input and target of one size where that is known.

        A live camera's frame size is its target's. A target that lacks the ISP's `border` is padded, as the
        ISP's output is.
        """
        data, border, capture = self._data, self._run.job.isp.border, sample.capture
        sample = replace(sample, name=item.name, scene=item.scene, columns=item.columns)
        if sample.target is not None:
            target = _decoded(sample.target, data.targets, item, "targets")
            trusted = None if sample.mask is None else data.targets.turned(sample.mask)
            sample = replace(sample, target=target, mask=trusted)
            if not capture.has_pixels:
                nothing = np.empty((*target.shape[:2], 0), np.float32)
                return replace(sample, capture=Capture(nothing, scene=item.scene))
        if not capture.raw:
            capture = replace(capture, image=_decoded(capture.image, data.inputs, item, "inputs"))
        if self._run.traits.live:
            capture = replace(capture, scene=sample.labels.get("shot", item.scene))
        if border and trimmed(sample) == border:
            larger, mask = (a if a is None else padded(a, border) for a in (sample.target, sample.mask))
            sample = replace(sample, target=larger, mask=mask)
        return replace(sample, capture=capture)
