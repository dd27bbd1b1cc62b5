"""What libcamera does with its tuning files, which the files themselves do not say."""

from pathlib import Path
from typing import Any

from isptune.config.yamlfile import read_yaml
from isptune.tuning_files.document import Document


def is_libcamera(document: Document) -> bool:
    """Its files hold a list of `algorithms`. Raspberry Pi's first format had `rpi.` blocks at the top."""
    return any(
        group.address[:1] == ("rpi",) or group.address == ("algorithms", 0)
        for group in document.syntax.groups
    )


def known_keys(document: Document) -> dict[str, dict[str, Any]]:
    """By path, the keys of a parameter that libcamera fixes: its range, and its default if it has one."""
    return read_yaml(Path(__file__).with_name("presets") / "libcamera.yaml") if is_libcamera(document) else {}
