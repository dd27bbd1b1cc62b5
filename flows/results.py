"""A finished run's own copy of its results. The next run with the same settings overwrites the outputs."""

import secrets
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from isptune.io.files import read_json
from isptune.report import KINDS, write_index
from isptune.results import EVALUATION, Evaluation

from .scheduler import GOOD, Step
from .workspace.checkout import INDEX
from .workspace.clone import Clone

FOLDERS = ("tuned", "tables")
"""The other folders among the outputs hold what only a stage reads."""


def keep_results(clone: Clone, root: Path, steps: Sequence[Step]) -> tuple[Path, dict[Path, Evaluation]]:
    """Copy the outputs beside each metrics file. Returns the copy, and its evaluations by their folder."""
    # A link cannot carry the UI's password, so the name is what keeps strangers out.
    kept = clone.results / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(16)}"
    good = [step.node for step in steps if step.status in GOOD]  # The others may have left old outputs.
    scored = {file.parent for node in good for file in node.metrics if file.is_relative_to(root)}
    for path in (path for node in good for path in node.outputs if path.parent in scored):
        (copy := kept / path.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
        if path.is_file():
            shutil.copyfile(path, copy)
        elif path.name in FOLDERS:
            shutil.copytree(path, copy)
    found = {file.parent: read_json(file) for file in sorted(kept.glob(f"data/*/{EVALUATION}"))}
    decided = {at: e for at, e in found.items() if isinstance(e, dict) and {"status", "verdict"} <= e.keys()}
    for at, ship in ((at, e["ship"]) for at, e in decided.items() if e.get("ship")):
        if (at / ship).is_dir():  # A browser fetches one file.
            shutil.make_archive(str(at / ship), "zip", at / ship)
        elif not (at / ship).exists() and (own := root / at.relative_to(kept) / ship).is_file():
            (at / ship).parent.mkdir(exist_ok=True)  # A gain table is in details/.
            shutil.copyfile(own, at / ship)
    if reports := {f"{at.name}/report.html": e for at, e in decided.items() if e.get("kind") in KINDS}:
        write_index(reports, kept / INDEX)  # Each report links to it.
    return kept, decided
