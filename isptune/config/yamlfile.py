"""Reading YAML within stated limits, and writing it."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, ScalarEvent

from isptune.config.base import S, parse
from isptune.errors import IsptuneError

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_NODES = 100_000


def _check_shape(text: bytes, path: Path) -> None:
    """Refuse deep nesting, and aliases that multiply a small file into a huge value."""
    nodes = 0
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in YAML(typ="safe", pure=True).parse(text):
        if isinstance(event, CollectionStartEvent):
            opened.append((event.anchor, nodes))
            sizes[event.anchor] = MAX_NODES  # An alias inside its own anchor never ends.
            nodes += 1
        elif isinstance(event, CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = nodes - start
        elif isinstance(event, AliasEvent):
            nodes += sizes.get(event.anchor, 1)
        elif isinstance(event, ScalarEvent):
            nodes += 1
        if len(opened) > MAX_DEPTH:
            raise IsptuneError(f"{path}: nested deeper than the limit of {MAX_DEPTH} levels")
        if nodes > MAX_NODES:
            raise IsptuneError(f"{path}: holds more than the limit of {MAX_NODES:,} values")


def read_yaml(path: Path) -> Any:
    """Read YAML 1.2 (and so JSON), as DVC does."""
    if not path.is_file():
        raise IsptuneError(f"{path}: no such file")
    if path.stat().st_size > MAX_BYTES:
        raise IsptuneError(f"{path}: larger than the limit of {MAX_BYTES:,} bytes")
    text = path.read_bytes()
    try:
        _check_shape(text, path)
        return YAML(typ="safe", pure=True).load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = " ".join(str(getattr(error, "problem", None) or error).split())
        if "'\\t'" in cause:
            cause = "YAML is indented with spaces, not tabs"
        elif "escape" in cause:
            cause += "; put a Windows path in single quotes"
        raise IsptuneError(f"{path}: {f'line {mark.line + 1}: ' if mark else ''}{cause}") from None


def read_section(model: type[S], path: Path) -> S:
    """A file that holds one section, with paths relative to itself."""
    return parse(model, read_yaml(path), str(path), path.parent)


def yaml_text(value: Any) -> str:
    """Block-style YAML that 1.1 readers such as PyYAML and 1.2 readers agree on."""
    yaml = YAML(typ="safe", pure=True)
    yaml.version = (1, 1)  # Quotes `on` and `no`, and writes 1.0e-05 in place of 1e-05.
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    stream = io.StringIO()
    yaml.dump(value, stream)
    return stream.getvalue().removeprefix("%YAML 1.1\n---").lstrip()
