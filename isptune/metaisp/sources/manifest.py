"""The user's own shots: a tuning manifest with one more column, the device that took each target."""

from functools import partial
from typing import NamedTuple

from pydantic import Field

from isptune.bayer import orient
from isptune.config.base import File
from isptune.datasets import manifest
from isptune.datasets.base import Item
from isptune.datasets.split import split_items
from isptune.datasets.views import Views
from isptune.errors import IsptuneError, unknown
from isptune.io.rawfile import RawLayout
from isptune.io.tables import Row, read_table
from isptune.metaisp.sources.base import Part, Shot, Source

COLUMNS = ("device", "set", "target_gain_r", "target_gain_b")
SETS = ("real", "monitor")


class Entry(NamedTuple):
    row: Row
    item: Item
    device: str
    gains: tuple[float, ...] | None


def _device(row: Row) -> str:
    if "device" in row.header and not row["device"]:
        raise IsptuneError(f"{row.where}: device: is empty")
    if set(row["device"]) & set(",="):
        raise IsptuneError(f"{row.where}: device: a name cannot hold ',' or '=', which write blends")
    return row["device"].casefold() or "target"


def _gains(row: Row) -> tuple[float, ...] | None:
    if not (row["target_gain_r"] or row["target_gain_b"]):
        return None
    gains = row.number("target_gain_r"), 1, row.number("target_gain_b")
    if min(gains) <= 0:
        raise IsptuneError(f"{row.where}: the target's gains must be above zero")
    return gains


def _on_monitor(row: Row) -> bool:
    if row["set"] and row["set"].casefold() not in SETS:
        raise IsptuneError(f"{row.where}: {unknown('set', row['set'], SETS)}")
    return row["set"].casefold() == "monitor"


def _load(entries: list[Entry]) -> Views:
    pictures, masks = {}, {}
    for entry in entries:
        sample = entry.item.load()
        assert sample.target is not None
        turn = sample.capture.raw.orientation if sample.capture.raw else 1
        pictures[entry.device] = orient(sample.target, turn)
        if sample.mask is not None:
            masks[entry.device] = orient(sample.mask, turn)
    gains = {entry.device: entry.gains for entry in entries if entry.gains}
    return Views(sample.capture, pictures, gains, masks=masks)


class Manifest(Source):
    """One row for each picture. Rows that name the same RAW file are one shot."""

    shorthand = "file"

    file: File
    raw: RawLayout | None = None
    test_share: float = Field(0.2, gt=0, lt=1)
    """Of the scenes, where no row states a split."""

    def devices(self) -> list[str]:
        return list(dict.fromkeys(map(_device, read_table(self.file, manifest.COLUMNS))))

    def _grouped(self) -> list[list[Entry]]:
        items = manifest.Manifest(file=self.file, raw=self.raw).items()
        rows = read_table(self.file, manifest.COLUMNS)
        if "input" not in rows[0].header:
            raise IsptuneError(f"{self.file}: there is no `input` column of RAW files")
        manifest.check_spelling(rows[0], (*COLUMNS, *manifest.COLUMNS))
        groups: dict[object, list[Entry]] = {}
        for row, item in zip(rows, items, strict=True):
            group = groups.setdefault(item.input, [])
            entry = Entry(row, item, _device(row), _gains(row))
            for other in group:
                if other.device == entry.device:
                    hint = "" if "device" in row.header else "; add a `device` column"
                    raise IsptuneError(
                        f"{row.where}: line {other.row.line} has the same input and device{hint}"
                    )
                if _on_monitor(other.row) != _on_monitor(row):
                    raise IsptuneError(f"{row.where}: line {other.row.line} puts this input into another set")
            group.append(entry)
        return list(groups.values())

    def shots(self) -> list[Shot]:
        groups = self._grouped()
        real = [entry.item for group in groups for entry in group if not _on_monitor(entry.row)]
        split = split_items(real, self.test_share)
        if split.held_out != "scenes":
            raise IsptuneError(f"{self.file}: MetaISP needs a scene to train on and another to hold out")
        held = {item.scene for item in split.test}
        shots = []
        for group in groups:
            item = group[0].item
            part: Part = "test" if any(entry.item.scene in held for entry in group) else "train"
            if _on_monitor(group[0].row):
                if part == "test":  # Even as validation, it would choose the epoch.
                    continue
                part = "monitor-validation" if any(e.item.split == "test" for e in group) else "monitor"
            files = tuple(dict.fromkeys(path for entry in group for path in entry.item.files))
            shots.append(Shot(item.name, item.scene, part, partial(_load, group), files))
        return shots
