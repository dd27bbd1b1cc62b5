"""A spec of colour and SNR, tuned on one of Infinite-ISP's captures and checked on the other two.

python -m benchmarks.real_scenes DATA [--isps raw rawtherapee] [--seed 0] [--budget 80] [--pictures FOLDER]
"""

import argparse
import json
import tempfile
from pathlib import Path

import cv2
import numpy as np
from skimage.color import rgb2lab

import isptune
from benchmarks.trials import rawtherapee
from isptune.datasets.charts import Charts
from isptune.io.images import write_image
from isptune.isps.base import Isp
from isptune.isps.raw import RawIsp
from isptune.space import Space

LAYOUT = {"pattern": "GRBG", "width": 2592, "height": 1536, "bits": 8, "black": 12.5}
GRASS = {"Outdoor1": np.s_[900:1300, 300:900], "Outdoor2": np.s_[40:440, 950:1550]}
"""Grass in the first, and leaves in the second."""


class RawTherapee(Isp):
    """The sensor has no colour profile, so the channel mixer gets the range of a colour matrix."""

    parameters = rawtherapee.PARAMETERS | {
        name: rawtherapee.PARAMETERS[name]
        | {"range": [700, 2000] if name in ("red_red", "blue_blue") else [-900, 300]}
        for name in ("red_red", "red_green", "green_red", "green_blue", "blue_green", "blue_blue")
    }

    def render(self, capture, params):
        return rawtherapee.develop(capture, params)


ISPS = {
    "raw": (RawIsp(), {"builtin": "raw"}, {"snr": {"min": 38.5}, "color_accuracy": {"max": 6}}),
    "rawtherapee": (
        RawTherapee(),
        {"python": "benchmarks.real_scenes:RawTherapee", "noisy": False},
        {"snr": {"min": 38.5}, "color_accuracy": {"max": 8}},
    ),
}


def compared(before: np.ndarray, after: np.ndarray, grass: tuple[slice, slice]) -> str:
    """The detail of the grass and of its fainter half, further black or white pixels, the tones' shift."""
    old, new = (rgb2lab(each)[..., 0] for each in (before, after))
    detail = [
        cv2.blur((each - cv2.GaussianBlur(each, (0, 0), 1.5))[grass] ** 2, (15, 15)) for each in (old, new)
    ]
    faint = detail[0] < np.median(detail[0])
    kept = [f"{(detail[1][part].sum() / detail[0][part].sum()) ** 0.5:.0%}" for part in (..., faint)]
    lost = [np.mean((rgb.max(2) > 0.995) | (light < 1)) for rgb, light in ((before, old), (after, new))]
    blank = [np.mean((light > 99) | (light < 1)) for light in (old, new)]
    exposed = np.median((new + 16) / (old + 16)) * (old + 16) - 16
    tones = [tone for tone in range(10) if np.mean(old // 10 == tone) > 0.002]
    shift = max(abs(np.median((new - exposed.clip(0, 100))[old // 10 == tone])) for tone in tones)
    return f"{' | '.join(kept)} | {blank[1] - blank[0]:+.2%} | {lost[1] - lost[0]:+.2%} | {shift:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--isps", nargs="+", choices=ISPS, default=list(ISPS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--budget", type=int, default=80)
    parser.add_argument("--pictures", type=Path)
    args = parser.parse_args()
    files = {path.stem.partition("_")[0]: path.resolve() for path in args.data.glob("raw/infinite-isp/*.raw")}
    for name in args.isps:
        isp, section, limits = ISPS[name]
        job = {"data": {"charts": {"file": str(files["Indoor1"]), "raw": LAYOUT}}, "isp": section}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "job.yaml")
            path.write_text(json.dumps(job | {"limits": limits, "budget": args.budget, "seed": args.seed}))
            result = isptune.run(path, Path(folder, "run"))
        defaults = Space(isp.parameters).defaults
        print(name, result.verdict, result.metrics["limits"], sep="\n")
        print({key: value for key, value in result.params.items() if value != defaults[key]})
        for scene, grass in GRASS.items():
            capture = Charts(file=files[scene], raw=LAYOUT).previews()[0].load().capture
            pair = [isp.render(capture, params).clip(0, 1) for params in (defaults, result.params)]
            print(f"| {name} | {scene} | {compared(*pair, grass)} |", flush=True)
            if args.pictures:
                rows = (
                    np.hstack([each[::3, ::3][:, :600] for each in pair]),
                    np.hstack([each[grass] for each in pair]),
                )
                write_image(args.pictures / f"{name}-{scene}.png", np.vstack(rows), bits=8)


if __name__ == "__main__":
    main()
