"""An ISP that is a program, or a camera behind one."""

import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np

from isptune.capture import Capture, Image, shrunk
from isptune.config.parameter import Params, flat
from isptune.errors import IsptuneError, TrialError, unknown
from isptune.io.images import read_image, unorient
from isptune.io.rawfile import CAMERA_SUFFIXES, encode_capture, read_rendered
from isptune.isps.base import Isp
from isptune.isps.config_file import ConfigFile, template_text
from isptune.isps.options import IspOptions
from isptune.isps.process import run_command
from isptune.placeholders import fill, json_text, names_in
from isptune.processes import kill_tree

RESERVED = ("input", "output", "params", "config", "width", "height", "rig", "scene", "shot")
SHOT = "shot."
_ENCODED: WeakKeyDictionary[Capture, dict[tuple[str, int | None], bytes]] = WeakKeyDictionary()
_STAMPS: WeakKeyDictionary[Capture, tuple[int, int]] = WeakKeyDictionary()


def placeholders(options: IspOptions) -> set[str]:
    written = [str(entry) for value in options.set.values() for entry in flat(value)]
    return names_in(
        "\n".join([*(options.command or []), *(options.apply or []), *written, template_text(options)])
    )


def _shot_names(options: IspOptions) -> set[str] | None:
    """Which of a shot's values the command has a placeholder for. None for all of them."""
    names = placeholders(options) - options.parameters.keys()
    return None if "shot" in names else {name.removeprefix(SHOT) for name in names if name.startswith(SHOT)}


def told(values: Mapping[str, float], options: IspOptions) -> dict[str, float]:
    """Those of a shot's values that reach the command, which has to find all that it asks for."""
    names = _shot_names(options)
    for name in (names or set()) - values.keys():
        known = unknown("value", name, values) if values else "it has no RAW metadata and no columns"
        raise IsptuneError(f"isp.command: {{{SHOT}{name}}} is not known for this shot: {known}")
    return {name: values[name] for name in sorted(values if names is None else names)}


def check_command(options: IspOptions, parameters: Iterable[str]) -> None:
    """Refuse a command that could not receive its setting or return its image."""
    names = list(parameters)
    words = [*(options.command or []), *(options.apply or [])]
    everywhere, known = placeholders(options), [*names, *RESERVED]
    for name in set(names) & set(RESERVED[:4]):
        raise IsptuneError(f"isp.parameters.{name}: {{{name}}} is a placeholder of its own; rename this one")
    for word in words:
        if (bare := re.fullmatch(r"\{([^\W\d]\w*)\}", word)) and bare[1] not in known:
            raise IsptuneError(f"isp.command: {unknown('placeholder', bare[1], known)}")
    for path, value in options.set.items():
        for name in names_in(str(value)) - {*known}:
            if not name.startswith(SHOT):
                raise IsptuneError(f"isp.set: {path}: {unknown('placeholder', name, known)}")
    if "output" not in everywhere:
        raise IsptuneError("isp.command: it has no {output}, the path at which to write the image")
    if bool(options.template or options.config) != ("config" in everywhere):
        raise IsptuneError(
            "isp.command: a `config` or `template` file is passed as {config}; give both or neither"
        )
    unused = [name for name in names if name not in everywhere]
    if unused and "params" not in everywhere and not options.config:
        name = unused[0]
        advice = f"use {{{name}}} or {{params}}"
        for typo in get_close_matches(name, everywhere - {*known}, n=1):
            in_words = typo in names_in("\n".join(words))
            place = options.template.name if options.template and not in_words else "the command"
            advice = f"should {{{typo}}} in {place} be {{{name}}}?"
        raise IsptuneError(f"isp.parameters.{name}: it never reaches the ISP; {advice}")


def check_range(capture: Capture, options: IspOptions) -> None:
    """Refuse an input that its file would clip."""
    if options.input_format in ("png", "tif", "raw") and (capture.image > 1).any():
        raise IsptuneError(
            f"isp.input_format: {options.input_format} would clip this HDR input; choose npy or original"
        )


def _encode(capture: Capture, options: IspOptions) -> bytes:
    check_range(capture, options)
    if capture.raw:  # The output is scored on the sensor's grid, so the ISP must not turn it.
        capture = replace(capture, raw=replace(capture.raw, orientation=1))
    bits = options.input_bits or capture.bits or capture.lossless_bits()
    return encode_capture(capture, f".{options.input_format}", bits)


def write_input(capture: Capture, stem: Path, options: IspOptions) -> Path:
    """Write a capture for the ISP to read: a fresh copy, which it may overwrite, but encoded only once."""
    if options.input_format == "original":
        if capture.path is None:
            raise IsptuneError("isp.input_format: `original` needs inputs that are files")
        stat = capture.path.stat()
        if _STAMPS.setdefault(capture, (stat.st_size, stat.st_mtime_ns)) != (stat.st_size, stat.st_mtime_ns):
            raise IsptuneError(f"{capture.path}: it has changed during the run; run the job again")
        return shutil.copyfile(capture.path, stem.with_suffix(capture.path.suffix))
    encoded = _ENCODED.setdefault(capture, {})
    key = options.input_format, options.input_bits
    if key not in encoded:
        encoded[key] = _encode(capture, options)
    path = stem.with_suffix(f".{options.input_format}")
    path.write_bytes(encoded[key])
    return path


def _likeness(image: Image, capture: Capture) -> float:
    """The correlation of two pictures' thumbnails, or -2 if they have different shapes."""
    pair = image, capture.image
    if np.prod([picture.shape[0] - picture.shape[1] for picture in pair]) < 0:
        return -2
    first, second = (np.atleast_3d(shrunk(picture, (16, 16))).mean(2).ravel() for picture in pair)
    return float(np.corrcoef(first, second)[0, 1]) if first.std() and second.std() else 0


