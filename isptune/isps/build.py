"""From a job's `isp:` section to the ISP, its space, and what identifies it."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from isptune.config.base import parse
from isptune.config.isp import IspOptions
from isptune.config.parameter import Parameter
from isptune.config.yamlfile import read_yaml
from isptune.digest import PACKAGE, digest_file, module_files, source_closure
from isptune.errors import IsptuneError, unknown
from isptune.io.files import read_json, write_json
from isptune.isps import BUILTIN
from isptune.isps.base import Isp
from isptune.isps.function import FunctionIsp, module_name, named_function
from isptune.registry import resolve
from isptune.space import Space

SCRIPTS = {".py", ".sh", ".bash", ".m", ".js", ".pl", ".rb", ".lua", ".ps1", ".bat"}


def builtin_class(options: IspOptions) -> type[Isp] | None:
    return resolve(BUILTIN[options.builtin]) if options.builtin else None


def build_isp(options: IspOptions) -> Isp | None:
    """The ISP that runs inside Python, if there is one."""
    if kind := builtin_class(options):
        return kind()
    return FunctionIsp(named_function(options.python, options.directory)) if options.python else None


def overridden(parameters: Mapping[str, Any], changes: Mapping[str, Any], key: str) -> dict[str, Parameter]:
    """Parameters with some of their fields replaced. A bare value freezes one."""
    result = {name: parse(Parameter, spec, name) for name, spec in parameters.items()}
    for name, change in changes.items():
        if name not in result:
            raise IsptuneError(f"{key}: {unknown('parameter', name, result)}")
        old = result[name]
        if isinstance(change, Parameter):
            change = change.model_dump(exclude_unset=True)
        elif not isinstance(change, Mapping):
            change = {"default": change, "frozen": True}
        change = {str(field).lower(): value for field, value in change.items()}
        fields = old.model_dump(exclude_unset=True)
        if narrowed := change.keys() & {"range", "choices"}:
            fields |= {"range": None, "choices": None, "default": None}
        new = parse(Parameter, fields | change, f"{key}.{name}")
        if narrowed and new.default is None:
            kept = old.start if new.choices else new.nearest(float(old.start))
            new = new.model_copy(update={"default": kept}) if kept in (new.choices or [kept]) else new
        result[name] = new
    return result


def build_space(options: IspOptions) -> Space:
    kind = builtin_class(options)
    parameters = options.parameters
    constraints = [*(kind.constraints if kind else ()), *options.constraints]
    if kind:
        parameters = overridden(kind.parameters, parameters, "isp.parameters")
    if options.start:
        start = read_yaml(options.start)
        if not isinstance(start, dict):
            raise IsptuneError(f"{options.start}: expected `name: value` lines")
        values = {str(name): {"default": value} for name, value in start.items()}
        declared = {
            name: parse(Parameter, spec, f"isp.parameters.{name}") for name, spec in parameters.items()
        }
        parameters = overridden(declared, values, str(options.start))
    try:
        return Space(parameters, constraints)
    except IsptuneError as error:
        raise IsptuneError(
            f"isp.{error}" if str(error).startswith("parameters") else f"isp: {error}"
        ) from None


class Identity:
    """What makes two ISPs the same one: their options, their code, and the files that their command names.

    A named file that changes while the ISP runs, such as a log, is its output and not part of it. Such
    files are noted at `note`, each with the digest that it had before, which then stands in for it.
    """

    def __init__(self, options: IspOptions, note: Path) -> None:
        self.options = options
        self._note = note
        self._written: dict[str, str | None] = read_json(note) if note.exists() else {}
        words = [*(options.command or []), *(options.apply or [])]
        names = {word.rpartition("=")[2] for word in words if "{" not in word} - {"", *words[:1]}
        self._scripts = sorted(name for name in names if Path(name).suffix in SCRIPTS)
        self._files = {name: self._current(name) for name in sorted(names - set(self._scripts))}
        self._stamps = {name: self._stamp(name) for name in self._files}

    def _current(self, name: str) -> str | None:
        return self._written[name] if name in self._written else digest_file(self.options.directory / name)

    def _stamp(self, name: str) -> tuple[int, int] | None:
        try:
            stat = (self.options.directory / name).stat()
        except (OSError, ValueError):
            return None
        return stat.st_size, stat.st_mtime_ns

    def _code(self, program: bool) -> list[Path]:
        options, folder = self.options, self.options.directory
        if options.builtin:
            entry = module_files(BUILTIN[options.builtin].partition(":")[0], PACKAGE.parent)
            files = source_closure(entry, PACKAGE.parent)
            return [path for path in files if path.is_relative_to(PACKAGE / "isps") and path.stem != "base"]
        if options.python:
            return source_closure(module_files(module_name(options.python), folder), folder)
        files = [folder / name for name in self._scripts if (folder / name).is_file()]
        for script in [path for path in files if path.suffix == ".py"]:
            files += source_closure([script], script.parent)
        first = options.command[0] if options.command else ""
        if "/" in first and (not files or not Path(first).is_absolute()):
            files.append(folder / first)
        elif program and not files and (found := shutil.which(first)):
            files.append(Path(found))  # With a script, the first word is merely its interpreter.
        return files

    def value(self, program: bool = True) -> dict[str, Any]:
        """JSON data. `program` also covers a program on the PATH, which other machines may not have."""
        driving = {"parameters", "constraints", "start", "directory", "margin", "noisy", "timeout", "retries"}
        driving |= {"workers", "rigs", "dask"}
        return {
            "options": self.options.model_dump(exclude=driving, exclude_defaults=True),
            "code": [digest_file(path) for path in self._code(program)],
            "files": {name: found for name, found in self._files.items() if found},
        }

    def watch(self) -> None:
        """Note the files that have changed since this run began. Call it after the ISP has run."""
        changed = {
            name: found
            for name, found in self._files.items()
            if name not in self._written and self._stamp(name) != self._stamps[name]
        }
        if changed:
            self._written |= changed
            write_json(self._note, self._written)
