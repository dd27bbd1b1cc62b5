"""A gain table knot by knot, on the held-out pictures nearest to each. A knot that loses keeps the start."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from isptune.config.parameter import Params
from isptune.evaluation.comparison import LOSS, Comparison, compare_settings
from isptune.evaluation.decision import NEGLIGIBLE
from isptune.evaluation.heldout import HeldOut, settings_of
from isptune.job.file_table import own_settings, shared_names
from isptune.job.run import Run
from isptune.job.tuning import TableOptions
from isptune.objectives.objective import TINY
from isptune.report.words import label, listed
from isptune.search.result import Search


def at_knots(table: TableOptions, comparison: Comparison) -> list[NDArray[np.bool_]]:
    """For each knot, which of the pictures are nearest to it."""
    nearest = np.array([table.nearest(frame.columns) for frame in comparison.pictures])
    return [nearest == knot for knot in table.knots]


def _retreat(run: Run, table: TableOptions, settings: list[Params], comparison: Comparison) -> list[Params]:
    """Each knot that loses goes back to the start. If one has already, so do the values that all share."""
    before, after = (comparison.settings[side].by_picture[LOSS] + TINY for side in ("default", "tuned"))
    ratios, starts = np.nan_to_num(np.log(after / before)), own_settings(run)
    losing = [own.any() and ratios[own].mean() > NEGLIGIBLE for own in at_knots(table, comparison)]
    for source in settings, starts:
        shared = {name: source[0][name] for name in shared_names(run)}
        back = [(starts if lost else settings)[knot] | shared for knot, lost in enumerate(losing)]
        broken = any(run.space.broken(one) for one in back if one not in starts)
        if any(losing) and back != settings and not broken:
            return back
    return settings


def judged(held: HeldOut, search: Search) -> tuple[Search, Comparison]:
    """A search's comparison, with its table as it is to be shipped. No limit is given up for a knot."""
    run = held.run
    comparison = compare_settings(held, settings_of(run, search), run.job, search.readings)
    while search.table and run.job.table:
        settings = search.table["settings"]
        if (back := _retreat(run, run.job.table, settings, comparison)) == settings:
            break
        knots = [f"{k:g}" for k, a, b in zip(search.table["knots"], back, settings, strict=True) if a != b]
        where = f"{label(search.table['column'])} {listed(knots)}"
        note = f"At {where}, values that lost on held-out pictures went back to the start."
        failing = [reading for reading in search.readings["default"] if not reading.passed]
        readings = search.readings | {"tuned": search.readings["tuned"] + failing}
        other = replace(search, table=search.table | {"settings": back}, notes=[*search.notes, note])
        again = compare_settings(held, settings_of(run, other), run.job, readings)
        missed, missing = (
            sum(not r.passed for r in c.settings["tuned"].readings) for c in (comparison, again)
        )
        if missing > missed:
            break
        search, comparison = other, again
    return search, comparison
