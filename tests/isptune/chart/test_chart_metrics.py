from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import pytest
from skimage.metrics import structural_similarity

from isptune.capture import Capture, Sample
from isptune.chart.display import adapt
from isptune.chart.regions import filled, inscribed
from isptune.cli import main
from isptune.color import delta_e2000, linear_to_lab, linear_to_srgb
from isptune.config.yamlfile import read_yaml, yaml_text
from isptune.datasets.monitor import ChartCaptures
from isptune.errors import IsptuneError
from isptune.io.files import read_json
from isptune.objectives.chart import fsim, teeth
from isptune.objectives.objective import metric

NAMES = ("detail", "color_accuracy", "zipper", "moire")


@pytest.fixture(scope="module")
def sample():
    return ChartCaptures().items()[0].load()


def score(name, sample, image, **options):
    return metric(name, [sample], options).score([np.float32(image)])


@pytest.mark.parametrize("name", NAMES)
def test_the_target_scores_zero(sample, name):
    assert score(name, sample, sample.target) == pytest.approx(
        0, abs=0 if name in ("zipper", "moire") else 1e-3
    )


def zipped(image, amount):
    """Every other pixel along an edge takes after the pixel across it, as in bilinear demosaicing."""
    odd = np.indices(image.shape[:2]).sum(0)[..., None] % 2
    return image + amount * odd * (np.roll(image, 1, 0) + np.roll(image, 1, 1) - 2 * image) / 2


def fringed(image, amount):
    waves = np.sin(np.arange(image.shape[1]) / 3)[:, None] * (1, 0, -1)
    return image + 0.1 * amount * waves


def blurred(image, amount):
    return cv2.GaussianBlur(image, (0, 0), 0.4 + amount)


def tinted(image, amount):
    return image * (1 - 0.2 * amount, 1, 1)


@pytest.mark.parametrize(("name", "spoil"), list(zip(NAMES, (blurred, tinted, zipped, fringed), strict=True)))
def test_a_score_rises_steadily_with_its_artefact(sample, name, spoil):
    scores = [score(name, sample, spoil(sample.target, amount)) for amount in (0.2, 0.4, 0.6, 0.8, 1)]
    assert all(later > earlier for earlier, later in pairwise([0, *scores]))


def test_white_balance_is_not_moire_and_blur_is_not_zipper(sample):
    assert score("moire", sample, sample.target * (1.1, 1, 0.85)) == 0
    assert score("zipper", sample, blurred(sample.target, 1)) < 0.05 * score(
        "zipper", sample, zipped(sample.target, 1)
    )


def test_a_tooth_is_found_in_every_direction_and_a_straight_edge_is_not():
    tooth = np.array([[0.2, 0.1, 0.2], [0.9, 0.3, 0.8], [0.9, 0.9, 0.9]])
    for turns in range(4):
        assert (
            teeth(np.rot90(tooth, turns)).item()
            == teeth(1 - np.rot90(tooth, turns)).item()
            == pytest.approx(0.5)
        )
    assert teeth(np.array([[0.0] * 3, [1] * 3, [1] * 3])).item() == 0


def test_detail_is_the_papers_mean_of_ssim_and_fsim(sample):
    left, top, width, height = sample.labels["detail"][0]
    image = blurred(sample.target, 1)
    pair = [each[top : top + height, left : left + width] for each in (image, sample.target)]
    ssim = structural_similarity(
        *pair, data_range=1, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
    )
    assert score("detail", sample, image) == pytest.approx(1 - (ssim * fsim(*pair) ** 0.5) ** 0.5, abs=1e-4)


def test_colour_accuracy_averages_linear_light_and_counts_the_black_region(sample):
    image = sample.target.copy()
    area, inside = filled(sample.labels["patches"][-1]["outline"])
    image[area][:, ::2] = linear_to_srgb(np.array(0.1))
    mean = 0.1 * inside[:, ::2].sum() / inside.sum()
    error = delta_e2000(linear_to_lab(np.full(3, mean)), np.zeros(3))
    assert score("color_accuracy", sample, image) == pytest.approx(error / 41**0.25, rel=1e-3)
    assert score("color_accuracy", sample, image, norm=1) == pytest.approx(error / 41, rel=1e-2)


def test_adaptation_matches_lindblooms_matrix_for_d50():
    published = [
        [3.1338561, -1.6168667, -0.4906146],
        [-0.9787684, 1.9161415, 0.0334540],
        [0.0719453, -0.2289914, 1.4052427],
    ]
    assert pytest.approx(np.array(published), abs=1e-5) == adapt(np.eye(3), np.array([0.96422, 1, 0.82521])).T


def test_the_inscribed_box_is_the_largest():
    region = np.zeros((40, 60), bool)
    region[5:35, 10:20] = region[20:30, 5:55] = True
    assert inscribed(region) == [5, 20, 50, 10]
    assert inscribed(region & False) is None


def test_a_photo_has_no_regions():
    photo = np.zeros((8, 8, 3), np.float32)
    with pytest.raises(IsptuneError, match=r"cat has no 'wedges' regions.*`chart` dataset"):
        metric("zipper", [Sample(Capture(photo), photo, name="cat")], {})


def test_the_example_improves_the_held_out_chart(tmp_path):
    job = read_yaml(Path(__file__).parents[3] / "examples" / "chart.yaml") | {"budget": 30}
    (tmp_path / "job.yaml").write_text(yaml_text(job))
    main(["tune", str(tmp_path / "job.yaml"), "--out", str(tmp_path / "out")])
    scores = read_json(tmp_path / "out" / "metrics.json")
    assert scores["held_out"] == "scenes" and scores["simulated"]
    assert scores["tuned"]["psnr"] > scores["default"]["psnr"] + 1
    assert scores["tuned"]["detail"] < scores["default"]["detail"]
    assert set(NAMES) <= set(scores["tuned"])
