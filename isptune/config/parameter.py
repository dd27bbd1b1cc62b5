"""One ISP parameter, declared as data."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from isptune.config.base import LISTED, Section

Scalar = bool | int | float | str
Value = Scalar | list[Any]
"""An array is a list of scalars, or of such lists."""
Params = dict[str, Any]
"""A setting: a `Value` for each parameter, of the type that its ISP declared."""
FARTHEST = 1.0
"""How far outside [0, 1] a default that is outside its range may be encoded."""


def flat(value: Value) -> list[Any]:
    """An array's entries, row by row. A scalar is one entry."""
    if not isinstance(value, list):
        return [value]
    return [entry for row in value for entry in flat(row)] if value and isinstance(value[0], list) else value


def nested(entries: list[Any], like: Value) -> Any:
    """The inverse of `flat`."""
    return np.array(entries, dtype=object).reshape(dimensions(like)).tolist()


def dimensions(value: Any) -> tuple[int, ...]:
    return (len(value), *dimensions(value[0])) if isinstance(value, list) and value else ()


def size_text(value: Any) -> str:
    return f"{'x'.join(map(str, dimensions(value)))} entries" if dimensions(value) else "one value"


def plain_value(value: Any) -> Any:
    """A scalar or a rectangular array in Python's own types. Raises ValueError for anything else."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple) and value:
        rows = [plain_value(row) for row in value]
        if len(set(map(dimensions, rows))) > 1:
            raise ValueError("the rows of an array must be equally long")
        return rows
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise ValueError(f"expected a number, a word, true, false or a list of those, not {value!r:.40}")


def _default(value: Any) -> Any:
    return None if value is None else plain_value(value)


class Parameter(Section):
    """One parameter: a range, a list of choices or a frozen value.

    With a list as its default it is an array, and the range or the choices hold for each entry.
    """

    shorthand = "default"

    range: tuple[float, float] | None = None
    type: Literal["float", "int"] = "float"
    log: bool = False
    step: float | None = Field(None, gt=0)
    choices: list[Scalar] | None = Field(None, min_length=1)
    """Numbers in rising or falling order count as ordered."""
    default: Annotated[Value | None, BeforeValidator(_default)] = None
    """The baseline. By default the tuning file's value, the first choice or the range's middle."""
    frozen: bool = False
    """Keep the default. A bare value, as in `n1: 8`, does the same."""
    when: dict[str, Annotated[list[Scalar], LISTED]] = {}
    """The parameter matters only while each named one has one of the listed values."""
    shape: Literal["rising", "smooth", "matrix", "free"] = "free"
    pairs: bool = False
    """The array is x0, y0, x1, y1 and so on, and only the y values move."""
    knots: int | None = Field(None, ge=1, le=64)
    """At how many entries a curve, or each side of a grid, is searched."""
    columns: int | None = Field(None, ge=1)
    """The width of a grid that is stored as one list."""
    paths: Annotated[list[str], LISTED] | None = None
    """Its places in the job's tuning file."""

    @model_validator(mode="before")
    @classmethod
    def _no_bare_list(cls, data: Any) -> Any:
        if isinstance(data, list | tuple | np.ndarray):
            values = f"{list(data)}" if len(data) < 10 else "[...]"
            raise ValueError(
                f"a list is not one value; write `range: {values}` or `choices: {values}`, "
                f"or for an array `default: {values}`"
            )
        return data

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.range and self.choices:
            raise ValueError("give a range or choices, not both")
        if not self.range and not self.choices and self.default is None:
            raise ValueError("give a range, choices, or a value to freeze it at")
        if self.choices and len(set(self.choices)) < len(self.choices):
            raise ValueError(f"choices {self.choices} hold a value twice")
        if self.range:
            low, high = self.range
            if low > high:
                raise ValueError(f"range [{low:g}, {high:g}] is reversed; the lower bound comes first")
            if self.log and low <= 0:
                raise ValueError(f"a log range must be positive, not start at {low:g}")
            if self.type == "int" and any(x % 1 for x in (low, high, self.step or 1)):
                raise ValueError("the range and step of an int must be whole numbers")
        if not self.array and (self.shape != "free" or self.pairs or self.knots or self.columns):
            raise ValueError(
                "`shape`, `pairs`, `knots` and `columns` are for arrays, whose default is a list"
            )
        if self.default is not None:
            try:
                self.checked(self.default) if self.choices else self.start
            except ValueError as error:
                raise ValueError(f"default {error}") from None
        return self

    @property
    def array(self) -> bool:
        return isinstance(self.default, list)

    @property
    def moving(self) -> slice:
        """Which of an array's `flat` entries are tuned."""
        return slice(1, None, 2) if self.pairs else slice(None)

    @property
    def spacing(self) -> float:
        """The distance between neighbouring values of a range, or 0 if it is continuous."""
        return self.step or (1 if self.type == "int" else 0)

    @property
    def levels(self) -> int:
        """How many values it can take, or 0 if it is continuous."""
        if self.choices:
            return len(self.choices)
        if not self.range or self.range[0] == self.range[1]:
            return 1
        return int((self.range[1] - self.range[0]) / self.spacing + 1e-9) + 1 if self.spacing else 0

    @property
    def free(self) -> bool:
        return not self.frozen and self.levels != 1

    @property
    def unordered(self) -> bool:
        """Whether its choices are names, or numbers in no order, so that none lies between two others."""
        if not self.choices:
            return False
        numbers = [choice for choice in self.choices if not isinstance(choice, str)]
        return self.choices not in (sorted(numbers), sorted(numbers, reverse=True))

    @property
    def start(self) -> Value:
        """The default, even one outside the range; without one, the first choice or the range's middle."""
        if self.default is None:
            return self.choices[0] if self.choices else self.decode(0.5)
        entries = list(flat(self.default))
        entries[self.moving] = map(self._typed, entries[self.moving])
        return nested(entries, self.default)

    def _typed(self, value: Scalar) -> Scalar:
        """One value in this parameter's type, whether or not it is allowed."""
        if self.choices and value in self.choices:
            return self.choices[self.choices.index(value)]
        if not self.range:
            return value
        if isinstance(value, str | bool):
            raise ValueError(f"{value!r} is not a number (decimals take a point)")
        if self.spacing and abs((near := self.nearest(value)) - value) <= 1e-6 * self.spacing:
            return near
        if self.type == "int" and value % 1:
            raise ValueError(f"{value} is not on the steps of {self.spacing:g} from {self.range[0]:g}")
        return int(value) if self.type == "int" else float(value)

    def _allowed(self, value: Any) -> Scalar:
        value = self._typed(value)
        if self.choices and value not in self.choices:
            raise ValueError(f"{value!r} is not one of {self.choices}")
        if self.range and not self.range[0] <= value <= self.range[1]:
            raise ValueError(f"{value} is outside the range [{self.range[0]:g}, {self.range[1]:g}]")
        if self.range and value != self.nearest(value):
            raise ValueError(f"{value} is not on the steps of {self.spacing:g} from {self.range[0]:g}")
        return value

    def checked(self, value: Any) -> Value:
        """`value` in this parameter's type. Raises ValueError if it cannot take it."""
        value = plain_value(value)
        if dimensions(value) != dimensions(self.default):
            raise ValueError(f"has {size_text(value)}, where the parameter has {size_text(self.default)}")
        entries = list(flat(value))
        entries[self.moving] = map(self._allowed, entries[self.moving])
        return nested(entries, value)

    def starting_at(self, value: Any) -> Self:
        """A copy with another default, which may be outside its range or its choices."""
        value = plain_value(value)
        if self.default is not None and dimensions(value) != dimensions(self.default):
            raise ValueError(f"has {size_text(value)}, where the parameter has {size_text(self.default)}")
        copy = self.model_copy(update={"default": value})
        copy.start  # noqa: B018 - reading it checks the type.
        return copy

    def nearest(self, number: float) -> float:
        """The value of a range that is closest to `number`."""
        assert self.range
        low, high = self.range
        if self.spacing:
            steps = min(max(round((number - low) / self.spacing), 0), self.levels - 1)
            number = round(low + steps * self.spacing, 12)
        number = min(max(number, low), high)
        return round(number) if self.type == "int" else float(number)

    def encode(self, value: Any) -> float:
        """The position of a scalar: in [0, 1], unless it is a default that the parameter does not allow."""
        if self.choices:
            return (self.choices.index(value) if value in self.choices else -1) / (len(self.choices) - 1)
        assert self.range
        low, high = self.range
        if not self.log:
            position = (value - low) / (high - low)
        else:
            position = math.log(value / low) / math.log(high / low) if value > 0 else -FARTHEST
        return min(max(position, -FARTHEST), 1 + FARTHEST)

    def decode(self, position: float) -> Scalar:
        """The scalar nearest to a position in [0, 1]."""
        position = min(max(float(position), 0.0), 1.0)
        if self.choices:
            return self.choices[round(position * (len(self.choices) - 1))]
        assert self.range
        low, high = self.range
        number = low * (high / low) ** position if self.log else low + position * (high - low)
        # Nine digits of the span are more than an ISP resolves, and make decoding undo encoding.
        span = number if self.log else high - low
        if isinstance(self.default, float) and abs(number - self.default) <= 1e-9 * span:
            return self.nearest(self.default)
        return self.nearest(round(number, 9 - math.floor(math.log10(span or 1))))

    def between(self, first: Any, second: Any, share: float) -> Value:
        """The value `share` of the way from `first` to `second`; for an array, entry by entry."""
        entries = []
        for a, b in zip(flat(first), flat(second), strict=True):
            if a == b or self.unordered or not self.free:
                entries.append(a if share <= 0.5 else b)
            else:
                entries.append(self.decode(self.encode(a) + share * (self.encode(b) - self.encode(a))))
        return nested(entries, first)


def declared(spec: Any) -> dict[str, Any]:
    """The keys of a parameter as it was written, before they are checked."""
    if isinstance(spec, Parameter):
        return spec.model_dump(exclude_unset=True)
    if isinstance(spec, Mapping):
        return {str(key).casefold(): value for key, value in spec.items()}
    return {} if spec is None else {"default": spec}
