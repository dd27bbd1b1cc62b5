"""Captures of printed charts, with no target: what is in them is found, and measured against a spec."""

import re
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from isptune.capture import Capture, Sample, Split
from isptune.config.base import LISTED, SWITCHED, File, Location, Section
from isptune.datasets.base import Dataset, Item
from isptune.datasets.manifest import COLUMNS, Manifest, check_spelling
from isptune.errors import IsptuneError, about
from isptune.io.folders import pictures_at
from isptune.io.rawfile import CAMERA_SUFFIXES, RawLayout, check_capture, read_capture
from isptune.io.tables import read_table

if TYPE_CHECKING:
    from isptune.chart.cards import Card, Edition
    from isptune.chart.survey import Found
    from isptune.chart.view import View

TABLES = (".csv", ".tsv", ".txt")
STILLS = "stills.csv"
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
        for name in (name for name in row.header if re.fullmatch(r"gain[ -]?[rb]", name)):
            raise IsptuneError(f"{table}: unknown column {name!r}; did you mean 'gain_{name[-1]}'?")
        for name in LIGHT:
            if row[name] and row.number(name) <= 0:
                raise IsptuneError(f"{row.where}: {name}: {row[name]} is not above zero")


def _from_file(name: str, path: Path, layout: RawLayout | None, split: Split | None = None) -> Item:
    check_capture(path, layout)
    return Item(name, name, lambda: Sample(read_capture(path, layout), None), (path,), split, input=path)


def _dark_level(path: Path, layout: RawLayout | None) -> tuple[float, float]:
    """A dark frame's ISO, and its level as a share of white."""
    from isptune.chart.sensor import dark_levels
    from isptune.chart.view import View

    capture = read_capture(path, layout)
    if not (capture.raw and (levels := dark_levels(View(capture)))):
        raise IsptuneError(f"{path}: it is no RAW dark frame; capture one with the lens covered")
    return named_columns(path).get("iso") or capture.raw.iso or 1, float(np.mean(levels)) / capture.raw.white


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


class PrintedCharts(Dataset):
    raw: RawLayout | None = None
    edition: Literal["after-2014", "before-2014"] = "after-2014"
    """X-Rite changed the ColorChecker's pigments in November 2014. The date is printed on its back."""
    as_captured: bool = False
    """Give the ISP each capture unchanged, with no automatic white balance or exposure."""

    @abstractmethod
    def _listed(self) -> list[Item]:
        """The captures as they are in their files."""

    @abstractmethod
    def _find(self, shot: Item, view: "View", card: "Card") -> "Found": ...

    @abstractmethod
    def _controls(self, shot: Item, alone: bool) -> tuple[bool, bool]:
        """Whether a capture gets automatic exposure, and whether also white balance."""

    @property
    def card_source(self) -> "Path | Edition":
        return self.edition

    @property
    def held_out(self) -> Literal["regions"] | None:
        return None if any(shot.split for shot in self._listed()) else "regions"

    def _columns(self, shot: Item) -> dict[str, float]:
        """What the table states, over what the file's name says, over the job's and the file's own ISO."""
        columns = (named_columns(shot.input) if shot.input else {}) | shot.columns
        if "iso" not in columns and shot.input:
            camera = shot.input.suffix.lower() in CAMERA_SUFFIXES
            info = shot.load().capture.raw if camera else self.raw
            columns |= {"iso": info.iso} if info and info.iso else {}
        return columns

    @cached_property
    def _shots(self) -> list[tuple[Item, Callable[[], "Found"]]]:
        """Each whole capture as the ISP gets it, and what is in it. It is surveyed once, on demand."""
        listed = self._listed()
        shots: list[tuple[Item, Callable[[], Found]]] = []
        for shot in listed:
            found = cache(partial(self._survey, shot))
            load = partial(self._controlled, shot, found, len(listed) == 1)
            files = (*shot.files, card) if isinstance(card := self.card_source, Path) else shot.files
            shots.append((replace(shot, load=load, columns=self._columns(shot), files=files), found))
        return shots

    def _survey(self, shot: Item) -> "Found":
        from isptune.chart.cards import card_of
        from isptune.chart.survey import why_empty
        from isptune.chart.view import View
        from isptune.chart.windows import thinned

        capture, card = shot.load().capture, card_of(self.card_source)
        with about(shot.input or shot.name):
            if not capture.image.size:
                raise IsptuneError("the table has no `input` column")
            found = self._find(shot, View(capture), card)
            if found.checker:
                found.checker.check()
            if not found.regions:
                raise IsptuneError(why_empty(found))
        return replace(found, regions=thinned(found.regions))

    def _controlled(self, shot: Item, found: Callable[[], "Found"], alone: bool) -> Sample:
        capture: Capture = shot.load().capture
        expose, balance = self._controls(shot, alone)
        return Sample(
            found().controlled(capture, balance) if expose and not self.as_captured else capture, None
        )

    def _labelled(self, shot: Item, survey: Callable[[], "Found"], side: Split | None) -> Sample:
        from isptune.chart.field import with_steps
        from isptune.chart.windows import context, share

        found = survey()
        capture = shot.load().capture
        regions = share(found.regions, side, capture.image.shape[1::-1]) if side else found.regions
        if side == "train" and "field" in regions and not self.as_captured:
            capture, field = with_steps(capture, regions["field"][0])
            regions |= {"field": [field]}
        labels = {"shot": shot.name, "faults": found.faults, "hints": found.hints}
        beyond = {"whole": found.regions} if side == "test" else {"context": context(capture)}
        return Sample(capture, None, labels=labels | regions | beyond)

    def items(self) -> list[Item]:
        """Unless the table says which shots to hold out, half of the regions of every shot are."""
        shots = self._shots
        if not self.held_out:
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
        """The captures, and sample photos in place of the first at each gain."""

        def photos(shot: Item, found: Callable[[], "Found"]) -> Sample:
            from isptune.datasets.stand_in import stand_in

            capture = shot.load().capture
            return Sample(stand_in(capture, found().regions, capture.image.shape[:2]), None)

        shots = self._shots
        first = {shot.columns.get("iso"): (shot, found) for shot, found in reversed(shots)}
        return [shot for shot, _ in shots] + [
            Item(
                f"photos simulated from {shot.name}",
                shot.scene,
                partial(photos, shot, found),
                columns=shot.columns,
            )
            for shot, found in reversed(first.values())
        ]


