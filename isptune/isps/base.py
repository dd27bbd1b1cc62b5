"""What the tuner needs from an ISP."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from isptune.capture import Capture, Image
from isptune.config.parameter import Params


class Isp(ABC):
    """A black box from a capture and a setting to an image of the capture's height and width.

    It leaves the capture unchanged. It raises TrialError where a setting fails. It is sent to worker
    processes, so it holds no open files.
    """

    parameters: ClassVar[Mapping[str, Any]] = {}
    """A built-in ISP's own parameters, as a job file would declare them."""
    constraints: ClassVar[Sequence[str]] = ()
    revision: ClassVar[str] = ""
    """Names a built-in ISP's behaviour in its journals. Change it whenever a setting renders otherwise."""
    margin: ClassVar[int] = 0
    """Pixels of context that a crop needs on each side."""
    whole_frames: ClassVar[bool] = False
    """Whether an output pixel depends on the whole frame, so that crops will not do as input."""
    slow: ClassVar[bool] = False
    """Whether a crop takes so long that, by default, all cores render and held-out scenes are cropped too."""

    @abstractmethod
    def render(self, capture: Capture, params: Params) -> Image: ...
