"""From a job's `isp:` section to the ISP."""

from isptune.isps import BUILTIN
from isptune.isps.base import Isp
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
