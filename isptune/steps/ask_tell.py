"""A rig that a person or another program drives, through `isptune ask` and `isptune tell`.

The job runs from its journals up to the first render that is missing, and that request is written out.
`tell` answers it and goes on to the next, so `ask` need run the job only after something else has changed.
"""

import shutil
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.digest import digest, digest_capture
from isptune.errors import IsptuneError, TrialError
from isptune.io.files import read_json, replacing, write_json
from isptune.isps.command import read_output, write_input
from isptune.rig.executors import Shot, regions_of, shots
from isptune.rig.rig import Rendered, Rig
from isptune.steps.run import Run
from isptune.steps.sequence import advance, opened


class _Stop(Exception):
    """The job cannot go on until the next `tell`."""


class _Answer(NamedTuple):
    id: str
    files: Sequence[Path]
    failure: str | None


class _Driven(Rig):
    """Gives its one answer, if it has one, and stops at the next request."""

    def __init__(self, run: Run, inputs: dict[str, Any]) -> None:
        super().__init__(None, run.job.isp)
        self._run, self._inputs = run, inputs
        self.pending = run.folder.absolute() / "pending"
        self._note = self.pending / "request.json"
        self.request: dict[str, Any] = read_json(self._note) if self._note.exists() else {}
        self.answer: _Answer | None = None

    @property
    def width(self) -> int:
        return 1

    def state(self) -> str:
        """All that decides which request comes next."""
        journals = sorted((path.name, path.stat().st_size) for path in self._run.folder.glob("*/*.journal"))
        return digest(self._inputs, journals)

    def save(self, asked: bool) -> None:
        write_json(self._note, self.request | {"state": self.state(), "asked": asked})

    def _write(self, key: str, params: Params, calls: list[Shot]) -> None:
        with replacing(self.pending) as folder:
            folder.mkdir()
            self.request = {
                "id": key,
                "params": params,
                "scenes": [shot.capture.scene for shot in calls if not shot.capture.image.size],
                "inputs": [
                    write_input(shot.capture, folder / f"input-{number}", self.options).name
                    for number, shot in enumerate(calls)
                    if shot.capture.image.size
                ],
                "outputs": [f"output-{n}.{self.options.output_format}" for n in range(len(calls))],
            }

    def _read(self, files: Sequence[Path], calls: list[Shot]) -> list[Image]:
        if len(files) != len(calls):
            raise IsptuneError(f"the setting needs {len(calls)} images, in the order asked, not {len(files)}")
        images = []
        for path, shot in zip(files, calls, strict=True):
            try:
                images += regions_of(read_output(path, shot.capture, self.options), shot, self.options.border)
            except TrialError as error:
                raise IsptuneError(f"{path}: {error}; if the setting is at fault, tell --failed") from None
        return images

    def submit(self, params: Params, samples: Sequence[Sample]) -> Future[Rendered]:
        calls = shots(samples)
        key = digest(params, [digest_capture(shot.capture) for shot in calls])
        answer, self.answer = self.answer, None
        if answer is None:
            if self.request.get("id") != key:
                self._write(key, params, calls)
            raise _Stop
        if answer.id != key:
            raise IsptuneError("the job has changed since `isptune ask`; ask again")
        self.request = {}  # The next may be the same one again, and must not find these outputs.
        future: Future[Rendered] = Future()
        if answer.failure:
            future.set_result(Rendered([], 0, TrialError(answer.failure)))
        else:
            future.set_result(Rendered(self._read(answer.files, calls), 0))
        return future

    def finish(self) -> bool:
        """Run the job as far as it goes. Returns whether that is its end."""
        self._run.rig = self
        try:
            advance(self._run, self._inputs)
        except _Stop:
            return False
        return True


def _ordered(images: Sequence[Path], request: dict[str, Any]) -> Sequence[Path]:
    """Files that are named as the request's own go by name. A shell lists output-10 before output-2."""
    for key in ("outputs", "inputs"):
        stems = [Path(name).stem for name in request[key]]
        if sorted(stems) == sorted(path.stem for path in images):
            return sorted(images, key=lambda path: stems.index(path.stem))
    return images


def ask(run: Run) -> dict[str, Any]:
    """The setting to render next, with its files, or the verdict if there is none."""
    with opened(run, driven=True) as inputs:
        rig = _Driven(run, inputs)
        if rig.request.get("state") != rig.state() and rig.finish():
            return {"done": True, "verdict": read_json(run.folder / "evaluation.json")["verdict"]}
        rig.save(asked=True)
    paths = {key: [str(rig.pending / name) for name in rig.request[key]] for key in ("inputs", "outputs")}
    return {"done": False} | {key: rig.request[key] for key in ("id", "params", "scenes")} | paths


def tell(run: Run, images: Sequence[Path] = (), failure: str | None = None) -> None:
    """Record the images of the setting last asked for, or that it failed."""
    with opened(run, driven=True) as inputs:
        rig = _Driven(run, inputs)
        if not rig.request.get("asked"):
            raise IsptuneError(f"{run.folder}: no setting is waiting for its images; run `isptune ask` first")
        files = _ordered(images, rig.request) or [rig.pending / name for name in rig.request["outputs"]]
        rig.answer = _Answer(rig.request["id"], files, failure)
        if rig.finish():
            shutil.rmtree(rig.pending)
        else:
            rig.save(asked=False)
