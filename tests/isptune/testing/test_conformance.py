"""Every entry of each table passes the checks that users can run on their own parts."""

import json
import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import isptune
from isptune.datasets import DATASETS
from isptune.datasets.charts import Charts
from isptune.datasets.samples import Samples
from isptune.export import FORMATS
from isptune.io.images import write_image
from isptune.io.rawfile import write_capture
from isptune.isps import BUILTIN
from isptune.isps.raw import develop
from isptune.metaisp.sources import SOURCES
from isptune.objectives import METRICS
from isptune.objectives.traits import TraitReader
from isptune.registry import resolve
from isptune.testing import check_dataset, check_format, check_isp, check_metric, check_source
from isptune.testing.isp import photo

pytestmark = pytest.mark.xdist_group("conformance")


@cache
def mosaic():
    return Samples(kind="raw").items()[0].load().capture


@pytest.mark.parametrize("name", BUILTIN)
def test_isps(name):
    if name.startswith("bm3d"):
        pytest.importorskip("bm3d")
    check_isp(resolve(BUILTIN[name]), mosaic() if name == "raw" else None)


@pytest.mark.parametrize("name", FORMATS)
def test_export_formats(name):
    check_format(resolve(FORMATS[name]))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name in ("clean", "burst/a", "burst/b"):
        (folder / name).mkdir(parents=True)
        for n in range(8 if "burst" in name else 2):
            write_capture(folder / name / f"{n}.dng", mosaic())
    for n in range(2):
        write_image(folder / f"{n}.png", photo(64 + n))
    write_image(folder / "flat.png", np.full((256, 256, 3), 0.6, np.float32))
    (folder / "pairs.csv").write_text("input,target\n0.png,0.png\n1.png,1.png")
    pictures = [{"id": n, "file_name": f"{n}.png"} for n in range(2)]
    boxes = [{"image_id": n, "category_id": 1, "bbox": [1, 1, 9, 9]} for n in range(2)]
    labels = {"images": pictures, "categories": [{"id": 1, "name": "person"}], "annotations": boxes}
    (folder / "coco.json").write_text(json.dumps(labels))
    return folder


def dataset(name, files, shared):
    tiny = {"simulate": {"iso": 100, "light": 1, "max_side": 160}}
    options = {
        "add_noise": {"folder": files / "clean", "iso": 6400, "noise": {6400: [1e-3, 1e-5]}},
        "burst": files / "burst",
        "camera_jpeg": shared / "camera-jpeg",
        "charts": {"simulate": True},
        "coco": {"annotations": files / "coco.json"},
        "colorchecker": {"file": shared / "colorchecker/whole/canon-eos5d-miii.jpg"},
        "manifest": files / "pairs.csv",
        "mot": {"folder": shared / "tracking", "limit": 4, "clean": True, **tiny},
        "planted": {"builtin": "raw", "setting": {"gamma": 200}},
        "sidd": shared / "sidd",
        "yolo": {"folder": shared / "detection", **tiny},
    }
    return resolve(DATASETS[name]).model_validate(options.get(name, {}))


@pytest.mark.parametrize("name", DATASETS)
def test_datasets(name, files, shared):
    check_dataset(dataset(name, files, shared))


@pytest.mark.parametrize("name", ["simulated", "camera_jpeg"])
def test_sources(name, shared):
    """The other layouts are checked beside the files that their own tests write."""
    check_source(resolve(SOURCES[name]).model_validate(shared / "camera-jpeg" if "jpeg" in name else {}))


@cache
def rendered(name, files, shared):
    items = dataset(name, files, shared).items()
    samples = [item.load() for item in items[: None if name == "charts" else 2 if name != "chart" else 1]]
    frames = cache(develop)
    return samples, [sample.cut(frames(sample.capture)) for sample in samples]


@pytest.mark.parametrize("name", METRICS)
def test_metrics(name, files, shared):
    module = METRICS[name].partition(":")[0].rpartition(".")[2]
    if name == "lpips":
        helper = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "alexnet.py"))
        check_metric(name, options={"weights": helper["alexnet_weights"]()})
    elif module in ("pixels", "ssim", "delta_e"):
        check_metric(name)
    elif name == "reference":
        samples, images = rendered("charts", files, shared)
        check_metric(name, samples, images, {"pictures": [TraitReader(samples[:1])(images[:1]).model_dump()]})
    elif module == "shading":
        samples = [item.load() for item in Charts(file=files / "flat.png").items()]
        check_metric(name, samples, [sample.cut(sample.capture.image) for sample in samples])
    elif module in ("detection", "tracking"):
        check_metric(name, *rendered("mot", files, shared), options={"size": "frame"})
    else:
        check_metric(name, *rendered("chart" if module == "chart" else "charts", files, shared))


class Spoils(isptune.Isp):
    parameters = {"gain": {"range": [0.5, 2]}}

    def render(self, capture, params):
        return np.multiply(capture.image, params["gain"], out=capture.image)


class Measures(Spoils):
    def render(self, capture, params):
        return capture.image * params["gain"] / capture.image.mean()


class Backwards(isptune.Metric):
    def scores(self, images):
        return np.array([image.std() for image in images])

    def loss(self, score):
        return 1 - score


@pytest.mark.parametrize(
    ("check", "part", "cause"),
    [
        (check_isp, Spoils, "changed its capture"),
        (check_isp, Measures, "whole_frames"),
        (check_metric, Backwards, "higher_is_better"),
        (check_format, lambda tuning: str(tuning.rows[0]), "does not reach the text"),
    ],
)
def test_a_faulty_part_fails(check, part, cause):
    with pytest.raises(AssertionError, match=cause):
        check(part)


def test_a_plain_function_passes():
    check_metric(lambda image, target: image - target)
