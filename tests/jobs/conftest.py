import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from .bench import Bench


class SameProcess(ThreadPoolExecutor):
    """Stands in for loky's pool, so that a test's own functions can be the ISP, and no job starts Python."""

    def __init__(self, workers, **_):
        super().__init__(workers)

    def shutdown(self, **_):
        super().shutdown()


@pytest.fixture
def same_process(monkeypatch):
    monkeypatch.setattr("loky.ProcessPoolExecutor", SameProcess)


@pytest.fixture
def bench(tmp_path, monkeypatch, same_process):
    bench = Bench(tmp_path)
    monkeypatch.setitem(sys.modules, "the_bench", bench)
    (tmp_path / "box.py").write_text(
        "import sys\nrender = lambda x, p: sys.modules['the_bench'].call(x, p)\n"
    )
    return bench
