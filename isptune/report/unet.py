"""The U-Net's part of a tuning report."""

from pathlib import Path
from typing import Any

from isptune.report.charts import Axis, Series, chart
from isptune.report.pictures import exact


def figures(unet: dict[str, Any], folder: Path) -> dict[str, Any]:
    curves = [
        Series(text, [(row["epoch"], row.get(key)) for row in unet["epochs"]], colour=colour)
        for text, key, colour in (
            ("Training", "loss", "accent"),
            ("Unseen settings", "validation_loss", "second"),
        )
    ]
    descent = [Series("", unet["descent"])]
    return unet | {
        "url": lambda file: exact(file, folder),
        "stage_1": chart("Stage 1: training", Axis("Epoch", whole=True), Axis("Loss", log=True), curves),
        "stage_2": chart("Stage 2: descent", Axis("Step", whole=True), Axis("Objective", log=True), descent),
    }
