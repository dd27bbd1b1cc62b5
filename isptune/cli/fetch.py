"""`isptune fetch RUN`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from isptune.flows.arguments import add_server
from isptune.flows.site import Site


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="RUN", help="the run's name or id")
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new folder for it, in place of this clone")
    add_server(parser)


def run(args: Namespace) -> None:
    site = Site.here(args.prefix)
    address = site.join(args.server)

    from isptune.flows.client import fetch, find, talking

    with talking(address) as client:
        folder = fetch(site, find(client, args.name), args.out and args.out.absolute())
    print(f"Its dvc.lock and outputs are now in {folder}")
