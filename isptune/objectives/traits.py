"""What a camera's picture of some charts shows of its look, in terms that any framing and size share."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from isptune.capture import Image, Sample
from isptune.chart.cards import Edition, card_of
from isptune.chart.measure import read_charts
from isptune.chart.survey import why_empty
from isptune.config.base import Section
from isptune.errors import IsptuneError
from isptune.io.rawfile import is_raw_file
from isptune.objectives.color_accuracy import ColorAccuracy
from isptune.objectives.edges import Mtf50
from isptune.objectives.grey_error import GreyError
from isptune.objectives.noise import Viewing, VisualNoise
from isptune.objectives.regions import RegionMetric, output_scale
from isptune.objectives.texture import Texture

DEGREES = 35
"""Noise is compared as it looks when a picture's diagonal spans this angle, as on a desktop monitor."""
Points = list[tuple[float, float]]
Color = tuple[float, float, float]


class Traits(Section):
    """Those that the picture's charts do not show are empty."""

    file: str = ""
    columns: dict[str, float] = {}
    diagonal: float
    """In pixels."""
    colors: dict[str, Color] = {}
    """A card's patches by name, in linear sRGB as they are shown."""
    greys: list[tuple[float, Color]] = []
    """Reflectances, rising, each with its colour."""
    edges: Points = []
    """The MTF, against cycles per pixel."""
    texture: Points = []
    noise: float | None = None
    """Visual noise."""

    def shows(self, trait: str) -> bool:
        return getattr(self, trait) not in (None, [], {})


class TraitReader:
    """Reads renders of the samples of one capture."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples = samples
        size = samples[0].labels.get("place", {}).get("size") or samples[0].capture.image.shape[:2]
        self._diagonal = float(np.hypot(*size)) * output_scale(samples[0])
        viewing = Viewing(pixels_per_degree=float(np.clip(self._diagonal / DEGREES, 5, 500)))
        self._metrics: dict[type, RegionMetric] = {}
        for kind in (ColorAccuracy, GreyError, Mtf50, Texture, VisualNoise):
            with suppress(IsptuneError):
                self._metrics[kind] = kind(samples, viewing if kind.Options is Viewing else kind.Options())

    def __call__(self, images: Sequence[Image]) -> Traits:
        seen = {kind: each.seen(images)[0] for kind, each in self._metrics.items()}

        def curve(kind: type) -> Points:
            points = self._metrics[kind].read(seen[kind]).figure["curve"] if kind in seen else {}
            return list(zip(*points.values(), strict=True))

        greys = [each for each in seen.get(GreyError, []) if "level" in each.region]
        return Traits(
            diagonal=self._diagonal,
            colors={each.region["name"]: each.color.tolist() for each in seen.get(ColorAccuracy, [])},
            greys=sorted((each.region["level"], each.color.tolist()) for each in greys),
            edges=curve(Mtf50),
            texture=curve(Texture),
            noise=self._metrics[VisualNoise].read(seen[VisualNoise]).score if VisualNoise in seen else None,
        )


@cache
def _traits_of(path: Path, card: Edition | Path, _changed: int) -> Traits:
    capture, found = read_charts(path, None, card_of(card))
    if not found.regions:
        raise IsptuneError(f"{path}: {why_empty(found)}")
    traits = TraitReader([Sample(capture, None, labels=found.regions)])([capture.image])
    # The levels of an unknown grey scale were read from this very picture, and show nothing of its tone.
    known = any(grey.keys() & {"name", "printed"} for grey in found.regions.get("greys", []))
    return traits.model_copy(update={"file": str(path)} | ({} if known else {"greys": []}))


def traits_of(path: Path, card: Edition | Path) -> Traits:
    """Of a finished picture."""
    if is_raw_file(path):
        raise IsptuneError(f"{path}: a RAW file has no look; give only the camera's finished pictures")
    return _traits_of(path, card, path.stat().st_mtime_ns)
