"""A developer's profile tuned to a camera's JPEGs, against RawTherapee's own auto-matched tone curve.

python benchmarks/camera_jpeg.py FOLDER_OF_RAW_FILES [--program darktable] [--seed 0] [--pictures FILE.png]

Each scene is left out in turn. The job is the one that `isptune draft` writes. The scores do not go through
isptune's alignment: the program develops the camera's own file, and the part of its picture that the JPEG
shows is averaged down to the JPEG, whose pixels are not touched.
"""

import argparse
import io
import os
import shutil
import subprocess
import tempfile
import time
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


def develop(raw, profile, jpeg, folder):
    program = "darktable" if profile.suffix == ".xmp" else "rawtherapee"
    command = yaml.safe_load(developer_job(program, None, "."))["isp"]["command"]
    paths = {"config": profile, "input": raw.absolute(), "output": folder / "out.tif"}
    paths["output"].unlink(missing_ok=True)
    subprocess.run([fill(word, paths) for word in command], cwd=folder, check=True, capture_output=True)
    picture, (height, width) = read_image(folder / "out.tif"), jpeg.shape[:2]
    corners = np.array([[0, 0], [width, height]]) - 0.5
    ends = project(find_homography(jpeg, picture).homography, corners) + 0.5
    (left, top), (right, bottom) = np.rint(ends).astype(int).clip(0)
    return cv2.resize(picture[top:bottom, left:right], (width, height), interpolation=cv2.INTER_AREA)


def tune(program, others, folder, seed):
    """The tuned profile, and the run's wall seconds, CPU seconds and megabytes."""
    (folder / "photos").mkdir()
    for raw in others:
        shutil.copy(raw, folder / "photos")
    job, run = folder / "job.yaml", folder / "run"
    subprocess.run(
        ["isptune", "draft", program, "--data", folder / "photos", "--out", job],
        check=True,
        capture_output=True,
    )
    job.write_text(yaml_text(read_yaml(job) | {"seed": seed}))
    began, before = time.perf_counter(), sum(os.times()[2:4])
    subprocess.run(["isptune", "tune", job, "--out", run], check=True, capture_output=True)
    size = sum(path.stat().st_size for path in run.rglob("*")) / 1e6
    return run / "tuned" / DEVELOPERS[program].file, (
        time.perf_counter() - began,
        sum(os.times()[2:4]) - before,
        size,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--program", choices=DEVELOPERS, default="rawtherapee")
    parser.add_argument("--only", nargs="+", metavar="STEM", help="leave out only these")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--pictures", type=Path, help="rows of auto-matched, tuned and JPEG; the profiles go beside it"
    )
    args = parser.parse_args()
    raws, rows, pictures = sorted(args.folder.iterdir()), [], []
    print("| Left out | Auto-matched | Tuned | Wall s | CPU s | MB |\n|---|---|---|---|---|---|")
    for raw in (raw for raw in raws if raw.stem in (args.only or [raw.stem])):
        jpeg = np.asarray(PIL.Image.open(io.BytesIO(embedded_jpeg(raw)))) / np.float32(255)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "auto.pp3").write_text(AUTO_MATCHED)
            tuned, cost = tune(args.program, [other for other in raws if other != raw], folder, args.seed)
            if args.pictures:
                shutil.copy(tuned, args.pictures.with_name(f"{raw.stem}{tuned.suffix}"))
            shown = [develop(raw, profile, jpeg, folder) for profile in (folder / "auto.pp3", tuned)]
        rows.append([*(deltaE_ciede2000(rgb2lab(each), rgb2lab(jpeg)).mean() for each in shown), *cost])
        pictures.append(np.hstack([*shown, jpeg]))
        print("| {} | {:.2f} | {:.2f} | {:.0f} | {:.0f} | {:.0f} |".format(raw.stem, *rows[-1]), flush=True)
    print("| Mean | {:.2f} | {:.2f} | {:.0f} | {:.0f} | {:.0f} |".format(*np.mean(rows, axis=0)))
    if args.pictures:
        write_image(args.pictures, np.vstack(pictures), bits=8)


if __name__ == "__main__":
    main()
