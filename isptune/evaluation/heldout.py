"""The pictures on which settings are compared, and their renders. Few are in memory at a time."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from isptune.capture import Image, Sample, Window
from isptune.checks.probe import Probe
from isptune.checks.profile import Profile, Reference
from isptune.checks.signature import distance, signature
from isptune.checks.states import cache_of, tuning_samples
from isptune.checks.watch import Watch, has_changed
from isptune.config.parameter import Params
from isptune.datasets.base import Item
from isptune.digest import digest
from isptune.errors import IsptuneError, TrialError
from isptune.job.file_table import whole_file
from isptune.job.previews import preview_items
from isptune.job.run import Run
from isptune.regions.cut import margin_for
from isptune.regions.frames import Frame, Frames, Region
from isptune.renders.renderer import Renderer, Renders, Request
from isptune.rig.shots import first_call
from isptune.search.gain_table import blend, options_of
from isptune.search.result import Search

BATCH_PIXELS = 2_000_000
EXACT_PIXELS = 300_000
"""A smaller frame takes too little room to be worth rounding to 16 bits."""
HALVES = "tuning", "held-out"
Setting = Callable[[dict[str, float]], Params]
"""The parameters for a shot with these columns. Only a gain table looks at them."""
Settings = Mapping[str, Setting]


def fixed(params: Params) -> Setting:
    return lambda _: params


def settings_of(run: Run, search: Search) -> dict[str, Setting]:
    """Every setting of a search that is scored, by name."""
    settings = {"default": fixed(whole_file(run)), "tuned": fixed(search.params)}
    if search.unet:
        settings["unet"] = fixed(search.unet["params"])
    if search.table and search.table.get("key"):
        settings["tuned"] = fixed(whole_file(run, search.table["settings"]))
    elif search.table:
        settings["single"] = fixed(search.params)
        settings["tuned"] = partial(blend, run.space, options_of(search.table), search.table["settings"])
    return settings | {f"point {n}": fixed(params) for n, params in enumerate(search.front, 1)}


def _inside(window: Window | None, size: tuple[int, ...], edge: int) -> Window:
    """The part of a window that is at least `edge` pixels from its frame's edges."""
    corners = np.reshape(window or (0, 0, *size), (2, 2)).cumsum(axis=0)
    start, end = corners.clip(edge, np.subtract(size, edge))
    return Window(*start.tolist(), *(end - start).tolist())


@dataclass(frozen=True)
class Picture:
    """One frame as the ISP renders it."""

    name: str
    columns: dict[str, float]
    scored: list[Sample]
    """All of the frame, unless the job or the split asks for parts. A preview has none."""
    whole: Sample | None
    """None for an ISP that is given no frames."""
    halves: dict[str, Sample]
    """Of a chart, the frame with only the tuning regions, and with only the held-out ones."""

    @property
    def shown(self) -> list[Sample]:
        """What is looked at."""
        return [self.whole] if self.whole else self.scored

    @cached_property
    def samples(self) -> list[Sample]:
        return [*self.scored, *([] if self.whole is None or self.whole in self.scored else [self.whole])]


class Batch:
    """The renders of a few pictures."""

    def __init__(self, renderer: Renderer, pictures: list[Picture], takes: list[str]) -> None:
        self.pictures, self.takes = pictures, takes
        # Without their labels, all of their pixels are kept.
        self.renders = Renders(renderer, [replace(s, labels={}) for one in pictures for s in one.samples])
        ends = accumulate((len(picture.samples) for picture in pictures), initial=0)
        self._positions = [range(*span) for span in pairwise(ends)]

    def request(self, number: int, setting: Setting, take: int = 0) -> Request:
        return Request(setting(self.pictures[number].columns), self._positions[number], self.takes[take])

    def requests(self, settings: Settings) -> list[Request]:
        """Several takes are made in turn, and the order alternates, so that a steady drift favours none."""
        numbers, each = range(len(self.pictures)), list(settings.values())
        if self.takes == [""]:
            return [self.request(number, setting) for setting in each for number in numbers]
        turns = [(number, take) for number in numbers for take in range(len(self.takes))]
        return [
            self.request(n, s, take) for turn, (n, take) in enumerate(turns) for s in each[:: (-1) ** turn]
        ]

    def images(self, number: int, setting: Setting, take: int = 0) -> dict[Sample, Image]:
        """Of one picture. There are none if the ISP failed."""
        images = self.renders.images(self.request(number, setting, take))
        return dict(zip(self.pictures[number].samples, images, strict=False))


