"""A finished run's own copy of its results. The next run with the same settings overwrites the outputs."""

import secrets
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from .scheduler import GOOD, Step
from .workspace.checkout import Checkout
from .workspace.clone import RESULTS_PATH, Clone


@dataclass(frozen=True)
class Results:
    folder: Path
    """Laid out as the workspace is."""
    files: list[Path]
    address: str | None
    """Where a browser finds that folder, if it is served."""

    def link(self, file: Path) -> str:
        return f"{self.address}/{quote(file.relative_to(self.folder).as_posix())}"


def keep_results(clone: Clone, source: Checkout, steps: Sequence[Step]) -> Results:
    """Copy the outputs beside each metrics file, but no journal and no folder that only feeds a stage."""
    # A link cannot carry the UI's password, so the name is what keeps strangers out.
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(16)}"
    kept, good = clone.results / name, [step.node for step in steps if step.status in GOOD]
    scored = {file.parent for node in good for file in node.metrics}
    files = []
    with source.locked():
        journals = source.outputs(persistent=True)
        read = [path for step in steps for path in source.inputs(step.node.name)]
        for path in (path for node in good for path in node.outputs):
            if path.parent in scored and path not in journals and path.is_relative_to(source.root):
                (copy := kept / path.relative_to(source.root)).parent.mkdir(parents=True, exist_ok=True)
                if path.is_file():
                    files.append(shutil.copyfile(path, copy))
                elif not any(part.is_relative_to(path) for part in read):
                    shutil.copytree(path, copy)
    return Results(kept, files, None if clone.site is None else f"{clone.site}{RESULTS_PATH}/{name}")
