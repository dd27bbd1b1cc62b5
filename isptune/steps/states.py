"""Each state that the ISP has been found in has its own journals, and its findings in a file beside them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from isptune.digest import digest, read_note
from isptune.errors import check_version
from isptune.io.files import write_json
from isptune.rig.findings import VERSION, Findings
from isptune.rig.journal import Journal
from isptune.steps.narrowing import one_answer
from isptune.steps.run import Run


class States:
    """Those of a step whose journals are in the folder `kind`, and that may tune on any of the `stores`."""

    def __init__(self, run: Run, kind: str, depends: list[Any], stores: list[str]) -> None:
        self.run, self._kind, self._depends, self.stores = run, kind, depends, stores
        self._plain = run.store("train").inputs

    def journal(self) -> Journal:
        return self.run.journal(self._kind, self.run.tuning.inputs, *self._depends)

    def file(self, state: str) -> Path:
        name = digest(self.run.isp_digest, state or digest(self._depends), self._plain)
        return self.run.folder / self._kind / f"{name}.json"

    def _names(self) -> Iterator[str]:
        return (digest(self._kind, self._plain, self._depends, number) for number in count())

    def _stored(self, state: str) -> Findings | None:
        """A state's findings. If only its trials are there, the findings that nothing has been measured."""
        run, file = self.run, self.file(state)
        with suppress(KeyError, TypeError):
            data = read_note(file)
            check_version(file, data["version"], VERSION)
            findings = Findings.read(data)
            return findings if one_answer(run.job) else replace(findings, samples=None)
        for name in dict.fromkeys(["", *(self.stores if state else ())]):
            inputs = run.tuning_store(name).inputs if name else self._plain
            if run.journal_path(self._kind, state, inputs, *self._depends).exists():
                return Findings(state, name)
        only_unet = not (state or run.job.budget) and run.journal_path("renders", "", self._plain).exists()
        return Findings() if only_unet else None

    def known(self) -> tuple[list[Findings], str]:
        """The states that this job has trials or findings of, the latest first, and the name of a new one."""
        known = [*filter(None, [self._stored("")])]
        for state in self._names():
            if not (findings := self._stored(state)):
                break
            known.insert(0, findings)
        return [findings for findings in known if self._usable(findings)], state

    def _usable(self, findings: Findings) -> bool:
        if findings.store and not self.run.has_store(findings.store):
            return False
        if findings.store.startswith("small") and findings.store not in self.stores:
            return False  # The job now has a metric that needs larger crops.
        return findings.inputs in ("", self.run.tuning_store(findings.store).inputs)

    def save(self, findings: Findings) -> None:
        write_json(self.file(findings.state), findings.data())
        self.run.adopt(findings)
