"""Text files as editors and spreadsheets save them."""

from pathlib import Path
from typing import NamedTuple

from isptune.errors import IsptuneError

ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


class Text(NamedTuple):
    text: str
    """With its line endings as they are, and without a byte-order mark."""
    encoding: str
    """The codec that read it."""


def decode_file(path: Path, max_bytes: int = 100_000_000) -> Text:
    import chardet

    if not path.is_file():
        raise IsptuneError(f"{path}: no such file")
    if path.stat().st_size > max_bytes:
        raise IsptuneError(f"{path}: larger than the limit of {max_bytes:,} bytes")
    content = path.read_bytes()
    encoding = chardet.detect(content, max_bytes=max_bytes, include_encodings=ENCODINGS)["encoding"]
    try:
        return Text(content.decode(encoding or "utf-8"), encoding or "utf-8")
    except UnicodeDecodeError:
        raise IsptuneError(f"{path}: not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8") from None


def read_text(path: Path, max_bytes: int = 100_000_000) -> str:
    return decode_file(path, max_bytes).text
