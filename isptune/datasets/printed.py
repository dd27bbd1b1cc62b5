"""What the datasets of printed charts share."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

from isptune.capture import Capture
from isptune.datasets.base import Dataset
from isptune.errors import IsptuneError
from isptune.io.rawfile import RawLayout

if TYPE_CHECKING:
    from isptune.chart.regions import Region
    from isptune.chart.survey import Found

GREY_CAST, COLOR_DRIFT, OTHERS_KEPT = 2.5, 2.0, 0.02
OF_DETAIL = {"mtf50", "overshoot", "texture", "snr", "visual_noise"}
COLOR_BLIND = {*OF_DETAIL, "grey_cast", "color_drift", "others_kept"}
"""A job with only these metrics has no reason to change colour or tone."""
TRADED = ("texture", "mtf50", "overshoot", "snr", "color_accuracy")
"""What sharpening and denoising can give up for each other."""


@contextmanager
def named(name: object) -> Iterator[None]:
    """Start the messages of the chart finders with their capture's name."""
    try:
        yield
    except IsptuneError as error:
        raise IsptuneError(f"{name}: {error}") from None


class PrintedCharts(Dataset):
    raw: RawLayout | None = None
    edition: Literal["after-2014", "before-2014"] = "after-2014"
    """X-Rite changed the ColorChecker's pigments in November 2014. The date is printed on its back."""
    as_captured: bool = False
    """Give the ISP each capture unchanged: with no automatic white balance or exposure, and no probes."""

    def guards(self, metrics: Collection[str]) -> dict[str, tuple[dict[str, float], dict[str, Any]]]:
        guards: dict[str, tuple[dict[str, float], dict[str, Any]]] = {"grey_cast": ({"max": GREY_CAST}, {})}
        if "shading" not in metrics:  # Correcting it changes every colour that is off the centre.
            guards["color_drift"] = {"max": COLOR_DRIFT}, {"to_true": not COLOR_BLIND.issuperset(metrics)}
        stated = {"snr" if name == "visual_noise" else name for name in metrics}
        if stated & OF_DETAIL and (others := [name for name in TRADED if name not in stated]):
            guards["others_kept"] = {"min": OTHERS_KEPT, "guard": False}, {"of": others}
        return guards

    def with_probes(self, capture: Capture, found: "Found") -> tuple[Capture, "list[Region]"]:
        from isptune.chart.probes import painted

        return (capture, []) if self.as_captured else painted(capture, found)
