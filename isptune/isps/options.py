"""The `isp:` section of a job."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from isptune.config.base import File, Location, Section
from isptune.config.parameter import plain_value
from isptune.io.encoding import Encoding, Layout, Matrix
from isptune.isps import BUILTIN
from isptune.registry import entry_name


def _words(command: Any) -> Any:
    if not isinstance(command, list) or not command:
        raise ValueError('write the command as a list of words, as in [my_isp, "{input}", "{output}"]')
    return _braced(command)


def _braced(word: Any) -> Any:
    """YAML reads an unquoted {input} as a mapping with one empty key."""
    if isinstance(word, list):
        return [_braced(own) for own in word]
    return f"{{{next(iter(word))}}}" if isinstance(word, dict) and list(word.values()) == [None] else word


def _suffix(name: Any) -> Any:
    others = {"tiff": "tif", "jpeg": "jpg", "yuv420p": "i420", "yuy2": "yuyv"}
    return others.get(name := str(name).lower().lstrip("."), name)


Word = Annotated[str, Field(coerce_numbers_to_str=True)]
Command = Annotated[list[Word], BeforeValidator(_words)]
InputFormat = Annotated[Literal["png", "tif", "dng", "raw", "npy", "original"], BeforeValidator(_suffix)]
OutputFormat = Annotated[
    Literal["png", "tif", "jpg", "ppm", "pgm", "npy", "exr", Layout], BeforeValidator(_suffix)
]


class Output(Encoding):
    """What the ISP's pictures do not say about themselves."""

    offset: tuple[int, int] = (0, 0)
    """How many pixels the picture lies to the right of its input, and below it."""
    matrix: Matrix | None = None
    header: int = Field(0, ge=0)
    """Bytes before the first row of a headerless file."""
    stride: int | None = Field(None, ge=1)
    byte_order: Literal["little", "big"] = "little"


class IspOptions(Section):
    """Which ISP, its parameters, and how to drive it. docs/configuration.md explains each key."""

    builtin: str | None = None
    python: str | None = None
    command: Command | None = None

    parameters: dict[Word, Any] = {}
    constraints: list[str] = []
    start: Location | None = None

    config: File | None = None
    set: dict[Word, Annotated[Any, BeforeValidator(_braced), AfterValidator(plain_value)]] = {}
    """Values for each call's copy of `config`, by path. They may hold placeholders."""
    template: File | None = None
    apply: Command | None = None
    settle: float = Field(0, ge=0)
    input_format: InputFormat = "png"
    output_format: OutputFormat = "png"
    output: Output = Output()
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
        return name if name is None or ":" in name else entry_name(BUILTIN, name, "ISP")

    @field_validator("start")
    @classmethod
    def _file_of_a_run(cls, path: Path | None) -> Path | None:
        """DVC and Prefect follow files, not folders."""
        return path / "best.yaml" if path and path.is_dir() else path

    @property
    def earlier_run(self) -> Path | None:
        """The folder of a `start` that is a run's result."""
        return self.start.parent if self.start and self.start.name == "best.yaml" else None

    @model_validator(mode="after")
    def _check(self) -> Self:
        kinds = [kind for kind in ("builtin", "python", "command") if getattr(self, kind)]
        if len(kinds) > 1:
            raise ValueError(f"give only one of {' and '.join(kinds)}")
        if not (self.builtin or self.names_a_class or self.parameters):
            raise ValueError("give `builtin`, or the `parameters` of your own ISP")
        if self.python and not re.fullmatch(r".+:\w+", self.python):
            raise ValueError(f"python: write module:function, not {self.python!r}")
        for key in ("config", "template", "apply", "settle", "rigs"):
            if getattr(self, key) and not self.command:
                raise ValueError(f"`{key}` needs a `command`")
        if self.set and not self.config:
            raise ValueError("`set` needs a `config`, the tuning file that it writes into")
        if self.config and self.template:
            raise ValueError("give only one of config and template")
        if self.rigs and (self.workers or self.dask):
            raise ValueError("each of the `rigs` is one worker; leave out `workers` and `dask`")
        if len(set(self.rigs)) < len(self.rigs):
            raise ValueError("rigs: a rig is named twice")
        if self.writes_yuv and not (self.output.range and self.output.matrix):
            raise ValueError(
                f"output: {self.output_format} does not say what its numbers mean; state them, "
                "as in `output: {range: limited, matrix: bt709}`"
            )
        if self.writes_yuv and self.output.order == "bgr":
            raise ValueError("output.order: YUV has none; if U and V are swapped, change output_format")
        for key in {"matrix", "header", "stride", "byte_order"} & self.output.model_fields_set:
            if not (self.writes_yuv if key == "matrix" else self.headerless):
                raise ValueError(f"output.{key}: it has no meaning for output_format: {self.output_format}")
        return self

    @property
    def names_a_class(self) -> bool:
        """By its capital letter: a function's module is imported only by the worker that calls it."""
        return (self.python or "").rpartition(":")[2][:1].isupper()

    @property
    def headerless(self) -> bool:
        return self.output_format in get_args(Layout)

    @property
    def writes_yuv(self) -> bool:
        return self.headerless and self.output_format not in ("raw", "planar")

    @property
    def output_suffix(self) -> str:
        return ".yuv" if self.writes_yuv else ".raw" if self.headerless else f".{self.output_format}"

    @property
    def edge(self) -> int:
        """Pixels along each side of an input that may be missing from the output."""
        return self.border + max(map(abs, self.output.offset))
