"""The page, and what it can ask. It sends only values of the run's parameters, and they are checked."""

import json
from typing import Annotated, Any

from pydantic import Field

from isptune.capture import Image, Window, as_floats, shrunk
from isptune.config.base import Section
from isptune.config.parameter import Params
from isptune.errors import IsptuneError, unknown
from isptune.explore import saved, sliders
from isptune.explore.explorer import Explorer
from isptune.preview.looks import LOOKS, Steered, unmet
from isptune.proxies.transfer.view import Region
from isptune.report import html
from isptune.report.words import count, label
from isptune.search.stored import EXPLORED

DETAILED = 1_000_000
"""A shrunk view of more pixels than these changes only in tone and colour."""
Answer = dict[str, Any]
Count = Annotated[int, Field(ge=0)]


class Question(Section):
    """All that the page can send."""

    frame: Count = 0
    values: dict[str, Any] = {}
    """Of parameters. The others are as tuned."""
    start: dict[str, Any] = {}
    """The values from which the `looks` were asked for."""
    looks: dict[str, Annotated[float, Field(ge=-3, le=3)]] = {}
    axis: Count = 0
    position: float | None = Field(None, ge=0, le=1)
    presses: int = Field(0, ge=-10_000, le=10_000)
    text: str | None = None
    """A typed value, a setting to load, or a layer."""
    window: tuple[Count, Count, Count, Count] | None = None
    scale: float = Field(1, gt=0)


def page(explorer: Explorer) -> str:
    rows = sliders.sliders(explorer.space, explorer.order)
    return html("explore", {"run": explorer, "sliders": rows, "looks": LOOKS})


