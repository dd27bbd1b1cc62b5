"""An ISP in one measured state, ready for trials."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from isptune.capture import Sample
from isptune.checks.profile import Profile
from isptune.checks.watch import Watch
from isptune.renders.renderer import Renderer, Renders


@dataclass(frozen=True)
class Setup:
    profile: Profile
    samples: Sequence[Sample]
    """The profile's regions, in its cut."""
    renderer: Renderer
    watch: Watch | None

    @cached_property
    def renders(self) -> Renders:
        """Those of the samples that trials are made on."""
        kept = self.profile.kept
        return Renders(self.renderer, self.samples if kept is None else [self.samples[i] for i in kept])
