"""Three simulated phones, and the scenes that they and a RAW camera shoot together.

Each phone meters the scene, compresses its tones locally, and treats hues differently, so no fixed colour
mapping gives its look. Each stands somewhere else, so its picture is off by a homography and by parallax.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from isptune.capture import Image
from isptune.color import RGB_TO_YCBCR, Colors, linear_to_srgb, luma, srgb_to_linear, transform
from isptune.datasets.views import Views
from isptune.sensor import PHONE, Sensor, expose

WARMTH = np.array([0.25, 0.0, -0.35])
"""The logarithm of the warmest light's colour, relative to daylight."""
LENS_BLUR = 0.7
"""In pixels, as a Gaussian's standard deviation. Without it, a shrunken photo is sharper than any capture."""
BORDER = 0.1
"""What the scene holds beyond each side of the RAW camera's frame, as a share of that frame."""


@dataclass(frozen=True)
class Phone:
    place: tuple[float, float]
    """Its offset (x, y) from the RAW camera, in units of the rig's spacing."""
    key: float
    """The brightness that its metering aims at."""
    metering: float
    """The exponent of the mean that it meters: a high one protects highlights."""
    adaptation: float
    """The share of the way to `key` that it goes."""
    local: float
    """The share of large-scale contrast that it removes."""
    cast: float
    """The share of the light's colour that its white balance leaves."""
    tint: tuple[float, float, float]
    contrast: float
    saturation: float
    hues: tuple[tuple[float, float, float], ...]
    """(hue, added saturation, turn) for favoured colours, with angles in degrees in the CbCr plane."""
    sharpening: float


SKIN, FOLIAGE, SKY = 130.0, 225.0, 325.0
PHONES = {
    "neutral": Phone((-1, 0), 0.19, 1, 0.7, 0.15, 0.1, (1, 1, 1), 0.1, 1, ((SKIN, -0.1, 0),), 0.2),
    "warm": Phone(
        (1, 0), 0.26, 0.5, 0.7, 0.3, 0.3, (1.2, 1, 0.7), 0.3, 1.05, ((SKIN, 0.15, 5), (SKY, -0.3, -10)), 0
    ),
    "vivid": Phone(
        (0, 1), 0.27, 1.5, 0.7, 0.4, 0, (0.96, 1, 1.06), 0.6, 1.25, ((FOLIAGE, 0.4, 10), (SKY, 0.35, 8)), 0.6
    ),
}


def _blur(plane: Image, sigma: float) -> Image:
    return cv2.GaussianBlur(plane, (0, 0), sigma).astype(np.float32)


def finish(rgb_linear: Image, phone: Phone) -> Image:
    """A phone's sRGB picture of HxWx3 white-balanced light."""
    brightness = luma(rgb_linear).clip(0) + 0.005
    metered = float(np.mean(brightness**phone.metering)) ** (1 / phone.metering)
    around = _blur(np.log(brightness + 0.02), 0.04 * max(brightness.shape))
    gain = (phone.key / metered) ** phone.adaptation * np.exp(phone.local * (around.mean() - around))
    exposed = rgb_linear.clip(0) * gain[..., None]
    toned = linear_to_srgb(np.minimum(exposed * 1.25 / (1 + exposed**2) ** 0.5, 1))
    toned += phone.contrast * toned * (1 - toned) * (2 * toned - 1)
    y, cb, cr = np.moveaxis(transform(toned, RGB_TO_YCBCR), -1, 0)
    chroma = (cb + 1j * cr) * phone.saturation
    hue = np.angle(chroma)
    for centre, added, turn in phone.hues:
        near = np.exp(3 * (np.cos(hue - np.radians(centre)) - 1))
        chroma = chroma * (1 + added * near) * np.exp(1j * np.radians(turn) * near)
    y = y + phone.sharpening * (y - _blur(y, 1))
    picture = transform(np.dstack([y, chroma.real, chroma.imag]), np.linalg.inv(RGB_TO_YCBCR))
    return np.rint(255 * picture.clip(0, 1)).astype(np.float32) / 255


def _field(rng: np.random.Generator, cells: int, side: int, channels: int = 1) -> Image:
    """Smooth noise of about unit variance, side x side x channels."""
    coarse = rng.normal(size=(cells, cells, channels)).astype(np.float32)
    return np.atleast_3d(cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)).astype(np.float32)


