"""Tune `raw` for DETR on simulated low-light captures, then score the setting on what it never saw.

    python -m benchmarks.detection OPTIMISER TRIALS [--objective NAME] [--seed N] [--tracking] [--data DIR]

One trial is one setting on 24 photos; the other 24 are held out. With --tracking, the setting is also
scored on all of TUD-Campus.
"""

import argparse
import json
from contextlib import suppress
from pathlib import Path

from benchmarks.trials.jobs import DATA, Job
from benchmarks.trials.optimisers import OPTIMISERS
from benchmarks.trials.recorder import Recorder, Spent
from isptune.datasets.mot import Mot
from isptune.datasets.yolo import Yolo
from isptune.isps.raw import RawIsp
from isptune.objectives.objective import metric
from isptune.space import Space
from isptune.tuning.split import split_items

LOW_LIGHT = {"iso": 6400, "light": 0.25, "max_side": 320}
DETECTOR = {"size": "frame"}


class Quiet(Recorder):
    """Only remembers the recommendation, since a held-out score costs as much as a trial."""

    def mark(self, params):
        self.result = params


def render(samples, params):
    return [RawIsp().render(sample.capture, params) for sample in samples]


def report(title, samples, names, settings):
    for label, params in settings.items():
        images = render(samples, params)
        scores = (f"{name} {metric(name, samples, DETECTOR).score(images):.4g}" for name in names)
        print(f"{title}, {label}: {', '.join(scores)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("optimiser", choices=OPTIMISERS)
    parser.add_argument("trials", type=int)
    parser.add_argument("--objective", default="box_quality", choices=["box_quality", "map"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tracking", action="store_true")
    parser.add_argument("--data", type=Path, default=DATA)
    args = parser.parse_args()

    split = split_items(Yolo(folder=args.data / "detection", simulate=LOW_LIGHT).items(), 0.5)
    tuning, held_out = ([item.load() for item in side] for side in (split.train, split.test))
    space = Space(RawIsp.parameters, RawIsp.constraints)
    job = Job(space, render, tuning, held_out, {args.objective: 1}, {args.objective: DETECTOR})
    recorder = Quiet(job, args.trials)
    with suppress(Spent):
        OPTIMISERS[args.optimiser].run(recorder, args.seed)
    settings = {"default": space.defaults, "tuned": recorder.result}
    print(json.dumps(recorder.result))
    report("tuning photos", tuning, ["map", "box_quality"], settings)
    report("held-out photos", held_out, ["map", "box_quality"], settings)
    if args.tracking:
        frames = [item.load() for item in Mot(folder=args.data / "tracking", simulate=LOW_LIGHT).items()]
        report("TUD-Campus", frames, ["map", "mota", "idf1", "id_switches"], settings)


if __name__ == "__main__":
    main()
