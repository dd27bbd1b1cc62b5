"""The `isp:` section of a job."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from isptune.config.base import File, Location, Section
from isptune.errors import unknown
from isptune.isps import BUILTIN


def _words(command: Any) -> Any:
    if not isinstance(command, list) or not command:
        raise ValueError('write the command as a list of words, as in [my_isp, "{input}", "{output}"]')
    # YAML reads an unquoted {input} as a mapping with one empty key.
    return [
        f"{{{next(iter(word))}}}" if isinstance(word, dict) and list(word.values()) == [None] else word
        for word in command
    ]


def _suffix(name: Any) -> Any:
    return {"tiff": "tif", "jpeg": "jpg"}.get(name := str(name).lower().lstrip("."), name)


Word = Annotated[str, Field(coerce_numbers_to_str=True)]
Command = Annotated[list[Word], BeforeValidator(_words)]
InputFormat = Annotated[Literal["png", "tif", "dng", "raw", "npy", "original"], BeforeValidator(_suffix)]
OutputFormat = Annotated[Literal["png", "tif", "jpg", "npy", "exr"], BeforeValidator(_suffix)]


class IspOptions(Section):
    """Which ISP, its parameters, and how to drive it. docs/configuration.md explains each key."""

    builtin: str | None = None
    python: str | None = None
    command: Command | None = None

    parameters: dict[Word, Any] = {}
    constraints: list[str] = []
    start: Location | None = None

    config: File | None = None
    template: File | None = None
    apply: Command | None = None
    settle: float = Field(0, ge=0)
    input_format: InputFormat = "png"
    output_format: OutputFormat = "png"
    input_bits: Literal[8, 16] | None = None
    directory: Location = Field(Path(), validate_default=True)
    depends: list[File] = []
    version: Word = ""

    whole_frames: bool | None = None
    margin: int = Field(8, ge=0)
    border: int = Field(0, ge=0)
    noisy: bool | None = None
    timeout: float | None = Field(None, gt=0)
    retries: int = Field(0, ge=0)
    workers: int | None = Field(None, ge=1, le=1024)
    rigs: list[Word] = []
    dask: str | None = None

    @field_validator("builtin")
    @classmethod
    def _known(cls, name: str | None) -> str | None:
        if name is not None and name.lower() not in BUILTIN:
            raise ValueError(unknown("ISP", name, BUILTIN))
        return name and name.lower()

    @field_validator("start")
    @classmethod
    def _file_of_a_run(cls, path: Path | None) -> Path | None:
        """DVC and Prefect follow files, not folders."""
        return path / "best.yaml" if path and path.is_dir() else path

    @model_validator(mode="after")
    def _check(self) -> Self:
        kinds = [kind for kind in ("builtin", "python", "command") if getattr(self, kind)]
        if len(kinds) > 1:
            raise ValueError(f"give only one of {' and '.join(kinds)}")
        if not self.builtin and not self.parameters:
            raise ValueError("give `builtin`, or the `parameters` of your own ISP")
        if self.python and not re.fullmatch(r".+:\w+", self.python):
            raise ValueError(f"python: write module:function, not {self.python!r}")
        for key in ("config", "template", "apply", "settle", "rigs"):
            if getattr(self, key) and not self.command:
                raise ValueError(f"`{key}` needs a `command`")
        if self.config and self.template:
            raise ValueError("give only one of config and template")
        if self.rigs and (self.workers or self.dask):
            raise ValueError("each of the `rigs` is one worker; leave out `workers` and `dask`")
        if len(set(self.rigs)) < len(self.rigs):
            raise ValueError("rigs: a rig is named twice")
        return self

    @property
    def takes_whole_frames(self) -> bool:
        return self.whole_frames or self.input_format == "original"
