"""What each step depends on, besides the outputs of earlier steps.

A step depends on the whole job except for the keys that it is stated to ignore. So a key that is new, or
that was forgotten here, costs a rerun and never leaves a stale result.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from isptune.config.unet import UnetOptions
from isptune.datasets import DATASETS
from isptune.datasets.base import Item
from isptune.digest import digest, digest_code, digest_part, plain
from isptune.isps import BUILTIN
from isptune.objectives import METRICS
from isptune.proxies import PROXIES
from isptune.steps.preview_files import preview_items
from isptune.steps.run import Run, space_identity


def _within(section: str, keys: Iterable[str]) -> set[str]:
    return {f"{section}.{key}" for key in keys}


SCHEDULING = _within("isp", ["timeout", "retries", "workers", "rigs", "dask"])
SPACE = _within("isp", ["parameters", "constraints", "start"])
"""These count through the space that they give."""
CROPS = _within("data", ["crop", "crops", "frames", "test_share", "test_crop", "test_crops"])
DESCENT = _within("unet", (key for key in UnetOptions.model_fields if key.startswith(("descent", "starts"))))
GOAL = {"objective", "metrics"}
LOOP = {"budget", "limits", "proxy", "tradeoff", "landscapes"}
PROOF = {"previews", "sidd_benchmark"}
SEARCH = GOAL | LOOP | PROOF | {"method", "renders", "seed", "unet"}
IGNORED = {
    "align": SEARCH | CROPS | {"table"},
    "crop": SEARCH | _within("table", ["shared", "single"]),
    "render": GOAL | LOOP | PROOF | DESCENT | {"data", "method", "table"},
    "train": GOAL | LOOP | PROOF | DESCENT | {"data", "isp", "method", "table"},
    "optimize": LOOP | PROOF | {"data", "isp", "method", "table"},
    "refine": PROOF | {"data", "unet"},
    "evaluate": {"data", "unet"},
}


def _without(values: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    kept = {key: dict(value) if isinstance(value, dict) else value for key, value in values.items()}
    for key in keys:
        section, _, name = key.rpartition(".")
        (kept.get(section) or {} if section else kept).pop(name, None)
    return kept


def step_inputs(run: Run, items: list[Item], file: Callable[[Path], str | None]) -> dict[str, Any]:
    """For each step, JSON data that changes when its result may. None if the step has nothing to do."""
    job, data, folder = run.job, run.job.data, run.job.isp.directory
    stated = _without(job.model_dump(), SCHEDULING | SPACE)

    def inputs(step: str, *code: str, ignored: Iterable[str] = (), **derived: Any) -> Any:
        values = _without(stated, {*IGNORED[step], *ignored}) | derived
        return plain(values, file) | {"code": digest_code([f"isptune.steps.{step}", *code])}

    def files(items: Iterable[Item]) -> str:
        return digest(plain([(i.name, i.scene, i.split, i.columns, i.files) for i in items], file))

    examples: dict[str, Any] = {"examples": files(items), "dataset": digest_part(DATASETS, data.kind)}
    builtin: dict[str, Any] = {"builtin": job.isp.builtin and digest_part(BUILTIN, job.isp.builtin, folder)}
    space: dict[str, Any] = {"space": space_identity(run.space), "order": list(run.space.free)}
    rig = {"identity": run.identity.value(program=False), **builtin, **space}
    scorers: dict[str, Any] = {
        "scorers": [digest_part(METRICS, name) for name in [*job.scored, "psnr", "ssim"]]
    }
    blocks = job.sidd_benchmark and sorted(job.sidd_benchmark.glob("*.[mM][aA][tT]"))
    makers = ["isptune.metaisp.develop" if data.look else "isptune.alignment.pairs"]
    steps = {
        "align": inputs("align", *makers, ignored=["isp"], **examples) if data.look or data.align else None,
        "crop": inputs("crop", **examples, **builtin),
        "render": inputs("render", **rig) if job.renders else None,
        "train": inputs("train", **space) if job.renders else None,
        "optimize": inputs("optimize", **space, **scorers) if job.renders else None,
        "refine": inputs("refine", **rig, **scorers, proxy=digest_part(PROXIES, job.proxy)),
        "evaluate": inputs("evaluate", **rig, **scorers, blocks=blocks, previews=files(preview_items(job))),
    }
    if data.dataset.rendered:
        steps["align"] = inputs("align", **examples, **rig)
    return steps | {"report": {"code": digest_code(["isptune.steps.report"])}}
