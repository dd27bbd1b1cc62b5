"""What the page can ask of a run. It sends only values of the run's parameters, and they are checked."""

from collections.abc import Mapping
from functools import cached_property
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isptune.api.previews import Previews
from isptune.capture import Image, Sample
from isptune.checks.session import Checks
from isptune.config.parameter import Params
from isptune.config.yamlfile import yaml_text
from isptune.errors import IsptuneError
from isptune.explore import sliders
from isptune.explore.frames import held_out_frames
from isptune.explore.scores import Scores
from isptune.explore.sheets import lay_out
from isptune.job.run import Run
from isptune.objectives.objective import Objective
from isptune.preview.looks import LOOKS, Meter, Steering, unmet
from isptune.preview.preview import Prediction, Preview
from isptune.regions.frames import Frames
from isptune.renders.renderer import Request
from isptune.search.effects import learned, stored_effects
from isptune.search.result import SEARCH, read_search
from isptune.search.stored import EXPLORED, StoredRun


def _failure(error: Exception) -> IsptuneError:
    return IsptuneError(f"the ISP fails at this setting: {error}")


class Explorer:
    """Reads a run without its lock, so that one that is being tuned goes on undisturbed."""

    def __init__(self, folder: Path, job: Path | None = None) -> None:
        self.stored, self._job = StoredRun(folder), job
        self.space = self.stored.run(job).space if job else self.stored.space
        self.samples: list[Sample] = self.stored.samples
        self.finished, self.best = self._best()
        self._learning, self._rendering = Lock(), Lock()
        self._isp_confirmed = False
        self._steering: Steering | None = None
        self.preview = self._learned()
        turns = [sample.capture.raw.orientation if sample.capture.raw else 1 for sample in self.samples]
        self.sheets = lay_out(self.preview.whole, turns)
        self.preview.hold(self.sheets[0].regions)
        self.frames = held_out_frames(folder, self.best) if self.finished else []
        """On the page they follow the sheets."""

    def _best(self) -> tuple[bool, Params]:
        """Whether the search has finished, and its result or else its best trial so far."""
        renders, folder = self.stored.renders(), self.stored.folder
        if not renders:
            raise IsptuneError(f"{folder}: it holds no pictures of closed-loop trials to blend")
        if renders[0].params.keys() != self.space.defaults.keys():
            raise IsptuneError(f"{self._job}: its parameters are not those of {folder}")
        if (folder / SEARCH).exists() and (params := read_search(folder).params) in [
            r.params for r in renders
        ]:
            return True, params
        goal = self.stored.goal
        objective = Objective(goal.objective, self.samples, goal.metrics, goal.limits)
        return False, min(renders, key=lambda render: objective(render.images()).rank).params

    def _learned(self) -> Preview:
        try:
            stored = self.samples, self.stored.renders()
            effects = learned(self.space, self.best, *stored, stored_effects(self.stored.folder))
            return Previews(self.space, self.best, effects, lambda: stored).crops
        except IsptuneError as error:
            raise IsptuneError(f"{self.stored.folder}: {error}") from None

    def setting(self, values: Mapping[str, Any]) -> Params:
        return self.preview.setting(values, "the page")

    @cached_property
    def layers(self) -> dict[str, list[Image]]:
        """The pictures that do not change, for every sample."""
        best = self.preview.best_images
        layers = {"best": best, "default": self.stored.renders()[0].images()}
        targets = [sample.target for sample in self.samples if sample.target is not None]
        if [target.shape[:2] for target in targets] == [image.shape[:2] for image in best]:
            layers["target"] = targets
        return layers

    def picture(self, params: Params, sheet: int) -> tuple[Prediction, NDArray[np.uint8]]:
        regions = self.sheets[sheet].regions
        with self._learning:
            self.preview.hold(regions)
            prediction = self.preview.predict(params, regions)
        return prediction, self.sheets[sheet].drawn(prediction)

    def state(self, params: Params) -> dict[str, Any]:
        return {
            "values": {name: params[name] for name in self.space.tuned},
            "positions": sliders.positions(self.space, params, self.best),
        }

    def steer(self, params: Params, looks: Mapping[str, float]) -> dict[str, Any]:
        steering = self._steering = self._steering or Steering(self.preview)
        steered = steering.steer(params, looks)
        return self.state(steered.params) | {"unmet": steered.unmet}

    @cached_property
    def _scores(self) -> Scores:
        return Scores(self.stored.goal, self.samples, self.layers["default"], self.layers["best"])

    @cached_property
    def _meter(self) -> Meter:
        return Meter(self.preview.probe(self.preview.best_images), self.preview.probe.inside)

    def _looks(self, images: list[Image]) -> NDArray[np.float64]:
        return self._meter.read(self.preview.probe(images))

    def measure(self, params: Params) -> dict[str, Any]:
        """The job's metrics on all the tuning crops, and how far each look lies from the best setting's."""
        prediction = self.preview.predict(params)
        steps = self._looks(prediction) - self._looks(self.preview.best_images)
        answer = {"rendered": prediction.rendered, "looks": dict(zip(LOOKS, steps.tolist(), strict=False))}
        try:
            return answer | {"scores": self._scores.rows(prediction)}
        except IsptuneError as error:
            return answer | {"scores": [], "note": f"No scores: {error}"}

    def _run(self) -> Run:
        """The run with its ISP, if that is at hand and is the one that made the trials."""
        if not self.finished:
            raise IsptuneError("the run has not finished, and the ISP may be in use")
        try:
            run = self.stored.run(self._job)
        except IsptuneError as error:
            raise IsptuneError(f"{error}; --job names the job file") from None
        if not (run.job.isp.builtin or run.job.isp.python or run.job.isp.command):
            raise IsptuneError("this run's ISP is driven by ask and tell")
        if read_search(run.folder).profile.isp != run.identity().digest:
            raise IsptuneError(
                "the ISP is not known to be as it was when the trials were made; run the job again"
            )
        return run

    def check_isp(self) -> dict[str, Any]:
        self._run()
        return {}

    def render(
        self, params: Params, start: Params, looks: Mapping[str, float], shown: int = 0
    ) -> dict[str, Any]:
        """Render a setting on the crops and any frame that is `shown`. The lock keeps a tuner off the rig.

        Returns which of the `looks`, asked for from `start`, the real picture does not have.
        """
        with self._rendering:
            with self._run() as run:
                profile = read_search(run.folder).profile
                setup = Checks(Frames(run, "train"), 0).set_up(profile, cache=self.stored.cache)
                if setup.renders.views != self.stored.views:
                    raise IsptuneError("the job is not as it was when the trials were made")
                if setup.watch and not self._isp_confirmed:
                    setup.watch.repeat([0])
                    self._isp_confirmed = True
                if shown >= len(self.sheets):
                    self.frames[shown - len(self.sheets)].render(run, profile, params)
                setup.renders.ensure([Request(params, setup.renders.all)], "render", _failure)
            with self._learning:
                self.preview.hold([])
                self.preview, self._steering = self._learned(), None
        return {
            "unmet": unmet(
                looks, self._looks(self.preview.predict(params)) - self._looks(self.preview.predict(start))
            )
        }

    def save(self, params: Params) -> dict[str, Any]:
        """Write a new file, never over another."""
        rendered = self.preview.stored(params) is not None
        said = (
            "Rendered by the ISP on the tuning crops"
            if rendered
            else "Predicted only, never rendered by the ISP"
        )
        text = f"# From isptune explore. {said}. Test it on held-out scenes with isptune compare.\n"
        (folder := self.stored.folder / EXPLORED).mkdir(exist_ok=True)
        path = next(p for n in count(1) if not (p := folder / f"setting-{n}.yaml").exists())
        with path.open("x", encoding="utf-8") as file:
            file.write(text + yaml_text(params))
        return {"path": str(path), "rendered": rendered, "said": said}
