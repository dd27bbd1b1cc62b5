"""Draw the manual's pictures from the results of its commands, which must be in runs/."""

import json
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import skimage.data
from PIL import Image, ImageDraw

import isptune
from isptune.chart.regions import KINDS
from isptune.config.detection import DetectorOptions
from isptune.config.yamlfile import read_yaml
from isptune.datasets.charts import Charts
from isptune.datasets.labelled import LowLight
from isptune.detection.detector import detector
from isptune.isps.raw import RawIsp, develop

HERE = Path(__file__).parent
RUNS = HERE.parents[1] / "runs"


def strip(name, run, picture, titles, box=None):
    """The layers of one of a report's pictures, side by side."""
    layers = [Image.open(RUNS / run / "details" / "pictures" / f"{picture}-{key}.png") for key in titles]
    layers = [layer.crop(box) for layer in layers]
    height = 9.6 / len(layers) * layers[0].height / layers[0].width
    figure, axes = plt.subplots(1, len(layers), figsize=(9.7, height + 0.4), layout="constrained")
    for axis, layer, title in zip(axes, layers, titles.values(), strict=True):
        axis.imshow(layer)
        axis.set_title(f"{title} (simulated)")
        axis.axis("off")
    figure.savefig(HERE / name, dpi=110, pil_kwargs={"quality": 92, "subsampling": 0})


def regions():
    halves = [item.load() for item in Charts(simulate={}).items()[:2]]
    picture = Image.open(RUNS / "first" / "details" / "pictures" / "0-tuned.png")
    for half, color in zip(halves, ("blue", "red"), strict=True):
        for region in (region for kind in KINDS for region in half.labels.get(kind, [])):
            ImageDraw.Draw(picture).polygon([*map(tuple, region["outline"])], outline=color, width=2)
    picture.resize((900, 540)).save(HERE / "spec-regions.jpg", quality=90, subsampling=0)


def sheet():
    """The input of a trial, kept by an ISP that only copies it."""
    with tempfile.TemporaryDirectory() as folder:
        script = 'cp "$0" "$1"; [ "$2" = 0 ] || cp "$0" sheet.png'
        isp = {"command": ["sh", "-c", script, "{input}", "{output}", "{moved}"], "whole_frames": False}
        isp["parameters"] = {"moved": {"range": [0, 9], "type": "int", "default": 0}}
        (job := Path(folder, "job.yaml")).write_text(
            json.dumps({"data": {"samples": "srgb"}, "isp": isp, "budget": 3})
        )
        isptune.run(job, Path(folder, "run"))
        Image.open(Path(folder, "sheet.png")).save(HERE / "sheet.jpg", quality=90)


def gain_table():
    table = pd.read_csv(RUNS / "gain-table" / "details" / "table.csv", index_col="iso")
    registers = table[["raw_nr_shot", "raw_nr_read", "raw_nr_radius", "chroma_nr_coarse"]]
    axis = registers.plot(logx=True, marker="o", figsize=(6, 3), xlabel="ISO (simulated)", ylabel="Code")
    axis.set_xticks(table.index, table.index)
    axis.figure.savefig(HERE / "gain-table.png", dpi=110, bbox_inches="tight")


def detection():
    """A photo that the run never saw, at the job's exposure, with what the detector is sure of."""
    light = LowLight(**read_yaml(RUNS.parent / "examples" / "detection.yaml")["data"]["yolo"]["simulate"])
    capture = light.capture(light.scene(skimage.data.coffee() / 255), "coffee")
    tuned = RawIsp().render(capture, read_yaml(RUNS / "detection" / "best.yaml"))
    model = detector(DetectorOptions(size="frame", precision="float32"))
    figure, axes = plt.subplots(1, 2, figsize=(9.7, 3.6), layout="constrained")
    for axis, picture, title in zip(axes, (develop(capture), tuned), ("Before", "After"), strict=True):
        axis.imshow(picture.clip(0, 1))
        for box, kind, confidence in zip(*model(picture), strict=True):
            if confidence > 0.7:
                axis.add_patch(plt.Rectangle(box[:2], *box[2:], fill=False, color="yellow"))
                axis.text(*box[:2] + 3, f"{model.names[kind]} {confidence:.2f}", color="yellow", va="top")
        axis.set_title(f"{title} (simulated)")
        axis.axis("off")
    figure.savefig(HERE / "detection.jpg", dpi=110, pil_kwargs={"quality": 92, "subsampling": 0})


if __name__ == "__main__":
    three = {"default": "Default", "tuned": "Tuned", "target": "Target"}
    two = {"default": "Before", "tuned": "After"}
    strip("before-after.jpg", "pairs", 0, two, (60, 40, 400, 270))
    strip("quick-start.jpg", "first", "preview-0", two, (0, 0, 540, 360))
    strip("spec-result.jpg", "spec", 0, two, (150, 110, 450, 290))
    strip("pairs.jpg", "pairs", 2, three)
    strip("next-sensor.jpg", "next", 1, three | {"default": "Earlier values", "tuned": "5 trials"})
    strip("look.jpg", "look", 1, three)
    strip("live.jpg", "live", 0, two, (150, 110, 450, 290))
    strip("shading.jpg", "shading", 0, two)
    sheet()
    gain_table()
    detection()
    regions()
    Image.open(RUNS / "calibration" / "chart-train" / "regions.jpg").save(HERE / "monitor.jpg", quality=90)
