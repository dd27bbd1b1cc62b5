"""The commands of dvc.yaml: `python -m isptune.stages.STAGE NAME`. Those with no file here are run.py."""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path

DATA = Path("data")
LOOKS = DATA / "looks.d"
"""No entry of params.yaml can have this name."""


class _AnyStage:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        ours = name.rpartition(".")[0] == __name__
        return spec_from_file_location(name, Path(__file__).with_name("run.py")) if ours else None


sys.meta_path.append(_AnyStage())
