"""What libcamera does with its tuning files, which the files themselves do not say."""

from isptune.tuning_files.document import Document


def is_libcamera(document: Document) -> bool:
    """Its files hold a list of `algorithms`. Raspberry Pi's first format had `rpi.` blocks at the top."""
    return any(
        group.address[:1] == ("rpi",) or group.address == ("algorithms", 0)
        for group in document.syntax.groups
    )
