"""What an ISP is, as its class and the job declare it. The checks measure the rest."""

from dataclasses import dataclass

from isptune.isps.build import builtin_class, shipped
from isptune.isps.command import placeholders
from isptune.isps.options import IspOptions


@dataclass(frozen=True)
class Traits:
    trusted: bool
    """It is one of isptune's own, which are exact, prompt and as local as they state."""
    live: bool
    """It is a camera: it shoots its own scene, and takes no input."""
    original: bool
    """It reads the user's own files, so it cannot be given a crop or a picture that isptune made."""
    whole_frames: bool
    """It is known to need them."""
    slow: bool
    """Even held-out scenes are rendered in crops."""
    reach: int
    """The context that a crop needs on each side, in pixels, as far as is known."""

    @property
    def takes_any_input(self) -> bool:
        return not (self.live or self.original)


def traits_of(isp: IspOptions, inputs: bool) -> Traits:
    """A command is live if it has no {input}, and any other ISP if the data has no `inputs`."""
    kind, reach = builtin_class(isp), isp.margin
    if kind and "margin" not in isp.model_fields_set:
        reach = kind.margin if shipped(isp) else max(kind.margin, reach)
    live = "input" not in placeholders(isp) if isp.command else not inputs
    original = isp.input_format == "original"
    whole = bool(live or original or isp.whole_frames or isp.output.size or (kind and kind.whole_frames))
    return Traits(shipped(isp), live, original, whole, bool(kind and kind.slow), reach)
