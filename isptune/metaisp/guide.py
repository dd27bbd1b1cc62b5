"""A short path from RAW to picture that the U-Net only has to correct. It is not in the paper.

With it, a small network learns a look from a few dozen shots in a few thousand steps.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from isptune.metaisp.blocks import positions, zeroed

SURROUNDS = (0.02, 0.06, 0.18)
"""Standard deviations of the neighbourhoods that local tone can depend on, as shares of the frame."""
QUANTILES = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)
STATISTICS = len(QUANTILES) + 4
HIDDEN = 24
KNOTS = 17
"""To a side of a look's colour table."""
PACE = 4
"""The guide learns best at a rate at which the U-Net diverges."""
SHOT_NOISE = 2.5e-6
"""The variance that a signal of 1 is taken to have, for each unit of ISO."""


class Control(NamedTuple):
    exposure: Tensor
    """Nx3x1: the logarithm of each channel's gain."""
    local: Tensor
    """What each plane of `surround` adds to that."""
    grain: Tensor
    """How much of the denoised detail is put back."""
    affine: Tensor
    """This and the colour MLP's three layers are matrices for `_mixed`."""
    first: Tensor
    second: Tensor
    last: Tensor
    table: Tensor | None
    """Nx3xKxKxK: what is then added to a colour, by its blue, green and red."""


def encode(linear: Tensor) -> Tensor:
    return linear.relu() ** (1 / 2.2)  # With `clamp`, the gradient at 0 would be infinite.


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
    """White-balanced planes in which saturated highlights are white."""
    gains = gains[:, :, None, None]
    # The clip keeps a colour with a gain above 1 from passing white.
    balanced = (planes * gains).clamp(max=1)
    # One with a gain below 1 saturates short of white. As it nears the sensor's limit, it follows green up.
    saturated = (10 * planes - 8).clamp(0, 1) * (gains < 1)
    return balanced + saturated * (balanced[:, 1:2] - balanced).clamp(min=0)


def _corrected(camera_rgb: Tensor, matrix: Tensor) -> Tensor:
    return encode(torch.einsum("noi,nihw->nohw", matrix, camera_rgb))


def plain_thumbnail(planes: Tensor, gains: Tensor, matrix: Tensor) -> Tensor:
    """Nx4xHxW linear planes to an Nx3xHxW picture, with Nx4 gains and an Nx3x3 colour matrix."""
    red, green, other_green, blue = _balanced(planes, gains).unbind(1)
    return _corrected(torch.stack([red, (green + other_green) / 2, blue], dim=1), matrix)


def _window_sums(planes: Tensor) -> Tensor:
    """The sum over each 5x5 window. On a CPU, slices are over three times as fast as a convolution."""
    x = F.pad(planes, (2, 2, 2, 2))
    for axis, length in enumerate(planes.shape[2:], 2):
        pairs = x.narrow(axis, 0, length + 2) + x.narrow(axis, 1, length + 2)
        x = (pairs.narrow(axis, 0, length) + pairs.narrow(axis, 2, length)).add_(x.narrow(axis, 4, length))
    return x


def _smoothed(rgb: Tensor, iso: Tensor) -> Tensor:
    """A guided filter (He, Sun and Tang 2010) of linear light by its brightness, at a phone's noise level."""

    def mean(planes: Tensor) -> Tensor:
        return _window_sums(planes).div_(count)

    count = _window_sums(torch.ones_like(rgb[:1, :1]))
    guide = (rgb.sum(1, keepdim=True) + rgb[:, 1:2]) / 4
    moments = mean(torch.cat([guide, guide * guide, rgb, rgb * guide], dim=1))
    level, square, colour, product = moments.split([1, 1, 3, 3], dim=1)
    noise = SHOT_NOISE * iso[:, None, None, None] * (level.clamp(min=0) + 0.004)
    slope = (product - colour * level) / ((square - level * level).clamp(min=0) + noise)
    slope, offset = mean(torch.cat([slope, colour - slope * level], dim=1)).chunk(2, dim=1)
    return slope * guide + offset


def _log_luminance(picture: Tensor) -> Tensor:
    red, green, blue = (picture**2.2).split(1, dim=1)
    return (0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.01).log() / 2.2


def statistics(picture: Tensor) -> Tensor:
    """NxSTATISTICS: what a camera's metering might read off a thumbnail, near 0 for an ordinary one."""
    values = _log_luminance(picture).flatten(1)
    ordered = values.sort().values
    quantiles = [ordered[:, round(share * (values.shape[1] - 1))] for share in QUANTILES]
    means = [values.mean(1), *((values * power).exp().mean(1).log() / power for power in (1, 2, 4))]
    return 2 * (torch.stack([*quantiles, *means], dim=1) + 1)


def surround(picture: Tensor, box: Tensor, height: int, width: int) -> Tensor:
    """For each pixel of a box: its surrounds' brightness over the frame's, and how far out it lies."""
    side = picture.shape[-1]
    centres = (torch.arange(side, device=box.device) + 0.5) / side
    y, x = positions(box, height, width)
    rows, columns = (
        torch.stack([(-0.5 * ((places[..., None] - centres) / s) ** 2).softmax(-1) for s in SURROUNDS], dim=1)
        for places in (y, x)
    )
    # The Gaussians' far tails would otherwise give denormal numbers, which are slow.
    rows, columns = (F.threshold(weights, 1e-12, 0) for weights in (rows, columns))
    values = _log_luminance(picture)
    brightness = rows @ (values - values.mean((2, 3), keepdim=True)) @ columns.mT
    outward = (2 * y - 1).square()[:, None, :, None] + ((2 * x - 1).square() - 2 / 3)[:, None, None]
    return torch.cat([brightness, outward], dim=1)


