"""Reading a result folder's evaluation.json, which reports and exports are made from."""

from pathlib import Path
from typing import Any

from isptune.io.files import read_versioned

EVALUATION = "evaluation.json"
VERSION = 1


def read_evaluation(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / EVALUATION, VERSION, "run the job until it has finished")
