"""Errors that users read."""

import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class IsptuneError(ValueError):
    """Bad input. The message is one line that names the file, the key and the cause."""


class TrialError(IsptuneError):
    """The ISP gave no usable image for one setting."""


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Start the message of an error inside the block with the file, line or key that it concerns."""
    try:
        yield
    except IsptuneError as error:
        raise IsptuneError(f"{subject}: {error}") from None


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not one of `known`, and which was probably meant."""
    names = {option.casefold(): option for option in known}
    if close := get_close_matches(str(name).casefold(), names, n=1):
        return f"unknown {kind} {name!r}; did you mean {names[close[0]]!r}?"
    return f"unknown {kind} {name!r}; expected one of: {', '.join(names.values())}"


def described(error: BaseException) -> str:
    """An exception in a user's code, as one line with its place."""
    cause = " ".join(str(error).split())
    if isinstance(error, SyntaxError):
        return f"SyntaxError: {cause}"
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {cause} ({place.filename}, line {place.lineno})"


def out_of_memory(error: BaseException) -> bool:
    """PyTorch and OpenCV do not raise MemoryError."""
    signs = ("can't allocate memory", "out of memory", "insufficient memory", "bad_alloc")
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)


def check_version(path: object, found: int, known: int) -> None:
    """Refuse a stored format from a later release."""
    if found > known:
        raise IsptuneError(f"{path}: format version {found} needs a newer isptune")


@contextmanager
def plain_errors() -> Iterator[None]:
    """End a program with one line in place of a traceback, where the cause is not a bug."""
    try:
        yield
    except (IsptuneError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("Interrupted. Run the same command to resume.", file=sys.stderr)
        sys.exit(130)
    except Exception as error:
        if not out_of_memory(error):
            raise
        sys.exit(
            "error: out of memory. Free some, or use fewer or smaller crops, frames or batches; "
            "then run the same command to resume"
        )
