"""`isptune draft`: a job to edit, from a tuning file or for a known ISP."""

import argparse
import json
import sys
from pathlib import Path

from isptune.errors import IsptuneError
from isptune.io.files import write_text

PRESETS = Path(__file__).parent.parent / "tuning_files" / "presets"
"""For each known ISP, a job NAME.yaml and the tuning file that it names."""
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
        "--data", type=Path, metavar="DIR", help="a folder of RAW files, whose camera JPEGs are the targets"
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
    from isptune.tuning_files.document import read_document
    from isptune.tuning_files.draft import draft

    job = args.out or Path("job.yaml")
    files = {}
    if (name := str(args.source).lower()) in KNOWN and not args.source.is_file():
        files[job.with_name(KNOWN[name])] = (PRESETS / KNOWN[name]).read_text(encoding="utf-8")
        text = (PRESETS / f"{name}.yaml").read_text(encoding="utf-8")
        summary = f"It starts from {job.with_name(KNOWN[name])}."
    else:
        text, summary = draft(read_document(args.source), _from(job.parent, args.source), job.name)
    if args.data:
        if not args.data.is_dir():
            raise IsptuneError(f"{args.data}: no such folder")
        before, _, after = text.partition("\ndata:\n")
        folder = json.dumps(_from(job.parent, args.data), ensure_ascii=False)
        text = f"{before}\ndata:\n  camera_jpeg: {folder}\n" + after.partition("\n")[2]
    _create(files | ({job: text} if args.out else {}))
    if not args.out:
        sys.stdout.buffer.write(text.encode())
    print(summary + " Complete the lines marked EDIT." * ("EDIT:" in text), file=sys.stderr)
