"""Targets that are the ISP's own pictures of clean captures, at its starting values.

Each capture has a journal of its own, so that a new file costs one call.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

from isptune.capture import Sample
from isptune.digest import digest_capture
from isptune.errors import IsptuneError, TrialError
from isptune.io.files import write_json
from isptune.isps.build import shipped
from isptune.progress import progress
from isptune.rig.findings import Delay
from isptune.rig.journal import Journal
from isptune.rig.probe import Probe
from isptune.rig.renders import Renders, Request, failed_at_start
from isptune.rig.signature import NO_NOISE, differ, signature
from isptune.steps.computed import FOLDER
from isptune.steps.run import Run

SETTLING = Delay(frames=3)
"""The checks need these targets, so nothing is known yet of how late a setting shows."""


def _captures(run: Run) -> Iterator[tuple[list[str], Sample, Journal]]:
    """Each clean capture, with the names of the examples whose target it gives, and its journal."""
    for _, group in groupby(run.job.data.dataset.items(), lambda item: item.input):
        items = list(group)
        assert items[0].clean
        clean = items[0].clean()
        path = run.journal_path(FOLDER, "", digest_capture(clean), run.space.defaults)
        yield [item.name for item in items], Sample(clean, None), Journal(path, exact=False)


def _discard(run: Run, kept: set[str]) -> None:
    for path in list((run.folder / FOLDER).glob("*.journal")):
        if path.name not in kept:
            path.unlink()


def discard_outdated_targets(run: Run) -> bool:
    """Render one stored target again. If the ISP now gives another picture, discard them all and say so."""
    if shipped(run.job.isp) or not (run.rig and any((run.folder / FOLDER).glob("*.journal"))):
        return False
    stored = next(((clean, journal) for _, clean, journal in _captures(run) if journal.records), None)
    if stored is None:
        return False
    (clean, journal), probe = stored, Probe(run.rig)
    with suppress(TrialError):  # With the rig away, a finished run can still be read.
        if differ(
            [signature(journal.images(0))],
            lambda: signature(probe.images(run.space.defaults, [clean], SETTLING)),
            NO_NOISE,
        ):
            _discard(run, kept=set())
            return True
    return False


def render_targets(run: Run) -> None:
    """Render the targets that are missing or outdated, and list each example's journal in targets.json."""
    if run.job.isp.input_format == "original":
        raise IsptuneError(
            f"{run.source}: isp.input_format: no file holds the noise of data.{run.job.data.kind}; choose dng"
        )
    discard_outdated_targets(run)
    if rig := run.rig:
        rig.watch = lambda _: None  # A watched rig takes a blank or a stale frame again.
    journals: dict[str, str] = {}
    with progress("render clean files", len(run.job.data.dataset.items()), "target") as bar:
        for names, clean, journal in _captures(run):
            if rig:
                rig.delay = Delay() if rig.calls or shipped(run.job.isp) else SETTLING
            Renders(journal, [clean]).ensure(
                rig, [Request(run.space.defaults, [0])], "render", failed_at_start
            )
            journals |= dict.fromkeys(names, journal.path.name)
            bar.update(len(names))
    run.adopt(run.findings)
    _discard(run, kept={*journals.values()})
    write_json(run.folder / FOLDER / "targets.json", journals)
    write_json(run.folder / FOLDER / "left_out.json", [])
