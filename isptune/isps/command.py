"""An ISP that is a program, or a camera behind one."""

import json
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from weakref import WeakKeyDictionary

import psutil

from isptune.capture import Capture, Image
from isptune.config.parameter import Params
from isptune.errors import IsptuneError, TrialError, unknown
from isptune.io.images import read_image, unorient
from isptune.io.rawfile import encode_capture
from isptune.isps.base import Isp
from isptune.isps.config_file import ConfigFile, template_text
from isptune.isps.options import IspOptions
from isptune.placeholders import fill, names_in

RESERVED = ("input", "output", "params", "config", "width", "height", "rig", "scene")
LOG_TAIL = 4000
_ENCODED: WeakKeyDictionary[Capture, dict[tuple[str, int | None], bytes]] = WeakKeyDictionary()


def placeholders(options: IspOptions) -> set[str]:
    return names_in("\n".join([*(options.command or []), *(options.apply or []), template_text(options)]))


def check_command(options: IspOptions, parameters: Iterable[str]) -> None:
    """Refuse a command that could not receive its setting or return its image."""
    names = list(parameters)
    words = [*(options.command or []), *(options.apply or [])]
    everywhere = placeholders(options)
    for name in set(names) & set(RESERVED[:4]):
        raise IsptuneError(f"isp.parameters.{name}: {{{name}}} is a placeholder of its own; rename this one")
    for word in words:
        if (
            word[1:-1].isidentifier()
            and word == f"{{{word[1:-1]}}}"
            and word[1:-1] not in (*names, *RESERVED)
        ):
            raise IsptuneError(f"isp.command: {unknown('placeholder', word[1:-1], [*names, *RESERVED])}")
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
        for typo in get_close_matches(name, everywhere - {*names, *RESERVED}, n=1):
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
        return shutil.copyfile(capture.path, stem.with_suffix(capture.path.suffix))
    encoded = _ENCODED.setdefault(capture, {})
    key = options.input_format, options.input_bits
    if key not in encoded:
        encoded[key] = _encode(capture, options)
    path = stem.with_suffix(f".{options.input_format}")
    path.write_bytes(encoded[key])
    return path


def read_output(path: Path, capture: Capture, options: IspOptions) -> Image:
    """An ISP's image on its input's grid. From the camera's own RAW file it comes turned upright."""
    image = read_image(path)
    turned = options.input_format == "original"
    return unorient(image, capture.raw.orientation) if turned and capture.raw else image


def kill_tree(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _wait(process: subprocess.Popen[bytes], timeout: float | None) -> int | None:
    """The exit status, or None on a time-out. Popen's own time-out polls, which adds up to 50 ms a call."""
    waiter = threading.Thread(target=process.wait, daemon=True)
    waiter.start()
    waiter.join(timeout)
    return process.returncode


class CommandIsp(Isp):
    """Runs `command` with no shell. One instance drives one rig, one call at a time."""

    def __init__(self, options: IspOptions, rig: str = "", started: Callable[[int], None] | None = None):
        self.options = options
        self.rig = rig
        self.started = started
        """Told the id of each process."""
        self.timeout = options.timeout
        self.pid: int | None = None
        self._config = ConfigFile(options)
        self._used = placeholders(options)
        self._applied: Params | None = None

    def render(self, capture: Capture, params: Params) -> Image:
        options = self.options
        assert options.command
        with tempfile.TemporaryDirectory(prefix="isptune-") as name:
            folder = Path(name)
            output = folder / f"output.{options.output_format}"
            values = self._placeholders(capture, params, folder) | {"output": output}
            if config := self._config.write(folder, params, values):
                values["config"] = config
            if params != self._applied and (options.apply or options.settle):
                self._applied = None
                self._run(options.apply or options.command, values, folder)
                time.sleep(options.settle)
                output.unlink(missing_ok=True)
            self._applied = None  # After a failure, the rig's state is unknown.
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
            self._applied = params
            return image

    def _placeholders(self, capture: Capture, params: Params, folder: Path) -> dict[str, object]:
        height, width = capture.image.shape[:2]
        values: dict[str, object] = {"width": width, "height": height, "rig": self.rig}
        values |= {"scene": capture.scene, **params}
        values["params"] = setting = folder / "params.json"
        setting.write_text(json.dumps(params), encoding="utf-8")
        if "input" in self._used:
            if not capture.image.size:
                raise IsptuneError("isp.command: it takes {input}, but the data has no inputs")
            values["input"] = write_input(capture, folder / "input", self.options)
        return values

    def _run(self, words: list[str], values: dict[str, object], folder: Path) -> str:
        """Run one command, and return the end of what it printed."""
        # A file, not a pipe: a daemon that the command starts, such as adb's, would hold a pipe open.
        with (folder / "log").open("w+b") as log:
            try:
                process = subprocess.Popen(
                    [fill(word, values) for word in words],
                    cwd=self.options.directory,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            except OSError as error:
                raise IsptuneError(f"isp.command: cannot run {words[0]!r}: {error.strerror}") from None
            self.pid = process.pid
            try:
                if self.started:
                    self.started(process.pid)
                status = _wait(process, self.timeout)
            finally:
                if process.returncode is None:
                    kill_tree(process.pid)
                    process.wait()
                self.pid = None
            log.seek(max(0, log.seek(0, 2) - LOG_TAIL))
            printed = log.read().decode(errors="replace").strip()
        printed = printed and f"; it printed:\n{printed}"
        if status is None:
            raise TrialError(f"the command timed out after {self.timeout:g} s{printed}")
        if status:
            ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            raise TrialError(f"the command {ending}{printed}")
        return printed
