"""A job to edit, from a tuning file. What shapes the picture is switched on; the rest is in comments."""

import json
import re
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import yaml

from isptune.config.base import parse
from isptune.config.parameter import Parameter, Value, flat, plain_value, size_text
from isptune.errors import IsptuneError
from isptune.placeholders import value_text
from isptune.space.arrays import array_of
from isptune.tuning_files.document import Document
from isptune.tuning_files.paths import Place, label
from isptune.tuning_files.proposals import SIGNED, has, propose, words
from isptune.tuning_files.syntax import Address, each_leaf

MAX_AXES = 40
"""About as many as 100 trials can settle."""
MAX_LINES = 2000
NOT_TUNING = (
    r"version|app|id|index|idx|width|height|sizes?|window|bits?|depth|bpp|format|count|num|iter|rows|cols|"
    r"columns|stride|addr(?:ess)?|debug|save|log|verbose|platform|sensor info|crop|resize|display|osd|"
    r"border|cadence|channel map|intervals|pattern|c?ct$|iso$|lux$|^scale|conversion|dpi|revision|date"
)
BLOCKS = (
    r"sharp\w*|usm|unsharp|edge",
    r"denois\w*|noise reduction|\w*nr\d?|[sct]dn|dpf",
    r"gamma\w*|tone\w*|contrast|curve|exposure compensation|brightness",
    r"ccms?|colou?r correction|saturation|mixer|matrix",
    r"white balance|wb|demosaic|dpc|dead pixel|geq",
)
"""Those that are switched on, the first ones first."""
REASONS = {
    r"agc|aec?|awb|af|auto|lux|stats?|metering|hdr": "steers the camera from frame to frame",
    r"black level|blc|noise level|reference|oecf|lineari[sz]ation": "is measured on the sensor",
    r"a?lsc|shading|vignett\w*": "needs captures of a flat field",
}
MODES = r"\[\d+\]|\b(?:normal|day|night|hdr|video|preview|still)\b|_\d+$"
"""What tells apart the alternatives of which a camera uses one at a time."""
UNSET: dict[str, dict[str, Any]] = {
    "rpi.sdn.deviation": {"range": [0.8, 6.4], "default": 3.2},
    "rpi.sdn.strength": {"range": [0.0, 1.0], "default": 0.75},
}
"""Keys that Raspberry Pi's files leave out, with the values that libcamera then takes."""
HEAD = """\
# Drafted from {name}. To run it:  isptune tune {job} --out runs/first
data:
  manifest: pairs.csv    # EDIT: a CSV with `input` and `target` columns; or `charts: DIR`
isp:
  # EDIT: your ISP. {{config}} is a copy of the tuning file with one trial's values in it.
  command: [my_isp, "{{config}}", "{{input}}", "{{output}}"]
  config: {config}
  # Each parameter starts at its value in the file. The ranges are guesses from those values: check them
  # against your registers. To tune a line that is commented out, remove its #.
  parameters:
"""


@dataclass
class _Line:
    path: str
    address: Address
    start: int
    value: Value
    spec: dict[str, Any]
    axes: int
    off: str = ""
    """Why it is commented out."""

    def text(self) -> str:
        spec = ", ".join(f"{key}: {value_text(value)}" for key, value in self.spec.items())
        now = size_text(self.value) if len(flat(self.value)) > 4 else f"now {value_text(self.value)}"
        note = f"{now}; {self.off}" if self.off else now
        return f"    {'# ' * bool(self.off)}{_quoted(self.path)}: {{{spec}}}    # {note}"


def _quoted(text: str) -> str:
    """`text` as a YAML key or value that is read back as it is."""
    plain = re.fullmatch(r"[\w/][\w./\[\] -]*[\w\]]", text) and yaml.safe_load(text) == text
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())


def _line(document: Document, place: Place) -> _Line | None:
    path = document.short_path(place)
    curve = (
        document.path.suffix.lower() == ".pp3" and "curve" in path.lower() and isinstance(place.leaves, list)
    )
    try:
        document.check_editable(document.place(path))
        value = plain_value(document.value(document.curve(place) if curve else place))
        spec = propose(path, value)
        if not spec or (curve and not spec.get("pairs")):  # RawTherapee has other kinds of curve too.
            return None
        if has(NOT_TUNING, words(path)) and spec.get("shape") not in ("rising", "matrix"):
            return None
        if "range" in spec and "type" not in spec and all(type(entry) is int for entry in flat(value)):
            spec["type"] = "float"
        parameter = parse(Parameter, spec | {"default": value}, path)
        axes = len(array_of(parameter).axes) if parameter.array else 1
        return _Line(path, place.address, next(each_leaf(place.leaves)).start, value, spec, axes)
    except ValueError:
        return None


