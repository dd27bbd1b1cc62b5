"""One ISP parameter, declared as data."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from isptune.config.base import LISTED, Section

Value = bool | int | float | str
Params = dict[str, Value]


class Parameter(Section):
    """A range, a list of choices or a frozen value, and its map to and from [0, 1]."""

    shorthand = "default"

    range: tuple[float, float] | None = None
    type: Literal["float", "int"] = "float"
    log: bool = False
    step: float | None = Field(None, gt=0)
    choices: list[Value] | None = Field(None, min_length=1)
    default: Value | None = None
    frozen: bool = False
    when: dict[str, Annotated[list[Value], LISTED]] = {}
    """The parameter matters only while each named one has one of the listed values."""

    @classmethod
    def expand(cls, data: dict[Any, Any]) -> dict[Any, Any]:
        if isinstance(values := data.get("default"), list | tuple):
            raise ValueError(f"a list is not one value; write `range: {[*values]}` or `choices: {[*values]}`")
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
        if self.default is not None:
            try:
                self.checked(self.default)
            except ValueError as error:
                raise ValueError(f"default {error}") from None
        return self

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
        """The default; without one, the first choice or the middle of the range."""
        if self.default is not None:
            return self.checked(self.default)
        return self.choices[0] if self.choices else self.decode(0.5)

    def checked(self, value: Value) -> Value:
        """`value` in this parameter's type. Raises ValueError if it cannot take it."""
        if self.choices:
            if value not in self.choices:
                raise ValueError(f"{value!r} is not one of {self.choices}")
            return self.choices[self.choices.index(value)]
        if not self.range:
            return value
        if isinstance(value, str | bool):
            raise ValueError(f"{value!r} is not a number (decimals take a point)")
        if not self.range[0] <= value <= self.range[1]:
            raise ValueError(f"{value} is outside the range [{self.range[0]:g}, {self.range[1]:g}]")
        if abs(self.nearest(value) - value) > 1e-6 * self.spacing:
            raise ValueError(f"{value} is not on the steps of {self.spacing:g} from {self.range[0]:g}")
        return self.nearest(value)

    def nearest(self, number: float) -> float:
        """The value of a range that is closest to `number`."""
        assert self.range
        low, high = self.range
        if self.spacing:
            steps = min(max(round((number - low) / self.spacing), 0), self.levels - 1)
            number = round(low + steps * self.spacing, 12)
        number = min(max(number, low), high)
        return round(number) if self.type == "int" else float(number)

    def encode(self, value: Value) -> float:
        """The position of `value` in [0, 1]."""
        if self.choices:
            return self.choices.index(value) / (len(self.choices) - 1)
        assert self.range
        low, high = self.range
        if self.log:
            return math.log(float(value) / low) / math.log(high / low)
        return (float(value) - low) / (high - low)

    def decode(self, position: float) -> Value:
        """The value nearest to a position in [0, 1]."""
        position = min(max(float(position), 0.0), 1.0)
        if self.choices:
            return self.choices[round(position * (len(self.choices) - 1))]
        assert self.range
        low, high = self.range
        number = low * (high / low) ** position if self.log else low + position * (high - low)
        # Nine digits of the span are more than an ISP resolves, and make decoding undo encoding.
        span = number if self.log else high - low
        return self.nearest(round(number, 9 - math.floor(math.log10(span or 1))))
