from types import SimpleNamespace

import numpy as np
import pytest

from isptune.config.detection import TrackerOptions
from isptune.datasets.mot import read_tracks
from isptune.detection.boxes import as_boxes
from isptune.detection.sort import Tracked, sort
from isptune.detection.tracking_scores import count_errors, idf1, mota, without_ignored
from isptune.evaluation.comparison import Comparison, Scored
from isptune.evaluation.decision import decide
from isptune.search.result import Reading, Search


def frame(**places):
    """Boxes of 10x20 at the given left edges; `a` is identity 0."""
    identities = np.array([ord(name) - ord("a") for name in places], dtype=int)
    return Tracked(as_boxes([[x, 0, 10, 20] for x in places.values()]), identities)


def crowd(seed):
    """A scene of overlapping walkers, and a tracker's output with misses, ghosts, jitter and swaps."""
    rng = np.random.RandomState(seed)
    places, speeds, names = rng.uniform(0, 90, (8, 2)), rng.normal(0, 1, (8, 2)), np.arange(8)
    for time in range(60):
        boxes = np.hstack([places + time * speeds, np.tile([30, 60], (8, 1))])
        if rng.rand() < 0.15:
            pair = rng.choice(8, 2, replace=False)
            names[pair] = names[pair[::-1]]
        present, seen = rng.rand(8) < 0.9, (rng.rand(8) < 0.8) & (time % 17 > 0)
        yield (
            Tracked(boxes[present], np.flatnonzero(present)),
            Tracked((boxes + rng.normal(0, 4, (8, 4)))[seen], names[seen]),
        )


@pytest.mark.parametrize(
    ("seed", "expected"),
    [(0, (0.5, 0.6752911, 18)), (1, (0.5150812, 0.5374677, 21)), (2, (0.4829157, 0.4835443, 31))],
)
def test_agrees_with_trackeval(seed, expected):
    # MOTA, IDF1 and switches, as TrackEval's CLEAR and Identity classes give them for these sequences.
    counts = count_errors(crowd(seed))
    assert (mota(counts), idf1(counts), counts["switches"]) == pytest.approx(expected, abs=1e-6)


def test_planted_errors():
    truth = [frame(a=0, b=50)] * 4
    tracked = [frame(a=0, b=50), frame(a=0), frame(a=0, c=50), frame(a=0, c=50, d=90)]
    counts = count_errors(zip(truth, tracked, strict=True))
    assert counts["switches"] == 1
    assert mota(counts) == 1 - 3 / 8
    assert idf1(counts) == 2 * 6 / 16
    assert mota(count_errors([(truth[0], frame())])) == idf1(count_errors([(truth[0], frame())])) == 0


def test_a_box_on_a_reflection_is_no_error():
    kept = without_ignored(frame(a=0, b=50, c=90), frame(a=0).boxes, frame(a=51).boxes)
    assert kept.identities.tolist() == [0, 2]


def test_sort_keeps_identities_through_a_crossing_and_a_missed_frame():
    truth = [frame(a=4 * time, b=61 - 4 * time) for time in range(16)]
    seen = [objects.boxes[: 1 if time == 5 else 2][::-1] for time, objects in enumerate(truth)]
    seen[10] = np.vstack([seen[10], [200, 0, 10, 20]])
    counts = count_errors(zip(truth, sort(seen, TrackerOptions()), strict=True))
    assert (counts["switches"], counts["boxes"], counts["identified"]) == (0, 31, 31)


def test_sort_follows_tud_campus_from_noisy_boxes(shared):
    frames = read_tracks(shared / "tracking" / "TUD-Campus" / "gt" / "gt.txt", "person")
    truth = [
        Tracked(as_boxes([item["box"] for item in objects]), np.array([item["track"] for item in objects]))
        for _, objects in sorted(frames.items())
    ]
    rng = np.random.default_rng(0)
    noisy = (objects.boxes + rng.normal(0, 2, objects.boxes.shape) for objects in truth)
    counts = count_errors(zip(truth, sort(noisy, TrackerOptions()), strict=True))
    assert counts["objects"] == 359
    assert mota(counts) > 0.95
    assert idf1(counts) > 0.9


@pytest.mark.parametrize(
    ("changes", "limited", "finding"),
    [
        ({"id_switches": 9, "map": 0.39}, False, "Better"),
        ({"mota": 0.599}, False, "Mixed"),
        ({"idf1": 0.599}, False, "Harms the picture"),
        ({"idf1": 0.599}, True, "Meets the limits"),
    ],
)
def test_a_result_whose_tracks_are_worse_at_all_is_never_better(changes, limited, finding):
    def scored(overall, passes):
        by_picture = {name: np.full(3, np.nan) for name in overall} | {"loss": np.full(3, overall["loss"])}
        return Scored(overall, by_picture, 0, [Reading("l1", "", None, 1, 1, passes)] * limited, [], {})

    before = {"loss": 1, "detector_features": 1, "map": 0.4, "mota": 0.6, "idf1": 0.6, "id_switches": 2}
    after = before | {"loss": 0.5, "detector_features": 0.5, "mota": 0.7, "idf1": 0.7} | changes
    comparison = Comparison(
        [SimpleNamespace(scene="walk", item=(str(number),)) for number in range(3)],
        {"detector_features": 1},
        {"default": scored(before, False), "tuned": scored(after, True)},
        {name: name in ("map", "mota", "idf1") for name in before},
        [],
    )
    decision = decide(comparison, Search({"gain": 2}, None), [{"gain": 1}])
    assert (decision.finding, decision.ships) == (finding, finding in ("Better", "Meets the limits"))
