"""Captures of printed charts, with no target: what is in them is found, and measured against a spec."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from isptune.capture import Capture, Sample, Split
from isptune.config.base import LISTED, SWITCHED, File, Location, Section
from isptune.datasets.base import Item
from isptune.datasets.manifest import COLUMNS, Manifest, check_spelling
from isptune.datasets.printed import PrintedCharts, named
from isptune.errors import IsptuneError
from isptune.io.folders import pictures_in
from isptune.io.rawfile import CAMERA_SUFFIXES, check_capture, read_capture
from isptune.io.tables import read_table

if TYPE_CHECKING:
    from isptune.chart.survey import Found

TABLES = (".csv", ".tsv", ".txt")
LIGHT = ("cct", "lux")
IN_NAMES = {
    "cct": r"(?<![\d.])(\d{4,5}) ?k",
    "lux": r"(?<![\da-z.])(\d+(?:\.\d+)?) ?l(?:ux|x)?",
    "iso": r"(?<![a-z])iso[ _-]?(\d+)",
}
"""As in `imx477_5000k_800l.dng`, which is how Raspberry Pi's tuning tool has captures named."""


def named_columns(path: Path) -> dict[str, float]:
    matches = {key: re.search(rf"{pattern}(?![a-z\d])", path.stem, re.I) for key, pattern in IN_NAMES.items()}
    return {key: float(match[1]) for key, match in matches.items() if match and float(match[1]) > 0}


def _check_lights(table: Path) -> None:
    """A manifest passes over a cell that is no number, and its shot would escape that light's limits."""
    for row in read_table(table, COLUMNS):
        check_spelling(row, (*COLUMNS, *LIGHT))
        for name in LIGHT:
            if row[name] and row.number(name) <= 0:
                raise IsptuneError(f"{row.where}: {name}: {row[name]} is not above zero")


class Simulation(Section):
    """One shot for each gain in each light."""

    iso: Annotated[list[Annotated[float, Field(ge=25, le=25600)]], LISTED] = Field([800], min_length=1)
    cct: Annotated[list[Annotated[float, Field(ge=2500, le=10000)]], LISTED] = Field([6500], min_length=1)
    seed: int = Field(0, ge=0)

    def shots(self) -> list[Item]:
        def load(iso: float, cct: float) -> Sample:
            from isptune.chart.studio import simulated_shot

            return Sample(simulated_shot(iso, cct, self.seed), None)

        return [
            Item(
                name := f"iso{iso:g}_{cct:g}k",
                name,
                partial(load, iso, cct),
                columns={"iso": float(iso), "cct": float(cct)},
            )
            for iso, cct in dict.fromkeys(product(self.iso, self.cct))
        ]


