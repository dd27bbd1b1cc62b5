"""What makes two ISPs the same one, so that their trials may share a journal."""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from isptune.digest import digest_file, imported_files, source_closure
from isptune.io.files import read_json, write_json
from isptune.isps.build import builtin_class
from isptune.isps.function import module_name
from isptune.isps.options import IspOptions

SCRIPTS = {".py", ".sh", ".bash", ".m", ".js", ".pl", ".rb", ".lua", ".ps1", ".bat"}
REWRITES = 3
"""A file that changes in this many calls of a run, and in most of them, is not being edited by a person."""


class Identity:
    """What makes two ISPs the same one: their options, their code, and the files that their command names.

    A named file whose content changes during a run may be the ISP's output. It is noted at `note` with the
    digest that it had `before`, which stands in for it while it stays as the run `left` it. That is unknown
    after a kill, and of no account for a `log`: a file that most calls change.
    """

    def __init__(self, options: IspOptions, note: Path) -> None:
        self.options = options
        self._note = note
        self._written: dict[str, dict[str, Any]] = read_json(note) if note.exists() else {}
        words = [*(options.command or []), *(options.apply or [])]
        names = {word.rpartition("=")[2] for word in words if "{" not in word} - {"", *words[:1]}
        self._scripts = sorted(name for name in names if Path(name).suffix in SCRIPTS)
        self._modules = [
            word for flag, word in pairwise(words) if flag == "-m" and word.replace(".", "_").isidentifier()
        ]
        self._stamps = {name: self._stamp(name) for name in sorted(names - set(self._scripts))}
        self._latest = {name: digest_file(options.directory / name) for name in self._stamps}
        self._files = dict(self._latest)
        for name in self._files.keys() & self._written.keys():
            left, found = self._written[name]["left"], self._latest[name]
            if left and found and left != found:
                del self._written[name]
            else:
                self._files[name] = self._written[name]["before"]
        self._calls = 0
        self._changes: Counter[str] = Counter()

    def _stamp(self, name: str) -> tuple[int, int] | None:
        try:
            stat = (self.options.directory / name).stat()
        except (OSError, ValueError):
            return None
        return stat.st_size, stat.st_mtime_ns

    def _code(self, program: bool) -> list[Path]:
        options, folder = self.options, self.options.directory
        if options.python:
            return source_closure(imported_files(module_name(options.python), folder), folder)
        files = [folder / name for name in self._scripts if (folder / name).is_file()]
        for script in [path for path in files if path.suffix == ".py"]:
            files += source_closure([script], script.parent)
        for module in self._modules:
            files += source_closure(imported_files(f"{module}.__main__", folder), folder)
        first = options.command[0] if options.command else ""
        if "/" in first and (not files or not Path(first).is_absolute()):
            files.append(folder / first)
        elif program and not files and (found := shutil.which(first)):
            files.append(Path(found))  # With a script, the first word is merely its interpreter.
        return files

    def value(self, program: bool = True) -> dict[str, Any]:
        """JSON data. `program` also covers a program on the PATH, which other machines may not have."""
        driving = {"parameters", "constraints", "start", "directory", "margin", "noisy", "timeout", "retries"}
        driving |= {"workers", "rigs", "dask", "whole_frames"}
        builtin = builtin_class(self.options)
        return {
            "options": self.options.model_dump(exclude=driving, exclude_defaults=True),
            "code": builtin.revision if builtin else [*map(digest_file, self._code(program))],
            "files": {name: found for name, found in self._files.items() if found},
        }

    def _save(self, ended: bool = False) -> None:
        for name in self._files.keys() & self._written.keys():
            entry = self._written[name]
            entry["left"] = self._latest[name] if ended and not entry["log"] else None
        if self._written or self._note.exists():
            write_json(self._note, self._written)

    @contextmanager
    def running(self) -> Iterator[None]:
        """The time in which the ISP may write."""
        self._save()
        try:
            yield
        finally:
            self._save(ended=True)

    def watch(self) -> None:
        """Note the files that have changed. Call it after each call of the ISP."""
        self._calls += 1
        for name, before in self._files.items():
            noted = self._written.get(name)
            if (noted and noted["log"]) or (stamp := self._stamp(name)) == self._stamps[name]:
                continue
            self._stamps[name] = stamp
            if (found := digest_file(self.options.directory / name)) != self._latest[name]:
                self._latest[name] = found
                self._changes[name] += 1
                log = self._changes[name] >= REWRITES and 2 * self._changes[name] > self._calls
                if log or not noted:
                    self._written[name] = {"before": before, "log": log}
                    self._save()
