"""Reading a result folder's evaluation.json, which reports and exports are made from."""

from pathlib import Path
from typing import Any

from isptune.errors import IsptuneError
from isptune.io.files import read_json

EVALUATION = "evaluation.json"
VERSION = 1


def read_evaluation(folder: Path) -> dict[str, Any]:
    path = folder / EVALUATION
    if not path.is_file():
        raise IsptuneError(f"{folder}: holds no {EVALUATION}; the run has not finished")
    try:
        evaluation = read_json(path)
        newer = evaluation["version"] > VERSION
    except (ValueError, KeyError, TypeError):
        raise IsptuneError(f"{path}: is damaged; run the job again to write it anew") from None
    if newer:
        raise IsptuneError(f"{path}: format version {evaluation['version']} needs a newer isptune")
    return evaluation
