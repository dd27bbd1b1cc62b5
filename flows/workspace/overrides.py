"""Changing params.yaml for one run, with text that someone typed into a form."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from isptune.config.base import fold
from isptune.config.yamlfile import read_yaml
from isptune.errors import IsptuneError, unknown
from isptune.job.workspace import KINDS

WORD = re.compile(r"(?!.*\.\.)\w[\w./+-]*", re.ASCII)
"""Text that a shell does not interpret, that is no option, and that as a path stays in the workspace."""
FIXED = {"command", "apply", "python", "config", "template", "directory", "rigs", "dask", "version"}
"""Keys that say what is run, and where."""
MAX_LENGTH = 500

Overrides = dict[str, Any]
"""Dotted keys inside an entry of params.yaml, each with its new value."""


def _check(path: list[str], value: Any) -> None:
    key = ".".join(path)
    if fold(path[0]) == "isp" and len(path) > 1 and fold(path[1]) in FIXED:
        raise IsptuneError(f"override {key!r}: this key says what is run, so it is set in params.yaml only")
    for text in [*path, *([value] if isinstance(value, str) else [])]:
        if not WORD.fullmatch(text):
            raise IsptuneError(
                f"override {key!r}: {text!r} is not a plain word; use letters, digits and _ . / + -, "
                "starting with a letter or a digit, or set it in params.yaml"
            )
    if isinstance(value, dict):
        for name, item in value.items():
            _check([*path, str(name)], item)
    elif isinstance(value, list):
        for item in value:
            _check(path, item)
    elif not isinstance(value, str | int | float | None):
        raise IsptuneError(f"override {key!r}: put {value} in quotes")


def parse_override(key: str, text: str) -> Overrides:
    """`text` is YAML: a number, a word, or a list or mapping of them."""
    if len(key) + len(text) > MAX_LENGTH:
        raise IsptuneError(f"override {key[:40]!r}: longer than the limit of {MAX_LENGTH} characters")
    try:
        if not text.strip() or re.search(r"[&*!#]", text) or text.count("[") + text.count("{") > 32:
            raise YAMLError
        value = YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError, TypeError):
        raise IsptuneError(f"override {key!r}: {text!r} is not a number, a word or a list of them") from None
    _check(key.strip().split("."), value)
    return {key.strip(): value}


def combine(pairs: Sequence[tuple[str, str]]) -> Overrides:
    overrides: Overrides = {}
    for key, text in pairs:
        if fold(key.strip()) in map(fold, overrides):
            raise IsptuneError(f"override {key!r}: it is given twice")
        overrides |= parse_override(key, text)
    return overrides


def _replaced(section: Any, path: list[str], value: Any, where: str) -> Any:
    """A changed copy, because YAML's anchors let entries share their parts."""
    if not path:
        return value
    if not isinstance(section, dict | None):
        raise IsptuneError(
            f"params.yaml: {where} is {section!r:.40}, which has no key {path[0]!r} to override"
        )
    section = section or {}
    key = path[0] if path[0] in section else next((k for k in section if fold(k) == fold(path[0])), path[0])
    return section | {key: _replaced(section.get(key), path[1:], value, f"{where}.{key}")}


def entries(params: Any) -> dict[str, str]:
    """The section of params.yaml that holds each named entry."""
    sections = params if isinstance(params, dict) else {}
    return {
        str(name): kind for kind in KINDS if isinstance(sections.get(kind), dict) for name in sections[kind]
    }


def read_params(folder: Path) -> Any:
    return read_yaml(folder / "params.yaml")


def check_names(params: Any, names: Sequence[str]) -> None:
    for name in names:
        if name not in entries(params):
            raise IsptuneError(f"params.yaml: {unknown('experiment', name, entries(params))}")


def overridden(params: Any, names: Sequence[str], overrides: Overrides) -> Any:
    """`params` with `overrides` in the named entries, or with no `names` in every tuning experiment."""
    kinds = entries(params)
    for name in names or [name for name, kind in kinds.items() if kind == "experiments"]:
        for key, value in overrides.items():
            path = [name, *key.split(".")]
            params = params | {kinds[name]: _replaced(params[kinds[name]], path, value, kinds[name])}
    return params