def _as_the_sensor_lies(read: Callable[[int], Image], capture: Capture) -> Image:
    """Some programs turn a RAW file upright and others do not, so the picture is compared with its input.

    Where it shows too little for that, a camera's own file counts as turned and a headerless one as not.
    """
    assert capture.raw and capture.path
    likely, other = read(1), read(capture.raw.orientation)
    if capture.path.suffix.lower() in CAMERA_SUFFIXES:
        likely, other = other, likely
    return other if _likeness(other, capture) > _likeness(likely, capture) + 0.2 else likely


def read_output(path: Path, capture: Capture, options: IspOptions) -> Image:
    """The picture that an ISP wrote for a capture."""
    original = options.input_format == "original"

    def read(turned_by: int) -> Image:
        if options.headerless:
            from isptune.isps.headerless import read_headerless

            height, width = (side - 2 * options.border for side in capture.image.shape[:2])
            width, height = options.output.size or (width, height)
            size = (width, height) if max(turned_by, options.output.orientation) >= 5 else (height, width)
            return unorient(read_headerless(path, size, options), turned_by)
        if not original:
            return read_image(path)
        raw = capture.raw and replace(capture.raw, orientation=turned_by)
        return read_rendered(path, replace(capture, raw=raw), options.border)

    turned = original and capture.raw and capture.raw.orientation != 1
    stated = "orientation" in options.output.model_fields_set
    return _as_the_sensor_lies(read, capture) if turned and not stated else read(1)


class CommandIsp(Isp):
    """Runs `command` with no shell. One instance drives one rig, one call at a time."""

    def __init__(self, options: IspOptions, rig: str = "", started: Callable[[int], None] | None = None):
        self.options = options
        self.rig = rig
        self.started = started
        """Told the id of each process."""
        self.timeout = options.timeout
        self.shot: Mapping[str, float] = {}
        """The values of the shot that is rendered next."""
        self._pid: int | None = None
        self._stopped = False
        self._config = ConfigFile(options)
        self._used = placeholders(options)
        self._applied: tuple[Params, Mapping[str, float]] | None = None

    def render(self, capture: Capture, params: Params) -> Image:
        options, shot = self.options, told(self.shot, self.options)
        assert options.command
        with self._call_files(capture, params) as (values, output):
            folder = output.parent
            applied, self._applied = self._applied, None  # After a failure, the rig's state is unknown.
            if applied != (params, shot) and (options.apply or options.settle):
                self._run(options.apply or options.command, values, folder)
                time.sleep(options.settle)
                output.unlink(missing_ok=True)
            log = self._run(options.command, values, folder)
            if not output.exists():
                for other in folder.glob("output.*"):
                    raise TrialError(
                        f"the command wrote {other.name}, not {output.name}; "
                        f"set isp.output_format: {other.suffix[1:]}"
                    )
                raise TrialError(f"the command wrote nothing at {{output}}{log}")
            try:
                image = read_output(output, capture, options)
            except IsptuneError as error:
                raise TrialError(f"{str(error).replace(str(output), '{output}')}{log}") from None
            self._applied = params, shot
            return image

    def leave_at(self, capture: Capture, params: Params) -> None:
        """Write this setting with `apply`, unless the rig is known to hold it. It works after `stop` too."""
        if self.options.apply and not (self._applied and self._applied[0] == params):
            self._stopped = False
            with self._call_files(capture, params) as (values, output):
                self._run(self.options.apply, values, output.parent)

    @contextmanager
    def _call_files(self, capture: Capture, params: Params) -> Iterator[tuple[dict[str, object], Path]]:
        """The value of each placeholder, and the output's path in a folder of the call's own."""
        # Windows cannot remove a file that a daemon, such as adb's, still holds open.
        with tempfile.TemporaryDirectory(prefix="isptune-", ignore_cleanup_errors=True) as name:
            output = Path(name, f"output{self.options.output_suffix}")
            values = self._placeholders(capture, params, output.parent) | {"output": output}
            if config := self._config.write(output.parent, params, values):
                values["config"] = config
            yield values, output

    def _placeholders(self, capture: Capture, params: Params, folder: Path) -> dict[str, object]:
        (height, width), shot = capture.image.shape[:2], told(self.shot, self.options)
        values: dict[str, object] = {"width": width, "height": height, "rig": self.rig}
        for name, content in (("params", params), ("shot", shot)):
            if name in self._used:
                values[name] = path = folder / f"{name}.json"
                path.write_text(json_text(content), encoding="utf-8")
        values |= {"scene": capture.scene, **{SHOT + name: value for name, value in shot.items()}, **params}
        if "input" in self._used:
            if not capture.image.size:
                raise IsptuneError("isp.command: it takes {input}, but the data has no inputs")
            values["input"] = write_input(capture, folder / "input", self.options)
        return values

    def _note_process(self, pid: int) -> None:
        self._pid = pid
        if self._stopped:
            kill_tree(pid)
        if self.started:
            self.started(pid)

    def _run(self, words: list[str], values: dict[str, object], folder: Path) -> str:
        filled = [fill(word, values) for word in words]
        try:
            return run_command(
                filled, self.options.directory, folder / "log", self.timeout, self._note_process
            )
        finally:
            self._pid = None

    def stop(self) -> None:
        """End the command that another thread is waiting for, or is about to start."""
        self._stopped = True
        if pid := self._pid:
            kill_tree(pid)
