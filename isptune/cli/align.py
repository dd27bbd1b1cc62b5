"""`isptune align`: warp a picture onto another camera's picture of the same scene."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from isptune.config.alignment import AlignOptions
from isptune.config.base import parse
from isptune.errors import IsptuneError

OUTPUTS = ("aligned.png", "aligned.exr", "mask.png", "fit.jpg", "flow.npy")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("reference", type=Path, metavar="REFERENCE", help="the picture whose grid is kept")
    parser.add_argument("image", type=Path, metavar="IMAGE", help="the picture that is warped")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help=f"for {', '.join(OUTPUTS)}")
    parser.add_argument("--flow", choices=("variational", "raft", "none"), help="the dense step")
    parser.add_argument("--weights", metavar="FILE", help="a checkpoint for RAFT")
    parser.add_argument(
        "--megapixels", type=float, help="the size at which matches are searched (default: 0.8)"
    )
    parser.add_argument(
        "--min-kept", type=float, metavar="SHARE", help="refuse a pair below this (default: 0.3)"
    )


def run(args: Namespace) -> None:
    given = {key: value for key in AlignOptions.model_fields if (value := getattr(args, key)) is not None}
    options = parse(AlignOptions, given, "")
    for path in args.reference, args.image:
        if path.resolve() in [(args.out / name).resolve() for name in OUTPUTS]:
            raise IsptuneError(f"{path}: the result would replace it; choose another --out")

    from isptune.alignment.files import align_files

    kept = align_files(args.reference, args.image, [args.out / name for name in OUTPUTS], options)
    print(f"{args.out}: {kept:.0%} of the reference's pixels can be trusted; look at fit.jpg")
