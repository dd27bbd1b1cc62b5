"""A software stand-in for a hardware ISP, from a Bayer mosaic to sRGB."""

from isptune.isps.raw.pipeline import RawIsp, develop

__all__ = ["RawIsp", "develop"]