def lit_scene(photo: Image, side: int, rng: np.random.Generator, monitor: bool, repaint: bool) -> Image:
    """A square of linear light, exposed as the RAW camera would."""
    shortest = min(photo.shape[:2])
    span = int(rng.uniform(min(max(side, 0.6 * shortest), shortest), shortest))
    top, left = (rng.integers(length - span + 1) for length in photo.shape[:2])
    resampling = cv2.INTER_AREA if span >= side else cv2.INTER_CUBIC
    square = cv2.resize(photo[top : top + span, left : left + span], (side, side), interpolation=resampling)
    light: Colors = srgb_to_linear(square.clip(0, 1)) + 0.002
    if repaint:
        # A dozen photos hold few colours. Areas of random ones stand in for a larger collection.
        areas = _field(rng, 5, side, 4).argmax(-1)
        paints = np.exp(rng.normal(0, rng.uniform(0.1, 0.7), (4, 3)) + rng.normal(0, 0.4, (4, 1)))
        light = light[..., rng.permutation(3)] * _blur(paints[areas].astype(np.float32), 0.8)
    light = _blur(np.asarray(light, np.float32), LENS_BLUR)
    light = light + 0.01 * light.max() if monitor else light * np.exp(0.35 * _field(rng, 3, side))
    gain = min(0.14 / luma(light).mean(), 0.95 / np.quantile(light, 0.99)) * 2 ** rng.uniform(-0.9, 0.2)
    return (light * gain).astype(np.float32)


def _view(light: Image, near: Image, phone: Phone, size: int, rng: np.random.Generator) -> Image:
    """What a phone sees of a scene in which the area `near` stands in front of the rest."""
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32) - 0.5
    corners = square * rng.uniform(0.96, 1.06) + rng.uniform(-0.015, 0.015, (4, 2))
    corners += 0.02 * np.array(phone.place)
    homography = cv2.getPerspectiveTransform(
        (square + 0.5) * size, (corners * size + len(light) / 2).astype(np.float32)
    )
    pixels = np.dstack(np.meshgrid(*[np.arange(size, dtype=np.float32)] * 2))
    behind = cv2.perspectiveTransform(pixels, homography)
    front = behind + np.array(phone.place, np.float32) * np.float32(0.012 * size)
    cover = cv2.remap(near, front, None, cv2.INTER_LINEAR)[..., None]
    far, close = (
        cv2.remap(light, places, None, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT)
        for places in (behind, front)
    )
    return np.asarray(far + cover * (close - far), np.float32)


def random_light(rng: np.random.Generator, spread: float) -> tuple[Colors, Sensor]:
    """A random light's colour, and the sensor with the white balance that it needs."""
    colour = np.exp(WARMTH * rng.uniform(-1, 1) * spread + rng.normal(0, 0.05, 3) * [1, 0, 1])
    return colour, replace(PHONE, gains=tuple((PHONE.gains / colour).tolist()))


def shoot(
    photo: Image,
    size: int,
    seed: tuple[int, ...],
    phones: Iterable[str],
    iso: tuple[float, float],
    monitor: bool = False,
    repaint: bool = False,
) -> Views:
    """A size x size RAW capture of a part of an sRGB photo at an ISO in a range, and the phones' pictures.

    A `monitor` shows the photo flat, with lifted blacks, and under nearly the same light every time.
    """
    rng = np.random.default_rng(seed)
    border = round(BORDER * size)
    light = lit_scene(photo, size + 2 * border, rng, monitor, repaint)
    near = np.zeros(light.shape[:2], np.float32)
    if not monitor:
        near = (_field(rng, 4, len(light))[..., 0] > 0.5).astype(np.float32)
    colour, sensor = random_light(rng, 0.3 if monitor else 1)
    sensitivity = round(iso[0] * (iso[1] / iso[0]) ** rng.random())
    capture = expose(light[border:-border, border:-border], sensitivity, rng, sensor=sensor)
    pictures, gains = {}, {}
    for name in phones:
        phone = PHONES[name]
        cast = (colour**phone.cast * phone.tint).astype(np.float32)
        own = np.random.default_rng([*seed, list(PHONES).index(name) + 1])
        pictures[name] = finish(_view(light, near, phone, size, own) * cast, phone)
        gains[name] = tuple((sensor.gains * cast).tolist())
    return Views(capture, pictures, gains)
