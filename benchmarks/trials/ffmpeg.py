"""A chain of FFmpeg's denoising, sharpening and tone filters as an ISP of 22 parameters."""

from benchmarks.trials.sheets import pipe, whole
from isptune.capture import Capture, Image
from isptune.config.parameter import Params

PARAMETERS = {
    "shrinkage": {"choices": ["hard", "soft", "garrote"], "default": "garrote"},
    "luma_threshold": {"range": [0, 80], "default": 2},
    "luma_steps": whole(1, 5, 5),
    "luma_percent": {"range": [0, 100], "default": 85},
    "chroma_threshold": {"range": [0, 80], "default": 2},
    "chroma_steps": whole(1, 5, 5),
    "chroma_percent": {"range": [0, 100], "default": 85},
    "hqdn3d_luma": {"range": [0.5, 40], "log": True, "default": 4},
    "hqdn3d_chroma": {"range": [0.5, 40], "log": True, "default": 3},
    "bilateral_space": {"range": [0.1, 10], "log": True, "default": 1},
    "bilateral_range": {"range": [0.005, 0.5], "log": True, "default": 0.1},
    "chromanr_threshold": {"range": [1, 100], "default": 30},
    "chromanr_size": whole(1, 5, 5),
    "unsharp_size": {"choices": [3, 5, 7, 9], "default": 5},
    "unsharp_luma": {"range": [-1, 2], "default": 1},
    "unsharp_chroma": {"range": [-1, 2], "default": 0},
    "contrast": {"range": [0.7, 1.3], "default": 1},
    "brightness": {"range": [-0.1, 0.1], "default": 0},
    "saturation": {"range": [0.5, 1.5], "default": 1},
    "gamma": {"range": [0.7, 1.4], "log": True, "default": 1},
    "gamma_red": {"range": [0.9, 1.1], "default": 1},
    "gamma_blue": {"range": [0.9, 1.1], "default": 1},
}
FILTERS = (
    "format=yuv444p,"
    "vaguedenoiser={luma_threshold}:{shrinkage}:{luma_steps}:{luma_percent}:planes=1,"
    "vaguedenoiser={chroma_threshold}:{shrinkage}:{chroma_steps}:{chroma_percent}:planes=6,"
    "hqdn3d={hqdn3d_luma}:{hqdn3d_chroma},"
    "bilateral={bilateral_space}:{bilateral_range},"
    "chromanr={chromanr_threshold}:{chromanr_size}:{chromanr_size},"
    "unsharp={unsharp_size}:{unsharp_size}:{unsharp_luma}:{unsharp_size}:{unsharp_size}:{unsharp_chroma},"
    "eq={contrast}:{brightness}:{saturation}:{gamma}:gamma_r={gamma_red}:gamma_b={gamma_blue}"
)


def develop(capture: Capture, params: Params) -> Image:
    height, width, _ = capture.image.shape
    rgb = "-f rawvideo -pix_fmt rgb24 -threads 1"
    filters = FILTERS.format(**params)
    return pipe(
        f"ffmpeg -filter_threads 1 {rgb} -s {width}x{height} -i - -vf {filters} {rgb} -", capture.image
    )
