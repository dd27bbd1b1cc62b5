import base64
import csv
import shutil

import h5py
import numpy as np
import pytest
import scipy.io
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from isptune.bayer import mosaic
from isptune.config.base import parse
from isptune.datasets.sidd import Sidd
from isptune.datasets.sidd_shots import block_shots, read_metadata, shot_of
from isptune.errors import IsptuneError
from isptune.io.images import write_image

S6, IP = "0001_001_S6_00100_00060_3200_L", "0030_002_IP_01600_02000_5500_N"
EDITIONS = {
    "small": "Data/{instance}/{role}_{kind}_010.{suffix}",
    "medium": "SIDD_Medium/Data/{instance}/{number}_{role}_{kind}_010.{suffix}",
    "full": "{instance}/{number}_{role}_{kind}/{number}_{role}_{kind}_010.{suffix}",
}
ORANGE = np.tile(np.float32([0.25, 0.25, 0.05]), (24, 32, 1))
"""Once the planted gains of 2, 1 and 1.25 are applied."""


def items(folder, **options):
    return parse(Sidd, {"folder": folder, **options}, "job").items()


def write_edition(folder, edition="medium", spell=str):
    def path(instance, role, kind, suffix):
        name = EDITIONS[edition].format(
            instance=instance, number=instance[:4], role=role, kind=kind, suffix=suffix
        )
        (folder / spell(name)).parent.mkdir(parents=True, exist_ok=True)
        return folder / spell(name)

    for instance, pattern in ((S6, "GRBG"), (IP, "RGGB")):
        for role, level in (("NOISY", 0.2), ("GT", 0.6)):
            write_image(path(instance, role, "SRGB", "PNG"), np.full((24, 32, 3), level, np.float32), bits=8)
            plane = mosaic(ORANGE, pattern)
            plane[0, 0] = np.nan
            with h5py.File(path(instance, role, "RAW", "MAT"), "w", userblock_size=512) as file:
                file["x"] = plane.T
        tags = np.array(
            [(33422, [*map("RGB".index, pattern)]), (51041, [1e-3, 1e-6])], [("ID", "O"), ("Value", "O")]
        )
        nested = {"SubIFDs": np.array([{"Width": 1}, {"UnknownTags": tags}], object)}
        metadata = {"AsShotNeutral": [0.5, 1, 0.8], "DigitalCamera": {"ExposureTime": 0.5}, **nested}
        scipy.io.savemat(path(instance, "METADATA", "RAW", "MAT"), {"metadata": metadata}, appendmat=False)


@pytest.mark.parametrize("spell", [str, str.lower])
@pytest.mark.parametrize("edition", EDITIONS)
def test_every_edition_in_both_kinds(tmp_path, edition, spell):
    write_edition(tmp_path, edition, spell)
    found = items(tmp_path)
    assert [(item.name, item.scene, item.columns["iso"]) for item in found] == [
        (f"{S6}/010", "001", 100),
        (f"{IP}/010", "002", 1600),
    ]
    sample = found[0].load()
    assert (sample.capture.image.mean(), sample.target.mean()) == pytest.approx((0.2, 0.6))
    sample = items(tmp_path, kind="RAW")[0].load()
    info = sample.capture.raw
    assert (info.pattern, info.gains, info.noise, info.exposure) == ("GRBG", (2, 1, 1.25), (1e-3, 1e-6), 0.5)
    assert sample.capture.image.shape == (24, 32) and np.isfinite(sample.capture.image).all()
    red, green, blue = sample.target[12, 16]
    assert red > green > blue


def test_the_real_metadata_file(shared):
    info = read_metadata(shared / "sidd-metadata" / "0001_METADATA_RAW_010.MAT", shot_of(IP))
    assert (info.pattern, info.orientation) == ("GRBG", 3)
    assert info.noise == pytest.approx((0.000479, 0), abs=1e-6)
    assert info.gains == pytest.approx((1.809, 1, 2.065), abs=1e-3)
    np.testing.assert_allclose(np.reshape(info.matrix, (3, 3)).sum(axis=1), 1)


def test_filters_on_the_real_folder(shared):
    assert len(items(shared / "sidd")) == 120
    assert len({item.scene for item in items(shared / "sidd")}) == 6
    papers = items(shared / "sidd", camera="ip", lighting="N", iso={"min": 201})
    assert {item.name.partition("/")[0] for item in papers} == {"0031_001_IP_01600_02000_3200_N"}
    assert len(items(shared / "sidd", iso=[10000, 6400], per_instance=1)) == 4
    folders = sorted((shared / "sidd" / "Data").iterdir())
    assert [shot_of(folder.name)[:4] for folder in folders] == [shot[:4] for shot in block_shots(40)[:30]]


