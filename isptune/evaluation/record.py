"""evaluation.json, from which reports and exports are made, and metrics.json."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.digest import digest
from isptune.evaluation import wording
from isptune.evaluation.comparison import LOSS, Comparison, Scored
from isptune.evaluation.decision import Decision
from isptune.evaluation.heldout import HeldOut, settings_of
from isptune.evaluation.knots import at_knots
from isptune.evaluation.pictures import pictured, write_pictures
from isptune.io.tables import write_table
from isptune.job.file_table import own_settings
from isptune.job.tuning import TableOptions
from isptune.objectives.objective import Objective, metric
from isptune.regions.examples import left_out
from isptune.regions.unet import unet_crops
from isptune.registry import resolve
from isptune.renders.renderer import Renders, Request
from isptune.results import VERSION, table_rows
from isptune.search.result import Search
from isptune.space import Space
from isptune.tuner.trials import trial_rows
from isptune.version import __version__

Row = dict[str, Any]
SIDES = "default", "tuned"
UNET_FIGURES = "isptune.evaluation.unet_figures:unet_figures"
WITH_POINTS = 3
"""So many frames are also pictured at each point of a trade-off."""
HEADLINE = (
    "trials",
    "renders",
    "sidd_benchmark",
    "improved",
    "held_out",
    "simulated",
    "ship",
    "status",
    "verdict",
)
"""The keys that metrics.json repeats."""


def limit_rows(default: Scored, tuned: Scored) -> list[Row]:
    starts, rows = {reading.line: reading for reading in default.readings}, []
    for reading in tuned.readings:
        row = {key: getattr(reading, key) for key in ("metric", "where", "min", "max", "held_out", "remark")}
        row |= {"default": starts[reading.line].score, "tuned": reading.score, "pass": reading.passed}
        rows.append(row | ({} if reading.spread is None else {"spread": reading.spread}))
    return rows


def side_effect_rows(scored: Scored) -> list[Row]:
    return [{"picture": seen.picture} | asdict(seen.effect) for seen in scored.side_effects]


def _parameters(space: Space, search: Search, starts: list[Params]) -> list[Row]:
    rows, idle = [], space.inactive(search.params) | set(search.idle)
    settings = search.table["settings"] if search.table else [search.params]
    for name, parameter in space.parameters.items():
        changed = [knot for knot, start in enumerate(starts) if settings[knot][name] != start[name]]
        costs = [asdict(one) for one in search.undoings if one.parameter == name and one.knot in changed]
        value, (low, high) = search.params[name], parameter.range or (None, None)
        has_ends = parameter.free and bool(parameter.range) and not parameter.array
        rows.append(
            {
                "name": name,
                "default": space.defaults[name],
                "tuned": value,
                "low": low,
                "high": high,
                **parameter.model_dump(include={"log", "choices", "when", "pairs", "paths"}),
                "frozen": not parameter.free,
                "influence": None if name in idle else search.influence.get(name),
                "at_bound": has_ends and value in map(parameter.decode, (0, 1)),
                "idle": name in idle,
                "explored": name not in search.unexplored,
                "changed": bool(changed),
                "undoing": max(costs, key=lambda cost: cost["share"], default=None),
                "step": parameter.spacing,
                "shape": parameter.shape if parameter.array else None,
                "columns": space.columns(name),
            }
        )
    return rows


def _knots(table: TableOptions, comparison: Comparison, metric: str) -> list[Row]:
    """Each knot's score on the held-out pictures that are nearest to it."""
    rows = []
    for own in at_knots(table, comparison):
        scores = {side: comparison.settings[side].by_picture[metric][own] for side in SIDES}
        means = {
            side: float(x.mean()) if x.size and np.isfinite(x).all() else None for side, x in scores.items()
        }
        rows.append(means | {"pictures": int(own.sum()), "worse": int(comparison.worse[own].sum())})
    return rows


