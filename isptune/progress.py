"""Progress bars: redrawn on a terminal, and a line now and then in a log."""

import sys
from typing import Any

from tqdm import tqdm


def progress(label: str, total: int, unit: str, initial: int = 0) -> Any:
    """A tqdm bar that stays hidden unless the work takes over a second."""
    terminal = sys.stderr.isatty()
    return tqdm(
        desc=label,
        total=total,
        unit=unit,
        initial=initial,
        delay=1 if terminal else 5,
        mininterval=0.1 if terminal else 10,
        bar_format=None if terminal else "{desc}: {n_fmt}/{total_fmt} [{elapsed}<{remaining}{postfix}]\n",
    )
