"""Jobs on photos, with an ISP that a test defines and whose calls it sees."""

import json
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data

import isptune

SIDE = 160

GAIN = {"gain": {"range": [0.5, 2], "default": 1}}

EXTRA = GAIN | {"extra": {"range": [0, 1], "default": 0}}


@cache
def photos(side=SIDE):
    folder = Path(skimage.data.__file__).parent
    pictures = (
        cv2.imread(str(folder / name)) for name in ("astronaut.png", "coffee.png", "chelsea.png", "ihc.png")
    )
    return [
        cv2.resize(p[..., ::-1], (side, side), interpolation=cv2.INTER_AREA) / np.float32(255)
        for p in pictures
    ]


def gain(image, params):
    return params["gain"] * image


def noisy(render, sigma=0.01, flicker=0.0, seed=0):
    rng = np.random.default_rng(seed)
    return lambda x, p: render(
        x * (1 + rng.normal(0, flicker)) + sigma * rng.standard_normal(x.shape, "f4"), p
    )


def grainy(image):
    return image + np.random.default_rng(0).normal(0, 0.02, image.shape)


def late(frames):
    queue = []

    def render(image, params):
        queue.append(params)
        return gain(image, queue[max(len(queue) - 1 - frames, 0)])

    return render


def span(low, high, default):
    return {"range": [low, high], "default": default}


def blur(image, sigma):
    return cv2.GaussianBlur(np.float32(image), (0, 0), sigma + 1e-3)


def save(path, image):
    codes = np.rint(image.clip(0, 1) * 65535).astype("u2")
    cv2.imwrite(str(path), codes[..., ::-1], [cv2.IMWRITE_PNG_COMPRESSION, 0])


def load(path):
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED)[..., ::-1] / np.float32(65535)


def psnr(image, target):
    return float(-10 * np.log10(np.mean((image.clip(0, 1) - target) ** 2)))


class Bench:
    """Two scenes to tune on and two held out. `calls` has each call's setting, and `inputs` its image."""

    def __init__(self, folder):
        self.folder, self.out = folder, folder / "run"
        self.calls, self.inputs = [], []

    def call(self, image, params):
        self.calls.append(params)
        self.inputs.append(None if image is None else (image.shape[:2], hash(image.tobytes())))
        return self.render(0.7 * photos()[0] if image is None else image, params)

    def pairs(self, wanted=lambda x: 1.2 * x, given=lambda x: 0.7 * x, live=False, train=2, side=SIDE):
        """`wanted` makes a target from an input."""
        rows = ["target"] if live else ["input,target,split"]
        for n, photo in enumerate(photos(side)[: 1 if live else 4]):
            save(self.folder / f"in{n}.png", given(photo))
            save(self.folder / f"target{n}.png", wanted(given(photo)))
            rows.append(
                "target0.png" if live else f"in{n}.png,target{n}.png,{'test' if n >= train else 'train'}"
            )
        (self.folder / "pairs.csv").write_text("\n".join(rows))

    def job(self, render, parameters=GAIN, budget=8, data=(), keys=(), **isp):
        self.render = render
        isp = {"python": "box:render", "parameters": parameters, **isp}
        job = {"data": {"manifest": "pairs.csv", **dict(data)}, "isp": isp, "budget": budget, **dict(keys)}
        (self.folder / "job.yaml").write_text(json.dumps(job))
        return self.folder / "job.yaml"

    def tune(self, *args, **keys):
        """The best setting. The held-out PSNR of the default and of it are left in `psnr`."""
        self.result = isptune.run(self.job(*args, **keys), self.out)
        self.evaluation = json.loads((self.out / "evaluation.json").read_text())
        self.psnr = [self.result.metrics[side].get("psnr") for side in ("default", "tuned")]
        self.notes = " ".join(self.evaluation["notes"])
        return self.result.params

    def refusal(self, *args, **keys):
        with pytest.raises(isptune.IsptuneError) as stop:
            self.tune(*args, **keys)
        return str(stop.value)

    def rendered(self, start=0, stop=None):
        """Each call's setting and input, in a form that can be counted."""
        settings = (json.dumps(params, sort_keys=True) for params in self.calls[start:stop])
        return list(zip(settings, self.inputs[start:stop], strict=True))

    def calls_of_trials(self):
        """How many different images the ISP got for each trial's setting."""
        rows = self.result.trials[list(self.calls[0])].to_dict("records")
        calls = list(zip(self.calls, self.inputs, strict=True))
        return [len({image for params, image in calls if params == pytest.approx(row)}) for row in rows]
