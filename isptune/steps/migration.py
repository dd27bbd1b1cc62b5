"""Keeping a run of release 0.1 on the inputs that its trials were made with."""

from pathlib import Path

from isptune.job.tuning import Job
from isptune.rig.journal import is_version_1

AS_CAPTURED = "journal/as-captured"


def continued(job: Job, folder: Path) -> Job:
    """That release gave the ISP a ColorChecker's captures unchanged, so its runs go on that way."""
    if job.data.kind != "colorchecker":
        return job
    if any(map(is_version_1, folder.glob("journal/*.journal"))):
        (folder / AS_CAPTURED).touch()  # The next trial makes the journal one of version 2.
    if not (folder / AS_CAPTURED).exists():
        return job
    source = {"colorchecker": job.data.dataset.model_copy(update={"as_captured": True})}
    return job.model_copy(update={"data": job.data.model_copy(update={"source": source})})
