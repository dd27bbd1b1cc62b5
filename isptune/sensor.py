"""A simulated phone sensor: colour filters, shot noise, read noise and a 12-bit converter."""

from dataclasses import dataclass

import numpy as np

from isptune.bayer import bilinear, linear, mosaic
from isptune.capture import Capture, Image, Pattern, RawInfo
from isptune.color import linear_to_srgb, srgb_to_linear, transform


@dataclass(frozen=True)
class Sensor:
    full_well: float = 6000.0
    """Electrons between black and white at ISO 100."""
    read_noise: float = 2.0
    """Electrons, before the amplifier."""
    converter_noise: float = 1.0
    """Counts, after the amplifier."""
    black: float = 256.0
    white: float = 4095.0
    gains: tuple[float, ...] = (2.0, 1.0, 1.6)
    matrix: tuple[float, ...] = (1.6, -0.45, -0.15, -0.25, 1.45, -0.2, 0.0, -0.55, 1.55)

    def noise(self, iso: float) -> tuple[float, float]:
        """(shot, read), as in `RawInfo.noise`."""
        shot = iso / 100 / self.full_well
        return shot, (self.read_noise * shot) ** 2 + (self.converter_noise / (self.white - self.black)) ** 2

    @property
    def to_linear_srgb(self) -> Image:
        """White balance and colour correction as one 3x3 matrix."""
        return (np.reshape(self.matrix, (3, 3)) * self.gains).astype(np.float32)

    def signal(self, linear_rgb: Image, pattern: Pattern) -> Image:
        """The HxW mosaic of HxWx3 linear sRGB without noise, with black at 0 and saturation at 1."""
        return np.maximum(mosaic(transform(linear_rgb, np.linalg.inv(self.to_linear_srgb)), pattern), 0)


PHONE = Sensor()


def expose(
    linear_rgb: Image,
    iso: float,
    rng: np.random.Generator,
    pattern: Pattern = "RGGB",
    sensor: Sensor = PHONE,
) -> Capture:
    """Capture HxWx3 linear sRGB. A higher ISO is a shorter exposure: as bright, with more noise."""
    shot, read = sensor.noise(iso)
    signal = sensor.signal(linear_rgb, pattern)
    noisy = rng.poisson(signal / shot) * shot + rng.normal(0, read**0.5, signal.shape)
    counts = np.clip(np.rint(sensor.black + noisy * (sensor.white - sensor.black)), 0, sensor.white)
    info = RawInfo(
        pattern=pattern,
        black=sensor.black,
        white=sensor.white,
        gains=sensor.gains,
        matrix=sensor.matrix,
        iso=iso,
        exposure=1 / iso,
        noise=(shot, read),
    )
    return Capture((counts / sensor.white).astype(np.float32), info)


def simulate_raw(
    srgb: Image,
    iso: float,
    rng: np.random.Generator,
    pattern: Pattern = "RGGB",
    light: float = 1.0,
    sensor: Sensor = PHONE,
) -> Capture:
    """Capture an HxWx3 photo. A `light` below 1 underexposes it by that factor."""
    return expose(srgb_to_linear(srgb) * np.float32(light), iso, rng, pattern, sensor)


def simulate_srgb(srgb: Image, iso: float, rng: np.random.Generator, sensor: Sensor = PHONE) -> Image:
    """An HxWx3 photo with the coloured, spatially correlated noise of a camera that does not denoise.

    Only the noise is demosaiced, so the photo stays an exact target.
    """
    rgb_linear = srgb_to_linear(srgb)
    noise = linear(expose(rgb_linear, iso, rng, "RGGB", sensor)) - sensor.signal(rgb_linear, "RGGB")
    noisy = rgb_linear + transform(bilinear(noise, "RGGB"), sensor.to_linear_srgb)
    return linear_to_srgb(np.clip(noisy, 0, 1))
