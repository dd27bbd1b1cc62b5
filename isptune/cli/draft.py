"""`isptune draft`: a job to edit, from a tuning file or for a known ISP."""

import argparse
import sys
from pathlib import Path

from isptune.errors import IsptuneError
from isptune.io.files import write_text
from isptune.placeholders import fill

KNOWN = {"rawtherapee": "rawtherapee.pp3"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        metavar="TUNING_FILE",
        help=f"a JSON, YAML, INI or XML file, or: {', '.join(KNOWN)}",
    )
    parser.add_argument("--out", type=Path, metavar="JOB", help="where to write the job (default: print)")
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        help="a folder of captures of charts, or of RAW files with their JPEGs",
    )


def _from(folder: Path, path: Path) -> str:
    """A path as a job in `folder` names it: relative if it lies inside."""
    folder, path = folder.absolute(), path.absolute()
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


def _create(files: dict[Path, str]) -> None:
    for path, text in files.items():
        if path.is_dir() or (path.exists() and path.read_bytes() != text.encode()):
            raise IsptuneError(f"{path}: already exists; draft into another place, or delete it first")
    for path, text in files.items():
        write_text(path, text)


def _dataset(folder: Path) -> str:
    """A photographer's RAW files come with the camera's JPEGs. Any other captures are of charts."""
    from isptune.datasets.camera_jpeg import has_jpeg
    from isptune.io.folders import pictures_in

    return "camera_jpeg" if any(map(has_jpeg, pictures_in(folder))) else "charts"


def run(args: argparse.Namespace) -> None:
    from isptune.tuning_files.document import read_document
    from isptune.tuning_files.draft import PRESETS, draft, quoted
    from isptune.tuning_files.libcamera import is_libcamera

    job = args.out or Path("job.yaml")
    if args.data and not args.data.is_dir():
        raise IsptuneError(f"{args.data}: no such folder")
    files, folder = {}, args.data and _from(job.parent, args.data)
    if (name := str(args.source).lower()) in KNOWN and not args.source.is_file():
        files[job.with_name(KNOWN[name])] = (PRESETS / KNOWN[name]).read_text(encoding="utf-8")
        photos = quoted(folder) if folder else "photos    # EDIT: a folder of RAW files from one camera"
        text = fill((PRESETS / f"{name}.yaml").read_text(encoding="utf-8"), {"photos": photos})
        summary = f"It starts from {job.with_name(KNOWN[name])}."
    else:
        document = read_document(args.source)
        data = ("charts" if is_libcamera(document) else _dataset(args.data), folder) if folder else None
        text, summary = draft(document, _from(job.parent, args.source), job.name, data)
    _create(files | ({job: text} if args.out else {}))
    if not args.out:
        sys.stdout.buffer.write(text.encode())
    print(summary + " Complete the lines marked EDIT." * ("EDIT:" in text), file=sys.stderr)
