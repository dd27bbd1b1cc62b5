"""How well and how fast stored renders preview a setting:  python -m benchmarks.previews DIR [SEEDS]

`raw` and RawTherapee are each tuned for 100 trials. Every preview is then compared with the ISP's own render.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import httpx
import numpy as np
import psutil

import isptune
from isptune.config.yamlfile import read_yaml
from isptune.explore.explorer import Explorer
from isptune.preview.looks import LOOKS, MEASURES, SIDE_EFFECTS, Steering

EXAMPLES = Path(__file__).parents[1] / "examples"
MOVE, VISIBLE = 0.15, 1 / 255
"""A parameter moves by this share of its range. A move counts if the picture changes by this RMS."""


def tuned(folder: Path, name: str, seed: int, **data: int) -> Path:
    isp = {"builtin": "raw"}
    if name == "rawtherapee":
        isp = read_yaml(EXAMPLES / "rawtherapee.yaml")["isp"]
        isp["config"] = str(EXAMPLES / isp["config"])
        data |= {"frames": 2, "test_crops": 4}
    stem = "-".join(map(str, [name, seed, *data.values()]))
    job = folder / f"{stem}.yaml"
    job.write_text(json.dumps({"data": {"samples": {"iso": 1600}} | data, "isp": isp, "seed": seed}))
    isptune.run(job, folder / stem)
    return folder / stem


def flat(images):
    return np.concatenate([image.ravel() for image in images])


def moves(explorer, render):
    """For each visible move of one axis: the share of its change that the preview has, and if it is sure."""
    space, preview = explorer.space, explorer.preview
    best, point = flat(preview.best_images), preview.points[0]
    for axis in np.flatnonzero(~space.unordered):
        for position in point[axis] + np.array([MOVE, -MOVE]):
            params = space.decode(np.where(np.arange(len(point)) == axis, position, point))
            if 0 <= position <= 1 and not preview.stored(params):
                true, prediction = flat(render(params)), preview.predict(params)
                if (change := np.mean((true - best) ** 2)) > VISIBLE**2:
                    yield 1 - np.mean((true - flat(prediction)) ** 2) / change, prediction.sure


def looks(explorer, render):
    """For one step each way of each worded slider: how far its measure really moves, and the others."""
    preview, steering = explorer.preview, Steering(explorer.preview)
    meter = steering.meter
    for number, name in enumerate(LOOKS):
        for way, words in ((1, LOOKS[name].more), (-1, LOOKS[name].less)):
            steered = steering.steer(preview.best, {name: way})
            after = meter.read(preview.probe(render(steered.params)))
            steps = way * (after - meter.read(preview.best_probe))
            own = [number, list(MEASURES).index("colour noise")] if name == "smoothness" else number
            yield words, steps[number], np.abs(np.delete(steps, own)).max(), steered.unmet


def quality(folder: Path, name: str, seeds: int) -> None:
    found, steered = [], []
    for seed in range(seeds):
        explorer = Explorer(tuned(folder, name, seed))
        with explorer.stored.run() as run:

            def render(params, run=run, samples=explorer.samples):
                return run.rig.submit(params, samples).result().images

            found += moves(explorer, render)
            steered += looks(explorer, render)
    shares, sure = np.array(sorted(found)).T
    worst = sure[: max(len(sure) // 10, 1)]
    print(f"{name}: {len(shares)} moves, median {np.median(shares):.1%} explained")
    print(
        f"  marked unsure: {1 - sure.mean():.0%} of all, {int((worst == 0).sum())} of the worst {len(worst)}"
    )
    print("  the worst:", *(f"{share:.0%}" for share in shares[: len(worst)]))
    for words, own, others, unmet in sorted(steered, key=lambda row: row[0]):
        outcome = "follows" if others < SIDE_EFFECTS * own else "misses"
        print(f"  {words:16} own {own:+.2f} steps, others at most {others:.2f}: {outcome}", *unmet.values())


def speed(folder: Path) -> None:
    """The real command, on a sheet of 0.26 megapixels. Its CPU time is given too, for a busy machine."""
    command = ["isptune", "explore", str(tuned(folder, "raw", 0, crop=128, crops=16))]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, httpx.Client() as client:
        address, process = server.stdout.readline().split()[1], psutil.Process(server.pid)

        def ask(action, **question):
            return client.post(address.replace("/?", f"/{action}?"), json=question, timeout=60)

        client.get(address)
        ask("picture")
        cpu = sum(process.cpu_times()[:2])
        print(f"page up in {time.perf_counter() - began:.1f} s ({cpu:.1f} s of CPU)")
        waits, positions = [], np.linspace(0.2, 0.8, 40)
        for position in positions:
            began = time.perf_counter()
            values = ask("move", axis=0, position=position).json()["values"]
            ask("picture", values=values)
            waits.append(time.perf_counter() - began)
        cpu = (sum(process.cpu_times()[:2]) - cpu) / len(positions)
        print(f"a slider updates it in {1000 * np.median(waits):.0f} ms ({1000 * cpu:.0f} ms of CPU)")
        for action in ("measure", "steer", "render", "steer", "picture"):
            ask(action, values=values, looks={"warmth": 1})
        status = Path(f"/proc/{server.pid}/status").read_text()
        print(f"peak memory {int(status.split('VmHWM:')[1].split()[0]) / 1000:.0f} MB")
        server.terminate()


if __name__ == "__main__":
    (out := Path(sys.argv[1]).absolute()).mkdir(parents=True, exist_ok=True)
    for isp_name in ("raw", "rawtherapee"):
        quality(out, isp_name, int(sys.argv[2]) if sys.argv[2:] else 3)
    speed(out)
