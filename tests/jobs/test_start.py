"""`isp.start` hands on what an earlier job learned about the ISP."""

import shutil

import numpy as np

import isptune
from isptune.job.run import Run
from isptune.job.tuning import read_job
from isptune.steps.stages import stage_inputs

from .bench import photos, span

PARAMETERS = {name: span(0.5, 2, 1) for name in ("red", "green", "blue", "power")}


def isp(image, p):
    return (image * np.float32([p["red"], p["green"], p["blue"]])).clip(0, 1) ** p["power"]


def test_a_second_job_takes_four_trials_with_none_of_the_first_ones_pictures(bench):
    bench.pairs()
    bench.tune(isp, PARAMETERS, budget=12)
    first = bench.out
    for path in [*first.glob("*/*.journal"), *first.glob("*/*.zarr")]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    result = isptune.load(first)
    shown, true = (isp(0.7 * photos()[3], result.params | change) for change in ({}, {"red": 1.35}))
    assert np.square(result.preview(shown, {"red": 1.35}) - true).sum() < 0.1 * np.square(shown - true).sum()

    bench.out = bench.folder / "second"
    bench.pairs(lambda x: isp(x, {"red": 1.4, "green": 1.1, "blue": 0.9, "power": 1.15}))
    bench.tune(isp, PARAMETERS, budget=4, start="run")
    assert bench.psnr[0] < 25 and bench.psnr[1] > 40 and "with what that run had learned" in bench.notes
    assert len(bench.result.effects.settings) > 4

    files = []
    stage_inputs(Run(read_job(bench.folder / "job.yaml"), bench.out, "job"), files.append)
    assert first / "journal" / "effects.npz" in files

    bench.out = bench.folder / "third"
    bench.tune(lambda x, p: isp(x, p | {"red": p["blue"], "blue": p["red"]}), PARAMETERS, 4, start="run")
    assert "does not respond as it did in the earlier run" in bench.notes

    (first / "journal" / "effects.npz").unlink()
    bench.out = bench.folder / "fourth"
    bench.tune(isp, PARAMETERS, budget=2, start="run")
    assert "run holds too few renders" in bench.notes