class Asked:
    """One question. Each public method is one of the page's actions. `steered` remembers earlier looks."""

    def __init__(self, explorer: Explorer, question: Question, steered: dict[str, Steered]) -> None:
        if question.frame >= len(explorer.frames) or question.axis >= len(explorer.space.free):
            raise IsptuneError("the run has no such frame or slider")
        if names := question.looks.keys() - LOOKS.keys():
            raise IsptuneError(unknown("look", min(names), LOOKS))
        self._run, self._space, self._question, self._steered = explorer, explorer.space, question, steered
        self._frame, self._preview = explorer.shown(question.frame)
        self._crops, self._gain = explorer.crops_for(self._frame), explorer.gain(self._frame)
        self._params, self._folder = self._setting(question.values), explorer.folder / EXPLORED
        self._unsaved = self._folder / f"unsaved{self._gain and '-' + self._gain.split()[-1]}.yaml"

    def _setting(self, values: Params, source: str = "the page") -> Params:
        """The tuned one is not checked, since a table's blend may round a matrix's sums."""
        tuned = self._frame.tuned
        return tuned if tuned | values == tuned else self._preview.setting(values, source)

    def _others(self) -> dict[str, Params]:
        """The settings that can be loaded."""
        front = self._run.search.front if self._run.search else []
        renders = {json.dumps(one.params): one.params for one in self._run.stored.cache.journal.records}
        return {
            "Default": self._space.defaults,
            **{f"Point {number}": params for number, params in enumerate(front, 1)},
            **saved.saved_settings(self._folder, "setting-*.yaml"),
            **{f"Render {number}": params for number, params in enumerate(renders.values(), 1)},
        }

    def _state(self, params: Params) -> Answer:
        state = {"values": params, "positions": sliders.positions(self._space, params, self._frame.tuned)}
        try:
            saved.keep_unsaved(self._unsaved, None if params == self._frame.tuned else params)
        except OSError as error:
            return state | {"note": f"This setting is lost when the server stops: {error}."}
        return state

    def open(self) -> Answer:
        """A frame's size and layers, and the setting at which it was left."""
        note, unsaved = "", saved.saved_settings(self._folder, "unsaved*").get(self._unsaved.name, {})
        try:
            unsaved = self._setting(unsaved, str(self._unsaved))
        except IsptuneError as error:
            note, unsaved = f"The setting that you left no longer fits: {error}.", self._frame.tuned
        has = {"default": self._preview.stored(self._space.defaults), "target": self._frame.target}
        layers = ["best", *(layer for layer, picture in has.items() if picture is not None)]
        size, left = self._frame.scene.picture.shape[:2], unsaved != self._frame.tuned and unsaved
        return {"size": size, "layers": layers, "gain": self._gain, "left": left, "note": note}

    def _region(self) -> Region:
        scene, scale = self._frame.scene, self._question.scale
        window = Window(*self._question.window or scene.whole)
        pixels = window.height * window.width
        if not pixels or scene.picture[window.slices].shape[:2] != window[2:]:
            raise IsptuneError("the window is not within the frame")
        size = max(round(window.height * scale), 1), max(round(window.width * scale), 1)
        return Region(0, window, size if scale < 1 and pixels > DETAILED else None)

    def picture(self) -> tuple[Answer, Image]:
        """How far to trust a window of one of the frame's layers, and its pixels."""
        frame, region, layer = self._frame, self._region(), self._question.text or ""
        if layer == "target" and frame.target is not None:
            return {}, shrunk(as_floats(frame.target[region.window.slices]), region.size)
        params = {"best": frame.tuned, "default": self._space.defaults}.get(layer, self._params)
        shown = self._preview.predict(params, [region])
        return {"rendered": shown.rendered, "sure": shown.sure, "error": min(shown.error, 1)}, shown[0]

    def prepare(self) -> Answer:
        """Get ready for the first move of a slider, while the page shows the ISP's own picture."""
        self._preview.prepare([self._region()])
        return {}

    def state(self) -> Answer:
        """At the page's values, or at the setting that it names."""
        if (name := self._question.text) is None:
            return self._state(self._params)
        if name not in (others := self._others()):
            raise IsptuneError(f"{name}: there is no such setting")
        return self._state(self._setting(others[name], name))

    def move(self) -> Answer:
        space, question, axis = self._space, self._question, self._question.axis
        name, parameter = list(space.free.items())[axis]
        if question.text is not None:
            position = sliders.typed(parameter, question.text, name)
        elif question.position is not None:
            position = sliders.dragged(parameter, question.position, space.encode(self._frame.tuned)[axis])
        else:
            position = sliders.pressed(parameter, space.encode(self._params)[axis], question.presses)
        return self._state(sliders.moved(space, self._params, axis, position))

    def steer(self) -> Answer:
        """The same looks from the same start give the same setting, whatever has been learned since."""
        key = json.dumps([self._params, {n: x for n, x in self._question.looks.items() if x}], sort_keys=True)
        if key not in self._steered:
            self._steered[key] = self._crops.steering.steer(self._params, self._question.looks)
        return self._state(self._steered[key].params) | {"unmet": self._steered[key].unmet}

    def measure(self) -> Answer:
        """The scores on the tuning crops. No line passes or fails on a prediction that is unsure."""
        crops, params, tuned = self._crops, self._params, self._frame.tuned
        rendered = crops.preview.stored(params) is not None
        sure = rendered or all(preview.trust(params).sure for preview in (crops.preview, self._preview))
        looks = dict(zip(LOOKS, crops.looks(params, tuned).tolist(), strict=False))
        answer = {"rendered": rendered, "sure": sure, "looks": looks, "others": [*self._others()]}
        try:
            rows = crops.scores(params, tuned)
        except IsptuneError as error:
            return answer | {"scores": [], "spec": "", "failing": 0, "note": f"No scores: {error}"}
        lines = sum(row["met"] is not None for row in rows)
        failing = [label(row["metric"]) for row in rows if row["met"] is False and sure]
        spec = f"Meets {lines} of {count(lines, 'line')} of the spec"
        if failing:
            spec = f"Fails {len(failing)} of {count(lines, 'line')}: {', '.join(dict.fromkeys(failing))}"
        elif not sure:
            rows, spec = [row | {"met": None} for row in rows], "Only a real render can judge the spec"
        return answer | {"scores": rows, "spec": spec * bool(lines), "failing": len(failing)}

    def isp(self) -> Answer:
        self._run.run()
        return {}

    def render(self) -> Answer:
        """Which of the `looks` the real picture does not have."""
        self._preview.view.clear()
        self._run.render(self._params, self._question.frame)
        steps = self._run.crops_for(self._frame).looks(self._params, self._setting(self._question.start))
        return {"unmet": unmet(self._question.looks, steps)}

    def save(self) -> Answer:
        measured = self.measure()
        said = "Rendered by the ISP." if measured["rendered"] else "Predicted only, and never rendered."
        said += f" It is for {self._gain}." * bool(self._gain)
        if measured["failing"]:
            said += f" It breaks the spec in {count(measured['failing'], 'line')}."
        elif measured["spec"] and not measured["sure"]:
            said += " It may break the spec."
        path = saved.save(self._folder, self._params, said)
        return {"path": str(path), "said": said, "failing": measured["failing"]}
