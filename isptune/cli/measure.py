"""`isptune measure`: the charts in pictures or RAW files, and their image-quality metrics."""

import json
import sys
from argparse import ArgumentParser, Namespace
from glob import glob
from pathlib import Path
from typing import Any

import numpy as np

from isptune.cli.calibrate import add_layout
from isptune.errors import IsptuneError

UNITS = {
    "mtf50": "{:.3f} cycles/pixel",
    "mtf50_centre": "{:.3f}",
    "mtf50_corners": "{:.3f}",
    "overshoot": "{:.1f} %",
    "texture": "{:.3f}",
    "snr": "{:.1f} dB",
    "visual_noise": "{:.2f}",
    "color_accuracy": "{:.2f} CIEDE2000",
    "grey_error": "{:.2f} C*ab",
    "shading": "{:.1f} %",
    "color_shading": "{:.2f} a*b*",
    "black_level": "R {0[0]:g}, Gr {0[1]:g}, Gb {0[2]:g}, B {0[3]:g}",
    "gains": "red {0[0]:.3f}, blue {0[1]:.3f}",
    "noise_profile": "shot {0[0]:.3g}, read {0[1]:.3g}",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="pictures, RAW files or folders")
    add_layout(parser)
    parser.add_argument(
        "--edition",
        choices=("after-2014", "before-2014"),
        default="after-2014",
        help="when the ColorChecker was made (default: after November 2014)",
    )
    parser.add_argument("--card", type=Path, metavar="FILE", help="the L*a*b* values of another colour card")
    parser.add_argument("--json", action="store_true", help="print a list with one object for each file")
    parser.add_argument(
        "--into", type=Path, metavar="FILE", help="write the dark frames' black level into this tuning file"
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="for --into: write a copy here instead")
    parser.add_argument(
        "--at",
        nargs="+",
        default=[],
        metavar="PATH",
        help="for --into: the black level's path, or four for R, Gr, Gb and B (default: libcamera's)",
    )
    parser.add_argument(
        "--bits",
        type=int,
        choices=range(8, 25),
        metavar="N",
        help="for --into: the depth in which the file counts (default: the sensor's; for libcamera 16)",
    )


def _text(result: dict[str, Any]) -> str:
    charts = [f"{len(result['patches'])} colour patches"] if result["patches"] else []
    if count := len(result["edges"]):
        charts.append(f"{count} slanted edge{'s' * (count > 1)}")
    lines = [f"{result['file']}: {', '.join(charts)}".removesuffix(" "), *result["notes"]]
    lines += [f"{name:<15}{unit.format(result[name])}" for name, unit in UNITS.items() if name in result]
    if "tone" in result:
        lines.append(
            f"{'tone':<15}" + ", ".join(f"{level:.1%} to {out:.3f}" for level, out in result["tone"])
        )
    return "\n  ".join(lines)


def _write_black_level(args: Namespace, results: list[dict[str, Any]]) -> None:
    from isptune.io.files import write_bytes
    from isptune.tuning_files.black_level import with_black_level
    from isptune.tuning_files.document import read_document

    if not (darks := [result for result in results if "white_level" in result]):
        raise IsptuneError("--into: none of the files is a RAW dark frame; capture one with the lens covered")
    white, path = darks[0]["white_level"], args.out or args.into
    each = np.array([np.multiply(dark["black_level"], white / dark["white_level"]) for dark in darks])
    content, lines = with_black_level(read_document(args.into), each.mean(0), white, args.at, args.bits)
    write_bytes(path.resolve(), content)
    if (apart := np.ptp(each, axis=0).max()) > 1:
        lines.append(f"this is the mean of dark frames that differ by {apart:.1f} counts")
    print("\n".join(f"{path}: {line}" for line in lines), file=sys.stderr)


def run(args: Namespace) -> None:
    from isptune.chart.cards import card_of
    from isptune.chart.measure import measure_file
    from isptune.config.yamlfile import read_section
    from isptune.io.folders import pictures_at
    from isptune.io.rawfile import RawLayout
    from isptune.objectives.chart_scores import chart_scores

    if not args.into and (args.out or args.at or args.bits):
        raise IsptuneError("--out, --at and --bits go with --into")
    layout = args.layout and read_section(RawLayout, args.layout)
    card = card_of(args.card or args.edition)
    paths: list[Path] = []
    for given in args.files:
        # Windows leaves `*.dng` for the program to expand.
        matches = [] if given.exists() else sorted(glob(str(given)))  # noqa: PTH207 - it may be absolute.
        paths += pictures_at(given) if given.is_dir() else map(Path, matches or [given])
    results, errors = [], []
    for path in paths:
        try:
            results.append(measure_file(path, layout, card, chart_scores))
        except IsptuneError as error:
            errors.append(str(error))
            results.append(
                {"file": str(path), "patches": None, "edges": [], "notes": [], "error": str(error)}
            )
        else:
            if not args.json:
                print(_text(results[-1]), flush=True)
    if args.json:
        print(json.dumps(results, indent=1))
    if errors:
        raise IsptuneError("\nerror: ".join(errors))
    if args.into:
        _write_black_level(args, results)
