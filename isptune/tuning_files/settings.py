"""Files of `name: value` lines, such as best.yaml."""

from pathlib import Path

from isptune.config.parameter import Params, plain_value
from isptune.config.yamlfile import read_yaml
from isptune.errors import IsptuneError
from isptune.tuning_files.document import Document
from isptune.tuning_files.nesting import Nested


def is_settings(document: Document) -> bool:
    """Whether a file is one JSON or YAML mapping with no others in it."""
    return isinstance(document.syntax, Nested) and [group.address for group in document.syntax.groups] == [()]


def read_settings(path: Path) -> Params:
    setting = read_yaml(path)
    if not isinstance(setting, dict) or not setting:
        raise IsptuneError(f"{path}: expected lines of `name: value`")
    for name, value in setting.items():
        try:
            plain_value(value)
        except ValueError as error:
            raise IsptuneError(f"{path}: {name}: {error}") from None
    return {str(name): value for name, value in setting.items()}
