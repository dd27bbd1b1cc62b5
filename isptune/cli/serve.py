"""`isptune serve`."""

import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import TYPE_CHECKING

from isptune.cli.server_options import add_choices, add_server, check_choices, positive, require_linux
from isptune.errors import IsptuneError, plain_errors
from isptune.flows.service.settings import join
from isptune.flows.workspace.clone import PIPELINE_POOL, POOLS, Clone

if TYPE_CHECKING:
    from isptune.flows.service.supervisor import Supervisor


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--once", action="store_true", help="run the pipeline, and exit with its status")
    add_choices(parser)
    parser.add_argument("--host", help="the interface to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, help="default: 4200, or a free one if that is taken")
    add_server(parser, "use this Prefect server, and serve only the results at any --host and --port")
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
    require_linux("serve")
    if (args.experiment or args.set) and not args.once:
        raise IsptuneError("--experiment and --set belong to a run: add --once, or use `isptune run`")
    clone = Clone.here(args.prefix, args.share)
    if args.once:
        check_choices(clone, args)

    from isptune.flows.service.own_server import own_server, serve_results
    from isptune.flows.service.supervisor import Supervisor

    supervisor = Supervisor(clone.state / "logs")
    if args.server:
        address, wanted = join(clone, args.server), args.host or args.port is not None
        site = serve_results(supervisor, clone, args.host or "127.0.0.1", args.port) if wanted else None
        _serve(supervisor, replace(clone, site=site), address, args)
    else:
        with own_server(supervisor, clone, args.host or "127.0.0.1", args.port) as address:
            _serve(supervisor, clone, address, args)


def _serve(supervisor: "Supervisor", clone: Clone, address: str, args: Namespace) -> None:
    from isptune.flows.service.client import conclude, connected, follow, start
    from isptune.flows.service.deployments import register
    from isptune.flows.service.watchdog import watch
    from isptune.flows.service.worker import worker_group

    def run_once() -> None:
        with plain_errors(), connected(address) as client:
            conclude(follow(client, start(client, clone, args.experiment, args.set)))

    with connected(address) as client:
        register(client, clone, joined=bool(args.server))
    with worker_group(supervisor, clone, [PIPELINE_POOL, *dict.fromkeys(args.pools)]):
        supervisor.start("watchdog", lambda: watch(clone, args.patience))
        print(f"Prefect's UI is at {address}")
        if not args.server:
            print(f"Its password is the line in {clone.state / 'credential'}")
        print("Ctrl-C stops everything.", flush=True)
        if args.once:
            sys.exit(0 if supervisor.run("client", run_once) else 1)
        supervisor.until_interrupted()
