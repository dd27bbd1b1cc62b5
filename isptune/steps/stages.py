"""The stages of a job, in their order. `isptune tune` runs this table, and dvc.yaml is made from it.

A stage depends on the whole job except for the keys that it is stated to ignore. So a key that is new, or
that was forgotten here, costs a rerun and never leaves a stale result.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from isptune.config.unet import UnetOptions
from isptune.datasets import DATASETS
from isptune.datasets.base import Item
from isptune.digest import digest, digest_code, digest_part, plain
from isptune.isps import BUILTIN
from isptune.job.previews import preview_items
from isptune.job.run import Run
from isptune.objectives import METRICS
from isptune.proxies import PROXIES
from isptune.registry import resolve
from isptune.results import EFFECTS


@dataclass(frozen=True)
class Stage:
    name: str
    """Also that of its module in this package, and of the function in that."""
    pool: Literal["cpu", "gpu", "capture"]
    """The kind of worker that it needs."""
    reads: tuple[str, ...]
    """Outputs of earlier stages, as paths in the run's folder."""
    writes: tuple[str, ...]
    ignores: Collection[str]
    keeps: str = ""
    """A further output, which it adds to from run to run."""

    def __call__(self, run: Run) -> None:
        resolve(f"isptune.steps.{self.name}:{self.name}")(run)


def _within(section: str, keys: Iterable[str]) -> set[str]:
    return {f"{section}.{key}" for key in keys}


SCHEDULING = _within("isp", ["timeout", "retries", "workers", "rigs", "dask"])
SPACE = _within("isp", ["parameters", "constraints", "start"])
"""These count through the space that they give."""
CROPS = _within("data", ["crop", "crops", "frames", "test_share", "test_crop", "test_crops"])
UNET = _within("unet", UnetOptions.model_fields)
SAMPLING = _within("unet", ["sampling", "ranges", "crops_per_render", "extrapolate"])
DESCENT = {key for key in UNET if key.startswith(("unet.descent", "unet.starts"))}
GOAL = {"objective", "metrics"}
LOOP = {"budget", "limits", "proxy", "tradeoff", "landscapes"}
PROOF = {"previews", "sidd_benchmark"}
SEARCH = GOAL | LOOP | PROOF | {"method", "renders", "seed", "unet"}
OFFLINE = LOOP | PROOF | {"data", "method", "table"}
TUNING = "crops/train.zarr"
LOSSES = "training.csv", "descent.csv"
VERDICT = "metrics.json", "evaluation.json", "details", "tuned"

STAGES = (
    Stage("align", "cpu", (), (), SEARCH | CROPS | {"table"}, keeps="aligned"),
    Stage("crop", "cpu", ("aligned",), ("crops",), SEARCH | _within("table", ["shared", "single"])),
    Stage("render", "capture", (TUNING,), (), OFFLINE | GOAL | (UNET - SAMPLING), keeps="renders"),
    Stage("train", "gpu", (TUNING, "renders"), (), OFFLINE | GOAL | DESCENT | {"isp"}, keeps="proxy"),
    Stage("optimize", "gpu", (TUNING, "proxy"), ("optimum.json", *LOSSES), OFFLINE | {"isp"}),
    Stage(
        "refine",
        "capture",
        (TUNING, "proxy", "optimum.json"),
        ("search.json", "best.yaml", "trials.csv"),
        PROOF | {"data", "unet"},
        keeps="journal",
    ),
    Stage(
        "evaluate",
        "capture",
        ("aligned/left_out.json", "crops", "proxy", "search.json"),
        VERDICT,
        {"data", "unet"},
        keeps="heldout",
    ),
    Stage("report", "cpu", ("evaluation.json", "details"), ("report.html",), ()),
)


def _without(values: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    kept = {key: dict(value) if isinstance(value, dict) else value for key, value in values.items()}
    for key in keys:
        section, _, name = key.rpartition(".")
        (kept.get(section) or {} if section else kept).pop(name, None)
    return kept


def stage_inputs(run: Run, file: Callable[[Path], str | None]) -> dict[str, Any]:
    """For each stage, JSON data that changes when its result may. None if the stage has nothing to do."""
    job, data, folder = run.job, run.job.data, run.job.isp.directory
    stated, ignored = _without(job.model_dump(), SCHEDULING | SPACE), {s.name: s.ignores for s in STAGES}

    def inputs(stage: str, *code: str, also_ignored: Iterable[str] = (), **derived: Any) -> Any:
        values = _without(stated, {*ignored[stage], *also_ignored}) | derived
        return plain(values, file) | {"code": digest_code([f"isptune.steps.{stage}", *code])}

    def files(items: Iterable[Item]) -> str:
        return digest(plain([(i.name, i.scene, i.split, i.columns, i.files) for i in items], file))

    examples: dict[str, Any] = {"examples": files(run.items), "dataset": digest_part(DATASETS, data.kind)}
    builtin: dict[str, Any] = {"builtin": job.isp.builtin and digest_part(BUILTIN, job.isp.builtin, folder)}
    constraints = sorted({constraint.text for constraint in run.space.constraints})
    space: dict[str, Any] = {"space": [*run.space.parameters.items()], "constraints": constraints}
    rig = {"identity": run.identity().value(program=False), **builtin, **space}
    scorers: dict[str, Any] = {"scorers": [digest_part(METRICS, m) for m in [*job.scored, "psnr", "ssim"]]}
    blocks = job.sidd_benchmark and sorted(job.sidd_benchmark.glob("*.[mM][aA][tT]"))
    effects = [*job.isp.earlier_run.glob(EFFECTS)] if job.isp.earlier_run else []
    maker = "isptune.metaisp.develop" if data.look else "isptune.alignment.pairs"
    align = inputs("align", maker, also_ignored=["isp"], **examples) if data.look or data.align else None
    return {
        "align": inputs("align", **examples, **rig) if data.dataset.rendered else align,
        "crop": inputs("crop", **examples, **builtin, for_unet=bool(job.renders)),
        "render": inputs("render", **rig) if job.renders else None,
        "train": inputs("train", **space) if job.renders else None,
        "optimize": inputs("optimize", **space, **scorers) if job.renders else None,
        "refine": inputs("refine", **rig, **scorers, proxy=digest_part(PROXIES, job.proxy), effects=effects),
        "evaluate": inputs("evaluate", **rig, **scorers, blocks=blocks, previews=files(preview_items(job))),
        "report": {"code": digest_code(["isptune.steps.report"])},
    }
