"""Which captures are a job's previews. Checking a job needs this, and none of what renders them."""

from functools import partial
from pathlib import Path

from isptune.capture import Sample
from isptune.datasets.base import Item
from isptune.errors import IsptuneError
from isptune.io.folders import pictures_in
from isptune.io.rawfile import RawLayout, check_capture, is_raw_file, read_capture
from isptune.job.tuning import Job

MOST_PREVIEWS = 200


def _load(path: Path, layout: RawLayout | None) -> Sample:
    return Sample(read_capture(path, layout), None)


def preview_items(job: Job) -> list[Item]:
    """The job's `previews`, or else the dataset's. A RAW file is read with the dataset's `raw` section."""
    if job.previews is None:
        return job.data.dataset.previews()
    items, stated = [], getattr(job.data.dataset, "raw", None)
    for named in job.previews:
        if not named.exists():
            raise IsptuneError(f"previews: {named}: not found")
        if not (paths := pictures_in(named) if named.is_dir() else [named]):
            raise IsptuneError(f"previews: {named}: it holds no pictures")
        for path in paths:
            applies = isinstance(stated, RawLayout) and (is_raw_file(path) or stated.pattern)
            check_capture(path, layout := stated if applies else None)
            name = path.name if len(job.previews) == 1 else f"{path.parent.name}/{path.name}"
            items.append(Item(name, path.stem, partial(_load, path, layout), (path,)))
    if len(items) > MOST_PREVIEWS:
        raise IsptuneError(f"previews: {len(items)} pictures are more than the limit of {MOST_PREVIEWS}")
    return items
