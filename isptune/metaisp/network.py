"""The network. It reads the whole frame once, as a thumbnail, and then renders any part of it.

Everything that pools over space (attention, the scene and illuminant branches) sees only that thumbnail, in
training as in use. A pixel therefore does not depend on which patch or tile it is rendered in.
"""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from isptune.metaisp.blocks import (
    AttentionGroup,
    ChannelAttention,
    Group,
    Haar,
    Pooled,
    PositionAttention,
    conv,
    ramps,
    zeroed,
)
from isptune.metaisp.guide import Control, Guide, encode, plain_thumbnail, surround
from isptune.metaisp.options import NetworkOptions
from isptune.metaisp.scene import Scene

STRIDE = 16
"""The sides of a mosaic that the network takes are multiples of this."""
REACHES = {"encode": 20, "descend": 16, "deep": 192, "ascend": 12, "finish": 16}
"""For each pass of a rendering, the mosaic pixels around a result that it depends on."""


class Size(NamedTuple):
    width: int
    embedding: int
    scene_width: int
    scene_blocks: int
    class_blocks: int


SIZES = {"small": Size(16, 16, 32, 1, 1), "paper": Size(64, 128, 128, 4, 2)}


class Frame(NamedTuple):
    """What is known about N whole frames."""

    thumbnail: Tensor
    """Nx4xTxT: linear R, Gr, Gb and B."""
    gains: Tensor
    """Nx4."""
    matrix: Tensor
    """Nx3x3, as in `RawInfo`."""
    settings: Tensor
    """Nx2: ISO, and exposure in seconds."""
    look: Tensor
    """NxD: the share of each device."""


class Context(NamedTuple):
    """What the network made of N frames."""

    balance: Tensor
    """Nx4: the white balance in use, from the metadata or from the illuminant branch."""
    scale: Tensor
    shift: Tensor
    head: Tensor
    middle: Tensor
    styles: tuple[Tensor, ...]
    pooled: Pooled
    picture: Tensor
    control: Control | None


class Start(NamedTuple):
    """What the first and the last pass both need of a mosaic."""

    head: Tensor
    plain: Tensor | None = None
    """The guide's picture."""
    grain: Tensor | None = None
    """What denoising took from it."""


def _centred(encoded: Tensor) -> Tensor:
    """About 0, with a deviation near 1. Without this, layers with no normalisation hardly learn."""
    return 4 * (encoded - 0.45)


