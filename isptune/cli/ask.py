"""`isptune ask JOB --out DIR`."""

import json
from argparse import Namespace

from isptune.cli.tune import configure, open_run

__all__ = ["configure", "run"]


def run(args: Namespace) -> None:
    opened = open_run(args, driven=True)
    from isptune.steps.ask_tell import ask

    print(json.dumps(ask(opened), indent=2))
