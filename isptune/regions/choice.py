"""Choosing, from the surveyed regions, those that are scored."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from isptune.errors import IsptuneError
from isptune.regions.frames import Region
from isptune.regions.sampling import EXACT_CHOICE, cover, herd
from isptune.regions.survey import Candidate, Survey, features
from isptune.regions.tiles import some

CROPS, WHOLE_FRAME_CROPS, MOST_FRAMES, DETECTION_FRAMES = 8, 32, 6, 48
HELD = 300_000_000
"""Whole frames stay in memory during a search. They may have this many values, 1.2 GB."""
SMALL_CROPS = 64
SMALL_CROP_FRAMES = 16
"""Images that small crops come from, besides those of the large ones, where that costs no further call."""
SMALL_CROPS_TO_NARROW = 384
"""Where a trial takes several calls, each has enough crops to stand in for the others."""
CLOSE = 1 / 3
"""Images that lie further than this towards the next knot would bias a knot's setting."""
TEST_CROPS, MOST_TEST_CROPS = 24, 200
TEST_PIXELS, LEAST_TEST_FRAMES = 240_000_000, 10
"""The renders of held-out frames are kept, so only as many are scored as have these pixels."""


def _by_image(found: list[Candidate]) -> list[list[Candidate]]:
    return [list(group) for _, group in groupby(found, lambda candidate: candidate.item.name)]


def _by_knot(survey: Survey, found: list[Candidate]) -> Iterator[list[Candidate]]:
    table = survey.run.job.table
    if table is None:
        yield found
        return
    for place, knot in enumerate(table.knots):
        near = [candidate for candidate in found if table.nearest(candidate.item.columns) == knot]
        if not near and table.key:  # The file keeps its own entry.
            continue
        if not near:
            raise IsptuneError(f"table.knots: no tuning image has its {table.column} nearest to {knot:g}")
        close = [one for one in near if abs(table.place(one.item.columns) - place) <= CLOSE]
        yield near if "shot" in near[0].labels else close or near


def _from_few_images(found: list[Candidate], count: int) -> list[Candidate]:
    images = _by_image(found)
    means = np.array([features(image).mean(axis=0) for image in images])
    return [c for i in cover(means, [image[0].item.scene for image in images], count) for c in images[i]]


def _beside(found: list[Candidate], chosen: list[Candidate]) -> list[Candidate]:
    """All the candidates in the images that the `chosen` are from."""
    names = {candidate.item.name for candidate in chosen}
    return [candidate for candidate in found if candidate.item.name in names]


def inside(found: list[Candidate], tiles: list[Candidate]) -> list[Candidate]:
    """The candidates that lie wholly in one of the `tiles` of their image."""
    corners = np.array([tile.window or (0, 0, 0, 0) for tile in tiles]).reshape(-1, 2, 2).cumsum(axis=1)
    own = (np.reshape(one.window or (0, 0, 0, 0), (2, 2)).cumsum(axis=0) for one in found)
    within = (((corners[:, 0] <= start) & (end <= corners[:, 1])).all(axis=1).any() for start, end in own)
    return [candidate for candidate, kept in zip(found, within, strict=True) if kept]


def _large_crops(survey: Survey, found: list[Candidate], whole: bool) -> list[Candidate]:
    data, labels = survey.run.job.data, found[0].labels
    knots = list(_by_knot(survey, found))
    if labels & {"frame", "shot"}:
        return found  # Tracks break where frames are missing, and a spec needs all of its regions.
    usual = DETECTION_FRAMES if "objects" in labels else WHOLE_FRAME_CROPS if whole else CROPS
    fitting = int(np.clip(HELD // (survey.largest or 1), 2, MOST_FRAMES))
    frames = data.frames or (fitting if whole and not labels else None)
    count, chosen = data.crops or usual, []
    if count > EXACT_CHOICE and survey.run.job.renders and not labels:
        count = usual  # These are stored and held in memory. The U-Net draws its own.
    for near in knots:
        pool = _from_few_images(near, frames) if frames else near
        chosen += [pool[i] for i in cover(features(pool), [c.item.scene for c in pool], count)]
    return chosen


def _small_crops(
    survey: Survey, found: list[Candidate], large: list[Candidate], whole: bool
) -> list[Candidate]:
    """Many small crops show more of the scenes' colours than a few large ones, and so generalise.

    They take no more calls than the `large` ones.
    """
    job, chosen = survey.run.job, []
    one_call = len(survey.kinds) == 1 and not whole
    several = len(_by_image(large)) > 1 and not one_call and (whole or not survey.run.traits.trusted)
    count = SMALL_CROPS_TO_NARROW if several and not job.table else SMALL_CROPS
    for near in _by_knot(survey, found):
        more = _from_few_images(near, SMALL_CROP_FRAMES) if one_call and not job.data.frames else []
        pool = _beside(survey.small, _beside(near, large + more))
        chosen += [pool[i] for i in herd(features(pool), count)]
    return chosen


def tuning_regions(survey: Survey, found: list[Candidate]) -> list[Region]:
    """Large and small crops, of many images for an ISP that takes crops, and of few for one that does not."""
    run, regions = survey.run, []
    large = _large_crops(survey, found, run.traits.whole_frames)
    is_cut = any(candidate.window for candidate in large)
    for whole in sorted({run.traits.whole_frames, run.traits.whole_frames or run.may_need_frames}):
        if whole and is_cut and not run.traits.whole_frames:
            large = _large_crops(survey, _beside(found, large), whole)
        small = _small_crops(survey, found, large, whole) if is_cut and survey.small else []
        regions += [Region(one.key, one.window, False, whole) for one in large]
        regions += [Region(one.key, one.window, True, whole) for one in small]
    return regions


def held_out_regions(survey: Survey, found: list[Candidate]) -> list[Region]:
    return [Region(candidate.key, candidate.window) for candidate in _held_out(survey, found)]


def _held_out(survey: Survey, found: list[Candidate]) -> list[Candidate]:
    """Every region if there is room. Otherwise an even share of each image, with no regard to content."""
    images, stated = _by_image(found), survey.run.job.data.test_crops
    if "frame" in found[0].labels or (found[0].labels and not stated):
        return found[:stated]  # It is scored as one set, or each capture has limits to meet.
    if len(images) == len(found) and not stated:
        pixels = np.mean([np.prod(survey.frames[candidate.key].size) for candidate in found])
        return some(found, int(np.clip(TEST_PIXELS // pixels, LEAST_TEST_FRAMES, MOST_TEST_CROPS)))
    wanted = TEST_CROPS if survey.run.traits.slow else max(len(images), TEST_CROPS)
    rng = np.random.default_rng(0)
    turns = [
        turn + (number * 0.618034) % 1
        for number, image in enumerate(images)
        for turn in rng.permutation(len(image))
    ]
    return [found[i] for i in sorted(np.argsort(turns)[: stated or min(wanted, MOST_TEST_CROPS)])]
