"""A chart session: the pictures to show, and the calibration that their captures give."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from isptune.capture import Capture, Split
from isptune.chart.decode import ScreenMap, decode
from isptune.chart.faults import Frame, frame_of
from isptune.chart.patterns import Patterns
from isptune.chart.rainbow import Chart, draw_chart
from isptune.chart.rig import Rig
from isptune.progress import progress

SPLITS: tuple[Split, ...] = ("train", "test")
READERS = 4
Source = Callable[[int, str], tuple[Capture, str]]
"""From a screen's index and a pattern's name to its capture and a label for messages."""


@dataclass(frozen=True)
class Session:
    sizes: list[tuple[int, int]]
    """Each screen's width and height."""
    charts: dict[Split, list[Chart]]
    """What the screens show together, for tuning and for the held-out score."""

    def stem(self, screen: int, name: str) -> str:
        """The file name, without a suffix, of a picture that one screen shows."""
        return name if len(self.sizes) == 1 else f"screen{screen + 1}-{name}"

    def decode(self, source: Source) -> list[ScreenMap]:
        patterns = [Patterns(size) for size in self.sizes]
        bar = progress("read captures", sum(len(each.names) for each in patterns), "file")

        def read(screen: int, name: str) -> Frame:
            frame = frame_of(*source(screen, name))
            bar.update()
            return frame

        maps = []
        with bar, ThreadPoolExecutor(READERS) as pool:
            for screen, each in enumerate(patterns):
                frames = pool.map(read, [screen] * len(each.names), each.names)
                maps.append(decode(dict(zip(each.names, frames, strict=True)), each))
        return maps


def new_session(sizes: Sequence[tuple[int, int]], seed: int) -> Session:
    """The held-out chart comes from another seed than the one that is tuned on."""
    charts = {
        split: [draw_chart(size, 2 * seed + offset, screen) for screen, size in enumerate(sizes)]
        for offset, split in enumerate(SPLITS)
    }
    return Session(list(sizes), charts)


def simulated_source(rig: Rig, iso: float = 100, seed: int = 0) -> Source:
    """The rig's captures of each pattern, with any other screen off."""
    patterns = Patterns(rig.display)

    def source(screen: int, name: str) -> tuple[Capture, str]:
        shown = [patterns.draw(name) if index == screen else None for index in range(rig.screens)]
        return rig.capture(
            shown, iso, np.random.default_rng([seed, screen, patterns.names.index(name)])
        ), name

    return source
