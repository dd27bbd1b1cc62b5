"""The steps of tuning, what each depends on, and running them all without DVC."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from isptune.datasets import DATASETS
from isptune.datasets.base import Item
from isptune.digest import digest, digest_code, plain, remembered
from isptune.io.files import read_json, write_json
from isptune.isps import BUILTIN
from isptune.objectives import METRICS
from isptune.registry import resolve
from isptune.steps.align import ALIGN, DEVELOP
from isptune.steps.job_checks import check_device, check_folder, check_job
from isptune.steps.run import Run, space_identity

STEPS = {
    "align": "isptune.steps.align:align",
    "crop": "isptune.steps.crop:crop",
    "render": "isptune.steps.render:render",
    "train": "isptune.steps.train:train",
    "optimize": "isptune.steps.optimize:optimize",
    "refine": "isptune.steps.refine:refine",
    "evaluate": "isptune.steps.evaluate:evaluate",
    "report": "isptune.steps.report:report",
}
SKIPPED_IF_FRESH = {
    "align": ["aligned"],
    "crop": ["crops"],
    "train": ["proxy"],
    "optimize": ["optimum.json"],
    "evaluate": ["metrics.json", "evaluation.json", "details"],
}
"""Steps that `run_steps` leaves out while these outputs stand and were made from the same inputs."""


def step_inputs(run: Run, items: list[Item], file: Callable[[Path], str | None]) -> dict[str, Any]:
    """For each step, all that its result depends on besides earlier steps. None if it has nothing to do."""
    job, data, isp = run.job, run.job.data, run.job.isp

    def inputs(step: str, code: Iterable[str | None] = (), /, **values: Any) -> Any:
        return plain(values, file) | {"code": digest_code([STEPS[step], *filter(None, code)])}

    def options(names: Iterable[str]) -> dict[str, Any]:
        return {name: job.metrics.get(name) for name in names}

    examples = digest(plain([(i.name, i.scene, i.split, i.columns, i.files) for i in items], file))
    source = {"source": data.source, "examples": examples}
    builtin = isp.builtin and BUILTIN[isp.builtin]
    space = {"space": space_identity(run.space), "order": list(run.space.free), "seed": job.seed}
    rig = {"isp": run.identity.value(program=False), "noisy": isp.noisy, **space}
    searched = [*job.objective, *job.limits, *(job.tradeoff.between if job.tradeoff else ())]
    scored = list(dict.fromkeys([*searched, *job.metrics, "psnr", "ssim"]))
    goal = job.model_dump(include={"objective", "limits", "table", "tradeoff"})
    sampling = {"ranges", "crops_per_render"}
    descent = {name for name in type(job.unet).model_fields if name.startswith(("descent", "starts"))}
    paper = job.renders > 0 or None
    return {
        "align": (data.look or data.align)
        and inputs(
            "align",
            [DEVELOP if data.look else ALIGN, DATASETS[data.kind]],
            **source,
            look=data.look,
            align=data.align,
        ),
        "crop": inputs(
            "crop",
            [DATASETS[data.kind], builtin],
            **source,
            data=data.model_dump(exclude={"source"}),
            geometry=[isp.builtin, isp.margin, isp.border, isp.takes_whole_frames, isp.whole_frames],
            knots=job.table and [job.table.column, job.table.knots],
        ),
        "render": paper
        and inputs(
            "render", [builtin], **rig, renders=job.renders, unet=job.unet.model_dump(include=sampling)
        ),
        "train": paper and inputs("train", **space, unet=job.unet.model_dump(exclude=descent)),
        "optimize": paper
        and inputs(
            "optimize",
            [METRICS[name] for name in job.objective],
            **space,
            objective=job.objective,
            metrics=options(job.objective),
            unet=job.unet.model_dump(include=descent),
        ),
        "refine": inputs(
            "refine",
            [builtin, *(METRICS[name] for name in searched)],
            **rig,
            **goal,
            **job.model_dump(include={"budget", "method", "landscapes"}),
            metrics=options(searched),
        ),
        "evaluate": inputs(
            "evaluate",
            [
                builtin,
                *(METRICS[name] for name in scored),
                "isptune.steps.sidd_benchmark" if job.sidd_benchmark else None,
            ],
            **rig,
            **goal,
            renders=job.renders,
            metrics=options(scored),
            benchmark=job.sidd_benchmark and sorted(job.sidd_benchmark.glob("*.[mM][aA][tT]")),
        ),
        "report": inputs("report"),
    }


@contextmanager
def opened(run: Run) -> Iterator[dict[str, Any]]:
    """Check the job, hold its folder, and yield the `step_inputs`."""
    items = check_job(run)
    check_folder(run.folder)
    with run:
        with remembered(run.folder / ".digests.json") as file:
            inputs = step_inputs(run, items, file)
        yield inputs


def advance(run: Run, inputs: dict[str, Any]) -> None:
    """Bring an `opened` run up to date. What was rendered before comes from the journals."""
    check_device(run)
    note = run.folder / ".steps.json"
    made = read_json(note) if note.exists() else {}
    upstream = ""
    for step, function in STEPS.items():
        upstream = digest(upstream, inputs[step], run.identity.value() if step == "render" else None)
        if step == "evaluate":
            upstream = digest(upstream, run.folder / "search.json")
        outputs = [run.folder / name for name in SKIPPED_IF_FRESH.get(step, ())]
        fresh = outputs and made.get(step) == upstream and all(path.exists() for path in outputs)
        if inputs[step] is None or fresh:
            continue
        if step == "evaluate":  # If it fails, no earlier verdict may stand beside the new best.yaml.
            for name in ("metrics.json", "evaluation.json", "report.html"):
                (run.folder / name).unlink(missing_ok=True)
        write_json(note, made | {step: None})
        resolve(function)(run)
        made[step] = upstream
        write_json(note, made)


def run_steps(run: Run) -> None:
    with opened(run) as inputs:
        advance(run, inputs)
