"""`isptune.tune`: the closed loop on arrays."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from isptune.capture import Capture, Image, Sample, as_floats
from isptune.config.base import parse
from isptune.config.parameter import Params
from isptune.digest import digest, digest_capture
from isptune.errors import IsptuneError
from isptune.io.images import wrong_scale
from isptune.isps.function import FunctionIsp, Render
from isptune.isps.options import IspOptions
from isptune.job.tuning import Goal
from isptune.objectives.objective import Objective
from isptune.rig.executors import shots
from isptune.rig.journal import Journal
from isptune.rig.loop import Loop, Trial, trial_rows
from isptune.rig.rig import Rig
from isptune.space import Space
from isptune.steps.run import exclusive, space_identity

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Result:
    params: Params
    """The best setting that was really rendered."""
    scores: dict[str, float]
    """Its scores on the inputs that it was tuned on."""
    influence: dict[str, float]
    """Each parameter's share in how the image changes around `params`."""
    _trials: list[Trial]

    @cached_property
    def trials(self) -> "pd.DataFrame":
        """One row a trial."""
        import pandas as pd

        return pd.DataFrame(trial_rows(self._trials))

    def __repr__(self) -> str:
        return f"Result(params={self.params}, scores={self.scores})"


def _image(array: Any, name: str) -> Image:
    image = as_floats(array)
    if image.dtype.kind != "f" or image.ndim not in (2, 3) or not image.size:
        raise IsptuneError(
            f"{name}: expected an HxW or HxWx3 array of floats, not {image.dtype} {image.shape}"
        )
    if not np.isfinite(image).all():
        raise IsptuneError(f"{name}: it holds NaN or infinite pixels")
    return image.astype(np.float32, copy=False)


def _input(array: Any, name: str) -> Image:
    if (kind := np.asarray(array).dtype) in (np.uint8, np.uint16):
        raise IsptuneError(
            f"{name}: it is {kind}, but `render` is given floats in [0, 1]; "
            f"divide it by {np.iinfo(kind).max}, and convert inside `render` if that needs integers"
        )
    return _image(array, name)


def _check_scales(samples: list[Sample]) -> None:
    """Inputs may be HDR, unless they end near 255. A target may be HDR where its input is."""
    peaks = [sample.capture.image.max(initial=0) for sample in samples]
    for number, (sample, peak) in enumerate(zip(samples, peaks, strict=True)):
        assert sample.target is not None
        if peak and (cause := wrong_scale(sample.capture.image, hdr=not 128 < max(peaks) < 300)):
            raise IsptuneError(f"inputs[{number}]: it {cause}")
        if cause := wrong_scale(sample.target, hdr=peak > 1):
            raise IsptuneError(f"targets[{number}]: it {cause}")


def _samples(inputs: Sequence[Any], targets: Sequence[Any], masks: Sequence[Any] | None) -> list[Sample]:
    masks = [None] * len(targets) if masks is None else masks
    if not len(inputs) == len(targets) == len(masks) or not len(inputs):
        raise IsptuneError(
            f"there are {len(inputs)} inputs, {len(targets)} targets and {len(masks)} masks; "
            "give lists of one length"
        )
    samples = []
    for number, (image, wanted, trusted) in enumerate(zip(inputs, targets, masks, strict=True)):
        target = _image(wanted, f"targets[{number}]")
        if target.shape[2:] not in ((), (1,), (3,)):
            raise IsptuneError(f"targets[{number}]: expected HxW or HxWx3, not {target.shape}")
        mask = None if trusted is None else np.asarray(trusted, bool)
        if mask is not None and mask.shape != target.shape[:2]:
            raise IsptuneError(f"masks[{number}]: its shape is {mask.shape}, its target's {target.shape}")
        live = np.empty((*target.shape[:2], 0), np.float32)
        capture = Capture(live if image is None else _input(image, f"inputs[{number}]"))
        target = target[..., 0] if target.shape[2:] == (1,) else target
        samples.append(Sample(capture, target, mask, name=f"targets[{number}]"))
    _check_scales(samples)
    return samples


def _source(render: Render) -> str:
    with suppress(OSError, TypeError):
        return inspect.getsource(render if inspect.isroutine(render) else type(render))
    return getattr(render, "__qualname__", type(render).__qualname__)


def tune(
    render: Render,
    parameters: Mapping[str, Any],
    inputs: Sequence[Any],
    targets: Sequence[Any],
    objective: str | Mapping[str, float] = "mse",
    budget: int = 100,
    seed: int = 0,
    *,
    masks: Sequence[Any] | None = None,
    constraints: Iterable[str] = (),
    metrics: Mapping[str, Any] | None = None,
    limits: Mapping[str, Mapping[str, float]] | None = None,
    noisy: bool | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    retries: int = 0,
    journal: str | Path | None = None,
    version: str | None = None,
) -> Result:
    """Find the setting at which `render(image, params)` turns `inputs` into `targets`.

    The arguments mean what they do in a job file. `render` runs in this process, unless `workers` or a
    `timeout` is given. With a `journal` folder, a second call resumes; as a function's behaviour cannot be
    read from it, that needs a `version`, to be changed whenever the ISP does.
    """
    if not callable(render):
        raise IsptuneError("render: expected a function of (image, params)")
    if journal is not None and version is None:
        raise IsptuneError("journal: also give a `version` that names this state of the ISP")
    wishes = {"objective": objective, "metrics": metrics or {}, "limits": limits or {}}
    goal = parse(Goal, wishes | {"budget": budget, "seed": seed}, "")
    if not goal.budget:
        raise IsptuneError("budget: it takes at least one trial")
    space = Space(parameters, constraints)
    driving = {"parameters": dict(parameters), "workers": workers, "timeout": timeout, "retries": retries}
    options = parse(IspOptions, driving, "")
    samples = _samples(inputs, targets, masks)
    loop = Loop(
        space, samples, Objective(goal.objective, samples, goal.metrics, goal.limits), goal.seed, noisy
    )
    with nullcontext() if journal is None else exclusive(Path(journal)):
        kept = None
        if journal is not None:
            calls = [(digest_capture(shot.capture), shot.size, shot.channels) for shot in shots(samples)]
            name = digest(_source(render), version, space_identity(space), calls, goal.seed)
            kept = Journal(Path(journal) / f"{name}.journal")
        with Rig(FunctionIsp(render), options, in_process=True) as rig:
            loop.run(rig, kept, goal.budget)
    return Result(dict(loop.best.params), loop.best.scores, loop.optimizer.influence(), loop.trials)
