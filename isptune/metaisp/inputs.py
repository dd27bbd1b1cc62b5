"""What each MetaISP stage depends on, besides the stages before it.

A stage depends on all the options but those that it is stated to ignore, so a new one leaves nothing stale.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from isptune.digest import digest, digest_code, digest_part, plain
from isptune.metaisp import STAGES
from isptune.metaisp.options import MetaIspOptions
from isptune.metaisp.sources import SOURCES
from isptune.objectives import METRICS

ALIGNING = {"data", "align", "crop"}
TRAINING = {"network", "thumbnail", "loss", "pretrain", "finetune"}
IGNORED = {
    "align_model": TRAINING | {"seed"},
    "pretrain": ALIGNING | {"finetune"},
    "finetune": ALIGNING | {"network", "thumbnail", "pretrain"},
    "evaluate_model": ALIGNING | TRAINING,
}


def stage_inputs(options: MetaIspOptions, file: Callable[[Path], str | None]) -> dict[str, Any]:
    def inputs(stage: str, *metrics: str) -> dict[str, Any]:
        code = digest_code([STAGES[stage], *(METRICS[name] for name in metrics)])
        return plain(options.model_dump(exclude=IGNORED[stage] | {"workers"}), file) | {"code": code}

    data = {
        "shots": digest(plain([(s.name, s.scene, s.part, s.files) for s in options.source.shots()], file)),
        "source": digest_part(SOURCES, next(iter(options.data))),
    }
    trained = {stage: inputs(stage, "l1", "ssim") for stage in ("pretrain", "finetune")}
    evaluated = inputs("evaluate_model", "l1", "ssim", "delta_e")
    return {"align_model": inputs("align_model") | data, **trained, "evaluate_model": evaluated}
