"""The `align` step: targets that are computed, from another camera's pictures, by MetaISP or by the ISP."""

from collections.abc import Iterator
from dataclasses import replace

from isptune.capture import Sample
from isptune.errors import IsptuneError
from isptune.io.files import replacing, write_json
from isptune.job.data import DataOptions
from isptune.progress import progress
from isptune.registry import resolve
from isptune.steps.computed import FOLDER, NO_CAPTURE
from isptune.steps.run import Run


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
        from isptune.steps.clean import render_targets

        render_targets(run)
        return
    refusals: list[dict[str, str]] = []
    with replacing(run.folder / FOLDER) as partial_folder:
        if data.align or data.look:
            from isptune.datasets.store import write_store

            write_store(partial_folder / "pairs.zarr", _targets(data, refusals))
        write_json(partial_folder / "left_out.json", refusals)
