"""Targets that are the ISP's own pictures of clean captures, at its starting values.

Each capture has a journal of its own, so that a new file costs one call.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby

from isptune.capture import Sample
from isptune.checks.probe import Probe
from isptune.checks.signature import NO_NOISE, differ, signature
from isptune.digest import digest, digest_capture
from isptune.errors import IsptuneError, TrialError
from isptune.io.files import write_json
from isptune.job.run import Run
from isptune.progress import progress
from isptune.regions.examples import ALIGNED
from isptune.renders.compression import rounded
from isptune.renders.journal import Journal, Record
from isptune.renders.renderer import failed_at_start
from isptune.rig.manual import MissingRender
from isptune.rig.rig import Rendered
from isptune.rig.worker import NO_DELAY, Delay

SETTLING = Delay(frames=3)
"""The checks need these targets, so nothing is known yet of how late a setting shows."""


def _captures(run: Run) -> Iterator[tuple[list[str], Sample, Journal]]:
    """Each clean capture, with the names of the examples whose target it gives, and its journal."""
    isp = run.identity().digest
    for _, group in groupby(run.items, lambda item: item.input):
        items = list(group)
        assert items[0].clean
        clean = items[0].clean()
        path = run.folder / ALIGNED / f"{digest(isp, digest_capture(clean), run.space.defaults)}.journal"
        yield [item.name for item in items], Sample(clean, None), Journal(path)


def _discard(run: Run, kept: set[str]) -> None:
    for path in list((run.folder / ALIGNED).glob("*.journal")):
        if path.name not in kept:
            path.unlink()


def are_outdated(run: Run) -> bool:
    """Render one stored target again, and say whether the ISP now gives another picture."""
    if run.traits.trusted or not (run.rig and any((run.folder / ALIGNED).glob("*.journal"))):
        return False
    for _, clean, journal in _captures(run):
        if journal.records:
            fresh = partial(Probe(run.rig, SETTLING).signature, run.space.defaults, [clean])
            with suppress(TrialError):  # With the rig away, a finished run can still be read.
                return differ([signature(journal.images(0))], fresh, NO_NOISE)
            break
    return False


def _keep(run: Run, journal: Journal, rendered: Rendered) -> None:
    if rendered.error:
        raise failed_at_start(rendered.error)
    journal.append(Record(run.space.defaults, rendered.seconds), [*map(rounded, rendered.images)])


def render_targets(run: Run) -> None:
    """Render the targets that are missing or outdated, and list each example's journal in targets.json."""
    if run.traits.original:
        raise IsptuneError(
            f"{run.source}: isp.input_format: no file holds the noise of data.{run.job.data.kind}; choose dng"
        )
    if are_outdated(run):
        _discard(run, kept=set())
    rig, defaults, journals = run.rig, run.space.defaults, dict[str, str]()
    with progress("render clean files", len(run.items), "target") as bar:
        for names, clean, journal in _captures(run):
            if not journal.records:
                if rig is None:
                    raise MissingRender(defaults, [clean], partial(_keep, run, journal))
                delay = NO_DELAY if rig.calls or run.traits.trusted else SETTLING
                _keep(run, journal, rig.render(defaults, [clean], delay, retake=True))
            journals |= dict.fromkeys(names, journal.path.name)
            bar.update(len(names))
    _discard(run, kept={*journals.values()})
    write_json(run.folder / ALIGNED / "targets.json", journals)
