"""Captures with no target, rendered before and after tuning and checked for side effects."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from isptune.capture import Image, Sample
from isptune.datasets.base import Item
from isptune.digest import digest_capture
from isptune.errors import IsptuneError
from isptune.io.folders import pictures_in
from isptune.io.rawfile import RawLayout, check_capture, is_raw_file, read_capture
from isptune.job.tuning import Job
from isptune.objectives.side_effects import side_effects
from isptune.rig.renders import Renders, Request
from isptune.steps.heldout import Setting
from isptune.steps.pictures import write_pictures
from isptune.steps.run import Run

MOST_PREVIEWS = 200


def _load(path: Path, layout: RawLayout | None) -> Sample:
    return Sample(read_capture(path, layout), None)


def preview_items(job: Job) -> list[Item]:
    """The job's `previews`, or else the dataset's. A RAW file is read with the dataset's `raw` section."""
    if job.previews is None:
        return job.data.dataset.previews()
    items = []
    for named in job.previews:
        if not (paths := [named] if named.is_file() else pictures_in(named) if named.is_dir() else []):
            raise IsptuneError(
                f"previews: {named}: {'it holds no pictures' if named.exists() else 'not found'}"
            )
        for path in paths:
            layout = getattr(job.data.dataset, "raw", None)
            layout = (
                layout if isinstance(layout, RawLayout) and (is_raw_file(path) or layout.pattern) else None
            )
            check_capture(path, layout)
            items.append(
                Item(
                    path.name if len(job.previews) == 1 else f"{path.parent.name}/{path.name}",
                    path.stem,
                    partial(_load, path, layout),
                    (path,),
                )
            )
    if len(items) > MOST_PREVIEWS:
        raise IsptuneError(f"previews: {len(items)} pictures are more than the limit of {MOST_PREVIEWS}")
    return items


def _columns(run: Run, item: Item, sample: Sample) -> dict[str, float]:
    """What a gain table looks up. A preview that lacks the column is rendered at the first knot."""
    table, raw = run.job.table, sample.capture.raw
    first = {table.column: table.knots[0]} if table else {}
    return first | ({"iso": raw.iso} if raw and raw.iso else {}) | item.columns


def preview_renders(
    run: Run, settings: Mapping[str, Setting], notes: list[str]
) -> Iterator[tuple[str, dict[str, Image], int]]:
    """Each preview's name, its picture at every setting, and its orientation. One is in memory at a time.

    One that the ISP fails on is left out, with a sentence in `notes`.
    """
    for item in preview_items(run.job):
        sample = run.frames.load(item)
        sample = replace(sample, target=None, mask=None, name=item.name, columns=_columns(run, item, sample))
        renders = Renders(run.journal("heldout", digest_capture(sample.capture), "preview"), [sample])
        requests = {side: Request(setting(sample.columns), [0]) for side, setting in settings.items()}
        renders.ensure(run.rig, requests.values(), f"preview {item.name}")
        errors = {side: renders.journal.records[renders.number(one)].error for side, one in requests.items()}
        if failed := [
            f"at the {side} setting: {error.splitlines()[0]}" for side, error in errors.items() if error
        ]:
            notes.append(f"The ISP fails on the preview {item.name} {failed[0]}")
            continue
        images = {side: renders.images(request)[0] for side, request in requests.items()}
        yield item.name, images, sample.capture.raw.orientation if sample.capture.raw else 1


def preview_rows(
    run: Run, settings: Mapping[str, Setting], details: Path, notes: list[str]
) -> list[dict[str, Any]]:
    rendered = preview_renders(run, {side: settings[side] for side in ("default", "tuned")}, notes)
    return [
        {
            "name": name,
            "effects": side_effects(**images),
            "pictures": write_pictures(details, f"preview-{number}", images, turn),
        }
        for number, (name, images, turn) in enumerate(rendered)
    ]
