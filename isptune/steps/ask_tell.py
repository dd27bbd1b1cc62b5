"""`isptune ask` and `isptune tell`: a job whose ISP a person or another program drives.

The job runs from its cache up to the first render that is missing, and that request is written out.
`tell` answers it and goes on to the next, so `ask` need run the job only after something else has changed.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from isptune.digest import digest, read_note
from isptune.errors import IsptuneError, TrialError
from isptune.io.files import write_json
from isptune.job.run import Run
from isptune.results import read_evaluation
from isptune.rig.manual import MissingRender, in_asked_order, read_answer, request_id, write_request
from isptune.rig.rig import Rendered
from isptune.steps.sequence import advance, opened

PENDING, REQUEST = "pending", "pending/request.json"


def _missing(run: Run, inputs: dict[str, Any]) -> MissingRender | None:
    """Run the job as far as its cache goes. None if that is its end."""
    try:
        advance(run, inputs)
    except MissingRender as missing:
        return missing
    return None


def _state(run: Run, inputs: dict[str, Any]) -> str:
    """All that decides which request comes next."""
    files = (path for kind in ("journal", "answers") for path in run.folder.glob(f"*/*.{kind}"))
    return digest(inputs, sorted((path.name, path.stat().st_size) for path in files))


def ask(run: Run) -> dict[str, Any]:
    """The setting to render next, with its files, or the verdict if there is none."""
    pending = run.folder.absolute() / PENDING
    with opened(run) as inputs:
        request = read_note(run.folder / REQUEST)
        if request.get("state") != _state(run, inputs):
            if not (missing := _missing(run, inputs)):
                return {"done": True, "verdict": read_evaluation(run.folder)["verdict"]}
            if request.get("id") != request_id(missing):
                request = write_request(pending, missing, run.job.isp)
        write_json(run.folder / REQUEST, request | {"state": _state(run, inputs), "asked": True})
    paths = {key: [str(pending / name) for name in request[key]] for key in ("inputs", "outputs")}
    told = {"shots": request["shots"]} if any(request.get("shots", ())) else {}
    return {"done": False} | {key: request[key] for key in ("id", "params", "scenes")} | paths | told


def tell(run: Run, images: Sequence[Path] = (), failure: str | None = None) -> None:
    """Record the images of the setting last asked for, or that it failed."""
    pending = run.folder.absolute() / PENDING
    with opened(run) as inputs:
        request = read_note(run.folder / REQUEST)
        if not request.get("asked"):
            raise IsptuneError(f"{run.folder}: no setting is waiting for its images; run `isptune ask` first")
        if not (missing := _missing(run, inputs)) or request_id(missing) != request["id"]:
            raise IsptuneError("the job has changed since `isptune ask`; ask again")
        if failure:
            missing.keep(Rendered([], 0, TrialError(failure)))
        else:
            files = in_asked_order(images, request) or [pending / name for name in request["outputs"]]
            missing.keep(Rendered(read_answer(files, missing, run.job.isp), 0))
        if missing := _missing(run, inputs):
            request = write_request(pending, missing, run.job.isp)
            write_json(run.folder / REQUEST, request | {"state": _state(run, inputs), "asked": False})
        else:
            shutil.rmtree(pending)
