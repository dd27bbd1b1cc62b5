"""The `align` step: targets that are computed, from another camera's pictures, by MetaISP or by the ISP."""

from collections.abc import Iterator
from dataclasses import replace

from isptune.capture import Sample
from isptune.digest import digest_capture
from isptune.errors import IsptuneError
from isptune.io.files import replacing, write_json
from isptune.isps.build import shipped
from isptune.job.data import DataOptions
from isptune.progress import progress
from isptune.registry import resolve
from isptune.rig.findings import Delay
from isptune.rig.journal import Journal
from isptune.steps.computed import FOLDER, NO_CAPTURE
from isptune.steps.run import Run

SETTLING_FRAMES = 3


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


def _render_targets(run: Run) -> None:
    """Render each clean capture once, into a journal of its own, so that a new file costs one call."""
    from isptune.rig.renders import Renders, Request, failed_at_start

    if run.job.isp.input_format == "original":
        raise IsptuneError(
            f"{run.source}: isp.input_format: no file holds the noise of data.{run.job.data.kind}; choose dng"
        )
    rig = run.rig
    if rig:  # The checks need these targets, so nothing is known yet of how late a setting shows.
        rig.delay = Delay(0 if shipped(run.job.isp) else SETTLING_FRAMES)
        rig.watch = lambda _: None  # A watched rig takes a blank or a stale frame again.
    items = run.job.data.dataset.items()
    request, journals = Request(run.space.defaults, [0]), {}
    with progress("render clean files", len({item.input for item in items}), "file") as bar:
        for item in items:
            if item.clean and item.input not in journals:
                clean = item.clean()
                journal = Journal(run.journal_path(FOLDER, "", digest_capture(clean), request.params))
                Renders(journal, [Sample(clean, None)]).ensure(rig, [request], "render", failed_at_start)
                journals[item.input] = journal.path
                if rig and rig.calls:
                    rig.delay = Delay()
                bar.update()
    run.adopt(run.findings)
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
    refusals: list[dict[str, str]] = []
    with replacing(run.folder / FOLDER) as partial_folder:
        if data.align or data.look:
            from isptune.datasets.store import write_store

            write_store(partial_folder / "pairs.zarr", _targets(data, refusals))
        write_json(partial_folder / "left_out.json", refusals)