def _unset(document: Document) -> list[_Line]:
    return [
        _Line(path, group.address, group.at, spec["default"], spec, 1, "not in the file; this adds it")
        for path, spec in UNSET.items()
        for group in document.finder.groups(path.split(".")[:-1], whole=False)
        if not document.finder.places(path)
    ]


def _idle_blocks(document: Document) -> dict[Address, str]:
    """The blocks whose own switch says that their values are not used, each with the reason."""
    blocks = {}
    for field in document.syntax.fields:
        key, value = words(str(field.address[-1:])), document.value(Place(field.address, field.leaves))
        if re.fullmatch(r"(is )?enabled?", key) and value in (False, 0):
            blocks[field.address[:-1]] = "its block is switched off"
        elif re.fullmatch(r"(is )?auto", key) and value is True:
            blocks[field.address[:-1]] = "its block is on automatic"
    return blocks


def _distance(line: _Line, document: Document) -> float:
    """How far an alternative is from the usual one: daylight, and the sensor's own bit depth."""
    block = label(line.address[:-1])
    for place in (*document.finder.places(f"{block}.ct"), *document.finder.places(f"{block}.cct")):
        if isinstance(kelvin := document.value(place), int | float):
            return abs(kelvin - 5000)
    depths = (document.value(place) for place in document.finder.places("bit_depth"))
    return -any(line.path.endswith(f"_{depth}") for depth in depths)


def _choose(lines: list[_Line], document: Document) -> None:
    """Give each line that stays commented out its reason."""
    blocks = _idle_blocks(document)
    for line in lines:
        reasons = [blocks.get(line.address[:size]) for size in range(len(line.address))]
        reasons += [reason for pattern, reason in REASONS.items() if has(pattern, words(line.path))]
        if line.value == 0 and not has(SIGNED, words(line.path)):
            reasons.append("0 says nothing of its range")
        line.off = "a switch" if "choices" in line.spec else next(filter(None, reasons), "")
    candidates = (
        [line for line in lines if not line.off] or [line for line in lines if "range" in line.spec] or lines
    )
    families: dict[str, list[_Line]] = {}
    for line in candidates:
        line.off = ""
        families.setdefault(re.sub(MODES, "", line.path), []).append(line)
    ranked = []
    for family in families.values():
        usual = min(family, key=lambda line: _distance(line, document)) if len(family) > 1 else family[0]
        for line in family:
            line.off = "" if line is usual else f"an alternative to {usual.path}"
        ranked.append(
            (next((n for n, block in enumerate(BLOCKS) if has(block, words(usual.path))), len(BLOCKS)), usual)
        )
    room = MAX_AXES
    for _, line in sorted(ranked, key=lambda pair: pair[0]):
        if line.axes <= room or room == MAX_AXES:
            room -= line.axes
        else:
            line.off = "left for a later run"


def draft(document: Document, config: str, job: str) -> tuple[str, str]:
    """The job's text, and a sentence about it. `config` is the tuning file's path from the job's folder."""
    places = (Place(field.address, field.leaves) for field in document.syntax.fields if field.address)
    lines = [line for place in places if (line := _line(document, place))]
    if not lines:
        raise IsptuneError(f"{document.path}: it has no numbers to tune")
    _choose(lines, document)
    lines += _unset(document)
    lines.sort(key=lambda line: line.start)
    on = [line for line in lines if not line.off]
    shown = [line for number, line in enumerate(lines) if number < MAX_LINES or not line.off]
    blocks = (
        "\n".join(line.text() for line in own)
        for _, own in groupby(shown, lambda line: line.path.rpartition(".")[0].split("[")[0].split(".")[:2])
    )
    head = HEAD.format(name=_quoted(document.path.name), job=_quoted(job), config=_quoted(config))
    summary = f"{len(on)} parameters are switched on, and {len(shown) - len(on)} are commented out."
    return head + "\n\n".join(blocks) + "\nobjective: mse\nbudget: 100\n", summary
