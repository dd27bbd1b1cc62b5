"""Sequences in MOTChallenge's layout: numbered frames in img1, and their boxes in gt/gt.txt."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from isptune.config.base import Folder
from isptune.config.detection import TRACK_SCORES, DetectorOptions, TrackerOptions
from isptune.datasets.base import Item
from isptune.datasets.labelled import Labelled, Labels, Objects, numbers, pictures, shared, text_lines
from isptune.errors import IsptuneError

PEDESTRIANS = (1, -1)
DISTRACTORS = (2, 7, 8, 12)
"""People on vehicles, people who sit, look-alikes and reflections: to find one is no error."""
CARTS = 6
"""Prams and other vehicles without a motor. TrackEval counts them as distractors in MOT20 alone."""


def read_tracks(path: Path, name: str, distractors: tuple[int, ...] = DISTRACTORS) -> dict[int, Objects]:
    """Each frame's objects, all of the class `name`."""
    frames: dict[int, Objects] = {}
    for where, line in text_lines(path):
        values = numbers(where, re.split(r"[,;\s]+", line.rstrip(",;")))
        if len(values) < 6 or min(values[4:6]) < 0:
            raise IsptuneError(f"{where}: expected a frame, an identity, left, top, width and height")
        frame, track, left, top, width, height, *rest = values
        # Since 2016 there are nine columns, and the eighth is a class. In 2015's ten it is a position.
        kind = rest[1] if len(rest) == 3 else 1
        if kind in distractors or (kind in PEDESTRIANS and rest[:1] != [0]):
            objects = frames.setdefault(int(frame), [])
            if any(item["track"] == track for item in objects):
                raise IsptuneError(f"{where}: identity {track:g} appears twice in frame {frame:g}")
            box = [left - 1, top - 1, width, height]  # The format counts pixels from 1.
            objects.append({"class": name, "box": box, "track": int(track), "ignored": kind in distractors})
    return frames


class Mot(Labelled):
    """One sequence, or a folder of them. A lone one is tuned on its start, and the rest held out."""

    shorthand = "folder"

    folder: Folder
    name: str = "person"
    """The class of the tracked objects."""
    limit: int | None = Field(None, ge=2)
    """Use only this many frames, from the start of each sequence."""
    tuning_share: float = Field(0.33, gt=0, lt=1)
    """How much of a lone sequence is for tuning."""
    tuning_step: int = Field(1, ge=1)
    """Tune on every nth frame of that share. A tracking score as the objective needs every frame."""

    def scorers(self, objective: Collection[str], stated: Mapping[str, Any]) -> dict[str, Any]:
        """Wherever a detector is scored, so are the tracks."""
        found = super().scorers(objective, stated)
        tracked = found or {"map", *TRACK_SCORES} & {*objective, *stated}
        options = shared(DetectorOptions, stated) | shared(TrackerOptions, stated)
        return found | dict.fromkeys(TRACK_SCORES if tracked else (), options)

    def _sequence(self, labels: Path) -> list[Item]:
        folder = labels.parent.parent
        # MOT17 holds each sequence three times, once for each public detector.
        scene = re.sub(r"-(DPM|FRCNN|SDP)$", "", folder.resolve().name)
        mot20 = scene.upper().startswith("MOT20")
        tracks = read_tracks(labels, self.name, (*DISTRACTORS, CARTS) if mot20 else DISTRACTORS)
        frames = {int(path.stem): path for path in pictures(folder / "img1") if path.stem.isdecimal()}
        if not frames:
            raise IsptuneError(f"{folder / 'img1'}: holds no numbered frames")
        if missing := (set(range(1, len(frames) + 1)) | tracks.keys()) - frames.keys():
            raise IsptuneError(f"{folder / 'img1'}: frame {min(missing)} is missing; frames count from 1")
        items = (
            self._item(path, f"{scene}/{path.name}", Labels(tracks.get(n, []), frame=n), (labels,))
            for n, path in sorted(frames.items())[: self.limit]
        )
        return [replace(item, scene=scene) for item in items]

    def items(self) -> list[Item]:
        sequences = {
            items[0].scene: items for items in map(self._sequence, sorted(self.folder.rglob("gt/gt.txt")))
        }
        if not sequences:
            raise IsptuneError(f"{self.folder}: holds no gt/gt.txt")
        items = [item for sequence in sequences.values() for item in sequence]
        if len(sequences) > 1:
            return items
        cut = max(1, int(self.tuning_share * len(items)))
        start = [replace(i, scene=f"{i.scene} start", split="train") for i in items[: cut : self.tuning_step]]
        return start + [replace(i, scene=f"{i.scene} rest", split="test") for i in items[cut:]]
