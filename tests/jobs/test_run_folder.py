"""What a run's folder may hold, and what happens when its files are lost."""

import shutil

import pytest

pytestmark = pytest.mark.usefixtures("same_process")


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
        shutil.rmtree(hidden) if hidden.is_dir() else hidden.unlink()
    shutil.rmtree(toy.out / "crops")  # DVC deletes a stage's outputs before it runs it.
    assert toy.tune(budget=2) == metrics
    assert len(toy.calls()) <= len(calls) + 2  # Two known settings show that the ISP is as it was.


def test_a_damaged_working_file_is_made_again(toy):
    metrics = toy.tune(budget=3)
    for path in [*toy.out.glob(".*.json"), *toy.out.rglob("zarr.json"), toy.out / "evaluation.json"]:
        path.write_bytes(b"")
    assert toy.tune(budget=3) == metrics


def test_a_key_that_changes_no_picture_leaves_the_trials_as_they_are(toy):
    toy.tune(budget=4)
    trials, calls = toy.trials(), toy.calls()
    toy.tune({"python": "toy:render", "workers": 2}, budget=4)
    assert toy.trials() == trials and len(toy.calls()) <= len(calls) + 2
