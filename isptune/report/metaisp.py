"""What the report of a MetaISP model shows, worked out from its evaluation."""

from pathlib import Path
from typing import Any

from isptune.report.charts import Axis, Chart, Series, chart
from isptune.report.pictures import Shot, viewer
from isptune.report.scores import gain_row, interval_text, status
from isptune.report.words import change, unit
from isptune.results import Evaluation

LAYERS = {"global": "Global mapping", "network": "MetaISP", "plain": "Plain ISP", "target": "Target"}
STAGES = {"pretrain": "Pre-training", "finetune": "Fine-tuning"}
HIGHER_IS_BETTER = {"psnr": True, "delta_e76": False, "ssim": True}


def _rows(device: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {name: gain_row(name, gain, HIGHER_IS_BETTER[name]) for name, gain in device["gains"].items()}


def summary(e: Evaluation) -> dict[str, Any]:
    """The status and the headline figures, for the top of the report and for the index."""
    tiles = []
    for name, device in e["devices"].items():
        row = _rows(device)["psnr"]
        note = "PSNR against a global mapping; "
        tiles.append(
            (name, change(row["mean"], "psnr") + unit("psnr"), note + interval_text(row), row["tone"])
        )
    return {"status": status(e["status"]), "tiles": tiles, "subject": "MetaISP"}


def _curves(title: str, epochs: list[dict[str, Any]]) -> Chart | None:
    series = [
        Series("Training", [(row["epoch"], row["loss"]) for row in epochs], colour="muted"),
        Series("Validation", [(row["epoch"], row.get("validation_loss")) for row in epochs]),
    ]
    return chart(title, Axis("Epoch", whole=True), Axis("Loss", log=True), series)


def page(e: Evaluation, folder: Path) -> dict[str, Any]:
    shots = []
    for sample in e["samples"]:
        if sample["pictures"]:
            gain = sample["network"]["psnr"] - sample["global"]["psnr"]
            note = f"{sample['device']}, {change(gain, 'psnr')}{unit('psnr')}"
            shots.append(Shot(sample["name"], note, gain < 0, sample["pictures"]))
    return summary(e) | {
        "looks": {name: _rows(device) for name, device in e["devices"].items()},
        "higher_is_better": HIGHER_IS_BETTER,
        "viewer": viewer(shots, LAYERS, folder),
        "shrunk": any(sample["shrunk"] for sample in e["samples"] if sample["pictures"]),
        "curves": [_curves(STAGES[stage], epochs) for stage, epochs in e["history"].items()],
    }
