import numpy as np
import pytest

from isptune.datasets.burst import Burst
from isptune.datasets.samples import photos
from isptune.errors import IsptuneError
from isptune.io.images import write_image
from isptune.io.rawfile import write_capture
from isptune.isps.raw import develop
from isptune.sensor import simulate_raw, simulate_srgb


@pytest.fixture(scope="module")
def scene():
    return photos()["astronaut"]()[100:301, 100:331]


def shoot(folder, scenes, raw):
    rng = np.random.default_rng(0)
    for number, scene in enumerate(scenes, 1):
        if raw:
            write_capture(folder / f"frame{number}.dng", simulate_raw(scene, 1600, rng))
        else:
            write_image(folder / f"frame{number}.png", simulate_srgb(scene, 1600, rng))


@pytest.mark.parametrize("raw", [False, True])
def test_the_mean_is_cleaner_than_a_frame_and_what_moved_is_masked(tmp_path, scene, raw):
    scenes = [scene.copy() for _ in range(12)]
    scenes[0][20:40, 20:40] = 0.1
    scenes[7][30:70, 100:150] *= 0.8
    shoot(tmp_path / "desk", scenes, raw)
    (item,) = Burst(folder=tmp_path).items()
    assert (item.scene, item.files[1].stem) == ("desk", "frame2")
    sample = item.load()
    assert not sample.mask[20:40, 20:40].any() and sample.mask[30:70, 100:150].mean() < 0.1
    assert sample.mask[100:].mean() > 0.99
    frame = develop(sample.capture) if raw else sample.capture.image
    before, after = (np.square(each - scene)[sample.mask].mean() for each in (frame, sample.target))
    assert after < before / 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [(lambda x: np.roll(x, 6, 1), "moved"), (lambda x: x * 0.7, "brightness"), (lambda x: x[:-9], "size")],
)
def test_a_frame_that_does_not_belong_is_named(tmp_path, scene, change, cause):
    shoot(tmp_path, [scene, scene, change(scene), scene, scene, scene], raw=False)
    with pytest.raises(IsptuneError, match=rf"frame3\.png: .*{cause}"):
        Burst(folder=tmp_path).items()[0].load()


def test_too_few_frames_are_refused(tmp_path, scene):
    with pytest.raises(IsptuneError, match="no frames"):
        Burst(folder=tmp_path).items()
    shoot(tmp_path, [scene] * 2, raw=False)
    with pytest.raises(IsptuneError, match="holds 2 frames"):
        Burst(folder=tmp_path).items()
