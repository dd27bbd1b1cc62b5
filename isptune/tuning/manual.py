"""A rig that a person or another program drives, through `isptune ask` and `isptune tell`.

Both commands run the job from its journals up to the first render that is missing. `ask` writes that
request out and stops there; `tell` answers it.
"""

import shutil
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.digest import digest, digest_capture
from isptune.errors import IsptuneError, TrialError
from isptune.io.files import read_json, replacing, write_json
from isptune.isps.command import read_output, write_input
from isptune.tuning.rig import Rendered, Rig
from isptune.tuning.run import Run
from isptune.tuning.stations import Shot, regions_of, shots
from isptune.tuning.steps import run_steps


class _Stop(Exception):
    """The job cannot go on until the next `tell`."""


class _Driven(Rig):
    def __init__(self, run: Run) -> None:
        super().__init__(None, run.job.isp)
        self.pending = run.folder.absolute() / "pending"
        self.request: dict[str, Any] = {}
        if (self.pending / "request.json").exists():
            self.request = read_json(self.pending / "request.json")

    @property
    def width(self) -> int:
        return 1

    def key(self, params: Params, calls: list[Shot]) -> str:
        return digest(params, [digest_capture(shot.capture) for shot in calls])


class _Asking(_Driven):
    def submit(self, params: Params, samples: Sequence[Sample]) -> Future[Rendered]:
        calls = shots(samples)
        if self.request.get("id") != self.key(params, calls):
            with replacing(self.pending) as folder:
                folder.mkdir()
                inputs = [
                    write_input(shot.capture, folder / f"input-{number}", self.options).name
                    for number, shot in enumerate(calls)
                    if shot.capture.image.size
                ]
                self.request = {
                    "id": self.key(params, calls),
                    "params": params,
                    "scenes": [shot.capture.scene for shot in calls if not shot.capture.image.size],
                    "inputs": inputs,
                    "outputs": [f"output-{n}.{self.options.output_format}" for n in range(len(calls))],
                }
                write_json(folder / "request.json", self.request)
        raise _Stop


class _Telling(_Driven):
    def __init__(self, run: Run, images: Sequence[Path], failure: str | None) -> None:
        super().__init__(run)
        if not self.request:
            raise IsptuneError(f"{run.folder}: no setting is waiting for its images; run `isptune ask` first")
        self.files = images or [self.pending / name for name in self.request["outputs"]]
        self.failure = failure
        self.answered = False

    def _read(self, calls: list[Shot]) -> list[Image]:
        if len(self.files) != len(calls):
            raise IsptuneError(
                f"the setting needs {len(calls)} images, in the order asked, not {len(self.files)}"
            )
        images = []
        for path, shot in zip(self.files, calls, strict=True):
            try:
                images += regions_of(read_output(path, shot.capture, self.options), shot, self.options.border)
            except TrialError as error:
                raise IsptuneError(f"{path}: {error}; if the setting is at fault, tell --failed") from None
        return images

    def submit(self, params: Params, samples: Sequence[Sample]) -> Future[Rendered]:
        if self.answered:
            raise _Stop
        if self.request["id"] != self.key(params, calls := shots(samples)):
            raise IsptuneError("the job has changed since `isptune ask`; ask again")
        future: Future[Rendered] = Future()
        future.set_result(
            Rendered([], 0, TrialError(self.failure)) if self.failure else Rendered(self._read(calls), 0)
        )
        self.answered = True
        return future


def _advance(run: Run, rig: _Driven) -> bool:
    """Whether the job is finished."""
    run.rig = rig
    try:
        run_steps(run, driven=True)
    except _Stop:
        return False
    return True


def ask(run: Run) -> dict[str, Any]:
    """The setting to render next, with its files, or the verdict if there is none."""
    rig = _Asking(run)
    if _advance(run, rig):
        return {"done": True, "verdict": read_json(run.folder / "evaluation.json")["verdict"]}
    paths = {key: [str(rig.pending / name) for name in rig.request[key]] for key in ("inputs", "outputs")}
    return {"done": False} | rig.request | paths


def tell(run: Run, images: Sequence[Path] = (), failure: str | None = None) -> None:
    """Record the images of the setting last asked for, or that it failed."""
    rig = _Telling(run, images, failure)
    _advance(run, rig)
    shutil.rmtree(rig.pending)
