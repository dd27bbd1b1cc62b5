"""The `align` stage: targets that are computed, from another camera's pictures, by MetaISP or by the ISP."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from isptune.capture import Capture, Sample
from isptune.errors import IsptuneError
from isptune.io.files import replacing, write_json
from isptune.job.data import DataOptions
from isptune.job.run import Run
from isptune.progress import progress
from isptune.regions.examples import ALIGNED
from isptune.registry import resolve

NO_CAPTURE = Capture(np.empty((0, 0), np.float32))
"""Only targets and masks are stored. The captures stay in the user's files."""


def _with_target(sample: Sample, data: DataOptions) -> Sample:
    if data.look:
        target = resolve("isptune.metaisp.develop:develop")(sample.capture, data.look.model, data.look.name)
        return replace(sample, target=target, mask=None)
    return resolve("isptune.alignment.pairs:align_sample")(sample, data.align, keep_small=True)


def _targets(data: DataOptions, refusals: list[dict[str, str]]) -> Iterator[Sample]:
    refused = resolve("isptune.alignment:AlignmentError")
    items = data.dataset.items()
    with progress("align", len(items), "pair") as bar:
        for item in items:
            try:
                made = _with_target(item.load(), data)
                yield Sample(NO_CAPTURE, made.target, made.mask, name=item.name)
            except refused as error:
                refusals.append({"name": item.name, "cause": str(error)})
            bar.update()
    if len(refusals) == len(items):
        raise IsptuneError(f"no pair could be aligned; {refusals[0]['name']}: {refusals[0]['cause']}")


def align(run: Run) -> None:
    """Write aligned/, with the pairs that were left out and why."""
    data = run.job.data
    if data.dataset.rendered and not data.look:
        from isptune.checks.own_targets import render_targets

        render_targets(run)
        write_json(run.folder / ALIGNED / "left_out.json", [])
        return
    refusals: list[dict[str, str]] = []
    with replacing(run.folder / ALIGNED) as partial_folder:
        if data.align or data.look:
            from isptune.datasets.store import write_store

            write_store(partial_folder / "pairs.zarr", _targets(data, refusals))
        write_json(partial_folder / "left_out.json", refusals)
