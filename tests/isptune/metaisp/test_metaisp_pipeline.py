import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from skimage.metrics import peak_signal_noise_ratio as psnr

from isptune.bayer import mosaic
from isptune.capture import Capture, RawInfo
from isptune.config.base import parse
from isptune.config.yamlfile import read_yaml
from isptune.datasets.samples import photos
from isptune.datasets.store import Store, write_store
from isptune.digest import digest_file
from isptune.errors import IsptuneError
from isptune.io.files import read_json
from isptune.io.images import write_image
from isptune.io.rawfile import write_capture
from isptune.metaisp import MODEL, PRETRAINED, evaluate
from isptune.metaisp.aligned import Patches, open_part
from isptune.metaisp.baseline import apply, fit_mappings
from isptune.metaisp.fit import finetune, pretrain, untrained
from isptune.metaisp.inputs import stage_inputs
from isptune.metaisp.model import Model
from isptune.metaisp.options import MetaIspOptions
from isptune.metaisp.prepare import align, centre_crop, patch_grid

SETTINGS = {
    "data": {"manifest": "shots.csv"},
    "patch": 32,
    "thumbnail": 32,
    "pretrain": {"epochs": 1, "steps": 10, "batch": 4},
    "finetune": {"epochs": 2, "steps": 25, "batch": 4},
}
TINTS = {"red": (1, 0.7, 0.6), "blue": (0.6, 0.7, 1)}


def options_in(folder, **changes):
    return parse(MetaIspOptions, SETTINGS | changes, "params.yaml", folder)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """DNGs of odd size, and two devices' tinted pictures from a little aside. One is of another scene."""
    folder = tmp_path_factory.mktemp("metaisp")
    rows = ["input,target,device,split,set"]
    parts = {"astronaut": "train,", "tissue": "train,", "cat": "train,monitor", "hopper": "test,"}
    for name, part in parts.items():
        photo = photos()[name]()[::2, ::2]
        light = mosaic(photo[10:141, 50:183] ** 2.2, "GBRG")
        write_capture(folder / f"{name}.dng", Capture(light, RawInfo("GBRG")))
        for shift, (device, tint) in zip((4, -5), TINTS.items(), strict=True):
            seen = photos()["coins"]() if (name, device) == ("tissue", "blue") else photo
            write_image(
                folder / f"{name}-{device}.png", seen[6:146, 45 + shift : 190 + shift] * np.float32(tint)
            )
            rows.append(f"{name}.dng,{name}-{device}.png,{device},{part}")
    (folder / "shots.csv").write_text("\n".join(rows))
    for stage in (align, pretrain, finetune, evaluate.evaluate):
        stage(options_in(folder), folder / "model")
    return folder


def test_a_wrong_pair_is_listed_and_the_others_lie_on_an_rggb_grid(trained):
    (lost,) = read_json(trained / "model/evaluation.json")["left_out"]
    assert (lost["name"], lost["device"]) == ("tissue", "blue")
    assert lost["cause"]
    about = Model.load(trained / "model/model.safetensors").about
    patches = Patches(open_part(trained / "model", "train"), about.looks, about.camera, 32, 32)
    assert 40 <= len(patches) <= 48
    errors = []
    for example in patches:
        light = (example["target"].transpose(1, 2, 0) / (example["look"] @ list(TINTS.values()))) ** 2.2
        errors.append(np.abs(mosaic(light, "RGGB") - example["mosaic"][0])[example["mask"][0]].mean())
    assert np.mean(errors) < 0.01


def test_training_learns_both_looks_and_the_scores_are_of_the_model_file(trained):
    from isptune.metaisp.develop import develop

    metrics = read_json(trained / "model/metrics.json")
    for sample in open_part(trained / "model", "test"):
        device = sample.labels["device"]
        pictures = {
            look: sample.cut(develop(sample.capture, trained / "model/model.safetensors", look))
            for look in TINTS
        }
        scores = {
            look: psnr(sample.target[sample.mask], picture[sample.mask]) for look, picture in pictures.items()
        }
        assert metrics["devices"][device]["psnr"] == pytest.approx(scores.pop(device), abs=0.01)
        assert metrics["devices"][device]["psnr"] > scores.popitem()[1] + 4
    (row, _) = read_json(trained / "model/evaluation.json")["samples"]
    assert all((trained / "model" / path).is_file() for path in row["pictures"].values())


def test_fine_tuning_keeps_the_statistics_of_pre_training_unless_there_was_none(trained, tmp_path):
    def statistics(path):
        return Model.load(path).network.scene.patch_embed.proj[0][1].running_mean

    before, after = (statistics(trained / "model" / name) for name in (PRETRAINED, MODEL))
    assert before.any()
    assert torch.equal(before, after)
    shutil.copytree(trained / "model/aligned", tmp_path / "aligned")
    options = options_in(trained, pretrain=False, devices="Red", finetune={"epochs": 1, "steps": 2})
    pretrain(options, tmp_path)
    finetune(options, tmp_path)
    assert not statistics(tmp_path / PRETRAINED).any()
    assert statistics(tmp_path / MODEL).any()
    assert Model.load(tmp_path / MODEL).about.looks == ["red"]


