"""The settings file that a command gets as {config}."""

from collections.abc import Mapping
from pathlib import Path

from isptune.config.parameter import Params
from isptune.isps.options import IspOptions
from isptune.placeholders import fill


def template_text(options: IspOptions) -> str:
    """The template, with bytes that are not UTF-8 kept as they are."""
    return options.template.read_bytes().decode(errors="surrogateescape") if options.template else ""


class ConfigFile:
    """Writes each call's copy of the job's `template` or `config`."""

    def __init__(self, options: IspOptions) -> None:
        self._source = options.template
        self._template = template_text(options)

    def write(self, folder: Path, params: Params, placeholders: Mapping[str, object]) -> Path | None:
        """The copy's path, or None if the job has no such file."""
        if self._source is None:
            return None
        path = folder / f"config{self._source.suffix}"
        path.write_bytes(fill(self._template, placeholders).encode(errors="surrogateescape"))
        return path
