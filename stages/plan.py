"""Check all of params.yaml, and write down what each stage depends on.

DVC cannot follow optional keys, the files that a manifest names, or installed code. This stage, which
always runs, turns all three into one small file for each stage.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from isptune.digest import digest_code, plain, remembered
from isptune.errors import IsptuneError, plain_errors
from isptune.io.files import write_json, write_text
from isptune.job.checks import check_job
from isptune.job.run import Run
from isptune.job.workspace import Workspace, read_workspace
from isptune.metaisp.inputs import stage_inputs
from isptune.steps.stages import stage_inputs as job_inputs
from isptune.upgrade.crops import keep_earlier_crops

from . import DATA, LOOKS
from .run import open_run
from .sources import depend_on, files_opened

REPORT = "isptune.report"


def _check_look(workspace: Workspace, run: Run) -> None:
    """A model of this workspace has to come through the `look` stage, or its targets would be stale."""
    look = run.job.data.look
    if not look or "${looks}" not in Path("dvc.yaml").read_text(encoding="utf-8"):
        return
    model = look.model.resolve()
    if model.parent == LOOKS.resolve() and model.stem not in workspace.looks:
        raise IsptuneError(f"{run.source}: data.look.model: `looks:` does not name {model.stem!r}")
    if model.parent.parent == DATA.resolve() and (name := model.parent.name) in workspace.models:
        raise IsptuneError(
            f"{run.source}: data.look.model: write {LOOKS.as_posix()}/{name}.safetensors, and add"
            f" `looks: {{{name}: {name}}}` to params.yaml, so that the model is trained first"
        )


def _entries(
    workspace: Workspace, file: Callable[[Path], str | None]
) -> Iterator[tuple[str, dict[str, Any]]]:
    for name in workspace.experiments:
        run = open_run(workspace, name, present=True)
        _check_look(workspace, run)
        check_job(run)
        keep_earlier_crops(run.folder, DATA / ".digests.json")
        yield name, job_inputs(run, file)
    for name in workspace.models:
        stages = stage_inputs(workspace.entry("models", name), file)
        yield name, stages | {"report": digest_code([REPORT])}
    for name in workspace.studies:
        options = plain(workspace.entry("studies", name), file)
        yield name, {"study": {"options": options, "code": digest_code(["isptune.studies"])}}


def plan() -> None:
    def digest_of(path: Path) -> str | None:
        read.add(path)
        return None if path.parent.resolve() == looks else file(path)

    read, workspace = files_opened(), read_workspace()
    looks = LOOKS.resolve()  # DVC itself follows them, and they may not be trained yet.
    with remembered(DATA / ".digests.json") as file:
        entries = dict(_entries(workspace, digest_of))
    if changed := depend_on(read, Path.cwd()):
        print(f"The tracked data in use has changed. With dvc.lock, commit {', '.join(changed)}")
    for name, stages in entries.items():
        write_text(DATA / name / ".gitignore", "*\n")  # Or DVC would write one, to be committed.
        for stage, inputs in stages.items():
            write_json(DATA / "plan" / name / f"{stage}.json", {"inputs": inputs})
    write_json(LOOKS / "models.json", workspace.looks)
    names = [*workspace.experiments, *workspace.models]
    write_json(DATA / "plan" / "index.json", {"names": names, "code": digest_code([REPORT])})
    if not names:
        write_text(DATA / "summaries" / ".keep", "DVC warns of an empty folder.\n")


if __name__ == "__main__":
    with plain_errors():
        plan()
