"""The settings file that a command gets as {config}, and the tuned one that a run leaves."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from isptune.config.parameter import Params, Scalar, Value, declared, flat, nested
from isptune.digest import read_note
from isptune.errors import IsptuneError
from isptune.io.files import replacing, write_json
from isptune.isps.options import IspOptions
from isptune.placeholders import fill, names_in
from isptune.tuning_files.document import EACH, Document, Edit, read_document
from isptune.tuning_files.syntax import Leaf
from isptune.tuning_files.tables import table_edits

TUNED = "tuned"
AS_IT_IS = "isp.config"
"""Under this name a setting may have the path and digest of a file that takes the place of the job's."""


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


def listed_paths(options: IspOptions) -> dict[str, list[str]]:
    """The places of the parameters that are every entry of one of the tuning file's lists."""
    paths = parameter_paths(options, read_document(options.config)) if options.config else {}
    return {name: own for name in paths if (own := [path for path in paths[name] if EACH in path])}


class ConfigFile:
    """Writes each call's copy of the job's `template` or `config`."""

    def __init__(self, options: IspOptions) -> None:
        self._options = options
        self._template = template_text(options)
        self._document = read_document(options.config) if options.config else None
        self._paths = parameter_paths(options, self._document) if self._document else {}
        self._longer: dict[tuple[str, ...], Document] = {}

    def _with_keys(self, values: Mapping[str, Value]) -> Document:
        """Missing keys are added once, not in every call."""
        assert self._document
        if (paths := tuple(values)) not in self._longer:
            self._longer[paths] = self._document.with_keys(values)
        return self._longer[paths]

    def _set(self, placeholders: Mapping[str, object]) -> dict[str, Value]:
        """The job's `set`, filled in. What then spells a number is one."""

        def filled(entry: Scalar) -> Scalar:
            templated = isinstance(entry, str) and names_in(entry)
            return Leaf(0, 0, fill(str(entry), placeholders)).value if templated else entry

        return {path: nested([*map(filled, flat(own))], own) for path, own in self._options.set.items()}

    def content(self, params: Params, placeholders: Mapping[str, object] | None = None) -> bytes:
        """The `config` file with a setting in it. A name that the job lacks is a path.

        A path with [:] gets its value in every entry. A whole table is a setting's value under the name [:],
        as the arguments of `table_edits`. Only a call's `placeholders` bring in the job's `set`.
        """
        if other := params.get(AS_IT_IS):
            options = self._options.model_copy(update={"config": Path(other[0]), "parameters": {}})
            return ConfigFile(options).content({}, placeholders)
        names = [name for name in params if name != EACH]
        wanted = [(name, path, params[name]) for name in names for path in self._paths.get(name, [name])]
        if placeholders is not None:
            wanted += [("isp.set", path, value) for path, value in self._set(placeholders).items()]
        document, edits = self._with_keys({path: value for _, path, value in wanted}), list[Edit]()
        if table := params.get(EACH):
            given = {path for _, path, _ in wanted}
            columns = {path: values for path, values in table["columns"].items() if path not in given}
            document, edits = table_edits(document, **table | {"columns": columns})
        edits += [Edit(name, place, value) for name, path, value in wanted for place in document.places(path)]
        return document.written(edits)[0]

    def companions(self, content: bytes, name: str) -> dict[str, str]:
        assert self._document
        return self._document.holding(content).syntax.companions(name)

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
        path.write_bytes(self.content(params, placeholders))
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
    """Write the file to ship as tuned/NAME, or for a table with no `key`, tuned/iso-100/NAME and so on.

    Those that an earlier result left are removed. Any other file in tuned/ stays.
    """
    check_config(options, folder)
    settings = {Path(options.config.name): params} if options.config else {}
    if table and options.config and not table.get("key"):
        knots = zip(table["knots"], table["settings"], strict=True)
        settings = {Path(f"{table['column']}-{knot:.12g}", options.config.name): own for knot, own in knots}
    config, note, files = ConfigFile(options), folder / f".{TUNED}.json", {}
    for name, setting in settings.items():
        files[name] = content = config.content(setting)
        companions = config.companions(content, name.stem)
        files |= {name.with_suffix(suffix): text.encode() for suffix, text in companions.items()}
    (folder / TUNED).mkdir(parents=True, exist_ok=True)
    for earlier in read_note(note):
        if (stale := (folder / TUNED / earlier).resolve()).is_relative_to((folder / TUNED).resolve()):
            stale.unlink(missing_ok=True)
    write_json(note, {name.as_posix(): None for name in files})
    for name, content in files.items():
        with replacing(folder / TUNED / name) as partial:
            partial.write_bytes(content)
    return [folder / TUNED / name for name in settings]