def _promises(held: HeldOut, search: Search) -> list[Row]:
    """What each proxy expected of the setting that it chose, beside what the ISP gave on the same crops."""
    job, promises = held.run.job, list[tuple[Any, ...]]()
    if unet := search.unet:
        crops = unet_crops(held.tuning)
        renders = Renders(held.renderer, samples := [crops[position] for position in unet["samples"]])
        renders.ensure(
            [request := Request(unet["params"], renders.all)], "check the U-Net", lambda error: error
        )
        images = renders.images(request)
        delivered = {"psnr": metric("psnr", samples).score(images)} if "psnr" in unet["promised"] else {}
        delivered["loss"] = Objective(job.objective, samples, job.metrics)(images).loss
        promises = [("unet", name, promised, delivered[name]) for name, promised in unet["promised"].items()]
    chosen = [
        trial for trial in search.history if trial.params == search.params and trial.promised is not None
    ]
    promises += [("kernel", "loss", trial.promised, trial.loss) for trial in chosen[:1]]
    return [dict(zip(("proxy", "measure", "promised", "delivered"), one, strict=True)) for one in promises]


def _front(between: tuple[str, str], search: Search, comparison: Comparison, details: Path) -> Row:
    points: list[Row] = [
        {
            "point": n,
            "scores": {m: comparison.settings[f"point {n}"].overall[m] for m in between},
            "params": params,
        }
        for n, params in enumerate(search.front, 1)
    ]
    rows = [
        {"point": p["point"]} | {f"score.{m}": p["scores"][m] for m in between} | p["params"] for p in points
    ]
    write_table(details / "front.csv", rows)
    return {"between": between, "points": points}


def _pictures(held: HeldOut, search: Search, comparison: Comparison, details: Path) -> Row:
    """Each held-out picture's scores, and the files of some of them and of the previews."""
    settings = settings_of(held.run, search)
    sides, seen = {side: settings[side] for side in SIDES}, comparison.settings["tuned"].side_effects
    points = {name: at for name, at in settings.items() if name.startswith("point ")}
    before, after = (comparison.settings[side].by_picture[LOSS] for side in SIDES)
    harmed = np.isin([frame.item[0] for frame in comparison.pictures], [one.picture for one in seen])
    shown, samples = pictured(held, np.nan_to_num(after / (before + 1e-12)) + 1e6 * harmed), []
    (details / "pictures").mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(comparison.pictures):
        row: Row = {"name": frame.item[0], "scene": frame.scene, "worse": bool(comparison.worse[number])}
        for side in SIDES:
            scores = {
                name: float(each[number]) for name, each in comparison.settings[side].by_picture.items()
            }
            row[side] = {name: score for name, score in scores.items() if math.isfinite(score)}
        row |= {"pictures": None, "view": None}
        if number in shown:
            layers = sides | (points if number in shown[:WITH_POINTS] else {})
            row |= write_pictures(held.batch([number], settings), layers, details, str(number))
        samples.append(row)
    previews = [
        {"name": batch.pictures[0].name} | write_pictures(batch, sides, details, f"preview-{number}")
        for number, batch in enumerate(held.previews(settings))
    ]
    return {"samples": samples, "previews": previews}


def _benchmark(held: HeldOut, search: Search, details: Path) -> dict[str, float]:
    def render(samples: list[Sample]) -> list[Image]:
        assert held.run.rig
        rendered = held.run.rig.render(search.params, samples, search.profile.delay)
        if rendered.error:
            raise rendered.error
        return rendered.images

    raw, blocks = held.picture(0).samples[0].capture.raw is not None, held.run.job.sidd_benchmark
    return resolve("isptune.job.sidd_benchmark:run_benchmark")(render, blocks, details, raw)


