"""Pictures of a run's best setting, and how they would look at another."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from isptune.capture import Capture, Image, Sample, as_floats, shrunk
from isptune.config.parameter import Params
from isptune.errors import IsptuneError
from isptune.io.images import wrong_scale
from isptune.io.rawfile import read_capture
from isptune.proxies.transfer.effects import FEWEST, Effects
from isptune.proxies.transfer.features import Group
from isptune.proxies.transfer.proxy import TransferProxy
from isptune.proxies.transfer.scenes import Scene, scenes_of
from isptune.proxies.transfer.view import Mixing, Region, View
from isptune.renders.cache import Render
from isptune.space import Space
from isptune.tuner.arrays import checked_image

VISIBLE = 0.5 / 255
DOUBT = 0.4
"""A prediction is unsure if its expected error is VISIBLE, and over this share of the change it shows."""


def proxy_of(effects: Effects | None) -> TransferProxy:
    if not effects:
        raise IsptuneError(f"the ISP's effects are not known: they take {FEWEST} trials that worked")
    return TransferProxy(effects)


def scene_of(rendered: Any, source: Any) -> Scene:
    """From a user's picture, and the ISP's input for it as an array, a file or None."""
    picture = checked_image(rendered, "rendered")
    if picture.shape[2:] not in ((), (3,)):
        raise IsptuneError(f"rendered: expected HxW or HxWx3, not {picture.shape}")
    if picture.any() and (cause := wrong_scale(picture, hdr=not 128 < picture.max() < 300)):
        raise IsptuneError(f"rendered: it {cause}")
    if source is None:
        return Scene(picture)
    if isinstance(source, str | Path):
        source = read_capture(Path(source), target_size=picture.shape[:2])
    elif not isinstance(source, Capture):
        source = Capture(checked_image(source, "source"))
    (scene,) = scenes_of([Sample(source, None)], [picture])
    if scene.source is None and source.has_pixels:
        raise IsptuneError(
            f"source: its shape is {source.image.shape}, the picture's {picture.shape}; "
            "give one that lies on the picture's pixels, or none"
        )
    return scene


class Prediction(list[Image]):
    """A picture for each scene or region. `change` and `error` are RMS values, where white is 1."""

    params: Params
    """The whole setting."""
    rendered: bool
    """Whether the ISP has rendered this very setting, so that these are its own pictures."""
    change: float
    """How far such pictures as the run's lie from those of the best setting."""
    error: float
    """How far they are expected to lie from the ISP's own. Infinite where the trials cannot tell."""

    @property
    def sure(self) -> bool:
        return self.error <= max(VISIBLE, DOUBT * self.change)


class Preview:
    """`scenes` are at the setting `best`. `renders` are the ISP's own pictures of them at any others."""

    def __init__(
        self,
        proxy: TransferProxy,
        space: Space,
        best: Params,
        scenes: Sequence[Scene],
        renders: Sequence[Render] = (),
    ) -> None:
        self.proxy, self.space, self.best, self.scenes = proxy, space, best, scenes
        self.best_images = [scene.picture for scene in scenes]
        self._renders = [*renders, Render(best, lambda: self.best_images)]
        self.view = View(scenes)

    def prepare(self, regions: Sequence[Region]) -> None:
        """Work out the features of these regions ahead of their first prediction."""
        self.view.pictures(lambda count: np.zeros((3, count), np.float32), regions)

    def setting(self, changes: Mapping[str, Any], source: str = "predict") -> Params:
        """The best setting with some values changed."""
        params = self.space.check(self.best | dict(changes), source)
        for name in changes:
            if name not in self.space.tuned and params[name] != self.best[name]:
                raise IsptuneError(f"{source}: {name} was frozen, so no trial shows what it does")
        return params

    def _off_knots(self, params: Params) -> bool:
        """Whether an array has a shape between its knots that no trial could have had."""
        space = self.space
        arrays = [name for name in space.tuned if space.parameters[name].array]
        searched = space.decode(space.encode(params)) if arrays else {}
        return any(
            params[name] != space.defaults[name]
            and np.abs(np.subtract(params[name], searched[name])).max() > 0.01 * np.ptp(span)
            for name in arrays
            if (span := space.parameters[name].range)
        )

    def stored(self, params: Params) -> Render | None:
        return next((render for render in reversed(self._renders) if render.params == params), None)

    def trust(self, params: Params) -> Prediction:
        """What a prediction at a full setting says of itself, without its pictures."""
        move, prediction = self.proxy.moves(self.best, [(self.best, params)]), Prediction()
        error = move.error.item()
        if self.scenes[0].source is None:
            error += np.square(move.weights[0, Group.CHROMA :]).sum() / 3
        if not move.known[0] or self._off_knots(params):
            error = math.inf
        prediction.params, prediction.rendered = params, bool(self.stored(params))
        prediction.change = math.sqrt(max(move.change.sum(), 0))
        prediction.error = 0 if prediction.rendered else math.sqrt(max(error, 0))
        return prediction

    def mixing(self, params: Params) -> Mixing:
        return self.proxy.mixing(self.proxy.moves(self.best, [(self.best, params)]).weights[0])

    def predict(self, params: Params, regions: Sequence[Region] | None = None) -> Prediction:
        """The pictures at a full setting: of some regions, or of every scene whole."""
        prediction, regions = self.trust(params), self.view.whole if regions is None else regions
        if params == self.best:
            prediction += [self.view.unchanged(region).copy() for region in regions]
        elif render := self.stored(params):
            images = render.images()
            prediction += [shrunk(as_floats(images[n][at.slices]), size).copy() for n, at, size in regions]
        else:
            prediction += self.view.pictures(self.mixing(params), regions)
        return prediction
