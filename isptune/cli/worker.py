"""`isptune worker POOL`."""

from argparse import ArgumentParser, Namespace

from isptune.cli.server_options import add_server, positive, require_linux
from isptune.errors import IsptuneError
from isptune.flows.service.settings import join
from isptune.flows.workspace.clone import POOLS, Clone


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
    require_linux("worker")
    if args.rig and "capture" not in args.pools:
        raise IsptuneError("--rig: only a capture worker drives rigs")
    clone = Clone.here(args.prefix, share=True)

    from isptune.flows.service.supervisor import Supervisor

    address = join(clone, args.server)

    from isptune.flows.service.client import connected
    from isptune.flows.service.deployments import check_pool
    from isptune.flows.service.worker import worker_group
    from isptune.flows.workspace.checkout import Checkout

    pools = list(dict.fromkeys(args.pools))
    with connected(address) as client:
        if args.server:
            Checkout(clone.root).load_remote()
        if not all(check_pool(client, clone.pool(kind)) for kind in pools):
            raise IsptuneError(f"{address}: no workspace is served there; see `isptune serve` and --prefix")
    supervisor = Supervisor(clone.state / "logs")
    with worker_group(supervisor, clone, pools, args.slots, args.rig):
        print(
            f"The clone {clone.name} works for {address} in {', '.join(pools)}. Ctrl-C stops it.", flush=True
        )
        supervisor.until_interrupted()