class Charts(PrintedCharts):
    """docs/spec.md describes the keys."""

    shorthand = "file"

    file: Location | None = None
    """A folder of captures, a CSV file that lists them, or one capture."""
    card: File | None = None
    """The reference values of a colour card that is no ColorChecker Classic."""
    simulate: Annotated[Simulation | None, SWITCHED] = None

    @classmethod
    def expand(cls, data: dict[Any, Any]) -> dict[Any, Any]:
        return data if "file" in data else {"file" if key == "folder" else key: v for key, v in data.items()}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.file is None) == (self.simulate is None):
            raise ValueError(
                "give either `file`, which is a folder, a CSV file or one capture, or `simulate`"
            )
        return self

    @property
    def simulated(self) -> bool:
        return self.simulate is not None

    @property
    def held_out(self) -> Literal["regions"] | None:
        return None if any(shot.split for shot in self._listed()) else "regions"

    def _listed(self) -> list[Item]:
        if self.simulate:
            return self.simulate.shots()
        assert self.file
        if not self.file.exists():
            raise IsptuneError(f"data.charts: no such file or folder: {self.file}")
        if self.file.suffix.lower() in TABLES and self.file.is_file():
            _check_lights(self.file)
            return Manifest(file=self.file, raw=self.raw).items()
        if not (paths := pictures_in(self.file) if self.file.is_dir() else [self.file]):
            raise IsptuneError(f"{self.file}: there are no pictures or RAW files in this folder")

        def load(path: Path) -> Sample:
            return Sample(read_capture(path, self.raw), None)

        shots = []
        for path in paths:
            check_capture(path, self.raw)
            shots.append(Item(path.name, path.name, partial(load, path), (path,), input=path))
        return shots

    def _columns(self, shot: Item) -> dict[str, float]:
        """What the table states, over what the file's name says, over the job's and the file's own ISO."""
        columns = (named_columns(shot.input) if shot.input else {}) | shot.columns
        if "iso" not in columns and shot.input:
            camera = shot.input.suffix.lower() in CAMERA_SUFFIXES
            info = shot.load().capture.raw if camera else self.raw
            columns |= {"iso": info.iso} if info and info.iso else {}
        return columns

    def _shots(self) -> list[tuple[Item, Callable[[], "Found"]]]:
        """Each whole capture as the ISP gets it, and what is in it. It is surveyed once, on demand."""
        listed = self._listed()
        shots: list[tuple[Item, Callable[[], Found]]] = []
        for shot in listed:
            found = cache(partial(self._survey, shot))
            balanced = "gain_r" in shot.columns or bool(len(listed) == 1 and self.raw and self.raw.gains)
            files = (*shot.files, self.card) if self.card else shot.files
            load = partial(self._controlled, shot, found, balanced)
            shots.append((replace(shot, load=load, columns=self._columns(shot), files=files), found))
        return shots

    def _survey(self, shot: Item) -> "Found":
        from isptune.chart.cards import card_of
        from isptune.chart.survey import survey, why_empty
        from isptune.chart.view import View
        from isptune.chart.windows import thinned

        capture, card = shot.load().capture, card_of(self.card or self.edition)
        with named(shot.input or shot.name):
            if not capture.image.size:
                raise IsptuneError("the table has no `input` column")
            found = survey(View(capture), card)
            if found.checker:
                found.checker.check()
            if not found.regions:
                raise IsptuneError(why_empty(found))
        return replace(found, regions=thinned(found.regions))

    def _controlled(self, shot: Item, found: Callable[[], "Found"], balanced: bool) -> Sample:
        from isptune.chart.control import controlled

        capture: Capture = shot.load().capture
        return Sample(capture if self.as_captured else controlled(capture, found(), not balanced), None)

    def _labelled(self, shot: Item, survey: Callable[[], "Found"], side: Split | None) -> Sample:
        from isptune.chart.field import with_steps
        from isptune.chart.probes import real_probes
        from isptune.chart.windows import share

        found = survey()
        capture, probes = self.with_probes(shot.load().capture, found)
        regions = share(found.regions, side, capture.image.shape[1::-1]) if side else found.regions
        if side == "train" and "field" in regions and not self.as_captured:
            capture, field = with_steps(capture, regions["field"][0])
            regions |= {"field": [field]}
        labels = {"shot": shot.name, "faults": found.faults, "hints": found.hints}
        return Sample(capture, None, labels=labels | regions | {"probes": probes + real_probes(regions)})

    def items(self) -> list[Item]:
        """Unless the table says which shots to hold out, half of the regions of every shot are."""
        shots = self._shots()
        if any(shot.split for shot, _ in shots):
            return [replace(shot, load=partial(self._labelled, shot, found, None)) for shot, found in shots]
        sides: dict[Split, str] = {"train": "{}", "test": "{}, held out"}
        return [
            replace(
                shot,
                scene=scene.format(shot.name),
                load=partial(self._labelled, shot, found, side),
                split=side,
                input=None,
                target=None,
            )
            for side, scene in sides.items()
            for shot, found in shots
        ]

    def previews(self) -> list[Item]:
        return [shot for shot, _ in self._shots()]
