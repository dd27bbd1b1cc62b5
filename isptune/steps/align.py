"""The `align` step: targets that are computed, from another camera's pictures, by MetaISP or by the ISP."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from isptune.capture import Capture, Sample
from isptune.datasets.base import Item
from isptune.digest import digest_capture
from isptune.errors import IsptuneError
from isptune.io.files import read_json, replacing, write_json
from isptune.job.data import DataOptions
from isptune.progress import progress
from isptune.registry import resolve
from isptune.rig.journal import Journal
from isptune.steps.run import Run

FOLDER = "aligned"
NO_CAPTURE = Capture(np.empty((0, 0), np.float32))


def _with_target(sample: Sample, data: DataOptions) -> Sample:
    if data.look:
        target = resolve("isptune.metaisp.develop:develop")(sample.capture, data.look.model, data.look.name)
        return replace(sample, target=target, mask=None)
    return resolve("isptune.alignment.pairs:align_sample")(sample, data.align, keep_small=True)


def _targets(data: DataOptions, left_out: list[dict[str, str]]) -> Iterator[Sample]:
    """Each pair's new target and mask. Its capture stays in the user's file."""
    refused = resolve("isptune.alignment:AlignmentError")
    items = data.dataset.items()
    with progress("align", len(items), "pair") as bar:
        for item in items:
            try:
                made = _with_target(item.load(), data)
                yield Sample(NO_CAPTURE, made.target, made.mask, name=item.name)
            except refused as error:
                left_out.append({"name": item.name, "cause": str(error)})
            bar.update()
    if len(left_out) == len(items):
        raise IsptuneError(f"no pair could be aligned; {left_out[0]['name']}: {left_out[0]['cause']}")


def _render_targets(run: Run) -> None:
    """Render each clean capture once, into a journal of its own, so that a new file costs one call."""
    from isptune.rig.renders import Renders, Request, failed_at_start

    if run.job.isp.input_format == "original":
        raise IsptuneError(
            f"{run.source}: isp.input_format: no file holds the noise of data.{run.job.data.kind}; choose dng"
        )
    items = run.job.data.dataset.items()
    request, journals = Request(run.space.defaults, [0]), {}
    with progress("render clean files", len({item.input for item in items}), "file") as bar:
        for item in items:
            if item.clean and item.input not in journals:
                clean = item.clean()
                journal = run.journal(FOLDER, digest_capture(clean), request.params)
                Renders(journal, [Sample(clean, None)]).ensure(run.rig, [request], "render", failed_at_start)
                journals[item.input] = journal.path
                bar.update()
    for stale in {*(run.folder / FOLDER).glob("*.journal")} - {*journals.values()}:
        stale.unlink()
    write_json(run.folder / FOLDER / "targets.json", {item.name: journals[item.input].name for item in items})
    write_json(run.folder / FOLDER / "left_out.json", [])


def align(run: Run) -> None:
    """Write aligned/, with the pairs that were left out and why."""
    data = run.job.data
    if data.dataset.rendered and not data.look:
        _render_targets(run)
        return
    left_out: list[dict[str, str]] = []
    with replacing(run.folder / FOLDER) as partial_folder:
        if data.align or data.look:
            from isptune.datasets.store import write_store

            write_store(partial_folder / "pairs.zarr", _targets(data, left_out))
        write_json(partial_folder / "left_out.json", left_out)


def left_out(folder: Path) -> list[dict[str, str]]:
    return read_json(folder / FOLDER / "left_out.json")


def _rendered(journal: Path) -> Sample:
    return Sample(NO_CAPTURE, Journal(journal).image(0, 0))


def _retargeted(item: Item, computed: Callable[[], Sample]) -> Item:
    def load() -> Sample:
        made = computed()
        return replace(item.load(), target=made.target, mask=made.mask)

    return replace(item, load=load)


def usable_items(data: DataOptions, folder: Path) -> list[Item]:
    """The dataset's examples, with the computed targets where there are any."""
    items = data.dataset.items()
    if data.dataset.rendered and not data.look:
        journals = read_json(folder / FOLDER / "targets.json")
        return [
            _retargeted(item, partial(_rendered, folder / FOLDER / journals[item.name])) for item in items
        ]
    if not (data.align or data.look):
        return items
    from isptune.datasets.store import Store

    store = Store(folder / FOLDER / "pairs.zarr")
    missing = {entry["name"] for entry in left_out(folder)}
    kept = [item for item in items if item.name not in missing]
    return [_retargeted(item, partial(store.__getitem__, number)) for number, item in enumerate(kept)]
