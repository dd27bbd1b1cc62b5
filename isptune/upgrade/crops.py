"""Saving an earlier release's crops before the `crop` stage replaces them. Its trials were made on those."""

import shutil
from pathlib import Path

from isptune.digest import read_note
from isptune.io.files import replacing

KEPT = "journal/earlier.zarr"
DIGESTS = "digests.json"


def is_earlier(store: Path) -> bool:
    """Whether a store in crops/ holds samples, where today's lists regions."""
    summary = read_note(store / "zarr.json").get("attributes", {}).get("summary")
    return bool(summary) and "regions" not in summary


def keep_earlier_crops(folder: Path, digests: Path) -> None:
    """`digests` is the note of the data files' digests, as the earlier run left it."""
    if is_earlier(store := folder / "crops" / "train.zarr") and not (folder / KEPT).exists():
        with replacing(folder / KEPT) as partial:
            shutil.copytree(store, partial)
            if digests.exists():
                shutil.copyfile(digests, partial / DIGESTS)
