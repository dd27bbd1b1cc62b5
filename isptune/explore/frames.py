"""The whole pictures that the page can show. They are read from a run, and never rendered for it."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from isptune.bayer import orient
from isptune.capture import Capture, Image, Sample
from isptune.config.parameter import Params
from isptune.errors import IsptuneError
from isptune.evaluation.heldout import HeldOut, Picture, Settings, settings_of
from isptune.evaluation.pictures import side_by_side
from isptune.io.images import quantise, read_image
from isptune.preview.preview import Preview
from isptune.proxies.transfer.proxy import TransferProxy
from isptune.proxies.transfer.scenes import Scene, scenes_of
from isptune.renders.cache import Render
from isptune.renders.renderer import Renders
from isptune.results import Evaluation
from isptune.search.result import Search
from isptune.space import Space


def _upright(scenes: Sequence[Scene], turn: int) -> Scene:
    """Several crops make one scene, which has their sources if those fit together as one mosaic."""
    first, picture = scenes[0], side_by_side([scene.picture for scene in scenes])
    sources = [one.source for one in scenes if one.source is not None and one.pattern == first.pattern]
    if len(sources) < len(scenes) or len({source.ndim for source in sources}) > 1:
        return Scene(orient(picture, turn))
    if first.pattern and any(side % 2 for source in sources[1:] for side in source.shape):
        return Scene(orient(picture, turn))
    pattern: Any = None
    if first.pattern:
        rows, columns = (np.arange(2 + side % 2) % 2 for side in picture.shape[:2])
        pattern = "".join(orient(np.reshape([*first.pattern], (2, 2))[rows][:, columns], turn)[:2, :2].flat)
    return Scene(orient(picture, turn), orient(side_by_side(sources), turn), pattern, first.black)


class Frame:
    """Some samples as one upright picture. `renders` are theirs, and one must be at the `tuned` setting."""

    def __init__(
        self, samples: Sequence[Sample], renders: Sequence[Render], tuned: Params, columns: dict[str, float]
    ) -> None:
        self.tuned, self.columns = tuned, columns
        if not (own := [render for render in renders if render.params == tuned]):
            raise IsptuneError(f"{samples[0].name}: its picture at the tuned setting is not stored")
        turns = {sample.capture.raw.orientation if sample.capture.raw else 1 for sample in samples}
        self._renders, self._turn = renders, turns.pop() if len(turns) == 1 else 1
        self.scene = _upright(scenes_of(samples, own[-1].images()), self._turn)
        targets = [sample.target for sample in samples if sample.target is not None]
        self.target = self._codes(targets) if targets else None
        if self.target is not None and self.target.shape[:2] != self.scene.picture.shape[:2]:
            self.target = None

    def _codes(self, images: list[Image]) -> Any:
        """A picture that is only looked at is held in 8 bits."""
        return orient(quantise(side_by_side(images), 255, 8), self._turn)

    def preview(self, proxy: TransferProxy, space: Space) -> Preview:
        @lru_cache(2)
        def read(images: Callable[[], list[Image]]) -> list[Image]:
            view.clear()  # Reading a large picture needs the memory.
            return [self._codes(images())]

        renders = [Render(render.params, partial(read, render.images)) for render in self._renders]
        view = (preview := Preview(proxy, space, self.tuned, [self.scene], renders)).view
        return preview


def renders_of(held: HeldOut, picture: Picture) -> Renders:
    return Renders(held.renderer, [replace(sample, labels={}) for sample in picture.shown])


class Listed(NamedTuple):
    """A picture that is yet to be read: from the job's data if those are at hand, or else from the report."""

    name: str
    kind: str
    picture: Callable[[HeldOut], Picture] | None = None
    row: dict[str, Any] | None = None
    """The report's."""

    def _of_the_job(self, held: HeldOut, search: Search, sides: Settings) -> Frame:
        """A table in a tuning file was rendered as that file, and stands here for its blend at this gain."""
        assert self.picture and held.renderer.cache is not None
        picture, scored = self.picture(held), settings_of(held.run, search)
        held.frames.forget()
        renders, columns = held.renderer.cache.renders(renders_of(held, picture).views), picture.columns
        for side, setting in sides.items():
            own = [render for render in renders if render.params == scored[side](columns)]
            renders += [render._replace(params=setting(columns)) for render in own]
        return Frame(picture.shown, renders, sides["tuned"](columns), columns)

    def frame(self, held: HeldOut | None, search: Search | None, folder: Path, sides: Settings) -> Frame:
        """`sides` are the `default` and the `tuned` setting."""
        with suppress(IsptuneError) if self.row else nullcontext():
            if held and search and self.picture:
                return self._of_the_job(held, search, sides)
        if not self.row:
            raise IsptuneError(f"{self.name}: the job's data are no longer at hand")
        columns, files = self.row.get("columns", {}), self.row["pictures"]

        def read(layer: str) -> list[Image]:
            if not (path := folder / files[layer]).resolve().is_relative_to(folder.resolve()):
                raise IsptuneError(f"{path}: this picture is not the run's own")
            return [read_image(path)]

        sample = Sample(Capture(np.zeros(0, np.float32)), read("target")[0] if "target" in files else None)
        renders = [Render(setting(columns), partial(read, side)) for side, setting in sides.items()]
        return Frame([sample], renders, sides["tuned"](columns), columns)


def listed_frames(held: HeldOut | None, evaluation: Evaluation) -> list[Listed]:
    """Those that are whole come first. A picture of a gain table is listed only if its gain is known."""
    found: dict[str, Listed] = {}
    if held:
        for number, frame in enumerate(held.listed):
            kind = "chart" if "shot" in frame.labels else "held out" if held.on_frames else "held-out crops"
            found[frame.item[0]] = Listed(frame.item[0], kind, partial(HeldOut.picture, number=number))
        for item in held.unscored():
            found[item.name] = Listed(item.name, "preview", partial(HeldOut.preview, item=item))
    for row in evaluation["samples"] + evaluation["previews"]:
        if row["pictures"] and ("columns" in row or not evaluation["table"]):
            kind = "held-out crops" if row.get("view") else "held out" if "scene" in row else "preview"
            found[row["name"]] = found.get(row["name"], Listed(row["name"], kind))._replace(row=row)
    return sorted(found.values(), key=lambda one: one.kind == "held-out crops")
