"""What a run learns about its ISP, and hands on to a run that starts from it."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from isptune.capture import Sample
from isptune.config.parameter import Params
from isptune.job.run import Run
from isptune.proxies.transfer.effects import Effects, Learner, read_effects
from isptune.proxies.transfer.proxy import TransferProxy
from isptune.renders.cache import Render
from isptune.results import EFFECTS
from isptune.search.result import SEARCH, read_search
from isptune.search.stored import StoredRun
from isptune.space import Space


def learned(
    space: Space,
    best: Params,
    samples: Sequence[Sample],
    renders: Sequence[Render],
    earlier: Effects | None = None,
) -> Effects | None:
    learner = Learner(space, samples)
    for render in renders:
        learner.add(render.params, render.images(), render.params == best)
    return learner.effects(best, earlier)


def stored_effects(folder: Path) -> Effects | None:
    return read_effects(folder / EFFECTS) if (folder / EFFECTS).exists() else None


def effects_of(folder: Path) -> Effects | None:
    """A finished run's. Those of a release, which stored none, are learned from its renders."""
    if (effects := stored_effects(folder)) or not (folder / SEARCH).exists():
        return effects
    run = StoredRun(folder)
    renders = run.renders() if any((folder / EFFECTS).parent.glob("*.journal")) else []
    return learned(run.space, read_search(folder).params, run.samples, renders) if renders else None


@lru_cache(maxsize=1)
def earlier_proxy(run: Run) -> TransferProxy | None:
    """That of the run which `isp.start` names. A job's loops share it."""
    effects = effects_of(folder) if (folder := run.job.isp.earlier_run) else None
    return TransferProxy(effects) if effects else None
