"""One function for each DVC stage. `folder` is the model's own, such as data/metaisp.

| Stage    | Writes                                   |
|----------|------------------------------------------|
| align    | aligned/                                 |
| pretrain | pretrained.safetensors, pretrain.json    |
| finetune | model.safetensors, finetune.json         |
| evaluate | metrics.json, evaluation.json, pictures/ |

An interrupted training resumes from checkpoints/.
"""

import sys
from pathlib import Path

from isptune.io.files import read_json, write_json
from isptune.metaisp.options import MetaIspOptions
from isptune.results import EVALUATION

ALIGNED, PRETRAINED, MODEL = "aligned", "pretrained.safetensors", "model.safetensors"


def align(options: MetaIspOptions, folder: Path) -> None:
    from isptune.metaisp.aligned import SUMMARY
    from isptune.metaisp.prepare import prepare

    summary = prepare(options, folder / ALIGNED)
    print(f"Stored {sum(group['count'] for group in summary['pairs'])} pairs.", file=sys.stderr)
    if left_out := summary["left_out"]:
        print(f"Left out {len(left_out)}; {folder / ALIGNED / SUMMARY} says why.", file=sys.stderr)


def pretrain(options: MetaIspOptions, folder: Path) -> None:
    """Train on the monitor captures. Without any, or with `pretrain: false`, fit the colour tables."""
    from isptune.metaisp.color_tables import fit_tables
    from isptune.metaisp.fit import fit, untrained
    from isptune.training import is_leader

    model = untrained(options, folder / ALIGNED)
    history = {"epochs": [], "patches": 0}
    if options.pretrain:
        checkpoints = folder / "checkpoints" / "pretrain"
        history = fit(
            model, options, options.pretrain, folder / ALIGNED, ("monitor", "monitor-validation"), checkpoints
        )
    if is_leader():
        if not history["epochs"]:  # After pre-training, a table makes the result worse.
            fit_tables(model, folder / ALIGNED, options.patch)
        model.save(folder / PRETRAINED)
        write_json(folder / "pretrain.json", history)


def finetune(options: MetaIspOptions, folder: Path) -> None:
    from isptune.metaisp.fit import fit
    from isptune.metaisp.model import Model
    from isptune.training import is_leader

    model = Model.load(folder / PRETRAINED)
    # Statistics that were never measured are not worth keeping.
    pretrained = bool(read_json(folder / "pretrain.json")["epochs"])
    model.network.frozen = options.finetune.freeze_normalisation and pretrained
    checkpoints = folder / "checkpoints" / "finetune"
    history = fit(model, options, options.finetune, folder / ALIGNED, ("train",), checkpoints)
    if is_leader():
        model.save(folder / MODEL)
        write_json(folder / "finetune.json", history)


def evaluate(options: MetaIspOptions, folder: Path) -> None:
    from isptune.metaisp.evaluate import assess, headline
    from isptune.metaisp.model import Model

    evaluation = assess(Model.load(folder / MODEL), folder / ALIGNED, folder / "pictures")
    evaluation |= {
        "name": folder.name,
        "history": {
            stage: read_json(folder / f"{stage}.json")["epochs"] for stage in ("pretrain", "finetune")
        },
        "seed": options.seed,
    }
    write_json(folder / EVALUATION, evaluation)
    write_json(folder / "metrics.json", headline(evaluation))
    print(evaluation["verdict"], file=sys.stderr)
