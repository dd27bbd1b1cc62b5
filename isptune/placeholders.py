"""Filling `{name}` in command words and configuration templates."""

import json
import math
import re
from collections.abc import Mapping
from decimal import Decimal

PLACEHOLDER = re.compile(r"\{([^{}\n]+)\}")


def json_text(value: object) -> str:
    """JSON with no exponents: YAML 1.1, `bc` and many firmware parsers do not read 1e-05 as a number."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{json.dumps(key)}: {json_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(json_text, value))}]"
    if isinstance(value, float) and math.isfinite(value):
        digits = format(Decimal(str(value)), "f")
        return digits if "." in digits else f"{digits}.0"
    return json.dumps(value)


def value_text(value: object) -> str:
    """A number, a boolean or a list as JSON, and anything else as it prints."""
    return json_text(value) if isinstance(value, bool | float | list) else str(value)


def fill(text: str, values: Mapping[str, object]) -> str:
    """Replace each `{name}` that `values` has, in one pass. Other braces, as in JSON, stay as they are."""
    return PLACEHOLDER.sub(lambda match: value_text(values.get(match[1], match[0])), text)


def names_in(text: str) -> set[str]:
    return set(PLACEHOLDER.findall(text))
