"""Running one stage for one entry of params.yaml."""

import os
import shutil
import sys
from contextlib import nullcontext

from isptune.errors import IsptuneError, plain_errors, unknown
from isptune.io.files import write_json, write_text
from isptune.job.run import Run
from isptune.job.workspace import Workspace, read_workspace
from isptune.metaisp import STAGES as MODELS
from isptune.registry import resolve
from isptune.steps.stages import LOSSES, STAGES, Stage

from . import DATA, LOOKS

UNET = {"render": "renders/current.json", "train": "proxy/history.json", "optimize": "optimum.json"}
"""In a job without a U-Net, each of these stages only writes null into this file."""


def open_run(workspace: Workspace, name: str, present: bool = False) -> Run:
    return Run(workspace.entry("experiments", name, present), DATA / name, f"params.yaml: experiments.{name}")


def _experiment(stage: Stage, run: Run) -> None:
    with nullcontext() if int(os.environ.get("RANK", 0)) else run:  # Under torchrun, one holds the lock.
        if stage.name in UNET and not run.job.renders:
            write_json(run.folder / UNET[stage.name], None)
            for name in {*LOSSES} & {*stage.writes}:
                write_text(run.folder / name, "epoch,step,loss\n")
        else:
            stage(run)
    for output in (run.folder / name for name in (*stage.writes, stage.keeps) if name):
        if not output.is_file() and not any(output.glob("*")):
            write_text(output / ".keep", "DVC warns of an empty folder.\n")


def run_stage(stage: str, name: str, look: str = "") -> None:
    workspace, folder, tuning = read_workspace(), DATA / name, {one.name: one for one in STAGES}
    if stage == "report":  # Of a model too.
        resolve("isptune.stages.index:report")(folder)
    elif stage in tuning:
        _experiment(tuning[stage], open_run(workspace, name))
    elif stage in MODELS:
        resolve(MODELS[stage])(workspace.entry("models", name, False), folder)
    elif stage == "study":
        resolve("isptune.studies:run_study")(workspace.entry("studies", name, False), folder)
    elif stage == "look":
        LOOKS.mkdir(exist_ok=True)
        shutil.copyfile(folder / "model.safetensors", LOOKS / f"{look}.safetensors")
    else:
        raise IsptuneError(unknown("stage", stage, [*tuning, *MODELS, "study", "look"]))


if __name__ == "__main__":
    with plain_errors():
        run_stage(__spec__.name.rpartition(".")[2], *sys.argv[1:])
