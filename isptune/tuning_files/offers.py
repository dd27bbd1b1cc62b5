"""Which values of a tuning file a draft offers as parameters, and which of those it switches on."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from isptune.config.base import parse
from isptune.config.parameter import Parameter, Value, dimensions, flat, plain_value
from isptune.space.arrays import array_of
from isptune.tuning_files import vocabulary as known
from isptune.tuning_files.document import Document
from isptune.tuning_files.libcamera import known_keys
from isptune.tuning_files.paths import Place, part
from isptune.tuning_files.proposals import is_matrix, propose
from isptune.tuning_files.roles import Column, Roles
from isptune.tuning_files.syntax import Address
from isptune.tuning_files.vocabulary import has, words

MAX_AXES = 40
"""About as many as 100 trials can settle."""
MAX_ENTRIES = 100
"""The usual entry of a list is looked for among its first ones."""
UNKNOWN = "its words do not say that it shapes the picture"
FLAT_FIELD = "needs captures of a flat field"


@dataclass
class Offer:
    path: str
    start: int
    value: Value
    spec: dict[str, Any]
    column: Column
    distance: tuple[float, ...] = ()
    """From the usual one among its alternatives."""
    off: str = ""
    """Why it is commented out."""

    @property
    def axes(self) -> int:
        parameter = parse(Parameter, self.spec | {"default": self.value}, self.path)
        return len(array_of(parameter).axes) if parameter.array else 1


def _matrix_parts(value: Value) -> list[list[str]] | None:
    """The indices of a colour matrix that has offsets beside it, or whose columns are what keeps grey."""
    shape = dimensions(value)
    if shape in ((9,), (3, 3)):
        square = np.reshape(np.array(value, dtype=float), (3, 3))
        if np.ptp(square.sum(axis=0)) < 0.1 * np.ptp(square.sum(axis=1)):
            return [[f"{n}::3"] if shape == (9,) else ["0:3", str(n)] for n in range(3)]
    if shape == (12,):
        return [["0:9"]] if is_matrix("matrix", flat(value)[:9]) else [[f"{n}:{n + 3}"] for n in (0, 4, 8)]
    return [["0:3", "0:3"]] if shape in ((3, 4), (4, 3), (4, 4)) else None


def _parts(column: Column, place: Place, value: Any) -> list[list[str]]:
    """The indices of each part of a value that is a parameter of its own."""
    if column.inside:
        return [["0"]]
    try:
        return (column.topic == "colour" and _matrix_parts(plain_value(value))) or [[]]
    except ValueError:  # Its rows differ in length.
        return [[str(n)] for n in range(len(place.elements))]


def _takes_fractions(column: Column, roles: Roles) -> bool:
    """Writers in C print 1.0 as 1, so the key's other values and its neighbours have a say."""
    if any(isinstance(number, float) for number in column.numbers):
        return True
    unit = set(column.numbers) <= {0, 1} and has(known.CONTROLS, column.names[-1])
    return bool(unit) and any(type(own.values[0]) is float for own in roles.siblings(column))


def _doubt(offer: Offer, roles: Roles) -> str:
    """Why a value in a block that is in use is not safe to switch on."""
    column, shape = offer.column, offer.spec.get("shape")
    name = (
        " ".join(column.names[-2:]) if has("^(value|level|strength)", column.names[-1]) else column.names[-1]
    )
    if "choices" in offer.spec:
        return "a switch"
    if not any(flat(offer.value)) and (column.topic == "denoising" or not has(known.SIGNED, name)):
        return "0 says nothing of its range"
    sure: object
    match column.topic:
        case "shading":
            return FLAT_FIELD if shape == "smooth" else UNKNOWN
        case "colour":  # A number beside a matrix says which matrix that is.
            label = column.key is None and any(
                len(flat(own.values[0])) == 9 for own in roles.siblings(column)
            )
            rows = sum(len(flat(own.values[0])) for own in roles.siblings(column)) >= 9
            sure = (shape == "matrix" and rows) or (
                not shape and has("sat|saturation|chromaticity", name) and not label
            )
        case "tone":
            sure = shape == "rising" or (not shape and has(f"{known.SIGNED}|gamma", name))
        case "sharpening" | "denoising":
            if has(known.TAPS, " ".join(column.names[-2:])) if shape else has(r"coeff? \d", name):
                return "a filter's taps, which may have to keep their sum"
            sure = True
        case _:
            sure = False
    return "" if sure else UNKNOWN


