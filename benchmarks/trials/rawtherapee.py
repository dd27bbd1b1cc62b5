"""RawTherapee as an ISP of 23 parameters."""

import os
import subprocess
import tempfile
from pathlib import Path

from benchmarks.trials.sheets import whole
from isptune.capture import Capture, Image
from isptune.config.parameter import Params
from isptune.io.images import read_image
from isptune.io.rawfile import encode_capture

PARAMETERS = {
    "demosaic": {"choices": ["amaze", "rcd", "lmmse", "igv"], "default": "amaze"},
    "false_color": whole(0, 3, 0),
    "green_balance": whole(0, 100, 0),
    "black_offset": {"range": [-40, 40], "default": 0},
    "exposure": {"range": [-1, 2], "default": 0},
    "brightness": whole(-40, 40, 0),
    "contrast": whole(-40, 40, 0),
    "saturation": whole(-50, 50, 0),
    "red_red": whole(700, 1300, 1000),
    "red_green": whole(-300, 300, 0),
    "green_red": whole(-300, 300, 0),
    "green_blue": whole(-300, 300, 0),
    "blue_green": whole(-300, 300, 0),
    "blue_blue": whole(700, 1300, 1000),
    "luma_denoise": {"range": [0, 100], "default": 20},
    "luma_detail": {"range": [0, 100], "default": 50},
    "chroma_denoise": {"range": [0, 100], "default": 15},
    "chroma_red": {"range": [-50, 50], "default": 0},
    "chroma_blue": {"range": [-50, 50], "default": 0},
    "denoise_gamma": {"range": [1, 3], "default": 1.7},
    "impulse": whole(0, 100, 50),
    "sharpen_amount": whole(1, 400, 100),
    "sharpen_radius": {"range": [0.3, 2], "default": 0.5},
}
PROFILE = """\
[RAW Bayer]
Border=0
Method={demosaic}
CcSteps={false_color}
GreenEqThreshold={green_balance}
PreTwoGreen=true
PreBlack0={black_offset}
PreBlack1={black_offset}
PreBlack2={black_offset}
PreBlack3={black_offset}
[Exposure]
Compensation={exposure}
Brightness={brightness}
Contrast={contrast}
Saturation={saturation}
[Channel Mixer]
Enabled=true
Red={red_red};{red_green};0;
Green={green_red};1000;{green_blue};
Blue=0;{blue_green};{blue_blue};
[Directional Pyramid Denoising]
Enabled=true
CMethod=MAN
C2Method=MANU
Luma={luma_denoise}
Ldetail={luma_detail}
Chroma={chroma_denoise}
Redchro={chroma_red}
Bluechro={chroma_blue}
Gamma={denoise_gamma}
[Impulse Denoising]
Enabled=true
Threshold={impulse}
[Sharpening]
Enabled=true
Amount={sharpen_amount}
Radius={sharpen_radius}
"""


def develop(capture: Capture, params: Params) -> Image:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        dng = encode_capture(capture, ".dng")
        (folder / "in.dng").write_bytes(dng)
        (folder / "in.pp3").write_text(PROFILE.format(**params))
        # Loading the lens database and the system's colour profiles would take half of each call.
        (folder / "options").write_text(
            f"[Lensfun]\nDBDirectory={folder}\n[Color Management]\nICCDirectory={folder}\n"
        )
        subprocess.run(
            ["rawtherapee-cli", "-q", "-Y", "-o", "out.tif", "-p", "in.pp3", "-t", "-b16", "-c", "in.dng"],
            cwd=folder,
            env=os.environ | {"RT_SETTINGS": name, "RT_CACHE": name, "OMP_NUM_THREADS": "1"},
            check=True,
            capture_output=True,
        )
        return read_image(folder / "out.tif")
