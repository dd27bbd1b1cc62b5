"""The files through which a person, or another program, is asked for a render and hands it in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.digest import digest, digest_capture
from isptune.errors import IsptuneError, TrialError
from isptune.io.files import replacing
from isptune.isps.command import read_output, write_input
from isptune.isps.options import IspOptions
from isptune.rig.rig import Rendered
from isptune.rig.shots import regions_of, shots


@dataclass
class MissingRender(Exception):
    """A run with no ISP of its own needs `params` rendered on `samples`, and passed to `keep`."""

    params: Params
    samples: Sequence[Sample]
    keep: Callable[[Rendered], object]


def request_id(missing: MissingRender) -> str:
    captures = dict.fromkeys(sample.capture for sample in missing.samples)
    return digest(missing.params, [*map(digest_capture, captures)])


def write_request(pending: Path, missing: MissingRender, options: IspOptions) -> dict[str, Any]:
    """Replace the folder `pending` with the inputs to render, and describe the request."""
    calls = shots(missing.samples, options)
    with replacing(pending) as folder:
        folder.mkdir()
        return {
            "id": request_id(missing),
            "params": missing.params,
            "scenes": [shot.capture.scene for shot in calls if not shot.capture.has_pixels],
            "shots": [shot.values for shot in calls],
            "inputs": [
                write_input(shot.capture, folder / f"input-{number}", options).name
                for number, shot in enumerate(calls)
                if shot.capture.has_pixels
            ],
            "outputs": [f"output-{n}{options.output_suffix}" for n in range(len(calls))],
        }


def in_asked_order(images: Sequence[Path], request: dict[str, Any]) -> Sequence[Path]:
    """Files that are named as the request's own go by name. A shell lists output-10 before output-2."""
    for key in ("outputs", "inputs"):
        stems = [Path(name).stem for name in request[key]]
        if sorted(stems) == sorted(path.stem for path in images):
            return sorted(images, key=lambda path: stems.index(path.stem))
    return images


def read_answer(files: Sequence[Path], missing: MissingRender, options: IspOptions) -> list[Image]:
    calls = shots(missing.samples, options)
    if len(files) != len(calls):
        raise IsptuneError(f"the setting needs {len(calls)} images, in the order asked, not {len(files)}")
    images = []
    for path, shot in zip(files, calls, strict=True):
        try:
            images += regions_of(read_output(path, shot.capture, options), shot, options)
        except TrialError as error:
            raise IsptuneError(f"{path}: {error}; if the setting is at fault, tell --failed") from None
    return images
