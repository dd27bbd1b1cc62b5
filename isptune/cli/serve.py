"""`isptune serve`."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext

from isptune.cli.server_options import add_choices, add_server, check_choices, positive
from isptune.errors import IsptuneError
from isptune.flows.workspace.clone import POOLS, Clone


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--once", action="store_true", help="run the pipeline, and exit with its status")
    add_choices(parser)
    parser.add_argument("--host", help="the interface to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, help="default: 4200, or a free one if that is taken")
    add_server(parser, "use this Prefect server in place of starting one")
    parser.add_argument(
        "--share", action="store_true", help="use workers in other clones, and push results to the DVC remote"
    )
    parser.add_argument(
        "--pools", nargs="*", choices=POOLS, default=POOLS, help="the workers to start here (default: all)"
    )
    parser.add_argument(
        "--patience",
        type=positive,
        default=90,
        metavar="SECONDS",
        help="how long a stage waits when its pool has no worker (default: 90)",
    )


def run(args: Namespace) -> None:
    if (args.experiment or args.set) and not args.once:
        raise IsptuneError("--experiment and --set belong to a run: add --once, or use `isptune run`")
    if args.server and (args.host or args.port is not None):
        raise IsptuneError("--host and --port are for a server of this workspace's own; leave out --server")
    clone = Clone.here(args.prefix, args.share)
    if args.once:
        check_choices(clone, args)

    from isptune.flows.service.serving import own_server, run_once, served, until_stopped
    from isptune.flows.service.supervisor import Supervisor

    supervisor = Supervisor(clone.state / "logs")
    server = (
        nullcontext(clone.join(args.server))
        if args.server
        else own_server(supervisor, clone, args.host or "127.0.0.1", args.port)
    )
    pools = list(dict.fromkeys(args.pools))
    with server as address, served(supervisor, clone, address, pools, args.patience, bool(args.server)):
        print(f"Prefect's UI is at {address}")
        if not args.server:
            print(f"Its password is the line in {clone.state / 'credential'}")
        print("Ctrl-C stops everything.", flush=True)
        if args.once:
            sys.exit(run_once(supervisor, clone, address, args.experiment, args.set))
        until_stopped(supervisor)
