import pytest

from isptune import digest
from isptune.isps.identity import Identity
from isptune.isps.options import IspOptions
from isptune.steps.sequence import STEPS


def notices(monkeypatch, value, edited):
    first, real = value(), digest.digest_file
    monkeypatch.setattr(digest, "digest_file", lambda path: path == digest.PACKAGE / edited or real(path))
    return value() != first


@pytest.mark.parametrize(
    ("step", "edited", "noticed"),
    [
        ("train", "config/training.py", True),
        ("refine", "config/parameter.py", True),
        ("refine", "job/tuning.py", True),
        ("refine", "config/metaisp.py", False),
        ("render", "objectives/__init__.py", False),
        ("refine", "report/__init__.py", False),
    ],
)
def test_a_step_depends_on_the_code_that_it_uses(monkeypatch, step, edited, noticed):
    assert notices(monkeypatch, lambda: digest.digest_code([STEPS[step]]), edited) == noticed


@pytest.mark.parametrize(("edited", "noticed"), [("color.py", True), ("bayer.py", True), ("space.py", False)])
def test_a_builtin_isp_is_all_the_code_that_it_imports(monkeypatch, tmp_path, edited, noticed):
    assert (
        notices(monkeypatch, Identity(IspOptions(builtin="raw"), tmp_path / "note").value, edited) == noticed
    )
