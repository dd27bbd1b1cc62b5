"""A gain table tuned on clean captures with added noise, against one tuned on true pairs. All are simulated.

python benchmarks/add_noise.py [--seeds 3]

The clean files record no noise profile, so it is measured. Both tables are scored on true noisy captures of
photos that neither run saw, against the `raw` ISP's picture of the ISO 100 capture.
"""

import argparse
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import isptune
from isptune.datasets.add_noise import AddNoise
from isptune.datasets.noise_profile import noise_at
from isptune.datasets.samples import photos
from isptune.io.rawfile import write_capture
from isptune.io.tables import read_table
from isptune.isps.raw import RawIsp, develop
from isptune.sensor import PHONE, Sensor, simulate_raw

ISOS = [800, 3200]
SENSORS = {
    "phone": PHONE,
    "noisier readout": Sensor(full_well=4000, read_noise=3.5, converter_noise=0.5, black=64, white=1023),
}


def write_data(folder, scenes, sensor, rng):
    rows = ["input,target,scene,iso"]
    for name, photo in scenes.items():
        clean = simulate_raw(photo, 100, rng, sensor=sensor)
        write_capture(folder / "clean" / f"{name}.dng", replace(clean, raw=replace(clean.raw, noise=None)))
        for iso in ISOS:
            write_capture(folder / f"{name}-{iso}.dng", simulate_raw(photo, iso, rng, sensor=sensor))
            rows.append(f"{name}-{iso}.dng,clean/{name}.dng,{name},{iso}")
    (folder / "pairs.csv").write_text("\n".join(rows))


def tuned_table(folder, data, seed):
    job = {"data": data, "isp": {"builtin": "raw"}, "table": {"column": "iso", "knots": ISOS}, "seed": seed}
    (folder / "job.yaml").write_text(json.dumps(job))
    isptune.run(folder / "job.yaml", out := folder / next(iter(data)))
    rows = read_table(out / "details" / "table.csv")
    return [{name: round(row.number(name)) for name in RawIsp.parameters} for row in rows]


def psnr(table, scenes, sensor):
    rng, scores = np.random.default_rng(99), []
    for photo in scenes:
        target = develop(simulate_raw(photo, 100, rng, sensor=sensor))
        for iso, params in zip(ISOS, table or [None] * len(ISOS), strict=True):
            noisy = simulate_raw(photo, iso, rng, sensor=sensor)
            image = RawIsp().render(noisy, params) if params else develop(noisy)
            scores.append(-10 * np.log10(np.mean(np.square(image - target))))
    return np.mean(scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    scenes = {name: read() for name, read in photos().items()}
    held_out = [scenes.pop(name) for name in list(scenes)[2::3]]
    print(
        "| Sensor | Seed | Shot | Read | Default | True pairs | Added noise |\n|---|---|---|---|---|---|---|"
    )
    for label, sensor in SENSORS.items():
        for seed in range(args.seeds):
            with tempfile.TemporaryDirectory() as name:
                write_data(folder := Path(name), scenes, sensor, np.random.default_rng(seed))
                shot, read = noise_at(100, AddNoise(folder=folder / "clean", iso=ISOS).profile[0])
                rounding = 1 / 12 / (sensor.white - sensor.black) ** 2
                ratios = np.divide([shot, read - rounding], sensor.noise(100))
                sources = {"manifest": "pairs.csv"}, {"add_noise": {"folder": "clean", "iso": ISOS}}
                tables = [None, *(tuned_table(folder, data, seed) for data in sources)]
            figures = [*ratios, *(psnr(table, held_out, sensor) for table in tables)]
            print(f"| {label} | {seed} |", *(f"{figure:.2f} |" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
