"""`isptune draft`: a job to edit, from a tuning file or for a known ISP."""

import argparse
import sys
from pathlib import Path

from isptune.errors import IsptuneError
from isptune.io.files import write_text


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        metavar="TUNING_FILE",
        help="a JSON, YAML, INI or XML file, or: rawtherapee, darktable",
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


def run(args: argparse.Namespace) -> None:
    from isptune.datasets.camera_jpeg import survey
    from isptune.job.developers import DEVELOPERS, developer_job
    from isptune.tuning_files.document import read_document
    from isptune.tuning_files.draft import PRESETS, draft, quoted
    from isptune.tuning_files.libcamera import is_libcamera

    job = args.out or Path("job.yaml")
    if args.data and not args.data.is_dir():
        raise IsptuneError(f"{args.data}: no such folder")
    files, folder = {}, args.data and _from(job.parent, args.data)
    if (name := str(args.source).lower()) in DEVELOPERS and not args.source.is_file():
        start = job.with_name(DEVELOPERS[name].file)
        files[start] = (PRESETS / start.name).read_text(encoding="utf-8")
        named = quoted(folder) if folder else "photos    # EDIT: a folder of RAW files from one camera"
        text, summary = developer_job(name, args.data, named), f"It starts from {start}."
    else:
        document = read_document(args.source)
        # A photographer's RAW files come with the camera's JPEGs. Any other captures are of charts.
        photos = folder and not is_libcamera(document) and survey(args.data)
        data = ("camera_jpeg" if photos else "charts", folder) if folder else None
        text, summary = draft(document, _from(job.parent, args.source), job.name, data)
    _create(files | ({job: text} if args.out else {}))
    if not args.out:
        sys.stdout.buffer.write(text.encode())
    print(summary + " Complete the lines marked EDIT." * ("EDIT:" in text), file=sys.stderr)
