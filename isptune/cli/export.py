"""`isptune export`: a result as a file that the camera loads."""

import argparse
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from isptune.errors import IsptuneError, described
from isptune.export import ALIASES, FORMATS
from isptune.io.files import replacing
from isptune.registry import lookup


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="DIR", help="a result folder, or a best.yaml")
    parser.add_argument("--out", type=Path, metavar="FILE", help="where to write (default: print)")
    form = parser.add_mutually_exclusive_group()
    form.add_argument(
        "--format", help=f"{', '.join(FORMATS)} or module:name (default: by the suffix of --out, or json)"
    )
    form.add_argument(
        "--into",
        type=Path,
        metavar="FILE",
        help="update this JSON, YAML, INI or XML file, or with --out a copy",
    )
    form.add_argument(
        "--template", type=Path, metavar="FILE", help="fill the {name} placeholders of this file"
    )
    parser.add_argument(
        "--map", type=Path, metavar="FILE", help="for --into: YAML lines of `parameter: path`"
    )
    parser.add_argument(
        "--fractions", action="store_true", help="for --into: let a fraction replace an integer"
    )
    parser.add_argument("--prefix", default="isptune", help="the start of each macro in a C header")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--point", type=int, metavar="N", help="export this point of the trade-off")
    which.add_argument("--single", action="store_true", help="export one setting, not the gain table")
    parser.add_argument("--force", action="store_true", help="export a result that its verdict does not ship")


def _text(args: argparse.Namespace, tuning: Any) -> str:
    name = args.format or (args.out.suffix[1:] if args.out else "json")
    try:
        write = lookup(FORMATS, ALIASES.get(name.lower(), name), "format")
    except IsptuneError as error:
        advice = "" if ":" in name else "; for a format of your own, use --template"
        raise IsptuneError(f"{'--format' if args.format else args.out}: {error}{advice}") from None
    try:
        text = write(tuning)
    except IsptuneError:
        raise
    except Exception as error:
        raise IsptuneError(f"--format: {args.format} raised {described(error)}") from None
    if not isinstance(text, str):
        raise IsptuneError(f"--format: {args.format} must return text, not {text!r:.40}")
    return text


def _write(path: Path, content: bytes) -> None:
    """Replace a file, keeping its permissions and any link to it."""
    if path.is_dir():
        raise IsptuneError(f"{path}: is a folder; --out names a file")
    with replacing(path.resolve()) as partial:
        partial.write_bytes(content)
        if path.exists():
            shutil.copymode(path, partial)


def run(args: argparse.Namespace) -> None:
    from isptune.export.earlier import is_earlier
    from isptune.export.into import check_blend, read_map, updated
    from isptune.export.template import filled
    from isptune.export.tuning import read_tuning

    if args.map and not args.into:
        raise IsptuneError("--map goes with --into")
    if args.template and args.out and args.template.resolve() == args.out.resolve():
        raise IsptuneError(f"{args.out}: --out would overwrite the template")
    tuning = replace(read_tuning(args.result, args.point, args.single), prefix=args.prefix)
    if tuning.no_gain and not args.force:
        raise IsptuneError(f"{args.result}: {tuning.no_gain} To export it all the same, add --force.")
    notes: list[str] = []
    if args.into:
        if tuning.column and not args.force:
            check_blend(tuning, args.into)
        mapped = read_map(args.map, tuning) if args.map else {}
        content, notes = updated(tuning, args.into, mapped, args.fractions)
        notes.append(f"{args.out or args.into}: values changed: {len(notes)}")
    elif args.template:
        content, absent = filled(tuning, args.template)
        notes = [f"{args.template}: has no placeholder for: {', '.join(absent)}"] if absent else []
    else:
        content = _text(args, tuning).encode()
    in_place = args.into and args.out and args.into.resolve() == args.out.resolve()
    replaces = args.out and args.out.is_file() and not in_place
    if replaces and not is_earlier(args.out.read_bytes(), content, tuning):
        raise IsptuneError(
            f"{args.out}: holds more than an earlier export of these parameters; update its values with "
            "--into, name another file, or delete it first"
        )
    if args.out or args.into:
        _write(args.out or args.into, content)
    else:
        sys.stdout.buffer.write(content)
    if tuning.advice and tuning.advice[0].encode() not in content:  # The format has no comments.
        notes += tuning.advice
    for note in notes:
        print(note, file=sys.stderr)