class Charts(PrintedCharts):
    """Captures of printed charts, in which the charts are found automatically."""

    shorthand = "file"

    file: Location | None = None
    """A folder of captures, a CSV file that lists them, or one capture."""
    card: File | None = None
    """The reference values of a colour card that is no ColorChecker Classic."""
    dark: Location | None = None
    """A RAW dark frame or a folder of them. The black level at the nearest gain replaces a capture's own."""
    simulate: Annotated[Simulation | None, SWITCHED] = None
    take: Annotated[list[dict[str, float]], LISTED] = []
    """The columns of each still that a live camera is to put into the folder."""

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
    def card_source(self) -> "Path | Edition":
        return self.card or self.edition

    @property
    def simulated(self) -> bool:
        return self.simulate is not None

    def _listed(self) -> list[Item]:
        if not self.dark:
            return self._captures()
        darks = pictures_at(self.dark)
        levels = cache(lambda: [_dark_level(path, self.raw) for path in darks])

        def load(shot: Item) -> Sample:
            capture, iso = shot.load().capture, self._columns(shot).get("iso", 1)
            share = min(levels(), key=lambda dark: abs(np.log(dark[0] / iso)))[1]
            raw = capture.raw and replace(capture.raw, black=round(share * capture.raw.white, 2))
            return Sample(replace(capture, raw=raw), None)

        return [replace(s, load=partial(load, s), files=(*s.files, *darks)) for s in self._captures()]

    def _captures(self) -> list[Item]:
        if self.simulate:
            return self.simulate.shots()
        assert self.file
        table = self.file / STILLS if self.take else self.file
        if table.suffix.lower() in TABLES and table.is_file():
            _check_lights(table)
            return Manifest(file=table, raw=self.raw).items()
        return [_from_file(path.name, path, self.raw) for path in pictures_at(self.file)]

    def _find(self, shot: Item, view: "View", card: "Card") -> "Found":
        from isptune.chart.survey import survey

        return survey(view, card)

    def _controls(self, shot: Item, alone: bool) -> tuple[bool, bool]:
        return True, not ("gain_r" in shot.columns or (alone and self.raw and self.raw.gains))


class Shot(Section):
    shorthand = "file"

    file: File
    corners: Annotated[list[tuple[float, float]], Field(min_length=4, max_length=4)] | None = None
    """The outer corners of the grid of patches, as [x, y] in any order. Without them the chart is found."""
    raw: RawLayout | None = None
    """This shot's own values, such as its white balance, over those of all shots."""
    split: Split | None = None


class ColorChecker(PrintedCharts):
    """Captures in which only the ColorChecker is read. Of several, whole ones are held out."""

    shorthand = "shots"

    shots: Annotated[list[Shot], LISTED] = Field(min_length=1)
    whole_frames: bool = False
    """Stands for `isp.whole_frames`."""

    @classmethod
    def expand(cls, data: dict[Any, Any]) -> dict[Any, Any]:
        """One shot needs no list."""
        shot = {key: data.pop(key) for key in ("file", "corners") if key in data and "shots" not in data}
        return data | {"shots": [shot]} if shot else data

    @property
    def held_out(self) -> Literal["regions"] | None:
        return super().held_out if len(self.shots) == 1 else None

    @property
    def _named(self) -> dict[str, Shot]:
        return {shot.file.stem: shot for shot in self.shots}

    def _listed(self) -> list[Item]:
        items = []
        for shot in self.shots:
            if self._named[shot.file.stem] is not shot:
                raise IsptuneError(f"{shot.file}: two shots have this name")
            own = shot.raw.model_dump(exclude_defaults=True) if shot.raw else {}
            layout = self.raw.model_copy(update=own) if self.raw else shot.raw
            items.append(_from_file(shot.file.stem, shot.file, layout, shot.split))
        return items

    def _find(self, shot: Item, view: "View", card: "Card") -> "Found":
        from isptune.chart.colorchecker import checker_between, find_checker
        from isptune.chart.flats import flat_patches
        from isptune.chart.survey import Found

        if not view.capture.raw and view.capture.image.ndim == 2:
            raise IsptuneError("is grey; if it is a mosaic, state its `raw: {pattern}`")
        corners = self._named[shot.name].corners
        checker = (
            checker_between(view, np.array(corners)) if corners else find_checker(view, flat_patches(view))
        )
        if checker is None:
            raise IsptuneError("no whole ColorChecker was found in it; if there is one, give its `corners`")
        return Found(checker.regions(card), checker)

    def _controls(self, shot: Item, alone: bool) -> tuple[bool, bool]:
        own = self._named[shot.name].raw
        return not alone, not (own and own.gains)
