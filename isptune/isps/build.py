"""From a job's `isp:` section to the ISP, and to what it is declared to be."""

from dataclasses import dataclass

from isptune.isps import BUILTIN
from isptune.isps.base import Isp
from isptune.isps.command import placeholders
from isptune.isps.function import NamedIsp
from isptune.isps.options import IspOptions
from isptune.registry import Own, lookup


def shipped(options: IspOptions) -> bool:
    """Whether the ISP is one of isptune's own, which are known to be exact, prompt and as local as stated."""
    return options.builtin in BUILTIN


def builtin_class(options: IspOptions) -> type[Isp] | None:
    """The ISP's class, if it is one: isptune's, or the user's under `builtin` or `python`."""
    if options.builtin:
        return lookup(BUILTIN, options.builtin, "ISP", options.directory, Isp)
    if options.python and options.names_a_class:
        named = Own(options.python, options.directory).load()
        return named if isinstance(named, type) and issubclass(named, Isp) else None
    return None


def build_isp(options: IspOptions) -> Isp | None:
    """The ISP that runs inside Python, if there is one."""
    if shipped(options) and (kind := builtin_class(options)):
        return kind()
    reference = options.builtin or options.python
    return NamedIsp(reference, options.directory) if reference else None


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
