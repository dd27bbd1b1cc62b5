"""What a run has learned about its ISP, and the previews that this gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from isptune.capture import Capture, Sample
from isptune.config.parameter import Params
from isptune.errors import IsptuneError
from isptune.io.images import wrong_scale
from isptune.io.rawfile import read_capture
from isptune.preview.preview import Preview
from isptune.proxies.transfer.effects import FEWEST, Effects
from isptune.proxies.transfer.proxy import TransferProxy
from isptune.proxies.transfer.scenes import scenes_of
from isptune.renders.cache import Render
from isptune.space import Space
from isptune.tuner.arrays import checked_image


@dataclass(frozen=True)
class Previews:
    space: Space
    best: Params
    effects: Effects | None
    stored: Callable[[], tuple[Sequence[Sample], Sequence[Render]]] | None = None
    """Reads the tuning crops and their renders, where those were kept."""

    @cached_property
    def proxy(self) -> TransferProxy:
        if not self.effects:
            raise IsptuneError(f"the ISP's effects are not known: they take {FEWEST} trials that worked")
        return TransferProxy(self.effects)

    @cached_property
    def crops(self) -> Preview:
        samples, renders = self.stored() if self.stored else ([], [])
        if not (best := [render for render in renders if render.params == self.best]):
            advice = "" if self.stored else "; give `isptune.tune` a `journal`"
            raise IsptuneError(f"predict: it needs the pictures of the best trial{advice}")
        return Preview(self.proxy, self.space, self.best, scenes_of(samples, best[-1].images()), renders)

    def frame(self, rendered: Any, source: Any = None) -> Preview:
        picture = checked_image(rendered, "rendered")
        if picture.shape[2:] not in ((), (3,)):
            raise IsptuneError(f"rendered: expected HxW or HxWx3, not {picture.shape}")
        if picture.any() and (cause := wrong_scale(picture, hdr=not 128 < picture.max() < 300)):
            raise IsptuneError(f"rendered: it {cause}")
        if isinstance(source, str | Path):
            source = read_capture(Path(source), target_size=picture.shape[:2])
        elif not isinstance(source, Capture):
            source = Capture(picture[:0] if source is None else checked_image(source, "source"))
        (scene,) = scenes_of([Sample(source, None)], [picture])
        if scene.source is None and source.image.size:
            raise IsptuneError(
                f"source: its shape is {source.image.shape}, the picture's {picture.shape}; "
                "give one that lies on the picture's pixels, or none"
            )
        return Preview(self.proxy, self.space, self.best, [scene])
