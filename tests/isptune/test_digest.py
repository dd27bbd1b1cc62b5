import pytest

from isptune import digest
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
        ("refine", "metaisp/options.py", False),
        ("render", "objectives/__init__.py", False),
        ("refine", "report/__init__.py", False),
    ],
)
def test_a_step_depends_on_the_code_that_it_uses(monkeypatch, step, edited, noticed):
    assert notices(monkeypatch, lambda: digest.digest_code([STEPS[step]]), edited) == noticed
