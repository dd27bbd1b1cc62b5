"""A run as the page sees it: its frames, each with its tuned setting, and its ISP if that is at hand."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from isptune.checks.setup import Setup
from isptune.checks.states import tuning_samples
from isptune.config.parameter import Params
from isptune.digest import digest
from isptune.errors import IsptuneError, TrialError
from isptune.evaluation.heldout import HeldOut, fixed
from isptune.explore.crops import Crops
from isptune.explore.frames import Frame, Listed, listed_frames, renders_of
from isptune.job.run import Run
from isptune.objectives.objective import Objective
from isptune.preview.preview import Preview
from isptune.renders.renderer import Request
from isptune.report import parameters
from isptune.report.words import label, value
from isptune.results import EVALUATION, read_evaluation
from isptune.search.gain_table import blend, options_of
from isptune.search.result import SEARCH, read_search
from isptune.search.stored import EXPLORED, StoredRun


def edition(folder: Path) -> str:
    """It changes when the folder is tuned again."""
    results = (folder / name for name in (SEARCH, EVALUATION, "details"))
    return digest([path.exists() and path.stat().st_mtime_ns for path in results])


class Explorer:
    """Reads a run without its lock, so that one that is being tuned goes on undisturbed."""

    def __init__(self, folder: Path, job: Path | None = None) -> None:
        self.folder, self.job, self.edition = folder, job, edition(folder)
        self.stored = StoredRun(folder)
        self.space = self.stored.run(job).space if job else self.stored.space
        if not (renders := self.stored.renders()):
            raise IsptuneError(f"{folder}: it holds no pictures of closed-loop trials to blend")
        if renders[0].params.keys() != self.space.defaults.keys():
            raise IsptuneError(f"{job}: its parameters are not those of {folder}")
        search = read_search(folder) if (folder / SEARCH).exists() else None
        self.search = search if search and self._rendered(search.params) else None
        """None until the run has finished."""
        self.best = self.search.params if self.search else self._best_so_far()
        evaluation = read_evaluation(folder) if (folder / EVALUATION).exists() else {"parameters": []}
        evaluated = self.search and self.best == {r["name"]: r["tuned"] for r in evaluation["parameters"]}
        self.table: Any = evaluation["table"] if evaluated else None
        self._knots = self._crops_at_knots() if self.table else {}
        self._open()
        self.frames = listed_frames(self._held, evaluation) if evaluated else []
        self.frames.append(Listed("Tuning crops", "tuned on"))
        self.order = [row["name"] for row in parameters.rows(evaluation)] if evaluated else [*self.best]

    def _open(self) -> None:
        """Read the renders as they are now. One frame is in memory at a time."""
        self.stored, self._held = StoredRun(self.folder), None
        self.crops, self.shown = lru_cache(2)(self._crops), lru_cache(1)(self._shown)
        with suppress(IsptuneError):
            if self.search and self.search.profile.state:
                without_rig = replace(self.stored.run(self.job), driven=True)
                held = HeldOut(without_rig, self.search.profile, self.folder / EXPLORED)
                held.unscored()  # The job's data must still be there.
                self._held = held

    def _rendered(self, params: Params) -> list[int]:
        """The positions of the tuning crops that have been rendered at a setting."""
        return [n for n, view in enumerate(self.stored.views) if not self.stored.cache.lacks(params, [view])]

    def _crops_at_knots(self) -> dict[int, list[int]]:
        """For each knot that has any, the positions of the crops that it was tuned on."""
        table, samples = options_of(self.table), self.stored.samples
        each = (
            [n for n in self._rendered(params) if table.nearest(samples[n].columns) == knot]
            for knot, params in zip(table.knots, self.table["settings"], strict=True)
        )
        return {number: positions for number, positions in enumerate(each) if positions}

    def _best_so_far(self) -> Params:
        goal = self.stored.goal
        objective = Objective(goal.objective, self.stored.samples, goal.metrics, goal.limits)
        return min(self.stored.renders(), key=lambda render: objective(render.images()).rank).params

    def _tuned(self, columns: dict[str, float]) -> Params:
        table = self.table
        return blend(self.space, options_of(table), table["settings"], columns) if table else self.best

    def gain(self, frame: Frame) -> str:
        """What selects a frame's setting in a gain table, such as `ISO 400`."""
        column = self.table and self.table["column"]
        return f"{label(column)} {value(float(frame.columns[column]))}" if column in frame.columns else ""

    def crops_for(self, frame: Frame) -> Crops:
        """In a gain table, those of the knot that is nearest to the frame's gain."""
        place = options_of(self.table).place(frame.columns) if self.gain(frame) else 0
        return self.crops(min(self._knots, key=lambda knot: abs(knot - place), default=None))

    def _crops(self, knot: int | None) -> Crops:
        best = self.best if knot is None else self.table["settings"][knot]
        return Crops(self.stored, self.space, best, None if knot is None else self._knots[knot])

    def _shown(self, number: int) -> tuple[Frame, Preview]:
        self.shown.cache_clear()  # The next frame needs the memory.
        if number == len(self.frames) - 1:
            crops = self.crops(knot := min(self._knots, default=None))
            columns = {} if knot is None else {self.table["column"]: self.table["knots"][knot]}
            frame = Frame(crops.samples, crops.renders, crops.preview.best, columns)
        else:
            sides = {"default": fixed(self.space.defaults), "tuned": self._tuned}
            search = self.search and replace(self.search, table=self.table)
            frame = self.frames[number].frame(self._held, search, self.folder, sides)
        return frame, frame.preview(self.crops_for(frame).preview.proxy, self.space)

    def run(self) -> Run:
        """The run with its ISP, if that is at hand and is the one that made the trials."""
        if not self.search:
            raise IsptuneError("the run has not finished, and the ISP may be in use")
        try:
            run = self.stored.run(self.job)
        except IsptuneError as error:
            raise IsptuneError(f"{error}; --job names the job file") from None
        if not (run.job.isp.builtin or run.job.isp.python or run.job.isp.command):
            raise IsptuneError("this run's ISP is driven by ask and tell")
        if self.search.profile.isp != run.identity().digest:
            raise IsptuneError("the ISP is not known to be as it was when it was tuned; run the job again")
        return run

    def render(self, params: Params, number: int) -> None:
        """Render a setting on a frame and on the crops, once the ISP has given a known picture again."""
        with self.run() as run:
            assert self.search
            held = HeldOut(run, profile := self.search.profile, self.folder / EXPLORED)
            samples = tuning_samples(held.tuning, profile)
            each = [Setup(profile, samples, replace(held.renderer, exact=False), held.watch).renders]
            if each[0].views != self.stored.views:
                raise IsptuneError("the job is not as it was when the trials were made")
            if picture := self.frames[number].picture:
                each.append(renders_of(held, picture(held)))
            try:
                if held.watch:
                    held.watch.repeat([0], strict=True)
                for renders in each:
                    renders.ensure([Request(params, renders.all)], "render", lambda error: error)
            except TrialError as error:
                raise IsptuneError(f"the ISP fails: {error}") from None
        self._open()
