"""Command-line options that `serve`, `worker`, `run` and `fetch` have in common."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from isptune.errors import IsptuneError
from isptune.flows.workspace.clone import Clone
from isptune.flows.workspace.overrides import check_names, combine, overridden, read_params


def require_linux(command: str) -> None:
    if sys.platform != "linux":
        raise IsptuneError(
            f"`isptune {command}` needs Linux; here, use `dvc repro` or `isptune run --server`"
        )


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"write KEY=VALUE, as in budget=50, not {text!r}")
    return key, value


def add_server(
    parser: ArgumentParser, meaning: str = "a Prefect server other than this workspace's own"
) -> None:
    parser.add_argument(
        "--server", metavar="URL", help=f"{meaning}; its credential is PREFECT_API_AUTH_STRING"
    )
    parser.add_argument("--prefix", metavar="NAME", help="goes before the names of pools and deployments")


def add_choices(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--experiment",
        action="append",
        default=[],
        metavar="NAME",
        help="run only this entry; may be repeated",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=_pair,
        metavar="KEY=VALUE",
        help="override a key of the experiments for this run alone; may be repeated",
    )


def check_choices(clone: Clone, args: Namespace) -> None:
    """Find mistakes before anything is started."""
    params = read_params(clone.root)
    check_names(params, args.experiment)
    overridden(params, args.experiment, combine(args.set))
