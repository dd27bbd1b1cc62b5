"""`isptune explore RUN`."""

import sys
import webbrowser
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="the --out folder of a run, finished or not")
    parser.add_argument("--job", type=Path, metavar="JOB.yaml", help="the run's job file, if it has moved")
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: any that is free)")
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")


def run(args: Namespace) -> None:
    from isptune.explore.server import Server

    server = Server(args.run, args.job, args.port)
    with suppress(KeyboardInterrupt):
        print(f"Open {server.address}\nPress Ctrl+C to stop.", flush=True)
        if sys.stdout.isatty() and not args.no_browser:
            webbrowser.open(server.address)
        server.run([server.socket])
