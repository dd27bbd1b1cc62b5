"""What the report of a MetaISP model shows, worked out from its evaluation."""

from pathlib import Path
from typing import Any

from isptune.report.charts import Axis, Series, chart
from isptune.report.pictures import Shot, viewer
from isptune.report.words import change, score, unit

LAYERS = {"plain": "Plain ISP", "network": "MetaISP", "global": "Global mapping", "target": "Target"}
STAGES = {"pretrain": "Pre-training", "finetune": "Fine-tuning"}


def summary(e: dict[str, Any]) -> dict[str, Any]:
    """The status and the headline figures, for the top of the report and for the index."""
    tiles = [
        (
            name,
            score(device["network"]["psnr"], "psnr") + unit("psnr"),
            f"{change(device['gain_db'], 'psnr')} dB against a global mapping",
            "" if device["gain_db"] > 0 else "bad",
        )
        for name, device in e["devices"].items()
    ]
    return {
        "status": ("good", "Better") if e["improved"] else ("bad", "No gain"),
        "tiles": tiles,
        "subject": "MetaISP",
    }


def _curves(title: str, epochs: list[dict[str, Any]]) -> dict[str, Any] | None:
    series = [
        Series("Training", [(row["epoch"], row["loss"]) for row in epochs], colour="muted"),
        Series("Validation", [(row["epoch"], row.get("validation_loss")) for row in epochs]),
    ]
    return chart(title, Axis("Epoch", whole=True), Axis("Loss", log=True), series)


def page(e: dict[str, Any], folder: Path) -> dict[str, Any]:
    shots = []
    for sample in e["samples"]:
        if sample["pictures"]:
            gain = sample["network"]["psnr"] - sample["global"]["psnr"]
            note = f"{sample['device']}, {change(gain, 'psnr')}{unit('psnr')}"
            shots.append(Shot(sample["name"], note, gain < 0, sample["pictures"]))
    return summary(e) | {
        "viewer": viewer(shots, LAYERS, folder),
        "curves": [_curves(STAGES[stage], epochs) for stage, epochs in e["history"].items()],
    }
