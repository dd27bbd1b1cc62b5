"""`isptune develop`: a RAW file in a look that MetaISP has learned."""

import argparse
from pathlib import Path

from isptune.cli.calibrate import add_layout
from isptune.errors import IsptuneError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("raw", type=Path, metavar="RAW", help="a DNG, a camera's RAW file or a bare mosaic")
    parser.add_argument(
        "--model", type=Path, required=True, metavar="FILE", help="such as data/metaisp/model.safetensors"
    )
    parser.add_argument(
        "--look",
        metavar="NAME",
        help="a device, or a blend such as warm=0.5,vivid=0.5; a model with one look needs none",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="IMAGE", help="PNG, TIFF, JPEG, ...")
    parser.add_argument(
        "--bits", type=int, choices=(8, 16), default=16, help="for PNG and TIFF (default: 16)"
    )
    add_layout(parser)


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from isptune.config.yamlfile import read_section
    from isptune.io.images import encode_image, write_image
    from isptune.io.rawfile import RawLayout, read_capture
    from isptune.metaisp.frames import raw_info

    if not args.model.is_file():
        raise IsptuneError(f"{args.model}: no such file")
    if args.out.is_dir():
        raise IsptuneError(f"{args.out}: is a folder; name the picture to write")
    if args.out.resolve() == args.raw.resolve():
        raise IsptuneError(f"{args.out}: the picture would replace the RAW file")
    encode_image(np.zeros((2, 2, 3), np.float32), args.out.suffix, args.bits)  # Refuses an unknown format.
    layout = args.layout and read_section(RawLayout, args.layout)
    capture = read_capture(args.raw, layout)
    raw_info(capture)

    from isptune.metaisp.develop import render
    from isptune.metaisp.model import Model

    model = Model.load(args.model)
    looks = model.about.looks
    if args.look is None and len(looks) > 1:
        raise IsptuneError(f"{args.model}: choose a --look out of: {', '.join(looks)}")
    picture = render(model, capture, looks[0] if args.look is None else args.look)
    write_image(args.out, picture, args.bits)
    note = " (learned from simulated data)" if model.about.simulated else ""
    print(f"{args.out}: {picture.shape[1]}x{picture.shape[0]}, look {args.look or looks[0]}{note}")
