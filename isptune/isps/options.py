"""The `isp:` section of a job."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, field_validator, model_validator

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
    """Pixels that the picture lies right of its input, and below it. So many at the edges are not scored."""
    size: tuple[PositiveInt, PositiveInt] | None = None
    """The width and height to which the ISP scales a whole frame down. A file with a header shows it."""
    matrix: Matrix | None = None
    """For YUV, which needs this and `range`."""
    header: int = Field(0, ge=0)
    """Bytes before the first row of a headerless file."""
    stride: int | None = Field(None, ge=1)
    """Bytes from one of its rows to the next."""
    byte_order: Literal["little", "big"] = "little"


class IspOptions(Section):
    """Which ISP, its parameters, and how to drive it. Name none for `isptune ask`."""

    builtin: str | None = None
    """One of isptune's own ISPs, or your subclass of `isptune.Isp` as `module:Name`."""
    python: str | None = None
    """A function `render(image, params)` or a class, as `module:name`."""
    command: Command | None = None
    """The program and its arguments, as a list of words with placeholders."""

    parameters: dict[Word, Any] = {}
    """What to tune, by name. For a built-in ISP, changes to its own."""
    constraints: list[str] = []
    """Linear conditions that every proposed setting meets, such as `0.1 <= low < high`."""
    start: Location | None = None
    """A run's folder, a `best.yaml` or a tuning file, whose values replace the defaults."""

    config: File | None = None
    """Your JSON, YAML, INI or XML tuning file. Each call gets a copy as `{config}`."""
    set: dict[Word, Annotated[Any, BeforeValidator(_braced), AfterValidator(plain_value)]] = {}
    """Values for each call's copy of `config`, by path. They may hold placeholders."""
    template: File | None = None
    """A text file with placeholders, which is filled in and passed as `{config}`."""
    apply: Command | None = None
    """A command that writes a setting. It runs when that changes, and last with the starting values."""
    settle: float = Field(0, ge=0)
    """Seconds to wait after a new setting. Without `apply`, the first capture is thrown away."""
    input_format: InputFormat = "png"
    """`raw` is headerless, 16-bit and little-endian. `original` is the capture's own file."""
    output_format: OutputFormat = "png"
    output: Output = Output()
    input_bits: Literal[8, 16] | None = None
    """By default 8 if every input of the job fits in that, and otherwise 16."""
    directory: Location = Field(Path(), validate_default=True)
    """Where the command runs, or the module is found. By default, beside the job file."""
    depends: list[File] = []
    """Further files that are part of the ISP. A change to one, or to `version`, starts a new search."""
    version: Word = ""

    whole_frames: bool | None = None
    """Measured by default. False never renders a frame, so the verdict holds for crops only."""
    trust_crops: bool = False
    """Tune on crops without comparing them with their frames. The verdict is still on whole frames."""
    margin: int = Field(8, ge=0)
    """Pixels of context around a crop. The checks widen it where that is needed."""
    border: int = Field(0, ge=0)
    """Pixels that the ISP trims from each side. A target may lack them too."""
    noisy: bool | None = None
    """Whether one setting gives different pictures. Measured by default."""
    timeout: float | None = Field(None, gt=0)
    """Seconds for a call. By default 3600 for the first, then 30 times the slowest, and at least 60."""
    retries: int = Field(0, ge=0)
    workers: int | None = Field(None, ge=1, le=1024)
    """Calls at a time: 1, or every core for BM3D. With more stated, the result depends on their timing."""
    rigs: list[Word] = []
    """Names of rigs that are alike. Each serves one run at a time, and a run uses all that are free."""
    dask: str | None = None
    """The address of a Dask scheduler to render on."""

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
