"""The registers of the `raw` ISP. Each is an integer code for a real quantity."""

from typing import NamedTuple

from isptune.config.parameter import Params


class Register(NamedTuple):
    low: int
    high: int
    default: int
    unit: int
    """The code that stands for 1."""


REGISTERS = {
    "black_level": Register(-64, 64, 0, 4096),
    "defect_threshold": Register(0, 255, 96, 512),
    "raw_nr_strength": Register(0, 64, 56, 64),
    "raw_nr_shot": Register(1, 255, 24, 1024),
    "raw_nr_read": Register(1, 255, 16, 4096),
    "raw_nr_radius": Register(8, 63, 36, 16),
    "raw_nr_guide": Register(0, 64, 40, 64),
    "wb_red": Register(-80, 80, 0, 64),
    "wb_blue": Register(-80, 80, 0, 64),
    "demosaic_detail": Register(0, 96, 48, 64),
    "demosaic_threshold": Register(1, 255, 16, 1024),
    "demosaic_cross": Register(0, 64, 58, 64),
    "false_color": Register(0, 64, 32, 64),
    "ccm_rg": Register(-128, 64, 0, 128),
    "ccm_rb": Register(-64, 64, 0, 128),
    "ccm_gr": Register(-64, 64, 0, 128),
    "ccm_gb": Register(-64, 64, 0, 128),
    "ccm_br": Register(-64, 64, 0, 128),
    "ccm_bg": Register(-128, 64, 0, 128),
    "exposure": Register(-48, 144, 0, 32),
    "headroom": Register(0, 63, 0, 32),
    "gamma": Register(160, 360, 240, 100),
    "tone_0": Register(-32, 32, 0, 256),
    "tone_1": Register(-32, 32, 0, 256),
    "tone_2": Register(-32, 32, 0, 256),
    "tone_3": Register(-32, 32, 0, 256),
    "tone_4": Register(-32, 32, 0, 256),
    "luma_nr_strength": Register(0, 64, 32, 64),
    "luma_nr_threshold": Register(1, 127, 10, 1024),
    "luma_nr_shadows": Register(0, 63, 16, 16),
    "chroma_nr_fine": Register(0, 64, 52, 64),
    "chroma_nr_coarse": Register(0, 64, 44, 64),
    "chroma_nr_threshold": Register(1, 127, 32, 256),
    "chroma_nr_edge": Register(1, 127, 32, 512),
    "saturation": Register(32, 255, 128, 128),
    "sharpen_fine": Register(0, 127, 16, 64),
    "sharpen_coarse": Register(0, 127, 16, 64),
    "sharpen_threshold": Register(0, 63, 8, 512),
    "sharpen_overshoot": Register(0, 63, 8, 512),
}

Values = dict[str, float]
"""What each register's code stands for."""


def decode(params: Params) -> Values:
    return {name: float(params[name]) / register.unit for name, register in REGISTERS.items()}
