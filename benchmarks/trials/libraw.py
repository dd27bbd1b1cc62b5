"""LibRaw as an ISP of 16 parameters. The defaults are its own, without automatic brightness.

Its wavelet denoiser is left out, because LibRaw 0.22.2 crashes in it on these sheets.
"""

import io

import numpy as np
import rawpy

from benchmarks.trials.sheets import whole
from isptune.capture import Capture, Image
from isptune.config.parameter import Params
from isptune.io.rawfile import encode_capture

PARAMETERS = {
    "demosaic": {"choices": ["AHD", "LINEAR", "PPG", "DHT"], "default": "AHD"},
    "median_passes": whole(0, 2, 0),
    "fbdd": {"choices": ["Off", "Light"], "default": "Off"},
    "black": whole(-16, 32, 0),
    "black_red": whole(-8, 8, 0),
    "black_blue": whole(-8, 8, 0),
    "white": {"range": [0.5, 1], "default": 1},
    "red_gain": {"range": [0.7, 1.4], "log": True, "default": 1},
    "blue_gain": {"range": [0.7, 1.4], "log": True, "default": 1},
    "highlights": {"choices": ["Clip", "Ignore", "Blend"], "default": "Clip"},
    "exposure": {"range": [0.25, 8], "log": True, "default": 1},
    "preserve_highlights": {"range": [0, 1], "default": 0},
    "brightness": {"range": [0.5, 4], "log": True, "default": 1},
    "gamma": {"range": [1.2, 4], "default": 2.222},
    "toe_slope": {"range": [1.2, 20], "log": True, "default": 4.5},
    "primaries": {"choices": ["sRGB", "Adobe", "raw"], "default": "sRGB"},
}
DEFAULTS = {name: parameter["default"] for name, parameter in PARAMETERS.items()}


def develop(capture: Capture, params: Params = DEFAULTS) -> Image:
    info = capture.raw
    red, green, blue = np.multiply(info.gains, [params["red_gain"], 1, params["blue_gain"]])
    with rawpy.imread(io.BytesIO(encode_capture(capture, ".dng"))) as raw:
        codes = raw.postprocess(
            demosaic_algorithm=rawpy.DemosaicAlgorithm[params["demosaic"]],
            median_filter_passes=params["median_passes"],
            fbdd_noise_reduction=rawpy.FBDDNoiseReductionMode[params["fbdd"]],
            user_black=round(info.black) + params["black"],
            user_cblack=[params["black_red"], 0, params["black_blue"], 0],
            user_sat=round(info.white * params["white"]),
            user_wb=[red, green, blue, green],
            highlight_mode=rawpy.HighlightMode[params["highlights"]],
            exp_shift=params["exposure"],
            exp_preserve_highlights=params["preserve_highlights"],
            bright=params["brightness"],
            gamma=(params["gamma"], params["toe_slope"]),
            output_color=rawpy.ColorSpace[params["primaries"]],
            # Either would make a crop's picture depend on the other crops.
            no_auto_bright=True,
            adjust_maximum_thr=0,
            output_bps=16,
        )
    return codes / np.float32(65535)
