"""The ways to give regions to an ISP, from many in one call to each in its whole frame."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Literal, NamedTuple

from isptune.capture import Placed, Sample, Window
from isptune.job.run import Run
from isptune.regions.frames import Frames, Listing, Region
from isptune.regions.sheets import apart, grouped, in_place, sheets

WIDE_MARGIN = 48
LEAST_DNG = 256
"""RAW developers refuse a tiny file."""
PHOTOS = Window(0, 0, 224, 168)
PIXELWISE = {"mse", "psnr", "l1", "ssim", "delta_e"}
"""Metrics that mean the same on a small crop as on a large one."""


class Cut(NamedTuple):
    packing: Literal["sheet", "in place", "alone", "frames"]
    """Crops side by side in one image; in one image of a frame's size, each where it is in its own frame;
    each in a call of its own; or each with its whole frame."""
    margin: int | None = None
    """The context around each crop."""


FRAMES = Cut("frames")


def margin_for(run: Run, wide: bool = False) -> int:
    """Even, which keeps the Bayer phase."""
    reach = max(WIDE_MARGIN, 2 * run.traits.reach) if wide else run.traits.reach
    return (reach + run.job.isp.edge + 1) // 2 * 2


def unpacked(run: Run) -> Cut:
    return FRAMES if run.traits.whole_frames else Cut("alone", margin_for(run))


def cuts_to_try(run: Run) -> list[Cut]:
    """The cheapest first. The last one is taken on trust, and the checks compare the others with it."""
    last = FRAMES if run.may_need_frames else unpacked(run)
    if run.traits.whole_frames or run.traits.slow:
        return list(dict.fromkeys([unpacked(run), last]))
    usual, wide = (Cut("sheet", margin_for(run, wide)) for wide in (False, True))
    if run.traits.trusted or run.job.isp.trust_crops:
        return [usual]
    return [usual, wide, *[Cut("in place", wide.margin)] * run.may_need_frames, last]


def wants_small(run: Run) -> bool:
    """Whether the closed loop's metrics suit small crops, and the ISP can be seen to suit them too."""
    job = run.job
    searched = {*job.objective, *job.limits, *(job.tradeoff.between if job.tradeoff else ())}
    return searched <= PIXELWISE and (run.traits.trusted or run.judged_on_frames or run.may_need_frames)


def regions_for(listing: Listing, cut: Cut, small: bool) -> list[Region]:
    """The large ones, where there are no `small` ones."""
    own = [region for region in listing.regions if region.few_frames == (cut == FRAMES)]
    return [region for region in own if region.small == small] or own


def seen_by_the_isp(run: Run, sample: Sample) -> object:
    """All that one call takes from a shot but its pixels. Only crops that agree in it share a call."""
    isp, raw = run.job.isp, sample.capture.raw
    if isp.command and isp.input_format != "dng":
        return raw and (raw.pattern, raw.black, raw.white), *run.told(sample).items()
    return raw, *(() if isp.python or isp.builtin else sample.columns.items())


def _alike(run: Run, crop: Sample) -> object:
    """A table renders each knot's crops at their own setting, and each chart capture at its own blend."""
    table = run.job.table
    where = table and (table.place if "shot" in crop.labels else table.nearest)(crop.columns)
    return seen_by_the_isp(run, crop), where


def _in_place(run: Run, crops: list[Placed]) -> list[Placed]:
    """Nothing, unless that takes fewer calls than the frames themselves."""
    if len({crop.frame for crop in crops}) > 1 or not all(crop.origin and not crop.labels for crop in crops):
        return []
    calls = [call for group in grouped(crops, partial(_alike, run)) for call in apart(group, margin_for(run))]
    fewer = len(calls) < len({crop.item for crop in crops})
    return [crop for call in calls for crop in in_place(call)] if fewer else []


def _photos(chart: Sample, crop: Placed) -> Placed:
    """What a chart lacks costs no further call on a sheet."""
    from isptune.datasets.stand_in import stand_in

    capture = stand_in(chart.capture, chart.labels, PHOTOS[2:])
    return replace(crop, capture=capture, window=PHOTOS, labels={"shot": chart.name, "photos": True})


def cut_out(frames: Frames, regions: Sequence[Region], cut: Cut) -> list[Placed]:
    """The samples that a trial renders. There are none if these regions cannot be cut that way."""
    run, crops = frames.run, list[Placed]()
    for key, own in groupby(regions, lambda region: region.item):
        crops += frames.samples(list(own), cut.margin)
        if cut.packing == "sheet" and "place" in crops[-1].labels:
            crops.append(_photos(frames.load(key), crops[-1]))
    frames.forget()
    if cut.packing == "sheet":
        least = LEAST_DNG if run.job.isp.input_format == "dng" else 0
        return list(sheets(crops, cut.margin or 0, least, partial(_alike, run)))
    return _in_place(run, crops) if cut.packing == "in place" else crops
