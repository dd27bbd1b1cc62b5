"""`isptune worker POOL`."""

import math
from argparse import ArgumentParser, Namespace

from isptune.errors import IsptuneError
from isptune.flows.arguments import add_server, positive
from isptune.flows.site import POOLS, Site


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("pools", nargs="+", choices=POOLS)
    add_server(parser)
    parser.add_argument(
        "--slots",
        type=positive,
        metavar="N",
        help="stages at once (default: cpu one a core, gpu 1, capture 2)",
    )
    parser.add_argument(
        "--rig",
        action="append",
        default=[],
        metavar="NAME",
        help="a rig that only this machine can reach; may be repeated",
    )


def run(args: Namespace) -> None:
    if args.rig and "capture" not in args.pools:
        raise IsptuneError("--rig: only a capture worker drives rigs")
    site = Site.here(args.prefix, share=True)
    address = site.join(args.server)

    from isptune.flows.checkout import Checkout
    from isptune.flows.client import talking
    from isptune.flows.crew import crew
    from isptune.flows.deployments import check_pool
    from isptune.flows.serving import until_stopped
    from isptune.flows.supervisor import Supervisor

    pools = list(dict.fromkeys(args.pools))
    with talking(address) as client:
        if args.server:
            Checkout(site.root).load_remote()
        if not all(check_pool(client, site.pool(kind)) for kind in pools):
            raise IsptuneError(f"{address}: no workspace is served there; see `isptune serve` and --prefix")
    supervisor = Supervisor(site.state / "logs")
    # How long a stage waits for a worker is for the served workspace to say.
    with crew(supervisor, site, pools, math.inf, args.slots, args.rig):
        print(
            f"The clone {site.name} works for {address} in {', '.join(pools)}. Ctrl-C stops it.", flush=True
        )
        until_stopped(supervisor)
