"""The obligations of a `Dataset`, and of a `Source` of shots for MetaISP."""

import json

import numpy as np

from isptune.capture import Capture
from isptune.datasets.base import Dataset
from isptune.datasets.split import split_items
from isptune.metaisp.sources.base import Source


def _check_capture(capture: Capture, again: Capture) -> None:
    image = capture.image
    assert image.dtype == np.float32 and np.isfinite(image).all(), "an input must be finite float32"
    assert image.ndim == 2 or not capture.raw, "a mosaic must be HxW"
    assert np.array_equal(image, again.image), "loading an example twice must give the same pixels"


def check_dataset(dataset: Dataset) -> None:
    """Takes an instance, since what a dataset lists depends on its options. It loads the first example."""
    items = dataset.items()
    names = [(item.name, item.split) for item in items]
    assert names and len(set(names)) == len(names), "there must be examples, each with a name of its own"
    assert names == [(i.name, i.split) for i in dataset.items()], "the examples must come in a fixed order"
    assert all(path.is_file() for item in items for path in item.files), "`files` must exist"
    split_items(items, 0.3)
    sample = items[0].load()
    _check_capture(sample.capture, dataset.items()[0].load().capture)
    if sample.target is not None:
        assert sample.target.dtype == np.float32, "a target must be float32"
        assert sample.mask is None or sample.mask.shape == sample.target.shape[:2], (
            "a mask must fit its target"
        )
    json.dumps([sample.labels, items[0].columns], allow_nan=False)


def check_source(source: Source) -> None:
    shots = source.shots()
    assert [s.name for s in shots] == [s.name for s in source.shots()], "the shots must come in a fixed order"
    tuned, held = ({shot.scene for shot in shots if shot.part == part} for part in ("train", "test"))
    assert tuned and held and not tuned & held, "`train` and `test` must each have scenes of their own"
    views = shots[0].load()
    _check_capture(views.capture, shots[0].load().capture)
    assert views.capture.raw, "the capture must be a mosaic"
    assert set(views.pictures) <= set(source.devices()), "each picture must be of one of the `devices`"
