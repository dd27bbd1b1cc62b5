"""From a job's `isp:` section to the ISP."""

from isptune.isps import BUILTIN
from isptune.isps.base import Isp
from isptune.isps.function import FunctionIsp, named_function
from isptune.isps.options import IspOptions
from isptune.registry import resolve


def builtin_class(options: IspOptions) -> type[Isp] | None:
    return resolve(BUILTIN[options.builtin]) if options.builtin else None


def build_isp(options: IspOptions) -> Isp | None:
    """The ISP that runs inside Python, if there is one."""
    if kind := builtin_class(options):
        return kind()
    return FunctionIsp(named_function(options.python, options.directory)) if options.python else None
