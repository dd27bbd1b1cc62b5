"""The `evaluate` step: the defaults and the result on the real ISP, on held-out scenes."""

import hashlib
import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from isptune.bayer import orient
from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.datasets.store import Store
from isptune.digest import digest
from isptune.io.files import read_json, replacing, write_json
from isptune.io.images import encode_image
from isptune.io.tables import write_table
from isptune.objectives.objective import Objective, metric
from isptune.registry import resolve
from isptune.results import EVALUATION, VERSION, table_rows
from isptune.rig.renders import Renders, Request
from isptune.space import Space
from isptune.steps.align import left_out
from isptune.steps.gain_table import interpolate
from isptune.steps.heldout import HeldOut, Scored, Setting
from isptune.steps.run import Run
from isptune.steps.verdict import gain, judge
from isptune.tuner.trials import Trial, trial_rows
from isptune.version import __version__

PICTURES, PICTURE_SIDE = 10, 640


def _settings(space: Space, search: dict[str, Any]) -> dict[str, Setting]:
    fixed = {"default": space.defaults, "tuned": search["params"]}
    if search["unet"]:
        fixed["unet"] = search["unet"]["params"]
    if table := search.get("table"):
        fixed["single"] = search["params"]
    fixed |= {f"point {n}": params for n, params in enumerate(search.get("front", []), 1)}
    settings: dict[str, Setting] = {name: partial(lambda p, _: p, params) for name, params in fixed.items()}
    if table:
        settings["tuned"] = lambda row: interpolate(
            space, table["knots"], table["settings"], row[table["column"]]
        )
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
                "high": high,
                "log": parameter.log,
                "choices": parameter.choices,
                "frozen": not parameter.free,
                "influence": None if name in idle else search["influence"].get(name),
                "at_bound": parameter.free
                and bool(parameter.range)
                and value in map(parameter.decode, (0, 1)),
                "idle": name in idle,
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
        delivered = {"psnr": metric("psnr", samples).score(images)}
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


def _picture(image: Image, sample: Sample) -> Image:
    """The middle of an image, upright."""
    top, left = (max(side - PICTURE_SIDE, 0) // 2 for side in image.shape[:2])
    middle = image[top : top + PICTURE_SIDE, left : left + PICTURE_SIDE].astype(np.float32)
    return orient(middle, sample.capture.raw.orientation if sample.capture.raw else 1)


def _samples(
    held: HeldOut, settings: dict[str, Setting], scored: dict[str, Scored], details: Path
) -> list[Any]:
    """Each sample's scores. Pictures go to those that got worse first, then to an even spread of the rest."""
    before, after = (scored[name].each["loss"] for name in ("default", "tuned"))
    worse = after > before
    order = np.argsort(-np.nan_to_num(after / (before + 1e-12)), kind="stable")
    first = min(int(worse.sum()), PICTURES // 2)
    shown = {
        *order[:first],
        *order[np.linspace(min(first, len(order) - 1), len(order) - 1, PICTURES - first, dtype=int)],
    }
    (details / "pictures").mkdir(parents=True)
    rows = []
    for number, entry in enumerate(held.store.entries):
        row = {"name": entry["name"], "scene": entry["scene"], "worse": bool(worse[number]), "pictures": None}
        for name in ("default", "tuned"):
            scores = {key: float(values[number]) for key, values in scored[name].each.items()}
            row[name] = {key: score for key, score in scores.items() if math.isfinite(score)}
        if number in shown:
            sample = held.store[number]
            images: dict[str, Any] = {
                name: held.image(settings[name], number) for name in ("default", "tuned")
            }
            images |= {"target": sample.target, "mask": sample.mask}
            row["pictures"] = {}
            for name, image in images.items():
                if image is not None:
                    path = f"pictures/{number}-{name}.png"
                    (details / path).write_bytes(encode_image(_picture(image, sample), ".png", 8))
                    row["pictures"][name] = f"details/{path}"
        rows.append(row)
    return rows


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
    pixels = hashlib.sha256()
    for sample in store:
        for image in (sample.target, sample.mask):
            pixels.update(b"" if image is None else image.tobytes())
    return digest(store.inputs, pixels.hexdigest(), [(e["labels"], e["columns"]) for e in store.entries])


def _provenance(run: Run, held: HeldOut, search: dict[str, Any]) -> dict[str, Any]:
    job, train = run.job, run.store("train")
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


def evaluate(run: Run) -> None:
    """Write metrics.json, evaluation.json and details/."""
    job, search = run.job, read_json(run.folder / "search.json")
    held = HeldOut(run)
    settings = _settings(run.space, search)
    held.render(settings)
    scored = held.score(settings)
    before, after = scored["default"], scored["tuned"]
    scores = {name: result.overall for name, result in scored.items() if not name.startswith("point")}
    scenes, names = ([entry[key] for entry in held.store.entries] for key in ("scene", "name"))
    counts = {"trials": search["trials"], "renders": job.renders}
    metrics = scores | counts
    evaluation = {
        "version": VERSION,
        "name": run.folder.resolve().name,
        **held.store.summary,
        "objective": job.objective,
        "higher_is_better": held.higher_is_better | {"loss": False},
        "scores": scores,
        "gains": {name: gain(before, after, name, scenes, names) for name in after.overall},
        "limits": [
            {"metric": name, **dict(limit), "default": before.overall[name], "tuned": after.overall[name]}
            | {"passed": limit.met(after.overall[name])}
            for name, limit in job.limits.items()
        ],
        **counts,
        **{key: search[key] for key in ("failed", "failed_renders", "isp_seconds", "inert")},
        "history": [
            {key: row[key] for key in ("trial", "loss", "best", "promised", "error")}
            for row in trial_rows([Trial(**trial) for trial in search["history"]])
        ],
        "parameters": _parameters(run.space, search),
        "promises": _promises(run, search),
        **_provenance(run, held, search),
    }
    with replacing(run.folder / "details") as details:
        evaluation["samples"] = _samples(held, settings, scored, details)
        evaluation |= _extras(run, search, scored, details)
        if job.sidd_benchmark:
            metrics["sidd_benchmark"] = evaluation["sidd_benchmark"] = _benchmark(
                run, search["params"], details
            )
    evaluation |= judge(evaluation)
    write_json(run.folder / EVALUATION, evaluation)
    write_json(
        run.folder / "metrics.json",
        metrics | {key: evaluation[key] for key in ("improved", "held_out", "simulated")},
    )
