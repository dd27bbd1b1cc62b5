"""The `render` stage of the paper's method: random settings, rendered for the U-Net to train on."""

from functools import partial

from isptune.checks.session import Checks
from isptune.errors import IsptuneError
from isptune.io.files import write_json
from isptune.job.run import Run
from isptune.regions.frames import Frames
from isptune.regions.unet import unet_crops
from isptune.search.unet_renders import CURRENT, render_random, whole_renders
from isptune.upgrade.trials import take_over_renders


def render(run: Run) -> None:
    if run.traits.live:
        raise IsptuneError(
            f"{run.source}: renders: the U-Net needs the ISP's input, which a live camera hides"
        )
    frames = Frames(run, "train")
    if (crops := unet_crops(frames))[0].target is None and "objects" not in crops[0].labels:
        raise IsptuneError(f"{run.source}: renders: the U-Net needs targets or boxes, and this data has none")
    take_over_renders(checks := Checks(frames, whole_renders(run.job, len(crops)), unet=True))
    write_json(run.folder / CURRENT, checks.steady(partial(render_random, run)))
