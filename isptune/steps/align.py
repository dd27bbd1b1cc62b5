"""The `align` step: targets that are computed, from another camera's pictures or by MetaISP."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from isptune.capture import Sample
from isptune.datasets.base import Item
from isptune.errors import IsptuneError
from isptune.io.files import read_json, replacing, write_json
from isptune.job.data import DataOptions
from isptune.progress import progress
from isptune.registry import resolve
from isptune.steps.run import Run

ALIGN = "isptune.alignment.pairs:align_sample"
DEVELOP = "isptune.metaisp.develop:develop"


def _with_target(sample: Sample, data: DataOptions) -> Sample:
    if data.look:
        target = resolve(DEVELOP)(sample.capture, data.look.model, data.look.name)
        return replace(sample, target=target, mask=None)
    return resolve(ALIGN)(sample, data.align)


def _made(data: DataOptions, left_out: list[dict[str, str]]) -> Iterator[Sample]:
    refused = resolve("isptune.alignment:AlignmentError")
    items = data.dataset.items()
    with progress("align", len(items), "pair") as bar:
        for item in items:
            try:
                yield replace(_with_target(item.load(), data), name=item.name)
            except refused as error:
                left_out.append({"name": item.name, "cause": str(error)})
            bar.update()
    if len(left_out) == len(items):
        raise IsptuneError(f"no pair could be aligned; {left_out[0]['name']}: {left_out[0]['cause']}")


def align(run: Run) -> None:
    """Write aligned/, with the pairs that were left out and why."""
    data = run.job.data
    left_out: list[dict[str, str]] = []
    with replacing(run.folder / "aligned") as partial_folder:
        if data.align or data.look:
            from isptune.datasets.store import write_store

            write_store(partial_folder / "pairs.zarr", _made(data, left_out))
        write_json(partial_folder / "left_out.json", left_out)


def left_out(folder: Path) -> list[dict[str, str]]:
    return read_json(folder / "aligned" / "left_out.json")


def usable_items(data: DataOptions, folder: Path) -> list[Item]:
    """The dataset's examples, with the computed targets where there are any."""
    items = data.dataset.items()
    if not (data.align or data.look):
        return items
    from isptune.datasets.store import Store

    store = Store(folder / "aligned" / "pairs.zarr")
    missing = {entry["name"] for entry in left_out(folder)}
    kept = [item for item in items if item.name not in missing]
    return [replace(item, load=partial(store.__getitem__, number)) for number, item in enumerate(kept)]
