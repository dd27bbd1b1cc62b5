"""Mean colour difference, with the images read as sRGB."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from isptune.capture import Image, Mask
from isptune.color import delta_e76, delta_e2000, srgb_to_lab
from isptune.config.base import Section
from isptune.objectives.base import TorchLoss
from isptune.objectives.pixels import PixelMetric, masked_means, trusted_mean

if TYPE_CHECKING:
    from torch import Tensor


class DeltaEOptions(Section):
    shorthand = "formula"

    formula: Literal["ciede2000", "cie76"] = "ciede2000"


class DeltaE(PixelMetric):
    Options = DeltaEOptions
    power = 0.5

    def compare(self, image: Image, target: Image, mask: Mask | None) -> tuple[float, Image]:
        lab, wanted = (srgb_to_lab(np.dstack([a] * 3) if a.ndim == 2 else a) for a in (image, target))
        straight = delta_e76(lab, wanted)
        errors = straight if self.options.formula == "cie76" else delta_e2000(lab, wanted)
        residual = (lab - wanted) * (errors / np.maximum(straight, 1e-6))[..., None]
        return trusted_mean(errors, mask), residual.astype(np.float32)

    @classmethod
    def differentiable(cls, options: Any) -> TorchLoss:
        """CIE76 under either formula: CIEDE2000 jumps between opposite hues and has no gradient at grey."""
        from kornia.color import rgb_to_lab

        def loss(image: "Tensor", target: "Tensor", mask: "Tensor | None") -> "Tensor":
            lab, wanted = (rgb_to_lab(a.clamp_min(0).expand(-1, 3, -1, -1)) for a in (image, target))
            return masked_means((lab - wanted).norm(dim=1, keepdim=True), mask).mean()

        return loss
