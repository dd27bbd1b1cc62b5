"""What each MetaISP stage depends on, besides the stages before it.

A stage depends on all the options but those that it is stated to ignore, so a new one leaves nothing stale.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from isptune.digest import digest, digest_code, digest_file, digest_part, plain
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
    def inputs(stage: str, *code: str) -> dict[str, Any]:
        # pipeline.py counts without its imports, which reach every stage's code.
        digests = [digest_code(code), digest_file(Path(__file__).with_name("pipeline.py"))]
        return plain(options.model_dump(exclude=IGNORED[stage] | {"workers"}), file) | {"code": digests}

    data = {
        "shots": digest(plain([(s.name, s.scene, s.part, s.files) for s in options.source.shots()], file)),
        "source": digest_part(SOURCES, next(iter(options.data))),
    }
    losses = [METRICS[name] for name in ("l1", "ssim")]
    return {
        "align_model": inputs("align_model", "isptune.metaisp.prepare") | data,
        "pretrain": inputs("pretrain", "isptune.metaisp.fit", "isptune.metaisp.color_tables", *losses),
        "finetune": inputs("finetune", "isptune.metaisp.fit", *losses),
        "evaluate_model": inputs("evaluate_model", "isptune.metaisp.evaluate", *losses, METRICS["delta_e"]),
    }
