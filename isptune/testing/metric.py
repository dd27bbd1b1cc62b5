"""The obligations of a metric."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from isptune.capture import Capture, Image, Sample
from isptune.objectives import METRICS
from isptune.objectives.objective import metric
from isptune.registry import entry_name
from isptune.testing.isp import photo


def check_metric(
    part: Any,
    samples: Sequence[Sample] | None = None,
    images: Sequence[Image] | None = None,
    options: Any = None,
) -> None:
    """`part` is a class, a function or a name. `images` are good renders of `samples`; by default their
    targets, and by default the samples are two photos."""
    samples = samples or [
        Sample(Capture(x), x, name=f"photo {n}") for n, x in enumerate(map(photo, (64, 72)))
    ]
    good = list(images or [sample.target for sample in samples if sample.target is not None])
    rng = np.random.default_rng(0)
    worse = [np.clip(0.9 * x + rng.normal(0, 0.02, x.shape), 0, 1).astype(np.float32) for x in good]
    scorer = metric(entry_name(METRICS, part, "metric"), samples, options)
    scorer.set_baseline(good)
    kept = [image.copy() for image in worse]
    (first, first_bands), (score, bands) = scorer.measure(good), scorer.measure(worse)
    each = scorer.scores(worse)
    assert all(map(np.array_equal, worse, kept)), "scoring changed the images"
    assert np.shape(each) == (len(samples),), "`scores` must give one number for each sample"
    assert np.isclose(score, scorer.score(worse), rtol=1e-4), "`measure` and `score` must agree"
    assert np.isclose(first, scorer.measure(good)[0], rtol=1e-4), "an earlier call changed a score"
    assert [b.shape for b in bands] == [b.shape for b in first_bands], "the bands' lengths must not change"
    assert all(np.isfinite(band).all() for band in bands), "the bands must be finite"
    low, high = scorer.bounds
    assert low <= min(first, score) <= max(first, score) <= high, "a score is outside `bounds`"
    assert min(scorer.loss(first), scorer.loss(score)) >= -1e-6, "a loss must not be negative"
    falls = scorer.loss(score + 1e-3) < scorer.loss(score)
    assert falls == scorer.higher_is_better, "`loss` and `higher_is_better` must agree"
    json.dumps(scorer.figures(worse), allow_nan=False)