def _provenance(held: HeldOut, search: Search) -> Row:
    job, profile, tested = held.run.job, search.profile, held.frames.listing
    tuned_on = {region.item for region in profile.regions} or held.tuning.by_item.keys()
    data = {
        "dataset": job.data.kind,
        "crops": len(profile.kept or profile.regions),
        "test_crops": len(tested.regions),
        "train_scenes": sorted(
            {frame.scene for frame in held.tuning.listing.frames if frame.item in tuned_on}
        ),
        "test_scenes": sorted({frame.scene for frame in tested.frames}),
        "digest": digest(held.tuning.digest, held.frames.digest),
        "test_digest": digest([frame.input for frame in tested.frames], tested.regions),
    }
    return {
        "data": data,
        "left_out": left_out(held.run),
        "isp": job.isp.builtin or job.isp.python or " ".join(job.isp.command or ["driven by ask and tell"]),
        "code_version": f"{__version__} ({search.code[:8]})",
        "seed": job.seed,
    }


def evaluation_record(
    held: HeldOut, search: Search, comparison: Comparison, decision: Decision, ship: str | None, details: Path
) -> Row:
    """It also writes the pictures and the tables that it refers to, in `details`."""
    run, job, listing, scored = held.run, held.run.job, held.frames.listing, comparison.settings
    parameters = _parameters(run.space, search, own_settings(run))
    at_range_end = [row["name"] for row in parameters if row["at_bound"] and row["tuned"] != row["default"]]
    advice = [
        *wording.advice(decision, comparison, search, at_range_end),
        *["The captures are simulated."] * listing.simulated,
    ]
    notes = [*comparison.notes, *search.notes, *search.profile.notes, *listing.notes, *run.space.notes]
    record = {
        "version": VERSION,
        "kind": "tuning",
        "name": run.folder.resolve().name,
        "held_out": listing.held_out,
        "simulated": listing.simulated,
        "ship": ship,
        "improved": decision.ships,
        "status": wording.status(decision, listing.held_out),
        "reason": wording.reason(decision, comparison),
        "verdict": " ".join([wording.verdict(decision, comparison, listing.held_out), *advice]),
        "advice": advice,
        "notes": list(dict.fromkeys(notes)),
        "varies": search.profile.varies,
        "objective": job.objective,
        "headline": decision.headline,
        "higher_is_better": comparison.higher_is_better,
        "scores": {name: one.overall for name, one in scored.items() if not name.startswith("point")},
        "gains": decision.gains,
        "limits": limit_rows(scored["default"], scored["tuned"]),
        "side_effects": side_effect_rows(scored["tuned"]),
        "figures": {
            name: {side: scored[side].figures.get(name) for side in SIDES} for name in scored["tuned"].figures
        },
        **{
            key: getattr(search, key)
            for key in ("trials", "failed", "failed_renders", "isp_seconds", "table")
        },
        "renders": job.renders,
        "history": [
            {key: row[key] for key in ("trial", "loss", "best", "promised", "error")}
            for row in trial_rows(search.history)
        ],
        "parameters": parameters,
        "knots": _knots(job.table, comparison, decision.headline) if job.table and job.objective else [],
        "promises": _promises(held, search),
        "unet": search.unet and resolve(UNET_FIGURES)(held, search.unet, details),
        "landscapes": [*map(asdict, search.landscapes)],
        **_pictures(held, search, comparison, details),
        "front": job.tradeoff and _front(job.tradeoff.between, search, comparison, details),
        "sidd_benchmark": job.sidd_benchmark and _benchmark(held, search, details),
        **_provenance(held, search),
    }
    if search.table:
        write_table(details / "table.csv", table_rows(search.table))
    return record


def metrics_record(evaluation: Row) -> Row:
    headline = {key: evaluation[key] for key in HEADLINE if key == "ship" or evaluation[key] is not None}
    kept = "metric", "where", "min", "max", "default", "tuned", "pass", "spread"
    limits = [{key: row[key] for key in kept if key in row} for row in evaluation["limits"]]
    return evaluation["scores"] | headline | {"limits": limits, "side_effects": evaluation["side_effects"]}
