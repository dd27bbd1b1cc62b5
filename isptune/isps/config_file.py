"""The settings file that a command gets as {config}, and the tuned one that a run leaves."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from isptune.config.parameter import Params, declared
from isptune.digest import read_note
from isptune.errors import IsptuneError
from isptune.io.files import replacing, write_json
from isptune.isps.options import IspOptions
from isptune.placeholders import fill, names_in
from isptune.tuning_files.document import Document, Edit, read_document

TUNED = "tuned"


def template_text(options: IspOptions) -> str:
    """The template, with bytes that are not UTF-8 kept as they are."""
    return options.template.read_bytes().decode(errors="surrogateescape") if options.template else ""


def stated_paths(options: IspOptions) -> dict[str, list[str]]:
    """The places of the parameters that have a `paths` key."""
    stated = {name: declared(spec).get("paths") for name, spec in sorted(options.parameters.items())}
    listed = {name: paths if isinstance(paths, list) else [paths] for name, paths in stated.items()}
    return {name: [*map(str, paths)] for name, paths in listed.items() if stated[name] is not None}


def parameter_paths(options: IspOptions, document: Document) -> dict[str, list[str]]:
    """Each parameter's places. One that the command takes as a placeholder need have none."""
    words = names_in("\n".join([*(options.command or []), *(options.apply or [])]))
    own = {name: [name] for name in options.parameters}
    return own | {n: [] for n in words & own.keys() if not document.finder.places(n)} | stated_paths(options)


class ConfigFile:
    """Writes each call's copy of the job's `template` or `config`."""

    def __init__(self, options: IspOptions) -> None:
        self._options = options
        self._template = template_text(options)
        self._document = read_document(options.config) if options.config else None
        self._paths = parameter_paths(options, self._document) if self._document else {}
        self._wanted: list[tuple[str, str]] = []
        self._longer: Document | None = None

    def content(self, params: Params) -> bytes:
        """The `config` file with a setting in it. A name that the job lacks is a path."""
        assert self._document
        wanted = [(name, path) for name in params for path in self._paths.get(name, [name])]
        if wanted != self._wanted:  # Keys are added once, not in every call.
            self._wanted, self._longer = (
                wanted,
                self._document.with_keys({path: params[name] for name, path in wanted}),
            )
        document = self._longer or self._document
        return document.written(Edit(name, document.place(path), params[name]) for name, path in wanted)[0]

    def write(self, folder: Path, params: Params, placeholders: Mapping[str, object]) -> Path | None:
        """The copy's path, or None if the job has no such file."""
        if self._options.template:
            path = folder / f"config{self._options.template.suffix}"
            path.write_bytes(fill(self._template, placeholders).encode(errors="surrogateescape"))
            return path
        if not self._options.config:
            return None
        # The name is kept, since libcamera and others look a tuning file up by it.
        path = folder / "config" / self._options.config.name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(self.content(params))
        return path


def check_config(options: IspOptions, folder: Path) -> None:
    """Refuse a job whose own files a run in `folder` would replace."""
    if options.start and options.start.resolve() == (folder / "best.yaml").resolve():
        raise IsptuneError(f"isp.start: {folder} is this run's own folder; choose another --out folder")
    for key, path in (("config", options.config), ("start", options.start)):
        if options.config and path and (folder / TUNED).resolve() in path.resolve().parents:
            raise IsptuneError(f"isp.{key}: this run would overwrite {path}; choose another --out folder")


def write_tuned(
    options: IspOptions, folder: Path, params: Params, table: Mapping[str, Any] | None = None
) -> list[Path]:
    """Write the file to ship as tuned/NAME, or for a gain table tuned/iso-100/NAME and so on.

    Those that an earlier result left are removed. Any other file in tuned/ stays.
    """
    check_config(options, folder)
    settings = {Path(options.config.name): params} if options.config else {}
    if table and options.config:
        knots = zip(table["knots"], table["settings"], strict=True)
        settings = {Path(f"{table['column']}-{knot:.12g}", options.config.name): own for knot, own in knots}
    config, note = ConfigFile(options), folder / f".{TUNED}.json"
    (folder / TUNED).mkdir(parents=True, exist_ok=True)
    for earlier in read_note(note):
        if (stale := (folder / TUNED / earlier).resolve()).is_relative_to((folder / TUNED).resolve()):
            stale.unlink(missing_ok=True)
    write_json(note, {name.as_posix(): None for name in settings})
    for name, setting in settings.items():
        with replacing(folder / TUNED / name) as partial:
            partial.write_bytes(config.content(setting))
    return [folder / TUNED / name for name in settings]
