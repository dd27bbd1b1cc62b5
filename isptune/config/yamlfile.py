"""Reading YAML within stated limits, and writing it."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, ScalarEvent
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.representer import SafeRepresenter

from isptune.config.base import S, parse
from isptune.config.textfile import read_text
from isptune.errors import IsptuneError

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_NODES = 100_000


def _text(node: Node) -> Node:
    """A new node, because an alias may need the old one as a number."""
    if not isinstance(node, ScalarNode):
        return node
    return ScalarNode("tag:yaml.org,2002:str", node.value, node.start_mark, node.end_mark)


def _as_typed(key: str, node: Node) -> Node:
    """The value of one key of an `isp:` section."""
    if key in ("command", "apply", "rigs") and isinstance(node, SequenceNode):
        return SequenceNode(node.tag, [_text(word) for word in node.value])
    if key == "parameters" and isinstance(node, MappingNode):
        node.value = [(name if name.value == "<<" else _text(name), spec) for name, spec in node.value]
    return _text(node) if key == "version" else node


class _Constructor(SafeConstructor):
    """Keeps the words of an `isp:` section as typed, where YAML would read 0012 as 12 and 1.10 as 1.1."""

    def flatten_mapping(self, node: Any) -> None:
        super().flatten_mapping(node)
        for name, section in node.value:
            if str(name.value).casefold() == "isp" and isinstance(section, MappingNode):
                self.flatten_mapping(section)
                section.value = [(k, _as_typed(str(k.value).casefold(), v)) for k, v in section.value]


for _tag in "timestamp", "value":  # A date and a lone `=` are text in YAML 1.2.
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_yaml_str)


def _check_shape(text: str, path: Path) -> None:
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
    text = read_text(path, MAX_BYTES)
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        _check_shape(text, path)
        return yaml.load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = " ".join(str(getattr(error, "problem", None) or error).split())
        if "'\\t'" in cause:
            cause = "YAML takes spaces here, not tabs"
        elif "duplicate key" in cause:
            cause = cause.partition(" with value")[0]
        elif "escape" in cause:
            cause += "; put a Windows path in single quotes"
        raise IsptuneError(f"{path}: {f'line {mark.line + 1}: ' if mark else ''}{cause}") from None


def read_section(model: type[S], path: Path) -> S:
    """A file that holds one section, with paths relative to itself."""
    return parse(model, read_yaml(path), str(path), path.parent)


class _Representer(SafeRepresenter):
    def represent_list(self, data: Any) -> Any:
        """A list of plain values goes on one line, or a long table would take a line for each entry."""
        nested = any(isinstance(item, list | dict) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=not nested)


_Representer.add_representer(list, _Representer.represent_list)


def yaml_text(value: Any) -> str:
    """Block-style YAML that 1.1 readers such as PyYAML and 1.2 readers agree on."""
    yaml = YAML(typ="safe", pure=True)
    yaml.version = (1, 1)  # Quotes `on` and `no`, and writes 1.0e-05 in place of 1e-05.
    yaml.Representer = _Representer
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    stream = io.StringIO()
    yaml.dump(value, stream)
    return stream.getvalue().removeprefix("%YAML 1.1\n---").lstrip()