def test_without_pre_training_the_first_network_gives_each_planted_look(trained, tmp_path):
    from isptune.metaisp.develop import render

    shutil.copytree(trained / "model/aligned", tmp_path / "aligned")
    pretrain(options_in(trained, pretrain=False), tmp_path)
    model = Model.load(tmp_path / PRETRAINED)
    assert Model.load(trained / "model" / PRETRAINED).network.guide.tables is None
    for colour in ((0.5, 0.5, 0.5), (0.8, 0.45, 0.3)):
        flat = Capture(mosaic(np.full((32, 32, 3), colour, np.float32) ** 2.2, "RGGB"), RawInfo())
        for look, tint in TINTS.items():
            assert render(model, flat, look)[16, 16] == pytest.approx(np.multiply(colour, tint), abs=0.03)
        halfway = np.multiply(colour, np.mean(list(TINTS.values()), axis=0))
        assert render(model, flat, "red,blue")[16, 16] == pytest.approx(halfway, abs=0.03)


def test_the_scene_branch_sets_the_gains_only_with_too_many_shots_to_learn_by_heart(trained, monkeypatch):
    assert not Model.load(trained / "model" / MODEL).network.steering
    monkeypatch.setattr("isptune.metaisp.fit.FEW_SHOTS", 1)
    assert untrained(options_in(trained), trained / "model").network.steering


def test_a_setting_makes_stale_only_the_stages_that_read_it(trained):
    before = stage_inputs(options_in(trained), digest_file)
    for changes, stale in (
        ({"finetune": {"epochs": 3}}, ["finetune"]),
        ({"network": "paper"}, ["pretrain"]),
        ({"align": False}, ["align_model"]),
        ({"workers": 5}, []),
    ):
        after = stage_inputs(options_in(trained, **changes), digest_file)
        assert [stage for stage in before if before[stage] != after[stage]] == stale


def test_every_device_gets_a_colour_mapping_from_a_subsample(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(evaluate, "SHOTS", 1)
    monkeypatch.setattr(evaluate, "PIXELS", 2000)
    # The first of these shots has no blue picture.
    write_store(tmp_path / "train", list(open_part(trained / "model", "train"))[::-1])
    drawn = evaluate._drawn(Store(tmp_path / "train"), list(TINTS))
    assert [drawn[device]["camera RGB"].shape for device in TINTS] == [(1, 2000, 6)] * 2


@pytest.mark.parametrize(
    ("stage", "changes", "message"),
    [
        (align, {"devices": ["rde"]}, "did you mean 'red'"),
        (align, {"patch": 256}, "does not fit into 133x131"),
        (pretrain, {"network": {"illuminant": True}}, "no device's white balance"),
    ],
)
def test_refusals_leave_the_earlier_outputs(trained, stage, changes, message):
    with pytest.raises(IsptuneError, match=message):
        stage(options_in(trained, **changes), trained / "model")
    assert len(open_part(trained / "model", "train")) == 3


def test_the_papers_crop_and_grid(tmp_path):
    (tmp_path / "datasets/metaisp").mkdir(parents=True)
    example = read_yaml(Path(__file__).parents[3] / "examples/paper-metaisp.yaml")["models"]["paper"]
    paper = parse(MetaIspOptions, example, "example", tmp_path)
    capture = Capture(np.empty((3024, 4032), np.float32), RawInfo())
    assert centre_crop(capture, paper.crop, paper.patch) == (168, 672, 2688, 2688)
    assert centre_crop(replace(capture, raw=RawInfo("BGGR")), 2688, 448) == (167, 671, 2688, 2688)
    mask = np.ones((2688, 2688), bool)
    assert len(patch_grid(mask, 448)) == 36
    mask[:448, 448:800] = False
    assert patch_grid(mask, 448)[:2] == [[0, 0], [0, 896]]


def test_the_baseline_recovers_a_planted_colour_mapping():
    def look(colors):
        return np.sin(np.pi / 2 * (0.7 * colors + 0.3 * colors[..., ::-1])) ** 2

    rng = np.random.default_rng(0)
    known, fresh = rng.random((20_000, 3), np.float32), rng.random((30, 30, 3), np.float32)
    scores = {
        kind: psnr(look(fresh), apply(m, fresh)) for kind, m in fit_mappings(known, look(known)).items()
    }
    assert scores["colour matrix"] < 32
    assert min(scores["3D table"], scores["fine 3D table"], scores["cubic polynomial"]) > 45
