"""SIDD's benchmark: scores on the validation blocks, and the file that its leaderboard takes."""

import base64
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from isptune.capture import Capture, Image, Sample
from isptune.datasets.sidd import as_image, block_shape, find_blocks
from isptune.datasets.sidd_shots import block_shots
from isptune.errors import IsptuneError
from isptune.io.decoders import Stored
from isptune.io.files import replacing
from isptune.io.images import quantise
from isptune.io.matfile import read_array
from isptune.objectives.objective import metric
from isptune.progress import progress

Render = Callable[[list[Sample]], list[Image]]
SUBMISSIONS = {"srgb": "SubmitSrgb.csv", "raw": "SubmitRaw.csv"}


def check_blocks(folder: Path, raw: bool = False) -> dict[str, Path]:
    """The files of one kind, by role. Quick, so that a job can call it before it tunes."""
    kind = "raw" if raw else "srgb"
    files = {role: path for (role, other), path in find_blocks(folder).items() if other == kind}
    if not files:
        names = (f"{role}NoisyBlocks{kind.title()}.mat" for role in ("Validation", "Benchmark"))
        raise IsptuneError(f"{folder}: holds neither {' nor '.join(names)}")
    shapes = {role: block_shape(path, kind) for role, path in files.items()}
    if shapes.get("validationnoisy") != shapes.get("validationgt"):
        raise IsptuneError(f"{folder}: the Noisy and the Gt validation blocks are both needed, in one shape")
    return files


def _denoised(render: Render, path: Path, raw: bool) -> Iterator[list[Stored]]:
    """Each image's blocks from the ISP, in the file's own shape and type."""
    noisy = read_array(path)
    with progress(path.stem, noisy.shape[0] * noisy.shape[1], "block") as bar:
        for index, (shot, blocks) in enumerate(zip(block_shots(len(noisy)), noisy, strict=True)):
            columns = {"iso": shot.iso} if shot.iso else {}
            captures = [Capture(as_image(block), shot.raw if raw else None) for block in blocks]
            name = f"{path.stem} image {index}"
            # A grey stand-in for the target keeps a mosaic from being taken for a colourless picture.
            images = render(
                [Sample(capture, capture.image, name=name, columns=columns) for capture in captures]
            )
            counted = noisy.dtype == np.uint8
            yield [quantise(x, 255, 8) if counted else np.clip(x, 0, 1).astype(noisy.dtype) for x in images]
            bar.update(len(images))


def _validate(render: Render, noisy: Path, clean: Path, raw: bool) -> dict[str, float]:
    scores: dict[str, list[float]] = {"psnr": [], "ssim": []}
    for blocks, targets in zip(_denoised(render, noisy, raw), read_array(clean), strict=True):
        images = [as_image(block) for block in blocks]
        samples = [
            Sample(Capture(image), as_image(target)) for image, target in zip(images, targets, strict=True)
        ]
        for name, values in scores.items():
            values.extend(metric(name, samples, {}).scores(images))
    return {name: float(np.mean(values)) for name, values in scores.items()}


def _submit(render: Render, noisy: Path, path: Path, raw: bool) -> None:
    blocks = (block for image in _denoised(render, noisy, raw) for block in image)
    # Not `write_table`: the leaderboard wants these bytes as they are, and they run to 335 MB.
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(b"ID,BLOCK\n")
        for number, block in enumerate(blocks):
            file.write(b"%d,%s\n" % (number, base64.b64encode(block.tobytes())))


def run_benchmark(render: Render, blocks: Path, out: Path, raw: bool = False) -> dict[str, float]:
    """Denoise the blocks in the folder `blocks`; with `raw`, the mosaics.

    Gives the mean PSNR and SSIM over the validation blocks (nothing without them), and writes the
    submission for the benchmark blocks into `out`. Both are rounded to the type of the input.
    """
    files, scores = check_blocks(blocks, raw), {}
    if "validationnoisy" in files:
        scores = _validate(render, files["validationnoisy"], files["validationgt"], raw)
    if "benchmarknoisy" in files:
        _submit(render, files["benchmarknoisy"], out / SUBMISSIONS["raw" if raw else "srgb"], raw)
    return scores
