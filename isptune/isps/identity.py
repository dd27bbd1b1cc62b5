"""What names an ISP's renders: its options, its code and its files. The checks measure the rest."""

import shutil
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from isptune.digest import digest, digest_file, digest_part, imported_files, read_note, source_closure
from isptune.io.files import write_json
from isptune.isps import BUILTIN
from isptune.isps.build import builtin_class, shipped
from isptune.isps.config_file import stated_paths
from isptune.isps.options import IspOptions
from isptune.registry import Own

SCRIPTS = {".py", ".sh", ".bash", ".m", ".js", ".pl", ".rb", ".lua", ".ps1", ".bat"}
Stamps = dict[str, tuple[int, int] | None]


class Identity:
    """An ISP's options, its code, and the files that its command names.

    A named file may change while the ISP's pictures are seen to stay the same. It is then noted at `note`
    with the digest that it had `before`, which stands in for it while it stays as the run `left` it. A `log`
    is one that the ISP wrote during that very check, and its content never counts.
    """

    def __init__(self, options: IspOptions, note: Path) -> None:
        self.options = options
        self._note = note
        words = [*(options.command or []), *(options.apply or [])]
        names = {word.rpartition("=")[2] for word in words if "{" not in word} - {"", *words[:1]}
        self._scripts = sorted(name for name in names if Path(name).suffix in SCRIPTS)
        self._modules = [
            word for flag, word in pairwise(words) if flag == "-m" and word.replace(".", "_").isidentifier()
        ]
        self._files = {
            name: digest_file(options.directory / name) for name in sorted(names - set(self._scripts))
        }
        self._written = {
            name: entry
            for name, entry in read_note(note).items()
            if name in self._files and (entry.get("left") or self._files[name]) == self._files[name]
        }
        self._files |= {name: entry["before"] for name, entry in self._written.items()}
        self._checked = self.stamps()

    def _stamp(self, name: str) -> tuple[int, int] | None:
        try:
            stat = (self.options.directory / name).stat()
        except (OSError, ValueError):
            return None
        return stat.st_size, stat.st_mtime_ns

    def _code(self, program: bool) -> list[Path]:
        options, folder = self.options, self.options.directory
        if options.python:
            return source_closure(imported_files(Own(options.python).module, folder), folder)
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
        options = self.options
        if shipped(options) and (kind := builtin_class(options)):
            code: Any = kind.revision
        elif options.builtin:
            code = digest_part(BUILTIN, options.builtin, options.directory)
        else:
            code = [*map(digest_file, self._code(program))]
        return {
            "options": options.model_dump(exclude=driving, exclude_defaults=True),
            "code": code,
            "files": {name: found for name, found in self._files.items() if found},
            **({"paths": stated_paths(options)} if options.config else {}),
        }

    @cached_property
    def digest(self) -> str:
        return digest(self.value())

    def stamps(self) -> Stamps:
        """The size and time of each named file but the logs."""
        return {name: self._stamp(name) for name in self._files if not self._written.get(name, {}).get("log")}

    def files_changed(self) -> bool:
        """Whether a named file has been written since the ISP's pictures were last checked."""
        return self.stamps() != self._checked

    def note_writes(self, before_check: Stamps) -> None:
        """Call it when a check has shown the ISP unchanged, with the `stamps` from just before that."""
        changed = {name: stamp for name, stamp in self.stamps().items() if stamp != self._checked[name]}
        for name, stamp in changed.items():
            log = stamp != before_check[name]
            left = None if log else digest_file(self.options.directory / name)
            self._written[name] = {"before": self._files[name], "log": log, "left": left}
        if changed:
            write_json(self._note, self._written)
        self._checked = self.stamps()
