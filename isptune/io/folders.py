"""The pictures in a folder, as a camera or a capture program leaves them."""

import re
from pathlib import Path

from isptune.errors import IsptuneError
from isptune.io.images import IMAGE_SUFFIXES
from isptune.io.rawfile import is_raw_file


def _counting(path: Path) -> list[int | str]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name.casefold())]


def pictures_in(folder: Path) -> list[Path]:
    """Image and RAW files, with frame9 before frame10. Of a RAW + JPEG pair, only the RAW file."""
    if not folder.is_dir():
        raise IsptuneError(f"{folder}: no such folder")
    files = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
    raws = [path for path in files if is_raw_file(path)]
    stems = {path.stem for path in raws}
    images = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES and path.stem not in stems]
    return sorted(raws + images, key=_counting)


def pictures_at(path: Path) -> list[Path]:
    """One file, or the pictures in a folder, which has to hold some."""
    if not path.exists():
        raise IsptuneError(f"{path}: no such file or folder")
    if not (paths := pictures_in(path) if path.is_dir() else [path]):
        inner = [own.name for own in sorted(path.iterdir()) if own.is_dir() and pictures_in(own)]
        advice = f"; name one of its subfolders, such as {inner[0]}" if inner else ""
        raise IsptuneError(f"{path}: there are no pictures or RAW files in this folder{advice}")
    return paths
