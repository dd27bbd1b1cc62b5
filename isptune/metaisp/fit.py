"""The pretrain and finetune stages."""

from pathlib import Path
from typing import Any

from isptune.config.training import TrainingOptions
from isptune.errors import IsptuneError
from isptune.metaisp.aligned import Patches, open_part, read_summary
from isptune.metaisp.model import About, Model
from isptune.metaisp.options import MetaIspOptions
from isptune.metaisp.sources.base import Part
from isptune.metaisp.task import make_task
from isptune.training import seeded, train


def untrained(options: MetaIspOptions, aligned: Path) -> Model:
    summary = read_summary(aligned)
    about = About(
        network=options.network,
        looks=options.devices or summary["devices"],
        camera=summary["camera"],
        thumbnail=options.thumbnail,
        simulated=summary["simulated"],
    )
    supervised = options.network.illuminant and options.loss.illuminant
    if supervised and not any(entry["labels"]["gains"] for entry in open_part(aligned, "train").entries):
        raise IsptuneError(
            "network.illuminant: the data gives no device's white balance;"
            " add it, or set `loss.illuminant: 0` to learn without"
        )
    with seeded(options.seed):
        return Model.new(about)


def fit(
    model: Model,
    options: MetaIspOptions,
    training: TrainingOptions,
    aligned: Path,
    parts: tuple[Part, ...],
    checkpoints: Path,
) -> dict[str, Any]:
    """Train on the first part and validate on a second, if any. Returns the history: none without data."""
    about = model.about
    examples, *validation = (
        Patches(open_part(aligned, part), about.looks, about.camera, options.patch, about.thumbnail)
        for part in parts
    )
    if not len(examples):
        return {"epochs": [], "patches": 0}
    task = make_task(examples, validation[0] if validation else [], options.loss, about.network.illuminant)
    history = train(model.network, task, training, checkpoints, options.seed, checkpoints.name)
    return history | {"patches": len(examples)}
