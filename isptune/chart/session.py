"""A chart session: the pictures to show, the folder that holds them, and what their captures give."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path

import numpy as np

from isptune.capture import Capture, Split
from isptune.chart.decode import ScreenMap, decode
from isptune.chart.faults import Frame, frame_of
from isptune.chart.patterns import Patterns
from isptune.chart.rainbow import Chart, Regions, draw_chart
from isptune.chart.rig import Rig
from isptune.errors import IsptuneError
from isptune.io.files import read_versioned, write_json
from isptune.io.images import read_image, write_image
from isptune.io.rawfile import write_capture
from isptune.io.tables import read_table, write_table
from isptune.progress import progress

SPLITS: tuple[Split, ...] = ("train", "test")
READERS = 4
INDEX, COLORS = "chart.json", "colors.csv"
PRINTED = ("screen", "patch", "red", "green", "blue")
"""The columns of the form that come filled in."""
VERSION = 1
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


def write_session(session: Session, folder: Path) -> int:
    """Write the folder, and give the number of pictures in it."""
    count, form = 0, []
    for screen, size in enumerate(session.sizes):
        patterns = Patterns(size)
        charts = {f"chart-{split}": session.charts[split][screen] for split in SPLITS}
        for name in [*patterns.names, *charts]:
            codes = charts[name].picture if name in charts else patterns.draw(name)
            write_image(
                folder / f"{session.stem(screen, name)}.png", np.divide(codes, 255, dtype=np.float32), bits=8
            )
            count += 1
        for name, chart in charts.items():
            for number, (red, green, blue) in enumerate(chart.regions.colors, 1):
                codes_of = {"red": red, "green": green, "blue": blue}
                form.append(
                    {"screen": screen + 1, "patch": f"{name} {number}", **codes_of, "X": "", "Y": "", "Z": ""}
                )
    # A form that was filled in holds hours of work, and describes the monitor whatever the chart.
    rows = read_table(folder / COLORS) if (folder / COLORS).exists() else []
    if not any(row[name] for row in rows for name in row.header if name not in PRINTED):
        write_table(folder / COLORS, form)
    regions = {split: [asdict(chart.regions) for chart in charts] for split, charts in session.charts.items()}
    write_json(folder / INDEX, {"version": VERSION, "sizes": session.sizes, "regions": regions})
    return count


def write_simulated_captures(session: Session, rig: Rig, folder: Path, iso: float = 6400) -> None:
    """DNGs of the patterns at the lowest gain, and of the charts at `iso`."""
    source = simulated_source(rig)
    for screen, name in product(range(rig.screens), Patterns(rig.display).names):
        write_capture(folder / f"{session.stem(screen, name)}.dng", source(screen, name)[0])
    for seed, (split, charts) in enumerate(session.charts.items()):
        capture = rig.capture([chart.picture for chart in charts], iso, np.random.default_rng(seed))
        write_capture(folder / f"chart-{split}.dng", capture)


def read_session(folder: Path) -> Session:
    index = read_versioned(folder / INDEX, VERSION, "give a folder that `isptune chart` wrote")
    session = Session([(width, height) for width, height in index["sizes"]], {})
    for split in SPLITS:
        session.charts[split] = []
        for screen, (size, stored) in enumerate(zip(session.sizes, index["regions"][split], strict=True)):
            path = folder / f"{session.stem(screen, f'chart-{split}')}.png"
            picture = np.rint(read_image(path) * 255).astype(np.uint8)
            if picture.shape != (size[1], size[0], 3):
                raise IsptuneError(
                    f"{path}: is no longer the {size[0]}x{size[1]} colour picture that was written"
                )
            regions = Regions(**stored | {"colors": [tuple(color) for color in stored["colors"]]})
            session.charts[split].append(Chart(picture, regions))
    return session
