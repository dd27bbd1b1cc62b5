"""Captures with no target, rendered before and after tuning and checked for side effects."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from isptune.capture import Capture, Image, Sample
from isptune.datasets.base import Item
from isptune.digest import digest_capture
from isptune.objectives.side_effects import side_effects
from isptune.rig.renders import Renders, Request
from isptune.steps.heldout import Setting
from isptune.steps.pictures import write_pictures
from isptune.steps.preview_files import preview_items
from isptune.steps.run import Run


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


def preview_effects(run: Run, default: Image, tuned: Image) -> list[str]:
    asked = [*run.job.objective, *run.job.limits]
    return [effect.words for effect in side_effects(default, tuned, Sample(Capture(default), None), asked)]


def preview_rows(
    run: Run, settings: Mapping[str, Setting], details: Path, notes: list[str]
) -> list[dict[str, Any]]:
    rendered = preview_renders(run, {side: settings[side] for side in ("default", "tuned")}, notes)
    return [
        {
            "name": name,
            "effects": preview_effects(run, **images),
            "pictures": write_pictures(details, f"preview-{number}", images, turn),
        }
        for number, (name, images, turn) in enumerate(rendered)
    ]
