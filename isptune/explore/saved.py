"""The settings that the page keeps in a run's explore/ folder, as files of `name: value` lines."""

import json
from contextlib import suppress
from itertools import count
from pathlib import Path

from isptune.config.parameter import Params
from isptune.config.yamlfile import yaml_text
from isptune.errors import IsptuneError
from isptune.io.files import write_text
from isptune.tuning_files.settings import read_settings


def saved_settings(folder: Path, pattern: str) -> dict[str, Params]:
    """By their files' names, the earliest first. What is no setting is passed over."""
    found = {}
    for path in sorted(folder.glob(pattern), key=lambda path: (len(path.name), path)):
        with suppress(IsptuneError):
            found[path.name] = read_settings(path)
    return found


def save(folder: Path, params: Params, remark: str) -> Path:
    """Write a new file, unless one already says the same."""
    text = f"# From isptune explore. {remark} Test it on held-out scenes with isptune compare.\n"
    text += yaml_text(params)
    paths = (folder / f"setting-{number}.yaml" for number in count(1))
    path = next(path for path in paths if not path.exists() or path.read_text("utf-8", "replace") == text)
    write_text(path, text)
    return path


def keep_unsaved(path: Path, params: Params | None) -> None:
    """So that the page opens where it was left. None stands for the tuned setting."""
    if params:  # Each move of a slider writes it, so it waits neither for the disk nor for a YAML writer.
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(params))
    else:
        path.unlink(missing_ok=True)
