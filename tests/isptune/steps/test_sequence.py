import shutil

import pytest

from isptune.config.yamlfile import read_section
from isptune.digest import digest_file
from isptune.job.tuning import Job
from isptune.steps.inputs import step_inputs
from isptune.steps.job_checks import check_job
from isptune.steps.run import Run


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
    assert toy.tune(budget=2) == metrics
    assert len(toy.calls()) <= len(calls) + 2  # Two known settings show that the ISP is as it was.


def test_a_missing_gpu_is_found_before_any_render(toy, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    assert "job.yaml: unet.device: " in toy.error(renders=3, unet={"device": "cuda"})
    assert not toy.calls()


def test_a_damaged_working_file_is_made_again(toy):
    metrics = toy.tune(budget=3)
    for path in [
        *toy.out.glob(".*.json"),
        toy.out / "crops/test.zarr/zarr.json",
        toy.out / "evaluation.json",
    ]:
        path.write_bytes(b"")
    assert toy.tune(budget=3) == metrics


def test_a_key_that_no_step_knows_of_reruns_them_all(toy):
    class Later(Job):
        invented: int = 0

    def inputs(**keys):
        run = Run(read_section(Later, toy.job(renders=2, **keys)), toy.out, "job.yaml")
        return step_inputs(run, check_job(run), digest_file)

    def changed(**keys):
        return {step for step, value in inputs(**keys).items() if value != before[step]}

    before = inputs()
    assert changed(invented=1) == {"crop", "render", "train", "optimize", "refine", "evaluate"}
    assert changed(budget=99) == {"refine", "evaluate"}
    assert changed(isp={"python": "toy:render", "workers": 2}) == set()
