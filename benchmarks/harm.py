"""Random ISPs tuned to random specs on a simulated chart, and checked on a picture that they never saw.

python -m benchmarks.harm [--seeds 0 200]

The check knows the true scene, and shares no code with isptune's measure of unintended change.
"""

import argparse
import json
import shutil
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from skimage import color, data

import isptune
from benchmarks import random_isp
from benchmarks.random_isp import BLOCKS, MIXING, blurred, render
from isptune.capture import Capture
from isptune.chart.studio import scene
from isptune.chart.survey import survey
from isptune.chart.view import View
from isptune.color import linear_to_srgb, srgb_to_linear
from isptune.io.images import write_image
from isptune.objectives.chart_scores import chart_scores

CAST = np.float32([0.87, 1, 1])
MENDS = {
    "denoise": "snr",
    "chroma": "snr",
    "sharpen": "mtf50",
    "matrix": "color_accuracy",
    "red": "grey_error",
}
HIGHER = ("snr", "mtf50")
SAID_AS = {
    "tone": {"tone", "exposure"},
    "colour": {"hue", "cast", "bleed"},
    "clipping": {"clipping", "crushing", "exposure"},
    "texture": {"texture"},
    "noise": {"noise"},
}
"""The kinds of side effect that own up to each finding of the check."""


class Outcome(NamedTuple):
    feasible: bool
    ships: bool
    unsaid: list[str]
    """What the check found in a result that ships, and the verdict did not say."""
    story: str


@cache
def chart_light() -> np.ndarray:
    """A ColorChecker and one slanted square."""
    checker = cv2.resize(scene()[20:460, 880:], (224, 308), interpolation=cv2.INTER_AREA)
    return np.hstack(
        [checker, cv2.copyMakeBorder(scene()[100:300, 40:240], 54, 54, 0, 0, cv2.BORDER_REPLICATE)]
    )


@cache
def unseen_light() -> np.ndarray:
    """Photos that isptune's own stand-ins do not include."""
    motorcycle = cv2.imread(str(Path(data.__file__).parent / "motorcycle_left.png"), cv2.IMREAD_COLOR_RGB)
    photos = motorcycle, data.immunohistochemistry(), np.dstack([data.coins()] * 3)
    small = [cv2.resize(photo, (256, 192), interpolation=cv2.INTER_AREA) for photo in photos]
    return blurred(0.85 * srgb_to_linear(np.hstack(small) / np.float32(255)), 0.6)


def shot(light: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    clean = linear_to_srgb((light @ MIXING.T * CAST).clip(0))
    return np.float32(clean + rng.normal(0, sigma, light.shape)).clip(0, 1)


def findings(before: np.ndarray, after: np.ndarray) -> list[str]:
    """How the render `after` of the unseen picture is worse than `before`."""
    true, old, new = (color.rgb2lab(each) for each in (linear_to_srgb(unseen_light()), before, after))
    smooth = [blurred(each, 2) for each in (true, old, new)]
    shifts = [np.median((new - old)[smooth[1][..., 0] // 10 == tone, 0]) for tone in range(1, 8)]
    errors = [np.linalg.norm((each - smooth[0])[..., 1:], axis=2) for each in smooth[1:]]
    lost = [np.mean((each[..., 0] < 1) | (each[..., 0] > 99)) for each in (old, new)]
    detail = [(each - blurred(each, 1.5))[..., 0] for each in (true, old, new)]
    faint = (blurred(detail[0] ** 2, 3) > 0.5) & (blurred(detail[0] ** 2, 3) < 4)
    kept = [np.mean((each * detail[0])[faint]) for each in detail[1:]]
    noise = [each[blurred(detail[0] ** 2, 3) < 0.2].std() for each in detail[1:]]
    found = {
        "tone": np.abs(shifts).max() > 6,
        "colour": np.quantile(errors[1] - errors[0], 0.9) > 6,
        "clipping": lost[1] > lost[0] + 0.02,
        "texture": kept[1] < 0.6 * kept[0],
        "noise": noise[1] > 1.6 * noise[0],
    }
    return [name for name, harmed in found.items() if harmed]


def trial(seed: int, folder: Path) -> Outcome:
    """The limits lie between the defaults and a sound setting. One job in four then lacks a block of it."""
    rng = np.random.default_rng(seed)
    sound = rng.choice(list(MENDS), rng.integers(1, 4), replace=False).tolist()
    others = rng.choice(
        [name for name in BLOCKS if name not in sound], rng.integers(2, 5), replace=False
    ).tolist()
    planted = {name: rng.uniform(*BLOCKS[name].sound) for name in sound}
    sigma = rng.uniform(0.006, 0.02)
    chart, unseen = shot(chart_light(), sigma, rng), shot(unseen_light(), sigma, rng)
    regions = survey(View(Capture(chart))).regions
    defaults = {name: BLOCKS[name].off for name in (*sound, *others)}
    start, goal = (chart_scores(Capture(render(chart, p)), regions) for p in (defaults, defaults | planted))
    limits = {}
    for metric in dict.fromkeys(MENDS[name] for name in sound):
        sign, slack = (1, 0.6) if metric == "snr" else ((1 if metric in HIGHER else -1), 0.06 * goal[metric])
        gain = sign * (goal[metric] - start[metric])
        limits[metric] = {"min" if sign > 0 else "max": goal[metric] - sign * max(0.25 * gain, slack)}
    feasible = rng.random() > 0.25
    if not feasible:
        del defaults[sound[0]]
    spans = {n: {"range": BLOCKS[n][1:3], "default": off, "type": "float"} for n, off in defaults.items()}
    write_image(folder / "chart.png", chart)
    shutil.copy(random_isp.__file__, folder)
    job = {"data": {"charts": "chart.png"}, "isp": {"python": "random_isp:render", "parameters": spans}}
    (folder / "job.yaml").write_text(json.dumps(job | {"limits": limits, "budget": 24, "seed": seed}))
    result = isptune.run(folder / "job.yaml", folder / "run")
    said = {effect["kind"] for effect in result.metrics["side_effects"]}
    found = findings(render(unseen, defaults), render(unseen, result.params))
    ships = bool(result.metrics["ship"])
    moved = {name: round(value, 2) for name, value in result.params.items() if value != defaults[name]}
    return Outcome(
        feasible and not all(line["pass"] and _met_at_the_start(line) for line in result.metrics["limits"]),
        ships,
        [name for name in found if ships and not said & SAID_AS[name]],
        f"{list(limits)} by {moved} of {list(defaults)}: {result.metrics['status']} {sorted(said)}",
    )


def _met_at_the_start(line: dict) -> bool:
    return line["default"] >= line["min"] if line["max"] is None else line["default"] <= line["max"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 200), metavar=("FIRST", "END"))
    counts: Counter[str] = Counter()
    for seed in range(*parser.parse_args().seeds):
        with tempfile.TemporaryDirectory() as folder:
            outcome = trial(seed, Path(folder))
        print(seed, outcome, flush=True)
        kind = "feasible" if outcome.feasible else "other"
        counts.update({kind: 1, f"{kind} shipped": outcome.ships, "harm unsaid": bool(outcome.unsaid)})
    print(dict(counts))


if __name__ == "__main__":
    main()