@pytest.mark.parametrize(
    ("damage", "options", "cause"),
    [
        (lambda gt: gt.unlink(), {}, "0001_NOISY_SRGB_010.PNG: unpaired: its GT file is missing"),
        (lambda gt: gt.write_text("?"), {}, "0001_GT_SRGB_010.PNG: cannot be read"),
        (lambda gt: write_image(gt, ORANGE[:8]), {}, "mismatched sizes: it is 32x24, but .* is 32x8"),
        (lambda gt: shutil.copy(gt, gt.with_name("GT_SRGB_010.PNG")), {}, "second copy"),
        (lambda gt: shutil.rmtree(gt.parents[1]), {}, "holds no SIDD pairs"),
        (lambda gt: None, {"camera": "G4"}, "no instance passes"),
    ],
)
def test_mistakes_are_caught_while_listing(tmp_path, damage, options, cause):
    write_edition(tmp_path)
    damage(next(tmp_path.rglob("0001_GT_SRGB_010.PNG")))
    with pytest.raises(IsptuneError, match=cause):
        items(tmp_path, **options)


@pytest.fixture
def blocks(tmp_path):
    rng, arrays = np.random.default_rng(0), {}
    for role in ("ValidationNoisy", "ValidationGt", "BenchmarkNoisy"):
        arrays[f"{role}BlocksSrgb"] = rng.integers(0, 256, (40, 2, 12, 16, 3), dtype=np.uint8)
        arrays[f"{role}BlocksRaw"] = rng.random((40, 2, 12, 16), np.float32)
    for name, array in arrays.items():
        scipy.io.savemat(tmp_path / f"{name}.mat", {name: array})
    return arrays


def test_validation_blocks(tmp_path, blocks):
    found = items(tmp_path)
    assert len(found) == 80 and len({item.scene for item in found}) == 8
    np.testing.assert_allclose(
        found[3].load().target, blocks["ValidationGtBlocksSrgb"][1, 1] / 255, atol=1e-7
    )
    capture = items(tmp_path, kind="raw", camera="GP")[0].load().capture
    assert (capture.raw.pattern, capture.raw.iso) == ("BGGR", 10000)
    np.testing.assert_array_equal(capture.image, blocks["ValidationNoisyBlocksRaw"][1, 0])


def benchmarked(toy, blocks, kind, picture):
    """The job that tunes on the validation blocks, with an ISP that gives `picture` for the input `x`."""
    (toy.folder / "box.py").write_text(f"render = lambda x, p: {picture}")
    data = {"sidd": {"folder": str(blocks), "kind": kind.lower(), "camera": "GP"}}
    isp = {"python": "box:render", "whole_frames": True}
    return {"isp": isp, "data": data, "budget": 1, "sidd_benchmark": str(blocks)}


@pytest.mark.parametrize(("kind", "white"), [("Srgb", 255), ("Raw", 1)])
def test_the_benchmark_scores_and_submits_what_the_isp_gave(toy, tmp_path, blocks, kind, white):
    scores = toy.tune(**benchmarked(toy, tmp_path, kind, "1 - x"))["sidd_benchmark"]
    noisy, clean, hidden = (
        np.concatenate(blocks[f"{role}Blocks{kind}"])
        for role in ("ValidationNoisy", "ValidationGt", "BenchmarkNoisy")
    )
    pairs = list(zip(clean, white - noisy, strict=True))
    wang = {
        "gaussian_weights": True,
        "use_sample_covariance": False,
        "channel_axis": 2 if white == 255 else None,
    }
    assert scores["psnr"] == pytest.approx(
        np.mean([peak_signal_noise_ratio(*p, data_range=white) for p in pairs])
    )
    ssim = np.mean([structural_similarity(*pair, data_range=white, **wang) for pair in pairs])
    assert scores["ssim"] == pytest.approx(ssim, abs=1e-5)
    with (toy.out / "details" / f"Submit{kind}.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["ID"] for row in rows] == [*map(str, range(80))]
    assert b"".join(base64.b64decode(row["BLOCK"]) for row in rows) == (white - hidden).tobytes()


def test_the_benchmark_refuses_a_wrong_folder_and_a_developed_mosaic(toy, tmp_path, blocks):
    (toy.folder / "empty").mkdir()
    assert "holds neither" in toy.error(sidd_benchmark="empty")
    (toy.folder / "box.py").write_text("import numpy as np\nrender = lambda x, p: np.dstack([x, x, x / 2])")
    mosaics = {"samples": {"photos": ["coffee"]}, "crop": 16, "crops": 2}
    error = toy.error({"python": "box:render"}, data=mosaics, budget=1, sidd_benchmark=str(tmp_path))
    assert "returned a colour image" in error
