"""GraphicsMagick's colour, tone and sharpening operators as an ISP of 19 parameters."""

from benchmarks.trials.sheets import pipe
from isptune.capture import Capture, Image
from isptune.config.parameter import Params

PARAMETERS = {
    **{
        f"{row}_{column}": {"range": [0.6, 1.8], "default": 1}
        if row == column
        else {"range": [-0.5, 0.5], "default": 0}
        for row in "rgb"
        for column in "rgb"
    },
    "black": {"range": [0, 20], "default": 0},
    "gamma": {"range": [0.5, 2], "log": True, "default": 1},
    "white": {"range": [50, 100], "default": 100},
    "shoulder": {"range": [0.5, 2.5], "log": True, "default": 1},
    "lightness": {"range": [70, 130], "default": 100},
    "saturation": {"range": [50, 200], "default": 100},
    "hue": {"range": [90, 110], "default": 100},
    "unsharp_sigma": {"range": [0.4, 2], "default": 1},
    "unsharp_amount": {"range": [0, 3], "default": 0.5},
    "unsharp_threshold": {"range": [0, 0.1], "default": 0.05},
}
OPERATORS = (
    "-recolor {r_r},{r_g},{r_b},{g_r},{g_g},{g_b},{b_r},{b_g},{b_b} "
    "-level {black}%,{gamma},{white}% "
    "-negate -operator all pow {shoulder} -negate "
    "-modulate {lightness},{saturation},{hue} "
    "-unsharp 2x{unsharp_sigma}+{unsharp_amount}+{unsharp_threshold}"
)


def develop(capture: Capture, params: Params) -> Image:
    height, width, _ = capture.image.shape
    operators = OPERATORS.format(**{name: f"{value:f}" for name, value in params.items()})
    return pipe(
        f"gm convert -limit threads 1 -size {width}x{height} -depth 8 rgb:- {operators} rgb:-", capture.image
    )
