"""Options of the detection and tracking metrics."""

from typing import Annotated, Literal

from pydantic import Field

from isptune.config.base import Folder, Section

TRACK_SCORES = "mota", "idf1"
"""The metrics that say how good tracks are."""


class DetectorOptions(Section):
    model: str = "facebook/detr-resnet-50"
    """An object detector on the Hugging Face hub."""
    folder: Folder | None = None
    """A local copy, in place of `model`."""
    size: Annotated[int, Field(ge=32, le=4096)] | Literal["model", "frame"] = "model"
    """The shorter side at which the detector sees a frame: in pixels, the model's own, or the frame's."""
    classes: dict[str, str | None] = {}
    """The detector's name for a class of the labels, or null to leave that class out."""
    precision: Literal["auto", "float32", "bfloat16"] = "float32"
    """bfloat16 is over twice as fast, but moves some boxes far, so that scores differ between processors."""
    device: Literal["auto", "cpu", "cuda"] = "auto"


class GuideOptions(DetectorOptions):
    """For the metrics that guide a search, and that nobody quotes."""

    precision: Literal["auto", "float32", "bfloat16"] = "auto"


class TrackerOptions(DetectorOptions):
    """SORT's settings; but for `confidence`, the defaults are those of Bewley and others (2016)."""

    confidence: float = Field(0.9, ge=0, le=1)
    """Weaker detections are not tracked. In a clean picture, DETR's doubles of a person reach 0.7."""
    overlap: float = Field(0.3, gt=0, le=1)
    """The least IoU at which a detection continues a track."""
    max_age: int = Field(1, ge=0)
    """Frames that a track survives without a detection."""
    min_hits: int = Field(3, ge=1)
    """Detections before a track is reported."""
