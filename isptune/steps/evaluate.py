"""The `evaluate` step: the defaults and the result on the real ISP, on held-out scenes."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.datasets.store import Store
from isptune.digest import digest
from isptune.io.files import read_json, replacing, write_json
from isptune.io.tables import write_table
from isptune.isps.config_file import write_tuned
from isptune.objectives.interval import paired_gain
from isptune.objectives.objective import Objective, metric, worst_ratio
from isptune.registry import resolve
from isptune.results import EVALUATION, VERSION, table_rows
from isptune.rig.renders import Renders, Request
from isptune.space import Space
from isptune.steps.computed import left_out
from isptune.steps.gain_table import interpolate
from isptune.steps.heldout import HeldOut, Scored, Setting
from isptune.steps.pictures import sample_rows
from isptune.steps.previews import preview_rows
from isptune.steps.run import Run
from isptune.steps.spec import held_out_spec
from isptune.steps.verdict import judge
from isptune.tuner.trials import Trial, trial_rows
from isptune.version import __version__


def settings_of(run: Run, search: dict[str, Any]) -> dict[str, Setting]:
    """Every setting that is scored, by name. A gain table's `tuned` depends on the shot."""
    fixed = {"default": run.space.defaults, "tuned": search["params"]}
    if search["unet"]:
        fixed["unet"] = search["unet"]["params"]
    if table := search.get("table"):
        fixed["single"] = search["params"]
    fixed |= {f"point {n}": params for n, params in enumerate(search.get("front", []), 1)}
    settings: dict[str, Setting] = {name: partial(lambda p, _: p, params) for name, params in fixed.items()}
    if table and (options := run.job.table):
        linear = options.interpolation == "linear"
        settings["tuned"] = lambda row: interpolate(run.space, table["settings"], options.place(row), linear)
    return settings


def _parameters(space: Space, search: dict[str, Any]) -> list[dict[str, Any]]:
    rows = []
    idle = space.inactive(search["params"]) | set(search["idle"])
    for name, parameter in space.parameters.items():
        value = search["params"][name]
        low, high = parameter.range or (None, None)
        rows.append(
            {
                "name": name,
                "default": space.defaults[name],
                "tuned": value,
                "low": low,
                "when": parameter.when,
                "high": high,
                "log": parameter.log,
                "choices": parameter.choices,
                "frozen": not parameter.free,
                "influence": None if name in idle else search["influence"].get(name),
                "at_bound": parameter.free
                and bool(parameter.range)
                and not parameter.array
                and value in map(parameter.decode, (0, 1)),
                "idle": name in idle,
                "step": parameter.spacing,
                "shape": parameter.shape if parameter.array else None,
                "pairs": parameter.pairs,
                "paths": parameter.paths,
                "columns": space.columns(name),
            }
        )
    return rows


def _promises(run: Run, search: dict[str, Any]) -> list[dict[str, Any]]:
    """What each proxy expected of the setting that it chose, beside what the ISP gave on the same crops."""
    promises = []
    if unet := search["unet"]:
        store = run.store("train")
        renders = Renders(run.journal("heldout", store.inputs, "tuning crops"), store)
        request = Request(unet["params"], unet["samples"])
        renders.ensure(run.rig, [request], "check the U-Net's promise", lambda error: error)
        samples, images = [store[i] for i in request.samples], renders.images(request)
        delivered = {"psnr": metric("psnr", samples).score(images)} if "psnr" in unet["promised"] else {}
        delivered["loss"] = Objective(run.job.objective, samples, run.job.metrics)(images).loss
        for measure, promised in unet["promised"].items():
            promises.append(
                {"proxy": "unet", "measure": measure, "promised": promised, "delivered": delivered[measure]}
            )
    for trial in search["history"]:
        if trial["params"] == search["params"] and trial["promised"] is not None:
            row = {
                "proxy": "kernel",
                "measure": "loss",
                "promised": trial["promised"],
                "delivered": trial["loss"],
            }
            return [*promises, row]
    return promises


def _extras(run: Run, search: dict[str, Any], scored: dict[str, Scored], details: Path) -> dict[str, Any]:
    """The gain table and the trade-off, as report data and as CSV files."""
    front = None
    if table := search.get("table"):
        write_table(details / "table.csv", table_rows(table))
    if run.job.tradeoff:
        between = run.job.tradeoff.between
        points = [
            {"point": n, "scores": {m: scored[f"point {n}"].overall[m] for m in between}, "params": params}
            for n, params in enumerate(search["front"], 1)
        ]
        rows = [
            {"point": p["point"]} | {f"score.{m}": p["scores"][m] for m in between} | p["params"]
            for p in points
        ]
        write_table(details / "front.csv", rows)
        front = {"between": between, "points": points}
    return {"table": table, "front": front, "landscapes": search.get("landscapes", [])}


def _benchmark(run: Run, params: Params, details: Path) -> dict[str, float]:
    def render(samples: list[Sample]) -> list[Image]:
        assert run.rig
        rendered = run.rig.submit(params, samples).result()
        if rendered.error:
            raise rendered.error
        return rendered.images

    raw = run.store("train")[0].capture.raw is not None
    return resolve("isptune.steps.sidd_benchmark:run_benchmark")(render, run.job.sidd_benchmark, details, raw)


