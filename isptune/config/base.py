"""The base of every configuration section, and errors that name the file and the key."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from isptune.errors import IsptuneError, unknown


def typed_path(text: str) -> Path:
    """A path as someone typed it: with either slash, and `~` for a home folder."""
    return Path(os.path.expanduser(text.replace("\\", "/")))  # noqa: PTH111 - Path's raises for `~scan.png`.


def _locate(path: Path, info: ValidationInfo) -> Path:
    return ((info.context or {}).get("folder", Path()) / path).absolute()


def _file(path: Path, info: ValidationInfo) -> Path:
    if (info.context or {}).get("present", True) and not path.is_file():
        raise ValueError(f"no such file: {path}")
    return path


def _folder(path: Path, info: ValidationInfo) -> Path:
    if (info.context or {}).get("present", True) and not path.is_dir():
        raise ValueError(f"no such folder: {path}")
    return path


Location = Annotated[
    Path,
    BeforeValidator(lambda path: typed_path(path) if isinstance(path, str) else path),
    AfterValidator(_locate),
]
"""A path, relative to the file that names it."""
File = Annotated[Location, AfterValidator(_file)]
Folder = Annotated[Location, AfterValidator(_folder)]
LISTED = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
"""Lets one value stand for a list of one."""
SWITCHED = BeforeValidator(lambda value: {} if value is True else None if value is False else value)
"""Lets `true` stand for a section with its defaults, and `false` for none."""


def _words(annotation: Any) -> list[str]:
    """The fixed words that a field accepts."""
    if get_origin(annotation) is Literal:
        return [word for word in get_args(annotation) if isinstance(word, str)]
    return [word for part in get_args(annotation) for word in _words(part)]


def _respell(value: Any, words: list[str]) -> Any:
    if isinstance(value, list):
        return [_respell(item, words) for item in value]
    return next((word for word in words if word.casefold() == str(value).casefold()), value)


def fold(key: object) -> str:
    """A key as a section reads it. A `module:name` stays as it was typed."""
    return str(key) if ":" in str(key) else str(key).casefold().replace("-", "_")


class Section(BaseModel):
    """A mapping in a YAML file. Keys and fixed words match in any letter case."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    shorthand: ClassVar[str | None] = None
    """The field that a bare value stands for, as in `sidd: DIR`."""

    @classmethod
    def expand(cls, data: dict[Any, Any]) -> dict[Any, Any]:
        """Rewrite a subclass's own abbreviations into its fields."""
        return data

    @model_validator(mode="before")
    @classmethod
    def _normalise(cls, data: Any) -> Any:
        if isinstance(data, cls):
            return data
        if data is None:
            data = {}
        if not isinstance(data, Mapping):
            if cls.shorthand is None:
                raise ValueError(f"expected keys and values, not {data!r:.40}")
            data = {cls.shorthand: data}
        folded = {fold(key): value for key, value in data.items()}
        if len(folded) < len(data):
            raise ValueError("a key appears twice, in different spellings")
        for key, value in folded.items():
            if key.isdecimal() and value is None:
                raise ValueError(f"{key!r} follows a comma and has no key; decimals take a point")
        result = {}
        for key, value in cls.expand(folded).items():
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, cls.model_fields))
            words = _words(cls.model_fields[key].annotation)
            result[key] = _respell(value, words) if words else value
        return result


S = TypeVar("S", bound=BaseModel)


def parse(model: type[S], data: Any, source: str, folder: Path = Path(), present: bool = True) -> S:
    """Validate `data`. Errors start with `source`, and paths are relative to `folder`.

    Without `present`, named files need not exist: a worker has only those that its own stage reads.
    """
    try:
        return model.model_validate(data, context={"folder": folder, "present": present})
    except ValidationError as error:
        first = error.errors()[0]
        # Users never typed the union member that pydantic tried, nor the field that holds a dataset.
        key = ".".join(str(part) for part in first["loc"] if "[" not in str(part) and part != "source")
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] == "missing":
            cause = "this key is required"
        elif first["type"] != "value_error":
            cause = f"{cause[0].lower()}{cause[1:]}, not {first['input']!r:.60}"
        raise IsptuneError(": ".join(part for part in (source, key, cause) if part)) from None
