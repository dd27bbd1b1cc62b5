"""A short path from RAW to picture that the U-Net only has to correct. It is not in the paper.

With it, a small network learns a look from a few dozen shots in a few thousand steps.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from isptune.metaisp.blocks import positions, zeroed

SURROUNDS = (0.02, 0.06, 0.18)
"""Standard deviations of the neighbourhoods that local tone can depend on, as shares of the frame."""
QUANTILES = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)
STATISTICS = len(QUANTILES) + 5
HIDDEN = 24


def encode(linear: Tensor) -> Tensor:
    return linear.clamp(min=0) ** (1 / 2.2)


def _malvar_filters() -> Tensor:
    """12x1x6x6: R, G and B at the four pixels of an RGGB cell (Malvar, He and Cutler 2004)."""

    def mirrored(quadrant: list[list[float]]) -> Tensor:
        order = torch.tensor([2, 1, 0, 1, 2])
        return torch.tensor(quadrant)[order][:, order] / 8

    own = mirrored([[8.0, 0, 0], [0, 0, 0], [0, 0, 0]])
    green = mirrored([[4.0, 2, -1], [2, 0, 0], [-1, 0, 0]])
    beside = mirrored([[5, 4, -1], [0, -1, 0], [0.5, 0, 0]])
    diagonal = mirrored([[6, 0, -1.5], [0, 2, 0], [-1.5, 0, 0]])
    filters = [own, beside, beside.T, diagonal, green, own, own, green, diagonal, beside.T, beside, own]
    places = [(x, 1 - x, y, 1 - y) for y in (0, 1) for x in (0, 1)] * 3
    return torch.stack([F.pad(*placed) for placed in zip(filters, places, strict=True)])[:, None]


def _balanced(planes: Tensor, gains: Tensor) -> Tensor:
    # Without the clip, saturated highlights turn pink.
    return (planes * gains[:, :, None, None]).clamp(max=1)


def _corrected(camera_rgb: Tensor, matrix: Tensor) -> Tensor:
    return encode(torch.einsum("noi,nihw->nohw", matrix, camera_rgb))


def plain_thumbnail(planes: Tensor, gains: Tensor, matrix: Tensor) -> Tensor:
    """Nx4xHxW linear planes to an Nx3xHxW picture, with Nx4 gains and an Nx3x3 colour matrix."""
    red, green, other_green, blue = _balanced(planes, gains).unbind(1)
    return _corrected(torch.stack([red, (green + other_green) / 2, blue], dim=1), matrix)


def statistics(picture: Tensor) -> Tensor:
    """NxSTATISTICS: what a camera's metering might read off a thumbnail, scaled to about [-1, 1]."""
    luma = picture.mean(1).flatten(1)
    ordered = luma.sort().values
    quantiles = [ordered[:, round(share * (luma.shape[1] - 1)), None] for share in QUANTILES]
    means = [luma.square().mean(1, keepdim=True).sqrt(), (luma + 0.05).log().mean(1, keepdim=True).exp()]
    return 4 * (torch.cat([*quantiles, *means, picture.mean((2, 3))], dim=1) - 0.45)


def surround(picture: Tensor, box: Tensor, height: int, width: int) -> Tensor:
    """The brightness of a whole frame's thumbnail around each pixel of a box, one plane for each radius."""
    side = picture.shape[-1]
    centres = (torch.arange(side, device=box.device) + 0.5) / side
    rows, columns = (
        torch.stack([(-0.5 * ((places[..., None] - centres) / s) ** 2).softmax(-1) for s in SURROUNDS], dim=1)
        for places in positions(box, height, width)
    )
    return rows @ picture.mean(1, keepdim=True) @ columns.mT


class Guide(nn.Module):
    """A plain rendering, and a per-pixel colour change that depends on the device and on the frame."""

    filters: Tensor

    def __init__(self, embedding: int) -> None:
        super().__init__()
        self.register_buffer("filters", _malvar_filters(), persistent=False)
        self.meter = nn.Sequential(nn.Linear(STATISTICS + 2, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, HIDDEN))
        self.device_gate = nn.Linear(embedding, HIDDEN)
        self.controls = nn.Linear(embedding + HIDDEN, 3 * HIDDEN + 12)
        self.first = nn.Linear(3 + len(SURROUNDS), HIDDEN)
        self.second = nn.Linear(HIDDEN, HIDDEN)
        self.last = zeroed(nn.Linear(HIDDEN, 3))
        with torch.no_grad():
            self.controls.weight[-12:] = 0
            self.controls.bias[-12:] = 0

    def plain(self, planes: Tensor, gains: Tensor, matrix: Tensor) -> Tensor:
        """Nx4xHxW linear planes to an Nx3x2Hx2W picture: white balance, demosaicing, matrix and gamma."""
        mosaic = F.pad(F.pixel_shuffle(_balanced(planes, gains), 2), (2, 2, 2, 2), mode="reflect")
        return _corrected(F.pixel_shuffle(F.conv2d(mosaic, self.filters, stride=2), 2), matrix)

    def control(self, thumbnail: Tensor, gains: Tensor, device: Tensor) -> Tensor:
        """The settings of `forward` for one frame and device."""
        metered = self.meter(torch.cat([statistics(thumbnail), gains[:, ::3].log()], dim=1))
        return self.controls(torch.cat([device, metered * (1 + self.device_gate(device))], dim=1))

    def forward(self, picture: Tensor, around: Tensor, control: Tensor) -> Tensor:
        """Recolour Nx3xHxW, given its `surround`."""
        shift, scale, bias, affine = control[:, None].split([HIDDEN, HIDDEN, HIDDEN, 12], dim=-1)
        pixels, around = (planes.flatten(2).mT for planes in (picture, around))
        affine = 0.25 * affine.float().view(-1, 4, 3)
        with torch.autocast(picture.device.type, enabled=False):
            pixels = pixels + torch.baddbmm(affine[:, 3:], pixels, affine[:, :3])
        hidden = F.relu(self.first(4 * (torch.cat([pixels, around], dim=-1) - 0.45)) + shift)
        hidden = F.relu(torch.addcmul(bias, self.second(hidden), 1 + scale))
        return (pixels + 0.25 * self.last(hidden)).mT.reshape(picture.shape)
