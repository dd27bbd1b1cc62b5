"""Solving curves and grids at their full resolution, once the search has moved their knots."""

from collections.abc import Collection, Generator, Sequence
from dataclasses import dataclass

import numpy as np

from isptune.capture import Image
from isptune.config.parameter import Params
from isptune.objectives.objective import Objective
from isptune.objectives.wanted import Wanted
from isptune.space import Space, Vector
from isptune.tuner.local import LocalModel, Spots
from isptune.tuner.optimizer import one_thread

PROBE = 0.2
"""How far a probe moves a table: this share of its largest entry, or of its range if that is less."""
FAR = 0.03
"""A flat field whose RMS deviation is over this share of its level was not corrected for this lens."""
STEPS = 4
"""The most corrections of one set of tables."""
LEVELS = np.linspace(-0.25, 0.25, 251)
"""The shares by which a flat field's level may change, so that the tables stay within their ranges."""


@dataclass(frozen=True)
class Render:
    params: Params
    pictures: list[Vector]
    """As `Wanted.pictures` gives them."""


Steps = Generator[list[Params], list[Render | None], Render]
"""Yields settings, is sent their renders, and returns the nearest to the wanted pictures."""


class Tables:
    """The tables of a space that have more entries than knots. Those of one size are measured together."""

    def __init__(self, space: Space, objective: Objective, fixed: Collection[str]) -> None:
        self._space, self.wanted = space, Wanted(objective)
        self._searched = [name for name in space.owners if name not in fixed]
        self._sets: dict[tuple[int, ...], list[str]] = {}
        for name, table in space.tables.items():
            if name not in fixed and self.wanted.samples:
                self._sets.setdefault(tuple(table.sides), []).append(name)
        self.probes = sum(len(sides) + len(names) for sides, names in self._sets.items())

    def trials(self, budget: int) -> int:
        """How many of a budget's last trials they take: at most their share of the axes, or none."""
        share = np.isin(self._searched, [name for names in self._sets.values() for name in names]).mean()
        trials = min(self.probes + STEPS * len(self._sets), round(share * budget))
        return trials if trials > self.probes else 0

    def _entries(self, params: Params, names: list[str]) -> Vector:
        return np.array([self._space.tables[name].entries(params[name]) for name in names])

    def _ranges(self, names: list[str]) -> Vector:
        """2 x tables x 1: the lowest and the highest entry allowed."""
        return np.array([self._space.parameters[name].range for name in names]).T[..., None]

    def _probes(self, params: Params, sides: tuple[int, ...], names: list[str]) -> list[Params]:
        """Each table is moved alone, which shows what it acts on. Then all are tilted, which shows where."""
        entries, (low, high) = self._entries(params, names), self._ranges(names)
        largest = np.abs(entries).max(axis=1, keepdims=True)
        length = PROBE * np.where((low >= 0) & (largest > 0), np.minimum(largest, high - low), high - low)
        tilts = [place.reshape(1, -1) / place.max() for place in np.indices(sides)]
        if len(sides) > 1:  # libcamera divides a grid by its least entry, which would undo an even move.
            outward = sum(np.square(tilt - 0.5) for tilt in tilts)
            length = length * np.ones_like(entries)
            length[range(len(names)), (entries + 1e-9 * outward).argmin(axis=1)] = 0
        probes = []
        for pattern in [*np.eye(len(names))[..., None], *tilts]:
            move = length * pattern
            above, below = ((move - room).clip(0).sum() for room in (high - entries, entries - low))
            moved = entries + (-move if below < above / 2 else move)
            probes.append(self._space.with_tables(params, dict(zip(names, moved, strict=True))))
        return probes

    def _spots(self, start: Render, probes: list[Render]) -> Spots:
        """By place or by brightness, whichever averages away less of the probes' effects."""

        def kept(spots: Spots) -> float:
            before = spots(start.pictures)
            return sum((spots.weights * (spots(probe.pictures) - before) ** 2).sum() for probe in probes)

        return max((Spots(start.pictures, self.wanted.trust, place) for place in (True, False)), key=kept)

    def _correction(self, model: LocalModel, spots: Spots, now: Render, names: list[str]) -> Params:
        wanted, level = map(spots, self.wanted(now.pictures))
        entries, ranges = self._entries(now.params, names), self._ranges(names)
        moves = model.moves(np.array([wanted - spots(now.pictures), level]))
        move, raised = moves.T.reshape(2, *entries.shape)
        options = entries + move + LEVELS[np.argsort(abs(LEVELS)), None, None] * raised
        outside = np.square(options - options.clip(*ranges)).sum(axis=(1, 2))
        return self._space.with_tables(now.params, dict(zip(names, options[outside.argmin()], strict=True)))

    def _solve(self, now: Render, sides: tuple[int, ...], names: list[str]) -> Steps:
        def move(render: Render) -> Vector:
            return self._entries(render.params, names) - self._entries(now.params, names)

        def change(render: Render) -> Vector:
            return spots(render.pictures) - spots(now.pictures)

        def misfit(render: Render) -> float:
            wanted = spots(self.wanted(render.pictures)[0])
            return float((spots.weights * (wanted - spots(render.pictures)) ** 2).sum())

        if now.params in (settings := self._probes(now.params, sides, names)):
            return now  # The constraints or the steps leave no room.
        answers = yield settings
        if len(probes := [probe for probe in answers if probe]) < len(answers):
            return now
        spots = self._spots(now, probes)
        model = LocalModel(spots, sides, np.array([*map(move, probes)]), np.array([*map(change, probes)]))
        for _ in range(STEPS):
            if (params := self._correction(model, spots, now, names)) == now.params:
                break
            (render,) = yield [params]
            if not render or misfit(render) >= misfit(now):
                break
            model.correct(move(render), change(render))
            now = render
        return now

    def _evened(self, now: Render) -> Params | None:
        """Another lens's grids bend the probes' effects, so start from even ones with the same middle."""
        uneven: dict[str, Vector] = {}
        for sides, names in self._sets.items():
            starts, entries = (self._entries(params, names) for params in (self._space.defaults, now.params))
            if len(sides) > 1 and np.ptp(starts, axis=1).any():
                middles = entries.reshape(-1, *sides)[:, sides[0] // 2, sides[1] // 2, None]
                uneven |= zip(names, middles * np.ones_like(entries), strict=True)
        far = uneven and self.wanted.unevenness(now.pictures) > FAR
        return self._space.with_tables(now.params, uneven) if far else None

    def solve(self, now: Render) -> Steps:
        if even := self._evened(now):
            now = (yield [even])[0] or now
        idle = self._space.inactive(now.params)
        for sides, names in self._sets.items():
            if active := [name for name in names if name not in idle]:
                now = yield from self._solve(now, sides, active)
        return now


class Solving:
    """`Tables.solve` from one render, for trials that are told one at a time and in any order."""

    def __init__(self, tables: Tables, start: Render) -> None:
        self.start, self._tables, self._steps = start, tables, tables.solve(start)
        self.begun = False
        self._asked: list[Params] = next(self._steps, [])
        self._answers: dict[int, Render | None] = {}

    @property
    def waiting(self) -> list[Params]:
        """The settings to render next. None are left once it has ended."""
        return [params for number, params in enumerate(self._asked) if number not in self._answers]

    def corrects(self, params: Params) -> bool:
        """Whether a setting is its next correction, and so no probe. Probes come several at a time."""
        return self._asked == [params]

    @one_thread
    def tell(self, params: Params, images: Sequence[Image] | None) -> None:
        render = None if images is None else Render(params, self._tables.wanted.pictures(images))
        self._answers |= {number: render for number, asked in enumerate(self._asked) if asked == params}
        self.begun = True
        if not self.waiting:
            answers, self._answers = [self._answers[number] for number in sorted(self._answers)], {}
            try:
                self._asked = self._steps.send(answers)
            except StopIteration:
                self._asked = []