def _digest_data(store: Store) -> str:
    """A digest of all that a score depends on: inputs, targets, masks, labels and columns."""
    return digest(store.inputs, [(e.get("checksum"), e["labels"], e["columns"]) for e in store.entries])


def _provenance(run: Run, held: HeldOut, search: dict[str, Any]) -> dict[str, Any]:
    job, train = run.job, run.tuning
    data = {"dataset": job.data.kind, "crops": len(train), "test_crops": len(held.store)}
    for side, store in (("train", train), ("test", held.store)):
        data[f"{side}_scenes"] = sorted({entry["scene"] for entry in store.entries})
    return {
        "data": data | {"digest": digest(_digest_data(train), _digest_data(held.store))},
        "left_out": left_out(run.folder) if job.data.align or job.data.look else [],
        "isp": job.isp.builtin or job.isp.python or " ".join(job.isp.command or ["driven by ask and tell"]),
        "code_version": f"{__version__} ({search['code'][:8]})",
        "seed": job.seed,
    }


def _compared(held: HeldOut, scored: dict[str, Scored], search: dict[str, Any]) -> dict[str, Any]:
    """The scores, their changes and the limits."""
    job, limits = held.run.job, held_out_spec(held, scored, search["spec"]["lines"])
    before, after = scored["default"], scored["tuned"]
    if not job.objective:
        # Every setting is compared on the same lines: the held-out ones, or else those it was tuned on.
        for name, result in scored.items():
            side = "default" if name == "default" else "tuned"
            rows = held_out_spec(held, {"default": before, "tuned": result}, []) or limits
            result.overall["loss"] = worst_ratio((row["ratios"][side], row["guard"]) for row in rows)
    scenes, names = ([entry[key] for entry in held.store.entries] for key in ("scene", "name"))
    changes = {name: after.each[name] - before.each[name] for name in after.overall}
    by_image = np.bincount(np.unique(names, return_inverse=True)[1], np.nan_to_num(changes["loss"]))
    return {
        "objective": job.objective,
        "higher_is_better": held.higher_is_better | {"loss": False},
        "scores": {name: result.overall for name, result in scored.items() if not name.startswith("point")},
        "gains": {
            name: paired_gain(after.overall[name] - before.overall[name], change, scenes, names)
            for name, change in changes.items()
        },
        "images_worse": int((by_image > 0).sum()),
        "limits": limits,
        "conflicts": search["spec"]["conflicts"],
    }


def _deliver(run: Run, search: dict[str, Any], improved: bool) -> str | None:
    """Write tuned/, and return the file that earned the verdict. With no gain, tuned/ is the user's own."""
    params, table = (search["params"], search.get("table")) if improved else (run.space.defaults, None)
    written = write_tuned(run.job.isp, run.folder, params, table)
    if not improved:
        return None
    if written:
        return "tuned" if table else written[0].relative_to(run.folder).as_posix()
    return "details/table.csv" if table else "best.yaml"


def evaluate(run: Run) -> None:
    """Write metrics.json, evaluation.json, details/ and tuned/."""
    job, search = run.job, read_json(run.folder / "search.json")
    held = HeldOut(run)
    settings = settings_of(run, search)
    held.render(settings)
    scored = held.score(settings)
    tuned = search["table"]["settings"] if job.table else [search["params"]]
    counted = (
        "trials",
        "failed",
        "commonest_failure",
        "failed_renders",
        "isp_seconds",
        "inert",
        "unexplored",
    )
    evaluation = {
        "version": VERSION,
        "name": run.folder.resolve().name,
        **held.store.summary,
        **_compared(held, scored, search),
        **{key: search[key] for key in counted},
        "renders": job.renders,
        "varies": search["checks"]["varies"],
        "changed": any(params != run.space.defaults for params in tuned),
        "history": [
            {key: row[key] for key in ("trial", "loss", "best", "promised", "error")}
            for row in trial_rows([Trial(**trial) for trial in search["history"]])
        ],
        "parameters": _parameters(run.space, search),
        "promises": _promises(run, search),
        "figures": held.figures,
        **_provenance(run, held, search),
    }
    notes = [*held.store.summary.get("notes", []), *run.space.notes, *search["checks"]["notes"], *held.notes]
    evaluation["notes"] = list(dict.fromkeys(notes))
    with replacing(run.folder / "details") as details:
        evaluation["samples"] = sample_rows(held, settings, scored, details)
        evaluation["previews"] = preview_rows(run, settings, details, evaluation["notes"])
        evaluation |= _extras(run, search, scored, details)
        if job.sidd_benchmark:
            evaluation["sidd_benchmark"] = _benchmark(run, search["params"], details)
    evaluation |= judge(evaluation)
    evaluation["setting"] = _deliver(run, search, evaluation["improved"])
    write_json(run.folder / EVALUATION, evaluation)
    headline = ("trials", "renders", "sidd_benchmark", "improved", "held_out", "simulated")
    metrics = evaluation["scores"] | {key: evaluation[key] for key in headline if key in evaluation}
    write_json(run.folder / "metrics.json", metrics)
