"""A trained MetaISP, and its file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from pydantic import Field

from isptune.config.base import Section, parse
from isptune.errors import IsptuneError, unknown
from isptune.io.weights import load_weights, save_weights
from isptune.metaisp.frames import Camera
from isptune.metaisp.guide import KNOTS
from isptune.metaisp.network import MetaIsp
from isptune.metaisp.options import NetworkOptions

KIND, VERSION = "MetaISP model", 3
Look = str | Mapping[str, float]
"""A device's name, or a blend as in `warm=0.5,vivid=0.5` or {"warm": 0.5, "vivid": 0.5}."""


class About(Section):
    """Everything but the weights that developing a RAW file needs."""

    network: NetworkOptions
    looks: list[str] = Field(min_length=1, max_length=1000)
    camera: Camera
    thumbnail: int = Field(ge=32, le=1024, multiple_of=32)
    simulated: bool
    steered: bool = False
    """Whether the scene and illuminant branches reach the guide. Before version 3 they never did."""

    def shares(self, look: Look) -> list[float]:
        """Each device's share of a look. They sum to 1."""
        parts = (
            [
                (name, weight if equals else 1)
                for name, equals, weight in (p.partition("=") for p in look.split(","))
            ]
            if isinstance(look, str)
            else list(look.items())
        )
        weights = dict.fromkeys(self.looks, 0.0)
        for written, weight in parts:
            name = written.strip().casefold()
            if name not in weights:
                hint = "; decimals take a point" if name.isdigit() else ""
                raise IsptuneError(unknown("look", written.strip(), self.looks) + hint)
            try:
                number = float(weight)
            except ValueError:
                number = math.nan
            if not 0 <= number < 1e9:
                raise IsptuneError(
                    f"look: the weight of {name} must be a number of 0 or more, not {weight!r}"
                )
            weights[name] += number
        if not (total := sum(weights.values())):
            raise IsptuneError("look: give at least one device a weight above 0")
        return [weight / total for weight in weights.values()]


@dataclass(frozen=True)
class Model:
    about: About
    network: MetaIsp

    @classmethod
    def new(cls, about: About) -> Self:
        return cls(about, MetaIsp(about.network, len(about.looks), about.steered).eval())

    @classmethod
    def load(cls, path: Path) -> Self:
        weights, about = load_weights(path, KIND, VERSION)
        model = cls.new(parse(About, about, str(path)))
        if model.network.guide and "guide.tables" in weights:
            model.network.guide.tables = torch.empty(len(model.about.looks), 3, KNOTS**3)
        try:
            model.network.load_state_dict(weights)
        except RuntimeError:
            raise IsptuneError(f"{path}: damaged: its weights do not fit the network that it names") from None
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise IsptuneError(f"{path}: damaged: it holds NaN or infinite weights")
        return model

    def save(self, path: Path) -> None:
        save_weights(path, KIND, VERSION, self.network.state_dict(), self.about.model_dump(mode="json"))
