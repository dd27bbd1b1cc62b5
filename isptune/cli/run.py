"""`isptune run`."""

import sys
from argparse import ArgumentParser, Namespace

from isptune.cli.server_options import add_choices, add_server, check_choices
from isptune.flows.service.settings import join
from isptune.flows.workspace.clone import Clone


def configure(parser: ArgumentParser) -> None:
    add_choices(parser)
    add_server(parser)
    parser.add_argument("--detach", action="store_true", help="print the run's name, and do not wait for it")


def run(args: Namespace) -> None:
    clone = Clone.here(args.prefix)
    check_choices(clone, args)
    address = join(clone, args.server)

    from isptune.flows.service.client import conclude, connected, fetch, follow, start
    from isptune.flows.states import FILES, cancel

    with connected(address) as client:
        started = start(client, clone, args.experiment, args.set)
        if args.detach:
            print(started.name)
            return
        print(f"Run {started.name} has started. Ctrl-C cancels it.", file=sys.stderr)
        try:
            ended = follow(client, started)
        except KeyboardInterrupt:
            cancel(client, client.read_flow_run(started.id))
            raise
        fetched = None
        if "source" in started.parameters and FILES in ended.labels:  # Also what a failed run did finish.
            fetched = fetch(clone, ended, clone.root / "runs" / ended.name if args.set else None)
            print(f"Its dvc.lock and outputs are now in {fetched}")
        conclude(ended, fetched)
