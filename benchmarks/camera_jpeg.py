"""A developer's profile tuned to a camera's JPEGs, against RawTherapee's own auto-matched tone curve.

python benchmarks/camera_jpeg.py FOLDER_OF_RAW_FILES --out DIR [--program darktable] [--seeds 0 1 2]

Each scene is left out in turn, and `isptune match` runs on the others. A further seed runs its job again in
the same folder, where the renders of equal settings are at hand. The scores do not go through isptune's
alignment: the program develops the camera's own file, and the part of its picture that the JPEG shows is
averaged down to the JPEG, whose pixels are not touched.
"""

import argparse
import io
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import yaml
from skimage.color import deltaE_ciede2000, rgb2lab

from isptune.alignment.geometry import project
from isptune.alignment.homography import find_homography
from isptune.config.yamlfile import read_yaml, yaml_text
from isptune.io.images import read_image, write_image
from isptune.io.libraw import embedded_jpeg
from isptune.job.developers import DEVELOPERS, developer_job
from isptune.placeholders import fill

AUTO_MATCHED = "[Exposure]\nHistogramMatching=true\n[HLRecovery]\nEnabled=true\nMethod=Blend\n"


def camera_picture(raw):
    return np.asarray(PIL.Image.open(io.BytesIO(embedded_jpeg(raw)))) / np.float32(255)


@cache
def develop(program, raw, profile):
    """The program's picture of a camera file, on the pixels of its JPEG. `profile` is the file's text."""
    command = yaml.safe_load(developer_job(program, None, "."))["isp"]["command"]
    with tempfile.TemporaryDirectory() as folder:
        config, output = Path(folder, DEVELOPERS[program].file), Path(folder, "out.tif")
        config.write_text(profile)
        words = [fill(word, {"config": config, "input": raw, "output": output}) for word in command]
        subprocess.run(words, cwd=folder, check=True, capture_output=True)
        picture, jpeg = read_image(output), camera_picture(raw)
    corners = np.array([[0, 0], jpeg.shape[1::-1]]) - 0.5
    ends = project(find_homography(jpeg, picture).homography, corners) + 0.5
    (left, top), (right, bottom) = np.rint(ends).astype(int).clip(0)
    return cv2.resize(picture[top:bottom, left:right], jpeg.shape[1::-1], interpolation=cv2.INTER_AREA)


def isptune(*words):
    """The command's CPU seconds."""
    before = sum(os.times()[2:4])
    subprocess.run(["isptune", *words], check=True, capture_output=True)
    return sum(os.times()[2:4]) - before


def profiles(program, others, folder, seeds):
    """For each seed, the text of the shipped file and the CPU seconds."""
    photos, job, run = folder / "photos", folder / "job.yaml", folder / "run"
    photos.mkdir(parents=True, exist_ok=True)
    for raw in others:
        if not (photos / raw.name).exists():
            (photos / raw.name).symlink_to(raw)
    for seed in seeds:
        if seed:
            (again := job.with_name("again.yaml")).write_text(yaml_text(read_yaml(job) | {"seed": seed}))
        words = ("tune", again, "--out", run) if seed else ("match", program, photos, "--out", folder)
        seconds = isptune(*words)
        yield (run / "tuned" / DEVELOPERS[program].file).read_text(), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="for the runs, and pictures of each scene")
    parser.add_argument("--program", choices=DEVELOPERS, default="rawtherapee")
    parser.add_argument("--only", nargs="+", metavar="STEM", help="leave out only these")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="0 comes before any other")
    args = parser.parse_args()
    raws, rows = sorted(args.folder.resolve().iterdir()), []
    print("| Left out | Seed | Auto-matched | Tuned | CPU s |\n|---|---|---|---|---|")
    for raw in (raw for raw in raws if raw.stem in (args.only or [raw.stem])):
        folder, jpeg = args.out / f"{args.program}-{raw.stem}", camera_picture(raw)
        tuned = profiles(args.program, [other for other in raws if other != raw], folder, args.seeds)
        for seed, (profile, seconds) in zip(args.seeds, tuned, strict=True):
            shown = [develop("rawtherapee", raw, AUTO_MATCHED), develop(args.program, raw, profile)]
            rows.append([deltaE_ciede2000(rgb2lab(each), rgb2lab(jpeg)).mean() for each in shown])
            print(
                f"| {raw.stem} | {seed} | {rows[-1][0]:.2f} | {rows[-1][1]:.2f} | {seconds:.0f} |", flush=True
            )
        write_image(folder.with_suffix(".png"), np.hstack([*shown, jpeg]), bits=8)
    print("| Mean | | {:.2f} | {:.2f} | |".format(*np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
