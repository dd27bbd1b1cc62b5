"""What each MetaISP stage depends on, besides the stages before it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from isptune.digest import digest, digest_code, digest_file, plain
from isptune.metaisp.options import MetaIspOptions
from isptune.metaisp.sources import SOURCES
from isptune.objectives import METRICS

LATER = {"network", "loss", "pretrain", "finetune", "seed", "thumbnail"}
"""Options that play no part in alignment."""


def stage_inputs(options: MetaIspOptions, file: Callable[[Path], str | None]) -> dict[str, Any]:
    def inputs(keys: set[str], *code: str) -> dict[str, Any]:
        # pipeline.py counts without its imports, which reach every stage's code.
        digests = [digest_code(code), digest_file(Path(__file__).with_name("pipeline.py"))]
        return plain(options.model_dump(include=keys), file) | {"code": digests}

    shots = digest(plain([(s.name, s.scene, s.part, s.files) for s in options.source.shots()], file))
    early = set(MetaIspOptions.model_fields) - LATER - {"workers"}
    losses = [METRICS[name] for name in ("l1", "ssim")]
    return {
        "align_model": inputs(early, "isptune.metaisp.prepare", *(SOURCES[name] for name in options.data))
        | {"shots": shots},
        "pretrain": inputs(LATER - {"finetune"}, "isptune.metaisp.fit", *losses),
        "finetune": inputs({"loss", "finetune", "seed"}, "isptune.metaisp.fit", *losses),
        "evaluate_model": inputs({"seed"}, "isptune.metaisp.evaluate", *losses, METRICS["delta_e"]),
    }
