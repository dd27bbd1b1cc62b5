"""What each of a run's settings does to any picture, as weights of the picture's features."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from threadpoolctl import threadpool_limits

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.errors import IsptuneError, check_version
from isptune.io.files import replacing
from isptune.objectives.bands import OPPONENT
from isptune.proxies.transfer.probe import Probe
from isptune.proxies.transfer.scenes import scenes_of
from isptune.space import Space, Vector

VERSION = 1
"""It changes with the features."""
ARRAYS = ("root", "weights", "unexplained")
RIDGE = 1e-5
"""The regression's penalty, beside each feature's mean square."""
FEWEST, MOST = 3, 128
"""Renders to learn from."""
ENOUGH = 2
"""With so many renders for each axis, a run knows its ISP as well as any earlier one."""


@dataclass(frozen=True, eq=False)
class Effects:
    space: Space
    settings: list[Params]
    """The pictures of the first are those that the others change."""
    best: Params
    """The result of the run that holds these."""
    root: NDArray[np.floating]
    """FxF: the Cholesky factor of the features' mean products. Its inverse makes them orthonormal."""
    weights: NDArray[np.floating]
    """Settings x F x 3: those of the orthonormal features, for luma and two colour differences."""
    unexplained: Vector
    """2 x settings x settings: the mean products of what the features miss, in luma and in chroma."""

    def save(self, path: Path) -> None:
        parameters = {
            name: one.model_dump(exclude_defaults=True) for name, one in self.space.parameters.items()
        }
        about = {"version": VERSION, "parameters": parameters, "settings": self.settings, "best": self.best}
        with replacing(path) as partial, partial.open("wb") as file:
            arrays = {name: getattr(self, name) for name in ARRAYS}
            np.savez_compressed(file, about=np.array(json.dumps(about).encode()), **arrays)


def read_effects(path: Path) -> Effects:
    try:
        with np.load(path) as file:
            about = json.loads(file["about"].item())
            check_version(path, about["version"], VERSION)
            return Effects(
                Space(about["parameters"]), about["settings"], about["best"], *(file[name] for name in ARRAYS)
            )
    except IsptuneError:
        raise
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError, zlib.error):
        raise IsptuneError(f"{path}: damaged, or not an ISP's effects that isptune wrote") from None


class Learner:
    """Keeps a probe of each render, and the whole pictures of only the best."""

    def __init__(self, space: Space, samples: Sequence[Sample]) -> None:
        self._space, self._samples = space, samples
        self._probes: dict[str, tuple[Params, Image]] = {}
        self._count = 0

    def add(self, params: Params, images: Sequence[Image], best: bool) -> None:
        if not self._probes:
            self._probe = Probe(images)
        key = repr(sorted(params.items()))
        if best or not self._probes:
            self._first, self._images = key, [image.copy() for image in images]
        elif key == self._first:
            return
        self._probes[key] = params, self._probe(images)
        self._count += 1
        if len(self._probes) > MOST:
            older = [other for other in self._probes if other != self._first][: 3 * MOST // 4]
            del self._probes[older[self._count % len(older)]]

    @threadpool_limits.wrap(1, "blas")
    def effects(self, best: Params, earlier: Effects | None = None) -> Effects | None:
        """The `earlier` run's stay in use until this one knows as much. None if there are too few renders."""
        if earlier and len(self._probes) < min(len(earlier.settings), ENOUGH * len(self._space.free)):
            return replace(earlier, best=best)
        if len(self._probes) < FEWEST:
            return None
        settings, probes = zip(
            *({self._first: self._probes[self._first]} | self._probes).values(), strict=True
        )
        features = self._probe.features(scenes_of(self._samples, self._images))
        features = features.reshape(len(features), -1).astype(float)
        size, count = features.shape
        root = np.linalg.cholesky(features @ features.T / count + RIDGE * np.eye(size))
        basis = solve_triangular(root, np.eye(size), lower=True).astype(np.float32) @ features.astype(
            np.float32
        )
        weights, missed = (
            np.empty((len(probes), size, 3), np.float32),
            np.empty((3, len(probes), count), np.float32),
        )
        for number, probe in enumerate(probes):
            change = (probe - probes[0]).reshape(-1, 3) @ OPPONENT.T
            weights[number] = basis @ change / count
            missed[:, number] = change.T - weights[number].T @ basis
        luma, *chroma = (rows @ rows.T / count for rows in (one.astype(float) for one in missed))
        return Effects(self._space, list(settings), best, root, weights, np.array([luma, sum(chroma)]))
