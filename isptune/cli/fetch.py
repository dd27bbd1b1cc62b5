"""`isptune fetch RUN`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from isptune.cli.server_options import add_server
from isptune.flows.service.settings import join
from isptune.flows.workspace.clone import Clone


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="RUN", help="the run's name or id")
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new folder for it, in place of this clone")
    add_server(parser)


def run(args: Namespace) -> None:
    clone = Clone.here(args.prefix)
    address = join(clone, args.server)

    from isptune.flows.service.client import connected, fetch, find, outcome

    with connected(address) as client:
        ended = find(client, args.name)
        folder = fetch(clone, ended, args.out and args.out.absolute())
    print(f"Its dvc.lock and outputs are now in {folder}\n{outcome(ended, folder)}")
