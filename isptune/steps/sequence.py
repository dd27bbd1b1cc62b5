"""`isptune tune`: running a job's stages in order without DVC, and leaving out those that are up to date."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from isptune.digest import digest, read_note, remembered
from isptune.errors import IsptuneError
from isptune.io.files import write_json
from isptune.job.checks import check_device, check_job
from isptune.job.run import Run
from isptune.search.checkpoint import CHECKPOINTS
from isptune.steps.stages import STAGES, Stage, stage_inputs
from isptune.upgrade.crops import keep_earlier_crops

SIGNS = (".steps.json", "aligned/left_out.json", "crops/train.zarr", "journal/*.journal", "heldout/*.journal")
"""Any of these shows a run's folder. One that DVC has pulled lacks the first, and may lack some stages."""
VERDICTS = ("metrics.json", "evaluation.json", "report.html")


def _check_folder(folder: Path) -> None:
    """Refuse a folder in which a run would replace someone's own files."""
    if folder.is_file():
        raise IsptuneError(f"{folder}: it is a file; --out names a folder")
    outputs = ["pending", *(name for stage in STAGES for name in (*stage.writes, stage.keeps) if name)]
    taken = [folder / name for name in outputs if (folder / name).exists()]
    if taken and not any(path for sign in SIGNS for path in folder.glob(sign)):
        raise IsptuneError(f"{taken[0]}: a run would replace it; choose another --out folder")


@contextmanager
def opened(run: Run) -> Iterator[dict[str, Any]]:
    """Check the job, hold its folder, and yield the `stage_inputs`."""
    check_job(run)
    _check_folder(run.folder)
    with run:
        keep_earlier_crops(run.folder, run.folder / ".digests.json")
        with remembered(run.folder / ".digests.json") as file:
            inputs = stage_inputs(run, file)
        yield inputs


def _outputs(folder: Path, stage: Stage, file: Callable[[Path], str | None]) -> str:
    names = stage.writes or [stage.keeps]
    paths = [path for name in names for path in (folder / name, *sorted((folder / name).rglob("*")))]
    return digest([(path.relative_to(folder).as_posix(), file(path)) for path in paths])


def _looks_at_the_isp(run: Run, stage: Stage) -> bool:
    """Such a stage always runs, since the ISP may have changed. It takes earlier renders from the cache."""
    return stage.name in ("render", "refine") or (stage.name == "align" and run.job.data.dataset.rendered)


def advance(run: Run, inputs: dict[str, Any]) -> None:
    """Bring an `opened` run up to date. An output that was damaged, or changed by hand, is made again."""
    check_device(run)
    run, note = replace(run, version=digest(inputs)), run.folder / ".steps.json"
    made, earlier = read_note(note), ""
    with remembered(run.folder / ".outputs.json") as file:
        for stage in (stage for stage in STAGES if inputs[stage.name] is not None):
            wanted = digest(earlier, inputs[stage.name])
            known = None if _looks_at_the_isp(run, stage) else made.get(stage.name)
            if not known or known != [wanted, _outputs(run.folder, stage, file)]:
                # If it fails, no earlier verdict may stand beside the new best.yaml.
                for name in VERDICTS if stage.name == "evaluate" else ():
                    (run.folder / name).unlink(missing_ok=True)
                write_json(note, made | {stage.name: None})
                stage(run)
                made[stage.name] = [wanted, _outputs(run.folder, stage, file)]
                write_json(note, made)
            earlier = digest(earlier, made[stage.name][1])
    shutil.rmtree(run.folder / CHECKPOINTS, ignore_errors=True)


def run_steps(run: Run) -> None:
    with opened(run) as inputs:
        advance(run, inputs)
