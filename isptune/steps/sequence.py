"""Running a job's steps in order without DVC, and leaving out those that are up to date."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from isptune.digest import digest, read_note, remembered
from isptune.io.files import write_json
from isptune.registry import resolve
from isptune.rig.checkpoint import Checkpoint
from isptune.steps.inputs import step_inputs
from isptune.steps.job_checks import check_device, check_folder, check_job
from isptune.steps.run import Run

STEPS = {
    "align": ["aligned"],
    "crop": ["crops"],
    "render": ["renders/current.json"],
    "train": ["proxy"],
    "optimize": ["optimum.json"],
    "refine": ["search.json"],
    "evaluate": ["metrics.json", "evaluation.json", "details", "tuned"],
    "report": ["report.html"],
}
"""Each step is the function of its name in the module of its name. These are its outputs."""
ALWAYS = ("render", "refine")
"""These look at the ISP itself, and take what was rendered before from their journals."""
VERDICTS = ("metrics.json", "evaluation.json", "report.html")
CHECKPOINTS = ".checkpoints"
"""An unfinished run's tuners. They are large, and so are removed at its end."""


@contextmanager
def opened(run: Run) -> Iterator[dict[str, Any]]:
    """Check the job, hold its folder, and yield the `step_inputs`."""
    items = check_job(run)
    check_folder(run.folder)
    with run:
        with remembered(run.folder / ".digests.json") as file:
            inputs = step_inputs(run, items, file)
        yield inputs


def _outputs(folder: Path, step: str, file: Callable[[Path], str | None]) -> str:
    paths = [path for name in STEPS[step] for path in (folder / name, *sorted((folder / name).rglob("*")))]
    return digest([(path.relative_to(folder).as_posix(), file(path)) for path in paths])


def advance(run: Run, inputs: dict[str, Any]) -> None:
    """Bring an `opened` run up to date. An output that was damaged, or changed by hand, is made again."""
    check_device(run)
    run.checkpoints = lambda name: Checkpoint(run.folder / CHECKPOINTS / f"{name}.npz", [inputs])
    note = run.folder / ".steps.json"
    made, earlier = read_note(note), ""
    with remembered(run.folder / ".outputs.json") as file:
        for step in (step for step in STEPS if inputs[step] is not None):
            wanted = digest(earlier, inputs[step])
            calls_isp = step in ALWAYS or (step == "align" and run.job.data.dataset.rendered)
            if calls_isp or made.get(step) != [wanted, _outputs(run.folder, step, file)]:
                if step == "evaluate":  # If it fails, no earlier verdict may stand beside the new best.yaml.
                    for name in VERDICTS:
                        (run.folder / name).unlink(missing_ok=True)
                write_json(note, made | {step: None})
                resolve(f"isptune.steps.{step}:{step}")(run)
                made[step] = [wanted, _outputs(run.folder, step, file)]
                write_json(note, made)
            earlier = digest(earlier, made[step][1])
    shutil.rmtree(run.folder / CHECKPOINTS, ignore_errors=True)


def run_steps(run: Run) -> None:
    with opened(run) as inputs:
        advance(run, inputs)
