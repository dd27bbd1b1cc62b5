"""Filling `{name}` in command words and configuration templates."""

import json
import re
from collections.abc import Mapping

PLACEHOLDER = re.compile(r"\{([^{}\n]+)\}")


def fill(text: str, values: Mapping[str, object]) -> str:
    """Replace each `{name}` that `values` has, in one pass. Other braces, as in JSON, stay as they are."""

    def value(match: re.Match[str]) -> str:
        found = values.get(match[1], match[0])
        return json.dumps(found) if isinstance(found, bool) else str(found)

    return PLACEHOLDER.sub(value, text)


def names_in(text: str) -> set[str]:
    return set(PLACEHOLDER.findall(text))
