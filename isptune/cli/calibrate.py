"""`isptune calibrate`: captures of the chart and its patterns to a per-pixel target."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_layout(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--layout",
        type=Path,
        metavar="FILE",
        help="YAML with what a bare mosaic does not say: pattern, black, ...",
    )


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("chart", type=Path, metavar="CHART", help="the folder that `isptune chart` wrote")
    parser.add_argument(
        "captures", type=Path, metavar="CAPTURES", help="a folder with a capture of each picture"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    add_layout(parser)
    parser.add_argument(
        "--colors", type=Path, metavar="FILE", help="the chart's colors.csv, with measured XYZ"
    )
    parser.add_argument(
        "--keep-shading",
        action="store_true",
        help="leave the lens's vignetting in the target, for an ISP that does not correct it",
    )


def run(args: Namespace) -> None:
    from isptune.chart.calibration import calibrate
    from isptune.config.yamlfile import read_section
    from isptune.io.rawfile import RawLayout

    layout = args.layout and read_section(RawLayout, args.layout)
    index = calibrate(args.chart, args.captures, args.out, layout, args.colors, args.keep_shading)
    print(f"{args.out}: the map covers {sum(index['coverage']):.0%} of the sensor")
    for shot in index["shots"]:
        print(f"{args.out / shot['name']}: target, mask and {len(shot['labels']['patches'])} patches")
