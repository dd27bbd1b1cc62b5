"""How firmware must blend a table's knots for its scores to hold, in words that go with each export."""

from collections.abc import Mapping
from typing import Any

SHARES = {"log": "log(key / k0) / log(k1 / k0)", "linear": "(key - k0) / (k1 - k0)"}
STRAIGHT = "a + t * (b - a)"


def preamble(interpolation: str) -> list[str]:
    return [
        f"Between knots k0 and k1, where a parameter is a and b, let t = {SHARES[interpolation]}.",
        "Beyond the ends, take the end's values. Arrays blend entry by entry, and a tie rounds to even.",
    ]


def rule(row: Mapping[str, Any], interpolation: str) -> str:
    """The blend of one parameter, given its row of evaluation.json."""
    if choices := row.get("choices"):
        numbers = [choice for choice in choices if not isinstance(choice, str)]
        ordered = choices in (sorted(numbers), sorted(numbers, reverse=True))
        text = f"of {choices}, the one whose index is nearest to the blend of a's and b's"
        text = text if ordered else "a up to t = 0.5, and then b"
    else:
        text = "a * pow(b / a, t)" if row.get("log") and interpolation == "log" else STRAIGHT
        if row.get("step"):
            text += f", rounded to a step of {row['step']:g} from {row['low']:g}"
    for other, values in (row.get("when") or {}).items():
        text += f"; {row['default']} unless {other} is one of {values}"
    return text