class Illuminant(nn.Module):
    """Estimates the factors from the source's white balance to a device's."""

    def __init__(self, width: int, embedding: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(4, width, 7, stride=2, padding=3)
        self.device = nn.Linear(embedding, width)
        self.body = nn.Sequential(nn.ReLU(), conv(width, width), nn.ReLU(), conv(width, width), nn.ReLU())
        self.last = zeroed(nn.Linear(width, 4))

    def forward(self, thumbnail: Tensor, device: Tensor) -> Tensor:
        features = self.first(thumbnail) * (1 + self.device(device))[:, :, None, None]
        return self.last(self.body(features).amax((2, 3))).float().exp()


class WaveletUnet(nn.Module):
    def __init__(self, inputs: int, width: int, attention: type[nn.Module]) -> None:
        super().__init__()
        double = 2 * width
        self.narrow, self.wide = Haar(width), Haar(double)
        self.head = conv(inputs, width)
        self.enter1, self.leave1 = conv(width + 2, width), conv(width, width)
        self.encoder1 = AttentionGroup(width, attention(width, 2, styled=False))
        self.enter2 = conv(4 * width, width)
        self.encoder2 = AttentionGroup(width, attention(width, 4, styled=False))
        self.encoder3 = nn.Sequential(conv(4 * width, double), Group(double))
        self.middle = nn.Sequential(
            conv(4 * double, double), Group(double), Group(double), conv(double, 4 * double)
        )
        self.decoder3 = nn.Sequential(Group(double), conv(double, 4 * width))
        self.decoder2 = AttentionGroup(width, attention(width, 4, styled=True))
        self.decoder1 = AttentionGroup(width, attention(width, 4, styled=True))
        self.exit2, self.exit1 = conv(width, 4 * width), conv(width, width)

    def encode(self, head: Tensor, box: Tensor, context: Context) -> Tensor:
        """The first level's way down."""
        x = torch.cat([head * context.head, ramps(box, *head.shape[2:]).to(head.dtype)], dim=1)
        return self.narrow.down(self.leave1(self.encoder1(self.enter1(x), box, None, context.pooled)))

    def descend(self, down1: Tensor, box: Tensor, context: Context) -> Tensor:
        """The second level's way down."""
        return self.narrow.down(self.encoder2(self.enter2(down1), box, None, context.pooled))

    def deep(self, down2: Tensor, context: Context) -> Tensor:
        """The third and fourth levels."""
        down3 = self.wide.down(self.encoder3(down2))
        x = (self.middle(down3) + down3) * context.middle
        return self.decoder3(self.wide.up(x)) + down2

    def ascend(self, x: Tensor, box: Tensor, context: Context) -> Tensor:
        """The second level's way up."""
        return self.decoder2(self.narrow.up(x), box, context.styles[0], context.pooled)

    def decode(self, up2: Tensor, down1: Tensor, head: Tensor, box: Tensor, context: Context) -> Tensor:
        """The first level's way up."""
        x = self.narrow.up(self.exit2(up2) + down1)
        return self.exit1(self.decoder1(x, box, context.styles[1], context.pooled)) + head

    def forward(self, head: Tensor, box: Tensor, context: Context) -> Tensor:
        down1 = self.encode(head, box, context)
        up2 = self.ascend(self.deep(self.descend(down1, box, context), context), box, context)
        return self.decode(up2, down1, head, box, context)


class MetaIsp(nn.Module):
    def __init__(self, options: NetworkOptions, devices: int, steered: bool = True) -> None:
        """Unless it is `steered`, the scene and illuminant branches are as in version 2 of its file."""
        super().__init__()
        size = SIZES[options.size]
        width, embedding = size.width, size.embedding
        self.devices = nn.Parameter(torch.randn(devices, embedding) * 2 * embedding**-0.5)
        self.device_middle = nn.Linear(embedding, 8 * width)
        self.device_styles = nn.Linear(embedding, 2 * width)
        self.balance = zeroed(nn.Linear(4, 4))
        self.balance_head = nn.Linear(4, width)
        self.iso, self.exposure = (
            nn.Sequential(nn.Linear(1, 32), nn.ReLU(), zeroed(nn.Linear(32, 8))) for _ in range(2)
        )
        self.scene = Scene(*size[2:], 8 * width) if options.scene else None
        self.illuminant = Illuminant(width, embedding) if options.illuminant else None
        self.guide = Guide(embedding) if options.guide else None
        attention = PositionAttention if options.attention == "position" else ChannelAttention
        self.unet = WaveletUnet(16 if options.guide else 4, width, attention)
        self.tail = nn.Sequential(conv(width, 4 * width), nn.PixelShuffle(2), zeroed(conv(width, 3)))
        self.steered = steered
        steers = steered and self.scene and self.guide
        self.steering = zeroed(nn.Bilinear(size.scene_width, embedding, 3)) if steers else None
        """What the scene adds to the logarithms of the guide's gains."""
        self.frozen = False
        """Whether training leaves the scene branch's BatchNorm statistics as they are."""

    def train(self, mode: bool = True) -> "MetaIsp":
        super().train(mode)
        # The branch has no dropout, so its mode changes nothing but its normalisation.
        if self.scene:
            self.scene.train(mode and not self.frozen)
        return self

    def _head(self, planes: Tensor, picture: Tensor | None, context: Context) -> Tensor:
        """The U-Net's first features: of the planes, and of the guide's picture at twice their size."""
        x = encode(planes) * context.scale + context.shift
        if self.guide and picture is not None:
            x = torch.cat([x, F.pixel_unshuffle(picture, 2)], dim=1)
        return self.unet.head(_centred(x).contiguous(memory_format=torch.channels_last))

    def survey(self, frame: Frame) -> Context:
        """Read the thumbnails and the metadata."""
        exact = partial(torch.autocast, frame.gains.device.type, enabled=False)
        with exact():
            device = frame.look @ self.devices
        thumbnail = encode(frame.thumbnail * frame.gains[:, :, None, None])
        centred = _centred(thumbnail) if self.steered else thumbnail
        balance = frame.gains * self.illuminant(centred, device) if self.illuminant else frame.gains
        middle = 1 + self.device_middle(device)
        if self.scene:
            summary = self.scene(thumbnail, from_mean=self.steered)
            middle = middle * (1 + self.scene.head(summary))
        with exact():
            gains = balance if self.steered else frame.gains
            picture = plain_thumbnail(frame.thumbnail, gains, frame.matrix)
            control = self.guide.control(picture, gains, frame.look, device) if self.guide else None
            if control and self.steering:
                steering = 0.1 * self.steering(summary.float(), device)[..., None]
                control = control._replace(exposure=control.exposure + steering)
            # Logarithms, because ISO and exposure each span several decades.
            iso, exposure = (frame.settings[:, :1] / 100).log(), (frame.settings[:, 1:] * 100).log()
            scale, shift = (0.1 * (self.iso(iso) + self.exposure(exposure))).chunk(2, dim=1)
        weights = encode(balance) + 0.1 * self.balance(balance)
        context = Context(
            balance=balance,
            scale=(weights * (1 + scale))[:, :, None, None],
            shift=shift[:, :, None, None],
            head=1 + self.balance_head(weights - 1)[:, :, None, None],
            middle=middle[:, :, None, None],
            styles=(1 + self.device_styles(device)).chunk(2, dim=1),
            pooled={},
            picture=picture,
            control=control,
        )
        whole = F.pad(frame.gains.new_zeros(len(picture), 2), (0, 2), value=1)
        head = self._head(F.avg_pool2d(frame.thumbnail, 4), F.avg_pool2d(picture, 2), context)
        self.unet(head, whole, context)  # Only to fill `pooled`.
        return context

    def start(self, mosaic: Tensor, frame: Frame, context: Context) -> Start:
        """Begin to render an Nx1xHxW linear RGGB mosaic."""
        planes = F.pixel_unshuffle(mosaic, 2)
        if not self.guide:
            return Start(self._head(planes, None, context))
        with torch.autocast(mosaic.device.type, enabled=False):
            gains = context.balance if self.steered else frame.gains
            noisy, plain = self.guide.plain(planes, gains, frame.matrix, frame.settings[:, 0])
        return Start(self._head(planes, plain, context), plain, noisy - plain)

    def finish(self, start: Start, features: Tensor, box: Tensor, context: Context) -> Tensor:
        """The Nx3xHxW sRGB picture, from the U-Net's last features. It is not clipped."""
        change = self.tail(features).float()
        if not self.guide or start.plain is None:
            return 0.45 + change
        with torch.autocast(change.device.type, enabled=False):
            around = surround(context.picture, box, *change.shape[2:])
        return self.guide(
            start.plain.add(change.contiguous(), alpha=0.2), start.grain, around, context.control
        )

    def forward(self, mosaic: Tensor, box: Tensor, frame: Frame) -> tuple[Tensor, Tensor]:
        """The picture of a mosaic that lies at `box` in its frame, and the Nx4 white balance that it has."""
        context = self.survey(frame)
        start = self.start(mosaic, frame, context)
        return self.finish(start, self.unet(start.head, box, context), box, context), context.balance
