"""darktable as an ISP of 16 parameters: the tone and colour of isptune's style, without its curves by hue."""

import tempfile
from functools import cache

import yaml

from isptune.capture import Capture, Image
from isptune.config.base import parse
from isptune.config.parameter import Params
from isptune.isps.command import CommandIsp
from isptune.isps.options import IspOptions
from isptune.job.developers import developer_job
from isptune.tuning_files.draft import PRESETS

OFF_DIAGONAL = ("red[1]", "red[2]", "green[0]", "green[2]", "blue[0]", "blue[1]")
PARAMETERS = {
    "exposure.exposure": {"range": [-1, 2.5], "default": 0.7},
    "sigmoid.contrast": {"range": [1, 2.5], "default": 1.5},
    "sigmoid.skew": {"range": [-0.8, 0.8], "default": 0},
    "sigmoid.white": {"range": [100, 200], "default": 120},
    "sigmoid.black": {"range": [0, 1], "default": 0.0152},
    "colorcorrection.saturation": {"range": [0.7, 1.5], "default": 1},
    **{f"colorcorrection.shadows[{axis}]": {"range": [-8, 8], "default": 0} for axis in (0, 1)},
    **{f"channelmixerrgb.{entry}": {"range": [0.6, 1.4], "default": 1} for entry in ("red[0]", "blue[2]")},
    **{f"channelmixerrgb.{entry}": {"range": [-0.4, 0.4], "default": 0} for entry in OFF_DIAGONAL},
}


@cache
def _darktable() -> tuple[CommandIsp, tempfile.TemporaryDirectory]:
    """With the folder for its settings, which take a third of the first call to write."""
    folder = tempfile.TemporaryDirectory()
    isp = yaml.safe_load(developer_job("darktable", None, "."))["isp"]
    isp |= {"parameters": PARAMETERS, "directory": folder.name}
    return CommandIsp(parse(IspOptions, isp, "isp", PRESETS)), folder


def develop(capture: Capture, params: Params) -> Image:
    return _darktable()[0].render(capture, params)
