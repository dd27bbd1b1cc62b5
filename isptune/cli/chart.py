"""`isptune chart`: the pictures that a monitor shows to the camera, and a page to print."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from isptune.errors import IsptuneError

SMALLEST, LARGEST = (640, 360), 8192
MOST_SCREENS = 4


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d{1,5})[xX](\d{1,5})", text)):
        raise ArgumentTypeError(f"{text!r} is not WIDTHxHEIGHT, such as 1920x1080")
    width, height = int(match[1]), int(match[2])
    if width < SMALLEST[0] or height < SMALLEST[1] or max(width, height) > LARGEST:
        raise ArgumentTypeError(f"{text} is outside {SMALLEST[0]}x{SMALLEST[1]} to {LARGEST}x{LARGEST}")
    return width, height


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--size",
        type=_size,
        action="append",
        metavar="WxH",
        help="the monitor's native resolution (default: 1920x1080); give it once for each screen",
    )
    parser.add_argument("--seed", type=int, default=0, help="draws other charts (default: 0)")
    parser.add_argument(
        "--simulate",
        type=int,
        choices=(50, 150, 180),
        help="also write DIR/captures, as a simulated camera with this field of view would take them",
    )


def run(args: Namespace) -> None:
    sizes = args.size or [(1920, 1080)]
    if args.seed < 0 or len(sizes) > MOST_SCREENS:
        raise IsptuneError(f"--seed is 0 or more, and there are at most {MOST_SCREENS} screens")
    if args.simulate and (len(sizes) > 2 or len(set(sizes)) > 1):
        raise IsptuneError("--simulate: the simulated rig has one screen, or two of one size")
    if args.simulate and any((args.out / "captures").glob("*")):
        raise IsptuneError(f"{args.out / 'captures'}: holds files that --simulate could replace; move them")

    from isptune.chart.page import write_page
    from isptune.chart.session import new_session, write_session, write_simulated_captures

    session = new_session(sizes, args.seed)
    count = write_session(session, args.out)
    print(f"{args.out}: {count} pictures for a monitor. Capture each full screen, then `isptune calibrate`.")
    write_page(page := args.out / "print" / "page.png")
    print(f"{page}: a page to print on matte paper, for `isptune measure` and `data.charts`.")
    if args.simulate:
        from isptune.chart.rig import Rig

        rig = Rig(args.simulate, len(sizes), (sizes[0][0] // 4 * 2, sizes[0][0] // 6 * 2), sizes[0])
        write_simulated_captures(session, rig, args.out / "captures")
        print(f"{args.out / 'captures'}: simulated captures")
