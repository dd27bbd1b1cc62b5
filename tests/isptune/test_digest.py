import pytest

from isptune import digest


def notices(monkeypatch, value, edited):
    first, real = value(), digest._own_digests
    monkeypatch.setattr(
        digest, "_own_digests", lambda path: [] if path == digest.PACKAGE / edited else real(path)
    )
    return value() != first


@pytest.mark.parametrize(
    ("step", "edited", "noticed"),
    [
        ("train", "config/training.py", True),
        ("refine", "config/parameter.py", True),
        ("refine", "job/tuning.py", True),
        ("refine", "metaisp/options.py", False),
        ("refine", "objectives/lpips.py", False),
        ("refine", "report/__init__.py", False),
    ],
)
def test_a_step_depends_on_the_code_that_it_uses(monkeypatch, step, edited, noticed):
    assert notices(monkeypatch, lambda: digest.digest_code([f"isptune.steps.{step}"]), edited) == noticed