class HeldOut:
    """A run's own pictures, or those of another's held-out and tuning frames. New renders go to `folder`.

    Chart captures that were only tuned on are among the pictures too.
    """

    def __init__(self, run: Run, profile: Profile, folder: Path, frames: Sequence[Frames] = ()) -> None:
        self.run, self.profile = run, profile
        self.frames, self.tuning = frames or (Frames(run, "test"), Frames(run, "train"))
        self.on_frames = self.frames.run.judged_on_frames
        self.listed: list[Frame] = list(self.frames.listing.frames)
        self.count = len(self.listed)
        """How many of the `listed` are held out. They come first."""
        charts = (frame for frame in self.tuning.listing.frames if "shot" in frame.labels and self.on_frames)
        self._charts, names = {frame.item[0]: frame for frame in charts}, {one.item[0] for one in self.listed}
        self.listed += [frame for name, frame in self._charts.items() if name not in names]
        cache, self.watch = cache_of(run.folder, profile.state, folder), None
        if profile.references and run.rig:
            self.watch = Watch(Probe(run.rig, profile.delay), profile, self._reference, run.identity(), cache)
        exact = all(math.prod(frame.size) < EXACT_PIXELS for frame in self.listed)
        self.renderer = Renderer(run.rig, cache, run.told, profile.delay, self.watch, exact)

    def _reference(self) -> list[Sample]:
        return first_call(tuning_samples(Frames(self.run, "train"), self.profile))

    def picture(self, number: int) -> Picture:
        frame = self.listed[number]
        name, source = frame.item[0], self.frames if number < self.count else self.tuning
        if name in self._charts:
            return self._chart(source.load(frame.item), self.tuning.load(self._charts[name].item))
        regions = [region for region in source.listing.regions if region.item == frame.item]
        if (offset := self.profile.delay.found.get("offset")) and not frame.labels:
            edge = self.run.job.isp.border + max(map(abs, offset))  # The output lacks this strip.
            regions = [one._replace(window=_inside(one.window, frame.size, edge)) for one in regions]
        scored: list[Sample] = [*source.samples(regions, None if self.on_frames else margin_for(source.run))]
        window = regions[0].window or (0, 0, *frame.size)
        if len(regions) == 1 and 2 * math.prod(window[2:]) > math.prod(frame.size):
            return Picture(name, frame.columns, scored, scored[0], {})
        whole = next(source.samples([Region(frame.item, None)])) if self.on_frames else None
        return Picture(name, frame.columns, scored, whole, {})

    def _chart(self, own: Sample, tuned_on: Sample) -> Picture:
        from isptune.chart.windows import place

        def placed(sample: Sample) -> Sample:
            labels = sample.labels | {"place": place(sample.capture, (0, 0))}
            return self.profile.sized(replace(sample, labels=labels), self.run.job.isp.output)

        own, tuned_on = placed(own), placed(tuned_on)
        whole = replace(own, labels=own.labels | own.labels.get("whole", {}))
        halves = dict(zip(HALVES, (tuned_on, own), strict=True)) if "whole" in own.labels else {}
        return Picture(own.name, own.columns, [whole], whole, halves)

    def takes(self, settings: Settings) -> list[str]:
        """On a rig that varies, these settings are captured side by side, and share no take with others."""
        if not self.profile.varies:
            return [""]
        together = digest([[one(frame.columns) for one in settings.values()] for frame in self.listed])
        count = self.profile.takes(self.count, bool(self.run.job.limits))
        return [f"{together} {take}" for take in range(count)]

    def _failure(self, error: TrialError) -> IsptuneError:
        advice = " (they are whole frames; isp.whole_frames: false crops them)" * self.run.may_need_frames
        return IsptuneError(f"the ISP fails on the held-out scenes{advice}: {error}")

    def batch(self, numbers: Sequence[int], settings: Settings) -> Batch:
        """These pictures, rendered at the settings."""
        batch = Batch(self.renderer, [*map(self.picture, numbers)], self.takes(settings))
        self.frames.forget()
        batch.renders.ensure(batch.requests(settings), "held-out scenes", self._failure)
        return batch

    def groups(self) -> Iterator[list[int]]:
        """The pictures, in groups that keep a few workers busy."""
        group: list[int] = []
        for number in range(len(self.listed)):
            if sum(math.prod(self.listed[other].size) for other in group) >= BATCH_PIXELS:
                yield group
                group = []
            group.append(number)
        yield group

    def unscored(self) -> list[Item]:
        """The captures that are only looked at, less those made by isptune where the ISP needs a file."""
        shown = {frame.item[0] for frame in self.listed if self.on_frames}
        items = (item for item in preview_items(self.frames.run.job) if item.name not in shown)
        return [item for item in items if self.run.traits.takes_any_input or item.files]

    def preview(self, item: Item) -> Picture:
        """A gain table renders one with no gain at its first knot."""
        sample, table = self.frames.examples.decoded(item, item.load()), self.run.job.table
        raw, first = sample.capture.raw, {table.column: table.knots[0]} if table else {}
        columns = first | ({"iso": raw.iso} if raw and raw.iso else {}) | item.columns
        return Picture(item.name, columns, [], replace(sample, target=None, mask=None, columns=columns), {})

    def previews(self, settings: Settings) -> Iterator[Batch]:
        for item in self.unscored():
            batch = Batch(self.renderer, [self.preview(item)], self.takes(settings)[:1])
            batch.renders.ensure(batch.requests(settings), f"preview {item.name}")
            yield batch

    def repeats(self, settings: Settings, number: int) -> bool:
        """Whether the ISP is as it was, and gives a picture again where one bad frame would decide much."""
        rig, watch = self.run.rig, self.watch
        if not (rig and watch):
            return True
        if len(self.listed) > 1 or watch.identity.files_changed():
            watch.repeat([0])
        if len(self.takes(settings)) > 1:
            return True
        batch = self.batch([number], settings)
        call = first_call(batch.renders.samples)
        stored = [
            Reference(request.params, [signature(batch.renders.images(request)[: len(call)])])
            for request in (batch.request(0, setting) for setting in settings.values())
        ]
        furthest = max(stored, key=lambda other: distance(stored[0].captures[0], other.captures[0])[0])
        for known in () if furthest is stored[0] else (furthest, stored[0]):
            with suppress(TrialError):
                if has_changed(Probe(rig, self.profile.delay), known, call, self.profile.noise):
                    return False
        return True
