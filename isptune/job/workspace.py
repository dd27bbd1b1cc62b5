"""params.yaml: named experiments, MetaISP models and studies."""

import re
from pathlib import Path
from typing import Any, Self

from pydantic import field_validator, model_validator

from isptune.config.base import Section, parse
from isptune.config.yamlfile import read_yaml
from isptune.errors import IsptuneError, unknown
from isptune.registry import resolve

KINDS = {
    "experiments": "isptune.job.tuning:Job",
    "models": "isptune.metaisp.options:MetaIspOptions",
    "studies": "isptune.config.study:StudyOptions",
}
TAKEN = ("plan", "summaries")


class Workspace(Section):
    """Named `experiments`, which are jobs, MetaISP `models` and `studies`. A stage checks only its own."""

    experiments: dict[str, Any] = {}
    models: dict[str, Any] = {}
    looks: dict[str, str] = {}
    """Names for models that experiments use as a `look`, and that are therefore trained first."""
    studies: dict[str, Any] = {}

    @field_validator("experiments", "models", "looks", "studies")
    @classmethod
    def _plain_names(cls, entries: dict[str, Any]) -> dict[str, Any]:
        for name in entries:
            # A name becomes a folder, a DVC stage and a word of a shell command.
            if not re.fullmatch(r"\w[\w-]*", name):
                raise ValueError(f"{name!r}: a name may hold only letters, digits, - and _")
        return entries

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        seen = set(TAKEN)
        for name in [*self.experiments, *self.models, *self.studies]:
            if name.casefold() in seen:
                raise ValueError(f"the name {name!r} is taken: each entry needs a folder of its own in data/")
            seen.add(name.casefold())
        for name in self.looks.values():
            if name not in self.models:
                raise ValueError(f"looks: {unknown('model', name, self.models)}")
        return self

    def entry(self, kind: str, name: str, present: bool = True, folder: Path = Path()) -> Any:
        entries = getattr(self, kind)
        if name not in entries:
            raise IsptuneError(f"params.yaml: {kind}: {unknown('entry', name, entries)}")
        return parse(resolve(KINDS[kind]), entries[name], f"params.yaml: {kind}.{name}", folder, present)


def read_workspace() -> Workspace:
    """The workspace in the current folder."""
    return parse(Workspace, read_yaml(Path("params.yaml")), "params.yaml")