def _offers(column: Column, roles: Roles, document: Document, fixed: dict[Address, Any]) -> Iterator[Offer]:
    """Of the entries of a list, only the usual one is offered."""
    distance, number = min(
        (roles.distance(column, n), n) for n in range(min(len(column.places), MAX_ENTRIES))
    )
    whole = column.places[number]
    path = document.short_path(whole)
    for indices in _parts(column, whole, column.values[number]):
        if not (place := part(whole, indices)):
            continue
        curve = document.curve(place) if has("curve", column.names[-1]) else place
        try:
            document.check_editable(place)
            value = plain_value(document.value(curve))
        except ValueError:
            continue
        if column.is_switch:
            spec: dict[str, Any] = {"choices": [False, True] if isinstance(value, bool) else [0, 1]}
        else:
            spec = propose(column.text, value, column.numbers, _takes_fractions(column, roles))
        if own := fixed.get(whole.address):
            spec = ({} if "choices" in own or "choices" in spec else spec) | own
            spec.pop("default", None)
        if curve is not place and not spec.get("pairs"):  # RawTherapee has other kinds of curve too.
            continue
        offer = Offer(
            path + "".join(f"[{index}]" for index in indices), place.start, value, spec, column, distance
        )
        offer.off = roles.reason(column, whole) or _doubt(offer, roles)
        yield offer


def _left_out(document: Document) -> Iterator[Offer]:
    """The keys that a block lacks, with the values that the firmware then takes."""
    for path, spec in known_keys(document).items():
        groups = document.finder.groups(path.split(".")[:-1], whole=False)
        if "default" in spec and len(groups) == 1 and not document.finder.places(path):
            column = Column(tuple(map(words, path.split("."))))
            yield Offer(
                path, groups[0].at, spec["default"], spec, column, off="" if column.topic else UNKNOWN
            )


def _keep_the_usual(offers: list[Offer], depths: Collection[Any]) -> None:
    """Of alternatives only one stays on. All colour matrices are alternatives, but for the rows of one."""
    families: dict[str, list[Offer]] = {}
    for offer in offers:
        square = offer.spec.get("shape") == "matrix" and len(flat(offer.value)) == 9
        families.setdefault("matrix" if square else offer.column.family, []).append(offer)

    def oddness(offer: Offer) -> tuple[object, ...]:
        other_depth = not any(offer.column.text.endswith(f" {depth}") for depth in depths)
        return (
            offer.spec.get("shape") == "matrix" and min(flat(offer.value)) >= 0,
            offer.distance,
            other_depth,
        )

    for family in families.values():
        usual = min(family, key=oddness)
        for offer in family:
            rows = offer.spec.get("shape") == "matrix" and len(family) == 3 and len(flat(offer.value)) == 3
            if offer.column is not usual.column and not rows:
                offer.off = f"an alternative to {usual.path}"


def _share_the_trials(offers: list[Offer]) -> None:
    """Each topic's blocks take turns, and each offers its plainest controls first."""

    def plainness(offer: Offer) -> int:
        name, shape = offer.column.names[-1], offer.spec.get("shape")
        if shape in ("matrix", "rising") and offer.column.topic in ("colour", "tone"):
            return 0
        return (1 if has(known.AMOUNTS, name) else 2 if has(known.CONTROLS, name) else 3) + 3 * bool(shape)

    turns: Counter[str] = Counter()
    ranked = []
    for offer in sorted(offers, key=plainness):
        block = next((name for name in offer.column.names if has("|".join(known.TOPICS.values()), name)), "")
        turns[block] += bool(plainness(offer))
        ranked.append((turns[block], offer))
    room = MAX_AXES
    for _, offer in sorted(ranked, key=lambda pair: pair[0]):
        if room > 0 and ((axes := offer.axes) <= room or room == MAX_AXES):
            room -= axes
        else:
            offer.off = "left for a later run"


def offers(document: Document, topics: Collection[str]) -> tuple[list[Offer], list[Column]]:
    """The offers, and the columns that are not for tuning. Only values of the `topics` are switched on."""
    roles = Roles(document)
    fixed = {
        place.address: spec
        for path, spec in known_keys(document).items()
        for place in document.finder.places(path)
    }
    found, others = list(_left_out(document)), []
    for column in roles.columns:
        own = list(_offers(column, roles, document, fixed)) if roles.is_tunable(column) else []
        found += own
        others += [] if own else [column]
    for offer in found:
        if not offer.off and offer.column.topic not in topics:
            offer.off = "left for a later run"
    # A file with no block of a known topic is tuned for its shading, or else for what it has.
    reason = next((own for own in ("", FLAT_FIELD, UNKNOWN) if any(offer.off == own for offer in found)), "")
    chosen = [offer for offer in found if offer.off == reason]
    for offer in chosen:
        offer.off = ""
    _keep_the_usual(chosen, [document.value(place) for place in document.finder.places("bit_depth")])
    _share_the_trials([offer for offer in chosen if not offer.off])
    return found, others
