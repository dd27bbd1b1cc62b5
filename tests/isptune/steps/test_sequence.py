import shutil

import pytest


@pytest.mark.parametrize("name", ["details/notes.txt", "crops/a.png", "pending/a.txt", "best.yaml"])
def test_a_folder_with_the_users_own_files_in_the_way_is_refused(toy, name):
    own = toy.out / name
    own.parent.mkdir(parents=True)
    own.write_text("mine")
    for _ in range(2):
        assert f"{name.partition('/')[0]}: " in toy.error()
    assert own.read_text() == "mine"
    assert not toy.calls()


def test_a_folder_of_other_files_and_one_that_dvc_pulled_are_taken(toy):
    toy.out = toy.folder
    metrics, calls = toy.tune(budget=2), toy.calls()
    for hidden in toy.out.glob(".*"):
        hidden.unlink()
    shutil.rmtree(toy.out / "crops")
    assert (toy.tune(budget=2), toy.calls()) == (metrics, calls)


def test_a_missing_gpu_is_found_before_any_render(toy, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    assert "job.yaml: unet.device: " in toy.error(renders=3, unet={"device": "cuda"})
    assert not toy.calls()
