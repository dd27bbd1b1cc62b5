"""Pictures of one scene by several devices."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from isptune.capture import Capture, Image, Mask


@dataclass(frozen=True, eq=False)
class Views:
    """One moment, as the source camera and the devices saw it."""

    capture: Capture
    pictures: Mapping[str, Image]
    """Each device's upright sRGB picture, at any size and from its own viewpoint."""
    gains: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """Each device's white balance for R, G and B, where it is known."""
    own: str | None = None
    """The device whose picture is the source camera's own, and lies on the mosaic's grid."""
    masks: Mapping[str, Mask] = field(default_factory=dict)
    """The usable pixels of those pictures that have others."""
