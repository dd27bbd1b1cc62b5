import os
import shutil
from pathlib import Path

import pytest

os.environ.setdefault("DVC_NO_ANALYTICS", "1")
ROOT = Path(__file__).parent.parent


def _absent(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")


@pytest.fixture(scope="session")
def shared():
    """The folder of real images."""
    folder = Path(os.environ.get("ISPTUNE_TEST_DATA", ROOT.parent / "shared" / "data"))
    return folder if folder.is_dir() else _absent(folder)


@pytest.fixture(scope="session")
def program():
    """Find a third-party program by name."""
    return lambda name: shutil.which(name) or _absent(name)
