"""An ISP that notes its calls, and hangs at its first call with a seventh setting while it is told to."""

import json
import os
import sys
import time
from array import array
from pathlib import Path

source, target, gain, lift = sys.argv[1:]
lab = Path(os.environ["LAB"])
with (lab / "calls").open("a+") as calls:
    print(
        json.dumps({"setting": [gain, lift], "stage": os.environ["DVC_STAGE"], "pid": os.getpid()}),
        file=calls,
    )
settings = [tuple(json.loads(line)["setting"]) for line in (lab / "calls").read_text().splitlines()]
while (lab / "hold").exists() and len(set(settings)) == 7 and settings.count((gain, lift)) == 1:
    time.sleep(0.1)
header, end, pixels = Path(source).read_bytes().partition(b"\n")
result = array("f", (value * float(gain) + float(lift) for value in array("f", pixels)))
Path(target).write_bytes(header + end + result.tobytes())
