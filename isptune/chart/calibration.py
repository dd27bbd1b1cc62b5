"""`isptune calibrate`: from a folder of captures to a folder that the `chart` dataset reads."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np

from isptune.alignment.geometry import fit_within, project, scaling
from isptune.capture import Capture, Image, Sample, Split
from isptune.chart.decode import ScreenMap
from isptune.chart.display import Display, read_displays
from isptune.chart.patterns import Patterns
from isptune.chart.session import SPLITS, Session, read_session
from isptune.chart.target import Screen, chart_sample
from isptune.errors import IsptuneError
from isptune.io.files import read_versioned, write_json
from isptune.io.folders import pictures_in
from isptune.io.images import write_image
from isptune.io.rawfile import RawLayout, check_capture, read_capture

INDEX = "calibration.json"
TARGET, MASK, PREVIEW = "target.png", "mask.png", "regions.jpg"
VERSION = 1


def _pattern_files(session: Session, folder: Path, files: list[Path]) -> dict[str, Path]:
    """Each pattern's capture: by name, or by order where a camera numbered them."""
    stems = [session.stem(i, name) for i, size in enumerate(session.sizes) for name in Patterns(size).names]
    named: dict[str, Path] = {}
    for path in files:
        if (stem := path.stem.casefold()) in stems and named.setdefault(stem, path) != path:
            raise IsptuneError(
                f"{folder}: {named[stem].name} and {path.name} are captures of one pattern; keep one"
            )
    if not named:
        if len(files) != len(stems):
            raise IsptuneError(
                f"{folder}: holds {len(files)} captures besides the charts', for {len(stems)} patterns; "
                f"name each as its pattern ({stems[0]}, {stems[1]}, ...) to learn which is missing"
            )
        return dict(zip(stems, files, strict=True))
    if missing := [stem for stem in stems if stem not in named]:
        raise IsptuneError(f"{folder}: the capture of {', '.join(missing)} is missing")
    return named


def _split_of(path: Path) -> Split | None:
    return next((split for split in SPLITS if f"chart-{split}" in path.stem.casefold()), None)


def _preview(sample: Sample) -> Image:
    """The target with its regions drawn in, dimmed where it is masked."""
    assert sample.target is not None and sample.mask is not None
    shown = fit_within(np.where(sample.mask[..., None], sample.target, np.float32(0.2)), 1e6)
    shapes = sample.labels["wedges"] + [patch["outline"] for patch in sample.labels["patches"]]
    shapes += [[[x, y], [x + w, y], [x + w, y + h], [x, y + h]] for x, y, w, h in sample.labels["detail"]]
    mapping = scaling(sample.mask.shape, shown.shape)
    lines = [np.rint(project(mapping, np.array(shape, float))).astype(np.int32) for shape in shapes]
    return np.asarray(cv2.polylines(shown, lines, True, (1, 0, 1)), np.float32)


def _write_map(path: Path, maps: Sequence[ScreenMap]) -> None:
    screen = np.zeros(maps[0].valid.shape, np.uint8)
    positions = np.full((*screen.shape, 2), np.nan, np.float32)
    for number, each in enumerate(maps, 1):
        screen[each.valid] = number
        np.copyto(positions, each.positions, where=each.valid[..., None])
    np.savez(path, positions=positions, screen=screen)


def _write_shot(folder: Path, source: Path, sample: Sample) -> dict[str, Any]:
    assert sample.target is not None and sample.mask is not None
    place = folder / source.stem
    write_image(place / TARGET, sample.target)
    write_image(place / MASK, sample.mask, bits=8)
    write_image(place / PREVIEW, _preview(sample))
    shutil.copyfile(source, place / f"capture{source.suffix}")
    raw = sample.capture.raw
    return {
        "name": source.stem,
        "split": _split_of(source),
        "capture": f"capture{source.suffix}",
        "iso": raw and raw.iso,
        "labels": sample.labels,
    }


def _move_in(staged: Path, out: Path, earlier: list[dict[str, Any]]) -> None:
    """Replace the `earlier` shots' files by those in `staged`. Any other file in `out` is the user's."""
    for shot in earlier:
        for name in shot["capture"], TARGET, MASK, PREVIEW:
            (out / shot["name"] / name).unlink(missing_ok=True)
        with suppress(OSError):
            (out / shot["name"]).rmdir()
    for path in filter(Path.is_file, sorted(staged.rglob("*"))):
        place = out / path.relative_to(staged)
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, place)


def calibrate(
    chart: Path,
    captures: Path,
    out: Path,
    layout: RawLayout | None = None,
    colors: Path | None = None,
    keep_shading: bool = False,
) -> dict[str, Any]:
    """Write the map, and a target and a mask for each capture of a chart, to `out`. Give its index."""
    session, files = read_session(chart), pictures_in(captures)
    if any(
        out.resolve() in (path.resolve(), *path.resolve().parents)
        for path in (chart, captures, colors or chart)
    ):
        raise IsptuneError(f"{out}: holds the chart, the captures or the colours; choose a folder of its own")
    earlier = []
    if (out / INDEX).is_file():
        earlier = read_versioned(out / INDEX, VERSION, "choose a new folder")["shots"]
    elif out.exists() and any(out.iterdir()):
        raise IsptuneError(
            f"{out}: holds other files; choose a new folder, or one with an earlier calibration"
        )
    shots = [path for path in files if _split_of(path)]
    if len({path.stem.casefold() for path in shots}) < len(shots):
        raise IsptuneError(f"{captures}: two captures of a chart have one name; keep one of each")
    if not any(_split_of(path) == "train" for path in shots):
        raise IsptuneError(f"{captures}: the capture of chart-train is missing; its name must contain that")
    patterns = _pattern_files(session, captures, [path for path in files if path not in shots])
    for path in *shots, *patterns.values():
        check_capture(path, layout)
    displays = read_displays(colors, len(session.sizes)) if colors else [Display()] * len(session.sizes)

    def source(screen: int, name: str) -> tuple[Capture, str]:
        path = patterns[session.stem(screen, name)]
        return read_capture(path, layout), str(path)

    maps = session.decode(source)
    screens = [Screen(*pair) for pair in zip(maps, displays, strict=True)]
    index: dict[str, Any] = {
        "version": VERSION,
        "layout": layout and layout.model_dump(exclude_defaults=True),
        "coverage": [float(each.valid.mean()) for each in maps],
        "shots": [],
    }
    with TemporaryDirectory() as staged:
        for path in shots:
            charts = session.charts[_split_of(path) or "train"]
            sample = chart_sample(read_capture(path, layout), str(path), charts, screens, keep_shading)
            index["shots"].append(_write_shot(Path(staged), path, sample))
        _write_map(Path(staged, "map.npz"), maps)
        _move_in(Path(staged), out, earlier)
    write_json(out / INDEX, index)
    return index
