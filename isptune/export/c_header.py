"""One macro for each parameter. An array or a gain table is an initialiser, so the user picks the type."""

import re
import unicodedata

from isptune.config.parameter import Value
from isptune.errors import IsptuneError
from isptune.export.earlier import SIGNATURE
from isptune.export.tuning import Tuning


def _string(text: str) -> str:
    """A literal with no trigraph and no comment mark in it. Octal, as a hexadecimal escape never ends."""
    unsafe = rb'[^ -~]|["\\?]|\*(?=/)|(?<=/)\*'
    return '"' + re.sub(unsafe, lambda match: b"\\%03o" % ord(match[0]), text.encode()).decode() + '"'


def _literal(value: Value) -> str:
    if isinstance(value, list):
        return f"{{{', '.join(map(_literal, value))}}}"
    if isinstance(value, str):
        return _string(value)
    number = int(value) if isinstance(value, bool) else value
    return f"({number})" if str(number).startswith("-") else str(number)


def _identifier(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Z0-9]+", "_", plain.upper()).strip("_") or "PARAMETER"


def _macros(names: list[str], reserved: set[str]) -> dict[str, str]:
    """A distinct identifier for each name. Names that already are identifiers choose first."""
    macros: dict[str, str] = {}
    taken = set(reserved)
    for name in sorted(names, key=lambda name: _identifier(name) != name.upper()):
        macro, number = _identifier(name), 1
        while macro in taken:
            number += 1
            macro = f"{_identifier(name)}_{number}"
        macros[name] = macro
        taken.add(macro)
    return macros


def text(tuning: Tuning) -> str:
    if not (tuning.prefix.isascii() and tuning.prefix.isidentifier()):
        raise IsptuneError(f"--prefix: {tuning.prefix!r} is not a C identifier")
    prefix = tuning.prefix.upper().rstrip("_")
    guard = f"{prefix}_TUNING_H"
    lines = [f"/* {SIGNATURE} */", f"#ifndef {guard}", f"#define {guard}", ""]
    if tuning.column:
        lines += [f"/* {_string(line)[1:-1]} */" for line in tuning.advice]
        lines.append(f"#define {prefix}_KNOTS {len(tuning.rows)}")
    macros = _macros(list(tuning.rows[0]), {"TUNING_H", "KNOTS"} if tuning.column else {"TUNING_H"})
    for name, values in tuning.values.items():
        body = _literal(values if tuning.column else values[0])
        note = "" if macros[name] == name.upper() else f" /* {_string(name)} */"
        lines.append(f"#define {prefix}_{macros[name]} {body}{note}")
    return "\n".join([*lines, "", "#endif", ""])
