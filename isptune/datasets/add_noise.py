"""Clean RAW files with the noise of higher ISOs added. The target is the ISP's picture of the clean file."""

from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated
from zlib import crc32

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from isptune.capture import Capture, Sample
from isptune.config.base import LISTED, Folder
from isptune.datasets.base import Dataset, Item
from isptune.datasets.noise_profile import Noise, block_statistics, measure_noise, noise_at, with_noise
from isptune.errors import IsptuneError
from isptune.io.folders import pictures_in
from isptune.io.rawfile import RawLayout, check_capture, is_raw_file, read_capture

PROFILED_FILES = 16


class AddNoise(Dataset):
    """Clean RAW files of one sensor, each with the noise of each ISO added."""

    registered = True
    rendered = True

    folder: Folder
    iso: Annotated[list[PositiveFloat], LISTED] = Field(min_length=1)
    noise: dict[PositiveFloat, tuple[NonNegativeFloat, NonNegativeFloat]] = {}
    """(shot, read) by ISO."""
    raw: RawLayout | None = None
    seed: int = Field(0, ge=0)

    @property
    def simulated(self) -> bool:
        return True

    def _files(self) -> list[Path]:
        pictures = pictures_in(self.folder)
        # Mosaics may be stored as images, but images beside RAW files are no mosaics.
        files = [path for path in pictures if is_raw_file(path)] or (pictures if self.raw else [])
        if not files:
            raise IsptuneError(f"{self.folder}: holds no RAW files; mosaics stored as images need `raw:`")
        return files

    def items(self) -> list[Item]:
        files = self._files()
        for path in files:
            check_capture(path, self.raw)
        return [
            Item(
                name=f"{path.name}-iso{iso:g}",
                scene=path.stem,
                load=partial(self._load, path, iso),
                files=(path,),
                columns={"iso": iso},
                input=path.resolve(),
                clean=partial(self._clean, path),
            )
            for path in files
            for iso in sorted(set(self.iso))
        ]

    def _clean(self, path: Path) -> Capture:
        capture = read_capture(path, self.raw)
        assert capture.raw
        if not capture.raw.iso:
            raise IsptuneError(f"{path}: does not record its ISO; state it in data.add_noise.raw.iso")
        if capture.raw.iso > min(self.iso):
            raise IsptuneError(
                f"{path}: was shot at ISO {capture.raw.iso:g}, and adding noise cannot make ISO"
                f" {min(self.iso):g} of it; take it out of the folder, or raise data.add_noise.iso"
            )
        return capture

    @cached_property
    def profile(self) -> tuple[dict[float, Noise], str]:
        """The noise at each ISO at which it is known, and where that comes from."""
        if self.noise:
            return dict(self.noise), "the job"
        files = self._files()
        recorded: dict[float, Noise] = {}
        blocks: dict[float, list[np.ndarray]] = {}
        for capture in map(self._clean, files[:: -(-len(files) // PROFILED_FILES)]):
            assert capture.raw and capture.raw.iso
            if capture.raw.noise and capture.raw.noise[0] > 0:
                recorded[capture.raw.iso] = capture.raw.noise
            elif not recorded:
                blocks.setdefault(capture.raw.iso, []).append(block_statistics(capture))
        if recorded:
            return recorded, "the job" if self.raw and self.raw.noise else "the files"
        fits = {iso: measure_noise(np.vstack(statistics)) for iso, statistics in blocks.items()}
        if measured := {iso: noise for iso, noise in fits.items() if noise and noise[0] > 0}:
            return measured, "the flat areas of the captures"
        raise IsptuneError(
            f"{self.folder}: the captures have too few flat areas to measure their noise in; add a shot that"
            " is out of focus, or state data.add_noise.noise"
        )

    def _load(self, path: Path, iso: float) -> Sample:
        clean, (known, origin) = self._clean(path), self.profile
        assert clean.raw and clean.raw.iso
        rng = np.random.default_rng([self.seed, crc32(path.name.encode()), round(iso)])
        noisy = with_noise(clean, noise_at(clean.raw.iso, known), noise_at(iso, known), iso, rng)
        figures = "; ".join(f"[{shot:.3g}, {read:.3g}] at ISO {at:g}" for at, (shot, read) in known.items())
        note = (
            f"Noise was added to clean captures. Its profile comes from {origin}: [shot, read] is {figures}."
        )
        return Sample(replace(noisy, notes=(*noisy.notes, note)), None)