def knots() -> Tensor:
    """K^3x3: the colours of a table's entries. Red changes fastest."""
    return torch.cartesian_prod(*[torch.linspace(0, 1, KNOTS)] * 3).flip(1)


def _looked_up(table: Tensor, pixels: Tensor) -> Tensor:
    """The trilinear interpolation of Nx3xP pixels. Beyond 0 and 1, the table's edge continues."""
    places = (2 * pixels - 1).mT[:, None, None]
    return F.grid_sample(table, places, padding_mode="border", align_corners=True).flatten(2)


class QuickLinear(nn.Linear):
    """Holds its weights divided by PACE, so that Adam moves it that many times as fast as other layers."""

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for weights in self.parameters():
            weights.detach().div_(PACE)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, PACE * self.weight, PACE * self.bias)

    def matrix(self) -> Tensor:
        """The weights, with the bias as a last column."""
        return PACE * torch.cat([self.weight, self.bias[:, None]], dim=1)


def _mixed(matrix: Tensor, planes: Tensor) -> Tensor:
    """NxCxP planes through an NxOx(C + 1) matrix, whose last column is added."""
    return matrix[..., -1:].baddbmm(matrix[..., :-1], planes)


class Guide(nn.Module):
    """A plain rendering, and the steps of a phone's colour pipeline with settings for each device."""

    filters: Tensor
    tables: Tensor | None
    """Dx3xK^3: what each device's table adds at the `knots`. A pre-trained network has none."""

    def __init__(self, embedding: int) -> None:
        super().__init__()
        self.register_buffer("filters", _malvar_filters(), persistent=False)
        self.register_buffer("tables", None)
        self.sizes = [3 * (STATISTICS + 3), len(SURROUNDS) + 1, 9, 12]
        self.linear_settings = zeroed(QuickLinear(embedding, sum(self.sizes)))
        self.hidden_settings = QuickLinear(embedding, 3 * HIDDEN)
        self.first = QuickLinear(3, HIDDEN)
        self.second = QuickLinear(HIDDEN, HIDDEN)
        self.last = zeroed(QuickLinear(HIDDEN, 3))

    def plain(self, planes: Tensor, gains: Tensor, matrix: Tensor, iso: Tensor) -> tuple[Tensor, Tensor]:
        """Nx4xHxW linear planes to two Nx3x2Hx2W pictures: demosaiced, and also denoised."""
        mosaic = F.pad(F.pixel_shuffle(_balanced(planes, gains), 2), (2, 2, 2, 2), mode="reflect")
        rgb = F.pixel_shuffle(F.conv2d(mosaic, self.filters, stride=2).contiguous(), 2)
        return _corrected(rgb, matrix), _corrected(_smoothed(rgb, iso), matrix)

    def control(self, thumbnail: Tensor, gains: Tensor, look: Tensor, device: Tensor) -> Control:
        """A device's settings for a frame. They are linear in the device, so looks blend smoothly."""
        metering, local, grain, affine = (0.3 * self.linear_settings(device)).split(self.sizes, dim=1)
        # Gains below 1 are rare in training, and a tint that is extrapolated to them is far too strong.
        light = 4 * gains[:, ::3].clamp(min=1).log() - 2
        readings = F.pad(torch.cat([statistics(thumbnail), light], dim=1), (0, 1), value=1)
        shift, scale, bias = self.hidden_settings(device)[..., None].chunk(3, dim=1)
        table = None if self.tables is None else torch.tensordot(look, self.tables, 1)
        return Control(
            exposure=0.3 * metering.view(len(device), -1, 3).mT @ readings[..., None],
            local=local[:, None],
            grain=grain.view(-1, 3, 3).mT,
            affine=affine.view(-1, 4, 3).mT,
            first=self.first.matrix() + F.pad(shift, (3, 0)),
            second=self.second.matrix() * (1 + scale) + F.pad(bias, (HIDDEN, 0)),
            last=0.25 * self.last.matrix().expand(len(device), -1, -1),
            table=None if table is None else table.view(-1, 3, KNOTS, KNOTS, KNOTS),
        )

    def forward(self, picture: Tensor, grain: Tensor, around: Tensor, control: Control) -> Tensor:
        """Finish an Nx3xHxW picture, given what denoising took from it and its `surround`."""
        pixels, grain, around = (planes.flatten(2) for planes in (picture, grain, around))
        # Pixel values need more than bfloat16's eight bits. Corrections to them do not.
        with torch.autocast(picture.device.type, enabled=False):
            pixels = pixels.baddbmm(control.grain, grain) * (control.exposure + control.local @ around).exp()
            pixels = pixels + _mixed(control.affine, pixels)
        # Colours lie near the grey axis, so distances from it are stretched.
        stretched = 10 * pixels - 2 * (pixels.sum(1, keepdim=True) + 1)
        hidden = _mixed(control.second, _mixed(control.first, stretched).relu_()).relu_()
        pixels = pixels + _mixed(control.last, hidden)
        if control.table is not None:
            pixels = pixels + _looked_up(control.table, pixels)
        return pixels.view(picture.shape)
